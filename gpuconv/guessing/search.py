"""Lists the candidate layouts of a dump: every layout that the strides, the content and the length allow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from gpuconv.errors import UsageError
from gpuconv.guessing.dump import MAX_MISSING_BYTES, Dump
from gpuconv.guessing.evidence import content_evidence, is_picture, likely_plane_ends, picture_continues, size_evidence
from gpuconv.guessing.padding import likely_sizes
from gpuconv.guessing.pixel_formats import bayer_formats, likely_formats
from gpuconv.guessing.strides import likely_strides, spans_several_rows
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, find_layouts, raw_frame_format, short_frame_bytes

_MIN_SIDE = 4
_MIN_MOSAIC_ROWS = 16
_MIN_HALVED_STRIDE, _HALVED_WEIGHT = 1024, 0.25
_MAX_ROWS = 16384
_MAX_ASPECT = 24
_STRIDE_ALIGNMENT = 4
_ROW_ALIGNMENT = 16
_MAX_MISSING_ROWS = 32
_MIN_EVIDENCE = -4.0
_STRIDE_WEIGHT = 1.5
_RARITY_PENALTY = 0.02  # for each place down the list of formats, so that the commoner format wins a tie
_MISSING_PADDING_PENALTY = 1.0  # for a last frame that lacks its padding
_TRAILING_PENALTY = 3.0  # for bytes after the last plane, with which any length fits
_MAX_TRAILING_SHARE = 0.25  # relative to the planes
_NOT_MOSAIC_PENALTY = 3.0  # for another format, if the content looks like a mosaic
_CROP_PENALTY = 3.0  # for a known size that leaves out what looks like picture

# The evidence for a way to read the rows, its format, and its strides as in --in-stride.
RowLayout: TypeAlias = tuple[float, PixelFormat, tuple[int, ...]]


class KnownLayout(NamedTuple):
    """What the file's name and the flags say about the layout. An empty field is left to the search."""

    formats: tuple[PixelFormat, ...]
    sizes: tuple[Size, ...]
    strides: tuple[int, ...]  # as in --in-stride
    rows: int | None


class CandidateLayout(NamedTuple):
    """A layout that fits the file's length, with its score."""

    frame_format: FrameFormat
    padding: Options  # It has in_stride and in_rows, and in_frame_bytes if there are bytes after the last plane.
    evidence: float


