"""One call on arrays: where its result goes, and the checks that keep the kernels inside the caller's memory."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from gpuconv.backends import views
from gpuconv.backends.binding import Buffers
from gpuconv.backends.choice import backend_for_arrays
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda import interop
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.host_transfer import convert_host_arrays
from gpuconv.backends.views import Array
from gpuconv.engine.call_cache import CachedDeviceCall, CachedHostCall
from gpuconv.errors import UsageError
from gpuconv.planning.passes import Plan, Warp


class ArrayCall:
    """One fully checked call of a converter or an array function. Call `result`, then `run`, then `finish`.

    `inputs` holds the caller's arrays as NumPy or CuPy arrays, and `backend` is the device that converts them.
    """

    cached: CachedHostCall | CachedDeviceCall | None = None  # After `run`, this can repeat the work on similar arrays.

    def __init__(self, inputs: Mapping[str, object], out: object, device: str | None, threads: int | None) -> None:
        self._arguments = inputs if out is None else {**inputs, "out": out}
        self._threads = threads
        card = _common_card(self._arguments)
        self.backend = backend = backend_for_arrays(device, card, next(iter(inputs)))
        self.uses_gpu = isinstance(backend, CudaBackend)
        # This GPU holds the inputs and the result. Host arrays have none, even if a GPU converts them.
        self._holder = backend.gpu if card is not None and isinstance(backend, CudaBackend) else None
        self._transfers = self.uses_gpu and card is None
        self._read_only: set[str] = set()
        self._arrays = {name: self._as_array(argument, name) for name, argument in self._arguments.items()}
        self._out = self._arrays.pop("out", None)
        self.inputs = list(self._arrays.values())
        if self._transfers:  # Each array is copied to the card as one block.
            self.inputs = [np.require(array, requirements="C") for array in self.inputs]

    def result(self, shape: tuple[int, ...], dtype: str, *, contiguous_axes: int = 0, in_place: bool = False) -> Array:
        """Return the array to compute into. That is `out` if it is suitable, and otherwise a new array.

        The last `contiguous_axes` axes of the array have no gaps. `in_place` says that the work is safe when `out` is
        one of the inputs.
        """
        out = self._out
        if out is not None:
            is_input = self._check_out(out, shape, np.dtype(dtype))
            fits = out.flags.c_contiguous if self._transfers else views.is_dense(out, contiguous_axes)
            if fits and (in_place or not is_input):
                return out
        if not self._holder:
            return np.empty(shape, dtype)
        with self._holder.current():
            return self._holder.empty(shape, dtype)

    def contiguous_copy(self, array: Array) -> Array:
        """Return a copy of an input in C order, on the same device."""
        if not self._holder:
            return array.copy()
        with self._holder.current():
            return array.copy()

    def extended_copy(self, array: Array, repeated: int) -> Array:
        """Return a copy of an input whose last axis has one more element, which repeats the one at index `repeated`."""
        shape = (*array.shape[:-1], array.shape[-1] + 1)
        with self._holder.current() if self._holder else nullcontext():
            copy = self._holder.empty(shape, array.dtype) if self._holder else np.empty(shape, array.dtype)
            copy[..., :-1], copy[..., -1] = array, array[..., repeated]
        return copy

    def run(
        self,
        plan: Plan,
        buffers: Buffers,
        arrays: Sequence[Array],
        frames: int,
        warp: Warp | None = None,
        has_frame_axis: bool = False,
    ) -> None:
        """Run a plan on `arrays`, which are the result and then the inputs. On device arrays, only queue the work.

        With `has_frame_axis`, the first axis of each array counts the frames.
        """
        originals = (arrays[0] if self._out is None else self._out, *self._arrays.values())
        # The cache cannot repeat a call that had to copy an array.
        cacheable = warp is None and len(originals) == len(arrays) and all(map(operator.is_, originals, arrays))
        if isinstance(self.backend, CpuBackend):
            run = self.backend.program(plan).bind(buffers, frames, self._threads, warp)
            run(arrays)
            self.cached = CachedHostCall(run, arrays[0].shape, arrays[0].dtype) if cacheable else None
            return
        assert isinstance(self.backend, CudaBackend)
        gpu, program = self.backend.gpu, self.backend.program(plan)
        with gpu.current():
            if self._transfers:
                return convert_host_arrays(gpu, program, buffers, arrays, frames, has_frame_axis, warp, self._threads)
            program.launch_for_caller(gpu, buffers, [*map(views.address_of, arrays)], frames, warp)
        self.cached = CachedDeviceCall(gpu, program, buffers, frames, arrays) if cacheable else None

    def finish(self, result: Array) -> Any:
        """Return what the caller gets. If the caller gave `out`, that is the same object, filled with the result."""
        out = self._out
        if self._holder:
            with self._holder.current():
                if out is not None and out is not result:
                    out[...] = result
                used = {**self._arrays, "out": out}
                if foreign := [array for name, array in self._arguments.items() if array is not used[name]]:
                    interop.give_back(self._holder, foreign)
        elif out is not None and out is not result:
            out[...] = result
        return self._arguments.get("out", result)

    def _as_array(self, argument: object, name: str) -> Array:
        if not self._holder:
            array = views.host_array(argument, name)
            writable = array.flags.writeable
        else:
            with self._holder.current():
                array, writable = interop.borrow(self._holder, argument, name)
            if not views.is_aligned(array, array.itemsize):
                raise UsageError(f"{name} is not aligned to its {array.dtype} elements, which a GPU needs. Copy it.")
        if not writable:
            self._read_only.add(name)
        if array.dtype.kind not in "uif":
            raise UsageError(f"{name} holds {array.dtype} elements. Give an array of integers or floats.")
        if not array.dtype.isnative:
            raise UsageError(f"{name} holds {array.dtype} elements. Convert it to this machine's byte order.")
        return array

    def _check_out(self, out: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
        """Refuse an `out` that cannot take the result, and return whether it is one of the inputs."""
        if (out.shape, out.dtype) != (shape, dtype):
            raise UsageError(f"out is {out.shape} {out.dtype}, but it must be {shape} {dtype}, like the result.")
        if "out" in self._read_only:
            raise UsageError("out is read-only. Give an array that can be written.")
        if out.size and views.overlaps_itself(out):
            raise UsageError(f"out has the strides {out.strides}, so its elements overlap. Give an ordinary array.")
        shared = [name for name, array in self._arrays.items() if views.overlap(out, array)]
        for name in shared:
            if not views.coincide(out, self._arrays[name]):
                raise UsageError(f"out partly overlaps {name}. Give that same array, or a separate one.")
        return bool(shared)


def _common_card(arguments: Mapping[str, object]) -> int | None:
    """Return the GPU that holds all the arrays, or None if they are all on the host."""
    (first, card), *others = ((name, interop.card_of(array, name)) for name, array in arguments.items())
    for name, other in others:
        if other != card:
            here, there = ("the host" if index is None else f"cuda:{index}" for index in (card, other))
            raise UsageError(f"{first} is on {here} and {name} is on {there}. Put them on one device.")
    return card
