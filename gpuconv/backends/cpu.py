"""The CPU backend: the native extension, at the best instruction set that the processor has."""

import os
import time
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gpuconv import _native
from gpuconv.backends import abi
from gpuconv.backends.base import Bytes, Seconds, host_buffers, plane_views
from gpuconv.errors import DeviceError
from gpuconv.planning.plan import Axis, Plan
from gpuconv.wording import listed

_ISA_TITLES = {"avx2": "AVX2"}


def chosen_isa() -> str:
    usable = _native.instruction_sets()
    isa = os.environ.get("GPUCONV_CPU_ISA", "").strip().lower() or usable[0]
    if isa not in usable:
        raise DeviceError(f"GPUCONV_CPU_ISA is {isa!r}, but this processor runs {listed(usable)}. Change or unset it.")
    return isa


class CpuProgram:
    """A plan, ready to run on any buffers of its layout."""

    def __init__(self, plan: Plan, isa: str) -> None:
        (self._pass,) = plan.passes
        self._native = _native.Pass(
            isa,
            abi.pack_structure(self._pass.structure).tobytes(),
            abi.pack_values(self._pass.values).tobytes(),
            *self._pass.result.size,
            [(_tables(grid.x), _tables(grid.y)) for grid in self._pass.grids],
        )
        self.path = self._native.path

    def run(self, source: Bytes, result: Bytes, threads: int) -> None:
        self._native.run(
            plane_views(source, self._pass.source.layout), plane_views(result, self._pass.result.layout), threads
        )


def _tables(axis: Axis) -> tuple[int, NDArray[np.int32], NDArray[np.float32]]:
    if axis.taps is None:
        return axis.samples, np.empty(0, np.int32), np.empty((0, 0), np.float32)
    return axis.samples, axis.taps.start, axis.taps.weights


_program = lru_cache(maxsize=16)(CpuProgram)


@dataclass
class CpuLane:
    program: CpuProgram
    source: Bytes
    result: Bytes
    threads: int

    def run(self, frames: int) -> Seconds:
        started = time.perf_counter()
        self.program.run(self.source[:frames], self.result[:frames], self.threads)
        return {"kernel": time.perf_counter() - started}


class CpuBackend:
    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self.isa = isa or chosen_isa()
        self.detail = _ISA_TITLES.get(self.isa, self.isa)

    def program(self, plan: Plan) -> CpuProgram:
        return _program(plan, self.isa)

    def lane(self, plan: Plan, frames: int, threads: int) -> CpuLane:
        return CpuLane(self.program(plan), *host_buffers(plan, frames), threads)
