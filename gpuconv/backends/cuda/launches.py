"""One pass on one card: its tables in device memory, and the kernel and grid that suit its operands."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.backends.binding import Places, runs
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.halving import window_weights
from gpuconv.backends.cuda.source import (
    BLOCK_WIDTH,
    DIRECT_BLOCK_HEIGHT,
    HALVING_WIDTH,
    KERNELS,
    PATCH,
    RUN,
    TILE_BLOCK_HEIGHT,
    launch_type,
)
from gpuconv.backends.cuda.tiles import Tile, covering, plan_tile
from gpuconv.planning.passes import Pass, Role, Sampler, Warp
from gpuconv.planning.spec import aligned

PATCH_WIDTHS = {Sampler.DIRECT: PATCH, Sampler.HALVING: HALVING_WIDTH}

Kernels: TypeAlias = Mapping[str, Any]


class Launch(NamedTuple):
    """One launch of a kernel. Every kernel takes a single struct, by value."""

    kernel: Any
    grid: tuple[int, ...]
    block: tuple[int, ...]
    argument: NDArray[np.void]
    shared_bytes: int = 0

    def queue(self) -> None:
        """Queue the kernel on the current stream."""
        self.kernel(self.grid, self.block, (self.argument,), shared_mem=self.shared_bytes)


class CudaPass:
    def __init__(self, gpu: Gpu, kernels: Kernels, one: Pass, allow_shared: bool) -> None:
        self._pass, self._kernels = one, kernels
        self.tile = plan_tile(one, allow_shared) if one.sampling.sampler is Sampler.SEPARABLE else None
        self._launch = np.zeros(1, launch_type(abi.real_type(one.structure)))
        self._launch["pass"], self._launch["numbers"] = abi.pack_arguments(one), abi.pack_numbers(one)
        if self.tile:
            self._launch["spans"], self._launch["tile_rows"] = self.tile.spans, self.tile.rows
        if tables := abi.tap_tables(one):
            self._upload_tables(gpu, tables)

    def _upload_tables(self, gpu: Gpu, pairs: Sequence[tuple[NDArray[np.int32], NDArray[np.floating]]]) -> None:
        # The weights go tap by tap, so that the threads of a warp read neighbouring ones.
        tables = [table.T.tobytes() for pair in pairs for table in pair]
        if self._pass.sampling.sampler is Sampler.HALVING:
            taps = (axis.taps for grid in self._pass.sampling.grids for axis in (grid.x, grid.y) if axis.taps)
            tables[1::2] = (window_weights(one).tobytes() for one in taps)
        tables = [table.ljust(aligned(len(table)), b"\0") for table in tables]
        self._tables = gpu.copy_of(np.frombuffer(b"".join(tables), np.uint8))
        addresses = self._tables.ptr + np.cumsum([0, *map(len, tables[:-1])]).reshape(abi.GRIDS, 2, 2)
        for number, name in enumerate("xy"):
            axes = self._launch["pass"]["grids"][0][name]
            axes["start"], axes["weights"] = addresses[:, number].T

    def launches(
        self, places: Places, bases: NDArray[np.int64], frames: int, workspace: int, warp: Warp | None
    ) -> list[Launch]:
        """Return the launches that run this pass, in order. Nothing is queued."""
        sampling, tile, launch = self._pass.sampling, self.tile, self._launch.copy()
        channels = places[..., 1:]
        channels[..., 0] += bases[places[..., 0]]
        for role, operand in enumerate(self._pass.operands):
            channels[role, len(operand.parts) :] = 0
        launch["pass"]["channels"] = np.ascontiguousarray(channels).view(abi.CHANNEL)[..., 0]
        launch["wide"] = [self._is_wide(role, found) for role, found in zip(Role, channels.tolist(), strict=True)]
        if warp and sampling.warp:
            launch["pass"]["warp"] = abi.pack_warp(warp, sampling.grids)

        (width, height), block = sampling.size, (BLOCK_WIDTH, TILE_BLOCK_HEIGHT)
        if patch := PATCH_WIDTHS.get(sampling.sampler):
            grid = covering(width, BLOCK_WIDTH * patch), covering(height, DIRECT_BLOCK_HEIGHT * PATCH), frames
            general, whole = KERNELS[sampling.sampler]
            is_whole = launch["wide"][0, : Role.OVERLAID].all() and not (width % patch or height % PATCH)
            return [
                Launch(self._kernels[whole if is_whole else general], grid, (BLOCK_WIDTH, DIRECT_BLOCK_HEIGHT), launch)
            ]
        if tile is None:
            grid = covering(width, BLOCK_WIDTH), covering(height, TILE_BLOCK_HEIGHT), frames
            return [Launch(self._kernels["warp"], grid, block, launch)]
        if tile.shared:
            grid = covering(width, BLOCK_WIDTH), covering(height, tile.rows), frames
            return [Launch(self._kernels["tiled"], grid, block, launch, tile.bytes)]
        return list(self._band_launches(launch, tile, workspace))

    def _is_wide(self, role: Role, channels: list[list[int]]) -> bool:
        """Whether the role lies as its layout says, with every run aligned for whole words."""
        sampling, planes = self._pass.sampling, dict[int, tuple[int, ...]]()
        for slot, (address, column, row, frame) in zip(self._pass.operands[role].layout.slots, channels, strict=False):
            run, origin = PATCH_WIDTHS.get(sampling.sampler, 1), 0
            if sampling.sampler is Sampler.HALVING:
                run >>= slot.grid
            elif role is Role.SOURCE:
                axis = sampling.grids[slot.grid].x
                run, origin = RUN if self.tile else PATCH >> axis.upsampling.shift, axis.origin
            plane = address - slot.offset, row, frame
            if column != slot.step or abs(row) >= 2**31 or planes.setdefault(slot.plane, plane) != plane:
                return False
            if math.gcd(*plane, origin * slot.step) % math.gcd(16, run * slot.step):
                return False
        return True

    def _band_launches(self, launch: NDArray[np.void], tile: Tile, workspace: int) -> Iterator[Launch]:
        width, height = self._pass.sampling.size
        launch["tile"] = workspace
        for top, rows in runs(height, tile.rows):
            launch["first_row"], launch["tile_rows"] = top, rows
            for name, threads in (("columns", max(tile.spans) // RUN), ("rows", width)):
                grid = covering(threads, BLOCK_WIDTH), covering(rows, TILE_BLOCK_HEIGHT)
                yield Launch(self._kernels[name], grid, (BLOCK_WIDTH, TILE_BLOCK_HEIGHT), launch.copy())
