"""Rotates, crops and resizes one plane."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference.samples import Floats, Value
from gpuconv.model.colour import Colour
from gpuconv.model.formats import Component, PixelFormat
from gpuconv.planning.framing import Framing

Position = TypeVar("Position", Fraction, Floats)

# The number of outputs that share one dense matrix of weights. Small blocks keep the memory small at any size.
BLOCK = 32


class Spacing(NamedTuple):
    """How a plane's samples lie among the pixels."""

    subsampling: tuple[int, int] = (1, 1)
    siting: str | None = None

    @classmethod
    def of(cls, component: Component, format: PixelFormat, colour: Colour) -> "Spacing":
        return cls(format.subsampling, colour.values.siting) if component.subsampled else cls()

    def first(self, axis: int, filter: str) -> Fraction:
        """Return the position of the first sample along an axis, in pixels from the edge of the picture."""
        centred = self.siting == "center" or (self.siting == "left" and axis == 1) or filter == "nearest"
        return Fraction(self.subsampling[axis], 2) if centred else Fraction(1, 2)


def in_stored(framing: Framing, axis: int, at: Position) -> tuple[int, Position]:
    """Map a position on an axis of the rotated picture to the stored picture. Return the axis and the position."""
    share = at / framing.rotated[axis]
    for orientation in (framing.rotation, framing.source_orientation):
        share = 1 - share if orientation.flips[axis] else share
        axis = 1 - axis if orientation.transposed else axis
    return axis, share * framing.visible[axis] + framing.hidden[axis]


