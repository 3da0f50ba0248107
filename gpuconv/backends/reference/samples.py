"""Finds the samples of a raw frame, and rounds exact values to samples."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat

Floats: TypeAlias = NDArray[np.float64]
Value = TypeVar("Value", float, Floats)


def component_view(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    """Return a view of the words that hold one component of a raw frame, with the shape (rows, columns)."""
    plane, format = frame_format.layout.planes[component.plane], frame_format.format
    columns, rows = format.samples(component, frame_format.size)
    offset = plane.offset + component.offset
    return np.ndarray((rows, columns), format.dtype, frame, offset, (plane.stride, component.step))


def values_of(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    """Return the code values of one component, without the unused low bits of a format such as P010."""
    words = component_view(frame, frame_format, component)
    return words >> frame_format.format.shift if frame_format.format.shift else words


def stored(exact: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Round exact values to a type. Integers round to nearest with ties to even, and saturate. NaN becomes 0."""
    if exact.dtype == dtype:
        return exact
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return exact.astype(np.float32).astype(dtype)
    limits = np.iinfo(np.dtype(dtype).name)
    return np.asarray(np.clip(np.rint(np.nan_to_num(exact)), limits.min, limits.max)).astype(dtype)
