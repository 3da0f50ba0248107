"""The call cache: a call that is like an earlier one skips the checks that depend only on the arrays' layouts.

Those checks cost more than a small frame does on the CPU, and ten times what a 1080p frame does on a GPU. Whatever
depends on the addresses, or on the state of the process, is checked in every call.
"""

import os
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuconv.backends import views
from gpuconv.backends.binding import Buffers
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda import interop
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.views import Array
from gpuconv.errors import UsageError

_MAX_CALLS = 32
_MAX_ELEMENT_BYTES = 8


class CachedHostCall(NamedTuple):
    """The work of a call on host arrays, with the shape and the type of its result."""

    run: Callable[[Sequence[object]], object]  # It takes the result and then the inputs.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class CachedDeviceCall:
    """The work of a call on device arrays. `arrays` are its result and then its inputs, and are not kept."""

    def __init__(self, gpu: Gpu, program: CudaProgram, buffers: Buffers, frames: int, arrays: Sequence[Array]) -> None:
        self.gpu, self._program, self._buffers, self._frames = gpu, program, buffers, frames
        self._layouts = [views.layout_of(array) for array in arrays]
        self._addresses = [views.address_of(array) for array in arrays]

    def run(self, inputs: list[int], out: int | None) -> Array:
        """Queue the work for these addresses, and return the new result, or None if it goes to `out`."""
        result = None
        if out is None:
            shape, _, dtype = self._layouts[0]
            result = self.gpu.empty(shape, dtype)
            out = result.data.ptr
        self._program.launch_for_caller(self.gpu, self._buffers, [out, *inputs], self._frames)
        return result

    def allows(self, inputs: list[int], out: int | None) -> bool:
        """Return whether these addresses are sure to pass the checks that the first call's passed.

        Each must be as well aligned. Each input must lie clear of `out`, or exactly as far from it as it did then.
        """
        out_mask, limits = self._limits
        for address, (mask, lowest, highest, checked) in zip(inputs, limits, strict=True):
            if address & mask or (out is not None and lowest < out - address < highest and out - address != checked):
                return False
        return not (out and out & out_mask)

    @cached_property
    def _limits(self) -> tuple[int, list[tuple[int, int, int, int]]]:
        """The address bits that must be 0 for `out`, and then four limits for each input.

        These are the input's own bits, the two ends of the range of distances at which `out` overlaps it, and the
        distance in the first call.
        """
        out_mask, *masks = (min(address & -address, _MAX_ELEMENT_BYTES) - 1 for address in self._addresses)
        (out_start, out_end), *extents = map(views.extent_of, self._layouts)
        out, *inputs = self._addresses
        return out_mask, [
            (mask, start - out_end, end - out_start, out - address)
            for mask, (start, end), address in zip(masks, extents, inputs, strict=True)
        ]


class CallCache:
    """The latest calls of one converter, or of the array functions. Thread-safe."""

    def __init__(self) -> None:
        self._on_host: dict[Hashable, CachedHostCall] = {}
        self._on_device: dict[Hashable, CachedDeviceCall] = {}

    def attempt(self, settings: Hashable, inputs: Sequence[Any], out: Any) -> tuple[Any, Hashable]:
        """Run the call from the cache if possible, and return (the result, None).

        Otherwise return (None, the key under which to `store` the call). The key is None if the call cannot be cached.
        """
        if type(inputs[0]) is np.ndarray:
            return self._attempt_on_host(settings, inputs, out)
        try:
            return self._attempt_on_device(settings, inputs, out)
        except UsageError:  # The full checks will say what is wrong, and with which array.
            return None, None

    def store(self, key: Hashable, call: CachedHostCall | CachedDeviceCall | None) -> None:
        """Remember a call that has passed the full checks. Do nothing if either argument is None."""
        if key is not None and call:
            calls: dict[Hashable, Any] = self._on_host if isinstance(call, CachedHostCall) else self._on_device
            if len(calls) >= _MAX_CALLS:
                calls.pop(next(iter(calls.copy()), None), None)  # Drop the oldest. Other threads may change `calls`.
            calls[key] = call

    def _attempt_on_host(self, settings: Hashable, inputs: Sequence[Any], out: Any) -> tuple[Any, Hashable]:
        key = [settings, os.environ.get("GPUCONV_DEVICE"), os.environ.get("GPUCONV_CPU_ISA"), out is None]
        for array in inputs if out is None else (*inputs, out):
            if type(array) is not np.ndarray:
                return None, None
            key += array.shape, array.strides, array.dtype
        if not (call := self._on_host.get(cache_key := tuple(key))):
            return None, cache_key
        if out is None:
            out = np.empty(call.shape, call.dtype)
        elif not out.flags.writeable:
            return None, None
        else:
            for array in inputs:
                if np.may_share_memory(out, array):
                    return None, None
        call.run((out, *inputs))
        return out, None

    def _attempt_on_device(self, settings: Hashable, inputs: Sequence[Any], out: Any) -> tuple[Any, Hashable]:
        cupy_type = getattr(sys.modules.get("cupy"), "ndarray", None)
        tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
        key, has_tensors = [settings, out is None], False
        addresses: list[int] = []
        owners: list[object] = []  # the arrays that are not CuPy's
        borrowed: list[Array] = []
        for array in inputs if out is None else (*inputs, out):
            if type(array) is tensor_type:  # PyTorch's DLPack export alone would take longer than all the rest.
                if not (description := _describe_tensor(array)):
                    return None, None
                addresses.append(description[0])
                key += description[1:]
                owners.append(array)
                has_tensors = True
                continue
            if not (cupy_type and isinstance(array, cupy_type)):
                owners.append(array)
                if (array := _borrow(array, to_write=array is out)) is None:
                    return None, None
                borrowed.append(array)  # It keeps the export alive until the work is done.
            memory = array.data
            key += array.shape, array.strides, array.dtype, memory.device_id
            addresses.append(memory.ptr)

        call = self._on_device.get(cache_key := tuple(key))
        out_address = None if out is None else addresses.pop()
        if not (call and call.allows(addresses, out_address)):
            return None, cache_key
        gpu = call.gpu
        with gpu.current():
            if has_tensors:
                cupy_stream, torch_stream = gpu.current_stream().ptr, interop.pytorch_stream(gpu)
                gpu.order(torch_stream, cupy_stream)
            result = call.run(addresses, out_address)
            if borrowed:
                interop.give_back(gpu, owners)
            elif has_tensors:
                gpu.order(cupy_stream, torch_stream)
        return (result if out is None else out), None


def _describe_tensor(tensor: Any) -> tuple[Any, ...] | None:
    """Return a tensor's address and the other facts that the checks use, or None unless it is a plain CUDA tensor."""
    try:
        if tensor.is_cuda and not (tensor.requires_grad or tensor.is_neg()):
            return tensor.data_ptr(), tensor.layout, tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device()
    except RuntimeError:  # Sparse and nested tensors, among others, have no address or no strides.
        pass
    return None


def _borrow(foreign: object, to_write: bool) -> Array:
    """Return a CuPy array on the memory of another library's device array, or None if the cache cannot use it."""
    if (card := interop.card_of(foreign, "the array")) is None:
        return None
    gpu = open_cuda(card).gpu
    with gpu.current():
        array, writable = interop.borrow(gpu, foreign, "the array")
    return array if writable or not to_write else None
