"""Judges the error that remains after some faults are allowed for. They are named only if it has no structure."""

import math

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.geometry import Box
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.grids import cropped
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.settings import StorageFaults

_ROUNDING_SLACK = 0.1  # In 8-bit steps. Fitted coefficients are not known exactly.
# Fixed-point arithmetic adds up to so many 8-bit steps to the error of rounding. libyuv does, in saturated blue.
_FIXED_POINT_ERROR = 2.1
# The share of the samples that may be further off. It is larger after resampling, as many converters clamp before that.
_MAX_OUTLIERS = {False: 0.002, True: 0.01}
_MAX_CORRELATION = 0.08
MAX_NOISE = 12.0  # Above this RMS, in 8-bit steps, noise can hide too much.
_BLOCK = 16  # Lossy compression keeps the mean of a block of so many samples a side nearly right.
_MAX_BLOCK_ERROR = 2.0


def leaves_only(remainder: str, frame: TestFrame, storage: StorageFaults, errors: list[Values], box: Box) -> bool:
    """Return whether all the error in the box is of one kind: "rounding", "fixed point", "noise" or "compression"."""
    actuals = cropped(frame, [frame.actual(index, storage) for index in range(len(errors))], box)
    has_content = max(plane.std() for plane in frame.exact) < 1  # A flat picture cannot show more.
    for index, (plane, actual) in enumerate(zip(cropped(frame, errors, box), actuals, strict=True)):
        quantum, known, size = max(1.0, frame.quantum(storage.scale_of(index))), ~np.isnan(plane), rms(plane)
        beyond = np.abs(plane[known]) - quantum / 2
        fits = not (beyond > _ROUNDING_SLACK).any()
        if remainder == "fixed point" and size <= quantum / 3 + _FIXED_POINT_ERROR / 2:
            fits = int(np.sum(beyond > _FIXED_POINT_ERROR)) <= _MAX_OUTLIERS[frame.spec.framing.resamples] * len(beyond)
        elif remainder == "noise":
            fits = fits or _is_noise(plane, actual, frame.peak)
        elif remainder == "compression":
            fits = _block_error(plane) <= _MAX_BLOCK_ERROR + size / 4
        if not fits:
            return False
        # Many wrong faults give black or white, or match one flat part with another. So a match counts only where the
        # output shows something, or if all of it is one colour between black and white.
        if index < 3 and known.any():
            is_one_colour = known.all() and not np.ptp(frame.actual(index)) and 1 < actual.max() < frame.peak - 1
            shows = is_one_colour or actual[known].std() > 1.3 * size + 0.5
            if not shows and frame.format.model == "yuv" and (storage.out_padding or storage.out_format):
                return False
            has_content |= shows
    return bool(has_content)


def _is_noise(errors: Values, actual: Values, peak: float) -> bool:
    """Return whether the errors of a plane are unrelated to each other, and to the picture.

    That must hold for their sizes too. Clamping gives noise a bias, so samples near black and white are left out.
    """
    values, reach = actual - errors, 2.5 * rms(errors)
    errors = np.where((values > reach) & (values < peak - reach), errors, np.nan)
    if reach > 2.5 * MAX_NOISE or np.isnan(errors).mean() > 0.95:
        return False
    sizes = np.abs(errors) - np.nanmean(np.abs(errors))
    suspects = [(errors, np.ones_like(errors)), (errors, values - np.nanmean(values))]
    for axis in (0, 1):
        before, after = (np.roll(values, by, axis) - values for by in (1, -1))
        slopes = np.abs(after - before)
        suspects += [(errors, before), (errors, after), (sizes, slopes - np.nanmean(slopes))]
        suspects += [(each, np.roll(each, by, axis)) for each in (errors, sizes) for by in (1, 2)]
    chance = 4 / math.sqrt(np.count_nonzero(~np.isnan(errors)))
    return all(abs(np.nanmean(a * b)) <= (_MAX_CORRELATION + chance) * rms(a) * rms(b) + 1e-4 for a, b in suspects)


def _block_error(errors: Values) -> float:
    """Return the RMS of the mean error of each block."""
    (rows, height), (columns, width) = ((max(1, side // _BLOCK), min(side, _BLOCK)) for side in errors.shape)
    return rms(errors[: rows * height, : columns * width].reshape(rows, height, columns, width).mean(axis=(1, 3)))


def rms(values: NDArray[np.floating]) -> float:
    """Return the root of the mean square of the known values, or 0 if there are none."""
    known = values[~np.isnan(values)]
    return math.sqrt(np.square(known, dtype=np.float64).sum() / max(len(known), 1))
