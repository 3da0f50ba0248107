"""From a framing to a sampler: which one serves, and its tables."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuconv.model import matrices
from gpuconv.model.colour import SITINGS, Colour
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Box, Size
from gpuconv.planning.framing import Framing
from gpuconv.planning.passes import Axis, Grid, Sampler, Sampling, Upsampling, Warp
from gpuconv.planning.taps import AxisMap, Taps, build_taps

HALF = Fraction(1, 2)
# Doubling with these gives each pixel whole quarters of at most two samples, which needs no table.
DIRECT_FILTERS = ("nearest", "bilinear", "area")
_MOST_MARGIN_TAPS = 2**21


class Lattice(NamedTuple):
    """Where a plane's samples sit among the pixels, across and down."""

    subsampling: tuple[int, int] = (1, 1)
    centred: tuple[bool, bool] = (False, False)

    @classmethod
    def of_chroma(cls, format: PixelFormat, colour: Colour) -> "Lattice":
        return cls(format.subsampling, SITINGS[colour.values.siting or "left"]) if format.is_subsampled else cls()

    def samples(self, axis: int, pixels: int) -> int:
        return -(-pixels // self.subsampling[axis])

    def first_at(self, axis: int, filter: str) -> Fraction:
        return Fraction(self.subsampling[axis], 2) if self.centred[axis] or filter == "nearest" else HALF


PIXELS = Lattice()


def plan_sampling(
    framing: Framing,
    sources: Sequence[tuple[Lattice, str]],
    target: Lattice = PIXELS,
    *,
    antialias: bool = True,
    tables: bool = False,
) -> Sampling:
    """From one or two grids of the source, each with its filter, to one of the output.

    `tables` rules out the direct sampler.
    """
    sources = [sources[0], sources[-1]]  # a pass always has two
    if framing.warp:
        grids = tuple(_warp_grid(framing.stored, lattice, filter) for lattice, filter in sources)
        return Sampling(Sampler.WARP, grids, framing.size, Box(*framing.size), warp=plan_warp(framing))

    orientation = framing.orientation
    samples = Size(*(target.samples(axis, framing.size[axis]) for axis in (0, 1)))
    size, picture = orientation.apply(samples), orientation.undo(_picture_box(framing, target), samples)
    maps = [[_axis_map(framing, lattice, target, axis, filter) for axis in (0, 1)] for lattice, filter in sources]
    direct = [[_direct_axis(one, filter) for one in pair] for pair, (_, filter) in zip(maps, sources, strict=True)]
    grids = tuple(Grid(x, y, filter) for (x, y), (_, filter) in zip(direct, sources, strict=True) if x and y)
    if len(grids) == len(sources) and not tables:
        return _windowed(Sampling(Sampler.DIRECT, grids, size, picture, orientation), framing)

    @cache
    def table(one: AxisMap, axis: int, filter: str) -> Axis:
        start, count = _unpadded_outputs(picture, size, axis)
        taps = build_taps(replace(one, outputs=count, first=one.first + start * one.step), filter, antialias)
        return Axis(one.samples, taps)

    grids = tuple(
        Grid(table(x, 0, filter), table(y, 1, filter), filter)
        for (x, y), (_, filter) in zip(maps, sources, strict=True)
    )
    sampling = _windowed(Sampling(Sampler.SEPARABLE, grids, size, picture, orientation), framing)
    return _with_margin(_transposed(sampling) if framing.sums_across_first else sampling)


def _unpadded_outputs(picture: Box, size: Size, axis: int) -> tuple[int, int]:
    """Return the first output that is not margin, and their count, which is at least 1."""
    return min(picture[2 + axis], size[axis] - 1), max(picture[axis], 1)


def _windowed(sampling: Sampling, framing: Framing) -> Sampling:
    """Cut the window out of the whole output's tables, so that its pixels are exactly those of the whole."""
    if not framing.window:
        return sampling
    window = sampling.orientation.undo(framing.window, framing.size)

    def cut(axis: Axis, start: int, count: int) -> Axis:
        if axis.taps:
            return axis._replace(taps=Taps(axis.taps.start[start:][:count], axis.taps.weights[start:][:count]))
        return axis._replace(origin=axis.origin + (start >> axis.upsampling.shift))

    grids = tuple(
        Grid(cut(x, window.left, window.width), cut(y, window.top, window.height), filter)
        for x, y, filter in sampling.grids
    )
    return sampling._replace(grids=grids, size=window.size, picture=Box(*window.size))


def _transposed(sampling: Sampling) -> Sampling:
    width, height, left, top = sampling.picture
    return sampling._replace(
        grids=tuple(Grid(y, x, filter) for x, y, filter in sampling.grids),
        size=Size(sampling.size.height, sampling.size.width),
        picture=Box(height, width, top, left),
        orientation=sampling.orientation._replace(transposed=not sampling.orientation.transposed),
        transposes_source=True,
    )


def _with_margin(sampling: Sampling) -> Sampling:
    """Extend tables that cover only the picture. The margin is never seen, so it reads what its nearest pixel does."""
    size = sampling.size
    (left, width), (top, height) = (_unpadded_outputs(sampling.picture, size, axis) for axis in (0, 1))
    if (width, height) == size:
        return sampling
    x, y, _ = sampling.grids[0]
    assert x.taps and y.taps
    if (size.width - width) * x.taps.count + (size.height - height) * y.taps.count > _MOST_MARGIN_TAPS:
        inner = Sampling(Sampler.SEPARABLE, (), Size(width, height), Box(width, height))
        inner = inner._replace(transposes_source=sampling.transposes_source)
        x, y = (Axis(n, build_taps(AxisMap(n, n, Fraction(0), Fraction(1)), "nearest", False)) for n in inner.size)
        sampling = sampling._replace(
            grids=(Grid(x, y, "nearest"),) * 2,
            transposes_source=False,
            resamplings=tuple(inner._replace(grids=(grid, grid)) for grid in sampling.grids),
        )

    def padded(axis: Axis, before: int, after: int) -> Axis:
        assert axis.taps
        return axis._replace(taps=axis.taps.padded(before, after))

    grids = tuple(
        Grid(padded(x, left, size.width - left - width), padded(y, top, size.height - top - height), filter)
        for x, y, filter in sampling.grids
    )
    return sampling._replace(grids=grids)


def plan_copy(size: Size) -> Sampling:
    grid = Grid(Axis(size.width), Axis(size.height), "nearest")
    return Sampling(Sampler.DIRECT, (grid, grid), size, Box(*size))


def _picture_box(framing: Framing, target: Lattice) -> Box:
    """The samples whose first pixel is not margin."""
    placed = framing.placed
    left, top = (target.samples(axis, max(placed[2 + axis], 0)) for axis in (0, 1))
    right, bottom = (target.samples(axis, min(placed[2 + axis] + placed[axis], framing.size[axis])) for axis in (0, 1))
    return Box(right - left, bottom - top, left, top)


def _axis_map(framing: Framing, source: Lattice, target: Lattice, axis: int, filter: str) -> AxisMap:
    """Along a stored axis, in the stored direction."""
    orientation, crop, placed = framing.orientation, framing.crop, framing.placed
    out = axis ^ orientation.transposed
    flipped, outputs, turned = orientation.flips[out], target.samples(out, framing.size[out]), framing.turned[out]
    ratio, unsquaring = Fraction(crop[out], placed[out]), Fraction(framing.visible[axis], turned)
    in_output = target.subsampling[out] * (outputs - 1 if flipped else 0) + target.first_at(out, filter)
    in_turned = crop[2 + out] + (in_output - placed[2 + out]) * ratio
    in_stored = framing.hidden[axis] + (turned - in_turned if flipped else in_turned) * unsquaring
    return AxisMap(
        source.samples(axis, framing.stored[axis]),
        outputs,
        (in_stored - source.first_at(axis, filter)) / source.subsampling[axis],
        ratio * unsquaring * target.subsampling[out] / source.subsampling[axis],
    )


def _direct_axis(axis: AxisMap, filter: str) -> Axis | None:
    origin = round(axis.first)
    phase = axis.first - origin
    if origin < 0 or origin + (axis.outputs - 1) // (2 if axis.step == HALF else 1) >= axis.samples:
        return None
    if axis.step == 1 and phase == 0:
        return Axis(axis.samples, origin=origin)
    if axis.step == HALF and phase in (0, Fraction(-1, 4)) and filter in DIRECT_FILTERS:
        return Axis(axis.samples, origin=origin, upsampling=_upsampling(phase, filter))
    return None


@cache
def _upsampling(phase: Fraction, filter: str) -> Upsampling:
    """Read the direct sampler's weights off a tap table, at the two pixels of a sample far from the edges."""
    taps = build_taps(AxisMap(5, 10, phase, HALF), filter, antialias=True)

    def quarters(pixel: int, sample: int) -> int:
        return round(4 * float(taps.weights[pixel][taps.start[pixel] + np.arange(taps.count) == sample].sum()))

    return Upsampling(1, quarters(pixel=4, sample=1), quarters(pixel=5, sample=3))


def _warp_grid(stored: Size, lattice: Lattice, filter: str) -> Grid:
    x, y = (
        Axis(
            lattice.samples(axis, stored[axis]),
            shift=lattice.subsampling[axis].bit_length() - 1,
            offset=float(HALF - lattice.first_at(axis, filter)),
        )
        for axis in (0, 1)
    )
    return Grid(x, y, filter)


def plan_warp(framing: Framing) -> Warp:
    """Turns and the pixel aspect are folded into the matrix."""
    assert framing.warp
    orientation, visible = framing.orientation, framing.visible
    square = orientation.apply(framing.turned)
    if square == visible == framing.stored and not any((orientation.transposed, *orientation.flips)):
        return Warp(framing.warp, framing.border)
    unturning = matrices.inverse(matrices.turning(orientation, square))
    assert unturning
    unsquaring = matrices.scaling(visible.width / square.width, visible.height / square.height, *framing.hidden)
    matrix = matrices.chain(framing.warp, matrices.CENTRES_TO_EDGES, unturning, unsquaring, matrices.EDGES_TO_CENTRES)
    return Warp(matrix, framing.border)
