"""The Plan: a Spec as passes of  sampler -> per-pixel steps -> writer.  kernels/common/pass.h is the other side."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuconv.planning.colour import SITINGS, yuv_to_rgb_matrix
from gpuconv.planning.formats import Format
from gpuconv.planning.picture import Picture
from gpuconv.planning.spec import Spec
from gpuconv.planning.taps import AxisMap, Taps, build_taps

# With no resize, these give each pixel whole quarters of at most two samples, which needs no table.
DIRECT_FILTERS = ("nearest", "bilinear", "area")


class Sampler(IntEnum):
    DIRECT = 0
    SEPARABLE = 1


class Step(IntEnum):
    MATRIX = 0
    CLAMP = 1
    MIX = 2


class Upsampling(NamedTuple):
    """For the direct sampler: log2 of the subsampling, and the quarters that each pixel takes of a neighbour."""

    shift: int = 0
    before: int = 0
    after: int = 0


@dataclass(frozen=True)
class Structure:
    """What a CUDA kernel is specialised by. No size is among it, so a new size never recompiles."""

    sampler: Sampler
    source: Format
    result: Format
    across: tuple[Upsampling, ...]  # by grid
    down: tuple[Upsampling, ...]
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Values:
    """The steps' numbers, in the output's units."""

    matrix: tuple[tuple[float, ...], ...]
    white: float
    mix_keep: float = 1.0
    mix_add: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Axis:
    samples: int
    taps: Taps | None  # None for the direct sampler


class Grid(NamedTuple):
    """How the components of one resolution reach the output. Grid 0 is full resolution, grid 1 subsampled."""

    x: Axis
    y: Axis


@dataclass(frozen=True)
class Pass:
    source: Picture
    result: Picture
    structure: Structure
    grids: tuple[Grid, ...]
    values: Values


@dataclass(frozen=True)
class Plan:
    spec: Spec
    passes: tuple[Pass, ...]


@lru_cache(maxsize=16)
def build_plan(spec: Spec) -> Plan:
    sampler = Sampler.DIRECT if not spec.resizes and spec.chroma_filter in DIRECT_FILTERS else Sampler.SEPARABLE
    (luma_x, luma_across), (chroma_x, chroma_across) = _plan_axes(spec, sampler, 0)
    (luma_y, luma_down), (chroma_y, chroma_down) = _plan_axes(spec, sampler, 1)
    steps, values = _plan_steps(spec)
    structure = Structure(
        sampler, spec.source.format, spec.result.format, (luma_across, chroma_across), (luma_down, chroma_down), steps
    )
    grids = (Grid(luma_x, luma_y), Grid(chroma_x, chroma_y))
    return Plan(spec, (Pass(spec.source, spec.result, structure, grids, values),))


def _plan_axes(spec: Spec, sampler: Sampler, dimension: int) -> list[tuple[Axis, Upsampling]]:
    """Both grids, across (0) or down (1)."""
    lengths = spec.source.size[dimension], spec.result.size[dimension]
    chroma = AxisMap(*lengths, spec.source.format.subsampling[dimension], SITINGS[spec.colour.siting.value][dimension])
    return [
        (Axis(axis.samples, None), _upsampling(axis, filter))
        if sampler is Sampler.DIRECT
        else (Axis(axis.samples, build_taps(axis, filter, spec.antialias)), Upsampling())
        for axis, filter in ((AxisMap(*lengths), spec.filter), (chroma, spec.chroma_filter))
    ]


def _upsampling(axis: AxisMap, filter: str) -> Upsampling:
    """Read the direct sampler's weights off a tap table, at the two pixels of a sample far from the edges."""
    if axis.subsampling == 1:
        return Upsampling()
    taps = build_taps(AxisMap(10, 10, axis.subsampling, axis.centred), filter, antialias=True)

    def quarters(pixel: int, sample: int) -> int:
        return round(4 * float(taps.weights[pixel][taps.start[pixel] + np.arange(taps.count) == sample].sum()))

    return Upsampling(1, quarters(pixel=4, sample=1), quarters(pixel=5, sample=3))


def _plan_steps(spec: Spec) -> tuple[tuple[Step, ...], Values]:
    white = 2.0**spec.result.format.depth - 1
    matrix = yuv_to_rgb_matrix(spec.colour, spec.source.format.depth, white)
    if spec.blend is None:
        # The writer saturates, which is all that a clamp would do here.
        return (Step.MATRIX,), Values(matrix, white)
    alpha = spec.blend.alpha
    added = tuple(alpha * white * channel / 255 for channel in (*spec.blend.colour, 255))
    return (Step.MATRIX, Step.CLAMP, Step.MIX), Values(matrix, white, 1 - alpha, added)
