"""Checks the arrays and the times that a program gives to a `Writer`."""

import math
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda import interop
from gpuconv.backends.views import host_array
from gpuconv.errors import InputError, UsageError
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import SIZE_LIMITS
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.sources.arrays import describe_array
from gpuconv.sources.pushed import TIME_BASE, PushedFrame

_NAME = "The frame"


class FrameChecker:
    """Accepts frames that are like the first one. A frame that it refuses changes nothing."""

    frame_format: FrameFormat  # This is set by the first frame.

    def __init__(self, options: Options) -> None:
        self._options = options
        self._first: tuple[tuple[int, ...], np.dtype[Any]] | None = None
        self._time: Fraction | None = None

    def check(self, frame: object, time: object) -> PushedFrame:
        """Return the frame in host memory, with its time in seconds. Raise UsageError if either is wrong."""
        seconds = self._seconds(time)
        array = _on_host(frame)
        if not self._first:
            self.frame_format = _describe(array, self._options)
        elif (array.shape, array.dtype) != self._first:
            raise UsageError(
                f"The frame is {array.shape} {array.dtype}, but the first frame was {self._first[0]} {self._first[1]}. "
                "All frames of a writer must have the same shape and type, so resize or convert this one first."
            )
        self._first, self._time = (array.shape, array.dtype), seconds
        return PushedFrame(array.reshape(-1) if self.frame_format.format.model == "yuv" else array, seconds)

    def _seconds(self, time: Any) -> Fraction | None:
        if self._first and (time is None) != (self._time is None):
            had = "had no time" if self._time is None else "had a time"
            raise UsageError(f"The first frame {had}. Give time= with every frame, or with none.")
        if time is None:
            return None
        try:
            number = time.total_seconds() if isinstance(time, timedelta) else float(time)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if isinstance(time, bool | str) or not 0 <= number < math.inf:
            raise UsageError(f"time takes seconds from 0 on, as a number or a timedelta, not {time!r}.")
        seconds = time if isinstance(time, Fraction) else Fraction(number)
        if self._time is not None and seconds < self._time + TIME_BASE:
            raise UsageError(
                f"The time {number:.6f} s is not after that of the frame before, {float(self._time):.6f} s. "
                "Write the frames in the order in which they are shown, each with a later time."
            )
        return seconds


def _on_host(frame: object) -> NDArray[Any]:
    """Return the array itself if it is in host memory. Otherwise download it, once its owner's work on it is done."""
    if (card := interop.card_of(frame, _NAME)) is None:
        return host_array(frame, _NAME)
    gpu = open_cuda(card).gpu
    with gpu.current():
        return np.asarray(interop.borrow(gpu, frame, _NAME)[0].get())


def _describe(array: NDArray[Any], options: Options) -> FrameFormat:
    """Return the format of a picture, which its shape describes, or of a raw frame, which the options describe."""
    if array.ndim == 1 or (options.in_format and options.in_format.model == "yuv"):
        return _describe_raw(array, options)
    raw_options = (name for name in options.given_in("Raw input") if name not in ("in_format", "in_white"))
    options.refuse(raw_options, "describes a flat buffer, but the frame has a shape that describes it. Leave it out.")
    shape = (*array.shape, 1) if array.ndim == 2 else array.shape
    try:
        frame_format, _ = describe_array(_NAME, (1, *shape), array.dtype, options.in_format, options.in_white)
    except InputError:
        channels = f"the channels of {options.in_format.name}" if options.in_format else "1, 3 or 4 channels"
        raise UsageError(
            f"The frame is {array.shape} {array.dtype}. Give one picture of uint8, uint16 or floats, with the shape "
            f"(height, width), (height, width, channels) or (channels, height, width). It must have {channels}, and "
            f"at most {SIZE_LIMITS}."
        ) from None
    return replace(frame_format, still=array.dtype.name == "uint16")  # An image output keeps the 16 bits of a still.


def _describe_raw(array: NDArray[Any], options: Options) -> FrameFormat:
    if not (options.in_format and options.in_size):
        raise UsageError(f"The shape {array.shape} does not describe the frame. Give the writer in_format and in_size.")
    options.refuse(["in_offset"], "applies to files. Leave it out, and slice the array.")
    frame_format = raw_frame_format(options.in_format, options.in_size, options)
    format, layout = frame_format.format, frame_format.layout
    if array.dtype not in (format.dtype, "uint8") or not layout.extent <= array.nbytes <= layout.frame_bytes:
        raise UsageError(
            f"The frame has {array.nbytes:,} bytes of {array.dtype}, but {frame_format.size} {format.title} takes "
            f"{layout.frame_bytes:,} bytes of {format.dtype}."
        )
    return frame_format
