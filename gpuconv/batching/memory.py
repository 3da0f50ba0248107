"""Limits the memory that the inputs of a batch take together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuconv.system.host import usable_memory


class MemoryBudget:
    """The memory that the frames of all running inputs may take, which is a third of the machine's. Thread-safe."""

    def __init__(self) -> None:
        self._size, self._reserved = usable_memory() // 3, 0
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Wait until `size` bytes are free, and hold them. An input that runs alone may exceed the budget."""
        with self._changed:
            self._changed.wait_for(lambda: not self._reserved or self._reserved + size <= self._size)
            self._reserved += size
        try:
            yield
        finally:
            with self._changed:
                self._reserved -= size
                self._changed.notify_all()
