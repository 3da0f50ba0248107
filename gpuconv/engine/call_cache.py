"""A call that is just like an earlier one repeats its work, and skips the checks that depend on layouts alone.

Those checks cost more than a small frame does on the CPU, and ten times what a 1080p frame does on a GPU.
What depends on the addresses, or on the state of the process, is checked in every call.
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
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.views import Array
from gpuconv.errors import UsageError

_MOST = 32
_WIDEST_ELEMENT = 8  # bytes


class CachedHostCall(NamedTuple):
    run: Callable[[Sequence[object]], object]  # takes the result and then the inputs
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class CachedDeviceCall:
    """The work of a call on device arrays. `arrays` are its result and then its inputs, and are not kept."""

    def __init__(self, gpu: Gpu, program: CudaProgram, buffers: Buffers, frames: int, arrays: Sequence[Array]) -> None:
        self.gpu, self._program, self._buffers, self._frames = gpu, program, buffers, frames
        self._forms = [views.layout_of(array) for array in arrays]
        self._addresses = [views.address_of(array) for array in arrays]

    def run(self, inputs: list[int], out: int | None) -> Array:
        """Queue the work for these addresses, and return the new result, or None if it goes to `out`."""
        result = None
        if out is None:
            shape, _, dtype = self._forms[0]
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
        """The bits of an address that must be clear, and the distances at which `out` reaches into each input."""
        out_mask, *masks = (min(address & -address, _WIDEST_ELEMENT) - 1 for address in self._addresses)
        (out_start, out_end), *extents = map(views.extent_of, self._forms)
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
        """The result, or else None and the key under which to `keep` this call. That is None if it cannot be kept."""
        if type(inputs[0]) is np.ndarray:
            return self._attempt_on_host(settings, inputs, out)
        try:
            return self._attempt_on_device(settings, inputs, out)
        except UsageError:  # The full checks will say what is wrong, and with which array.
            return None, None

    def keep(self, key: Hashable, repeat: CachedHostCall | CachedDeviceCall | None) -> None:
        if key is not None and repeat:
            known: dict[Hashable, Any] = self._on_host if isinstance(repeat, CachedHostCall) else self._on_device
            if len(known) >= _MOST:
                known.pop(next(iter(known.copy()), None), None)  # the oldest; another thread may change `known`
            known[key] = repeat

    def _attempt_on_host(self, settings: Hashable, inputs: Sequence[Any], out: Any) -> tuple[Any, Hashable]:
        key = [settings, os.environ.get("GPUCONV_DEVICE"), os.environ.get("GPUCONV_CPU_ISA"), out is None]
        for array in inputs if out is None else (*inputs, out):
            if type(array) is not np.ndarray:
                return None, None
            key += array.shape, array.strides, array.dtype
        if not (repeat := self._on_host.get(kept := tuple(key))):
            return None, kept
        if out is None:
            out = np.empty(repeat.shape, repeat.dtype)
        elif not out.flags.writeable:
            return None, None
        else:
            for array in inputs:
                if np.may_share_memory(out, array):
                    return None, None
        repeat.run((out, *inputs))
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
                if not (described := _describe_tensor(array)):
                    return None, None
                addresses.append(described[0])
                key += described[1:]
                owners.append(array)
                has_tensors = True
                continue
            if not (cupy_type and isinstance(array, cupy_type)):
                owners.append(array)
                if (array := _borrowed(array, to_write=array is out)) is None:
                    return None, None
                borrowed.append(array)  # It keeps the export alive until the work is done.
            memory = array.data
            key += array.shape, array.strides, array.dtype, memory.device_id
            addresses.append(memory.ptr)

        repeat = self._on_device.get(kept := tuple(key))
        out_address = None if out is None else addresses.pop()
        if not (repeat and repeat.allows(addresses, out_address)):
            return None, kept
        gpu = repeat.gpu
        with gpu.current():
            if has_tensors:
                ours, theirs = gpu.current_stream().ptr, interop.pytorch_stream(gpu)
                gpu.order(theirs, ours)
            result = repeat.run(addresses, out_address)
            if borrowed:
                interop.give_back(gpu, owners)
            elif has_tensors:
                gpu.order(ours, theirs)
        return (result if out is None else out), None


def _describe_tensor(tensor: Any) -> tuple[Any, ...] | None:
    """Return a tensor's address and then all else that the checks depend on, or None if it is no plain CUDA tensor."""
    try:
        if tensor.is_cuda and not (tensor.requires_grad or tensor.is_neg()):
            return tensor.data_ptr(), tensor.layout, tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device()
    except RuntimeError:  # Sparse and nested tensors, among others, have no address or no strides.
        pass
    return None


def _borrowed(given: object, to_write: bool) -> Array:
    """Return a CuPy array for another library's device array, or None if it cannot serve."""
    if (card := interop.card_of(given, "the array")) is None:
        return None
    gpu = open_cuda(card).gpu
    with gpu.current():
        array, writable = interop.borrow(gpu, given, "the array")
    return array if writable or not to_write else None
