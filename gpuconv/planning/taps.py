"""Builds the tap tables for all resampling along one axis.

A table holds a start index and a row of weights for each output sample. It accounts for the scale, for the chroma
siting and for the edges of the plane, so the kernels only have to compute weighted sums.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.filters import KERNEL_RADII, KEYS_A

# A weight below this is only float64 rounding noise at a zero crossing of the filter.
_NEGLIGIBLE_WEIGHT = 1e-9


@dataclass(frozen=True)
class AxisMap:
    """Where the output samples lie on one axis of the source plane, whose own samples lie at whole numbers.

    Output i is centred at `first + i * step`.
    """

    samples: int  # The number of source samples along the axis.
    outputs: int
    first: Fraction
    step: Fraction


@dataclass(frozen=True, eq=False)
class Taps:
    """A tap table. Output i is the sum of the source samples from `start[i]` on, weighted by `weights[i]`.

    The kernels rely on three facts: every tap lies inside the plane, all outputs have the same number of taps, and
    `start` never decreases.
    """

    start: NDArray[np.int32]
    weights: NDArray[np.float64]

    @property
    def count(self) -> int:
        """The number of taps of each output."""
        return int(self.weights.shape[1])

    def padded(self, before: int, after: int) -> "Taps":
        """Return a table with more outputs at each end, which repeat the first and the last output."""
        outputs = np.clip(np.arange(-before, len(self.start) + after), 0, len(self.start) - 1)
        return Taps(self.start[outputs], self.weights[outputs])


def build_taps(axis: AxisMap, filter: str, antialias: bool, only: NDArray[np.intp] | None = None) -> Taps:
    """Build the table for all outputs, or for those whose indices are in `only`, which must be in ascending order."""
    outputs = np.arange(axis.outputs) if only is None else only
    if filter == "nearest":
        # Exact integer arithmetic makes sure that a point halfway between two samples always takes the later one.
        unit = 2 * math.lcm(axis.first.denominator, axis.step.denominator)
        start, stride = int(axis.first * unit) + unit // 2, int(axis.step * unit)
        nearest = np.clip([(start + i * stride) // unit for i in outputs.tolist()], 0, axis.samples - 1)
        return Taps(nearest.astype(np.int32), np.ones((len(outputs), 1)))

    step = float(axis.step)
    centres = float(axis.first) + outputs * step
    widening = max(1.0, step) if antialias else 1.0
    reach = (step + 1) / 2 if filter == "area" else KERNEL_RADII[filter] * widening

    taps = np.ceil(centres - reach).astype(np.int64)[:, None] + np.arange(int(2 * reach) + 1)
    distances = np.abs(taps - centres[:, None])
    if filter == "area":
        weights = np.clip(reach - distances, 0, min(1.0, step))
    else:
        weights = _kernel(filter, distances / widening)
    weights[np.abs(weights) < _NEGLIGIBLE_WEIGHT] = 0

    inside = np.clip(taps, 0, axis.samples - 1)
    if antialias or filter == "area":
        # Taps outside the plane are dropped. If an output has no tap inside, it keeps them all and reads the edge.
        kept = np.where(taps == inside, weights, 0)
        weights = np.where(kept.any(axis=1, keepdims=True), kept, weights)
    return _compact(inside, weights / weights.sum(axis=1, keepdims=True), axis.samples)


def _kernel(filter: str, x: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the weights of a filter at the distances `x`, which are not negative."""
    if filter == "bilinear":
        return np.maximum(0.0, 1 - x)
    if filter in ("lanczos", "lanczos4"):
        return np.where(x < KERNEL_RADII[filter], np.sinc(x) * np.sinc(x / KERNEL_RADII[filter]), 0.0)
    a = KEYS_A[filter]
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0.0))


def _compact(taps: NDArray[np.int64], weights: NDArray[np.float64], samples: int) -> Taps:
    """Return the narrowest table that holds all weights that are not zero. Weights for the same sample are added."""
    used = weights != 0
    lowest = np.where(used, taps, samples).min(axis=1)
    lowest = np.minimum.accumulate(lowest[::-1])[::-1]
    count = int((np.where(used, taps, 0).max(axis=1) - lowest).max()) + 1
    start = np.minimum(lowest, samples - count)
    cells = np.arange(len(start))[:, None] * count + taps - start[:, None]
    table = np.bincount(cells[used], weights[used], minlength=len(start) * count)
    return Taps(start.astype(np.int32), table.reshape(-1, count).astype(np.float64))
