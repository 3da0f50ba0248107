"""Callers' arrays as shapes, strides and addresses. NumPy's and CuPy's look alike in these."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuconv.errors import UsageError

Array: TypeAlias = Any  # of NumPy or of CuPy

# Steps that NumPy may spend on whether two arrays share an element. Regions of a picture take a handful.
_OVERLAP_WORK = 10**6


class ArrayLayout(NamedTuple):
    """How an array's elements lie. It is hashable, so that what follows from it can be kept."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


def layout_of(array: Array) -> ArrayLayout:
    return ArrayLayout(array.shape, array.strides, array.dtype)


def extent_of(form: ArrayLayout) -> tuple[int, int]:
    """Return the offsets from an array's address of its lowest byte, and of the byte after its highest."""
    if 0 in form.shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(form.shape, form.strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + form.dtype.itemsize


def host_array(given: Any, name: str) -> NDArray[Any]:
    """The same memory, as a NumPy array."""
    if not isinstance(given, np.ndarray):
        with suppress(TypeError):
            given = memoryview(given)
        if not any(hasattr(given, protocol) for protocol in ("strides", "__array__", "__array_interface__")):
            raise UsageError(f"{name} is a {type(given).__name__}. Give an array or a buffer.")
    try:
        return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} cannot be read as an array ({error}).") from error


def address_of(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def view_at(address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """It owns nothing. With a device's address it can be measured, but never read."""
    interface = {
        "version": 3,
        "data": (address, True),
        "shape": shape,
        "strides": strides,
        "typestr": np.dtype(dtype).str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def is_dense(array: Array, axes: int) -> bool:
    """Whether its last so many axes lie back to back, in C order."""
    if array.flags.c_contiguous:
        return True
    expected = array.itemsize
    for length, stride in zip(array.shape[: -axes - 1 : -1], array.strides[::-1], strict=False):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True


def is_aligned(array: Array, unit: int, axes: int | None = None) -> bool:
    """Whether every step along its first so many axes lands on a multiple of `unit` bytes."""
    steps = (stride for length, stride in zip(array.shape[:axes], array.strides, strict=False) if length > 1)
    return not any(number % unit for number in (address_of(array), *steps))


def overlaps_itself(array: Array) -> bool:
    """Whether two elements may share bytes, as in a broadcast."""
    if array.flags.c_contiguous:
        return False
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += (length - 1) * stride
    return False


def overlap(first: Array, second: Array) -> bool:
    if not (first.size and second.size):
        return False
    if not isinstance(first, np.ndarray):
        first, second = (view_at(address_of(one), *layout_of(one)) for one in (first, second))
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def coincide(first: Array, second: Array) -> bool:
    """Whether they are the same elements, in the same order."""
    return (address_of(first), first.shape, first.dtype) == (address_of(second), second.shape, second.dtype) and all(
        one == other or length == 1
        for one, other, length in zip(first.strides, second.strides, first.shape, strict=True)
    )
