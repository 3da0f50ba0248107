"""A flag that cannot apply to this input and output is wrong usage. Options refuses those that never could."""

from collections.abc import Iterator, Sequence

from gpuconv.model.colour import Colour
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.planning.framing import Framing

Rule = tuple[str, bool, str]  # an option, whether it applies, and if not, why


def refuse_idle_flags(
    source: FrameFormat,
    colour: Colour,
    result: PixelFormat,
    framing: Framing,
    options: Options,
    layers: Sequence[FrameFormat],
) -> None:
    if options.tonemap == "on" and not colour.is_hdr:
        options.refuse(
            ["tonemap"], "on maps HDR to SDR, and the input is SDR. If it is not, give --in-transfer pq or hlg."
        )
    _refuse(_colour_rules("in", source.format, result), options)
    _refuse(_colour_rules("out", result, source.format), options)
    _refuse(_rules(source, colour, result, framing, options, layers), options)


def refuse_idle_input_flags(given: PixelFormat, options: Options) -> None:
    _refuse(_colour_rules("in", given, given), options)


def _refuse(rules: Iterator[Rule], options: Options) -> None:
    for name, applies, reason in rules:
        if not applies:
            options.refuse([name], reason)


def _colour_rules(side: str, format: PixelFormat, other: PixelFormat) -> Iterator[Rule]:
    for name in ("matrix", "range", "siting"):
        remedy = (
            f"Did you mean --{'out' if side == 'in' else 'in'}-{name}?" if other.model == "yuv" else "Leave it out."
        )
        applies = format.model == "yuv" or (side, name, format.model) == ("in", "range", "gray")
        yield f"{side}_{name}", applies, f"describes YUV {side}put, and the {side}put is {format.name}. {remedy}"
    yield f"{side}_siting", format.is_subsampled, f"places subsampled chroma, and {format.name} has none. Leave it out."


def _rules(
    source: FrameFormat,
    colour: Colour,
    result: PixelFormat,
    framing: Framing,
    options: Options,
    layers: Sequence[FrameFormat],
) -> Iterator[Rule]:
    given = source.format
    resizes = bool(options.resize or layers or framing.resamples)
    yield "filter", resizes, "applies to a resize or a warp, and there is none. Add --resize, or use --chroma-filter."
    shrinks_chroma = any(map(int.__gt__, result.subsampling, given.subsampling))
    yield "no_antialias", resizes or shrinks_chroma, "applies to a resize, and there is none. Add --resize."
    yield "no_antialias", bool(layers) or shrinks_chroma or not framing.warp, "is how every warp works. Leave it out."
    subsampled = any(format.is_subsampled for format in (given, result, *(layer.format for layer in layers)))
    yield (
        "chroma_filter",
        subsampled,
        f"applies to subsampled chroma, and neither {given.name} nor {result.name} has any. Use --filter.",
    )

    in_layers = any(layer.format.is_subsampled for layer in layers)
    needs_chroma = result.model != "gray" or in_layers or colour.is_hdr
    yield "chroma_filter", needs_chroma, "applies to chroma, and grey needs none. Use --filter."

    clear = any(one.decoded and one.format.has_alpha for one in (source, *layers))
    flattens = clear and not result.has_alpha
    warp_fills = framing.warp is not None and (framing.border == "fill" or any(framing.warp[6:8]))  # past a horizon
    yield (
        "fill",
        flattens or options.fit == "contain" or warp_fills,
        "colours the margin of --fit contain, a warp's --border fill, or what lies behind a transparent picture in "
        f"an output with no alpha, and there is none. {'Add --format rgb, or leave' if clear else 'Leave'} it out.",
    )
    opaque = not options.fill or options.fill[3] == 255
    yield "fill", opaque or result.has_alpha, f"is not opaque, and {result.name} has no alpha. Add --format rgba."
