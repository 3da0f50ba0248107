"""A plan on one card: its tables in device memory, and the launches that run it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.source import BLOCK_WIDTH, DIRECT_BLOCK_HEIGHT, LAUNCH, PATCH, RUN, TILE_BLOCK_HEIGHT
from gpuconv.planning.picture import Picture
from gpuconv.planning.plan import Axis, Pass, Plan, Sampler

MAX_GRID_DEPTH = 65_535
SHARED_BYTES = 48 * 1024  # what every card gives a block without being asked for more
TILE_HEIGHTS = (16, 8, 4)  # the tallest that fits is used
GLOBAL_TILE_BYTES = 64 * 2**20
FLOAT_BYTES = 4


@dataclass(frozen=True)
class Tile:
    """Where the separable sampler keeps its vertical sums; see `Launch` in kernels/cuda/prelude.cuh."""

    shared: bool
    spans: tuple[int, ...]
    rows: int
    bytes: int


def _covering(length: int, unit: int) -> int:
    return -(-length // unit)


def _shared_span(axis: Axis) -> int:
    """The most source columns that any block of outputs reads, in whole runs."""
    assert axis.taps is not None
    start = axis.taps.start
    lefts = np.arange(0, len(start), BLOCK_WIDTH)
    rights = np.minimum(lefts + BLOCK_WIDTH, len(start)) - 1
    return _covering(int((start[rights] + axis.taps.count - start[lefts] // RUN * RUN).max()), RUN) * RUN


def plan_tile(one: Pass, allow_shared: bool = True) -> Tile:
    def row_bytes(spans: tuple[int, ...]) -> int:
        return FLOAT_BYTES * sum(spans[component.subsampled] for component in one.source.format.components)

    spans = tuple(_shared_span(grid.x) for grid in one.grids)
    for rows in TILE_HEIGHTS if allow_shared else ():
        if rows * row_bytes(spans) <= SHARED_BYTES:
            return Tile(True, spans, rows, rows * row_bytes(spans))
    spans = tuple(_covering(grid.x.samples, RUN) * RUN for grid in one.grids)
    rows = min(one.result.size.height, GLOBAL_TILE_BYTES // row_bytes(spans))
    return Tile(False, spans, rows, rows * row_bytes(spans))


def _place(planes: NDArray[np.void], picture: Picture, address: int, runs: list[int]) -> bool:
    """Fill in the planes, and say if every row is aligned for whole-word access to runs[grid] samples."""
    layout = picture.layout
    aligned = True
    for component in picture.format.components:
        plane = layout.planes[component.plane]
        planes[component.plane] = (address + plane.offset, plane.stride, layout.frame_bytes)
        word = math.gcd(16, runs[component.subsampled] * component.step)
        aligned &= math.gcd(address + plane.offset, plane.stride, layout.frame_bytes) % word == 0
    return aligned


class CudaProgram:
    """Safe to launch from several threads, each with a stream and a workspace of its own."""

    def __init__(self, gpu: Gpu, kernels: dict[str, Any], plan: Plan, allow_shared: bool = True) -> None:
        (self._pass,) = plan.passes
        self._kernels = kernels
        self._tables: list[Any] = []
        self._tile = plan_tile(self._pass, allow_shared) if self._pass.structure.sampler is Sampler.SEPARABLE else None
        self.workspace_bytes = self._tile.bytes if self._tile and not self._tile.shared else 0

        self._launch = np.zeros(1, LAUNCH)
        arguments = self._launch["pass"]
        arguments["values"] = abi.pack_values(self._pass.values)
        arguments["width"], arguments["height"] = self._pass.result.size
        arguments["grids"][0] = [tuple(self._upload(gpu, axis) for axis in grid) for grid in self._pass.grids]
        if self._tile:
            self._launch["spans"], self._launch["tile_rows"] = self._tile.spans, self._tile.rows

    def _upload(self, gpu: Gpu, axis: Axis) -> tuple[int, int, int, int]:
        if axis.taps is None:
            return 0, 0, 0, axis.samples
        # Tap-major, so that the threads of a warp read neighbouring weights.
        tables = axis.taps.start, np.ascontiguousarray(axis.taps.weights.T)
        start, weights = memories = [gpu.allocate(table.nbytes) for table in tables]
        self._tables += memories
        stream = gpu.stream()
        for table, memory in zip(tables, memories, strict=True):
            gpu.upload(table, memory.ptr, stream)
        stream.synchronize()
        return start.ptr, weights.ptr, axis.taps.count, axis.samples

    def launch(self, source: int, result: int, frames: int, workspace: int, stream: Any) -> None:
        """Queue the conversion of `frames` frames at these device addresses."""
        one, tile = self._pass, self._tile
        width, height = one.result.size
        depth = MAX_GRID_DEPTH if tile is None or tile.shared else 1
        with stream:
            for first in range(0, frames, depth):
                launch = self._arguments(
                    source + first * one.source.layout.frame_bytes, result + first * one.result.layout.frame_bytes
                )
                count = min(depth, frames - first)
                if tile is None:
                    grid = _covering(width, BLOCK_WIDTH * PATCH), _covering(height, DIRECT_BLOCK_HEIGHT * PATCH), count
                    self._kernels["direct"](grid, (BLOCK_WIDTH, DIRECT_BLOCK_HEIGHT), (launch,))
                elif tile.shared:
                    grid = _covering(width, BLOCK_WIDTH), _covering(height, tile.rows), count
                    self._kernels["tiled"](grid, (BLOCK_WIDTH, TILE_BLOCK_HEIGHT), (launch,), shared_mem=tile.bytes)
                else:
                    self._launch_bands(launch, tile, workspace)

    def _arguments(self, source: int, result: int) -> NDArray[np.void]:
        one, launch = self._pass, self._launch.copy()
        loaded = [RUN if self._tile else PATCH >> across.shift for across in one.structure.across]
        launch["wide_source"] = _place(launch["pass"]["source"][0], one.source, source, loaded)
        launch["wide_result"] = _place(launch["pass"]["result"][0], one.result, result, [1 if self._tile else PATCH])
        return launch

    def _launch_bands(self, launch: NDArray[np.void], tile: Tile, workspace: int) -> None:
        width, height = self._pass.result.size
        launch["tile"] = workspace
        for top in range(0, height, tile.rows):
            rows = min(tile.rows, height - top)
            launch["first_row"], launch["tile_rows"] = top, rows
            for name, threads in (("columns", max(tile.spans) // RUN), ("rows", width)):
                grid = _covering(threads, BLOCK_WIDTH), _covering(rows, TILE_BLOCK_HEIGHT)
                self._kernels[name](grid, (BLOCK_WIDTH, TILE_BLOCK_HEIGHT), (launch,))
