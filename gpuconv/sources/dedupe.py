"""Implements `--dedupe`, which drops each frame that differs little from the last frame that was kept.

Frames are compared by the sums of small blocks of each component. Noise mostly cancels in a sum, while a small object
still changes the sum of its own block. The sums are exact integers of the source's samples, so the choice does not
depend on the device, the decoder or the layout in memory.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference.samples import values_of
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.sources.base import Source

_CELL = 8  # the side of a cell, in samples; a block is two by two cells, and one starts at every cell
_FLOAT_DEPTH = 16  # Floats are rounded to integers of so many bits between black and white.
_MAX_FLOAT = 64  # Floats count up to this multiple of white, so that the sums of rows fit in 32 bits.


class Deduplicator:
    """Delivers the frames of a source that are not duplicates. `threshold` is in 8-bit steps.

    It stops when it has kept `limit` frames.
    """

    def __init__(self, source: Source, threshold: float, limit: int | None = None) -> None:
        self._source, self._threshold, self._limit = source, Fraction(threshold), limit
        self.kept = self.dropped = 0
        self.last_duplicate: FrameInfo | None = None
        self._format: FrameFormat | None = None
        self._read_as: FrameFormat | None = None  # how the frames of that format are read
        self._reference: list[NDArray[Any]] = []  # the summary of the last frame that was kept
        self._frame: Bytes = np.empty(0, np.uint8)
        self._is_read = False  # whether `_frame` holds the frame that was just described

    def next_frame_info(self) -> FrameInfo | None:
        if self.kept == self._limit:
            self._source.skip_rest()
            return None
        while info := self._source.next_frame_info():
            # A frame that has nothing to be compared with is not read until it is asked for.
            self._is_read = info.frame_format == self._format
            if self._is_read:
                assert self._read_as
                if not self._source.read_as(self._frame.data, self._read_as):
                    return None
                summary = self._summary(self._read_as)
                if not self._differs(summary, self._read_as):
                    self.dropped, self.last_duplicate = self.dropped + 1, info
                    continue
                self._reference = summary
            self._format, self.kept = info.frame_format, self.kept + 1
            return replace(info, repeats=1)
        return None

    def read_as(self, buffer: memoryview, frame_format: FrameFormat) -> bool:
        if not self._is_read:
            self._frame, self._read_as = np.zeros(len(buffer), np.uint8), frame_format
            if not self._source.read_as(self._frame.data, frame_format):
                return False
            self._reference = self._summary(frame_format)
        buffer[:] = self._frame.data
        return True

    def _summary(self, frame_format: FrameFormat) -> list[NDArray[Any]]:
        """Return the sums of the cells of each component. For a threshold of 0, return the samples themselves."""
        if frame_format.format.is_numbers:  # Indices and plain numbers have no scale, so any change counts.
            return [self._frame.copy()]
        # Raw frames often hold junk where the alpha would be.
        components = frame_format.format.components[: None if frame_format.decoded else 3]
        if not self._threshold:
            return [values_of(self._frame, frame_format, part).copy().view(np.uint8) for part in components]
        return _cell_sums(self._frame, frame_format, components)

    def _differs(self, summary: list[NDArray[Any]], frame_format: FrameFormat) -> bool:
        if not self._threshold or frame_format.format.is_numbers:
            return not all(map(np.array_equal, summary, self._reference))
        format = frame_format.format
        step = 2 ** ((_FLOAT_DEPTH if format.is_float else format.depth + format.shift) - 8)
        return any(
            _mean_change(new - old, *format.samples(part, frame_format.size)) > self._threshold * step
            for new, old, part in zip(summary, self._reference, format.components, strict=False)
        )


def _mean_change(cells: NDArray[Any], columns: int, rows: int) -> Fraction:
    """Return the measure of change that the threshold limits, from the changes of the sums of one component's cells.

    It is the largest change of the mean of any block. A single cell counts half, because it has twice the noise. The
    mean of the whole picture counts double, because it has no noise.
    """
    blocks = cells[1:] + cells[:-1] if len(cells) > 1 else cells
    blocks = blocks[:, 1:] + blocks[:, :-1] if blocks.shape[1] > 1 else blocks
    return max(
        Fraction(int(np.abs(blocks).max()), min(columns, 2 * _CELL) * min(rows, 2 * _CELL)),
        Fraction(int(np.abs(cells).max()), 2 * min(columns, _CELL) * min(rows, _CELL)),
        Fraction(2 * abs(int(cells.sum(dtype=np.int64))), columns * rows),
    )


def _cell_sums(frame: Bytes, frame_format: FrameFormat, components: tuple[Component, ...]) -> list[NDArray[Any]]:
    """Sum the cells of each component. The rows are added first and for a whole plane, because that is fastest."""
    format, size = frame_format.format, frame_format.format.sample_bytes
    row_sums = []
    for plane in frame_format.layout.planes:
        shape = plane.rows, plane.row_bytes // size
        words: NDArray[Any] = np.ndarray(shape, format.dtype, frame, plane.offset, (plane.stride, size))
        if format.is_float:
            white = np.float32(frame_format.white)
            finite = np.nan_to_num(words).clip(-white * _MAX_FLOAT, white * _MAX_FLOAT)
            words = np.rint(finite / white * np.float32(2**_FLOAT_DEPTH - 1)).astype(np.int32)
        row_sums.append(_sum_cells_down(words, np.uint16 if size == 1 else np.int32))
    sums = []
    for part in components:
        columns = format.samples(part, frame_format.size).width
        samples = row_sums[part.plane][:, part.offset // size :: part.step // size][:, :columns]
        sums.append(_sum_cells_down(samples.T, np.int64).T)
    return sums


def _sum_cells_down(rows: NDArray[Any], dtype: type) -> NDArray[Any]:
    """Add up each `_CELL` rows. The last sum may have fewer rows."""
    sums: NDArray[Any] = rows[::_CELL].astype(dtype)
    for first in range(1, _CELL):
        addend = rows[first::_CELL]
        sums[: len(addend)] += addend
    return sums