def likely_rows(dump: Dump, known: KnownLayout) -> list[RowLayout]:
    """Return the formats and strides that are worth trying, best first. The list is empty if no rows can be seen."""
    strides = likely_strides(dump)
    strides = {known.strides[0]: 0.0} if known.strides and strides else strides
    strides = {stride: strides[stride] for stride in strides if stride <= dump.loaded // 2}
    peaks = _mosaic_strides(dump, strides)
    peaks = {lag: 1.0 for lag in peaks if lag in strides} if known.strides else peaks
    mosaics = bayer_formats(dump, peaks) if not known.formats or known.formats[0].mosaic else {}
    single = [stride for stride in strides if known.strides or not spans_several_rows(dump, stride)]
    if known.formats:
        formats = {stride: list(known.formats) for stride in mosaics or (peaks if known.formats[0].mosaic else single)}
    else:
        formats = {stride: mosaics.get(stride, []) + likely_formats(dump, stride) for stride in (*mosaics, *single)}
    options = []
    for stride in formats:
        for rank, format in enumerate(formats[stride]):
            evidence = _STRIDE_WEIGHT * strides.get(stride, 0) - _RARITY_PENALTY * rank
            if mosaics:
                evidence = 0.0 if format.mosaic else evidence - _NOT_MOSAIC_PENALTY
            for pitches in [known.strides] if known.strides else _plane_strides(format, stride):
                # Separate strides are rare. If they are all equal, the planes are more likely those of 4:4:4.
                penalty = (len(pitches) > 1) + 1.5 * (pitches[1:2] == pitches[:1] and format.subsampling[1] == 1)
                options.append((evidence - penalty, format, pitches))
    return sorted(options, key=lambda option: -option[0])


def candidate_layouts(dump: Dump, rows: list[RowLayout], known: KnownLayout, trailing: bool) -> list[CandidateLayout]:
    """Return the candidate layouts, best first. With `trailing`, they have bytes after their last plane."""
    layouts: list[CandidateLayout] = []
    for evidence, format, strides in rows:
        with suppress(UsageError):  # The stride does not suit this format.
            for width, padding in _stored_frames(dump, format, strides, known, trailing):
                layouts += _without_padding(dump, format, width, padding, known, evidence)
    return sorted((layout for layout in layouts if layout.evidence > _MIN_EVIDENCE), key=lambda item: -item.evidence)


def odd_rows(frame_format: FrameFormat) -> FrameFormat:
    """Return every second row of a mosaic as grey, so that each sample lies above one of its own colour.

    Any other frame is returned as it is.
    """
    if not frame_format.format.mosaic:
        return frame_format
    (width, height), plane = frame_format.size, frame_format.layout.planes[0]
    plane = replace(plane, offset=plane.stride, stride=2 * plane.stride, rows=height // 2)
    layout = replace(frame_format.layout, planes=(plane,))
    return FrameFormat(frame_format.format.without_mosaic, Size(width, height // 2), layout)


def _mosaic_strides(dump: Dump, strides: dict[int, float]) -> dict[int, float]:
    """Return the strides that a mosaic may have, with their weights.

    A mosaic repeats every second row. So its highest peak may be at a multiple of its stride, and in strong colours
    there is no peak at the stride itself.
    """
    short = [stride for stride in strides if stride <= dump.loaded // _MIN_MOSAIC_ROWS]
    peak = max(short, key=lambda stride: strides[stride], default=1)
    long = (stride for stride in short if stride >= _MIN_HALVED_STRIDE and stride % 2 == 0 == dump.length % stride)
    halves = {stride // 2: _HALVED_WEIGHT for stride in long}
    return halves | {stride: 1.0 for stride in short if peak % stride == 0}


def _plane_strides(format: PixelFormat, stride: int) -> list[tuple[int, ...]]:
    """Return the strides that the planes may have. Hardware may align half-width chroma as it aligns the luma."""
    alignment, is_halved = stride & -stride, format.subsampling[0] == 2 and format.components[-1].plane == 2
    chroma = (stride + alignment) // 2
    return [(stride,), (stride, chroma, chroma)] if is_halved and alignment >= _ROW_ALIGNMENT else [(stride,)]


def _stored_frames(
    dump: Dump, format: PixelFormat, strides: tuple[int, ...], known: KnownLayout, trailing: bool
) -> Iterator[tuple[int, Options]]:
    """Yield the widest picture that the stride holds, with each padding that the length allows."""
    unit = format.packing.pixels if format.packing else 2
    width = strides[0] // format.layout(Size(unit, 1)).planes[0].row_bytes * unit
    width += format.layout(Size(width + 1, 1)).planes[0].row_bytes <= strides[0]
    width = max(_MIN_SIDE, known.sizes[0].width if len(known.strides) > 1 and known.sizes else width)
    base = raw_frame_format(format, Size(width, 2), Options(in_stride=strides))
    min_rows, max_rows = max(_MIN_SIDE, width // _MAX_ASPECT), min(_MAX_ROWS, width * _MAX_ASPECT)
    if known.sizes:
        min_rows, max_rows = min(size.height for size in known.sizes), 2 * max(size.height for size in known.sizes) + 64
    heights = range(known.rows or min_rows, (known.rows or max_rows) + 1)
    if trailing:
        for rows in likely_plane_ends(dump, strides[0], heights):
            used = raw_frame_format(format, Size(width, rows), Options(in_stride=strides)).layout.frame_bytes
            for frames in range(int(dump.length / used / (1 + _MAX_TRAILING_SHARE)) + 1, -(-dump.length // used)):
                if dump.length % (frames * format.sample_bytes) == 0 and dump.length // frames <= dump.loaded:
                    yield width, Options(in_stride=strides, in_rows=rows, in_frame_bytes=dump.length // frames)
        return
    planar, last_stride = len(base.layout.planes) > 1, base.layout.planes[-1].stride
    may_be_padded = known.strides or strides[0] % _STRIDE_ALIGNMENT == 0
    max_missing = min(last_stride * _MAX_MISSING_ROWS, MAX_MISSING_BYTES) - 1 if may_be_padded else 0
    for fit in find_layouts(dump.length, base, strides, heights, max_missing):
        # Decoders align the luma rows, and may leave the padding rows off the last plane of a single frame.
        may_lack_rows = planar and fit.rows % _ROW_ALIGNMENT == 0 and fit.frames == 1
        if fit.frame_bytes <= dump.bytes.size and (fit.missing < last_stride or may_lack_rows):
            chroma_start = dump.frame_start(fit.frame_bytes) + fit.rows * strides[0]
            if not (planar and picture_continues(dump, format.dtype, strides[0], chroma_start)):
                yield width, Options(in_stride=strides, in_rows=fit.rows)


def _without_padding(
    dump: Dump, format: PixelFormat, width: int, padding: Options, known: KnownLayout, evidence: float
) -> Iterator[CandidateLayout]:
    """Yield a scored layout for each size that the picture may have inside the stored frame."""
    stored = raw_frame_format(format, Size(width, padding.in_rows or 0), padding)
    sizes = likely_sizes(dump, odd_rows(stored))
    if format.mosaic:
        sizes = {Size(size.width // 2 * 2 or 2, 2 * size.height): sizes[size] for size in sizes}
    if known.sizes:
        least = Size(*map(min, zip(*sizes, strict=True)))
        inside = (size for size in known.sizes if size.width <= width and size.height <= stored.size.height)
        sizes = {size: -_CROP_PENALTY * ((size.width < least.width) + (size.height < least.height)) for size in inside}
    frames = [raw_frame_format(format, size, padding) for size in sorted(sizes, key=lambda size: -sizes[size])]
    frames = [f for f in frames if count_frames(f.layout, dump.length)[1] or short_frame_bytes(f) == dump.length]
    # The content is scored once, at the likeliest size. Otherwise the border of the padding would count as an edge
    # that luma and chroma share.
    if frames and min((likeliest := odd_rows(frames[0])).size) >= _MIN_SIDE and is_picture(dump, likeliest):
        evidence += content_evidence(dump, likeliest) - _TRAILING_PENALTY * bool(padding.in_frame_bytes)
        evidence -= _MISSING_PADDING_PENALTY * bool(dump.length % stored.layout.frame_bytes)
        for frame in frames:
            yield CandidateLayout(frame, padding, evidence + sizes[frame.size] + size_evidence(frame.size))
