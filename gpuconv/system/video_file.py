"""A video file that is opened once, and is then read by many runs of FFmpeg."""

import io
import os
from typing import BinaryIO

from gpuconv.errors import InputError

# If a file has grown and these last bytes are still the same, it was appended to and not rewritten.
_COMPARED_BYTES = 4096


class VideoFile:
    """An open video file. It stays the same file even if it is deleted, or if another file takes its name."""

    live = False  # whether it holds only a part of a pipe's bytes

    def __init__(self, name: str, file: io.FileIO) -> None:
        """Take ownership of `file`. `close` will close it."""
        self.name, self._file = name, file
        self.identity = os.fstat(file.fileno())
        self.length = self.identity.st_size  # Bytes that are appended after the file was opened are not read.
        self._last_bytes = self._read_last_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "VideoFile":
        """Return a file in memory that holds `data`."""
        descriptor = os.memfd_create("video")
        with open(descriptor, "wb", closefd=False) as writer:
            writer.write(data)
        return cls("A part of the video", io.FileIO(descriptor))

    def open(self) -> BinaryIO:
        """Return a reader that has its own position. A duplicated descriptor would share the position."""
        try:
            return open(f"/proc/self/fd/{self._file.fileno()}", "rb")
        except OSError as error:
            raise InputError(f"{self.name} can no longer be read: {error.strerror}.") from error

    def duplicate(self) -> "VideoFile":
        """Return a second handle to the same file. It must be closed separately."""
        other = VideoFile(self.name, io.FileIO(os.dup(self._file.fileno())))
        other.identity, other.length, other._last_bytes = self.identity, self.length, self._last_bytes
        return other

    def close(self) -> None:
        self._file.close()

    @property
    def has_grown(self) -> bool:
        """Whether the file is longer now than when it was opened."""
        return os.fstat(self._file.fileno()).st_size > self.length

    def change(self) -> str | None:
        """Describe how the file has changed since it was opened, or return None. Appended bytes are no change."""
        now = os.fstat(self._file.fileno())
        if now.st_size < self.length:
            return f"it shrank from {self.length:,} to {now.st_size:,} bytes while it was read"
        if now.st_size == self.length:
            rewritten = now.st_mtime_ns != self.identity.st_mtime_ns
        else:
            rewritten = self._read_last_bytes() != self._last_bytes
        return "it was written to while it was read" if rewritten else None

    def _read_last_bytes(self) -> bytes:
        count = min(self.length, _COMPARED_BYTES)
        return os.pread(self._file.fileno(), count, self.length - count)


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    """Read up to `count` bytes at `position`, and leave the file's position after them."""
    file.seek(position)
    return file.read(count)
