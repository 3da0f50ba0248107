"""RGB to 4:2:0 in one launch. A plan has a pass for luma and one for chroma, and each would read the whole picture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.cuda.source import HALVING_WIDTH
from gpuconv.model.geometry import UNROTATED, Box, Size
from gpuconv.planning.passes import Axis, Grid, Pass, Sampler, SampleType, Sampling, Step, StepKind, Upsampling
from gpuconv.planning.sampling import plan_copy
from gpuconv.planning.taps import Taps

WINDOW = 4  # chroma sample i reads among pixels 2i - 1 to 2i + 2


def joined(passes: Sequence[Pass]) -> tuple[Pass, ...]:
    """The same work, with each such pair as one pass of the halving sampler."""
    done: list[Pass] = []
    for one in passes:
        if done and _are_luma_and_chroma(done[-1], one):
            done[-1] = _join(done[-1], one)
        else:
            done.append(one)
    return tuple(done)


def parted(both: Pass) -> tuple[Pass, Pass]:
    """The two passes that were joined."""
    (step,), (width, height), layout = both.steps, both.sampling.size, both.result.layout
    grid, halved = both.sampling.grids[0], Size(-(-width // 2), -(-height // 2))
    grid = Grid(Axis(width, grid.x.taps), Axis(height, grid.y.taps), grid.filter)
    chroma_slots = tuple(slot._replace(plane=slot.plane - 1, grid=0) for slot in layout.channels[1:])
    luma, chroma = (
        replace(
            both,
            sampling=sampling,
            result=both.result._replace(layout=layout._replace(channels=slots), parts=both.result.parts[first:end]),
            steps=(Step(StepKind.MATRIX, end - first, step.numbers[4 * first : 4 * end]),),
        )
        for sampling, slots, first, end in (
            (plan_copy(both.sampling.size), layout.channels[:1], 0, 1),
            (Sampling(Sampler.SEPARABLE, (grid, grid), halved, Box(*halved)), chroma_slots, 1, 3),
        )
    )
    return luma, chroma


def window_weights(taps: Taps) -> NDArray[np.float32]:
    """As [tap][output] over each output's window, for whole patches. A weight of zero adds exactly nothing."""
    outputs, columns = np.nonzero(taps.weights)
    unit = HALVING_WIDTH // 2
    table = np.zeros((WINDOW, -(-len(taps.start) // unit) * unit), np.float32)
    table[_places_in_window(taps), outputs] = taps.weights[outputs, columns]
    return table


def _places_in_window(taps: Taps) -> NDArray[np.int64]:
    """Of each weight that is not zero."""
    outputs, columns = np.nonzero(taps.weights)
    return np.asarray(taps.start[outputs] + columns - (2 * outputs - 1))


def _halves(axis: Axis, pixels: int) -> bool:
    if pixels <= 2 or not axis.taps or axis.samples != pixels or len(axis.taps.start) != -(-pixels // 2):
        return False
    places = _places_in_window(axis.taps)
    return bool(places.min() >= 0 and places.max() < WINDOW)


def _are_luma_and_chroma(luma: Pass, chroma: Pass) -> bool:
    """Only for unsigned samples: a weight of zero would not hide a NaN."""
    (width, height), grid = luma.sampling.size, chroma.sampling.grids[0]
    return (
        (luma.structure.steps, chroma.structure.steps) == (((StepKind.MATRIX, 1),), ((StepKind.MATRIX, 2),))
        and luma.source == chroma.source
        and luma.source.layout.type in (SampleType.UINT8, SampleType.UINT16)
        and luma.sampling == plan_copy(luma.sampling.size)
        and chroma.sampling.orientation == UNROTATED
        and _halves(grid.x, width)
        and _halves(grid.y, height)
    )


def _reaching(axis: Axis) -> Axis:
    """With the ends of the window that are in use, so that the others are not compiled in."""
    assert axis.taps
    places = _places_in_window(axis.taps)
    after = bool(places.max() == WINDOW - 1)
    return axis._replace(upsampling=Upsampling(1, int(after or places.min() == 0), int(after)))


def _join(luma: Pass, chroma: Pass) -> Pass:
    grid, layout = chroma.sampling.grids[0], luma.result.layout
    grid = Grid(_reaching(grid.x), _reaching(grid.y), grid.filter)
    slots = tuple(slot._replace(plane=slot.plane + 1, grid=1) for slot in chroma.result.layout.channels)
    return replace(
        luma,
        sampling=luma.sampling._replace(sampler=Sampler.HALVING, grids=(grid, grid)),
        result=luma.result._replace(
            layout=layout._replace(channels=layout.channels + slots), parts=luma.result.parts + chroma.result.parts
        ),
        steps=(Step(StepKind.MATRIX, 3, luma.steps[0].numbers + chroma.steps[0].numbers),),
    )
