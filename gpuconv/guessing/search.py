"""Lists the candidate layouts of a dump: every layout that the strides, the content and the length allow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuconv.errors import UsageError
from gpuconv.guessing.dump import MAX_MISSING_BYTES, Dump
from gpuconv.guessing.evidence import content_evidence, is_picture, likely_plane_ends, picture_continues, size_evidence
from gpuconv.guessing.padding import likely_sizes
from gpuconv.guessing.pixel_formats import bayer_formats, likely_formats
from gpuconv.guessing.strides import spans_several_rows
from gpuconv.model.formats import FrameLayout, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, find_layouts, raw_frame_format, short_frame_bytes

_MIN_SIDE = 4
_MAX_ROWS = 16384
_MAX_ASPECT = 24
_STRIDE_ALIGNMENT = 4
_ROW_ALIGNMENT = 16
_MAX_MISSING_ROWS = 32
_MIN_EVIDENCE = -4.0
_STRIDE_WEIGHT = 1.5
_RARITY_PENALTY = 0.02  # for each place down the list of formats, so that the commoner format wins a tie
_MISSING_PADDING_PENALTY = 1.0  # for a last frame that lacks its padding
_TRAILING_PENALTY = 2.0  # for bytes after the last plane, with which any length fits
_MAX_TRAILING_SHARE = 0.25  # relative to the planes
_CROP_PENALTY = 3.0  # for a known size that leaves out what looks like picture


class KnownLayout(NamedTuple):
    """What the file's name and the flags say about the layout. An empty field is left to the search."""

    formats: tuple[PixelFormat, ...]
    sizes: tuple[Size, ...]
    strides: tuple[int, ...]  # as in --in-stride
    rows: int | None


class Padding(NamedTuple):
    """How the planes of a frame are stored. The fields are as in --in-stride, --in-rows and --in-frame-bytes."""

    strides: tuple[int, ...]
    rows: int
    frame_bytes: int | None = None

    def around(self, format: PixelFormat, size: Size) -> FrameFormat:
        options = Options(in_stride=self.strides, in_rows=self.rows, in_frame_bytes=self.frame_bytes)
        return raw_frame_format(format, size, options)


class CandidateLayout(NamedTuple):
    """A layout that fits the file's length, with its score."""

    frame_format: FrameFormat
    padding: Padding
    evidence: float


