"""The CPU backend: the native extension, at the best instruction set that the processor has."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from gpuconv import _native
from gpuconv.backends import abi
from gpuconv.backends.base import Bytes, Seconds, host_buffers
from gpuconv.backends.binding import Buffers, Storage, batch_buffers, from_frame, runs
from gpuconv.errors import DeviceError
from gpuconv.planning.passes import FramePlan, Plan, Warp
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Layer
from gpuconv.values import usable_cores
from gpuconv.wording import listed

WORKSPACE_BYTES = 2**20  # small frames take their passes together, as long as their temporaries stay in cache
KEPT_WORKSPACE_BYTES = 256 * 2**20
SAMPLES_WORTH_A_THREAD = 2**20  # some 100 microseconds

_ISA_TITLES = {"avx2": "AVX2"}
_ISAS = _native.instruction_sets()  # best first
_NOTHING = np.empty(0, np.uint8)
_threads = threading.local()


def chosen_isa() -> str:
    isa = os.environ.get("GPUCONV_CPU_ISA", "").strip().lower() or _ISAS[0]
    if isa not in _ISAS:
        raise DeviceError(f"GPUCONV_CPU_ISA is {isa!r}, but this processor runs {listed(_ISAS)}. Change or unset it.")
    return isa


def convert_still(layer: Layer) -> Bytes:
    assert layer.still
    result = np.empty(layer.spec.result.layout.frame_bytes, np.uint8)
    CpuBackend().program(build_plan(layer.spec)).run(batch_buffers(layer.spec), [result, layer.still.frame], 1)
    return result


def _workspace(size: int) -> Bytes:
    """Kept by the thread, since fresh pages cost more than the pass that fills them."""
    kept: Bytes = getattr(_threads, "workspace", _NOTHING)
    if len(kept) < size:
        kept = np.empty(size, np.uint8)
        if size <= KEPT_WORKSPACE_BYTES:
            _threads.workspace = kept
    return kept


class CpuProgram:
    """A plan, ready to run on any arrays, from any number of threads at once."""

    def __init__(self, plan: Plan, isa: str) -> None:
        self._passes = plan.passes
        self._storage = Storage(plan, convert_still)
        self._locate = lru_cache(maxsize=8)(self._storage.locate)
        self._natives = [
            _native.Pass(
                isa,
                abi.pack_structure(one.structure),
                abi.pack_arguments(one).tobytes(),
                abi.pack_numbers(one).tobytes(),
                [(start.tobytes(), weights.tobytes()) for start, weights in abi.tap_tables(one)],
            )
            for one in plan.passes
        ]
        self._samples = [one.samples for one in plan.passes]

    def run(
        self,
        buffers: Buffers,
        arrays: Sequence[object],
        frames: int,
        threads: int | None = None,
        warp: Warp | None = None,
    ) -> list[str]:
        """Convert, and name the loop that served each pass. `arrays` are the result and then the inputs.

        With no count of `threads`, each pass takes as many as repay their start. `warp` replaces the plan's.
        """
        storage, paths = self._storage, []
        length = storage.frames_within(WORKSPACE_BYTES, frames)
        everything = [_workspace(length * storage.frame_bytes), storage.fixed, *arrays]
        work = list(zip(self._passes, self._natives, self._locate(buffers), self._samples, strict=True))
        for first, count in runs(frames, length):
            paths = [
                native.run(
                    (from_frame(places, first) if first else places).tobytes(),
                    everything,
                    count,
                    threads or _threads_for(count * samples),
                    abi.pack_warp(warp, one.sampling.grids).tobytes() if warp and one.sampling.warp else None,
                )
                for one, native, places, samples in work
            ]
        return paths


def _threads_for(samples: int) -> int:
    worthwhile = samples // SAMPLES_WORTH_A_THREAD
    return min(worthwhile, usable_cores()) if worthwhile > 1 else 1


_programs: WeakKeyDictionary[Plan, dict[str, CpuProgram]] = WeakKeyDictionary()


@dataclass
class CpuLane:
    program: CpuProgram
    buffers: Buffers
    source: Bytes
    result: Bytes
    threads: int

    def run(self, frames: int) -> Seconds:
        started = time.perf_counter()
        self.program.run(self.buffers, [self.result, self.source], frames, self.threads)
        return {"kernel": time.perf_counter() - started}


class CpuBackend:
    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self.isa = isa or chosen_isa()
        self.detail = _ISA_TITLES.get(self.isa, self.isa)

    def program(self, plan: Plan) -> CpuProgram:
        """It lives as long as the plan does. There is no lock here, for a fork to inherit."""
        by_isa = _programs.setdefault(plan, {})
        return by_isa.get(self.isa) or by_isa.setdefault(self.isa, CpuProgram(plan, self.isa))

    def lane(self, plan: FramePlan, frames: int, threads: int) -> CpuLane:
        return CpuLane(self.program(plan), batch_buffers(plan.spec), *host_buffers(plan, frames), threads)
