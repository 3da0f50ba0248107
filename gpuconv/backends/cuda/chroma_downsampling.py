"""Converts RGB to 4:2:0 in one launch.

A plan has one pass for luma and one for chroma, and each would read the whole picture. The CUDA backend joins the two
into a pass of the RGB_TO_YUV420 sampler, which reads it once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.cuda.source import YUV420_PATCH_WIDTH
from gpuconv.backends.cuda.tiles import covering
from gpuconv.model.geometry import UNROTATED, Box, Size
from gpuconv.planning.passes import Axis, Channel, Grid, Pass, Sampler, SampleType, Sampling, Step, StepKind
from gpuconv.planning.sampling import plan_copy
from gpuconv.planning.taps import Taps

WINDOW = 4  # Along each axis, chroma sample i may read the pixels from 2i - 1 to 2i + 2.


def join_yuv420_passes(passes: Sequence[Pass]) -> tuple[Pass, ...]:
    """Return passes that do the same work, with each suitable pair of luma and chroma passes joined into one."""
    joined: list[Pass] = []
    for pass_ in passes:
        if joined and _are_luma_and_chroma(joined[-1], pass_):
            joined[-1] = _join(joined[-1], pass_)
        else:
            joined.append(pass_)
    return tuple(joined)


def split_yuv420_pass(joined: Pass) -> tuple[Pass, Pass]:
    """Return the luma pass and the chroma pass that were joined, so that the CPU can run them."""
    (step,), (width, height), layout = joined.steps, joined.sampling.size, joined.result.layout
    grid, chroma_size = joined.sampling.grids[0], Size(covering(width, 2), covering(height, 2))
    grid = Grid(Axis(width, grid.x.taps), Axis(height, grid.y.taps), grid.filter)
    chroma_channels = tuple(channel._replace(plane=channel.plane - 1, grid=0) for channel in layout.channels[1:])

    def part(sampling: Sampling, channels: tuple[Channel, ...], first: int, end: int) -> Pass:
        result = joined.result._replace(layout=layout._replace(channels=channels), parts=joined.result.parts[first:end])
        matrix = Step(StepKind.MATRIX, end - first, step.numbers[4 * first : 4 * end])
        return replace(joined, sampling=sampling, result=result, steps=(matrix,))

    downsampling = Sampling(Sampler.SEPARABLE, (grid, grid), chroma_size, Box(*chroma_size))
    return part(plan_copy(joined.sampling.size), layout.channels[:1], 0, 1), part(downsampling, chroma_channels, 1, 3)


def window_weights(taps: Taps) -> NDArray[np.float32]:
    """Return the weights as [place in the window][output], padded to whole patches.

    Places that an output does not read have the weight zero, which adds exactly nothing to its sum.
    """
    outputs, columns = np.nonzero(taps.weights)
    unit = YUV420_PATCH_WIDTH // 2
    table = np.zeros((WINDOW, covering(len(taps.start), unit) * unit), np.float32)
    table[_places_in_window(taps), outputs] = taps.weights[outputs, columns]
    return table


def _places_in_window(taps: Taps) -> NDArray[np.int64]:
    """Return the place of each non-zero weight in the window of its output."""
    outputs, columns = np.nonzero(taps.weights)
    return np.asarray(taps.start[outputs] + columns - (2 * outputs - 1))


def _fits_window(axis: Axis, pixels: int) -> bool:
    """Return whether an axis downsamples by two, with all its taps inside the window."""
    if pixels <= 2 or not axis.taps or axis.samples != pixels or len(axis.taps.start) != covering(pixels, 2):
        return False
    places = _places_in_window(axis.taps)
    return bool(places.min() >= 0 and places.max() < WINDOW)


def _are_luma_and_chroma(luma: Pass, chroma: Pass) -> bool:
    """Return whether two passes can be joined. The source must be unsigned: a weight of zero would not hide a NaN."""
    (width, height), grid = luma.sampling.size, chroma.sampling.grids[0]
    return (
        (luma.structure.steps, chroma.structure.steps) == (((StepKind.MATRIX, 1),), ((StepKind.MATRIX, 2),))
        and luma.source == chroma.source
        and luma.source.layout.type in (SampleType.UINT8, SampleType.UINT16)
        and luma.sampling == plan_copy(luma.sampling.size)
        and chroma.sampling.orientation == UNROTATED
        and _fits_window(grid.x, width)
        and _fits_window(grid.y, height)
    )


def _with_window_ends(axis: Axis) -> Axis:
    """Record in `upsampling` which ends of the window an axis reads, so that the kernel is compiled for only those."""
    assert axis.taps
    places = _places_in_window(axis.taps)
    after = places.max() == WINDOW - 1
    before = after or places.min() == 0
    return axis._replace(upsampling=axis.upsampling._replace(shift=1, before=int(before), after=int(after)))


def _join(luma: Pass, chroma: Pass) -> Pass:
    grid, layout = chroma.sampling.grids[0], luma.result.layout
    grid = Grid(_with_window_ends(grid.x), _with_window_ends(grid.y), grid.filter)
    channels = tuple(channel._replace(plane=channel.plane + 1, grid=1) for channel in chroma.result.layout.channels)
    sampling = luma.sampling._replace(sampler=Sampler.RGB_TO_YUV420, grids=(grid, grid))
    layout, parts = layout._replace(channels=layout.channels + channels), luma.result.parts + chroma.result.parts
    matrix = Step(StepKind.MATRIX, 3, luma.steps[0].numbers + chroma.steps[0].numbers)
    return replace(luma, sampling=sampling, result=luma.result._replace(layout=layout, parts=parts), steps=(matrix,))
