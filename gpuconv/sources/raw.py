"""Headerless frames, back to back, from a file or a pipe."""

import io
import os
from collections.abc import Callable

from gpuconv.errors import InputError
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, length_mismatch_text
from gpuconv.sources.base import CountedSource
from gpuconv.sources.names import probe_hint
from gpuconv.sources.stream import ByteStream

STANDARD_INPUT = "standard input"


class LengthMismatchError(InputError):
    """The length is less than one frame of the description."""

    finding = ""  # the message, without its pointer to `probe`


def refuse_skipping_all(name: str, offset: int, length: int) -> None:
    """`length` is what is left after the offset."""
    if offset and length <= 0:
        raise InputError(f"--in-offset {offset} skips all {length + offset:,} bytes of {name}. Check it.")


class RawSource(CountedSource):
    kind = "raw"
    fits = True  # whether its length is a whole number of frames

    def __init__(
        self, name: str, file: io.FileIO, frame_format: FrameFormat, options: Options, warn: Callable[[str], None]
    ) -> None:
        super().__init__(name, os.fstat(file.fileno()), options, warn)
        self._stream, self._frame_format = ByteStream(name, file), frame_format
        self.live = self._stream.live
        self._offset = options.in_offset or 0
        self._origin = self._stream.position + self._offset  # standard input may be a file that is partly read
        self._first_byte = bytearray(1)
        if not self.live:
            self.total = self._count(self.identity.st_size - self._origin)

    @property
    def _frame_bytes(self) -> int:
        return self._frame_format.layout.frame_bytes

    def read_into(self, buffer: memoryview) -> bool:
        """The padding that ends a frame is skipped with the next, since the last frame may lack it."""
        buffer = buffer[: len(buffer) - self._frame_format.layout.frame_bytes + self._frame_format.layout.extent]
        if self.live:
            buffer[:1] = self._first_byte
        if self._stream.fill(buffer[1:] if self.live else buffer):
            return True
        if self.live:
            self.total = self._count(self._stream.position - self._origin)
        else:
            self.damaged(f"{self.name} became shorter while it was being read.")
        return False

    def interrupt(self) -> None:
        self._stream.interrupt()

    def close(self) -> None:
        self._stream.close()

    def _reach(self, index: int) -> bool:
        """Of a pipe's frame, a byte is read to learn if it exists."""
        if self.total is not None:
            return index < self.total
        if self._stream.go_to(self._origin + index * self._frame_bytes) and self._stream.fill(
            memoryview(self._first_byte)
        ):
            return True
        self.total = self._count(self._stream.position - self._origin)
        return False

    def _prepare(self, index: int, repeats: int) -> FrameInfo:
        if not self.live:
            self._stream.go_to(self._origin + index * self._frame_bytes)
        return self.frame_info(index, self._frame_format, repeats)

    def _count(self, length: int) -> int:
        """The frames in all of the input's bytes after the offset. Anything left over is damage."""
        refuse_skipping_all(self.name, self._offset, length)
        frames, self.fits = count_frames(self._frame_format.layout, length)
        if not self.fits:
            finding = length_mismatch_text(
                f"{self.name}, after its offset," if self._offset else self.name, length, self._frame_format
            )
            hint = "" if self.live or self.name == STANDARD_INPUT else f"\n{probe_hint(self.name)}"
            if not frames:
                error = LengthMismatchError(finding + hint)
                error.finding = finding
                raise error
            self.damaged(finding if self.options.keep_going else finding + hint)
        return frames
