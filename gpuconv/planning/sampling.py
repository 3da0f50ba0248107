"""Chooses the sampler for a framing, and builds its tap tables or its warp matrix.

An `axis` is 0 for horizontal and 1 for vertical.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuconv.model import matrices
from gpuconv.model.colour import SITINGS, Colour
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import UNROTATED, Box, Size
from gpuconv.planning.framing import Framing
from gpuconv.planning.passes import Axis, Grid, Sampler, Sampling, Upsampling, Warp
from gpuconv.planning.taps import AxisMap, Taps, build_taps

_HALF = Fraction(1, 2)
# When these filters upsample by two, each pixel takes whole quarters of at most two samples. That needs no table.
_DIRECT_FILTERS = ("nearest", "bilinear", "area")
# If the margin would add more weights than this to the tap tables, separate passes do the resampling.
_MAX_MARGIN_TAPS = 2**21


class SamplePositions(NamedTuple):
    """Where the samples of a plane lie among the pixels: their subsampling and their siting, for each axis."""

    subsampling: tuple[int, int] = (1, 1)
    centred: tuple[bool, bool] = (False, False)

    @classmethod
    def chroma(cls, format: PixelFormat, colour: Colour) -> "SamplePositions":
        """Return the positions of a format's chroma samples."""
        return cls(format.subsampling, SITINGS[colour.values.siting or "left"]) if format.is_subsampled else cls()

    def samples(self, axis: int, pixels: int) -> int:
        """Return how many samples are needed to cover so many pixels."""
        return -(-pixels // self.subsampling[axis])

    def first_position(self, axis: int, filter: str) -> Fraction:
        """Return the distance in pixels from the picture's edge to the first sample. "nearest" ignores the siting."""
        return Fraction(self.subsampling[axis], 2) if self.centred[axis] or filter == "nearest" else _HALF


FULL_RESOLUTION = SamplePositions()


def plan_sampling(
    framing: Framing,
    sources: Sequence[tuple[SamplePositions, str]],
    target: SamplePositions = FULL_RESOLUTION,
    *,
    antialias: bool = True,
    force_tables: bool = False,
) -> Sampling:
    """Plan how one or two grids of the source, each with its own filter, are resampled to one grid of the output.

    The direct sampler is chosen wherever it can do the work, unless `force_tables` is set.
    """
    sources = [sources[0], sources[-1]]  # A pass always has two grids, so a single one is repeated.
    if framing.warp:
        grids = tuple(_warp_grid(framing.stored, positions, filter) for positions, filter in sources)
        return Sampling(Sampler.WARP, grids, framing.size, Box(*framing.size), warp=plan_warp(framing))

    orientation = framing.orientation
    samples = Size(*(target.samples(axis, framing.size[axis]) for axis in (0, 1)))
    size, picture = orientation.apply(samples), orientation.undo(_picture_box(framing, target), samples)
    maps = [
        (_axis_map(framing, positions, target, 0, filter), _axis_map(framing, positions, target, 1, filter), filter)
        for positions, filter in dict.fromkeys(sources)
    ]
    direct_axes = [(_direct_axis(x, filter), _direct_axis(y, filter), filter) for x, y, filter in maps]
    grids = tuple(Grid(x, y, filter) for x, y, filter in direct_axes if x and y)
    if len(grids) == len(maps) and not force_tables:
        return _windowed(Sampling(Sampler.DIRECT, (grids[0], grids[-1]), size, picture, orientation), framing)

    @cache  # If the two grids have an equal axis, they share its table.
    def with_table(axis_map: AxisMap, axis: int, filter: str) -> Axis:
        start, count = _picture_span(picture, size, axis)
        without_margin = replace(axis_map, outputs=count, first=axis_map.first + start * axis_map.step)
        return Axis(axis_map.samples, build_taps(without_margin, filter, antialias))

    grids = tuple(Grid(with_table(x, 0, filter), with_table(y, 1, filter), filter) for x, y, filter in maps)
    sampling = _windowed(Sampling(Sampler.SEPARABLE, (grids[0], grids[-1]), size, picture, orientation), framing)
    return _with_margin(_transposed(sampling) if framing.sums_across_first else sampling)


def plan_copy(size: Size) -> Sampling:
    """Return the sampling that copies every pixel of a picture of this size."""
    grid = Grid(Axis(size.width), Axis(size.height), "nearest")
    return Sampling(Sampler.DIRECT, (grid, grid), size, Box(*size))


def _picture_box(framing: Framing, target: SamplePositions) -> Box:
    """Return the box of output samples that show the source. A sample does so if its first pixel is not margin."""
    placed = framing.placed
    left, top = (target.samples(axis, max(placed[2 + axis], 0)) for axis in (0, 1))
    right, bottom = (target.samples(axis, min(placed[2 + axis] + placed[axis], framing.size[axis])) for axis in (0, 1))
    return Box(right - left, bottom - top, left, top)


def _picture_span(picture: Box, size: Size, axis: int) -> tuple[int, int]:
    """Return the first output sample on an axis that is not margin, and the number of such samples (at least 1)."""
    return min(picture[2 + axis], size[axis] - 1), max(picture[axis], 1)


def _axis_map(framing: Framing, source: SamplePositions, target: SamplePositions, axis: int, filter: str) -> AxisMap:
    """Return where the output samples lie along one stored axis of the source, in the stored direction."""
    crop, placed, out_axis = framing.crop, framing.placed, axis ^ framing.orientation.transposed
    flipped, length = framing.orientation.flips[out_axis], framing.rotated[out_axis]
    outputs = target.samples(out_axis, framing.size[out_axis])
    # These two ratios convert a distance from the output to the rotated picture, and from there to the stored frame.
    to_rotated, to_stored = Fraction(crop[out_axis], placed[out_axis]), Fraction(framing.visible[axis], length)
    # Follow the first output sample back to the stored frame. If the axis is flipped, the last sample comes first.
    in_output = target.subsampling[out_axis] * (outputs - 1 if flipped else 0) + target.first_position(out_axis, filter)
    in_rotated = crop[2 + out_axis] + (in_output - placed[2 + out_axis]) * to_rotated
    in_stored = framing.hidden[axis] + (length - in_rotated if flipped else in_rotated) * to_stored
    first = (in_stored - source.first_position(axis, filter)) / source.subsampling[axis]
    spacing = to_rotated * to_stored * target.subsampling[out_axis] / source.subsampling[axis]
    return AxisMap(source.samples(axis, framing.stored[axis]), outputs, first, spacing)


def _direct_axis(axis: AxisMap, filter: str) -> Axis | None:
    """Return how the direct sampler reads an axis, or None if the axis needs a tap table."""
    if axis.step not in (1, _HALF):
        return None
    origin = round(axis.first)
    phase = axis.first - origin
    if origin < 0 or origin + (axis.outputs - 1) // (2 if axis.step == _HALF else 1) >= axis.samples:
        return None
    if axis.step == 1 and phase == 0:
        return Axis(axis.samples, origin=origin)
    if axis.step == _HALF and phase in (0, Fraction(-1, 4)) and filter in _DIRECT_FILTERS:
        return Axis(axis.samples, origin=origin, upsampling=_upsampling(phase, filter))
    return None


@cache
def _upsampling(phase: Fraction, filter: str) -> Upsampling:
    """Return the direct sampler's weights for upsampling by two.

    They are read from a small tap table, at the two pixels of its middle sample, which the edges do not affect.
    """
    taps = build_taps(AxisMap(5, 10, phase, _HALF), filter, antialias=True)

    def quarters(pixel: int, sample: int) -> int:
        return round(4 * float(taps.weights[pixel][taps.start[pixel] + np.arange(taps.count) == sample].sum()))

    return Upsampling(1, quarters(pixel=4, sample=1), quarters(pixel=5, sample=3))


def _windowed(sampling: Sampling, framing: Framing) -> Sampling:
    """Restrict a sampling to the framing's window, if it has one.

    The window is cut out of the tables for the whole output, so its pixels are exactly those of the whole output.
    """
    if not framing.window:
        return sampling
    width, height, left, top = sampling.orientation.undo(framing.window, framing.size)

    def cut(axis: Axis, start: int, count: int) -> Axis:
        if axis.taps:
            return axis._replace(taps=Taps(axis.taps.start[start:][:count], axis.taps.weights[start:][:count]))
        return axis._replace(origin=axis.origin + (start >> axis.upsampling.shift))

    grids = tuple(Grid(cut(x, left, width), cut(y, top, height), filter) for x, y, filter in sampling.grids)
    return sampling._replace(grids=grids, size=Size(width, height), picture=Box(width, height))


def _transposed(sampling: Sampling) -> Sampling:
    """Swap the axes of a sampling, so that it resamples horizontally first. The writer swaps them back."""
    width, height, left, top = sampling.picture
    return sampling._replace(
        grids=tuple(Grid(y, x, filter) for x, y, filter in sampling.grids),
        size=Size(sampling.size.height, sampling.size.width),
        picture=Box(height, width, top, left),
        orientation=sampling.orientation._replace(transposed=not sampling.orientation.transposed),
        transposes_source=True,
    )


def _with_margin(sampling: Sampling) -> Sampling:
    """Extend tap tables that cover only the picture, so that they cover the margin too.

    A later step fills the margin, so each pixel of it can simply repeat the taps of the nearest pixel of the picture.
    """
    size = sampling.size
    (left, width), (top, height) = (_picture_span(sampling.picture, size, axis) for axis in (0, 1))
    if (width, height) == size:
        return sampling
    x, y, _ = sampling.grids[0]
    assert x.taps and y.taps
    if (size.width - width) * x.taps.count + (size.height - height) * y.taps.count > _MAX_MARGIN_TAPS:
        # Earlier passes resample the picture alone. This pass then copies their result, with one tap for each pixel.
        inner = Sampling(Sampler.SEPARABLE, (), Size(width, height), Box(width, height))
        inner = inner._replace(transposes_source=sampling.transposes_source)
        resamplings = tuple(inner._replace(grids=(grid, grid)) for grid in sampling.grids)
        x, y = (Axis(n, build_taps(AxisMap(n, n, Fraction(0), Fraction(1)), "nearest", False)) for n in inner.size)
        copy = Grid(x, y, "nearest")
        sampling = sampling._replace(grids=(copy, copy), transposes_source=False, resamplings=resamplings)

    def padded(axis: Axis, before: int, after: int) -> Axis:
        assert axis.taps
        return axis._replace(taps=axis.taps.padded(before, after))

    right, bottom = size.width - left - width, size.height - top - height
    grids = tuple(Grid(padded(x, left, right), padded(y, top, bottom), filter) for x, y, filter in sampling.grids)
    return sampling._replace(grids=grids)


def _warp_grid(stored: Size, positions: SamplePositions, filter: str) -> Grid:
    """Return how the warp sampler reads the planes whose samples lie at these positions."""

    def warp_axis(axis: int) -> Axis:
        shift, offset = positions.subsampling[axis].bit_length() - 1, _HALF - positions.first_position(axis, filter)
        return Axis(positions.samples(axis, stored[axis]), shift=shift, offset=float(offset))

    return Grid(warp_axis(0), warp_axis(1), filter)


def plan_warp(framing: Framing) -> Warp:
    """Return the warp from the output to the stored frame. It includes the orientation and the pixel aspect ratio."""
    assert framing.warp
    orientation, visible = framing.orientation, framing.visible
    square = orientation.apply(framing.rotated)  # The size along the stored axes, with square pixels.
    if square == visible == framing.stored and orientation == UNROTATED:
        return Warp(framing.warp, framing.border)
    to_square = matrices.inverse(matrices.orienting(orientation, square))
    assert to_square
    to_stored = matrices.scaling(visible.width / square.width, visible.height / square.height, *framing.hidden)
    matrix = matrices.chain(framing.warp, matrices.CENTRES_TO_EDGES, to_square, to_stored, matrices.EDGES_TO_CENTRES)
    return Warp(matrix, framing.border)
