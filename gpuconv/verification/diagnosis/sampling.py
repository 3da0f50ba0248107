"""The fault model's first stage, which resamples the input's components to a grid of the output's samples.

It is a chain of `Fetch` functions. Each one asks the one before it for just the rows and columns that its taps reach.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuconv.backends.reference.resampling import Spacing, in_stored
from gpuconv.backends.reference.warping import Points
from gpuconv.model import matrices
from gpuconv.model.buffers import Bytes
from gpuconv.model.filters import WARP_TAPS
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Orientation
from gpuconv.planning.framing import Framing
from gpuconv.planning.spec import Spec
from gpuconv.planning.taps import AxisMap, build_taps
from gpuconv.verification.diagnosis import memory
from gpuconv.verification.diagnosis.memory import Indices, SampleGrid, Values
from gpuconv.verification.diagnosis.settings import NO_FLIPS, SamplingFaults

Fetch: TypeAlias = Callable[[SampleGrid], Values]

COVERAGE = -1  # In place of a component's index, this asks where the picture is.


class _Resampling(NamedTuple):
    """One resize or warp of one component. The last three fields are those of `SamplingFaults`."""

    framing: Framing
    filter: str
    antialias: bool
    source: Spacing = Spacing()
    target: Spacing = Spacing()
    shift: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))
    corners: bool = False
    ratios: tuple[Fraction, Fraction] | None = None


def sample(spec: Spec, data: Bytes, faults: SamplingFaults, index: int, subsampled: bool, grid: SampleGrid) -> Values:
    """Return one input component in 8-bit steps, on a grid of the output's full-size or `subsampled` samples."""
    frame_format = memory.taken_as(spec.source, faults.in_format, faults.in_padding)
    component = frame_format.format.components[max(index, 0)]
    framing = replace(spec.framing, rotation=spec.framing.rotation.then(Orientation(False, faults.flips)))
    framing = replace(framing, warp=faults.warp or framing.warp)
    filter = faults.filter or (spec.filter if framing.resamples else "bilinear")
    antialias = spec.antialias if faults.antialias is None else faults.antialias
    chroma_antialias = antialias if faults.chroma_antialias is None else faults.chroma_antialias
    subsampling_filter = faults.chroma_filter or spec.subsampling_filter
    source, target = Spacing(), Spacing()
    if component.subsampled:
        if faults.chroma_index:
            component = replace(component, step=faults.chroma_index[2])
        subsampling = faults.chroma_index[:2] if faults.chroma_index else spec.source.format.subsampling
        source = Spacing(subsampling, faults.in_siting or spec.colour.values.siting)
    if subsampled:
        target = Spacing(spec.result.format.subsampling, faults.out_siting or spec.result_colour.values.siting)

    # Read the stored samples. Two faults upsample chroma before anything else happens to it.
    read = partial(_read, data, frame_format, faults, component)
    fetch: Fetch = partial(read, 0)
    if component.subsampled and (faults.upsamples_first or faults.chroma_rows):
        upsampling = _Resampling(Framing.whole(framing.stored), subsampling_filter, True, source)
        fetch, source = partial(_resized, fetch, upsampling), Spacing()
        if faults.chroma_rows and not subsampled:
            fetch = partial(_alternating_rows, fetch, partial(_resized, partial(read, 1), upsampling))

    # Resize or warp. Chroma either goes straight to the output's subsampling, or is downsampled afterwards.
    direct = spec.plane_by_plane and not faults.upsamples_first
    resized = target if direct else Spacing()
    if (source, resized) != (Spacing(), Spacing()):
        chroma_filter = filter if framing.resamples and spec.chroma_filter == spec.filter else spec.chroma_filter
        filter, antialias = faults.chroma_filter or chroma_filter, chroma_antialias
    main = _Resampling(framing, filter, antialias, source, resized, faults.shift, faults.corners, faults.ratios)
    if index == COVERAGE:
        return _coverage(main, target.subsampling, grid)
    fetch = partial(_warped if framing.warp else _resized, fetch, main)
    if subsampled and not direct:
        downsampling = _Resampling(Framing.whole(framing.size), subsampling_filter, chroma_antialias, target=target)
        fetch = partial(_resized, fetch, downsampling)

    codes = fetch(grid)
    if faults.rounding:
        codes = np.rint(codes) if faults.rounding == "even" else np.floor(codes + 0.5)
    return codes / np.float32(memory.codes_per_step(spec.source))


