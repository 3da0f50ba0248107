"""Looks at the values of an input's frames, to find those that the conversion would destroy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference.samples import values_of
from gpuconv.errors import InputError
from gpuconv.model.formats import FLOAT16_MAX
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.spec import Spec
from gpuconv.sources.base import Source

# Floats may exceed white a little. A sample above this multiple of white suggests that white has another value.
_MAX_OVERSHOOT = 4
_SMALLEST_FLOAT16 = 2.0**-24
# In a map of classes, at least this share of the pixels equal their neighbour. A dark photo has noise instead.
_FLAT_SHARE = 0.9
_FEW_VALUES = 32


def _colour_planes(frame_format: FrameFormat, frame: memoryview) -> Iterator[NDArray[Any]]:
    samples, format = np.frombuffer(frame, np.uint8), frame_format.format
    return (values_of(samples, frame_format, part) for part in format.components[: -1 if format.has_alpha else None])


def _largest(frame_format: FrameFormat, frame: memoryview) -> float:
    return max(float(plane.max(initial=0, where=np.isfinite(plane))) for plane in _colour_planes(frame_format, frame))


def peak_far_above_white(frame_format: FrameFormat, frame: memoryview) -> float | None:
    """Return the largest sample of a float frame, if it is so large that white probably has another value."""
    peak = _largest(frame_format, frame) if frame_format.format.is_float else 0
    return peak if peak > _MAX_OVERSHOOT * frame_format.white else None


def check_values(source: Source, frame: memoryview, spec: Spec) -> bool:
    """Warn of values that the result cannot hold, and refuse numbers that would all become zero.

    Return whether the frame settles the question. A frame of zeros does not, so the next one must be checked too.
    """
    stored, result = spec.source.stored or spec.source.format, spec.result.format
    if not spec.clamps:
        if result.dtype == "float16" != stored.dtype:
            gain = 1 if result.is_numbers else spec.result.white / spec.source.white / min(map(abs, spec.std))
            if (peak := gain * _largest(spec.source, frame)) > FLOAT16_MAX:
                source.warn(
                    f"The values of {source.name} reach {peak:g}, but those above {FLOAT16_MAX:,} are infinite in "
                    "float16. Use --dtype float32."
                )
        if stored.is_float or result.is_numbers:
            return True
    if not stored.is_float:
        return _check_survival(source, frame, spec)
    if not spec.spaces.source.space.is_linear and (far_above := peak_far_above_white(spec.source, frame)):
        source.warn(
            f"The floats of {source.name} reach {far_above:g}, but white is {spec.source.white:g}, so they are "
            "clipped. If their range is 0 to 255, add --in-white 255. To keep them, write a .npy with --format source."
        )
    return True


def _check_survival(source: Source, frame: memoryview, spec: Spec) -> bool:
    """Refuse integers that are so far below their type's white that the result would be all zeros."""
    stored, result = spec.source.stored or spec.source.format, spec.result
    may_be_classes = spec.source.format.model == "gray" and (spec.source.still or source.kind == "array")
    if result.format.dtype == "float32" or not (stored.depth > 16 or may_be_classes):
        return True
    if not (peak := _largest(spec.source, frame) / spec.source.white):
        return False
    if peak * result.white > (_SMALLEST_FLOAT16 if result.format.is_float else 1) / 2:
        return True
    planes = _colour_planes(spec.source, frame)
    if stored.depth > 16 or _looks_like_classes(next(planes), is_alone=source.total == 1):
        raise InputError(
            f"{source.name} holds {stored.depth}-bit numbers of at most {round(peak * (2**stored.depth - 1)):,}. As a "
            f"picture in {result.format.title}, they would all become 0. To keep them, write a .npy array with "
            "--format source."
        )
    return True


def _looks_like_classes(plane: NDArray[Any], *, is_alone: bool) -> bool:
    """Tell a map of classes from a dark picture. One of several frames must be flat, because a video may start dark."""
    if (values := len(np.unique(plane))) < 2:
        return False
    is_flat = np.count_nonzero(plane[:, 1:] == plane[:, :-1]) >= _FLAT_SHARE * plane[:, 1:].size
    return bool(is_flat) or (is_alone and values <= _FEW_VALUES)
