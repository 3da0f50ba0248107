"""Reads an open file, and detects any change that is made to it meanwhile."""

import io
import os
from typing import TYPE_CHECKING

from gpuconv.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class LostFrameError(InputError):
    """Damage has left no pixels of a frame."""

    def for_whole_input(self) -> InputError:
        """Return the error to raise if the input has no other frame."""
        return InputError(f"{self} It has 0 good frames, so --keep-going cannot help. Copy or save it again.")


def is_unchanged(before: os.stat_result, now: os.stat_result) -> bool:
    """Return whether both describe the same file, with the same length and the same modification time."""
    return os.path.samestat(before, now) and (before.st_size, before.st_mtime_ns) == (now.st_size, now.st_mtime_ns)


class GuardedFile(io.RawIOBase):
    """A read-only view of a file, in which every read fails once the file has been truncated or written to.

    This ensures that no picture is made from two versions of the file. The view has its own position, and closing it
    does not close `file`. It has no `fileno`: libtiff would map the descriptor into memory, and the process would
    then crash if the file became shorter.
    """

    def __init__(self, name: str, file: io.FileIO, identity: os.stat_result) -> None:
        self.name, self.file, self.identity, self._position = name, file, identity, 0
        self.length = identity.st_size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.length}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Read `size` bytes. Fewer are returned only at the end of the file."""
        start, remaining = self._position, max(0, self.length - self._position)
        size, data = remaining if size < 0 else min(size, remaining), b""
        while len(data) < size and (more := os.pread(self.file.fileno(), size - len(data), start + len(data))):
            data += more
        if len(data) < size or not is_unchanged(self.identity, os.fstat(self.file.fileno())):
            raise LostFrameError(f"{self.name} is damaged: it became shorter or was changed while it was being read.")
        self._position += size
        return data

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def read_at(self, start: int, size: int = -1) -> bytes:
        """Read `size` bytes from the offset `start`. By default, read to the end of the file."""
        self.seek(start)
        return self.read(size)
