"""The CPU backend. It runs the native extension, with the best instruction set that the processor has."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from gpuconv import _native
from gpuconv.backends import abi
from gpuconv.backends.base import HostSlot, StageSeconds, host_buffers
from gpuconv.backends.binding import Buffers, Places, Storage, from_frame, group_buffers, split_range
from gpuconv.backends.isa import chosen_isa
from gpuconv.model.buffers import Bytes
from gpuconv.model.geometry import UNROTATED
from gpuconv.planning.passes import FramePlan, Pass, Plan, Sampler, Warp
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Layer
from gpuconv.system.host import usable_cores

WORKSPACE_BYTES = 2**20  # Small frames go through the passes together, while their temporaries fit in the cache.
MAX_REUSED_WORKSPACE_BYTES = 256 * 2**20
MIN_SAMPLES_PER_THREAD = 2**20  # This is about 100 microseconds of work.

_ISA_TITLES = {"avx2": "AVX2", "avx512": "AVX-512", "neon": "NEON"}
_EMPTY = np.empty(0, np.uint8)
_per_thread = threading.local()


def convert_still(layer: Layer) -> Bytes:
    """Convert the picture of a still layer. Every backend has the CPU do this, once for each program."""
    assert layer.still
    result = np.empty(layer.spec.result.layout.frame_bytes, np.uint8)
    CpuBackend().program(build_plan(layer.spec)).run(group_buffers(layer.spec), [result, layer.still.frame], 1)
    return result


def _workspace(size: int) -> Bytes:
    """Return this thread's workspace. It is reused, because new pages cost more than the pass that fills them."""
    workspace: Bytes = getattr(_per_thread, "workspace", _EMPTY)
    if len(workspace) < size:
        workspace = np.empty(size, np.uint8)
        if size <= MAX_REUSED_WORKSPACE_BYTES:
            _per_thread.workspace = workspace
    return workspace


def _independent_sets(passes: Sequence[Pass]) -> list[list[Pass]]:
    """Collect consecutive passes that write parts of one buffer and do not read it, such as luma, chroma and alpha.

    A pass that interleaves its samples with another's has as many rows as that one, so the two can share their strips.
    A pass that packs their result joins them too, because it needs only the rows of its own strip.
    """
    sets: list[list[Pass]] = []
    for pass_ in passes:
        written, read = pass_.result.parts[0][0], pass_.source.parts[0][0]
        has_room = sets and len(sets[-1]) < abi.MAX_COMPONENTS
        if (
            has_room and sets[-1][0].result.parts[0][0] == written != read and not pass_.sampling.orientation.transposed
        ) or (has_room and pass_.sampling.sampler is Sampler.PACK and all(_feeds(other, pass_) for other in sets[-1])):
            sets[-1].append(pass_)
        else:
            sets.append([pass_])
    return sets


def _feeds(first: Pass, second: Pass) -> bool:
    """Return whether each strip of one pass writes just the rows that the same strip of another pass reads."""
    same_rows = first.sampling.orientation == UNROTATED and first.sampling.size.height == second.sampling.size.height
    return same_rows and first.result.parts[0][0] == second.source.parts[0][0]


def _native_pass(pass_: Pass, isa: str) -> _native.CpuPass:
    tables = [(start.tobytes(), weights.tobytes()) for start, weights in abi.tap_tables(pass_)]
    arguments, numbers = abi.pack_arguments(pass_).tobytes(), abi.pack_numbers(pass_).tobytes()
    return _native.CpuPass(isa, abi.pack_structure(pass_.structure), arguments, numbers, tables)


class _PassSet:
    """Passes that share their strips, which one call of the extension runs together."""

    def __init__(self, passes: Sequence[Pass], isa: str) -> None:
        self.native_passes = [_native_pass(pass_, isa) for pass_ in passes]
        self.samples = sum(pass_.samples for pass_ in passes)
        self._warped_grids = passes[0].sampling.grids if passes[0].sampling.warp else None

    def pack_warp(self, warp: Warp | None) -> bytes | None:
        return abi.pack_warp(warp, self._warped_grids).tobytes() if warp and self._warped_grids else None


class CpuProgram:
    """A plan that is ready to run on any arrays. Thread-safe."""

    def __init__(self, plan: Plan, isa: str) -> None:
        self._storage, self._pass_count = Storage(plan, convert_still), len(plan.passes)
        self._sets = [_PassSet(passes, isa) for passes in _independent_sets(plan.passes)]
        self._placed = lru_cache(maxsize=64)(partial(_place, lru_cache(maxsize=8)(self._storage.locate), self._sets))

    def run(self, buffers: Buffers, arrays: Sequence[object], frames: int, threads: int | None = None) -> list[str]:
        """Convert the frames, and return the name of the loop that ran each pass.

        `arrays` are the result and then the inputs. Without `threads`, each pass uses as many as are worth starting.
        """
        return self.bind(buffers, frames, threads, None)(arrays)

    def bind(
        self, buffers: Buffers, frames: int, threads: int | None, warp: Warp | None
    ) -> Callable[[Sequence[object]], list[str]]:
        """Return a function that does what `run` does, and needs only the arrays. `warp` replaces the plan's warp."""
        group_frames, fixed = self._storage.frames_within(WORKSPACE_BYTES, frames), self._storage.fixed
        workspace_bytes, pass_count = group_frames * self._storage.frame_bytes, self._pass_count
        calls = [
            (placed, count, threads or _threads_for(count * passes.samples), passes.pack_warp(warp))
            for first, count in split_range(frames, group_frames)
            for passes, placed in zip(self._sets, self._placed(buffers, first), strict=True)
        ]

        def run(arrays: Sequence[object]) -> list[str]:
            all_arrays, loops = [_workspace(workspace_bytes), fixed, *arrays], list[str]()
            for placed, count, threads, packed_warp in calls:
                loops += _native.run(placed, all_arrays, count, threads, packed_warp)
            return loops[:pass_count]

        return run


def _place(
    locate: Callable[[Buffers], list[Places]], sets: Sequence[_PassSet], buffers: Buffers, first: int
) -> list[list[tuple[_native.CpuPass, bytes]]]:
    """Return the passes of each set, with their places for a group that starts at frame `first`."""
    packed = (from_frame(places, first).tobytes() for places in locate(buffers))
    return [[(native, next(packed)) for native in passes.native_passes] for passes in sets]


def _threads_for(samples: int) -> int:
    worthwhile = samples // MIN_SAMPLES_PER_THREAD
    return min(worthwhile, usable_cores()) if worthwhile > 1 else 1


_programs: WeakKeyDictionary[Plan, dict[str, CpuProgram]] = WeakKeyDictionary()  # by plan and instruction set


@dataclass
class CpuSlot(HostSlot):
    """A buffer slot that the CPU converts."""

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
    """Runs plans on the CPU, with one instruction set. Thread-safe."""

    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self.isa = isa or chosen_isa()
        self.detail = _ISA_TITLES.get(self.isa, self.isa)

    def program(self, plan: Plan) -> CpuProgram:
        """Return the plan's program, which is cached for as long as the plan lives.

        The cache has no lock, because a forked process could inherit one while it is held.
        """
        by_isa = _programs.setdefault(plan, {})
        return by_isa.get(self.isa) or by_isa.setdefault(self.isa, CpuProgram(plan, self.isa))

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> CpuSlot:
        return CpuSlot(self.program(plan), group_buffers(plan.spec), *host_buffers(plan, frames), threads)
