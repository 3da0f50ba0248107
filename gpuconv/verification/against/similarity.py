"""A rough test of whether two frames show the same picture, whatever their formats and sizes."""

from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference import values_of
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

Thumbnail: TypeAlias = NDArray[np.float64]

_SIDE = 48


@np.errstate(all="ignore")
def thumbnail(data: Bytes, frame_format: FrameFormat) -> Thumbnail:
    """Sample the frame's luma (or green, for RGB) on a coarse square grid, and subtract the mean."""
    part = frame_format.format.components[1 if frame_format.format.model == "rgb" else 0]
    columns, rows = (((np.arange(_SIDE) + 0.5) * side / _SIDE).astype(np.intp) for side in frame_format.size)
    values = values_of(data, frame_format, part)[np.ix_(rows, columns)].astype(np.float64)
    values = np.clip(np.nan_to_num(values), -1e6, 1e6)
    return np.asarray(values - values.mean())


def correlation(first: Thumbnail, second: Thumbnail) -> float:
    """Return the correlation of two thumbnails, from -1 to 1. It is 0 if either is flat."""
    return float(np.sum(first * second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def similarity(actual: Thumbnail, expected: Thumbnail) -> float:
    """Return a score from 0 to 1: the best correlation, with `actual` flipped in either direction or not at all."""
    return max(0.0, *(correlation(actual[::down, ::across], expected) for down, across in product((1, -1), repeat=2)))
