"""Views other libraries' device arrays as CuPy arrays, without a copy, and keeps their streams in the right order.

It uses DLPack, or `__cuda_array_interface__` for an object that lacks DLPack.
"""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuconv.backends.cuda import libcuda
from gpuconv.backends.cuda.driver import first_line, refuse_forked_child
from gpuconv.backends.cuda.gpu import LEGACY_STREAM, Gpu
from gpuconv.backends.views import Array, ArrayLayout, extent_of
from gpuconv.errors import UsageError

_HOST_TYPES = (1, 3)  # DLPack's device types for ordinary and pinned host memory
_CUDA_TYPES = (2, 13)  # DLPack's device types for device memory and managed memory


class _Interface(NamedTuple):
    """The checked fields of a `__cuda_array_interface__`."""

    address: int
    layout: ArrayLayout
    read_only: bool
    stream: int | None


def card_of(foreign: Any, name: str) -> int | None:
    """Return the index of the GPU that holds an array, or None for the host."""
    if isinstance(foreign, np.ndarray):
        return None
    if not hasattr(foreign, "__dlpack_device__"):
        return _card_by_address(foreign, name)
    if type(foreign).__module__.startswith("cupy"):
        refuse_forked_child()  # CuPy would call CUDA to answer.
    try:
        kind, index = foreign.__dlpack_device__()
    except (ValueError, BufferError, NotImplementedError) as error:
        raise UsageError(f"{name} cannot be read ({error}).") from error
    if kind not in _HOST_TYPES + _CUDA_TYPES:
        raise UsageError(f"{name} is on a device that is neither the CPU nor CUDA. Move it to one of those.")
    return int(index) if kind in _CUDA_TYPES else None


def borrow(gpu: Gpu, foreign: Any, name: str) -> tuple[Array, bool]:
    """Return a CuPy array on the same memory, and whether it may be written.

    The current stream will wait for the owner's work on the array. Call this inside `with gpu.current()`, and call
    `give_back` once the work is queued.
    """
    cupy = gpu.cupy
    if isinstance(foreign, cupy.ndarray):
        return foreign, True
    try:
        if hasattr(foreign, "__dlpack_device__"):
            is_jax = type(foreign).__module__.startswith("jax")  # JAX arrays are immutable, but CuPy does not know.
            return _by_dlpack(gpu, foreign, name), not is_jax
        return _by_interface(gpu, foreign, name)
    except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError):
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{name} cannot be shared with CuPy ({first_line(error)}).") from error


def give_back(gpu: Gpu, borrowed: Sequence[object]) -> None:
    """Stop the owners of these arrays from touching them before the work on the current stream is done.

    PyTorch's stream can be made to wait. Any other library could reuse an array as soon as the call returns, so the
    host must wait.
    """
    torch = sys.modules.get("torch")
    if torch and all(map(torch.is_tensor, borrowed)):
        gpu.order(gpu.current_stream().ptr, pytorch_stream(gpu))
    else:
        gpu.wait()


def pytorch_stream(gpu: Gpu) -> int:
    """Return the handle of PyTorch's current stream on this card."""
    return int(sys.modules["torch"].cuda.current_stream(gpu.card.index).cuda_stream)


def _by_dlpack(gpu: Gpu, foreign: Any, name: str) -> Array:
    try:
        return gpu.cupy.from_dlpack(foreign)
    except NotImplementedError:  # PyAV exports an array only if no stream is named.
        array = gpu.cupy.from_dlpack(foreign.__dlpack__())
    _check_context(gpu, array.data.ptr, name)
    gpu.order(LEGACY_STREAM, gpu.current_stream().ptr)  # DLPack assumes that stream when none is named.
    return array


def _by_interface(gpu: Gpu, foreign: Any, name: str) -> tuple[Array, bool]:
    """Do as `borrow` does. `cupy.asarray` would make the host wait for the owner, and ignore the read-only flag."""
    interface, cuda = _read_interface(foreign, name), gpu.cupy.cuda
    assert interface
    address, layout, read_only, stream = interface
    _check_context(gpu, address, name)
    start, end = extent_of(layout)
    memory = cuda.UnownedMemory(address + start, end - start, foreign, gpu.card.index)
    array = gpu.cupy.ndarray(layout.shape, layout.dtype, cuda.MemoryPointer(memory, -start), layout.strides)
    if stream is not None:
        gpu.order(stream, gpu.current_stream().ptr)
    return array, not read_only


def _check_context(gpu: Gpu, address: int, name: str) -> None:
    owner = libcuda.owner_of(address)
    if owner and owner.context not in (0, gpu.context):
        raise UsageError(
            f"{name} belongs to a CUDA context of its own, and gpuconv runs in the card's primary context. Make its "
            "library use that one: import pycuda.autoprimaryctx, or give PyAV's HWAccel "
            'options={"primary_ctx": "0", "current_ctx": "1"} once CUDA has started on this thread.'
        )


def _card_by_address(foreign: Any, name: str) -> int | None:
    if not (interface := _read_interface(foreign, name)):
        return None
    refuse_forked_child()
    if 0 in interface.layout.shape:  # An empty array has no address.
        return libcuda.current_card()
    if not (owner := libcuda.owner_of(interface.address)):
        raise UsageError(f"{name} has the address {interface.address:#x}, which is not in any GPU's memory.")
    return owner.card


def _read_interface(foreign: Any, name: str) -> _Interface | None:
    try:
        if (fields := getattr(foreign, "__cuda_array_interface__", None)) is None:
            return None
        address, read_only = fields["data"]
        shape, dtype = tuple(map(operator.index, fields["shape"])), np.dtype(fields["typestr"])
        strides = fields.get("strides") or [dtype.itemsize * math.prod(shape[n + 1 :]) for n in range(len(shape))]
        layout = ArrayLayout(shape, tuple(map(operator.index, strides)), dtype)
        if len(strides) != len(shape) or min(shape, default=0) < 0:
            raise ValueError(f"the shape is {shape} and the strides are {strides}")
        stream = fields.get("stream")
        interface = _Interface(operator.index(address or 0), layout, bool(read_only), stream and operator.index(stream))
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{name} has a __cuda_array_interface__ that cannot be read ({error!r}).") from error
    if fields.get("mask") is not None:
        raise UsageError(f"{name} has a mask, and gpuconv would use the masked elements too. Give it without one.")
    return interface
