"""Reads NumPy's `.npy` files, one frame at a time."""

import io
import math
import os
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from gpuconv.errors import InputError, UsageError
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Size
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.planning.numbers import describes_a_picture
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.sources.arrays import ArrayShape, describe_array, describe_numbers, interpret_shape, is_picture, pack_array
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.guarded_file import is_unchanged
from gpuconv.sources.raw import RawSource


class NpyHeader(NamedTuple):
    """What the header of a `.npy` file says about its array."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def read_npy_header(name: str, file: io.FileIO) -> NpyHeader:
    """Read the header, and leave the file's position at the first sample."""
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        header = NpyHeader(*read_header(file))
        if min(header.shape, default=0) < 0:
            raise ValueError(f"its shape is {header.shape}")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"{name} is a damaged NumPy file ({error}). Save it again.") from error
    return header


def open_npy(name: str, file: io.FileIO, options: Options, warn: Warn, output_kind: str) -> Source:
    """Return the source for a `.npy` file. `output_kind` is the kind of the output's type."""
    header, format = read_npy_header(name, file), options.in_format
    if not format or format.has_channels:
        return _ArraySource(name, file, header, options, warn, output_kind)

    # An array's axes are not the channels of these formats, so the array is only a wrapper around raw frames.
    if header.dtype != format.dtype or header.fortran_order:
        raise InputError(f"{name} holds {header.dtype}, but {format.name} needs {format.dtype} in C order.")
    if not (size := options.in_size or _size_from_shape(header.shape, format)):
        raise UsageError(f"The shape of {name} does not give the size of {format.name} frames. Add --in-size WxH.")
    return RawSource(name, file, raw_frame_format(format, size, options), options, warn)


def _size_from_shape(shape: tuple[int, ...], format: PixelFormat) -> Size | None:
    """Return the size of frames whose array has an element, or a last axis, for each pixel. Otherwise return None."""
    if format.model == "yuv" or (format.packing and format.packing.pixels > 1):
        return None
    channels = format.shape(Size(1, 1))[-1]
    if channels > 1 and shape[-1:] != (channels,):
        return None
    axes = shape[:-1] if len(shape) > 2 and shape[-1] == channels else shape
    return Size(axes[-1], axes[-2]) if len(axes) in (2, 3) and min(axes) > 0 else None


def _shape_as_numbers(name: str, header: NpyHeader, options: Options, output_kind: str) -> ArrayShape | None:
    """Return the array's axes if it is to be read as plain numbers, and None if it is to be read as pictures."""
    asked, in_format = bool(options.format and options.format.is_numbers), options.in_format
    has_colours = in_format and not (in_format.model == "gray" and in_format.depth in (8, 16))
    if output_kind not in ("array", "raw") or describes_a_picture(options) or (has_colours and not asked):
        return None
    expects_channels = (asked or output_kind == "array") and not options.given_in("Selection", "Input time")
    shape = interpret_shape(name, header.shape, in_format, options.in_layout, expects_channels=expects_channels)
    return shape if asked or not is_picture(shape, header.dtype) else None


class _ArraySource(RawSource):
    """An array of frames, which its shape describes. They are grey or RGB pictures, or plain numbers."""

    kind = "array"

    def __init__(
        self, name: str, file: io.FileIO, header: NpyHeader, options: Options, warn: Warn, output_kind: str
    ) -> None:
        shape, fortran_order, dtype = self._header = header
        self._numbers = numbers = _shape_as_numbers(name, header, options, output_kind)
        if numbers:
            frame_format, self._frames = describe_numbers(name, numbers, dtype), numbers.frames
        else:
            described = options.in_format, options.in_white, options.in_layout
            frame_format, self._frames = describe_array(name, shape, dtype, *described)
        options.refuse(
            (
                option
                for option in options.given_in("Raw input")
                if option not in ("in_format", "in_white", "in_layout")
            ),
            f"describes raw frames, but {name} has a header that describes its frames. Leave it out.",
        )
        if fortran_order and self._frames > 1:
            raise InputError(
                f"{name} is in Fortran order, which interleaves its frames. Save numpy.ascontiguousarray(array)."
            )
        super().__init__(name, file, frame_format, options, warn, math.prod(shape) // self._frames * dtype.itemsize)

    def decoder_notes(self) -> list[str]:
        if not (self._numbers and self._numbers.is_guess):
            return []
        frames, size, channels, *_ = self._numbers
        for_frames = ", or --in-format gray for frames" if len(self._header.shape) == 3 else ""
        return [
            f"The shape {self._header.shape} is read as {counted(frames, 'frame')} of {size} with "
            f"{counted(channels, 'channel')}. If that is wrong, give --in-layout hwc or chw{for_frames}."
        ]

    def read_into(self, buffer: memoryview) -> bool:
        return self.read_numbers(buffer, self._frame_format.format)

    def read_numbers(self, buffer: memoryview, format: PixelFormat) -> bool:
        shape, fortran_order, dtype = self._header
        if dtype == format.dtype and not fortran_order:
            return self._read_stored(buffer)
        stored = np.empty(self._stored_bytes, np.uint8)
        if not self._read_stored(stored.data):
            return False
        samples = stored.view(dtype)
        pack_array(samples.reshape(shape, order="F") if fortran_order else samples, format, buffer)
        return True

    def _read_stored(self, buffer: memoryview) -> bool:
        """Read a frame as it is stored, and check that the file has not changed.

        `numpy.save` overwrites a file in place, so the remaining frames could otherwise come from another array.
        """
        if not super().read_into(buffer):
            return False
        if not is_unchanged(self.identity, os.fstat(self._stream.file.fileno())):
            self.damaged(f"{self.name} is damaged: it was changed while it was being read.")
            return False
        return True

    def _frames_in(self, length: int) -> int:
        expected_length = self._frames * self._stored_bytes
        if length < expected_length:
            message = (
                f"{self.name} is cut short: its shape {self._header.shape} needs {expected_length:,} bytes, "
                f"but it holds {length:,}."
            )
            if length < self._stored_bytes:
                raise InputError(f"{message} Save it again.")
            self.damaged(message)
        elif length > expected_length:
            self.warn(f"{self.name} has more bytes after the end of its array. Only the first array in it is read.")
        return min(length // self._stored_bytes, self._frames)
