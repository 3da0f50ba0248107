"""Which pixels, sizes and codec suit a video file."""

from dataclasses import replace

from gpuconv.errors import UsageError
from gpuconv.filetypes import y4m
from gpuconv.filetypes.target import Target
from gpuconv.model.codecs import CODECS, ENCODED
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.text import listed
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec, source_colour


def suit_y4m(options: Options, source: FrameFormat) -> Options:
    if options.format and options.format.name not in y4m.FORMAT_NAMES:
        raise UsageError(
            f"y4m holds planar YUV and grey, such as i420, i444, i010 or gray, not --format {options.format.name}. "
            "Write a .raw file instead."
        )
    return replace(options, format=options.format or _planar_form(source.format) or _plain_format(options, source))


def suit_encoded(target: Target, options: Options, source: FrameFormat) -> Options:
    """Settles the format, the codec and its rate factor."""
    container = ENCODED[target.container]
    if options.codec and options.codec not in container.codecs:
        raise UsageError(f"{container.title} holds --codec {listed(container.codecs)}, not {options.codec}. Try .mkv.")
    format = options.format or _plain_format(options, source)
    if options.codec and not options.format and format.name not in CODECS[options.codec].formats:
        format = FORMATS[CODECS[options.codec].formats[0]]
        if source_colour(source, options).is_hdr and options.tonemap != "off":  # it is deep, and no flag said so
            options = replace(options, tonemap="on")
    names = (
        [options.codec] if options.codec else [one for one in container.codecs if one != "h264" or format.depth == 8]
    )
    name = next((one for one in names if format.name in CODECS[one].formats), None)
    if not name:
        codec = CODECS[names[0]]
        raise UsageError(f"{codec.title} takes --format {listed(codec.formats)}, not {format.name}.")
    codec = CODECS[name]
    if format.has_alpha and name == "vp9" and container.is_mp4:
        raise UsageError(f"VP9 in {container.title} cannot hold the alpha of {format.name}. Write .webm or .mkv.")
    if name == "prores":
        if options.out_range == "full":
            raise UsageError("ProRes is always limited range. Leave out --out-range full.")
        options = replace(options, out_range="limited")
    if codec.crf is None:
        options.refuse(["crf"], f"does not apply to {codec.title}. Leave it out.")
    if options.crf and options.crf > codec.most_crf:
        raise UsageError(f"{codec.title} takes --crf from 0 to {codec.most_crf}, not {options.crf}.")
    return replace(options, format=format, codec=name, crf=codec.crf if options.crf is None else options.crf)


def _plain_format(options: Options, source: FrameFormat) -> PixelFormat:
    return FORMATS["i010" if options.tonemap == "off" and source_colour(source, options).is_hdr else "i420"]


def _planar_form(given: PixelFormat) -> PixelFormat | None:
    """The nearest that y4m holds."""
    if given.model != "yuv":
        return None
    held = [
        row for row in map(FORMATS.__getitem__, y4m.FORMAT_NAMES) if row.model == "yuv" and row.depth == given.depth
    ]
    return max(
        held,
        key=lambda row: (row.subsampling == given.subsampling, not row.is_subsampled, row.has_alpha == given.has_alpha),
    )


def coded_size(spec: Spec, options: Options) -> Size:
    """The result's, made even where the codec needs that."""
    size = spec.result.size
    if not options.codec or CODECS[options.codec].odd_sides:
        return size
    return Size(*(side + side % step for side, step in zip(size, spec.result.format.subsampling, strict=True)))


def check_sides(spec: Spec, options: Options) -> list[str]:
    """An odd side that was asked for is refused. One that the source has is warned of."""
    size, coded = spec.result.size, coded_size(spec, options)
    if options.codec and min(coded) < (least := CODECS[options.codec].least_side):
        raise UsageError(
            f"{CODECS[options.codec].title} needs {least} pixels a side, and the output is {size}. Enlarge it."
        )
    if coded == size:
        return []
    assert options.codec
    title, resize = CODECS[options.codec].title, options.resize
    flag, asked = "--warp-size" if options.warp_size else "--crop", options.warp_size or options.crop or (0, 0)
    if resize:
        flag, asked = "--resize", (resize.width or 0, resize.height or 0)
    if any(given == side != even for given, side, even in zip(asked, size, coded, strict=False)):
        smaller = Size(*(max(2 * side - even, min(even, 2)) for side, even in zip(size, coded, strict=True)))
        nearest = listed(map(str, dict.fromkeys((smaller, coded))))
        raise UsageError(f"{flag} gives {size}, and {title} needs even sides. The nearest are {nearest}.")
    edges = [edge for edge, side, even in zip(("column", "row"), size, coded, strict=True) if side != even]
    return [f"{title} needs even sides, so {size} repeats its last {listed(edges, 'and')}, and becomes {coded}."]
