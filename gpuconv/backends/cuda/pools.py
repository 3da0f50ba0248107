"""Pools that reuse memory, streams and events. Creating these is slow, and freeing memory waits for the whole card."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

MIN_BLOCK_BYTES = 64 * 2**10  # This is enough for the tap tables of most crops.
MAX_OVERSIZE = 4  # A block may be up to this many times as large as the request that it serves.
MAX_IDLE_BLOCKS = 256


class Loan:
    """Stands in for a CuPy resource, and gives it back to its pool when the last reference is dropped.

    The pool must refer to the resource too. Otherwise the garbage collector, on finding a loan in a cycle, would
    destroy the resource along with it.
    """

    def __init__(self, resource: Any, give_back: Callable[[Any], None]) -> None:
        self._resource, self._give_back = resource, give_back
        self.ptr: int = resource.ptr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._resource, name)

    def __enter__(self) -> "Loan":
        self._resource.__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self._resource.__exit__(*details)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # By then Python may have cleared this module's names.
            self._give_back(self._resource)


class HandlePool:
    """A pool of streams, or of one kind of event. It holds as many as were ever in use at once. Thread-safe."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._all: list[Any] = []
        self._idle: list[Any] = []

    def take(self) -> Loan:
        """Lend an idle handle, or else a new one."""
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._make()
            self._all.append(handle)
        return Loan(handle, self._idle.append)


class MemoryPool:
    """A pool of blocks of device memory, or of pinned memory. Thread-safe.

    It keeps at most `idle_limit` bytes that nobody uses, and frees the blocks that have been idle longest.
    With a limit of 0, every request is allocated at its exact size and freed when it is dropped.
    """

    def __init__(self, make: Callable[[int], Any], idle_limit: int) -> None:
        self._make, self._idle_limit = make, idle_limit
        self._idle: list[Any] = []  # The oldest block is first.
        self._lent: dict[int, Any] = {}  # by id
        self._returned: deque[Any] = deque()  # These move to `_idle` when the lock is next held.
        self._lock = threading.Lock()

    def reuse(self, size: int) -> Loan | None:
        """Lend the smallest idle block that suits, or return None if none does."""
        largest = MAX_OVERSIZE * max(size, MIN_BLOCK_BYTES)
        with self._lock:
            self._settle()
            suitable = [(block.size, index) for index, block in enumerate(self._idle) if size <= block.size <= largest]
            if not suitable:
                return None
            block = self._idle.pop(min(suitable)[1])
        return self._lend(block, size)

    def allocate(self, size: int, *, exact: bool = False) -> Loan:
        """Lend a new block. Unless it must be `exact`, it is up to a quarter larger, to suit similar sizes later."""
        unit = max(MIN_BLOCK_BYTES, 2 ** size.bit_length() // 8)
        return self._lend(self._make(size if exact or size > self._idle_limit else -(-size // unit) * unit), size)

    def free_idle(self) -> None:
        """Free every block that is not lent."""
        with self._lock:
            self._returned.clear()
            self._idle.clear()

    def _lend(self, block: Any, size: int) -> Loan:
        """Lend the first `size` bytes of a block. The tests' emulator puts its guard pages around them here."""
        self._lent[id(block)] = block
        return Loan(block, self._give_back)

    def _give_back(self, block: Any) -> None:
        """Take a block back. Never wait for the lock: the garbage collector may call this in the thread that has it."""
        del self._lent[id(block)]
        if block.size <= self._idle_limit:
            self._returned.append(block)
        if self._lock.acquire(blocking=False):
            try:
                self._settle()
            finally:
                self._lock.release()

    def _settle(self) -> None:
        """Make the returned blocks idle, and free the oldest ones that exceed the limits. The lock must be held."""
        while self._returned:
            self._idle.append(self._returned.popleft())
        excess = sum(block.size for block in self._idle) - self._idle_limit
        while excess > 0 or len(self._idle) > MAX_IDLE_BLOCKS:
            excess -= self._idle.pop(0).size
