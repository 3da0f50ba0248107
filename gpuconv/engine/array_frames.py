"""Finds the components of a frame in the arrays that a converter reads, and in the array that it fills."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuconv.backends import views
from gpuconv.backends.binding import INPUT, RESULT, Place, places_of
from gpuconv.backends.views import Array, ArrayLayout
from gpuconv.errors import UsageError
from gpuconv.model.formats import Component, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import counted, listed
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.raw_layout import length_mismatch_text, short_frame_bytes

Shape = tuple[int, ...]


class ArrayFrames(NamedTuple):
    """Where the frames lie in the arrays of one call."""

    places: tuple[Place, ...]
    leading: Shape  # This is (frames,) if the arrays have a leading axis of frames, and otherwise empty.
    contiguous_axes: int = 0  # The places are right only if this many of the last axes have no gaps.


def find_frames(frame_format: FrameFormat, array: ArrayLayout, offset: int) -> ArrayFrames:
    """Find the frames in one array. It has the picture's shape, or it holds raw frames after `offset` bytes."""
    format, layout = frame_format.format, frame_format.layout
    shapes = _plane_shapes(frame_format, 0) if len(layout.planes) == 1 else []
    planar = (len(format.components), frame_format.size.height, frame_format.size.width)
    if array.dtype not in (format.dtype, "uint8"):
        remedy = "Convert it, or change in_format."
        if array.dtype.kind == "f" and not format.is_float:
            remedy = 'For floats, make the converter with in_dtype="float32", and in_white if white is not 1.'
        raise UsageError(f"The frame holds {array.dtype}, but {format.title} needs {format.dtype}. {remedy}")
    for axes in (0, 1):
        leading, shape, strides = array.shape[:axes], array.shape[axes:], array.strides[axes:]
        frame_stride = array.strides[0] if leading else 0
        if array.dtype == format.dtype and shape in shapes:
            places = (_place_in_plane(format, part, INPUT, array, axes) for part in format.components)
            return ArrayFrames(tuple(places), leading, len(shape) - 1 if _splits_blocks(format, array) else 0)
        if format.packing and array.dtype == "uint8" and shape == _block_shape(frame_format):  # as OpenCV holds RGB565
            place = Place(INPUT, 0, strides[1], strides[0], frame_stride)
            return ArrayFrames((place,) * len(format.components), leading, 1)
        if array.dtype == format.dtype and shape == planar and format.model == "rgb" and format.has_channels:
            return ArrayFrames(_places_in_tensor(format, INPUT, (*strides[1:], strides[0]), frame_stride), leading)
        if _is_flat(frame_format, shape, array.dtype.itemsize, offset):
            return ArrayFrames(places_of(frame_format, INPUT, offset, frame_stride), leading, len(shape))

    length = array.shape[0] * array.dtype.itemsize - offset if len(array.shape) == 1 else 0
    if length > 0 and length % layout.frame_bytes:
        raise UsageError(length_mismatch_text("The buffer", length, frame_format))
    forms = [f"{offset + layout.frame_bytes:,} flat bytes", *(f"{shape} {format.dtype}" for shape in shapes[:1])]
    forms += [] if format.packing else ["a tuple of planes"]
    raise UsageError(
        f"The frame is {array.shape} {array.dtype}. For {frame_format.size} {format.title}, give "
        f"{listed(forms)}, with or without a batch axis in front."
    )


def find_planes(frame_format: FrameFormat, planes: Sequence[ArrayLayout]) -> ArrayFrames:
    """Find the frames in one array for each plane. The planes are in the order that they have in memory."""
    format, count = frame_format.format, len(frame_format.layout.planes)
    if len(planes) != count:
        raise UsageError(
            f"{format.name} has {counted(count, 'plane')}, but the tuple holds {len(planes)}. "
            "Stack separate channels, or a batch of frames, in one array."
        )
    if _splits_blocks(format, planes[0]):
        raise UsageError(f"{format.name} is packed into one plane. Give that array by itself, without a tuple.")
    leading = () if planes[0].shape in _plane_shapes(frame_format, 0) else planes[0].shape[:1]
    for number, plane in enumerate(planes):
        shapes = [leading + shape for shape in _plane_shapes(frame_format, number)]
        if plane.shape not in shapes or plane.dtype != format.dtype:
            expected = listed(map(str, shapes if number else _plane_shapes(frame_format, 0)))
            raise UsageError(
                f"Plane {number} is {plane.shape} {plane.dtype}, but for {frame_format.size} {format.title} it must be "
                f"{expected} {format.dtype}. Slice off any padding, which copies nothing. For flat buffers, give "
                "row_strides."
            )
    axes = len(leading)
    places = (_place_in_plane(format, part, INPUT + part.plane, planes[part.plane], axes) for part in format.components)
    return ArrayFrames(tuple(places), leading)


