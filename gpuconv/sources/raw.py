"""Headerless frames, back to back, from a file or a pipe."""

import io
import os
import select
import stat
from collections.abc import Callable

from gpuconv.errors import InputError
from gpuconv.options import Options
from gpuconv.planning.padding import count_frames, misfit_text
from gpuconv.planning.picture import Picture
from gpuconv.sources.base import DEFAULT_FPS, Header, Source

# How long a silent pipe is waited for, before looking again for an interruption.
PATIENCE_MS = 50


class RawSource(Source):
    kind = "raw"

    def __init__(
        self, name: str, file: io.FileIO, picture: Picture, options: Options, warn: Callable[[str], None]
    ) -> None:
        super().__init__(name, os.fstat(file.fileno()), options, warn)
        self.live = not stat.S_ISREG(self.identity.st_mode)
        self._file, self._picture = file, picture
        self._offset = options.in_offset or 0
        self._index: int | None = self.selection.start  # of the next selected frame; None past the last
        self._interrupted = False
        self._consumed = -self._offset  # bytes of a pipe, from its first frame
        self._first_byte = bytearray(1)
        self._ready = select.poll()
        self._ready.register(file, select.POLLIN)
        if not self.live:
            self._origin = file.tell() + self._offset  # standard input may be a file that is partly read
            self.total = self._count(self.identity.st_size - self._origin)
            if not self.selection.count(self.total):
                raise self.nothing_selected(self.total)

    @property
    def _frame_bytes(self) -> int:
        return self._picture.layout.frame_bytes

    def next_header(self) -> Header | None:
        index = self._index
        if index is None or not (self._wait_for(index) if self.live else self._seek_to(index)):
            return None
        self._index = None if self.selection.ends_at(index) else index + self.selection.step
        return Header(index, index / DEFAULT_FPS, self._picture)

    def read_into(self, buffer: memoryview) -> bool:
        """The padding that ends a frame is skipped with the next, since the last frame may lack it."""
        buffer = buffer[: len(buffer) - self._picture.layout.frame_bytes + self._picture.layout.extent]
        if self.live:
            buffer[:1] = self._first_byte
        if self._fill(buffer[1:] if self.live else buffer):
            return True
        self._index = None
        if self.live:
            self._count(self._consumed)
        else:
            self.damaged(f"{self.name} became shorter while it was being read.")
        return False

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._file.close()

    def _seek_to(self, index: int) -> bool:
        if self.total is None or index >= self.total:
            return False
        self._file.seek(self._origin + index * self._frame_bytes)
        return True

    def _wait_for(self, index: int) -> bool:
        """Drop a pipe's frames up to `index`, and read a byte of that one to learn if it exists."""
        start = index * self._frame_bytes
        dropped = memoryview(bytearray(min(start - self._consumed, 2**20)))
        ended = False
        while self._consumed < start and not ended:
            ended = not self._fill(dropped[: start - self._consumed])
        if not ended and self._fill(memoryview(self._first_byte)):
            return True
        total = self._count(self._consumed)
        if index == self.selection.start:
            raise self.nothing_selected(total)
        return False

    def _fill(self, buffer: memoryview) -> bool:
        while buffer:
            if self._interrupted:
                raise InputError(f"Reading {self.name} was interrupted.")
            if self.live and not self._ready.poll(PATIENCE_MS):
                continue
            try:
                count = self._file.readinto(buffer)
            except OSError as error:
                raise InputError(f"{self.name} cannot be read: {error.strerror}.") from error
            if count == 0:
                return False
            self._consumed += count or 0
            buffer = buffer[count or 0 :]
        return True

    def _count(self, length: int) -> int:
        """The frames in all of the input's bytes after the offset. Anything left over is damage."""
        if self._offset and length <= 0:
            raise InputError(
                f"--in-offset {self._offset} skips all {length + self._offset:,} bytes of {self.name}. Check it."
            )
        frames, whole = count_frames(self._picture.layout, length)
        if not whole:
            message = misfit_text(
                f"{self.name}, after its offset," if self._offset else self.name, length, self._picture
            )
            if not frames:
                raise InputError(message)
            self.damaged(message)
        return frames
