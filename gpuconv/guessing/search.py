"""Lists the candidate layouts of a dump: every layout that the strides, the content and the length allow."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuconv.errors import UsageError
from gpuconv.guessing.dump import MAX_MISSING_BYTES, Dump
from gpuconv.guessing.evidence import content_evidence, is_picture, picture_continues, size_evidence
from gpuconv.guessing.padding import likely_sizes
from gpuconv.guessing.pixel_formats import likely_formats
from gpuconv.guessing.strides import spans_several_rows
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, find_layouts, raw_frame_format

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
_CROP_PENALTY = 3.0  # for a known size that leaves out what looks like picture


class KnownLayout(NamedTuple):
    """What the file's name and the flags say about the layout. An empty field is left to the search."""

    formats: tuple[PixelFormat, ...]
    sizes: tuple[Size, ...]
    strides: tuple[int, ...]  # as in --in-stride
    rows: int | None


class CandidateLayout(NamedTuple):
    """A layout that fits the file's length, with its score."""

    frame_format: FrameFormat
    rows: int  # the stored rows of the first plane, padding included
    evidence: float


def candidate_layouts(dump: Dump, strides: dict[int, float], known: KnownLayout) -> list[CandidateLayout]:
    """Return the candidate layouts, best first. `strides` maps each stride to try to its evidence."""
    layouts: list[CandidateLayout] = []
    for stride, evidence in ({known.strides[0]: 0.0} if known.strides and strides else strides).items():
        if not _MIN_SIDE <= stride <= dump.loaded // 2 or (not known.strides and spans_several_rows(dump, stride)):
            continue
        for rank, format in enumerate(known.formats or likely_formats(dump, stride)):
            for stored in _stored_frames(dump, format, known.strides or (stride,), known):
                layouts += _without_padding(dump, stored, known, _STRIDE_WEIGHT * evidence - _RARITY_PENALTY * rank)
    layouts = [layout for layout in layouts if layout.evidence > _MIN_EVIDENCE]
    return sorted(layouts, key=lambda layout: -layout.evidence)


def _padded(format: PixelFormat, size: Size, strides: tuple[int, ...], rows: int) -> FrameFormat:
    return raw_frame_format(format, size, Options(in_stride=strides, in_rows=rows))


def _stored_frames(
    dump: Dump, format: PixelFormat, strides: tuple[int, ...], known: KnownLayout
) -> Iterator[FrameFormat]:
    """Yield a frame format for each height that the length allows. Its size includes any padding."""
    width = strides[0] // format.layout(Size(2, 1)).planes[0].row_bytes * 2
    width += format.layout(Size(width + 1, 1)).planes[0].row_bytes <= strides[0]
    if len(strides) > 1 and known.sizes:
        width = known.sizes[0].width
    if width < _MIN_SIDE:
        return
    try:
        one_row = _padded(format, Size(width, 1), strides, 1)
    except UsageError:  # the stride does not suit this format
        return
    min_rows, max_rows = max(_MIN_SIDE, width // _MAX_ASPECT), min(_MAX_ROWS, width * _MAX_ASPECT)
    if known.sizes:
        min_rows, max_rows = min(size.height for size in known.sizes), 2 * max(size.height for size in known.sizes) + 64
    heights = [known.rows] if known.rows else range(min_rows, max_rows + 1)
    planar, last_stride = len(one_row.layout.planes) > 1, one_row.layout.planes[-1].stride
    may_be_padded = known.strides or strides[0] % _STRIDE_ALIGNMENT == 0
    max_missing = min(last_stride * _MAX_MISSING_ROWS, MAX_MISSING_BYTES) - 1 if may_be_padded else 0
    for fit in find_layouts(dump.length, one_row, strides, heights, max_missing):
        # Decoders align the luma rows, and may leave the padding rows off the last plane of a single frame.
        may_lack_rows = planar and fit.rows % _ROW_ALIGNMENT == 0 and fit.frames == 1
        if fit.frame_bytes > dump.bytes.size or (fit.missing >= last_stride and not may_lack_rows):
            continue
        chroma_start = dump.frame_start(fit.frame_bytes) + fit.rows * strides[0]
        if not (planar and picture_continues(dump, format.dtype, strides[0], chroma_start)):
            yield _padded(format, Size(width, fit.rows), strides, fit.rows)


def _without_padding(dump: Dump, stored: FrameFormat, known: KnownLayout, evidence: float) -> Iterator[CandidateLayout]:
    """Yield a scored layout for each size that the picture may have inside the stored frame."""
    sizes, rows = likely_sizes(dump, stored), stored.size.height
    if known.sizes:
        width, height = map(min, zip(*sizes, strict=True))
        inside = (size for size in known.sizes if size.width <= stored.size.width and size.height <= rows)
        sizes = {size: -_CROP_PENALTY * ((size.width < width) + (size.height < height)) for size in inside}
    strides = known.strides or (stored.layout.planes[0].stride,)
    padded = {size: _padded(stored.format, size, strides, rows) for size in sizes}
    if not (fitting := [size for size in sizes if count_frames(padded[size].layout, dump.length)[1]]):
        return
    # The content is scored once, at the likeliest size. Otherwise the border of the padding would count as an edge
    # that luma and chroma share.
    likeliest = padded[max(fitting, key=lambda size: sizes[size])]
    if min(likeliest.size) < _MIN_SIDE or not is_picture(dump, likeliest):
        return
    penalty = _MISSING_PADDING_PENALTY if dump.length % stored.layout.frame_bytes else 0.0
    evidence += content_evidence(dump, likeliest) - penalty
    for size in fitting:
        yield CandidateLayout(padded[size], rows, evidence + sizes[size] + size_evidence(size))
