"""A plan on one card: its fixed pictures and workspace, and its passes in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gpuconv.backends.binding import Buffers, Storage, from_frame, runs
from gpuconv.backends.cpu import convert_still
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.halving import joined
from gpuconv.backends.cuda.launches import CudaPass, Kernels
from gpuconv.planning.passes import Plan, Structure, Warp

MAX_GRID_DEPTH = 65_535
WORKSPACE_BYTES = 256 * 2**20  # for temporaries, unless one frame's take more


class CudaProgram:
    """Safe to launch from several threads, each with a stream and a workspace of its own."""

    def __init__(self, gpu: Gpu, kernels: Mapping[Structure, Kernels], plan: Plan, allow_shared: bool = True) -> None:
        plan = replace(plan, passes=joined(plan.passes))
        self._storage = Storage(plan, convert_still)
        self._locate = lru_cache(maxsize=8)(self._storage.locate)
        self._fixed = gpu.copy_of(self._storage.fixed)
        self._passes = [CudaPass(gpu, kernels[one.structure], one, allow_shared) for one in plan.passes]
        self._tile_bytes = max(one.tile.bytes if one.tile and not one.tile.shared else 0 for one in self._passes)

    def workspace_bytes(self, frames: int) -> int:
        return self._run_length(frames) * self._storage.frame_bytes + self._tile_bytes

    def launch(
        self, buffers: Buffers, addresses: Sequence[int], frames: int, workspace: int, warp: Warp | None = None
    ) -> None:
        """Queue the work on the current stream. `addresses` are the result's and then the inputs'.

        Nothing here can check them: whoever makes `buffers` makes them from the arrays' own shapes and strides.
        """
        bases = np.array([workspace, self._fixed.ptr, *addresses], np.int64)
        length = self._run_length(frames)
        for first, count in runs(frames, length):
            for one, places in zip(self._passes, self._locate(buffers), strict=True):
                tile = workspace + length * self._storage.frame_bytes
                for launch in one.launches(from_frame(places, first), bases, count, tile, warp):
                    launch.queue()

    def _run_length(self, frames: int) -> int:
        return 1 if self._tile_bytes else self._storage.frames_within(WORKSPACE_BYTES, min(frames, MAX_GRID_DEPTH))
