"""Finding a picture's components in the arrays that a converter is given, and in those that it fills."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuconv.backends import views
from gpuconv.backends.binding import INPUT, RESULT, Place, places_of
from gpuconv.backends.views import Array, ArrayLayout
from gpuconv.errors import UsageError
from gpuconv.model.formats import Component, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import counted, listed
from gpuconv.planning.raw_layout import length_mismatch_text

Shape = tuple[int, ...]


class ArrayFrames(NamedTuple):
    places: tuple[Place, ...]
    batch: Shape  # empty, or the one leading axis
    dense: int = 0  # how many of the last axes must lie back to back for the places to hold


def find_frames(frame_format: FrameFormat, array: ArrayLayout, offset: int) -> ArrayFrames:
    """In one array: shaped as the picture is, or flat and laid out as raw frames are, after `offset` bytes."""
    format, layout = frame_format.format, frame_format.layout
    shapes = _plane_shapes(frame_format, 0) if len(layout.planes) == 1 else []
    planar = (len(format.components), frame_format.size.height, frame_format.size.width)
    for leading in (0, 1):
        batch, shape, strides = array.shape[:leading], array.shape[leading:], array.strides[leading:]
        frame = array.strides[0] if batch else 0
        if array.dtype == format.dtype:
            if shape in shapes:
                return ArrayFrames(
                    tuple(_in_plane(format, part, INPUT, shape, strides, frame) for part in format.components), batch
                )
            if shape == planar and format.model == "rgb":
                return ArrayFrames(_in_tensor(format, INPUT, (*strides[1:], strides[0]), frame), batch)
        if array.dtype in (format.dtype, "uint8") and _is_flat(frame_format, shape, array.dtype.itemsize, offset):
            return ArrayFrames(places_of(frame_format, INPUT, offset, frame), batch, len(shape))

    if array.dtype not in (format.dtype, "uint8"):
        floats = ' For floats, make the converter with in_dtype="float32", and in_white if white is not 1.' * (
            array.dtype.kind == "f" and not format.is_float
        )
        raise UsageError(f"The frame holds {array.dtype}, and {format.title} is {format.dtype}.{floats}")
    held = array.shape[0] * array.dtype.itemsize - offset if len(array.shape) == 1 else 0
    if held > 0 and held % layout.frame_bytes:
        raise UsageError(length_mismatch_text("The buffer", held, frame_format))
    forms = [f"{offset + layout.frame_bytes:,} flat bytes", *(f"{shape} {format.dtype}" for shape in shapes[:1])]
    raise UsageError(
        f"The frame is {array.shape} {array.dtype}, and {frame_format.size} {format.title} takes "
        f"{listed([*forms, 'a tuple of planes'])}, with or without a batch axis in front."
    )


def find_planes(frame_format: FrameFormat, planes: Sequence[ArrayLayout]) -> ArrayFrames:
    """In an array for each plane, in their order in memory."""
    format, count = frame_format.format, len(frame_format.layout.planes)
    if len(planes) != count:
        raise UsageError(
            f"{format.name} has {counted(count, 'plane')}, and the tuple holds {len(planes)}. "
            "Stack separate channels, or a batch of frames, in one array."
        )
    batch = () if planes[0].shape in _plane_shapes(frame_format, 0) else planes[0].shape[:1]
    for number, plane in enumerate(planes):
        shapes = [batch + shape for shape in _plane_shapes(frame_format, number)]
        if plane.shape not in shapes or plane.dtype != format.dtype:
            wanted = shapes if number else _plane_shapes(frame_format, 0)
            raise UsageError(
                f"Plane {number} is {plane.shape} {plane.dtype}, and for {frame_format.size} {format.title} it must be "
                f"{listed(map(str, wanted))} {format.dtype}. Slice any padding off: that copies nothing."
            )
    leading = len(batch)
    places = (
        _in_plane(
            format, part, INPUT + part.plane, plane.shape[leading:], plane.strides[leading:], plane.strides[0] * leading
        )
        for part in format.components
        for plane in [planes[part.plane]]
    )
    return ArrayFrames(tuple(places), batch)


def result_places(frame_format: FrameFormat, result: ArrayLayout, batch: Shape) -> tuple[Place, ...]:
    """In an array of the format's own shape, which is dense if it is flat."""
    format, strides, frame = frame_format.format, result.strides[-3:], result.strides[0] if batch else 0
    if format.model == "yuv":
        return places_of(frame_format, RESULT, 0, frame)
    return _in_tensor(format, RESULT, (*strides[1:], strides[0]) if format.tensor_layout == "chw" else strides, frame)


def component_at(
    arrays: Sequence[Array], place: Place, frame_format: FrameFormat, part: Component, frame: int
) -> Array:
    """For host arrays, which must outlive it."""
    columns, rows = frame_format.format.samples(part, frame_format.size)
    address = views.address_of(arrays[place.array - INPUT]) + place.offset + frame * place.frame
    return views.view_at(address, (rows, columns), (place.row, place.column), frame_format.format.dtype)


def _plane_shapes(frame_format: FrameFormat, number: int) -> list[Shape]:
    """Rows of groups of samples, such as UV pairs, or else rows of samples."""
    format, plane = frame_format.format, frame_format.layout.planes[number]
    samples = plane.row_bytes // format.sample_bytes
    group = min(part.step for part in format.components if part.plane == number) // format.sample_bytes
    return [(plane.rows, samples // group, group), (plane.rows, samples)][:: 1 if group > 1 else -1]


def _is_flat(frame_format: FrameFormat, shape: Shape, item: int, offset: int) -> bool:
    """All of a frame's bytes in one row or, as OpenCV holds YUV, in rows as long as luma's."""
    layout = frame_format.layout
    if len(shape) == 2 and shape[1] * item == layout.planes[0].stride:
        shape = (shape[0] * shape[1],)
    return len(shape) == 1 and layout.extent <= shape[0] * item - offset <= layout.frame_bytes


def _in_plane(format: PixelFormat, part: Component, array: int, shape: Shape, strides: Shape, frame: int) -> Place:
    group, within = (shape[2], strides[2]) if len(shape) == 3 else (1, 0)
    column, slot = divmod(part.offset // format.sample_bytes, group)
    step = part.step // format.sample_bytes // group
    return Place(array, column * strides[1] + slot * within, step * strides[1], strides[0], frame)


def _in_tensor(format: PixelFormat, array: int, strides: Shape, frame: int) -> tuple[Place, ...]:
    """`strides` are those of a row, a column and a channel."""
    row, column, channel = strides
    order = (*format.in_memory_order, *format.padding)
    return tuple(
        Place(array, order.index(part) * channel, column, row, frame) for part in (*format.components, *format.padding)
    )
