"""The reference: a Spec evaluated step by step in float64, as docs/pixels.md reads.

It shares no taps, matrices or constants with the planner, so that it can catch the planner's mistakes.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.base import Bytes, Seconds, host_buffers
from gpuconv.planning.formats import Component
from gpuconv.planning.picture import Picture
from gpuconv.planning.plan import Plan
from gpuconv.planning.spec import Spec

Floats: TypeAlias = NDArray[np.float64]

# The shares of red and of blue in luma.
_LUMA_SHARES = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
    "fcc": (0.30, 0.11),
    "smpte240m": (0.212, 0.087),
}
# Outputs to a dense block of weights, which is also the height of a band. It keeps memory small at any size.
_BLOCK = 32


def component_view(frame: Bytes, picture: Picture, component: Component) -> Bytes:
    """One component of one flat frame, as (rows, columns)."""
    plane = picture.layout.planes[component.plane]
    columns, rows = picture.format.samples(component, picture.size)
    return np.ndarray((rows, columns), np.uint8, frame, plane.offset + component.offset, (plane.stride, component.step))


def evaluate(spec: Spec, frame: Bytes) -> Iterator[tuple[slice, list[Floats]]]:
    """The unrounded output in bands: which rows, and a plane for each component, in the output's units."""
    planes = [
        (component_view(frame, spec.source, component), _blocks(spec, component, 0), _blocks(spec, component, 1))
        for component in spec.source.format.components
    ]
    for band, top in enumerate(range(0, spec.result.size.height, _BLOCK)):
        resampled = []
        for samples, across, down in planes:
            rows = down[band].weights @ samples[down[band].samples]
            resampled.append(np.hstack([rows[:, block.samples] @ block.weights.T for block in across]))
        channels = [np.clip(channel, 0, 1) for channel in _to_rgb(spec, *resampled)]
        channels.append(np.ones_like(channels[0]))
        if spec.blend:
            alpha, colour = spec.blend.alpha, (*spec.blend.colour, 255)
            channels = [
                (1 - alpha) * channel + alpha * code / 255 for channel, code in zip(channels, colour, strict=True)
            ]
        outputs = zip(channels, spec.result.format.components, strict=False)
        yield slice(top, top + _BLOCK), [channel * (2**component.depth - 1) for channel, component in outputs]


def _to_rgb(spec: Spec, luma: Floats, cb: Floats, cr: Floats) -> tuple[Floats, Floats, Floats]:
    bits = spec.source.format.depth
    k = 2 ** (bits - 8)
    if spec.colour.range.value == "limited":
        y, pb, pr = (luma / k - 16) / 219, (cb / k - 128) / 224, (cr / k - 128) / 224
    else:
        y, pb, pr = luma / (2**bits - 1), (cb - 128 * k) / (2**bits - 1), (cr - 128 * k) / (2**bits - 1)
    kr, kb = _LUMA_SHARES[spec.colour.matrix.value]
    red = y + 2 * (1 - kr) * pr
    blue = y + 2 * (1 - kb) * pb
    return red, (y - kr * red - kb * blue) / (1 - kr - kb), blue


@dataclass(frozen=True)
class _Block:
    """Some neighbouring outputs: the source samples that they read, and a row of weights for each."""

    samples: slice
    weights: Floats


def _blocks(spec: Spec, component: Component, axis: int) -> list[_Block]:
    filter, subsampling, position = spec.filter, 1, Fraction(1, 2)
    if component.subsampled:
        filter, subsampling = spec.chroma_filter, spec.source.format.subsampling[axis]
        siting = spec.colour.siting.value
        if siting == "center" or (siting == "left" and axis == 1) or filter == "nearest":
            position = Fraction(subsampling, 2)
    return _axis_blocks(spec.source.size[axis], spec.result.size[axis], subsampling, position, filter, spec.antialias)


@lru_cache(maxsize=8)
def _axis_blocks(
    span: int, outputs: int, subsampling: int, position: Fraction, filter: str, antialias: bool
) -> list[_Block]:
    ratio = Fraction(span, outputs)
    last = math.ceil(span / subsampling) - 1
    blocks = []
    for first in range(0, outputs, _BLOCK):
        rows = [
            _weights(
                ((i + Fraction(1, 2)) * ratio - position) / subsampling, ratio / subsampling, last, filter, antialias
            )
            for i in range(first, min(first + _BLOCK, outputs))
        ]
        low, high = min(min(row) for row in rows), max(max(row) for row in rows)
        dense = np.zeros((len(rows), high - low + 1))
        for into, row in zip(dense, rows, strict=True):
            into[[sample - low for sample in row]] = list(row.values())
        blocks.append(_Block(slice(low, high + 1), dense / dense.sum(axis=1, keepdims=True)))
    return blocks


def _weights(exact_u: Fraction, exact_step: Fraction, last: int, filter: str, antialias: bool) -> dict[int, float]:
    """The weight of each source sample, before normalising, for the output that reads around u."""
    nearest = {min(max(math.floor(exact_u + Fraction(1, 2)), 0), last): 1.0}
    if filter == "nearest":
        return nearest
    u, step = float(exact_u), float(exact_step)
    drops = antialias or filter == "area"
    scale = max(1.0, step) if drops else 1.0
    weights: dict[int, float] = {}
    for j in range(math.floor(u - 3 * scale), math.ceil(u + 3 * scale) + 1):
        if filter == "area":
            weight = max(0.0, min(j + 0.5, u + step / 2) - max(j - 0.5, u - step / 2))
        else:
            weight = _curve(filter, abs(j - u) / scale)
        if weight and (0 <= j <= last or not drops):
            clamped = min(max(j, 0), last)
            weights[clamped] = weights.get(clamped, 0.0) + weight
    return weights or nearest


def _curve(filter: str, x: float) -> float:
    if filter == "bilinear":
        return max(0.0, 1 - x)
    if filter == "lanczos":
        return 1.0 if x == 0 else 3 * math.sin(math.pi * x) * math.sin(math.pi * x / 3) / (math.pi * x) ** 2 * (x < 3)
    a = -0.75 if filter == "bicubic-opencv" else -0.5
    if x <= 1:
        return (a + 2) * x**3 - (a + 3) * x**2 + 1
    return a * x**3 - 5 * a * x**2 + 8 * a * x - 4 * a if x < 2 else 0.0


@dataclass
class ReferenceLane:
    spec: Spec
    source: Bytes
    result: Bytes

    def run(self, frames: int) -> Seconds:
        started = time.perf_counter()
        picture = self.spec.result
        for source, result in zip(self.source[:frames], self.result, strict=False):
            for rows, planes in evaluate(self.spec, source):
                for component, plane in zip(picture.format.components, planes, strict=True):
                    component_view(result, picture, component)[rows] = np.rint(plane)
        return {"kernel": time.perf_counter() - started}


class ReferenceBackend:
    name = "reference"
    detail = "float64"

    def lane(self, plan: Plan, frames: int, threads: int) -> ReferenceLane:
        return ReferenceLane(plan.spec, *host_buffers(plan, frames))
