"""The start of a headerless file, held in memory, and the helpers that view and compare its samples."""

import io
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.formats import Component, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.sources.stream import ByteStream

Samples: TypeAlias = NDArray[Any]
CodeValues: TypeAlias = NDArray[np.float32]  # samples on a scale of 0 to 255, whatever their bit depth

# How much of a file is read: a 4K frame of the widest format, and the start of the next frame.
MAX_LOADED_BYTES = 80 << 20
# The most padding that the last frame may lack. Zeros take its place, so that whole frames can be viewed.
MAX_MISSING_BYTES = 4 << 20
# Bytes that are this far apart belong to the same channel, whether a pixel takes 1, 2, 3, 4, 6 or 8 bytes.
COMMON_PERIOD = 24
ALL = slice(None)

_BLOCK_BYTES = 4096
_MAX_BLOCKS = 512
_MIN_DETAIL_SHARE = 0.25  # a block has detail if it varies at least this much, relative to the most varied block


class Dump:
    """The first `MAX_LOADED_BYTES` of a file after its offset, followed by `MAX_MISSING_BYTES` of zeros."""

    def __init__(self, name: str, file: io.FileIO, offset: int, length: int) -> None:
        self.length = length  # of the whole file after its offset
        self.loaded = min(length, MAX_LOADED_BYTES)
        self.bytes = np.zeros(self.loaded + MAX_MISSING_BYTES, np.uint8)
        stream = ByteStream(name, file)
        stream.go_to(offset)
        stream.fill(self.bytes[: self.loaded].data)
        self._first_detail = self._find_first_detail()

    def frame_start(self, frame_bytes: int) -> int:
        """Return the offset of the first frame that has detail. Recordings often begin with blank frames."""
        return max(0, min(self._first_detail // frame_bytes, self.loaded // frame_bytes - 1)) * frame_bytes

    def rows(self, dtype: str, start: int, stride: int, count: int, row_bytes: int) -> Samples:
        """Return a view of `count` rows, the first of which begins at byte `start`."""
        size = np.dtype(dtype).itemsize
        return np.ndarray((count, row_bytes // size), dtype, self.bytes, start, (stride, size))

    def component(self, frame_format: FrameFormat, part: Component, rows: slice = ALL, columns: slice = ALL) -> Samples:
        """Return some rows and columns of one component of the first frame that has detail."""
        format, plane = frame_format.format, frame_format.layout.planes[part.plane]
        width, height = format.samples(part, frame_format.size)
        start = self.frame_start(frame_format.layout.frame_bytes) + plane.offset + part.offset
        if format.packing:
            blocks = self.rows("uint8", start, plane.stride, height, plane.row_bytes)[rows]
            return unpack(blocks, format, part, np.arange(width)[columns])
        return np.ndarray((height, width), format.dtype, self.bytes, start, (plane.stride, part.step))[rows, columns]

    def _find_first_detail(self) -> int:
        """Return the offset of the middle of the first block that is not blank."""
        if not (count := self.loaded // _BLOCK_BYTES):
            return 0
        interval = -(-count // _MAX_BLOCKS)
        blocks = self.rows("uint8", 0, _BLOCK_BYTES, count, _BLOCK_BYTES)[::interval]
        detail = (blocks[:, COMMON_PERIOD:] != blocks[:, :-COMMON_PERIOD]).mean(axis=1)
        return int(np.argmax(detail >= _MIN_DETAIL_SHARE * detail.max())) * interval * _BLOCK_BYTES + _BLOCK_BYTES // 2


def unpack(rows: Samples, format: PixelFormat, part: Component, columns: Samples) -> Samples:
    """Return some columns of a component, from the bytes of packed rows. MIPI's low bits are left as zeros."""
    assert format.packing
    fields = format.packing.fields_of(part.name)
    starts, bits = np.array([field.start for field in fields]), fields[0].bits
    byte, bit = np.divmod(columns // len(fields) * 8 * part.step + starts[columns % len(fields)], 8)
    words = rows[:, byte] | rows[:, (byte + 1) % rows.shape[1]].astype(np.uint16) << 8
    return np.asarray((words >> bit & 2**bits - 1) << format.depth - bits)


def code_values(samples: Samples, format: PixelFormat) -> CodeValues:
    """Return the samples as floats on the 8-bit scale."""
    return samples.astype(np.float32) * np.float32(2.0 ** (8 - format.depth - format.shift))


def spread(count: int, limit: int) -> slice:
    """Return a slice that picks at most `limit` of `count` items, evenly spread.

    Its stride is not a multiple of 2 or 3, so that it visits every channel of an interleaved row.
    """
    stride = -(-count // limit)
    while stride > 1 and (stride % 2 == 0 or stride % 3 == 0):
        stride += 1
    return slice(0, count, max(stride, 1))


def distance(first: CodeValues, second: CodeValues) -> float:
    """Return the mean absolute difference between two arrays, or 0 if they are empty."""
    return float(np.abs(first - second).mean()) if first.size else 0.0
