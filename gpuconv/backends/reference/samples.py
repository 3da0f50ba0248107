"""Finds the samples of a raw frame, and rounds exact values to samples."""

from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuconv.backends.reference.demosaicing import demosaiced
from gpuconv.backends.reference.packing import unpacked
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat

Floats: TypeAlias = NDArray[np.float64]
Value = TypeVar("Value", float, Floats)


def component_view(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    """Return a view of the words that hold one component of a raw frame, with the shape (rows, columns).

    The format must have no packing.
    """
    assert not frame_format.format.packing
    plane, format = frame_format.layout.planes[component.plane], frame_format.format
    columns, rows = format.samples(component, frame_format.size)
    offset = plane.offset + component.offset
    return np.ndarray((rows, columns), format.dtype, frame, offset, (plane.stride, component.step))


def values_of(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    """Return the code values of one component, without the unused low bits of a format such as P010.

    For Bayer, every component gives the whole mosaic.
    """
    format = frame_format.format
    if format.mosaic:
        return values_of(
            frame, replace(frame_format, format=format.without_mosaic), format.without_mosaic.components[0]
        )
    if format.packing:
        return unpacked(frame, frame_format, component)
    words = component_view(frame, frame_format, component)
    return words >> format.shift if format.shift else words


def picture_plane(frame: Bytes, frame_format: FrameFormat, component: Component) -> NDArray[Any]:
    """Return one component as a conversion sees it: demosaiced if it is Bayer, and in codes of the format's depth."""
    format, codes = frame_format.format, values_of(frame, frame_format, component)
    if format.mosaic:
        return demosaiced(codes, frame_format, component.name)
    bits = format.depth_of(component)
    return codes if bits == format.depth else np.rint(codes / (2**bits - 1) * frame_format.white)


def stored(exact: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Round exact values to a type. Integers round to nearest with ties to even, and saturate. NaN becomes 0."""
    if exact.dtype == dtype:
        return exact
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return exact.astype(np.float32).astype(dtype)
    limits = np.iinfo(np.dtype(dtype).name)
    return np.asarray(np.clip(np.rint(np.nan_to_num(exact)), limits.min, limits.max)).astype(dtype)
