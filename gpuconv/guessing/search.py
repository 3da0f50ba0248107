"""Every layout that the strides, the packing and the length allow, in order of evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuconv.errors import UsageError
from gpuconv.guessing.dump import MOST_MISSING, Dump
from gpuconv.guessing.evidence import content_evidence, is_picture, runs_on, shape_evidence
from gpuconv.guessing.margins import likely_sizes
from gpuconv.guessing.packing import likely_formats
from gpuconv.guessing.strides import spans_rows
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, raw_frame_format

_LEAST_SIDE = 4
_MOST_ROWS = 16384
_MOST_ELONGATION = 24
_STRIDE_ALIGNMENT = 4
_ROW_ALIGNMENT = 16
_MOST_MISSING_ROWS = 32
_LEAST_EVIDENCE = -4.0
_STRIDE_WEIGHT = 1.5
_RARITY = 0.02  # for each place down the list of formats, so that the commoner wins a tie
_CUT_SHORT = 1.0  # against a last frame that lacks its padding
_UNSEEN_PADDING = 3.0  # against a given size that leaves out what looks like picture


@dataclass(frozen=True)
class Known:
    """What the name and the flags say. Whatever is empty is open."""

    formats: tuple[PixelFormat, ...] = ()
    sizes: tuple[Size, ...] = ()
    strides: tuple[int, ...] = ()  # as --in-stride
    rows: int | None = None


@dataclass(frozen=True)
class Reading:
    frame_format: FrameFormat
    rows: int
    evidence: float


def readings(dump: Dump, strides: dict[int, float], known: Known) -> list[Reading]:
    """Best first."""
    found: list[Reading] = []
    for stride, likeness in ({known.strides[0]: 0.0} if known.strides and strides else strides).items():
        if not _LEAST_SIDE <= stride <= dump.held // 2 or (not known.strides and spans_rows(dump, stride)):
            continue
        for place, format in enumerate(known.formats or likely_formats(dump, stride)):
            for stored in _stored_pictures(dump, format, known.strides or (stride,), known):
                found += _trimmed(dump, stored, known, _STRIDE_WEIGHT * likeness - _RARITY * place)
    found = [reading for reading in found if reading.evidence > _LEAST_EVIDENCE]
    return sorted(found, key=lambda reading: -reading.evidence)


def _laid_out(format: PixelFormat, size: Size, strides: tuple[int, ...], rows: int) -> FrameFormat:
    return raw_frame_format(format, size, Options(in_stride=strides, in_rows=rows))


def _stored_pictures(dump: Dump, format: PixelFormat, strides: tuple[int, ...], known: Known) -> Iterator[FrameFormat]:
    """Those of every height that the length allows, with any padding taken as picture."""
    width = strides[0] // format.layout(Size(2, 1)).planes[0].row_bytes * 2
    width += format.layout(Size(width + 1, 1)).planes[0].row_bytes <= strides[0]
    if len(strides) > 1 and known.sizes:
        width = known.sizes[0].width
    if width < _LEAST_SIDE:
        return
    try:
        planes = _laid_out(format, Size(width, 1), strides, 1).layout.planes
    except UsageError:  # the stride does not suit this format
        return
    least, most = max(_LEAST_SIDE, width // _MOST_ELONGATION), min(_MOST_ROWS, width * _MOST_ELONGATION)
    if known.sizes:
        least, most = min(size.height for size in known.sizes), 2 * max(size.height for size in known.sizes) + 64
    rows = np.array([known.rows]) if known.rows else np.arange(least, most + 1)
    down = {part.plane: format.subsampling[1] if part.subsampled else 1 for part in reversed(format.components)}
    frame_bytes = np.sum([plane.stride * -(-rows // down[number]) for number, plane in enumerate(planes)], axis=0)
    missing = -dump.length % frame_bytes
    # Decoders align the rows of luma, and may leave the last plane without the same.
    short_plane = (len(planes) > 1) & (rows % _ROW_ALIGNMENT == 0) & (frame_bytes > dump.length)
    allowed = np.minimum(planes[-1].stride * np.where(short_plane, _MOST_MISSING_ROWS, 1), MOST_MISSING)
    if strides[0] % _STRIDE_ALIGNMENT and not known.strides:
        allowed = np.ones_like(allowed)
    fitting = (missing < allowed) & (frame_bytes <= dump.bytes.size)
    for count, length in zip(rows[fitting].tolist(), frame_bytes[fitting].tolist(), strict=True):
        chroma_start = dump.frame_start(length) + count * strides[0]
        if len(planes) == 1 or not runs_on(dump, format.dtype, strides[0], chroma_start):
            yield _laid_out(format, Size(width, count), strides, count)


def _trimmed(dump: Dump, stored: FrameFormat, known: Known, evidence: float) -> Iterator[Reading]:
    sizes = likely_sizes(dump, stored)
    if known.sizes:
        width, height = map(min, zip(*sizes, strict=True))
        sizes = {
            size: -_UNSEEN_PADDING * ((size.width < width) + (size.height < height))
            for size in known.sizes
            if size.width <= stored.size.width and size.height <= stored.size.height
        }
    strides = known.strides or (stored.layout.planes[0].stride,)
    pictures = [_laid_out(stored.format, size, strides, stored.size.height) for size in sizes]
    pictures = [frame_format for frame_format in pictures if count_frames(frame_format.layout, dump.length)[1]]
    if not pictures:
        return
    # One judgement serves every size, or the edge of padding would count as an edge that luma and chroma share.
    judged = max(pictures, key=lambda frame_format: sizes[frame_format.size])
    if min(judged.size) < _LEAST_SIDE or not is_picture(dump, judged):
        return
    evidence += content_evidence(dump, judged) - _CUT_SHORT * bool(dump.length % stored.layout.frame_bytes)
    for frame_format in pictures:
        yield Reading(
            frame_format, stored.size.height, evidence + sizes[frame_format.size] + shape_evidence(frame_format.size)
        )
