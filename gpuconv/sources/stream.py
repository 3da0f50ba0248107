"""A file or a pipe, read forwards."""

import io
import os
import select
import stat

from gpuconv.errors import InputError, UnreadableError
from gpuconv.system.host import waiting_bytes

# How long a silent pipe is waited for, before looking again for an interruption.
PATIENCE_MS = 50


class ByteStream:
    def __init__(self, name: str, file: io.FileIO) -> None:
        self.live = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        self.position = 0 if self.live else file.tell()
        self._name, self._file = name, file
        self._interrupted = False
        self._last_position: int | None = None  # once it is interrupted
        self._ready = select.poll()
        self._ready.register(file, select.POLLIN)

    def fill(self, buffer: memoryview) -> bool:
        """False if the input ends first."""
        while buffer:
            if self._interrupted and self.position >= self._end_of_waiting_bytes():
                raise InputError(f"Reading {self._name} was interrupted.")
            if self.live and not self._ready.poll(PATIENCE_MS):
                continue
            try:
                count = self._file.readinto(buffer)
            except OSError as error:
                raise UnreadableError(f"{self._name} cannot be read: {error.strerror}.") from error
            if count == 0:
                return False
            self.position += count or 0
            buffer = buffer[count or 0 :]
        return True

    def read(self, count: int) -> bytes:
        """Fewer only at the end."""
        start, buffer = self.position, bytearray(count)
        self.fill(memoryview(buffer))
        return bytes(buffer[: self.position - start])

    def go_to(self, position: int) -> bool:
        """False if a pipe ends first."""
        if not self.live:
            self.position = self._file.seek(position)
        dropped = memoryview(bytearray(min(position - self.position, 2**20)))
        while self.position < position:
            if not self.fill(dropped[: position - self.position]):
                return False
        return True

    def interrupt(self) -> None:
        """Make reading fail, once the bytes that a pipe already holds have been read."""
        self._interrupted = True

    def close(self) -> None:
        self._file.close()

    def _end_of_waiting_bytes(self) -> int:
        if self._last_position is None:
            self._last_position = self.position + (waiting_bytes(self._file.fileno()) if self.live else 0)
        return self._last_position