def candidate_layouts(
    dump: Dump, strides: dict[int, float], known: KnownLayout, *, trailing: bool = False
) -> list[CandidateLayout]:
    """Return the candidate layouts, best first. `strides` maps each stride to try to its evidence.

    With `trailing`, they are the layouts that have bytes after their last plane.
    """
    layouts: list[CandidateLayout] = []
    strides = {known.strides[0]: 0.0} if known.strides and strides else strides
    strides = {stride: strides[stride] for stride in strides if _MIN_SIDE <= stride <= dump.loaded // 2}
    # A mosaic repeats every second row, so twice its stride would also give a picture.
    halves = {stride // 2: strides[stride] for stride in strides if stride % 2 == 0 and not known.strides}
    mosaics = {stride: formats for stride in halves | strides if (formats := bayer_formats(dump, stride))}
    for stride in mosaics or [stride for stride in strides if known.strides or not spans_several_rows(dump, stride)]:
        for rank, format in enumerate(known.formats or mosaics.get(stride) or likely_formats(dump, stride)):
            evidence = _STRIDE_WEIGHT * (halves | strides)[stride] - _RARITY_PENALTY * rank - _TRAILING_PENALTY * trailing
            for pitches in [known.strides] if known.strides else _plane_strides(format, stride):
                for width, padding in _stored_frames(dump, format, pitches, known, trailing):
                    layouts += _without_padding(dump, format, width, padding, known, evidence - len(pitches) + 1)
    layouts = [layout for layout in layouts if layout.evidence > _MIN_EVIDENCE]
    return sorted(layouts, key=lambda layout: -layout.evidence)


def odd_rows(frame_format: FrameFormat) -> FrameFormat:
    """Return every second row of a mosaic as grey, so that each sample lies above one of its own colour.

    Any other frame is returned as it is.
    """
    if not frame_format.format.mosaic:
        return frame_format
    (width, height), (plane,) = frame_format.size, frame_format.layout.planes
    plane = replace(plane, offset=plane.stride, stride=2 * plane.stride, rows=height // 2)
    layout = FrameLayout((plane,), frame_format.layout.frame_bytes)
    return FrameFormat(frame_format.format.without_mosaic, Size(width, height // 2), layout)


def _plane_strides(format: PixelFormat, stride: int) -> list[tuple[int, ...]]:
    """Return the strides that the planes may have. Hardware may align half-width chroma as it aligns the luma."""
    alignment, is_halved = stride & -stride, format.subsampling[0] == 2 and format.components[-1].plane == 2
    chroma = (stride + alignment) // 2
    return [(stride,), (stride, chroma, chroma)] if is_halved and alignment >= _ROW_ALIGNMENT else [(stride,)]


def _stored_frames(
    dump: Dump, format: PixelFormat, strides: tuple[int, ...], known: KnownLayout, trailing: bool
) -> Iterator[tuple[int, Padding]]:
    """Yield the widest picture that the stride holds, with each padding that the length allows."""
    unit = format.packing.pixels if format.packing else 2
    width = strides[0] // format.layout(Size(unit, 1)).planes[0].row_bytes * unit
    width += format.layout(Size(width + 1, 1)).planes[0].row_bytes <= strides[0]
    if len(known.strides) > 1 and known.sizes:
        width = known.sizes[0].width
    if width < _MIN_SIDE:
        return
    try:
        base = Padding(strides, 2).around(format, Size(width, 2))
    except UsageError:  # the stride does not suit this format
        return
    min_rows, max_rows = max(_MIN_SIDE, width // _MAX_ASPECT), min(_MAX_ROWS, width * _MAX_ASPECT)
    if known.sizes:
        min_rows, max_rows = min(size.height for size in known.sizes), 2 * max(size.height for size in known.sizes) + 64
    heights = range(known.rows, known.rows + 1) if known.rows else range(min_rows, max_rows + 1)
    if trailing:
        for rows in likely_plane_ends(dump, strides[0], heights):
            used = Padding(strides, rows).around(format, Size(width, rows)).layout.frame_bytes
            for frames in range(int(dump.length / used / (1 + _MAX_TRAILING_SHARE)) + 1, -(-dump.length // used)):
                if dump.length % (frames * format.sample_bytes) == 0 and dump.length // frames <= dump.loaded:
                    yield width, Padding(strides, rows, dump.length // frames)
        return
    planar, last_stride = len(base.layout.planes) > 1, base.layout.planes[-1].stride
    may_be_padded = known.strides or strides[0] % _STRIDE_ALIGNMENT == 0
    max_missing = min(last_stride * _MAX_MISSING_ROWS, MAX_MISSING_BYTES) - 1 if may_be_padded else 0
    for fit in find_layouts(dump.length, base, strides, heights, max_missing):
        # Decoders align the luma rows, and may leave the padding rows off the last plane of a single frame.
        may_lack_rows = planar and fit.rows % _ROW_ALIGNMENT == 0 and fit.frames == 1
        if fit.frame_bytes > dump.bytes.size or (fit.missing >= last_stride and not may_lack_rows):
            continue
        chroma_start = dump.frame_start(fit.frame_bytes) + fit.rows * strides[0]
        if not (planar and picture_continues(dump, format.dtype, strides[0], chroma_start)):
            yield width, Padding(strides, fit.rows)


def _without_padding(
    dump: Dump, format: PixelFormat, width: int, padding: Padding, known: KnownLayout, evidence: float
) -> Iterator[CandidateLayout]:
    """Yield a scored layout for each size that the picture may have inside the stored frame."""
    if format.mosaic and padding.rows % 2:
        return
    stored = padding.around(format, Size(width, padding.rows))
    sizes = likely_sizes(dump, odd_rows(stored))
    if format.mosaic:
        sizes = {Size(size.width // 2 * 2 or 2, 2 * size.height): sizes[size] for size in sizes}
    if known.sizes:
        least = Size(*map(min, zip(*sizes, strict=True)))
        inside = (size for size in known.sizes if size.width <= width and size.height <= padding.rows)
        sizes = {size: -_CROP_PENALTY * ((size.width < least.width) + (size.height < least.height)) for size in inside}
    padded = {size: padding.around(format, size) for size in sizes}
    fitting = [size for size in sizes if count_frames(padded[size].layout, dump.length)[1] or dump.length == short_frame_bytes(padded[size])]
    if not fitting:
        return
    # The content is scored once, at the likeliest size. Otherwise the border of the padding would count as an edge
    # that luma and chroma share.
    likeliest = odd_rows(padded[max(fitting, key=lambda size: sizes[size])])
    if min(likeliest.size) < _MIN_SIDE or not is_picture(dump, likeliest):
        return
    penalty = _MISSING_PADDING_PENALTY if dump.length % stored.layout.frame_bytes else 0.0
    evidence += content_evidence(dump, likeliest) - penalty
    for size in fitting:
        yield CandidateLayout(padded[size], padding, evidence + sizes[size] + size_evidence(size))
