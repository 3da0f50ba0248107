"""The parts of format negotiation that only some image types need: floats, 10 and 12 bits, and --lossless."""

from gpuconv.errors import UsageError
from gpuconv.filetypes.output_types import OutputType
from gpuconv.model.formats import FORMATS, PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.planning.colour_management import OutputNeeds, source_colour

_MIN_HDR_DEPTH = 10


def image_needs(row: OutputType, options: Options, source: FrameFormat | None, plain: PixelFormat) -> OutputNeeds:
    """Return what an image type needs. `plain` is a format with the channels that suit the source."""
    if row.stores_grey_as_rgb and plain.model == "gray":
        plain = FORMATS["rgb"]
    format = _with_depth(row, options, source, plain) if row.keeps_depth else plain
    if options.lossless and source and not options.format:
        _refuse_lost_depth(row, source, format)
    # A grey profile cannot describe the RGB pixels that such a file really holds.
    is_false_grey = row.stores_grey_as_rgb and options.format and options.format.model == "gray"
    return OutputNeeds(format, colour_tags=() if is_false_grey else row.colour_tags)


def format_with_depth(row: OutputType, like: PixelFormat, depth: int) -> PixelFormat:
    """Return the row's first format that has the channels of `like` and at least `depth` bits, or else its deepest."""
    held = [FORMATS[name] for name in row.formats if len(FORMATS[name].components) == len(like.components)]
    return next((format for format in held if format.depth >= depth), held[-1])


def _with_depth(row: OutputType, options: Options, source: FrameFormat | None, plain: PixelFormat) -> PixelFormat:
    shallow = plain_format(len(plain.components), 8)
    if not source or options.result_dtype:
        return shallow
    stored = source.format
    if stored.is_float and row.holds_floats:
        return shallow.as_tensor("float32")
    depth = 16 if stored.is_float else stored.depth
    if options.keeps_hdr and source_colour(source, options).is_hdr:
        return format_with_depth(row, plain, max(depth, _MIN_HDR_DEPTH))
    return shallow if stored.model == "yuv" and not source.still else format_with_depth(row, plain, depth)


def _refuse_lost_depth(row: OutputType, source: FrameFormat, format: PixelFormat) -> None:
    """Refuse --lossless if the default format would round the samples. YUV video is rounded anyway, to become RGB."""
    stored = source.format
    if format.is_float or (stored.model == "yuv" and not source.still):
        return
    if stored.is_float or stored.depth > format.depth:
        raise UsageError(
            f"--lossless cannot keep the input's {'floats' if stored.is_float else f'{stored.depth} bits'}, because "
            f"this {row.title} has {format.depth} bits. Write a TIFF, or add --format {format.name} to accept that."
        )


def refuse_lossy_type(row: OutputType, options: Options) -> None:
    """Refuse --lossless for a type that would lose something. A batch must not just drop the option for such a type."""
    if not options.lossless or "lossless" in row.options:
        return
    if row.container:
        raise UsageError(
            "--lossless applies to images. For lossless video, give --crf 0 or --codec ffv1, with a --format that "
            "holds the input's samples."
        )
    if row.kind == "image":
        raise UsageError(f"{row.title} cannot be lossless. Leave out --lossless, or write WebP, AVIF, PNG or TIFF.")