class Resampler(NamedTuple):
    """Resamples a plane whose samples have the spacing `source`, to one with the spacing `target`."""

    framing: Framing
    filter: str
    antialias: bool
    source: Spacing = Spacing()
    target: Spacing = Spacing()

    def of_plane(self, plane: NDArray[Any], rows: range) -> Floats:
        """Return these rows of the output."""
        rotated = plane.T if in_stored(self.framing, 0, Fraction(0))[0] else plane
        return self.of_rows(lambda wanted: rotated[wanted.start : wanted.stop], rows)

    def of_rows(self, read: Callable[[range], NDArray[Any]], rows: range, *, absolute: bool = False) -> Floats:
        """Do as `of_plane` does, with a function that reads rows. `absolute` makes every weight positive."""
        down = _blocks(self, 1)[rows.start // BLOCK : -(-rows.stop // BLOCK)]

        def sum_across(plane: NDArray[Any]) -> Floats:
            columns = ((block, plane.T[block.samples.start : block.samples.stop]) for block in _blocks(self, 0))
            return np.vstack([block.apply(samples, absolute) for block, samples in columns]).T

        wanted = np.s_[rows.start % BLOCK : rows.start % BLOCK + len(rows)]
        if self.framing.sums_across_first:  # In float64, the order changes only the time that this takes.
            return np.vstack([block.apply(sum_across(read(block.samples)), absolute) for block in down])[wanted]
        return sum_across(np.vstack([block.apply(read(block.samples), absolute) for block in down])[wanted])

    def in_picture(self, rows: range) -> NDArray[np.bool_]:
        """Return which samples are in the picture, and not in the margin. A subsampled one follows its first pixel."""
        placed, (across, down) = self.framing.placed, self.target.subsampling
        x, y = np.arange(0, self.framing.size.width, across) - placed.left, down * np.array(rows) - placed.top
        return np.outer((y >= 0) & (y < placed.height), (x >= 0) & (x < placed.width))


@dataclass(frozen=True)
class _Block:
    """The source samples that some neighbouring outputs read, and a row of weights for each output."""

    samples: range
    weights: Floats

    def apply(self, samples: NDArray[Any], absolute: bool) -> Floats:
        if np.count_nonzero(self.weights) == len(self.weights):  # This is a copy, so a NaN must not spread.
            return np.asarray(samples[self.weights.argmax(axis=1)], np.float64)
        return np.asarray((np.abs(self.weights) if absolute else self.weights) @ samples)


@lru_cache(maxsize=32)
def _blocks(resampler: Resampler, axis: int) -> list[_Block]:
    """Return the normalised weights of all the outputs along an axis."""
    framing, filter, antialias, source, target = resampler
    stored_axis = in_stored(framing, axis, Fraction(0))[0]
    source_spacing, target_spacing = source.subsampling[stored_axis], target.subsampling[axis]
    ratio = Fraction(framing.crop[axis], framing.placed[axis])

    def centre(i: int) -> Fraction:
        """Return the position of output `i`, in samples of the source plane."""
        in_picture = target_spacing * i + target.first(axis, filter) - framing.placed[2 + axis]
        _, position = in_stored(framing, axis, framing.crop[2 + axis] + in_picture * ratio)
        return (position - source.first(stored_axis, filter)) / source_spacing

    first, pitch = centre(0), centre(1) - centre(0)
    last = math.ceil(framing.stored[stored_axis] / source_spacing) - 1
    outputs = range(math.ceil(framing.size[axis] / target_spacing))
    blocks = []
    for start in outputs[::BLOCK]:
        rows = [_weights(first + i * pitch, abs(pitch), last, filter, antialias) for i in outputs[start:][:BLOCK]]
        low, high = min(min(row) for row in rows), max(max(row) for row in rows)
        dense = np.zeros((len(rows), high - low + 1))
        for into, row in zip(dense, rows, strict=True):
            into[[sample - low for sample in row]] = list(row.values())
        blocks.append(_Block(range(low, high + 1), dense / dense.sum(axis=1, keepdims=True)))
    return blocks


def _weights(exact_u: Fraction, exact_pitch: Fraction, last: int, filter: str, antialias: bool) -> dict[int, float]:
    """Return the weight of each source sample, before normalising, for the output at position u.

    The outputs are `pitch` samples apart, and `last` is the index of the last sample. With antialiasing, the filter is
    widened and taps outside the plane are dropped. Without it, they take the sample at the edge.
    """
    nearest = {min(max(math.floor(exact_u + Fraction(1, 2)), 0), last): 1.0}
    u, pitch = float(exact_u), float(exact_pitch)
    antialiased = antialias or filter == "area"
    scale = max(1.0, pitch) if antialiased else 1.0
    if filter == "nearest" or not -3 * scale < u < last + 3 * scale:
        return nearest
    weights: dict[int, float] = {}
    for j in range(math.floor(u - 3 * scale), math.ceil(u + 3 * scale) + 1):
        if filter == "area":
            weight = max(0.0, min(j + 0.5, u + pitch / 2) - max(j - 0.5, u - pitch / 2))
        else:
            weight = _filter_weight(filter, abs(j - u) / scale)
        if abs(weight) > 1e-12 and (0 <= j <= last or not antialiased):
            clamped = min(max(j, 0), last)
            weights[clamped] = weights.get(clamped, 0.0) + weight
    return weights or nearest


def _filter_weight(filter: str, x: float) -> float:
    if filter == "bilinear":
        return max(0.0, 1 - x)
    if filter == "lanczos":
        return 1.0 if x == 0 else 3 * math.sin(math.pi * x) * math.sin(math.pi * x / 3) / (math.pi * x) ** 2 * (x < 3)
    return cubic_pieces(filter, x)[0 if x <= 1 else 1] if x < 2 else 0.0


def cubic_pieces(filter: str, x: Value) -> tuple[Value, Value]:
    """Return both pieces of Keys' cubic filter at the distance x. The first applies up to 1, and the second up to 2."""
    a = -0.75 if filter == "bicubic-opencv" else -0.5
    return (a + 2) * x**3 - (a + 3) * x**2 + 1, a * x**3 - 5 * a * x**2 + 8 * a * x - 4 * a
