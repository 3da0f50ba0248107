"""The list of the frames in an output that is a single file. The batch record keeps it for --index.

The text of a list is stored, so its format must not change. docs/batch.md describes it.
"""

import base64
import io
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.filetypes.negotiation import Negotiation
from gpuconv.model.frames import FrameInfo
from gpuconv.model.geometry import Size
from gpuconv.sinks.base import Sink
from gpuconv.sinks.entries import listed_time

_MICROSECONDS = 10**6


class ListedFrame(NamedTuple):
    """A frame's index and time in its source, and its size in the output."""

    number: int
    time: float
    size: Size


class FrameList:
    """Collects frames. Each is stored as its difference from the one before, so a steady video takes little room."""

    def __init__(self) -> None:
        self._compressor, self._compressed = zlib.compressobj(), bytearray()
        self._index = self._time = self._count = 0

    def add(self, info: FrameInfo, size: Size) -> None:
        time = round(listed_time(info) * _MICROSECONDS)
        line = f"{info.index - self._index} {time - self._time} {size.width} {size.height}\n"
        self._compressed += self._compressor.compress(line.encode())
        self._index, self._time, self._count = info.index, time, self._count + 1

    def text(self) -> str:
        """Return the text for the record, or "" if there are no frames."""
        return base64.b64encode(self._compressed + self._compressor.copy().flush()).decode() if self._count else ""


def listed_frames(text: str) -> Iterator[ListedFrame]:
    """Yield the frames of a list's text. Raise ValueError or zlib.error if it is corrupt."""
    index = time = 0
    for line in io.BytesIO(zlib.decompress(base64.b64decode(text))):
        index_step, time_step, width, height = map(int, line.split())
        index, time = index + index_step, time + time_step
        yield ListedFrame(index, time / _MICROSECONDS, Size(width, height))


class ListingSink(Sink[None]):
    """Lists the frames that an output got, and writes nothing. `repeats` says that --count repeated frames in it."""

    def __init__(self, negotiation: Negotiation, *, repeats: bool) -> None:
        self._negotiation, self._repeats = negotiation, repeats
        self.frames = FrameList()

    def encode(self, frame: ConvertedFrame) -> None:
        return None

    def write(self, frame: ConvertedFrame, payload: None) -> None:
        for _ in range(frame.info.repeats if self._repeats else 1):
            self.frames.add(frame.info, self._negotiation.coded_size(frame.spec))