def _read(
    data: Bytes, source: FrameFormat, faults: SamplingFaults, component: Component, half_rows: int, grid: SampleGrid
) -> Values:
    """Read a component's codes, with `half_rows` times half a stride added to every address."""
    format, stride = source.format, source.layout.planes[component.plane].stride
    offset = half_rows * (stride // 2 // format.sample_bytes * format.sample_bytes)
    words, inside = memory.read_words(data, source, component, grid, NO_FLIPS, offset)
    if component.name in faults.signed:
        words = words.view(f"i{format.sample_bytes}")
    if faults.in_bits:
        words = words.astype(np.int32) >> faults.in_bits[0] & faults.in_bits[1]
    elif format.shift:
        words = words >> format.shift
    return memory.as_values(words, inside)


def _alternating_rows(even: Fetch, odd: Fetch, grid: SampleGrid) -> Values:
    return np.where(grid.rows[:, None] % 2, odd(grid), even(grid))


def _resized(fetch: Fetch, resampling: _Resampling, grid: SampleGrid) -> Values:
    across, down = _taps(resampling, 0, grid.columns.tobytes()), _taps(resampling, 1, grid.rows.tobytes())
    if resampling.framing.orientation.transposed:
        block = fetch(SampleGrid(across.needed, down.needed)).T
    else:
        block = fetch(SampleGrid(down.needed, across.needed))
    return across.apply(np.ascontiguousarray(down.apply(block).T)).T


class _SparseTaps(NamedTuple):
    """The filter taps for some of the outputs along one axis."""

    needed: Indices  # The input samples that any tap reads.
    places: Indices  # For each output and tap, an index into `needed`.
    weights: Values

    def apply(self, lines: Values) -> Values:
        """Filter along the first axis of `lines`, which has one line for each needed sample."""
        if self.places.shape[1] == 1:
            return lines[self.places[:, 0]]
        return np.asarray(self.weights[:, None] @ lines[self.places])[:, 0]


@lru_cache(maxsize=1024)
def _taps(resampling: _Resampling, axis: int, output_bytes: bytes) -> _SparseTaps:
    """Build the taps for some outputs. Their indices come as bytes, because an array cannot be a cache key."""
    line, outputs, order = _axis_map(resampling, axis), np.frombuffer(output_bytes, np.intp), 1
    if line.step < 0:  # The axis is flipped: build the taps from its other end, and reverse them.
        last = line.outputs - 1
        line, outputs, order = replace(line, first=line.first + last * line.step, step=-line.step), last - outputs, -1
    taps = build_taps(line, resampling.filter, resampling.antialias, outputs[::order])
    reached = taps.start[::order, None] + np.arange(taps.count)
    needed = np.unique(reached)
    return _SparseTaps(needed, needed.searchsorted(reached), taps.weights[::order].astype(np.float32))


@lru_cache(maxsize=256)
def _axis_map(resampling: _Resampling, axis: int) -> AxisMap:
    """Work out where the centres of the output's samples lie among the stored samples, along one axis."""
    framing, filter, _, source, target, shift, corners, ratios = resampling
    stored_axis, half = in_stored(framing, axis, Fraction(0))[0], Fraction(1, 2)
    in_factor, out_factor = source.subsampling[stored_axis], target.subsampling[axis]
    inputs, outputs = math.ceil(framing.stored[stored_axis] / in_factor), math.ceil(framing.size[axis] / out_factor)
    crop, placed, first_input = framing.crop[axis], framing.placed[axis], source.first(stored_axis, filter)

    def centre(output: int) -> Fraction:
        in_placed = out_factor * output + target.first(axis, filter) - framing.placed[2 + axis]
        in_crop = in_placed * (ratios[axis] if ratios else Fraction(crop, placed))
        if corners and min(crop, placed) > 1:
            in_crop = half + (in_placed - half) * (crop - 1) / (placed - 1)
        return (in_stored(framing, axis, framing.crop[2 + axis] + in_crop + shift[axis])[1] - first_input) / in_factor

    return AxisMap(inputs, outputs, centre(0), centre(1) - centre(0))


def _warped(fetch: Fetch, resampling: _Resampling, grid: SampleGrid) -> Values:
    framing, filter, _, source, *_ = resampling
    whole = SampleGrid(*(np.arange(math.ceil(framing.stored[axis] / source.subsampling[axis])) for axis in (1, 0)))
    points = _points(resampling, grid)
    return points.sample(fetch(whole), source, filter if filter in WARP_TAPS else "bilinear").astype(np.float32)


def _points(resampling: _Resampling, grid: SampleGrid) -> Points:
    assert resampling.framing.warp
    warp = matrices.chain(resampling.framing.warp, matrices.scaling(1, 1, *map(float, resampling.shift)))
    if resampling.corners:
        warp = matrices.chain(matrices.CENTRES_TO_EDGES, warp, matrices.EDGES_TO_CENTRES)
    return Points(replace(resampling.framing, warp=warp), *grid)


def _coverage(resampling: _Resampling, subsampling: tuple[int, int], grid: SampleGrid) -> Values:
    """Return 1 in the picture and 0 in the fill. A warp's edge is unknown, because converters draw it differently."""
    rows, columns = grid.rows * subsampling[1], grid.columns * subsampling[0]
    if resampling.framing.warp:
        covered = _points(resampling, SampleGrid(rows, columns)).coverage("bilinear")
        return np.where(covered % 1, np.nan, covered).astype(np.float32)
    width, height, left, top = resampling.framing.placed
    return np.outer((rows >= top) & (rows < top + height), (columns >= left) & (columns < left + width)).astype("f4")
