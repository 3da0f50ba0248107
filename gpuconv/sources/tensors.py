"""What an array's shape and type say of the pictures in it."""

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
    named: PixelFormat | None = None,
    white: float | None = None,
) -> tuple[FrameFormat, int]:
    """Each frame's picture, and how many there are. `named` gives the channels' order and depth."""
    if dtype.kind not in "fb" and dtype.name not in ("uint8", "uint16"):
        raise InputError(f"{name} holds {dtype}, which has no value for white. Save it as uint8, uint16 or floats.")
    if white and dtype.kind != "f":
        raise UsageError(f"--in-white is the white of float input, and {name} holds {dtype}. Leave it out.")
    frames, size, channels, layout = _axes(name, shape, named)
    if not frames * size.pixels:
        raise InputError(f"{name} has the shape {shape}, and so no pixels. Check what wrote it.")
    check_limits(size, name, InputError)

    plain = plain_format(channels, 16 if dtype.name == "uint16" else 8)
    if named and named.dtype != plain.dtype:
        raise UsageError(f"{name} holds {dtype}, which does not suit --in-format {named.name}. Try {plain.name}.")
    format = (named or plain).as_tensor("float32" if dtype.kind == "f" else None, layout)
    return FrameFormat.packed(format, size, float_white=white or 1.0, decoded=True), frames


def _axes(name: str, shape: tuple[int, ...], named: PixelFormat | None) -> tuple[int, Size, int, str]:
    """Frames, size, channels and layout."""
    counts = (len(named.components),) if named else (1, 3, 4)
    match shape:
        case (height, width) if 1 in counts:
            return 1, Size(width, height), 1, "hwc"
        case (height, width, channels) if channels in counts:
            return 1, Size(width, height), channels, "hwc"
        case (3 | 4 as first, _, _) if not named:
            raise UsageError(
                f"{name} has the shape {shape}, which may be one colour picture or {first} grey ones. "
                f"Choose with --in-format {plain_format(first, 8).name} or --in-format gray."
            )
        case (frames, height, width) if 1 in counts:
            return frames, Size(width, height), 1, "hwc"
        case (channels, height, width) if channels in counts:
            return 1, Size(width, height), channels, "chw"
        case (frames, height, width, channels) if channels in counts:
            return frames, Size(width, height), channels, "hwc"
        case (frames, channels, height, width) if channels in counts:
            return frames, Size(width, height), channels, "chw"
    wanted = f"the {counted(counts[0], 'channel')} of {named.name}" if named else "1, 3 or 4 channels"
    raise InputError(
        f"{name} has the shape {shape}, which is no picture. "
        f"Save it as ([frames,] height, width, channels) or ([frames,] channels, height, width), with {wanted}."
    )


def pack_array(frame: NDArray[Any], frame_format: FrameFormat, buffer: memoryview) -> None:
    """Copy one frame, in any order and type, into the bytes that `frame_format` describes."""
    packed = np.frombuffer(buffer, frame_format.format.dtype).reshape(frame.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        np.copyto(packed, frame * np.uint8(255) if frame.dtype.kind == "b" else frame, casting="same_kind")
