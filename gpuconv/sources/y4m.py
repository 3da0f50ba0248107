"""YUV4MPEG2, from a file or a pipe."""

import io
import os
from collections.abc import Callable
from typing import Any

from gpuconv.errors import InputError
from gpuconv.filetypes import y4m
from gpuconv.model.frames import FrameInfo
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options
from gpuconv.sources.base import CountedSource
from gpuconv.sources.stream import ByteStream

MAX_LINE = 4096


class Y4mSource(CountedSource):
    kind = "video"
    timed = True

    def __init__(self, name: str, file: io.FileIO, options: Options, warn: Callable[[str], None]) -> None:
        """`file` is just past the signature."""
        super().__init__(name, os.fstat(file.fileno()), options, warn)
        self._stream = ByteStream(name, file)
        self.live = self._stream.live
        line = self._rest_of_line(b"")
        if line is None:
            raise InputError(f"{name} is a damaged y4m file (its header has no end). Copy or save it again.")
        self._frame_format, rate, self._field_order = y4m.parse_header(name, line)
        self.timing = Timing.steady(options.in_fps or rate)
        self._frames = 0  # whose markers have been read
        self._next = self._stream.position  # where the next marker lies
        self._damage: str | None = None
        if not self.live:
            self.total = self._count()

    def read_into(self, buffer: memoryview) -> bool:
        if self._stream.fill(buffer):
            return True
        self._end(self._frames - 1, self._shortfall(self._stream.position))
        return False

    def interrupt(self) -> None:
        self._stream.interrupt()

    def close(self) -> None:
        self._stream.close()

    def details(self) -> dict[str, Any]:
        if self._damage:
            self._end(self.total or 0, self._damage)
        return super().details() | {"container": "y4m", "codec": "rawvideo", "field_order": self._field_order}

    def _count(self) -> int:
        """Markers may have parameters, so unless the length fits plain ones, each is visited."""
        start, step = self._next, len(y4m.MARKER) + self._frame_format.layout.frame_bytes
        frames, rest = divmod(self.identity.st_size - start, step)
        if not rest and self._stream.go_to(start + max(frames - 1, 0) * step) and self._stream.read(6) == y4m.MARKER:
            return frames
        while self._advance():
            pass
        frames, self._frames, self._next = self._frames, 0, start
        if self.selection.count and self._damage:
            self._end(frames, self._damage)
        return frames

    def _reach(self, index: int) -> bool:
        while self._frames <= index:
            if not self._advance():
                self._end(self._frames, self._damage)
                return False
        return True

    def _prepare(self, index: int, repeats: int) -> FrameInfo:
        if self._field_order:
            self.warn_of_fields()
        return self.frame_info(index, self._frame_format, repeats)

    def _advance(self) -> bool:
        """Go to the next frame's samples. If there are none, `_damage` may say why."""
        if not self._stream.go_to(self._next):
            self._frames, self._damage = self._frames - 1, self._shortfall(self._stream.position)
            return False
        marker = self._stream.read(len(y4m.MARKER))
        if not marker:
            return False
        if marker not in (y4m.MARKER, b"FRAME ") or self._rest_of_line(marker) is None:
            self._damage = "the next does not start with FRAME"
            return False
        self._next = self._stream.position + self._frame_format.layout.frame_bytes
        if not self.live and self._next > self.identity.st_size:
            self._damage = self._shortfall(self.identity.st_size)
            return False
        self._frames += 1
        return True

    def _rest_of_line(self, line: bytes) -> bytes | None:
        while not line.endswith(b"\n"):
            if len(line) > MAX_LINE or not (byte := self._stream.read(1)):
                return None
            line += byte
        return line

    def _shortfall(self, length: int) -> str:
        return f"it ends {counted(self._next - length, 'byte')} early"

    def _end(self, frames: int, damage: str | None) -> None:
        self.total = frames
        if damage and not frames:
            raise InputError(f"{self.name} has no whole frame ({damage}). Copy or save it again.")
        if damage:
            self.damaged(f"{self.name} is damaged after {counted(frames, 'good frame')} ({damage}).")
