"""Reads samples at the addresses that a faulty converter would use, which may lie past the end of the frame."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component, FrameLayout, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.planning.raw_layout import plane_stride
from gpuconv.verification.diagnosis.settings import Flips, Padding

Indices: TypeAlias = NDArray[np.intp]
Values: TypeAlias = NDArray[np.float32]  # NaN marks a value that is unknown.

# NaN and infinity in a file become this number. They are wrong values, and must not be taken for unknown ones.
_LARGEST_VALUE = 1e6


class SampleGrid(NamedTuple):
    """The samples at which some rows cross some columns. Both are in ascending order."""

    rows: Indices
    columns: Indices


def padding_of(frame_format: FrameFormat) -> Padding:
    """Return the strides and plane starts of a frame format."""
    planes = frame_format.layout.planes
    return Padding(tuple(plane.stride for plane in planes), tuple(plane.offset for plane in planes))


def stored_rows(frame_format: FrameFormat) -> int:
    """Return the number of rows in the first plane, including any rows of padding before the second plane."""
    first, *others = frame_format.layout.planes
    return max(frame_format.size.height, (others[0].offset - first.offset) // first.stride if others else 0)


def back_to_back(format: PixelFormat, size: Size, stride: int, rows: int, chroma_stride: int | None = None) -> Padding:
    """Return the padding in which each plane starts right after the stored rows of the plane before it."""
    strides, starts = list[int](), [0]
    for number, plane in enumerate(format.layout(Size(size.width, rows)).planes):
        strides.append(chroma_stride if number and chroma_stride else plane_stride(stride, format, size, number))
        starts.append(starts[-1] + plane.rows * strides[-1])
    return Padding(tuple(strides), tuple(starts[:-1]))


@lru_cache(maxsize=256)
def taken_as(frame_format: FrameFormat, format: PixelFormat | None, padding: Padding | None) -> FrameFormat:
    """Describe the same bytes with another pixel format, another padding, or both.

    Another pixel format keeps the stride if its rows have the same length in bytes.
    """
    if not (format or padding):
        return frame_format
    format = format or frame_format.format
    tight, first = format.layout(frame_format.size).planes, frame_format.layout.planes[0]
    if not padding or len(padding.strides) != len(tight):
        stride = padding.strides[0] if padding else first.stride
        stride = stride if tight[0].row_bytes == first.row_bytes else tight[0].row_bytes
        padding = back_to_back(format, frame_format.size, stride, stored_rows(frame_format))
    planes = (replace(plane, stride=stride, offset=start) for plane, stride, start in zip(tight, *padding, strict=True))
    return replace(frame_format, format=format, layout=FrameLayout(tuple(planes), frame_format.layout.frame_bytes))


def with_swapped(format: PixelFormat) -> PixelFormat:
    """Return the format in which U and V, or R and B, have changed places."""
    old, new = format.components, list(format.components)
    a, b = (1, 2) if format.model == "yuv" else (0, 2)
    new[a], new[b] = replace(old[b], name=old[a].name), replace(old[a], name=old[b].name)
    return replace(format, components=tuple(new))


def read_words(
    data: Bytes, frame_format: FrameFormat, component: Component, grid: SampleGrid, flips: Flips, offset: int = 0
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Read one component's stored words on a grid, with `offset` bytes added to every address.

    Returns the words, and for each whether it lies inside its plane and the frame. The other words mean nothing.
    """
    plane, format = frame_format.layout.planes[component.plane], frame_format.format
    width, height = format.samples(component, frame_format.size)
    columns = width - 1 - grid.columns if flips[0] else grid.columns
    rows = height - 1 - grid.rows if flips[1] else grid.rows
    # If the component has a wrong step, more or fewer samples fit in a row.
    width = (plane.row_bytes - component.offset - format.sample_bytes) // component.step + 1
    start = plane.offset + component.offset + offset
    row_end = start + (width - 1) * component.step + format.sample_bytes
    whole_rows = min(height, (len(data) - row_end) // plane.stride + 1)
    if whole_rows <= 0:
        return np.zeros((len(rows), len(columns)), format.dtype), np.zeros((len(rows), len(columns)), bool)
    words: NDArray[Any] = np.ndarray((whole_rows, width), format.dtype, data, start, (plane.stride, component.step))
    inside = (rows < whole_rows)[:, None] & (columns < width)
    return words[np.clip(rows, 0, whole_rows - 1)].take(columns, axis=1, mode="clip"), inside


def as_values(words: NDArray[Any], inside: NDArray[np.bool_]) -> Values:
    """Convert words to floats. Those that are not `inside` the frame become unknown."""
    values = words.astype(np.float32)
    values = np.fmax(np.fmin(values, _LARGEST_VALUE), -_LARGEST_VALUE) if words.dtype.kind == "f" else values
    return np.where(inside, values, np.float32(np.nan))


def codes_per_step(frame_format: FrameFormat) -> float:
    """Return how many of the format's own units make one 8-bit step."""
    return 2.0 ** (frame_format.format.depth - 8) if frame_format.format.model == "yuv" else frame_format.white / 255
