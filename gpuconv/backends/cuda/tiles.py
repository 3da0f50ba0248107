"""Where the separable sampler keeps its vertical sums; see `Launch` in kernels/cuda/prelude.cuh."""

from dataclasses import dataclass

import numpy as np

from gpuconv.backends import abi
from gpuconv.backends.cuda.source import BLOCK_WIDTH, RUN
from gpuconv.planning.passes import Axis, Pass

SHARED_BYTES = 48 * 1024  # what every card gives a block without being asked for more
TILE_HEIGHTS = (16, 8, 4)  # the tallest that fits is used
GLOBAL_TILE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Tile:
    shared: bool
    spans: tuple[int, ...]
    rows: int
    bytes: int


def covering(length: int, unit: int) -> int:
    return -(-length // unit)


def _shared_span(axis: Axis, interleave: int) -> int:
    """The most source columns that any block of outputs reads, in whole runs."""
    assert axis.taps is not None
    start, width = axis.taps.start.astype(np.int64), len(axis.taps.start) * interleave
    lefts = np.arange(0, width, BLOCK_WIDTH)
    rights = np.minimum(lefts + BLOCK_WIDTH, width) - 1
    origins = start[lefts // interleave] * interleave // RUN * RUN
    ends = (start[rights // interleave] + axis.taps.count) * interleave
    return covering(int((ends - origins).max()), RUN) * RUN


def plan_tile(one: Pass, allow_shared: bool = True) -> Tile:
    def row_bytes(spans: tuple[int, ...]) -> int:
        return abi.real_type(one.structure).itemsize * sum(spans[slot.grid] for slot in one.source.layout.slots)

    sampling = one.sampling
    spans = tuple(_shared_span(grid.x, sampling.interleave) for grid in sampling.grids)
    for rows in TILE_HEIGHTS if allow_shared else ():
        if rows * row_bytes(spans) <= SHARED_BYTES:
            return Tile(True, spans, rows, rows * row_bytes(spans))
    spans = tuple(covering(grid.x.samples * sampling.interleave, RUN) * RUN for grid in sampling.grids)
    rows = max(1, min(sampling.size.height, GLOBAL_TILE_BYTES // row_bytes(spans)))
    return Tile(False, spans, rows, rows * row_bytes(spans))
