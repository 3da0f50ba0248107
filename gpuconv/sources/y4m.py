"""Reads YUV4MPEG2 (y4m) from a file or a pipe."""

import io
from typing import Any

from gpuconv.errors import InputError
from gpuconv.filetypes import y4m
from gpuconv.model.frames import FrameInfo
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options
from gpuconv.sources.base import Warn
from gpuconv.sources.stream import ByteStreamSource

_MAX_LINE_BYTES = 4096


class Y4mSource(ByteStreamSource):
    """A y4m stream: a header line, and then a FRAME marker before each frame. `file` is just past the signature."""

    kind = "video"
    timed = True

    def __init__(self, name: str, file: io.FileIO, options: Options, warn: Warn) -> None:
        super().__init__(name, file, options, warn)
        if (line := self._finish_line(b"")) is None:
            raise InputError(f"{name} is a damaged y4m file (its header has no end). Copy or save it again.")
        self._frame_format, rate, self._field_order = y4m.parse_header(name, line)
        self.timing = Timing.steady(options.in_fps or rate)
        self._markers_read = 0
        self._next_marker = self._stream.position  # a byte offset
        self._damage: str | None = None
        if not self.live:
            self.total = self._count_frames_in_file()

    def read_into(self, buffer: memoryview) -> bool:
        if self._stream.fill(buffer):
            return True
        self._end_after(self._markers_read - 1, self._truncation_text(self._stream.position))
        return False

    def details(self) -> dict[str, Any]:
        if self._damage:
            self._end_after(self.total or 0, self._damage)
        return super().details() | {"container": "y4m", "codec": "rawvideo", "field_order": self._field_order}

    def _go_to(self, index: int) -> bool:
        while self._markers_read <= index:
            if not self._read_marker():
                self._end_after(self._markers_read, self._damage)
                return False
        return True

    def _prepare(self, index: int, repeats: int) -> FrameInfo:
        if self._field_order:
            self.warn_of_interlacing()
        return self.frame_info(index, self._frame_format, repeats)

    def _count_frames_in_file(self) -> int:
        """Count the frames. Markers may have parameters, so each is read unless the length fits plain markers."""
        start, stride = self._next_marker, len(y4m.MARKER) + self._frame_format.layout.frame_bytes
        frames, leftover = divmod(self.identity.st_size - start, stride)
        last_marker = start + max(frames - 1, 0) * stride
        if not leftover and self._stream.go_to(last_marker) and self._stream.read(len(y4m.MARKER)) == y4m.MARKER:
            return frames
        while self._read_marker():
            pass
        frames, self._markers_read, self._next_marker = self._markers_read, 0, start
        if self.selection.needs_total and self._damage:
            self._end_after(frames, self._damage)
        return frames

    def _read_marker(self) -> bool:
        """Go to the samples of the next frame. If there are none, return False; `_damage` may then say why."""
        if not self._stream.go_to(self._next_marker):  # A pipe has ended inside the frame that was being skipped.
            self._markers_read, self._damage = self._markers_read - 1, self._truncation_text(self._stream.position)
            return False
        if not (marker := self._stream.read(len(y4m.MARKER))):
            return False
        if marker not in (y4m.MARKER, b"FRAME ") or self._finish_line(marker) is None:
            self._damage = "the next frame does not start with FRAME"
            return False
        self._next_marker = self._stream.position + self._frame_format.layout.frame_bytes
        if not self.live and self._next_marker > self.identity.st_size:
            self._damage = self._truncation_text(self.identity.st_size)
            return False
        self._markers_read += 1
        return True

    def _finish_line(self, line: bytes) -> bytes | None:
        """Read the rest of a line, and return all of it. Return None if it is too long or has no end."""
        while not line.endswith(b"\n"):
            if len(line) > _MAX_LINE_BYTES or not (byte := self._stream.read(1)):
                return None
            line += byte
        return line

    def _truncation_text(self, length: int) -> str:
        return f"it ends {counted(self._next_marker - length, 'byte')} early"

    def _end_after(self, frames: int, damage: str | None) -> None:
        """Record that the stream has only so many whole frames, and report any damage that follows them."""
        self.total = frames
        if damage and not frames:
            raise InputError(f"{self.name} has no whole frame ({damage}). Copy or save it again.")
        if damage:
            self.damaged(f"{self.name} is damaged after {counted(frames, 'good frame')} ({damage}).")
