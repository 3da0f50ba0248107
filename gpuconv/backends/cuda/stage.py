"""Where a block keeps its results in shared memory, before it copies them out; see kernels/cuda/write.cuh."""

from functools import lru_cache
from typing import NamedTuple

from gpuconv.model.geometry import Orientation, Size
from gpuconv.planning.passes import Layout, Pass, SampleType


class OutputTile(NamedTuple):
    """For each component, `places` has the origin, step and pitch of its plane. `end` is the bytes needed."""

    places: tuple[tuple[int, int, int], ...]
    end: int


def can_skip_stage(one: Pass) -> bool:
    """Return whether threads that make neighbouring pixels would store neighbouring words of the result."""
    layout = one.result.layout
    planes_of_words = layout.type in (SampleType.INT32, SampleType.FLOAT32) and layout.channels[0].step == 4
    return planes_of_words and not one.sampling.orientation.transposed


@lru_cache(maxsize=256)
def plan_stage(layout: Layout, orientation: Orientation, size: Size, start: int = 0) -> OutputTile:
    """Lay out `size` pixels of a pass as they will lie in the result, from byte `start` of shared memory."""
    planes, end = {}, start
    for slot in layout.channels:
        if slot.plane not in planes:
            columns, rows = (length >> slot.grid for length in orientation.apply(size))
            # A row of an odd number of words starts on another bank than the 31 rows before it.
            pitch = 4 * (-(-columns * slot.step // 4) | 1)
            origin, step = (end + (columns - 1) * slot.step, -slot.step) if orientation.flips[0] else (end, slot.step)
            planes[slot.plane] = origin, step, pitch
            end += rows * pitch
    return OutputTile(tuple(planes[slot.plane] for slot in layout.channels), -(-end // 16) * 16)
