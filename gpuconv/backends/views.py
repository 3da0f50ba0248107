"""Questions about the shape, strides and address of a caller's array. They work on NumPy and CuPy arrays alike."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuconv.errors import UsageError

Array: TypeAlias = Any  # a NumPy or CuPy array

# How many candidates NumPy may try, to find an element that two arrays share. Regions of a picture need only a few.
_OVERLAP_WORK = 10**6


class ArrayLayout(NamedTuple):
    """How an array's elements lie in memory. It is hashable, so that it can be the key of a cache."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


def layout_of(array: Array) -> ArrayLayout:
    return ArrayLayout(array.shape, array.strides, array.dtype)


def extent_of(layout: ArrayLayout) -> tuple[int, int]:
    """Return where an array's lowest byte and the byte after its highest lie, as offsets from its address."""
    if 0 in layout.shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(layout.shape, layout.strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + layout.dtype.itemsize


def host_array(argument: Any, name: str) -> NDArray[Any]:
    """Return a NumPy array on the memory of a host array or a buffer. `name` is how an error refers to it."""
    if not isinstance(argument, np.ndarray):
        with suppress(TypeError):
            argument = memoryview(argument)
        if not any(hasattr(argument, protocol) for protocol in ("strides", "__array__", "__array_interface__")):
            raise UsageError(f"{name} is a {type(argument).__name__}. Give an array or a buffer.")
    try:
        return np.asarray(argument)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} cannot be read as an array ({error}).") from error


def address_of(array: Array) -> int:
    """Return the address of an array's first element, on the host or on its GPU."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def view_at(address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return a read-only array that does not own its memory. If the address is on a GPU, never read its elements."""
    typestr = np.dtype(dtype).str
    interface = {"version": 3, "data": (address, True), "shape": shape, "strides": strides, "typestr": typestr}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def is_dense(array: Array, axes: int) -> bool:
    """Return whether the last `axes` axes are in C order, with no gaps."""
    if array.flags.c_contiguous:
        return True
    expected = array.itemsize
    for length, stride in zip(array.shape[: -axes - 1 : -1], array.strides[::-1], strict=False):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True


def is_aligned(array: Array, unit: int, axes: int | None = None) -> bool:
    """Return whether the address, and the strides of the first `axes` axes, are multiples of `unit` bytes."""
    strides = (stride for length, stride in zip(array.shape[:axes], array.strides, strict=False) if length > 1)
    return not any(number % unit for number in (address_of(array), *strides))


def overlaps_itself(array: Array) -> bool:
    """Return whether two elements may share bytes, as they do in a broadcast array."""
    if array.flags.c_contiguous:
        return False
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += (length - 1) * stride
    return False


def overlap(first: Array, second: Array) -> bool:
    """Return whether two arrays on one device share any bytes. If that is too hard to decide, assume that they do."""
    if not (first.size and second.size):
        return False
    if not isinstance(first, np.ndarray):
        first, second = (view_at(address_of(array), *layout_of(array)) for array in (first, second))
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def coincide(first: Array, second: Array) -> bool:
    """Return whether two arrays are the same elements of memory, in the same order."""
    return (address_of(first), first.shape, first.dtype) == (address_of(second), second.shape, second.dtype) and all(
        stride == other or length == 1
        for stride, other, length in zip(first.strides, second.strides, first.shape, strict=True)
    )
