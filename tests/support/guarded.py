"""Memory between two pages that fault when touched."""

import ctypes
import mmap

import numpy as np

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(size, *, at_end):
    """`size` bytes that touch the guard after them, or else the guard before them."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for guard in (0, page + inner):
        assert _mprotect(whole.ctypes.data + guard, page, 0) == 0
    start = page + (inner - size if at_end else 0)
    return whole[start : start + size]
