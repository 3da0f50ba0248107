"""Lays out the two kinds of tile in which a block of threads keeps its work.

A `SumTile` holds the vertical sums of the separable sampler; see `Launch` in kernels/cuda/prelude.cuh. An `OutputTile`
stages a block's results in shared memory, before they are copied to the result; see kernels/cuda/write.cuh.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.backends.cuda.source import RUN, TILE_THREADS
from gpuconv.model.geometry import Orientation, Size
from gpuconv.planning.passes import Axis, Layout, Pass, SampleType

SHARED_BYTES = 48 * 1024  # Every card gives a block this much shared memory without a special request.
PREFERRED_BYTES = 16 * 1024  # Four such blocks fill a multiprocessor of a T4, which has the least shared memory.
GLOBAL_TILE_BYTES = 64 * 2**20
BANKS = 32  # Shared memory has this many banks, and a CUDA warp has this many threads.

# A block computes the first of these sizes of output whose tile fits. The wider a tile is, the fewer source columns are
# summed twice. A transposed tile is taller, because its columns become the rows of the result.
SHAPES = (Size(512, 8), Size(256, 8), Size(128, 8), Size(64, 8), Size(32, 8), Size(16, 8), Size(16, 4))
TRANSPOSED_SHAPES = (Size(64, 32), Size(32, 32), Size(32, 16), Size(16, 16), Size(16, 8), Size(16, 4))
GLOBAL_BLOCK = Size(32, TILE_THREADS // 32)


class OutputTile(NamedTuple):
    """Where a block stages its results in shared memory. All numbers are in bytes."""

    places: tuple[tuple[int, int, int], ...]  # for each component, the origin, stride and pitch of its plane
    end: int  # the offset of the first byte after the tile


class SumTile(NamedTuple):
    """Where the separable sampler keeps the vertical sums for `columns` x `rows` outputs."""

    shared: bool  # whether it is in shared memory, and not in global memory
    spans: tuple[int, ...]  # for each grid, the number of sums that a component has in one row
    pitch: int  # the number of sums from the start of one row to the next
    columns: int
    rows: int
    bytes: int
    block: tuple[int, ...]  # the shape of a block of threads
    stage: OutputTile | None  # If both tiles are in shared memory, this one follows the sums.


def covering(length: int, unit: int) -> int:
    """Return how many units are needed to cover a length."""
    return -(-length // unit)


def can_skip_stage(pass_: Pass) -> bool:
    """Return whether threads that compute neighbouring pixels would store neighbouring words of the result."""
    layout = pass_.result.layout
    words = SampleType.INT32, SampleType.UINT32, SampleType.FLOAT32
    planes_of_words = layout.type in words and layout.channels[0].step == 4
    return planes_of_words and not pass_.sampling.orientation.transposed


@lru_cache(maxsize=256)
def plan_stage(layout: Layout, orientation: Orientation, size: Size, start: int = 0) -> OutputTile:
    """Lay out `size` pixels of a pass as they will lie in the result, from byte `start` of shared memory."""
    planes, end = {}, start
    for channel in layout.channels:
        if channel.plane not in planes:
            columns, rows = (length >> channel.grid for length in orientation.apply(size))
            # A row of an odd number of words starts on another bank than the 31 rows before it.
            pitch = 4 * (covering(columns * channel.step, 4) | 1)
            last = end + (columns - 1) * channel.step
            planes[channel.plane] = (last, -channel.step, pitch) if orientation.flips[0] else (end, channel.step, pitch)
            end += rows * pitch
    return OutputTile(tuple(planes[channel.plane] for channel in layout.channels), covering(end, 16) * 16)


def plan_tile(pass_: Pass, allow_shared: bool = True) -> SumTile:
    """Return the largest tile that suits a separable pass. It is in global memory if none fits in shared memory."""
    *shapes, smallest = TRANSPOSED_SHAPES if pass_.sampling.orientation.transposed else SHAPES
    if allow_shared:
        for shape in shapes:
            is_needed = shape.width < 2 * max(pass_.sampling.size.width, BANKS)
            if is_needed and (tile := _shared_tile(pass_, shape, PREFERRED_BYTES)):
                return tile
        if tile := _shared_tile(pass_, smallest, SHARED_BYTES):
            return tile
    return _global_tile(pass_)


def _global_tile(pass_: Pass) -> SumTile:
    """Return a tile of whole rows in global memory, for a ratio that is too extreme for shared memory."""
    sampling = pass_.sampling
    spans = tuple(covering(grid.x.samples * sampling.interleave, RUN) * RUN for grid in sampling.grids)
    pitch = sum(spans[channel.grid] for channel in pass_.source.layout.channels)
    row_bytes = pitch * abi.real_type(pass_.structure).itemsize
    rows = max(1, min(sampling.size.height, GLOBAL_TILE_BYTES // row_bytes))
    stage = None if can_skip_stage(pass_) else plan_stage(pass_.result.layout, sampling.orientation, GLOBAL_BLOCK)
    return SumTile(False, spans, pitch, sampling.size.width, rows, rows * row_bytes, tuple(GLOBAL_BLOCK), stage)


def _shared_tile(pass_: Pass, shape: Size, max_bytes: int) -> SumTile | None:
    """Return a tile for `shape` outputs, or None if it and their stage take more than `max_bytes`."""
    sampling, real_bytes = pass_.sampling, abi.real_type(pass_.structure).itemsize
    spans = tuple(_span(grid.x, sampling.interleave, shape.width) for grid in sampling.grids)
    length = sum(spans[channel.grid] for channel in pass_.source.layout.channels)

    warp_rows = min(_warp_rows(sampling.grids[0].x), shape.height)
    is_staged = warp_rows > 1 or not can_skip_stage(pass_)
    stage_bytes = plan_stage(pass_.result.layout, sampling.orientation, shape).end if is_staged else 0
    longest = (max_bytes - stage_bytes) // (shape.height * real_bytes)
    if length > longest:
        return None
    pitch = _best_pitch(pass_, warp_rows, np.arange(length, min(length + BANKS, longest + 1)))
    tile_bytes = shape.height * pitch * real_bytes
    stage = plan_stage(pass_.result.layout, sampling.orientation, shape, tile_bytes) if is_staged else None

    threads = min(max(shape.pixels, TILE_THREADS // 2), TILE_THREADS)
    across = min(shape.width, threads // warp_rows)
    block = warp_rows, across, threads // (warp_rows * across)
    return SumTile(True, spans, pitch, shape.width, shape.height, tile_bytes, block, stage)


def _span(axis: Axis, interleave: int, outputs: int) -> int:
    """Return the most source columns that a tile of `outputs` columns reads, rounded up to a multiple of RUN."""
    assert axis.taps is not None
    start, width = axis.taps.start, len(axis.taps.start) * interleave
    lefts = np.arange(0, width, outputs)
    rights = np.minimum(lefts + outputs, width) - 1
    origins = start[lefts // interleave] * interleave // RUN * RUN
    ends = (start[rights // interleave] + axis.taps.count) * interleave
    return covering(int((ends - origins).max()), RUN) * RUN


def _warp_rows(axis: Axis) -> int:
    """Return how many rows a CUDA warp should span, so that in each row its taps start within BANKS columns."""
    assert axis.taps is not None
    middle = len(axis.taps.start) // 2
    starts = axis.taps.start[max(middle - 8, 0) : middle + 9]
    ratio = covering(int(starts[-1] - starts[0]), max(len(starts) - 1, 1))
    return 1 << max(ratio - 1, 0).bit_length()


def _best_pitch(pass_: Pass, warp_rows: int, pitches: NDArray[np.int64]) -> int:
    """Return the pitch at which the horizontal sums meet the fewest bank conflicts, judged by the middle outputs."""
    if warp_rows == 1:
        return int(pitches[0])
    sampling, costs = pass_.sampling, np.zeros(len(pitches), np.int64)
    first, interleave = max(sampling.size.width // 2 // BANKS - 1, 0) * BANKS, sampling.interleave
    outputs = np.minimum(first + np.arange(2 * BANKS), sampling.size.width - 1).reshape(-1, BANKS // warp_rows)
    for channel in {channel.grid: channel for channel in pass_.source.layout.channels}.values():
        taps = sampling.grids[channel.grid].x.taps
        assert taps is not None
        columns = np.sort(taps.start[outputs // interleave] * interleave + outputs % interleave)
        # Threads that read the same address do not conflict.
        warps, places = np.nonzero(np.diff(columns, prepend=-1))
        # The axes are the pitch, the row, and the column.
        banks = (pitches[:, None, None] * np.arange(warp_rows)[:, None] + columns[warps, places]) % BANKS
        cells = (np.arange(len(pitches))[:, None, None] * len(outputs) + warps) * BANKS + banks
        counts = np.bincount(cells.ravel(), minlength=len(pitches) * len(outputs) * BANKS)
        reads = taps.count * sum(other.grid == channel.grid for other in pass_.source.layout.channels)
        costs += reads * counts.reshape(len(pitches), len(outputs), BANKS).max(axis=2).sum(axis=1)
    return int(pitches[costs.argmin()])
