"""Chooses the samples of a frame at which the fault model runs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.geometry import Box
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.memory import Indices, SampleGrid, Values

# A grid is made of runs of neighbouring lines. Neighbours share the input samples that their taps read, and a run
# holds both odd and even lines.
_RUN_LENGTH = 4
_SPREAD_RUNS = 9  # So many runs are spread over each axis.
_WORST_RUNS = 4  # So many more go through the worst errors.
_BAND_ROWS = 96
_FILTER_REACH = 4  # In pixels.


def inner_part(frame: TestFrame, box: Box, margin: int = _FILTER_REACH) -> Box:
    """Return the box without a border of `margin` pixels, counted in input or output pixels, whichever are larger."""
    ratios = [frame.spec.framing.placed[axis] / frame.spec.framing.crop[axis] for axis in (0, 1)]
    across, down = (min(box[axis] // 6, math.ceil(margin * max(1, ratios[axis]))) for axis in (0, 1))
    return Box(box.width - 2 * across, box.height - 2 * down, box.left + across, box.top + down)


def cropped(frame: TestFrame, planes: Sequence[Values], box: Box) -> list[Values]:
    """Crop one plane for each output component to a box of pixels."""
    spans = ([_span(frame, box, axis, component.subsampled) for axis in (0, 1)] for component in frame.components)
    return [plane[y.start : y.stop, x.start : x.stop] for plane, (x, y) in zip(planes, spans, strict=True)]


def sparse_model(frame: TestFrame, box: Box, error_sets: Sequence[Sequence[Values]]) -> FaultModel:
    """Return a model for a few thousand samples: some spread over the box, some at the worst of each set of errors."""
    spread = (np.arange(_SPREAD_RUNS) + np.random.default_rng(0).random((2, _SPREAD_RUNS))) / _SPREAD_RUNS
    positions = np.hstack([spread, *(_worst_positions(cropped(frame, errors, box)) for errors in error_sets)])

    def lines(axis: int, subsampled: bool) -> Indices:
        span = _span(frame, box, axis, subsampled)
        if len(span) <= _RUN_LENGTH * positions.shape[1]:
            return np.array(span or [0], np.intp)
        starts = np.clip((positions[axis] * len(span)).astype(np.intp) - _RUN_LENGTH // 2, 0, len(span) - _RUN_LENGTH)
        return np.unique(span.start + starts[:, None] + np.arange(_RUN_LENGTH))

    return FaultModel(frame, SampleGrid(lines(1, False), lines(0, False)), SampleGrid(lines(1, True), lines(0, True)))


def band_models(frame: TestFrame) -> Iterator[FaultModel]:
    """Yield models that together cover the whole frame, in bands that are small enough to stay in the CPU's cache."""

    def grid(box: Box, subsampled: bool) -> SampleGrid:
        return SampleGrid(*(np.array(_span(frame, box, axis, subsampled), np.intp) for axis in (1, 0)))

    width, height = frame.frame_format.size
    for top in range(0, height, _BAND_ROWS):
        band = Box(width, min(_BAND_ROWS, height - top), 0, top)
        yield FaultModel(frame, grid(band, False), grid(band, True))


def _span(frame: TestFrame, box: Box, axis: int, subsampled: bool) -> range:
    """Return the samples along one axis that lie wholly in the box, and any that the picture's edge cuts short."""
    factor, start, end = frame.subsampling(subsampled)[axis], box[2 + axis], box[2 + axis] + box[axis]
    stop = math.ceil(end / factor) if end == frame.frame_format.size[axis] else end // factor
    return range(math.ceil(start / factor), stop)


def _worst_positions(planes: Sequence[Values]) -> NDArray[np.float64]:
    """Find the worst error in each band of rows. Returns a row of x and a row of y, as fractions of the size."""
    sizes = max((np.fmax(np.abs(plane), 0) for plane in planes[:3]), key=lambda sizes: sizes.max(initial=0))
    bands = np.array_split(np.arange(len(sizes)), _WORST_RUNS) if sizes.size else []
    rows = [band[sizes[band].max(axis=1).argmax()] for band in bands if band.size]
    return np.array([[sizes[row].argmax() / sizes.shape[1] for row in rows], [row / len(sizes) for row in rows]])
