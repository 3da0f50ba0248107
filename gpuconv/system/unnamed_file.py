"""A file that has no path, and can still be opened many times."""

import io
import os
import weakref
from collections.abc import Iterable
from typing import Any


class UnnamedFile:
    """A regular file that is held open, and that only this process can reach. Messages call it `name`.

    It can be opened any number of times, also after a fork. Pickling it copies its content. It is closed when the last
    reference to it is dropped.
    """

    def __init__(self, name: str, descriptor: int) -> None:
        """Take ownership of `descriptor`."""
        self.name, self._descriptor = name, descriptor
        weakref.finalize(self, os.close, descriptor)

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        with self.open() as file:
            return file_in_memory, (self.name, [file.readall()])

    def open(self) -> io.FileIO:
        """Return a reader that has its own position. It stays valid after this object is dropped."""
        return io.FileIO(f"/proc/self/fd/{self._descriptor}")


def file_in_memory(name: str, pieces: Iterable[bytes | memoryview]) -> UnnamedFile:
    """Return a file in memory that holds these pieces, one after another."""
    descriptor = os.memfd_create("gpuconv")
    file = UnnamedFile(name, descriptor)
    with open(descriptor, "wb", closefd=False) as writer:
        writer.writelines(pieces)
    return file
