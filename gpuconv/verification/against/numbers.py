"""Reads the frames of an output under test as plain numbers. Their layout is never guessed, as a picture's is."""

import math
from collections.abc import Iterator

import numpy as np

from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat
from gpuconv.sources.base import Source
from gpuconv.verification.against.headerless import NoFrameError
from gpuconv.verification.against.stored_array import StoredArray
from gpuconv.verification.results import Cause


def _mismatch(name: str, found: str, expected: FrameFormat) -> NoFrameError:
    message = f"{name} holds {found}, but each frame should be {expected.shape} {expected.format.dtype}."
    return NoFrameError(Cause("format", message, "Write that, or give verify the options that the file was made with."))


def frames_of_array(
    name: str, array: StoredArray, expected: FrameFormat, *, is_raw: bool
) -> tuple[int, Iterator[Bytes]]:
    """Return the number of frames in a raw file or an array, and the frames. Axes of length 1 are ignored."""
    samples, frame_bytes = math.prod(expected.shape), expected.layout.frame_bytes
    if is_raw:
        if array.size % frame_bytes:
            raise _mismatch(name, f"{array.size:,} bytes", expected)
        samples = frame_bytes
    else:
        axes, wanted = ([side for side in shape if side != 1] for shape in (array.shape, expected.shape))
        if array.stored_dtype.name != expected.format.dtype or wanted not in (axes, axes[1:]):
            raise _mismatch(name, f"{array.shape} {array.stored_dtype.name}", expected)
    frames = (array.read_samples(start, start + samples) for start in range(0, array.size, samples))
    return array.size // samples, (frame.astype(frame.dtype.name).view(np.uint8) for frame in frames)


def frame_of_image(name: str, source: Source, actual: FrameFormat, expected: FrameFormat) -> Bytes:
    """Return the indices of the image that `source` has just described."""
    format = actual.stored or actual.format
    if (actual.size, format.dtype, len(format.components)) != (expected.size, expected.format.dtype, 1):
        raise _mismatch(name, f"{actual.size} {format.title}", expected)
    data = np.empty(expected.layout.frame_bytes, np.uint8)
    source.read_numbers(data.data, format)
    return data
