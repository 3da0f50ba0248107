"""An open file, read as it was when it was opened."""

import io
import os
from typing import TYPE_CHECKING, NamedTuple, Self

from gpuconv.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class LostFrameError(InputError):
    """Damage that leaves no pixels of a frame."""

    def hopeless(self) -> InputError:
        return InputError(f"{self} It has 0 good frames, so --keep-going cannot help. Copy or save it again.")


def is_unchanged(before: os.stat_result, now: os.stat_result) -> bool:
    return os.path.samestat(before, now) and (before.st_size, before.st_mtime_ns) == (now.st_size, now.st_mtime_ns)


class PinnedFile(io.RawIOBase):
    """Every read fails once the file has been cut or written to, so that no picture is made of two versions.

    It has a position of its own, and does not close `file`. It hides the descriptor, because libtiff would map that
    into memory, and the process would then die if the file became shorter.
    """

    def __init__(self, name: str, file: io.FileIO, identity: os.stat_result) -> None:
        self.name, self._file, self._identity, self._position = name, file, identity, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._identity.st_size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Return fewer bytes only at the end of the file."""
        start, left = self._position, max(0, self._identity.st_size - self._position)
        size, data = left if size < 0 else min(size, left), b""
        while len(data) < size and (more := os.pread(self._file.fileno(), size - len(data), start + len(data))):
            data += more
        if len(data) < size or not is_unchanged(self._identity, os.fstat(self._file.fileno())):
            raise LostFrameError(f"{self.name} is damaged: it became shorter or was changed while it was being read.")
        self._position += size
        return data

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def part(self, start: int, size: int = -1) -> bytes:
        self.seek(start)
        return self.read(size)


class ImageFile(NamedTuple):
    name: str
    kind: str  # its signature's name
    file: io.FileIO  # to hand on to FFmpeg
    pinned: PinnedFile

    @classmethod
    def of(cls, name: str, kind: str, file: io.FileIO, identity: os.stat_result) -> Self:
        return cls(name, kind, file, PinnedFile(name, file, identity))
