"""A rough test of whether two frames show the same picture, whatever their formats and sizes."""

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference import values_of
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

_SIDE = 48


@np.errstate(all="ignore")
def thumbnail(data: Bytes, frame_format: FrameFormat) -> NDArray[np.float64]:
    """Sample the frame's luma (or green, for RGB) on a coarse square grid, and subtract the mean."""
    part = frame_format.format.components[1 if frame_format.format.model == "rgb" else 0]
    columns, rows = (((np.arange(_SIDE) + 0.5) * side / _SIDE).astype(np.intp) for side in frame_format.size)
    values = values_of(data, frame_format, part)[np.ix_(rows, columns)].astype(np.float64)
    values = np.clip(np.nan_to_num(values), -1e6, 1e6)
    return np.asarray(values - values.mean())


def similarity(actual: NDArray[np.float64], expected: NDArray[np.float64]) -> float:
    """Return a score from 0 to 1: the best correlation, with `actual` flipped in either direction or not at all."""
    best = max(0, *(np.sum(actual[::down, ::across] * expected) for down in (1, -1) for across in (1, -1)))
    return float(best / (np.linalg.norm(actual) * np.linalg.norm(expected) + 1e-30))
