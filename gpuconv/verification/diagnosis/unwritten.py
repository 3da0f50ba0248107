"""The `unwritten` fault: rows or columns at the end that hold what the buffer held before."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.geometry import Box
from gpuconv.model.text import counted, listed
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.recipe import Storing, Variant
from gpuconv.verification.diagnosis.scene import Scene

_WRONG = 2.0  # steps
_BLOCKS = (256, 128, 64, 32, 16, 8, 4, 2)


class Unwritten(NamedTuple):
    variant: Variant
    rest: Box  # what was written


def varied_part(scene: Scene, storing: Storing) -> Box:
    """The output without any last rows and columns that hold one value, which may be unwritten."""
    size = scene.frame_format.size
    found = scene.found(storing, 0, *scene.everywhere(0))
    width, height = (size[axis] - _flat_lines(found if axis else found.T) for axis in (0, 1))
    return Box(width, height) if width * height else Box(*size)


def is_blank(scene: Scene, errors: list[Values]) -> bool:
    """Whether every sample has one value, and most are wrong for it."""
    words = scene.result[
        : len(scene.result) // scene.frame_format.format.sample_bytes * scene.frame_format.format.sample_bytes
    ]
    words = words.view(f"u{scene.frame_format.format.sample_bytes}")
    return bool((words == words[0]).all() and np.mean(np.abs(errors[0]) > _WRONG) > 0.5)


def find_unwritten(scene: Scene, storing: Storing, errors: list[Values], flipped: bool) -> Unwritten | None:
    """`errors` are what the other faults leave. After a flip, what was left out may be at the start."""
    size = scene.frame_format.size
    missing = np.zeros((2, 2), int)  # by axis, at the start and at the end
    for number, part in enumerate(scene.parts):
        found, sizes = scene.found(storing, number, *scene.everywhere(number)), np.abs(np.nan_to_num(errors[number]))
        # Each axis is judged without the flat lines of the other.
        height, width = (len(lines) - _flat_lines(lines) or len(lines) for lines in (found, found.T))
        wrong = sizes > max(_WRONG, 6 * float(np.median(sizes[: height // 2 + 1 : 7, : width // 2 + 1 : 7])))
        for axis, end in ((0, 1), (1, 1), *[(0, 0), (1, 0)] * flipped):
            lines, flags = (found, wrong[:, :width]) if axis else (found.T, wrong[:height].T)
            lines, flags = (lines, flags) if end else (lines[::-1], flags[::-1])
            spacing = scene.frame_format.format.subsampling[axis] if part.subsampled else 1
            if count := _unwritten_lines(lines, flags):
                odd = (spacing * len(lines) - size[axis]) * end
                missing[axis, end] = max(missing[axis, end], spacing * count - odd)
    if not (missing.any() or scene.blank):
        return None
    rest = Box(*(size[axis] - int(missing[axis].sum()) for axis in (0, 1)), *missing[:, 0].tolist())
    return Unwritten(Variant(_text(scene, rest), {}), rest)


def _flat_lines(lines: Values) -> int:
    flat = (lines == lines[-1, -1]).all(axis=1)
    return len(lines) if flat.all() else int(flat[::-1].argmin())


def _unwritten_lines(lines: Values, wrong: NDArray[np.bool_]) -> int:
    """Lines of one value of which many samples are wrong, or lines of anything of which nearly all are."""
    rates = wrong.mean(axis=1)
    flat = _flat_lines(lines)
    if flat == len(lines):
        return 0
    garbled = int((rates[::-1] > 0.7).argmin())
    for count, least in ((flat, 0.1), (garbled, 0.7)):
        if count:
            band, before = rates[-count:], rates[:-count]
            beside = max(np.median(before), before[-3:].min(), rates[0])
            if band.mean() > beside + least * (1 - beside) and beside < 0.5:
                return count - int((band > 0).argmax())
    return 0


def _text(scene: Scene, rest: Box) -> str:
    size, planes = scene.frame_format.size, [scene.parts[number].name.replace("A", "alpha") for number in scene.blank]
    spans = [
        f"the {'first' if rest[2 + axis] else 'last'} {counted(size[axis] - rest[axis], noun)}"
        for axis, noun in ((1, "row"), (0, "column"))
        if rest[axis] < size[axis]
    ]
    blocks = [block for block in _BLOCKS if all(rest[d] in (size[d], size[d] // block * block) for d in (0, 1))]
    how = f", as by a grid of blocks of {blocks[0]} that rounds down" if blocks and spans else ""
    return f"It leaves {listed(planes + spans, 'and')} unwritten{how}."
