"""A Spec as text for people, and as JSON for programs."""

from collections.abc import Sequence
from typing import Any

from gpuconv.model.colour import Colour, ColourParameters, ColourProperty
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, distorts
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec

MATRIX_TITLES = {"bt601": "BT.601", "bt709": "BT.709", "bt2020": "BT.2020", "fcc": "FCC", "smpte240m": "SMPTE 240M"}
LARGEST_HALF = 65_504
ORIGINS = {"flag": "given", "tag": "tagged", "guess": "guessed"}


def source_text(spec: Spec) -> str:
    return frame_format_text(spec.source.as_reported, spec.colour, origins=True)


def result_text(spec: Spec) -> str:
    colour = spec.result_colour
    return frame_format_text(
        spec.result, colour if spec.result.format.model == "yuv" else Colour(transfer=colour.transfer)
    )


def frame_format_text(frame_format: FrameFormat, colour: Colour, *, origins: bool = False) -> str:
    def told(text: str, property: ColourProperty, guessed: str = "guessed") -> str:
        return f"{text} ({guessed if property.origin == 'guess' else ORIGINS[property.origin]})" if origins else text

    parts = [f"{frame_format.visible} {frame_format.format.title}"]
    if colour.matrix:
        title = MATRIX_TITLES.get(colour.matrix.value, colour.matrix.value)
        parts.append(told(title, colour.matrix, "guessed for HDR" if colour.is_hdr else "guessed from the size"))
    if colour.range:
        parts.append(told(f"{colour.range.value} range", colour.range))
    if colour.siting and frame_format.format.is_subsampled:
        parts.append(told(f"chroma {colour.siting.value}", colour.siting))
    if colour.transfer and (colour.is_hdr or colour.transfer.origin == "flag"):
        parts.append(told(colour.transfer.value.upper(), colour.transfer))
    return ", ".join(parts)


def notes(spec: Spec, options: Options) -> list[str]:
    """What was done to the picture, where that may surprise."""
    framing, size, found = spec.framing, spec.result.size, []
    if framing.source_orientation != UNROTATED:
        found.append("The picture is stored turned or mirrored, and is made upright; --as-stored keeps it as it is.")
    if framing.upright != framing.source_orientation.apply(framing.visible):
        aspect = spec.source.pixel_aspect
        found.append(
            f"The stored pixels are {aspect.numerator}:{aspect.denominator}, so the picture is {framing.upright} "
            "with square ones; --as-stored keeps them as they are."
        )
    if spec.tone:
        found.append(f"HDR is tone-mapped to SDR from a peak of {spec.tone.peak:,g} nits; --tonemap off keeps it.")
    if options.resize and options.fit in (None, "stretch") and distorts(framing.crop.size, size):
        found.append(
            f"Stretching {framing.crop.size} to {size} distorts the picture; "
            f"--resize {size.width}x, --fit contain or --fit cover keeps its shape."
        )
    return found


def warnings_of(spec: Spec) -> list[str]:
    box, size, found = spec.overlay_at, spec.result.size, []
    if box and not (-box.width < box.left < size.width and -box.height < box.top < size.height):
        found.append(f"The overlay lies at {box}, wholly outside the {size} output. Check --at.")
    for layer in spec.layers:
        transfer = layer.spec.result_colour.values.transfer
        if layer.role in ("blend", "overlay") and transfer != spec.result_colour.values.transfer:
            found.append(
                f"{layer.name} is {str(transfer).upper()}, and is mixed into HDR as it is, so its brightness is wrong. "
                "Add --tonemap on for an SDR result."
            )
    if spec.result.format.dtype == "float16":
        ends = (
            (end - mean) / std for mean, std in zip(spec.mean, spec.std, strict=True) for end in (0, spec.result.white)
        )
        if (peak := max(map(abs, ends))) > LARGEST_HALF:
            found.append(
                f"Values reach {peak:g}, and those past {LARGEST_HALF:,} are infinite in float16. Use float32."
            )
    return found


def source_json(spec: Spec) -> dict[str, Any]:
    return {
        "size": list(spec.framing.upright),
        "stored_size": list(spec.source.visible),
        "format": spec.source.as_reported.format.name,
        **colour_json(spec.colour),
    }


def colour_json(colour: Colour) -> dict[str, Any]:
    found: dict[str, ColourProperty | None] = {name: getattr(colour, name) for name in ColourParameters._fields}
    return {name: part and {"value": part.value, "from": part.origin} for name, part in found.items()}


def settings_json(spec: Spec) -> dict[str, Any]:
    made, colour = spec.result.format, spec.result_colour.values
    names = {layer.role: layer.name for layer in spec.layers}

    def in_output_order(values: Sequence[float]) -> list[float] | None:
        return [values[made.components.index(part)] for part in made.in_memory_order] if values else None

    return {
        "size": list(spec.result.size),
        "format": made.name,
        "matrix": colour.matrix,
        "range": colour.range,
        "siting": colour.siting,
        "transfer": colour.transfer,
        "tonemap_peak": spec.tone.peak if spec.tone else None,
        "dtype": made.dtype,
        "layout": None if made.model == "yuv" else made.tensor_layout,
        "white": spec.result.white,
        "mean": in_output_order(spec.mean),
        "std": in_output_order(spec.std),
        "filter": spec.filter,
        "chroma_filter": spec.chroma_filter,
        "antialias": spec.antialias,
        "crop": list(spec.framing.crop),
        "border": spec.framing.border if spec.framing.warp else None,
        "fill": colour_text(spec.fill),
        "blend": colour_text(spec.blend_colour) if spec.blend_colour else names.get("blend"),
        "alpha": spec.alpha,
        "mask": names.get("mask"),
        "weights": [names["weights_a"], names["weights_b"]] if "weights_a" in names else None,
        "overlay": names.get("overlay"),
        "overlay_box": list(spec.overlay_at) if spec.overlay_at else None,
        "opacity": spec.opacity if spec.overlay_at else None,
    }


def reading_json(options: Options) -> dict[str, Any]:
    """The settings that choose the frames."""
    exact = {name: getattr(options, name) for name in ("start", "end", "fps", "in_fps")}
    return {
        "frames": str(options.selection),
        **{name: None if value is None else float(value) for name, value in exact.items()},
        **{name: getattr(options, name) for name in ("count", "like", "deinterlace", "field_order")},
        "stream": options.stream or 0,
    }


def colour_text(colour: Sequence[int]) -> str:
    return "#" + bytes(colour).hex()
