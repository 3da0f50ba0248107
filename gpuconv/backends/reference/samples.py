"""Samples in memory: finding them, and rounding to them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat

Floats: TypeAlias = NDArray[np.float64]


def component_view(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    """The words of one component of one flat frame, as (rows, columns)."""
    plane, format = frame_format.layout.planes[component.plane], frame_format.format
    columns, rows = format.samples(component, frame_format.size)
    return np.ndarray(
        (rows, columns), format.dtype, frame, plane.offset + component.offset, (plane.stride, component.step)
    )


def values_of(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    words = component_view(frame, frame_format, component)
    return words >> frame_format.format.shift if frame_format.format.shift else words


def stored(exact: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Integers round to nearest, ties to even, and saturate. NaN gives 0."""
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return exact.astype(np.float32).astype(dtype)
    limits = np.iinfo(np.dtype(dtype).name)
    return np.asarray(np.clip(np.rint(np.nan_to_num(exact)), limits.min, limits.max)).astype(dtype)
