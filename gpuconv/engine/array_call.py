"""One call on arrays: where it runs, where its result goes, and the checks that keep kernels in bounds."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuconv.backends import views
from gpuconv.backends.binding import Buffers
from gpuconv.backends.choice import card_named, open_cuda
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda import interop
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.transfer import round_trip
from gpuconv.backends.views import Array
from gpuconv.engine.call_cache import CachedDeviceCall, CachedHostCall
from gpuconv.errors import UsageError
from gpuconv.options.table import parse_value
from gpuconv.planning.passes import Plan, Warp


def host_device(device: str | None) -> str:
    """Where host arrays are converted. A round trip to a GPU costs more than it saves, so `auto` is the CPU."""
    if device is None and (named := os.environ.get("GPUCONV_DEVICE")):
        device = parse_value("device", named, "GPUCONV_DEVICE")
    return "cpu" if device is None or device == "auto" else device


class ArrayCall:
    """`inputs` are the caller's arrays, as the work needs them. Then `result`, `run` and `finish`."""

    repeat: CachedHostCall | CachedDeviceCall | None = None  # how to do the same on other such arrays, once it has run

    def __init__(self, given: Mapping[str, object], out: object, device: str | None, threads: int | None) -> None:
        self._given = given if out is None else {**given, "out": out}
        self._threads = threads
        held = _card_holding(self._given, device)
        self.device = host_device(device) if held is None else f"cuda:{held}"
        card = card_named(self.device)
        self._cuda: CudaBackend | None = None if card is None else open_cuda(card)
        self._holder = self._cuda.gpu if self._cuda and held is not None else None  # of the inputs and the result
        self._read_only: set[str] = set()
        self._own = {name: self._take(array, name) for name, array in self._given.items()}
        self._out = self._own.pop("out", None)
        self.inputs = list(self._own.values())
        if self._cuda and not self._holder:  # They will be copied to the card whole.
            self.inputs = [np.require(array, requirements="C") for array in self.inputs]

    def result(self, shape: tuple[int, ...], dtype: str, *, dense: int = 0, in_place: bool = False) -> Array:
        """The array to compute into: `out` where it can be, with its last `dense` axes back to back.

        `in_place` says that the work is safe when `out` is one of the inputs.
        """
        out = self._out
        if out is not None:
            is_input = self._check_out(shape, np.dtype(dtype))
            fits = out.flags.c_contiguous if self._cuda and not self._holder else views.is_dense(out, dense)
            if fits and (in_place or not is_input):
                return out
        if not self._holder:
            return np.empty(shape, dtype)
        with self._holder.current():
            return self._holder.empty(shape, dtype)

    def dense(self, array: Array) -> Array:
        """A copy in C order."""
        if not self._holder:
            return array.copy()
        with self._holder.current():
            return array.copy()

    def run(
        self,
        plan: Plan,
        buffers: Buffers,
        arrays: Sequence[Array],
        frames: int,
        warp: Warp | None = None,
        *,
        batched: bool = False,
    ) -> None:
        """`arrays` are the result and then the inputs; if `batched`, their first axis is the frames.

        For arrays on a GPU, the work is only queued.
        """
        own = (arrays[0] if self._out is None else self._out, *self._own.values())
        repeatable = warp is None and len(own) == len(arrays) and all(map(operator.is_, own, arrays))  # no copies
        if not self._cuda:
            run = CpuBackend().program(plan).bound(buffers, frames, self._threads, warp)
            run(arrays)
            self.repeat = CachedHostCall(run, arrays[0].shape, arrays[0].dtype) if repeatable else None
            return
        gpu, program = self._cuda.gpu, self._cuda.program(plan)
        with gpu.current():
            if not self._holder:
                return round_trip(gpu, program, buffers, arrays, frames, batched, warp, self._threads)
            program.launch_for_caller(gpu, buffers, [*map(views.address_of, arrays)], frames, warp)
        self.repeat = CachedDeviceCall(gpu, program, buffers, frames, arrays) if repeatable else None

    def finish(self, result: Array) -> Any:
        """What the caller gets: its own `out`, if it gave one."""
        out = self._out
        if self._holder:
            with self._holder.current():
                if out is not None and out is not result:
                    out[...] = result
                taken = {**self._own, "out": out}
                if foreign := [array for name, array in self._given.items() if array is not taken[name]]:
                    interop.give_back(self._holder, foreign)
        elif out is not None and out is not result:
            out[...] = result
        return self._given.get("out", result)

    def _take(self, given: object, name: str) -> Array:
        if not self._holder:
            array = views.host_array(given, name)
            writable = array.flags.writeable
        else:
            with self._holder.current():
                array, writable = interop.borrow(self._holder, given, name)
            if not views.is_aligned(array, array.itemsize):
                raise UsageError(f"{name} is not aligned to its {array.dtype} elements, which a GPU needs. Copy it.")
        if not writable:
            self._read_only.add(name)
        if array.dtype.kind not in "uif":
            raise UsageError(f"{name} holds {array.dtype}. Give integers or floats.")
        if not array.dtype.isnative:
            raise UsageError(f"{name} holds {array.dtype}. Convert it to this machine's byte order.")
        return array

    def _check_out(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
        """Whether it is one of the inputs."""
        out = self._out
        assert out is not None
        if (out.shape, out.dtype) != (shape, dtype):
            raise UsageError(f"out is {out.shape} {out.dtype}, and the result is {shape} {dtype}.")
        if "out" in self._read_only:
            raise UsageError("out is read-only. Give an array that can be written.")
        if out.size and views.overlaps_itself(out):
            raise UsageError(f"out has the strides {out.strides}, so its elements overlap. Give an ordinary array.")
        shared = [name for name, array in self._own.items() if views.overlap(out, array)]
        for name in shared:
            if not views.coincide(out, self._own[name]):
                raise UsageError(f"out partly overlaps {name}. Give that same array, or one apart from it.")
        return bool(shared)


def _card_holding(given: Mapping[str, object], device: str | None) -> int | None:
    (first, card), *others = ((name, interop.card_of(array, name)) for name, array in given.items())
    for name, other in others:
        if other != card:
            raise UsageError(f"{first} is on {_title(card)} and {name} is on {_title(other)}. Put them on one device.")
    if card is not None and device not in (None, "auto", "cuda", f"cuda:{card}"):
        raise UsageError(f"{first} is on cuda:{card}, and device is {device!r}. Move it there, or leave device out.")
    return card


def _title(card: int | None) -> str:
    return "the host" if card is None else f"cuda:{card}"
