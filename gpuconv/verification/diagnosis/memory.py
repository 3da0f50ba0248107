"""Samples where a converter takes them to be, which may be past the end of the frame."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component, FrameLayout, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.planning.raw_layout import plane_stride
from gpuconv.verification.diagnosis.recipe import Padding

Indices: TypeAlias = NDArray[np.intp]
Values: TypeAlias = NDArray[np.float32]  # NaN is unknown

_WILDEST = 1e6  # stands for NaN and infinity in a file, which are known, and wrong


def padding_of(frame_format: FrameFormat) -> Padding:
    planes = frame_format.layout.planes
    return Padding(tuple(plane.stride for plane in planes), tuple(plane.offset for plane in planes))


def stored_rows(frame_format: FrameFormat) -> int:
    first, *others = frame_format.layout.planes
    return max(frame_format.size.height, (others[0].offset - first.offset) // first.stride if others else 0)


def back_to_back(format: PixelFormat, size: Size, stride: int, rows: int, chroma_stride: int | None = None) -> Padding:
    """Each plane straight after the stored rows of the one before."""
    strides, starts = list[int](), [0]
    for number, plane in enumerate(format.layout(Size(size.width, rows)).planes):
        strides.append(chroma_stride if number and chroma_stride else plane_stride(stride, format, size, number))
        starts.append(starts[-1] + plane.rows * strides[-1])
    return Padding(tuple(strides), tuple(starts[:-1]))


@lru_cache(maxsize=256)
def taken_as(frame_format: FrameFormat, format: PixelFormat | None, padding: Padding | None) -> FrameFormat:
    """The same bytes under another format or padding. Another format keeps the padding, where its rows are as long."""
    if not (format or padding):
        return frame_format
    format = format or frame_format.format
    tight, first = format.layout(frame_format.size).planes, frame_format.layout.planes[0]
    if not padding or len(padding.strides) != len(tight):
        strides = padding.strides if padding else (first.stride,)
        stride = strides[0] if tight[0].row_bytes == first.row_bytes else tight[0].row_bytes
        padding = back_to_back(format, frame_format.size, stride, stored_rows(frame_format))
    planes = (replace(plane, stride=stride, offset=start) for plane, stride, start in zip(tight, *padding, strict=True))
    return replace(frame_format, format=format, layout=FrameLayout(tuple(planes), frame_format.layout.frame_bytes))


def with_swapped(format: PixelFormat) -> PixelFormat:
    """U in the place of V, or R in that of B."""
    parts = list(format.components)
    one, other = (1, 2) if format.model == "yuv" else (0, 2)
    parts[one], parts[other] = replace(parts[other], name=parts[one].name), replace(parts[one], name=parts[other].name)
    return replace(format, components=tuple(parts))


def words_at(
    frame: Bytes, frame_format: FrameFormat, part: Component, rows: Indices, columns: Indices, further: int = 0
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A grid of one component, read so many bytes `further` on, and which of its rows lie inside the frame."""
    plane, format = frame_format.layout.planes[part.plane], frame_format.format
    width, start = format.samples(part, frame_format.size).width, plane.offset + part.offset + further
    whole_rows = (len(frame) - start - (width - 1) * part.step - format.sample_bytes) // plane.stride + 1
    if whole_rows <= 0:
        return np.zeros((len(rows), len(columns)), format.dtype), np.zeros(len(rows), bool)
    words: NDArray[Any] = np.ndarray((whole_rows, width), format.dtype, frame, start, (plane.stride, part.step))
    return words[np.minimum(rows, whole_rows - 1)].take(columns, axis=1), rows < whole_rows


def as_values(words: NDArray[Any], inside: NDArray[np.bool_]) -> Values:
    values = words.astype(np.float32)
    if words.dtype.kind == "f":
        values = np.fmax(np.fmin(values, _WILDEST), -_WILDEST)
    values[~inside] = np.nan
    return values


def codes_per_step(frame_format: FrameFormat) -> float:
    """The diagnosis counts in 8-bit steps, in which black, white and neutral chroma have their familiar values."""
    return 2.0 ** (frame_format.format.depth - 8) if frame_format.format.model == "yuv" else frame_format.white / 255
