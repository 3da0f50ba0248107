"""A rough test of whether two frames of any formats and sizes show the same picture."""

from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import values_of
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Spec

Glance: TypeAlias = NDArray[np.float64]

_GRID = 48


def right_frame(spec: Spec, source: Bytes) -> Bytes:
    return np.asarray(convert_frames(CpuBackend(), build_plan(spec), source[None])[0])


@np.errstate(all="ignore")
def glance(data: Bytes, frame_format: FrameFormat) -> Glance:
    """Luma, or green, on a coarse square grid, less its mean."""
    part = frame_format.format.components[frame_format.format.model == "rgb"]
    rows, columns = (((np.arange(_GRID) + 0.5) * side / _GRID).astype(np.intp) for side in frame_format.size[::-1])
    values = values_of(data, frame_format, part)[np.ix_(rows, columns)].astype(np.float64)
    values = np.clip(np.nan_to_num(values), -1e6, 1e6)
    return np.asarray(values - values.mean())


def correlation(one: Glance, other: Glance) -> float:
    return float(np.sum(one * other) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-30))


def likeness(found: Glance, right: Glance) -> float:
    """Their correlation, whichever way up."""
    return max(0.0, *(correlation(found[::down, ::across], right) for down, across in product((1, -1), repeat=2)))
