"""Which samples of a frame the imitation is run at."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.geometry import Box
from gpuconv.verification.diagnosis.imitation import SampleGrid
from gpuconv.verification.diagnosis.memory import Indices, Values
from gpuconv.verification.diagnosis.scene import Scene

# Neighbours share the samples that their taps read, and runs hold both odd and even lines.
_RUN = 4
_SPREAD_RUNS = 9
_WORST_RUNS = 4
_TILES = 6  # a side, of which each offers its worst sample
_BAND_ROWS = 96
_BORDER = 4  # as far as a filter reaches


def inner_part(scene: Scene, box: Box, margin: int = _BORDER) -> Box:
    """Without a border of so many of the input's pixels or the output's, whichever are larger."""
    framing = scene.spec.framing
    across, down = (min(box[d] // 6, math.ceil(margin * max(1, framing.placed[d] / framing.crop[d]))) for d in (0, 1))
    return Box(box.width - 2 * across, box.height - 2 * down, box.left + across, box.top + down)


def within(scene: Scene, planes: Sequence[Values], box: Box) -> list[Values]:
    cuts = []
    for plane, part in zip(planes, scene.parts, strict=True):
        columns, rows = (_span(scene, box, axis, part.subsampled) for axis in (0, 1))
        cuts.append(plane[rows.start : rows.stop, columns.start : columns.stop])
    return cuts


def grids(scene: Scene, box: Box, seen: Sequence[Sequence[Values]]) -> tuple[SampleGrid, SampleGrid]:
    """Runs that are spread over the box, and runs through the worst of each set of errors."""
    random = np.random.default_rng(0)
    spread = (np.arange(_SPREAD_RUNS) + random.random((2, _SPREAD_RUNS))) / _SPREAD_RUNS
    shares = np.hstack([spread, *(_worst(within(scene, errors, box)) for errors in seen)])

    def lines(axis: int, subsampled: bool) -> Indices:
        span = _span(scene, box, axis, subsampled)
        if len(span) <= _RUN * shares.shape[1]:
            return np.array(span or [0], np.intp)
        starts = np.clip((shares[axis] * len(span)).astype(np.intp) - _RUN // 2, 0, len(span) - _RUN)
        return np.unique(span.start + starts[:, None] + np.arange(_RUN))

    return SampleGrid(lines(1, False), lines(0, False)), SampleGrid(lines(1, True), lines(0, True))


def bands(scene: Scene) -> Iterator[tuple[SampleGrid, SampleGrid]]:
    """The whole frame, in pieces that stay in cache."""
    width, height = scene.frame_format.size
    for top in range(0, height, _BAND_ROWS):
        box = Box(width, min(_BAND_ROWS, height - top), 0, top)
        full, subsampled = (
            SampleGrid(*(np.array(_span(scene, box, d, fewer), np.intp) for d in (1, 0))) for fewer in (False, True)
        )
        yield full, subsampled


def _span(scene: Scene, box: Box, axis: int, subsampled: bool) -> range:
    """The samples that lie wholly in the box, as far as the picture goes."""
    spacing, end = scene.frame_format.format.subsampling[axis] if subsampled else 1, box[2 + axis] + box[axis]
    return range(
        -(-box[2 + axis] // spacing), -(-end // spacing) if end == scene.frame_format.size[axis] else end // spacing
    )


def _worst(planes: Sequence[Values]) -> NDArray[np.float64]:
    """Where the worst samples of a few tiles lie, as shares of the width and of the height."""
    found = []
    for plane in planes[:3]:
        height, width = plane.shape
        for top in range(0, height, tall := height // _TILES + 1):
            for left in range(0, width, wide := width // _TILES + 1):
                tile = np.fmax(np.abs(plane[top : top + tall, left : left + wide]), 0)
                y, x = np.unravel_index(tile.argmax(), tile.shape)
                found.append((-tile[y, x], (left + x + 0.5) / width, (top + y + 0.5) / height))
    apart = {(int(x * _TILES), int(y * _TILES)): (size, x, y) for size, x, y in sorted(found, reverse=True)}
    return np.array([(x, y) for _, x, y in sorted(apart.values())[:_WORST_RUNS]]).reshape(-1, 2).T
