"""The one tap builder: scale, siting and edges become a start index and a row of weights for each output."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.filters import KERNEL_RADII, KEYS_A

# Weights below this are the float64 noise of a filter's zero crossings.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class AxisMap:
    """Output i reads around `first + i * step`, where the plane's samples lie at whole numbers."""

    samples: int
    outputs: int
    first: Fraction
    step: Fraction


@dataclass(frozen=True, eq=False)
class Taps:
    """Output i is the sum of `weights[i]` times the samples from `start[i]` on.

    Every tap lies inside the plane, every output has as many, and `start` never decreases.
    """

    start: NDArray[np.int32]
    weights: NDArray[np.float64]

    @property
    def count(self) -> int:
        return int(self.weights.shape[1])

    def padded(self, before: int, after: int) -> "Taps":
        """With more outputs at each end, which repeat the first and the last."""
        outputs = np.clip(np.arange(-before, len(self.start) + after), 0, len(self.start) - 1)
        return Taps(self.start[outputs], self.weights[outputs])


def build_taps(axis: AxisMap, filter: str, antialias: bool, only: NDArray[np.intp] | None = None) -> Taps:
    """For every output, or for `only` these, which ascend."""
    outputs = np.arange(axis.outputs) if only is None else only
    if filter == "nearest":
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
    weights[np.abs(weights) < NEGLIGIBLE] = 0

    inside = np.clip(taps, 0, axis.samples - 1)
    if antialias or filter == "area":
        kept = np.where(taps == inside, weights, 0)
        # An output with no tap inside keeps its taps, which all fold onto the edge sample.
        weights = np.where(kept.any(axis=1, keepdims=True), kept, weights)
    return _compact(inside, weights / weights.sum(axis=1, keepdims=True), axis.samples)


def _kernel(filter: str, x: NDArray[np.float64]) -> NDArray[np.float64]:
    if filter == "bilinear":
        return np.maximum(0.0, 1 - x)
    if filter.startswith("lanczos"):
        return np.where(x < KERNEL_RADII[filter], np.sinc(x) * np.sinc(x / KERNEL_RADII[filter]), 0.0)
    a = KEYS_A[filter]
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0.0))


def _compact(taps: NDArray[np.int64], weights: NDArray[np.float64], samples: int) -> Taps:
    """The narrowest table that holds every weight that is not zero."""
    used = weights != 0
    lowest = np.where(used, taps, samples).min(axis=1)
    lowest = np.minimum.accumulate(lowest[::-1])[::-1]
    count = int((np.where(used, taps, 0).max(axis=1) - lowest).max()) + 1
    start = np.minimum(lowest, samples - count)
    cells = np.arange(len(start))[:, None] * count + taps - start[:, None]
    table = np.bincount(cells[used], weights[used], minlength=len(start) * count)
    return Taps(start.astype(np.int32), table.reshape(-1, count).astype(np.float64))
