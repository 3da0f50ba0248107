"""The CPU backend: the native extension, at the best instruction set that the processor has."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from gpuconv import _native
from gpuconv.backends import abi
from gpuconv.backends.base import HostSlot, StageSeconds, host_buffers
from gpuconv.backends.binding import Buffers, Places, Storage, batch_buffers, from_frame, runs
from gpuconv.errors import DeviceError
from gpuconv.model.buffers import Bytes
from gpuconv.model.text import listed
from gpuconv.planning.passes import FramePlan, Grid, Pass, Plan, Warp
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Layer
from gpuconv.system.host import usable_cores

WORKSPACE_BYTES = 2**20  # small frames take their passes together, as long as their temporaries stay in cache
KEPT_WORKSPACE_BYTES = 256 * 2**20
SAMPLES_WORTH_A_THREAD = 2**20  # some 100 microseconds

_ISA_TITLES = {"avx2": "AVX2", "avx512": "AVX-512"}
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


def _independent(passes: Sequence[Pass]) -> list[list[Pass]]:
    """Runs of passes that write parts of one buffer, none of which reads it: luma, chroma and alpha.

    A pass that weaves its samples among another's has as many rows as that one, so the two share their strips.
    """
    groups: list[list[Pass]] = []
    for one in passes:
        written, read = one.result.parts[0][0], one.source.parts[0][0]
        last = groups[-1][0] if groups else None
        if last and last.result.parts[0][0] == written != read and not one.sampling.orientation.transposed:
            groups[-1].append(one)
        else:
            groups.append([one])
    return groups


class _Group(NamedTuple):
    natives: list[_native.Pass]
    samples: int
    warped: tuple[Grid, ...] | None

    @classmethod
    def of(cls, passes: Sequence[Pass], isa: str) -> Self:
        natives = [
            _native.Pass(
                isa,
                abi.pack_structure(one.structure),
                abi.pack_arguments(one).tobytes(),
                abi.pack_numbers(one).tobytes(),
                [(start.tobytes(), weights.tobytes()) for start, weights in abi.tap_tables(one)],
            )
            for one in passes
        ]
        sampling = passes[0].sampling
        return cls(natives, sum(one.samples for one in passes), sampling.grids if sampling.warp else None)

    def packed(self, warp: Warp | None) -> bytes | None:
        return abi.pack_warp(warp, self.warped).tobytes() if warp and self.warped else None


class CpuProgram:
    """A plan, ready to run on any arrays, from any number of threads at once."""

    def __init__(self, plan: Plan, isa: str) -> None:
        self._storage = Storage(plan, convert_still)
        self._groups = [_Group.of(passes, isa) for passes in _independent(plan.passes)]
        self._placed = lru_cache(maxsize=64)(partial(_place, lru_cache(maxsize=8)(self._storage.locate), self._groups))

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
        return self.bind(buffers, frames, threads, warp)(arrays)

    def bind(
        self, buffers: Buffers, frames: int, threads: int | None, warp: Warp | None
    ) -> Callable[[Sequence[object]], list[str]]:
        """`run`, with all but the arrays settled."""
        length, fixed = self._storage.frames_within(WORKSPACE_BYTES, frames), self._storage.fixed
        workspace_bytes = length * self._storage.frame_bytes
        calls = [
            (placed, count, threads or _threads_for(count * group.samples), group.packed(warp))
            for first, count in runs(frames, length)
            for group, placed in zip(self._groups, self._placed(buffers, first), strict=True)
        ]
        passes = sum(len(group.natives) for group in self._groups)

        def run(arrays: Sequence[object]) -> list[str]:
            everything, paths = [_workspace(workspace_bytes), fixed, *arrays], list[str]()
            for placed, count, threads, packed in calls:
                paths += _native.run(placed, everything, count, threads, packed)
            return paths[:passes]

        return run


def _place(
    locate: Callable[[Buffers], list[Places]], groups: Sequence[_Group], buffers: Buffers, first: int
) -> list[list[tuple[_native.Pass, bytes]]]:
    """Each group's passes, with their places from a first frame on."""
    places = (from_frame(one, first) for one in locate(buffers))
    return [[(native, next(places).tobytes()) for native in group.natives] for group in groups]


def _threads_for(samples: int) -> int:
    worthwhile = samples // SAMPLES_WORTH_A_THREAD
    return min(worthwhile, usable_cores()) if worthwhile > 1 else 1


_programs: WeakKeyDictionary[Plan, dict[str, CpuProgram]] = WeakKeyDictionary()


@dataclass
class CpuSlot(HostSlot):
    program: CpuProgram
    buffers: Buffers
    source: Bytes
    result: Bytes
    threads: int

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        started = time.thread_time() + _native.helper_seconds()
        self.program.run(self.buffers, [self.result, self.source], frames, self.threads)
        return {"kernel": time.thread_time() + _native.helper_seconds() - started}


class CpuBackend:
    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self.isa = isa or chosen_isa()
        self.detail = _ISA_TITLES.get(self.isa, self.isa)

    def program(self, plan: Plan) -> CpuProgram:
        """It lives as long as the plan does. There is no lock here, for a fork to inherit."""
        by_isa = _programs.setdefault(plan, {})
        return by_isa.get(self.isa) or by_isa.setdefault(self.isa, CpuProgram(plan, self.isa))

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> CpuSlot:
        return CpuSlot(self.program(plan), batch_buffers(plan.spec), *host_buffers(plan, frames), threads)
