"""Interprets the shape and the data type of a NumPy array as frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import InputError, UsageError
from gpuconv.model.formats import PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size, check_limits
from gpuconv.model.text import counted


def describe_array(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    in_format: PixelFormat | None = None,
    white: float | None = None,
) -> tuple[FrameFormat, int]:
    """Return the format of an array's frames, and their number. `in_format` gives the channels' order and depth."""
    if dtype.kind not in "fb" and dtype.name not in ("uint8", "uint16"):
        raise InputError(f"{name} holds {dtype}, which has no value for white. Save it as uint8, uint16 or floats.")
    if white and dtype.kind != "f":
        raise UsageError(f"--in-white applies only to float input, but {name} holds {dtype}. Leave it out.")
    frames, size, channels, layout = _interpret_shape(name, shape, in_format)
    if not frames * size.pixels:
        raise InputError(f"{name} has the shape {shape}, so it has no pixels. Check the program that wrote it.")
    check_limits(size, name, InputError)

    plain = plain_format(channels, 16 if dtype.name == "uint16" else 8)
    if in_format and in_format.dtype != plain.dtype:
        raise UsageError(f"{name} holds {dtype}, which does not suit --in-format {in_format.name}. Try {plain.name}.")
    format = (in_format or plain).as_tensor("float32" if dtype.kind == "f" else None, layout)
    return FrameFormat.packed(format, size, float_white=white or 1.0, decoded=True), frames


def _interpret_shape(name: str, shape: tuple[int, ...], in_format: PixelFormat | None) -> tuple[int, Size, int, str]:
    """Return the number of frames, their size, the number of channels, and the layout ("hwc" or "chw")."""
    allowed_channels = (len(in_format.components),) if in_format else (1, 3, 4)
    match shape:
        case (height, width) if 1 in allowed_channels:
            return 1, Size(width, height), 1, "hwc"
        case (height, width, channels) if channels in allowed_channels:
            return 1, Size(width, height), channels, "hwc"
        case (3 | 4 as first, _, _) if not in_format:
            raise UsageError(
                f"{name} has the shape {shape}, which may be one colour picture or {first} grey ones. "
                f"Choose with --in-format {plain_format(first, 8).name} or --in-format gray."
            )
        case (frames, height, width) if 1 in allowed_channels:
            return frames, Size(width, height), 1, "hwc"
        case (channels, height, width) if channels in allowed_channels:
            return 1, Size(width, height), channels, "chw"
        case (frames, height, width, channels) if channels in allowed_channels:
            return frames, Size(width, height), channels, "hwc"
        case (frames, channels, height, width) if channels in allowed_channels:
            return frames, Size(width, height), channels, "chw"
    wanted = f"the {counted(allowed_channels[0], 'channel')} of {in_format.name}" if in_format else "1, 3 or 4 channels"
    raise InputError(
        f"{name} has the shape {shape}, which is not the shape of a picture. "
        f"Save it as ([frames,] height, width, channels) or ([frames,] channels, height, width), with {wanted}."
    )


def pack_array(frame: NDArray[Any], frame_format: FrameFormat, buffer: memoryview) -> None:
    """Copy one frame, of any memory order and data type, into `buffer`, in the form that `frame_format` describes."""
    packed = np.frombuffer(buffer, frame_format.format.dtype).reshape(frame.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        np.copyto(packed, frame * np.uint8(255) if frame.dtype.kind == "b" else frame, casting="same_kind")
