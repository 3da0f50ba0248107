"""Direct calls to the NVIDIA driver's library, for questions that must not need CuPy or open a context."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import byref, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

# These attribute numbers are from cuda.h.
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_POINTER_CONTEXT, _POINTER_IS_MANAGED, _POINTER_DEVICE_ORDINAL = 1, 8, 9


class Owner(NamedTuple):
    """The card and the context that own an address."""

    card: int
    context: int  # This is 0 if every context of the card can use the memory.


@cache
def library() -> Any:
    """Return the library, or None if no driver is installed. Each of its functions returns 0 for success."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def start() -> bool:
    """Initialise the driver, and return whether that worked. Processes that are forked later cannot use CUDA."""
    return library() is not None and library().cuInit(0) == 0


@contextmanager
def opening_context(card: int) -> Iterator[None]:
    """Start the driver and open a card's primary context in another thread, while the `with` block runs.

    The context closes afterwards unless the block has begun to use it. A failure is ignored here, because the
    block will meet it too.
    """

    def open_context() -> bool:
        return start() and library().cuDevicePrimaryCtxRetain(byref(c_void_p()), card) == 0

    with ThreadPoolExecutor(1, "gpuconv-starter") as background:
        opened = background.submit(open_context)
        try:
            yield
        finally:
            if not opened.exception() and opened.result():
                library().cuDevicePrimaryCtxRelease_v2(card)


def capabilities() -> list[tuple[int, int]]:
    """Return the compute capability of each visible card. The list is empty if the driver does not start."""
    count, major, minor = c_int(0), c_int(0), c_int(0)
    if not start() or library().cuDeviceGetCount(byref(count)):
        return []
    ask = library().cuDeviceGetAttribute
    return [
        (major.value, minor.value)
        for card in range(count.value)
        if not (ask(byref(major), _CAPABILITY_MAJOR, card) or ask(byref(minor), _CAPABILITY_MINOR, card))
    ]


def current_card() -> int:
    """Return the card that this thread is using, or 0 if it is using none."""
    card = c_int(0)
    return 0 if library() is None or library().cuCtxGetDevice(byref(card)) else card.value


def owner_of(address: int) -> Owner | None:
    """Return the owner of an address, or None if CUDA does not know it, as with ordinary host memory."""
    card, context, managed = c_int(0), c_void_p(0), c_int(0)
    if library() is None:
        return None
    ask, pointer = library().cuPointerGetAttribute, c_uint64(address)
    if ask(byref(card), _POINTER_DEVICE_ORDINAL, pointer):
        return None
    ask(byref(managed), _POINTER_IS_MANAGED, pointer)
    ask(byref(context), _POINTER_CONTEXT, pointer)
    return Owner(card.value, 0 if managed.value else context.value or 0)
