"""Reads bytes from a file or a pipe, in a way that another thread can interrupt."""

import io
import os
import select
import stat

from gpuconv.errors import InputError, UnreadableError
from gpuconv.options.table import Options
from gpuconv.sources.base import IndexedSource, Warn
from gpuconv.system.host import waiting_bytes

# While a pipe has no data, a read checks this often whether it has been interrupted.
_POLL_MILLISECONDS = 50
_RECEIVE_BYTES = 2**16  # the capacity of a pipe


class ByteStream:
    """A file or a pipe, with the current `position` in bytes. A pipe is `live`, and can only be read forwards."""

    def __init__(self, name: str, file: io.FileIO) -> None:
        self.live = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        self.position = 0 if self.live else file.tell()
        self.name, self.file = name, file
        self._interrupted = False
        self._stop_position: int | None = None  # where reading ends, once it has been interrupted
        self._poll = select.poll()
        self._poll.register(file, select.POLLIN)

    def fill(self, buffer: memoryview) -> bool:
        """Fill all of `buffer`. Return False if the input ends first."""
        while buffer:
            if (count := self._read_once(buffer)) == 0:
                return False
            buffer = buffer[count or 0 :]
        return True

    def receive(self) -> bytes | None:
        """Return the bytes that have arrived, None if none come within a moment, and empty bytes at the end."""
        buffer = memoryview(bytearray(_RECEIVE_BYTES))
        count = self._read_once(buffer)
        return None if count is None else bytes(buffer[:count])

    def read(self, count: int) -> bytes:
        """Read `count` bytes. Fewer are returned only at the end of the input."""
        start, buffer = self.position, bytearray(count)
        self.fill(memoryview(buffer))
        return bytes(buffer[: self.position - start])

    def go_to(self, position: int) -> bool:
        """Seek in a file, or skip bytes of a pipe. Return False if the pipe ends first."""
        if not self.live:
            self.position = self.file.seek(position)
        skipped = memoryview(bytearray(min(position - self.position, 2**20)))
        while self.position < position:
            if not self.fill(skipped[: position - self.position]):
                return False
        return True

    def interrupt(self) -> None:
        """Make reading fail, once the bytes that a pipe already holds have been read."""
        self._interrupted = True

    def _read_once(self, buffer: memoryview) -> int | None:
        if self._interrupted and self.position >= self._end_of_waiting_bytes():
            raise InputError(f"Reading {self.name} was interrupted.")
        if self.live and not self._poll.poll(_POLL_MILLISECONDS):
            return None
        try:
            count = self.file.readinto(buffer)
        except OSError as error:
            raise UnreadableError(f"{self.name} cannot be read: {error.strerror}.") from error
        self.position += count or 0  # A non-blocking pipe gives None while it is empty.
        return count

    def _end_of_waiting_bytes(self) -> int:
        if self._stop_position is None:
            self._stop_position = self.position + (waiting_bytes(self.file.fileno()) if self.live else 0)
        return self._stop_position


class ByteStreamSource(IndexedSource):
    """A source that reads uncompressed frames from a `ByteStream`."""

    def __init__(self, name: str, file: io.FileIO, options: Options, warn: Warn) -> None:
        super().__init__(name, os.fstat(file.fileno()), options, warn)
        self._stream = ByteStream(name, file)
        self.live = self._stream.live

    def interrupt(self) -> None:
        self._stream.interrupt()

    def close(self) -> None:
        self._stream.file.close()