def find_flat_planes(
    frame_format: FrameFormat, planes: Sequence[ArrayLayout], row_strides: Shape, pixel_strides: Shape
) -> ArrayFrames:
    """Find a frame in a flat buffer for each plane, as Android's YUV_420_888 has. A buffer may end at its last sample.

    The strides are in bytes. They are checked here, because nothing else keeps a GPU inside the buffers.
    """
    format, count = frame_format.format, len(frame_format.format.components)
    if len(frame_format.layout.planes) != count or format.dtype != "uint8" or format.packing:
        raise UsageError(f"row_strides is for 8-bit planar formats, not {format.title}. For YUV_420_888, use i420.")
    if not len(planes) == len(row_strides) == len(pixel_strides) == count:
        raise UsageError(f"{format.name} has {counted(count, 'plane')}. Give a buffer and its strides for each one.")
    places = []
    for part in format.components:
        plane, row, pixel = planes[part.plane], row_strides[part.plane], pixel_strides[part.plane]
        columns, rows = format.samples(part, frame_format.size)
        row_bytes = (columns - 1) * pixel + 1
        if pixel < 1 or row < row_bytes:
            raise UsageError(
                f"Plane {part.plane} has {counted(columns, 'sample')} in a row, which a row stride of {row} and a "
                f"pixel stride of {pixel} do not hold. Give both in bytes."
            )
        length = (rows - 1) * row + row_bytes
        if len(plane.shape) != 1 or plane.dtype.itemsize != 1 or plane.shape[0] < length:
            raise UsageError(
                f"Plane {part.plane} is {plane.shape} {plane.dtype}, but with these strides it must be at least "
                f"{length:,} flat bytes. Check the strides and in_size."
            )
        places.append(Place(INPUT + part.plane, 0, pixel * plane.strides[0], row * plane.strides[0]))
    return ArrayFrames(tuple(places), ())


def lacks_last_byte(frame_format: FrameFormat, array: ArrayLayout, offset: int) -> bool:
    """Return whether an array holds flat NV12 or NV21 frames, each of which lacks its last chroma byte."""
    length = short_frame_bytes(frame_format)
    return bool(length and array.dtype == "uint8" and len(array.shape) in (1, 2) and array.shape[-1] - offset == length)


def result_places(plan: FramePlan, result: ArrayLayout, leading: Shape) -> tuple[Place, ...]:
    """Return the places in an array that has the shape of the plan's result. A flat array must have no gaps."""
    format, strides = plan.spec.result.format, result.strides[-3:]
    frame_stride = result.strides[0] if leading else 0
    if format.model == "yuv":
        return places_of(plan.spec.result, RESULT, 0, frame_stride)
    strides = (*strides[1:], strides[0]) if format.tensor_layout == "chw" else strides
    return _places_in_tensor(format, RESULT, strides, frame_stride)


def component_at(arrays: Sequence[Array], place: Place, source: FrameFormat, part: Component, frame: int) -> Array:
    """Return a view of one component of one frame in host arrays, or of its blocks if the format is packed.

    The arrays must outlive the view.
    """
    columns, rows = source.format.samples(part, source.size)
    address = views.address_of(arrays[place.array - INPUT]) + place.offset + frame * place.frame
    if source.format.packing:
        return views.view_at(address, _block_shape(source), (place.row, place.column, 1), "uint8")
    return views.view_at(address, (rows, columns), (place.row, place.column), source.format.dtype)


def _block_shape(frame_format: FrameFormat) -> Shape:
    """Return the shape of a packed frame as rows, blocks and bytes."""
    (plane,), block_bytes = frame_format.layout.planes, frame_format.format.components[0].step
    return plane.rows, plane.row_bytes // block_bytes, block_bytes


def _splits_blocks(format: PixelFormat, array: ArrayLayout) -> bool:
    """Return whether a block takes several elements of an array. The kernels need those to be adjacent."""
    return bool(format.packing and format.packing.bytes > array.dtype.itemsize)


def _plane_shapes(frame_format: FrameFormat, number: int) -> list[Shape]:
    """Return the shapes that a plane may have, with the usual one first.

    One has an axis for the channels, such as U and V. The other is plain rows of samples.
    """
    format, plane = frame_format.format, frame_format.layout.planes[number]
    samples = plane.row_bytes // format.sample_bytes
    channels = min(part.step for part in format.components if part.plane == number) // format.sample_bytes
    shapes: list[Shape] = [(plane.rows, samples // channels, channels), (plane.rows, samples)]
    return shapes if channels > 1 else shapes[::-1]


def _is_flat(frame_format: FrameFormat, shape: Shape, itemsize: int, offset: int) -> bool:
    """Return whether a shape holds a frame's bytes in one row, or in rows as long as luma's, as OpenCV holds YUV."""
    layout = frame_format.layout
    if len(shape) == 2 and shape[1] * itemsize == layout.planes[0].stride:
        shape = (shape[0] * shape[1],)
    return len(shape) == 1 and layout.extent <= shape[0] * itemsize - offset <= layout.frame_bytes


def _place_in_plane(format: PixelFormat, part: Component, number: int, plane: ArrayLayout, leading_axes: int) -> Place:
    """Return the place of a component in array `number` of a run, which has one of the `_plane_shapes`."""
    shape, strides = plane.shape[leading_axes:], plane.strides[leading_axes:]
    channels, channel_stride = (shape[2], strides[2]) if len(shape) == 3 else (1, 0)
    column, channel = divmod(part.offset // format.sample_bytes, channels)
    offset, columns = column * strides[1] + channel * channel_stride, part.step // format.sample_bytes // channels
    return Place(number, offset, columns * strides[1], strides[0], plane.strides[0] if leading_axes else 0)


def _places_in_tensor(format: PixelFormat, number: int, strides: Shape, frame_stride: int) -> tuple[Place, ...]:
    """Return the places in array `number` of a run. `strides` are those of a row, a column and a channel."""
    row, column, channel = strides
    parts = (*format.components, *format.padding)
    order = sorted(parts, key=lambda part: (part.plane, part.offset))
    return tuple(Place(number, order.index(part) * channel, column, row, frame_stride) for part in parts)
