"""Finds the options that do not apply to a given input and output, such as --filter with nothing to resize.

`convert` refuses such an option. A batch converts that input without it.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Inapplicable, Options
from gpuconv.planning.spec import Spec

Rule = tuple[str, bool, str]  # an option's name, whether it applies, and the reason if it does not


class _InputTraits(NamedTuple):
    """What the rules need to know of the input, and of what is done to it."""

    format: PixelFormat
    is_hdr: bool
    changes_space: bool
    is_limited_rgb: bool
    is_resampled: bool
    shrinks_chroma: bool  # whether the output has fewer chroma samples than the input
    is_transparent: bool  # whether the input or a layer has real alpha
    has_subsampled_layer: bool
    may_be_padded: bool  # whether later frames may get margins, to fit the size of the first


def inapplicable_options(spec: Spec, options: Options, *, may_be_padded: bool = False) -> Inapplicable:
    """Return the options that were given and have no effect on `spec`, each with a message."""
    source, result = spec.source.as_reported, spec.result.format
    layers = [layer.spec.source for layer in spec.layers]
    traits = _InputTraits(
        source.format,
        spec.colour.is_hdr,
        changes_space=bool(spec.conversion),
        is_limited_rgb=source.tags.range == "limited",
        is_resampled=spec.framing.resamples,
        shrinks_chroma=any(map(int.__gt__, result.subsampling, source.format.subsampling)),
        is_transparent=any(picture.decoded and picture.format.has_alpha for picture in (source, *layers)),
        has_subsampled_layer=any(layer.format.is_subsampled for layer in layers),
        may_be_padded=may_be_padded,
    )
    rules = _rules(traits, result, options), _fill_value_rules(traits, result, options), _bayer_rules(source.format)
    return _failing(chain(*rules), options)


def inapplicable_to_any_input(result: PixelFormat, options: Options) -> Inapplicable:
    """Return the options that have no effect on a result of this format, whatever the input is."""
    # Each trait has the value that lets the most options apply.
    traits = _InputTraits(
        FORMATS["i420"], True, True, False, True, result.is_subsampled, True, True, may_be_padded=False
    )
    return _failing(_rules(traits, result, options), options)


def inapplicable_input_options(source: FrameFormat, options: Options) -> Inapplicable:
    """Return the options of the group "Input colour" that do not describe an input of this format."""
    return _failing(_colour_rules("in", source.format, source.format, source.tags.range == "limited"), options)


def _failing(rules: Iterator[Rule], options: Options) -> Inapplicable:
    inapplicable: Inapplicable = {}
    for name, applies, reason in rules:
        if not applies and name not in inapplicable:
            inapplicable |= options.inapplicable([name], reason)
    return inapplicable


def _colour_rules(
    side: str, format: PixelFormat, other_format: PixelFormat, is_limited_rgb: bool = False
) -> Iterator[Rule]:
    """Yield the rules for the colour options of one side, which is "in" or "out"."""
    other_side = "out" if side == "in" else "in"
    for name in ("matrix", "range", "siting"):
        remedy = f"Did you mean --{other_side}-{name}?" if other_format.model == "yuv" else "Leave it out."
        has_range = side == "in" and (format.model == "gray" or is_limited_rgb)
        applies = format.model == "yuv" or (name == "range" and has_range)
        yield f"{side}_{name}", applies, f"describes YUV {side}put, and the {side}put is {format.name}. {remedy}"
    reason = f"gives the position of subsampled chroma, and {format.name} has none. Leave it out."
    yield f"{side}_siting", format.is_subsampled, reason


def _rules(input: _InputTraits, result: PixelFormat, options: Options) -> Iterator[Rule]:
    reason = "on maps HDR to SDR, and the input is SDR. If it is really HDR, give --in-transfer pq or hlg."
    yield "tonemap", options.tonemap != "on" or input.is_hdr, reason
    yield from _colour_rules("in", input.format, result, input.is_limited_rgb)
    yield from _colour_rules("out", result, input.format)

    resizes = bool(options.resize or options.shorter_side or options.pictures or input.is_resampled)
    yield "filter", resizes, "applies to a resize or a warp, and there is none. Add --resize, or use --chroma-filter."
    yield "no_antialias", resizes or input.shrinks_chroma, "applies to a resize, and there is none. Add --resize."
    only_warps = bool(options.warp) and not (options.pictures or input.shrinks_chroma)
    yield "no_antialias", not only_warps, "has no effect, because a warp never antialiases. Leave it out."
    subsampled = input.format.is_subsampled or result.is_subsampled or input.has_subsampled_layer
    reason = f"applies to subsampled chroma, and neither {input.format.name} nor {result.name} has any. Use --filter."
    yield "chroma_filter", subsampled, reason
    needs_chroma = result.model != "gray" or input.has_subsampled_layer or input.is_hdr or input.changes_space
    yield "chroma_filter", needs_chroma, "applies to chroma, and grey output needs none. Use --filter."
    yield "subsampling", result.model != "gray", "applies to chroma, and the output is grey. Leave it out."

    is_opaque = not options.fill or options.fill[3] == 255
    has_margins = _asks_for_margins(options) or (input.may_be_padded and is_opaque)
    remedy = "Add --format rgb, or leave it out." if input.is_transparent else "Leave it out."
    reason = (
        "is the colour of the margins of --fit contain, --center-crop or --tile, of a warp's --border fill, or of the "
        f"background of a transparent picture in an output with no alpha. This conversion has none of those. {remedy}"
    )
    yield "fill", has_margins or (input.is_transparent and not result.has_alpha), reason
    holds_alpha = result.has_alpha or result.is_numbers  # The entries of a palette have alpha.
    yield "fill", is_opaque or holds_alpha, f"is not opaque, and {result.name} has no alpha. Add --format rgba."


def _fill_value_rules(input: _InputTraits, result: PixelFormat, options: Options) -> Iterator[Rule]:
    reason = f"applies to indices and plain numbers, and the output is {result.title}. For a colour, use --fill."
    yield "fill_value", result.is_numbers, reason
    reason = "is for the margins of --fit contain, or for a warp's --border fill, and there are none. Leave it out."
    yield "fill_value", _asks_for_margins(options) or input.may_be_padded, reason


def _bayer_rules(format: PixelFormat) -> Iterator[Rule]:
    reason = f"applies to Bayer input that is demosaiced, and the input is read as {format.title}. Leave it out."
    for name in ("black_level", "gains"):
        yield name, bool(format.mosaic), reason


def _asks_for_margins(options: Options) -> bool:
    # A perspective warp uses the fill beyond its horizon, whatever its border is.
    warp_fills = options.warp is not None and (options.border in (None, "fill") or any(options.warp[6:8]))
    return options.fit == "contain" or bool(options.center_crop or options.tile) or warp_fills
