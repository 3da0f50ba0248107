"""Describes a Spec: as text, notes and warnings for people, and as JSON for programs."""

from collections.abc import Sequence
from typing import Any

from gpuconv.model.colour import Colour, ColourParameters, ColourProperty
from gpuconv.model.colour_space import SRGB
from gpuconv.model.formats import FLOAT16_MAX
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, distorts
from gpuconv.options.table import Options
from gpuconv.planning.colour_management import SourceSpace, SpacePlan
from gpuconv.planning.spec import Spec

MATRIX_TITLES = {"bt601": "BT.601", "bt709": "BT.709", "bt2020": "BT.2020", "fcc": "FCC", "smpte240m": "SMPTE 240M"}
_SPACE_TITLES = {"srgb": "sRGB", "display-p3": "Display P3", "adobe-rgb": "Adobe RGB", "icc": "a space of its own"}
# The word that messages use for each origin of a colour parameter.
ORIGINS = {"flag": "given", "tag": "tagged", "guess": "guessed", "profile": "from the ICC profile"}


def source_text(spec: Spec) -> str:
    """Describe the source frame in one line, with the origin of each colour parameter."""
    return frame_format_text(spec.source.as_reported, spec.colour, spec.spaces.source)


def result_text(spec: Spec) -> str:
    """Describe the converted frame in one line. Only YUV is shown with its matrix, range and siting."""
    colour = spec.result_colour if spec.result.format.model == "yuv" else Colour(transfer=spec.result_colour.transfer)
    text, spaces = frame_format_text(spec.result, colour), spec.spaces
    is_unremarkable = spaces.result.is_hdr or (spaces.result == SRGB and not spaces.converts)
    return text if is_unremarkable else f"{text}, {_space_title(spaces.result.name)}"


def _space_title(name: str) -> str:
    return _SPACE_TITLES.get(name, name)


def frame_format_text(frame_format: FrameFormat, colour: Colour, space: SourceSpace | None = None) -> str:
    """Describe a frame's size, format and colour in one line. With a source's `space`, give each value's origin."""

    def with_origin(text: str, property: ColourProperty, guessed: str = "guessed") -> str:
        return f"{text} ({guessed if property.origin == 'guess' else ORIGINS[property.origin]})" if space else text

    parts = [f"{frame_format.visible} {frame_format.format.title}"]
    if colour.matrix:
        title = MATRIX_TITLES.get(colour.matrix.value, colour.matrix.value)
        parts.append(with_origin(title, colour.matrix, "guessed for HDR" if colour.is_hdr else "guessed from the size"))
    if colour.range:
        parts.append(with_origin(f"{colour.range.value} range", colour.range))
    if colour.siting and frame_format.format.is_subsampled:
        parts.append(with_origin(f"chroma {colour.siting.value}", colour.siting))
    if colour.transfer and colour.is_hdr:
        parts.append(with_origin(colour.transfer.value.upper(), colour.transfer))
    if space and not (frame_format.format.is_numbers and space.origin == "guess"):
        parts.append(f"{_space_title(space.name)} ({ORIGINS[space.origin]})")
    return ", ".join(parts)


def notes(spec: Spec, options: Options) -> list[str]:
    """Return a note for each change to the picture that the user may not expect."""
    framing, size, aspect, messages = spec.framing, spec.framing.placed.size, spec.source.pixel_aspect, []
    if framing.source_orientation != UNROTATED:
        messages.append("The picture is stored rotated or mirrored, and is made upright. --as-stored prevents that.")
    if framing.upright != framing.source_orientation.apply(framing.visible):
        messages.append(
            f"The stored pixels have the aspect ratio {aspect.numerator}:{aspect.denominator}, so the picture is "
            f"scaled to {framing.upright} to make them square. --as-stored prevents that."
        )
    if peak := spec.tone_map_peak:
        messages.append(f"HDR is tone-mapped to SDR from a peak of {peak:,g} nits. --tonemap off keeps HDR.")
    elif spec.spaces.converts and options.colorspace in (None, "auto"):
        before, after = _space_title(spec.spaces.source.name), _space_title(spec.spaces.result.name)
        messages.append(f"The colours are converted from {before} to {after}. --colorspace keep prevents that.")
    if options.resize and options.fit in (None, "stretch") and distorts(framing.crop.size, size):
        messages.append(
            f"Stretching {framing.crop.size} to {size} distorts the picture. "
            f"To keep its aspect ratio, use --resize {size.width}x, --fit contain or --fit cover."
        )
    return messages


