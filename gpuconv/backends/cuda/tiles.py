"""Where the separable sampler keeps its vertical sums; see `Launch` in kernels/cuda/prelude.cuh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.backends.cuda.source import RUN, TILE_THREADS
from gpuconv.backends.cuda.stage import OutputTile, can_skip_stage, plan_stage
from gpuconv.model.geometry import Size
from gpuconv.planning.passes import Axis, Pass

SHARED_BYTES = 48 * 1024  # what every card gives a block without being asked for more
PREFERRED_BYTES = 16 * 1024  # four such blocks fill an SM of a T4, which has the least shared memory
GLOBAL_TILE_BYTES = 64 * 2**20
BANKS = 32  # of shared memory; a warp has as many threads

# The outputs of a block, of which the first that fits is used. Wide tiles sum few source columns twice. The columns of
# a tile that is transposed become the result's rows, so it is taller.
SHAPES = (Size(512, 8), Size(256, 8), Size(128, 8), Size(64, 8), Size(32, 8), Size(16, 8), Size(16, 4))
TRANSPOSED_SHAPES = (Size(64, 32), Size(32, 32), Size(32, 16), Size(16, 16), Size(16, 8), Size(16, 4))
GLOBAL_BLOCK = Size(32, TILE_THREADS // 32)


@dataclass(frozen=True)
class Tile:
    shared: bool
    spans: tuple[int, ...]
    pitch: int
    columns: int
    rows: int
    bytes: int
    block: tuple[int, ...]
    stage: OutputTile | None  # of a block's results, which follows a tile in shared memory


def covering(length: int, unit: int) -> int:
    return -(-length // unit)


def plan_tile(one: Pass, allow_shared: bool = True) -> Tile:
    *shapes, smallest = TRANSPOSED_SHAPES if one.sampling.orientation.transposed else SHAPES
    if allow_shared:
        for shape in shapes:
            is_needed = shape.width < 2 * max(one.sampling.size.width, BANKS)
            if is_needed and (tile := _shared_tile(one, shape, PREFERRED_BYTES)):
                return tile
        if tile := _shared_tile(one, smallest, SHARED_BYTES):
            return tile
    return _global_tile(one)


def _global_tile(one: Pass) -> Tile:
    sampling = one.sampling
    spans = tuple(covering(grid.x.samples * sampling.interleave, RUN) * RUN for grid in sampling.grids)
    pitch = sum(spans[slot.grid] for slot in one.source.layout.channels)
    row_bytes = pitch * abi.real_type(one.structure).itemsize
    rows = max(1, min(sampling.size.height, GLOBAL_TILE_BYTES // row_bytes))
    stage = None if can_skip_stage(one) else plan_stage(one.result.layout, sampling.orientation, GLOBAL_BLOCK)
    return Tile(False, spans, pitch, sampling.size.width, rows, rows * row_bytes, tuple(GLOBAL_BLOCK), stage)


def _shared_tile(one: Pass, shape: Size, most_bytes: int) -> Tile | None:
    """Return a tile for `shape` outputs, or None if it and their stage take more than `most_bytes`."""
    sampling, size = one.sampling, abi.real_type(one.structure).itemsize
    spans = tuple(_span(grid.x, sampling.interleave, shape.width) for grid in sampling.grids)
    length = sum(spans[slot.grid] for slot in one.source.layout.channels)

    warp_rows = min(_warp_rows(sampling.grids[0].x), shape.height)
    is_staged = warp_rows > 1 or not can_skip_stage(one)
    room = most_bytes - is_staged * plan_stage(one.result.layout, sampling.orientation, shape).end
    longest = room // (shape.height * size)
    if length > longest:
        return None
    pitch = _best_pitch(one, warp_rows, np.arange(length, min(length + BANKS, longest + 1)))
    tile_bytes = shape.height * pitch * size
    stage = plan_stage(one.result.layout, sampling.orientation, shape, tile_bytes) if is_staged else None

    threads = min(max(shape.pixels, TILE_THREADS // 2), TILE_THREADS)
    across = min(shape.width, threads // warp_rows)
    block = warp_rows, across, threads // (warp_rows * across)
    return Tile(True, spans, pitch, shape.width, shape.height, tile_bytes, block, stage)


def _span(axis: Axis, interleave: int, outputs: int) -> int:
    """Return the most source columns that a tile of so many outputs reads, in whole runs."""
    assert axis.taps is not None
    start, width = axis.taps.start, len(axis.taps.start) * interleave
    lefts = np.arange(0, width, outputs)
    rights = np.minimum(lefts + outputs, width) - 1
    origins = start[lefts // interleave] * interleave // RUN * RUN
    ends = (start[rights // interleave] + axis.taps.count) * interleave
    return covering(int((ends - origins).max()), RUN) * RUN


def _warp_rows(axis: Axis) -> int:
    """Return how many rows a warp should span, so that the outputs it takes of each start within BANKS columns."""
    assert axis.taps is not None
    middle = len(axis.taps.start) // 2
    starts = axis.taps.start[max(middle - 8, 0) : middle + 9]
    ratio = covering(int(starts[-1] - starts[0]), max(len(starts) - 1, 1))
    return 1 << max(ratio - 1, 0).bit_length()


def _best_pitch(one: Pass, warp_rows: int, pitches: NDArray[np.int64]) -> int:
    """Return the pitch at which the horizontal sums meet the fewest bank conflicts, judged by the middle outputs."""
    if warp_rows == 1:
        return int(pitches[0])
    sampling, costs = one.sampling, np.zeros(len(pitches), np.int64)
    first, interleave = max(sampling.size.width // 2 // BANKS - 1, 0) * BANKS, sampling.interleave
    outputs = np.minimum(first + np.arange(2 * BANKS), sampling.size.width - 1).reshape(-1, BANKS // warp_rows)
    for slot in {slot.grid: slot for slot in one.source.layout.channels}.values():
        taps = sampling.grids[slot.grid].x.taps
        assert taps is not None
        columns = np.sort(taps.start[outputs // interleave] * interleave + outputs % interleave)
        # Threads that read one address are served together.
        warps, places = np.nonzero(np.diff(columns, prepend=-1))
        # The axes are the pitch, the row, and the column.
        banks = (pitches[:, None, None] * np.arange(warp_rows)[:, None] + columns[warps, places]) % BANKS
        cells = (np.arange(len(pitches))[:, None, None] * len(outputs) + warps) * BANKS + banks
        counts = np.bincount(cells.ravel(), minlength=len(pitches) * len(outputs) * BANKS)
        reads = taps.count * sum(other.grid == slot.grid for other in one.source.layout.channels)
        costs += reads * counts.reshape(len(pitches), len(outputs), BANKS).max(axis=2).sum(axis=1)
    return int(pitches[costs.argmin()])
