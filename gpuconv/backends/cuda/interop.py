"""Other libraries' device arrays as CuPy arrays, with no copy and in the right order of streams.

Two protocols serve: DLPack, and for objects that lack it, `__cuda_array_interface__`.
"""

import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuconv.backends.cuda import libcuda
from gpuconv.backends.cuda.driver import LEGACY_STREAM, Gpu, first_line, refuse_inherited
from gpuconv.backends.views import Array, ArrayLayout, extent_of
from gpuconv.errors import UsageError

# DLPack's device types.
_HOST_TYPES = (1, 3)
_CUDA_TYPES = (2, 13)


class Borrowed(NamedTuple):
    array: Array  # CuPy's
    writable: bool = True


class _Interface(NamedTuple):
    """What `__cuda_array_interface__` says."""

    address: int
    form: ArrayLayout
    read_only: bool
    stream: int | None


def card_of(given: Any, name: str) -> int | None:
    """Return the index of the GPU that holds an array, or None for the host."""
    if isinstance(given, np.ndarray):
        return None
    if not hasattr(given, "__dlpack_device__"):
        return _card_by_address(given, name)
    if type(given).__module__.startswith("cupy"):
        refuse_inherited()  # its answer comes from CUDA
    try:
        kind, index = given.__dlpack_device__()
    except (ValueError, BufferError, NotImplementedError) as error:
        raise UsageError(f"{name} cannot be read ({error}).") from error
    if kind not in _HOST_TYPES + _CUDA_TYPES:
        raise UsageError(f"{name} is on a device that is neither the CPU nor CUDA. Move it to one of those.")
    return int(index) if kind in _CUDA_TYPES else None


def borrow(gpu: Gpu, given: Any, name: str) -> Borrowed:
    """Return a CuPy array on the same memory, and make the current stream wait for the owner's work on it.

    Call this inside `with gpu.current()`, and call `give_back` once the work is queued.
    """
    cupy = gpu.cupy
    if isinstance(given, cupy.ndarray):
        return Borrowed(given)
    try:
        if hasattr(given, "__dlpack_device__"):
            is_jax = type(given).__module__.startswith("jax")  # CuPy takes its arrays for writable
            return Borrowed(_by_dlpack(gpu, given, name), not is_jax)
        return _by_interface(gpu, given, name)
    except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError):
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{name} cannot be shared with CuPy ({first_line(error)}).") from error


def give_back(gpu: Gpu, borrowed: Sequence[object]) -> None:
    """Keep the owners of these arrays from touching them before the current stream has done what it has now.

    PyTorch's stream can be made to wait. Any other library could reuse an array as soon as the call returns.
    """
    torch = sys.modules.get("torch")
    if torch and all(map(torch.is_tensor, borrowed)):
        gpu.order(gpu.current_stream().ptr, pytorch_stream(gpu))
    else:
        gpu.wait()


def pytorch_stream(gpu: Gpu) -> int:
    return int(sys.modules["torch"].cuda.current_stream(gpu.card.index).cuda_stream)


def _by_dlpack(gpu: Gpu, given: Any, name: str) -> Array:
    try:
        return gpu.cupy.from_dlpack(given)
    except NotImplementedError:  # PyAV refuses to be told a stream.
        array = gpu.cupy.from_dlpack(given.__dlpack__())
    _check_context(gpu, array.data.ptr, name)
    gpu.order(LEGACY_STREAM, gpu.current_stream().ptr)  # DLPack assumes that stream when none is named.
    return array


def _by_interface(gpu: Gpu, given: Any, name: str) -> Borrowed:
    """`cupy.asarray` would make the host wait for the owner's stream, and would ignore the read-only flag."""
    interface, cuda = _read_interface(given, name), gpu.cupy.cuda
    assert interface
    address, form, read_only, stream = interface
    _check_context(gpu, address, name)
    start, end = extent_of(form)
    memory = cuda.UnownedMemory(address + start, end - start, given, gpu.card.index)
    array = gpu.cupy.ndarray(form.shape, form.dtype, cuda.MemoryPointer(memory, -start), form.strides)
    if stream is not None:
        gpu.order(stream, gpu.current_stream().ptr)
    return Borrowed(array, not read_only)


def _check_context(gpu: Gpu, address: int, name: str) -> None:
    owner = libcuda.owner_of(address)
    if owner and owner.context not in (0, gpu.context):
        raise UsageError(
            f"{name} belongs to a CUDA context of its own, and gpuconv runs in the card's primary context. Make its "
            "library use that one: import pycuda.autoprimaryctx, or give PyAV's HWAccel "
            'options={"primary_ctx": "0", "current_ctx": "1"} once CUDA has started on this thread.'
        )


def _card_by_address(given: Any, name: str) -> int | None:
    if not (interface := _read_interface(given, name)):
        return None
    refuse_inherited()
    if 0 in interface.form.shape:  # An empty array has no address.
        return libcuda.current_card()
    if not (owner := libcuda.owner_of(interface.address)):
        raise UsageError(f"{name} gives the address {interface.address:#x}, which is not in any GPU's memory.")
    return owner.card


def _read_interface(given: Any, name: str) -> _Interface | None:
    try:
        if (fields := getattr(given, "__cuda_array_interface__", None)) is None:
            return None
        address, read_only = fields["data"]
        shape, dtype = tuple(map(operator.index, fields["shape"])), np.dtype(fields["typestr"])
        strides = fields.get("strides") or _c_strides(shape, dtype.itemsize)
        form = ArrayLayout(shape, tuple(map(operator.index, strides)), dtype)
        if len(strides) != len(shape) or min(shape, default=0) < 0:
            raise ValueError(f"the shape is {shape} and the strides are {strides}")
        stream = fields.get("stream")
        interface = _Interface(operator.index(address or 0), form, bool(read_only), stream and operator.index(stream))
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{name} has a __cuda_array_interface__ that cannot be read ({error!r}).") from error
    if fields.get("mask") is not None:
        raise UsageError(f"{name} has a mask, and gpuconv would use the masked elements too. Give it without one.")
    return interface


def _c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = [itemsize]
    for length in shape[:0:-1]:
        strides.insert(0, strides[0] * length)
    return tuple(strides[: len(shape)])