def warnings_of(spec: Spec) -> list[str]:
    """Return a warning for each setting that probably gives a result that the user does not want."""
    box, size, messages = spec.overlay_at, spec.result.size, []
    if box and not (-box.width < box.left < size.width and -box.height < box.top < size.height):
        messages.append(f"The overlay lies at {box}, which is completely outside the {size} output. Check --at.")
    if spec.result.format.dtype == "float16" and spec.std:
        normalisations = zip(spec.mean, spec.std, strict=True)
        peak = max(abs((value - mean) / std) for mean, std in normalisations for value in (0, spec.result.white))
        if peak > FLOAT16_MAX:
            messages.append(
                f"Values can reach {peak:g}, but those above {FLOAT16_MAX:,} are infinite in float16. Use float32."
            )
    return messages


def source_json(spec: Spec) -> dict[str, Any]:
    """Return the source frame's size, format and colour, for the `source` object of reports and manifests."""
    return {
        "size": list(spec.framing.upright),
        "stored_size": list(spec.source.visible),
        "format": spec.source.as_reported.format.name,
        **colour_json(spec.colour),
        "colorspace": source_space_json(spec.spaces.source),
    }


def source_space_json(space: SourceSpace) -> dict[str, str]:
    return {"value": space.name, "from": space.origin}


def result_space_json(spaces: SpacePlan) -> dict[str, str]:
    """Return the result's colour space and its origin, which is the source's unless the colours are converted."""
    return {"value": spaces.result.name, "from": "converted"} if spaces.converts else source_space_json(spaces.source)


def colour_json(colour: Colour) -> dict[str, Any]:
    """Return the value and the origin of each colour parameter, or None for a parameter that does not apply."""
    properties = {name: getattr(colour, name) for name in ColourParameters._fields}
    return {name: chosen and {"value": chosen.value, "from": chosen.origin} for name, chosen in properties.items()}


def settings_json(spec: Spec) -> dict[str, Any]:
    """Return the settings that determine the pixels, for the `settings` object of reports and manifests."""
    format, colour = spec.result.format, spec.result_colour.values
    names = {layer.role: layer.name for layer in spec.layers}

    def in_output_order(values: Sequence[float]) -> list[float] | None:
        return [values[format.components.index(component)] for component in format.in_memory_order] if values else None

    return {
        "size": list(spec.result.size),
        "format": format.name,
        "matrix": colour.matrix,
        "range": colour.range,
        "siting": colour.siting,
        "transfer": colour.transfer,
        "colorspace": result_space_json(spec.spaces)["value"],
        "tonemap_peak": spec.tone_map_peak,
        "dtype": format.dtype,
        "layout": None if format.model == "yuv" else format.tensor_layout,
        "white": None if format.is_numbers else spec.result.white,
        "mean": in_output_order(spec.mean),
        "std": in_output_order(spec.std),
        "filter": spec.filter,
        "chroma_filter": spec.chroma_filter,
        "antialias": spec.antialias,
        "crop": list(spec.framing.crop),
        "border": spec.framing.border if spec.framing.warp else None,
        "fill": spec.fill_value if format.is_numbers else colour_text(spec.fill),
        "blend": colour_text(spec.blend_colour) if spec.blend_colour else names.get("blend"),
        "alpha": spec.alpha,
        "mask": names.get("mask"),
        "weights": [names["weights_a"], names["weights_b"]] if "weights_a" in names else None,
        "overlay": names.get("overlay"),
        "overlay_box": list(spec.overlay_at) if spec.overlay_at else None,
        "opacity": spec.opacity if spec.overlay_at else None,
    }


def reading_json(options: Options) -> dict[str, Any]:
    """Return the settings that determine which frames are read."""
    fractions = {name: getattr(options, name) for name in ("start", "end", "fps", "in_fps")}
    return {
        "frames": str(options.selection),
        **{name: None if value is None else float(value) for name, value in fractions.items()},
        **{name: getattr(options, name) for name in ("count", "like", "deinterlace", "field_order")},
        "times": options.times and [float(time) for time in options.times],
        "keyframes": options.keyframes,
        "limit": options.limit,
        "stream": options.stream or 0,
        "dedupe": options.dedupe_steps,
    }


def colour_text(colour: Sequence[int]) -> str:
    """Return an 8-bit colour in the form #rrggbb or #rrggbbaa."""
    return "#" + bytes(colour).hex()
