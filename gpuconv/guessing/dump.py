"""The part of a file that guessing looks at, and ways to view it as samples."""

import io
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.formats import Component, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.sources.stream import ByteStream

Samples: TypeAlias = NDArray[Any]
Levels: TypeAlias = NDArray[np.float32]  # on a scale of 0 to 255, whatever the depth

# A 4K frame of the widest format, and the start of the next.
MOST_BYTES = 80 << 20
# The most padding that the last frame may lack. Zeros stand in for it, so that whole frames can be viewed.
MOST_MISSING = 4 << 20
# Bytes this far apart are of one channel, whether a pixel takes 1, 2, 3, 4, 6 or 8.
COMMON_PERIOD = 24

_BLOCK_BYTES = 4096
_BLOCKS = 512
_LIVELY_SHARE = 0.25


class Dump:
    def __init__(self, name: str, file: io.FileIO, offset: int, length: int) -> None:
        self.length = length  # of the file after its offset
        self.held = min(length, MOST_BYTES)
        self.bytes = np.zeros(self.held + MOST_MISSING, np.uint8)
        stream = ByteStream(name, file)
        stream.go_to(offset)
        stream.fill(self.bytes[: self.held].data)
        self._lively = self._first_lively_byte()

    def frame_start(self, frame_bytes: int) -> int:
        """Of the frame to judge by. Recordings often open with blank ones."""
        return max(0, min(self._lively // frame_bytes, self.held // frame_bytes - 1)) * frame_bytes

    def rows(self, dtype: str, start: int, stride: int, count: int, row_bytes: int) -> Samples:
        size = np.dtype(dtype).itemsize
        return np.ndarray((count, row_bytes // size), dtype, self.bytes, start, (stride, size))

    def component(self, frame_format: FrameFormat, part: Component) -> Samples:
        plane, (width, height) = (
            frame_format.layout.planes[part.plane],
            frame_format.format.samples(part, frame_format.size),
        )
        start = self.frame_start(frame_format.layout.frame_bytes) + plane.offset + part.offset
        return np.ndarray((height, width), frame_format.format.dtype, self.bytes, start, (plane.stride, part.step))

    def _first_lively_byte(self) -> int:
        count = self.held // _BLOCK_BYTES
        if not count:
            return 0
        apart = -(-count // _BLOCKS)
        blocks = self.rows("uint8", 0, _BLOCK_BYTES, count, _BLOCK_BYTES)[::apart]
        changes = (blocks[:, COMMON_PERIOD:] != blocks[:, :-COMMON_PERIOD]).mean(axis=1)
        return int(np.argmax(changes >= _LIVELY_SHARE * changes.max())) * apart * _BLOCK_BYTES + _BLOCK_BYTES // 2


def levels(samples: Samples, format: PixelFormat) -> Levels:
    return samples.astype(np.float32) * np.float32(2.0 ** (8 - format.depth - format.shift))


def spread(count: int, most: int) -> slice:
    """About `most` of so many, at a step that visits every channel of an interleaved row."""
    step = -(-count // most)
    while step > 1 and (step % 2 == 0 or step % 3 == 0):
        step += 1
    return slice(0, count, max(step, 1))


def gap(one: Levels, other: Levels) -> float:
    return float(np.abs(one - other).mean()) if one.size else 0.0
