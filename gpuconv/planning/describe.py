"""A Spec as text for people, and as JSON for programs."""

from collections.abc import Sequence
from typing import Any

from gpuconv.options import Options
from gpuconv.planning.colour import Colour, Property
from gpuconv.planning.geometry import AS_IT_IS, distorts
from gpuconv.planning.picture import Picture
from gpuconv.planning.spec import Spec

MATRIX_TITLES = {"bt601": "BT.601", "bt709": "BT.709", "bt2020": "BT.2020", "fcc": "FCC", "smpte240m": "SMPTE 240M"}
LARGEST_HALF = 65_504
_ORIGINS = {"flag": "given", "tag": "tagged", "guess": "guessed"}


def source_text(spec: Spec) -> str:
    return _picture_text(spec.source, spec.colour, origins=True)


def result_text(spec: Spec) -> str:
    return _picture_text(spec.result, spec.result_colour if spec.result.format.model == "yuv" else Colour())


def _picture_text(picture: Picture, colour: Colour, *, origins: bool = False) -> str:
    def told(text: str, property: Property, guessed: str = "guessed") -> str:
        return f"{text} ({guessed if property.origin == 'guess' else _ORIGINS[property.origin]})" if origins else text

    parts = [f"{picture.size} {picture.format.title}"]
    if colour.matrix:
        parts.append(told(MATRIX_TITLES[colour.matrix.value], colour.matrix, "guessed from the size"))
    if colour.range:
        parts.append(told(f"{colour.range.value} range", colour.range))
    if colour.siting and picture.format.is_subsampled:
        parts.append(told(f"chroma {colour.siting.value}", colour.siting))
    return ", ".join(parts)


def notes(spec: Spec, options: Options) -> list[str]:
    """What was done to the picture, where that may surprise."""
    framing, size, found = spec.framing, spec.result.size, []
    if framing.righting != AS_IT_IS:
        found.append("The picture is stored turned or mirrored, and is made upright; --as-stored keeps it as it is.")
    if framing.upright != framing.righting.apply(framing.stored):
        aspect = spec.source.pixel_aspect
        found.append(
            f"The stored pixels are {aspect.numerator}:{aspect.denominator}, so the picture is {framing.upright} "
            "with square ones; --as-stored keeps them as they are."
        )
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
    def origin(property: Property | None) -> dict[str, str] | None:
        return {"value": property.value, "from": property.origin} if property else None

    return {
        "size": list(spec.framing.upright),
        "stored_size": list(spec.source.size),
        "format": spec.source.format.name,
        "matrix": origin(spec.colour.matrix),
        "range": origin(spec.colour.range),
        "siting": origin(spec.colour.siting),
    }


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


def colour_text(colour: Sequence[int]) -> str:
    return "#" + bytes(colour).hex()
