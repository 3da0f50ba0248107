"""A video's file, which is opened once and then read by many runs of FFmpeg."""

import io
import os
from typing import BinaryIO

from gpuconv.errors import InputError

_WITNESS_BYTES = 4096


class VideoFile:
    """Stays the same file if its name is removed or is given to another."""

    def __init__(self, name: str, file: io.FileIO) -> None:
        """Take over `file`, which `close` closes."""
        self.name, self._file = name, file
        self.identity = os.fstat(file.fileno())
        self.length = self.identity.st_size  # when it was opened; whatever is added later is not read
        self._last_bytes = self._read_last_bytes()

    @classmethod
    def holding(cls, data: bytes) -> "VideoFile":
        """Return a file in memory."""
        descriptor = os.memfd_create("video")
        with open(descriptor, "wb", closefd=False) as writer:
            writer.write(data)
        return cls("A part of the video", io.FileIO(descriptor))

    def open(self) -> BinaryIO:
        """Return a reader with a position of its own. A duplicated descriptor would share its position."""
        try:
            return open(f"/proc/self/fd/{self._file.fileno()}", "rb")
        except OSError as error:
            raise InputError(f"{self.name} can no longer be read: {error.strerror}.") from error

    def duplicate(self) -> "VideoFile":
        """Return the same file, to be closed separately."""
        other = VideoFile(self.name, io.FileIO(os.dup(self._file.fileno())))
        other.identity, other.length, other._last_bytes = self.identity, self.length, self._last_bytes
        return other

    def close(self) -> None:
        self._file.close()

    @property
    def has_grown(self) -> bool:
        return os.fstat(self._file.fileno()).st_size > self.length

    def change(self) -> str | None:
        """Say how the bytes that it had when it was opened have changed since, if they have."""
        now = os.fstat(self._file.fileno())
        if now.st_size < self.length:
            return f"it shrank from {self.length:,} to {now.st_size:,} bytes while it was read"
        if now.st_size == self.length:
            rewritten = now.st_mtime_ns != self.identity.st_mtime_ns
        else:
            rewritten = self._read_last_bytes() != self._last_bytes
        return "it was written to while it was read" if rewritten else None

    def _read_last_bytes(self) -> bytes:
        count = min(self.length, _WITNESS_BYTES)
        return os.pread(self._file.fileno(), count, self.length - count)
