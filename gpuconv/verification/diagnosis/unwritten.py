"""Measures the fault `unwritten`: rows, columns or planes that still hold what the buffer held before."""

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.geometry import Box
from gpuconv.model.text import counted, listed
from gpuconv.verification.diagnosis.faults import Explanation
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.settings import StorageFaults, variant

_WRONG = 2.0  # A sample is wrong if it is off by more 8-bit steps than this.
_BLOCK_SIZES = (256, 128, 64, 32, 16, 8, 4, 2)


def varied_part(frame: TestFrame) -> Box:
    """Return the output without the last rows and columns that hold only one value, because they may be unwritten."""
    size, actual = frame.frame_format.size, frame.actual(0)
    width, height = size.width - _flat_lines(actual.T), size.height - _flat_lines(actual)
    return Box(width, height) if width and height else Box(*size)


def is_blank(frame: TestFrame) -> bool:
    """Return whether every sample of the output has the same value, and that value is wrong for most of them.

    A wrong warp that misses the picture gives the same, so with a warp this shows nothing.
    """
    sample_bytes = frame.format.sample_bytes
    words = np.frombuffer(frame.result, f"u{sample_bytes}", len(frame.result) // sample_bytes)
    is_flat = not frame.spec.framing.warp and (words == words[0]).all()
    return bool(is_flat and np.mean(np.abs(frame.errors[0]) > _WRONG) > 0.5)


def find_unwritten(
    frame: TestFrame, storage: StorageFaults, errors: list[Values], flipped: bool
) -> tuple[Box, Explanation]:
    """Return the part of the output that was written, and the fault `unwritten` if anything was not.

    `errors` are those that remain after the other faults. If the picture is `flipped`, the unwritten lines may be the
    first ones instead of the last.
    """
    size = frame.frame_format.size
    missing = np.zeros((2, 2), int)  # For each axis, the unwritten pixels at its start and at its end.
    for index, component in enumerate(frame.components):
        actual, error = frame.actual(index, storage), np.abs(np.nan_to_num(errors[index]))
        # Rows are judged without the flat columns, and columns without the flat rows.
        height, width = (len(lines) - _flat_lines(lines) or len(lines) for lines in (actual, actual.T))
        wrong = error > max(_WRONG, 6 * float(np.median(error[: height // 2 + 1 : 7, : width // 2 + 1 : 7])))
        for axis, (lines, flags) in enumerate([(actual.T, wrong[:height].T), (actual, wrong[:, :width])]):
            factor = frame.subsampling(component.subsampled)[axis]
            if flipped:
                missing[axis, 0] = max(missing[axis, 0], factor * _unwritten_lines(lines[::-1], flags[::-1]))
            overhang = factor * len(lines) - size[axis]  # At an odd size, the last chroma line reaches past the edge.
            missing[axis, 1] = max(missing[axis, 1], factor * _unwritten_lines(lines, flags) - overhang)
    written = Box(*(size[axis] - int(missing[axis].sum()) for axis in (0, 1)), *missing[:, 0].tolist())
    return written, {"unwritten": variant(_message(frame, written))} if missing.any() or frame.blank_components else {}


def _flat_lines(lines: Values) -> int:
    """Count the lines at the end in which every sample equals the very last sample."""
    flat = (lines == lines[-1, -1]).all(axis=1)
    return len(lines) if flat.all() else int(flat[::-1].argmin())


def _unwritten_lines(lines: Values, wrong: NDArray[np.bool_]) -> int:
    """Count the flat lines at the end, if many of their samples are wrong, and the lines before them are not.

    Lines that are wrong but not flat do not count, because a fault at the picture's edge would give the same.
    """
    wrong_shares, flat = wrong.mean(axis=1), _flat_lines(lines)
    if not 0 < flat < len(lines):
        return 0
    band, usual = wrong_shares[-flat:], np.median(wrong_shares[:-flat])
    return flat - int((band > 0).argmax()) if band.mean() > usual + 0.1 * (1 - usual) and usual < 0.5 else 0


def _message(frame: TestFrame, written: Box) -> str:
    size = frame.frame_format.size
    planes = [frame.components[index].name.replace("A", "alpha") for index in frame.blank_components]
    lines = [
        f"the {'first' if written[2 + axis] else 'last'} {counted(size[axis] - written[axis], noun)}"
        for axis, noun in ((1, "row"), (0, "column"))
        if written[axis] < size[axis]
    ]
    message = f"The converter does not write {listed(planes + lines, 'and')}."
    for block in _BLOCK_SIZES:
        if lines and all(written[axis] in (size[axis], size[axis] // block * block) for axis in (0, 1)):
            return f"{message} This happens if a kernel works in blocks of {block}, and their number is rounded down."
    return message
