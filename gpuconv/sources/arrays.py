"""Interprets the shape and the data type of a NumPy array as frames."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import InputError, UsageError
from gpuconv.model.formats import MAX_CHANNELS, SAMPLE_BYTES, PixelFormat, number_format, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size, check_limits
from gpuconv.model.text import counted

_PICTURE_CHANNELS = (1, 3, 4)
# A last axis is surely channels if both axes before it are this many times as long.
_SURELY_CHANNELS = 4
# Otherwise it probably is, if it has at most this length, and the two before it have at most this aspect ratio.
_USUAL_CHANNELS, _USUAL_ASPECT = 128, 2.5
_KEEP_AS_NUMBERS = "To keep it as numbers, write a .npy array with --format source, and no option that needs colours."


class ArrayShape(NamedTuple):
    """What the axes of an array mean."""

    frames: int
    size: Size
    channels: int
    layout: str  # "hwc" or "chw"
    is_guess: bool = False


def is_picture(shape: ArrayShape, dtype: np.dtype[Any]) -> bool:
    """Return whether an array can be read as grey, RGB or RGBA."""
    return shape.channels in _PICTURE_CHANNELS and (dtype.kind in "fb" or dtype.name in ("uint8", "uint16"))


def describe_array(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    in_format: PixelFormat | None = None,
    white: float | None = None,
    layout: str | None = None,
) -> tuple[FrameFormat, int]:
    """Return the format of an array's pictures, and their number. `in_format` gives the channels' order and depth."""
    if dtype.kind not in "fb" and dtype.name not in ("uint8", "uint16"):
        remedy = _KEEP_AS_NUMBERS if dtype.kind in "iu" else "Save it as integers or floats."
        raise InputError(f"{name} holds {dtype}, which has no value for white. {remedy}")
    if white and dtype.kind != "f":
        raise UsageError(f"--in-white applies only to float input, but {name} holds {dtype}. Leave it out.")
    axes = interpret_shape(name, shape, in_format, layout)
    if not is_picture(axes, dtype):
        raise InputError(
            f"{name} has the shape {shape}, which is not the shape of a picture, because it has {axes.channels} "
            f"channels. {_KEEP_AS_NUMBERS}" + (" For grey frames, add --in-format gray." if len(shape) == 3 else "")
        )
    plain = plain_format(axes.channels, 16 if dtype.name == "uint16" else 8)
    if in_format and in_format.dtype != plain.dtype:
        raise UsageError(f"{name} holds {dtype}, which does not suit --in-format {in_format.name}. Try {plain.name}.")
    format = (in_format or plain).as_tensor("float32" if dtype.kind == "f" else None, axes.layout)
    return FrameFormat.packed(format, axes.size, float_white=white or 1.0, decoded=True), axes.frames


def describe_numbers(name: str, shape: ArrayShape, dtype: np.dtype[Any]) -> FrameFormat:
    """Return the format of an array's frames as plain numbers. Booleans become 0 and 1."""
    sample_type = "uint8" if dtype.kind == "b" else dtype.name
    if sample_type not in SAMPLE_BYTES:
        raise InputError(f"{name} holds {dtype}, which gpuconv cannot read. Save it as integers or floats.")
    if shape.channels > MAX_CHANNELS:
        raise InputError(f"{name} has {shape.channels:,} channels, past the limit of {MAX_CHANNELS:,}. Split it.")
    return FrameFormat.packed(number_format(sample_type, shape.channels, shape.layout), shape.size, decoded=True)


def interpret_shape(
    name: str,
    shape: tuple[int, ...],
    in_format: PixelFormat | None,
    layout: str | None,
    *,
    expects_channels: bool = False,
) -> ArrayShape:
    """Say what an array's axes mean. `layout` is the value of --in-layout.

    Three axes may be grey frames, or one frame with many channels. Unless `expects_channels` is set, they are frames
    wherever that is plausible.
    """
    axes = _with_layout(shape, layout) if layout else _by_shape(name, shape, in_format, expects_channels)
    if not axes or (in_format and axes.channels != len(in_format.components)):
        wanted = f", with the {counted(len(in_format.components), 'channel')} of {in_format.name}" if in_format else ""
        raise InputError(
            f"{name} has the shape {shape}, which is not the shape of a picture. "
            f"Save it as ([frames,] height, width, channels) or ([frames,] channels, height, width){wanted}."
        )
    if 0 in shape:
        raise InputError(f"{name} has the shape {shape}, so it has no pixels. Check the program that wrote it.")
    check_limits(axes.size, name, InputError)
    return axes


def _with_layout(shape: tuple[int, ...], layout: str) -> ArrayShape | None:
    if len(shape) == 2:
        return ArrayShape(1, Size(shape[1], shape[0]), 1, "hwc")
    if len(shape) not in (3, 4):
        return None
    sides = dict(zip(layout, shape[-3:], strict=True))
    return ArrayShape(shape[0] if len(shape) == 4 else 1, Size(sides["w"], sides["h"]), sides["c"], layout)


def _by_shape(
    name: str, shape: tuple[int, ...], in_format: PixelFormat | None, expects_channels: bool
) -> ArrayShape | None:
    known = (len(in_format.components),) if in_format else _PICTURE_CHANNELS
    if len(shape) not in (3, 4) or shape[-1] in known:
        return _with_layout(shape, "hwc")
    first, middle, last = shape[-3:]
    if len(shape) == 3 and first in (3, 4) and not in_format:
        raise UsageError(
            f"{name} has the shape {shape}, which may be one colour picture or {first} grey ones. "
            f"Choose with --in-format {plain_format(first, 8).name} or --in-format gray, or give --in-layout."
        )
    frames = ArrayShape(first, Size(last, middle), 1, "hwc")
    if first in known or in_format:
        return frames if len(shape) == 3 and 1 in known else _with_layout(shape, "chw")
    if _SURELY_CHANNELS * last <= min(first, middle) or last == 2:
        return _with_layout(shape, "hwc")
    if len(shape) == 3 and not expects_channels:
        return frames
    is_picture_shaped = max(first, middle) <= _USUAL_ASPECT * min(first, middle)
    if is_picture_shaped and middle != last <= _USUAL_CHANNELS:
        guess = _with_layout(shape, "hwc")
    else:
        guess = frames if len(shape) == 3 else _with_layout(shape, "hwc" if last < first else "chw")
    return guess and guess._replace(is_guess=True)


def pack_array(frame: NDArray[Any], format: PixelFormat, buffer: memoryview) -> None:
    """Copy one frame, of any memory order and data type, into `buffer`, as samples of `format`."""
    packed = np.frombuffer(buffer, format.dtype).reshape(frame.shape)
    is_white_or_black = frame.dtype.kind == "b" and not format.is_numbers
    with np.errstate(over="ignore", invalid="ignore"):
        np.copyto(packed, frame * np.uint8(255) if is_white_or_black else frame, casting="same_kind")
