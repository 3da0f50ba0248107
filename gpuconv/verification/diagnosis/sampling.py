"""The imitation's first stage: the input's components at a grid of the output's samples.

A grid is some rows crossed with some columns. Each step asks the one before it for the grid that its taps reach.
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
from gpuconv.model.geometry import Orientation
from gpuconv.planning.framing import Framing
from gpuconv.planning.spec import Spec
from gpuconv.planning.taps import AxisMap, build_taps
from gpuconv.verification.diagnosis.memory import Indices, Values, as_values, codes_per_step, taken_as, words_at
from gpuconv.verification.diagnosis.recipe import SamplingFaults

Fetch: TypeAlias = Callable[[Indices, Indices], Values]  # of ascending rows and columns


class _Step(NamedTuple):
    framing: Framing
    filter: str
    antialias: bool
    source: Spacing = Spacing()
    target: Spacing = Spacing()
    shift: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))
    corners: str | None = None


def sampler(spec: Spec, frame: Bytes, sampling: SamplingFaults, number: int, subsampled: bool) -> Fetch:
    """Gives the input's component of that number, in steps, on the output's full grid or its subsampled one."""
    part = taken_as(spec.source, sampling.in_format, sampling.in_padding).format.components[number]
    framing = replace(spec.framing, rotation=spec.framing.rotation.then(Orientation(False, sampling.flips)))
    filter = sampling.filter or (spec.filter if framing.resamples else "bilinear")
    antialias = spec.antialias if sampling.antialias is None else sampling.antialias
    chroma_antialias = antialias if sampling.chroma_antialias is None else sampling.chroma_antialias
    unresized_filter = sampling.chroma_filter or spec.subsampling_filter
    source, target = Spacing(), Spacing()
    if part.subsampled:
        source = Spacing(spec.source.format.subsampling, sampling.in_siting or spec.colour.values.siting)
    if subsampled:
        target = Spacing(spec.result.format.subsampling, sampling.out_siting or spec.result_colour.values.siting)

    stored = partial(_stored, spec, frame, sampling, part)
    fetch: Fetch = partial(stored, 0)
    if part.subsampled and (sampling.converts_first or sampling.chroma_rows):
        upsampling = _Step(Framing.whole(framing.stored), unresized_filter, True, source)
        fetch, source = partial(_resampled, fetch, upsampling), Spacing()
        if sampling.chroma_rows and not subsampled:
            fetch = partial(_alternating, fetch, partial(_resampled, partial(stored, 1), upsampling))

    at_once = spec.plane_by_plane and not sampling.converts_first
    step = _Step(framing, filter, antialias, source, target if at_once else Spacing(), sampling.shift, sampling.corners)
    if (step.source, step.target) != (Spacing(), Spacing()):
        follows = framing.resamples and spec.chroma_filter == spec.filter
        step = step._replace(
            filter=sampling.chroma_filter or (filter if follows else spec.chroma_filter), antialias=chroma_antialias
        )
    fetch = partial(_warped if framing.warp else _resampled, fetch, step)
    if subsampled and not at_once:
        subsampling = _Step(Framing.whole(framing.size), unresized_filter, chroma_antialias, target=target)
        fetch = partial(_resampled, fetch, subsampling)
    if subsampled and sampling.chroma_rows:
        fetch = partial(_left_half_twice, fetch, framing.size.width // 4)
    return partial(_in_steps, fetch, sampling.rounds_between, codes_per_step(spec.source))


def _stored(
    spec: Spec, frame: Bytes, sampling: SamplingFaults, part: Component, half_rows: int, rows: Indices, columns: Indices
) -> Values:
    frame_format = taken_as(spec.source, sampling.in_format, sampling.in_padding)
    format, stride = frame_format.format, frame_format.layout.planes[part.plane].stride
    columns, rows = (
        length - 1 - at if flipped else at
        for at, length, flipped in zip(
            (columns, rows), format.samples(part, frame_format.size), sampling.plane_flips, strict=True
        )
    )
    further = half_rows * (stride // 2 // format.sample_bytes * format.sample_bytes)
    words, inside = words_at(frame, frame_format, part, rows, columns, further)
    if sampling.in_bits:
        words = words >> sampling.in_bits[0] & sampling.in_bits[1]
    elif format.shift:
        words = words >> format.shift
    return as_values(words, inside)


def _alternating(even: Fetch, odd: Fetch, rows: Indices, columns: Indices) -> Values:
    return np.where(rows[:, None] % 2, odd(rows, columns), even(rows, columns))


def _left_half_twice(fetch: Fetch, half: int, rows: Indices, columns: Indices) -> Values:
    """What stays when each row's chroma is written over the second half of the row before it."""
    needed, places = np.unique(np.where(columns < half, columns, columns - half), return_inverse=True)
    return fetch(rows, needed)[:, places]


def _in_steps(fetch: Fetch, ties: str | None, unit: float, rows: Indices, columns: Indices) -> Values:
    codes = fetch(rows, columns)
    if ties:
        codes = np.rint(codes) if ties == "even" else np.floor(codes + 0.5)
    return codes / np.float32(unit)


def _resampled(fetch: Fetch, step: _Step, rows: Indices, columns: Indices) -> Values:
    across, down = _taps(step, 0, columns.tobytes()), _taps(step, 1, rows.tobytes())
    transposed = step.framing.orientation.transposed
    block = fetch(across.needed, down.needed).T if transposed else fetch(down.needed, across.needed)
    return across.apply(np.ascontiguousarray(down.apply(block).T)).T


class _Taps(NamedTuple):
    needed: Indices  # samples
    places: Indices  # among those, as (outputs, taps)
    weights: Values

    def apply(self, lines: Values) -> Values:
        if self.places.shape[1] == 1:
            return lines[self.places[:, 0]]
        return np.asarray(self.weights[:, None] @ lines[self.places])[:, 0]


@lru_cache(maxsize=1024)
def _taps(step: _Step, axis: int, packed: bytes) -> _Taps:
    line, outputs = _line(step, axis), np.frombuffer(packed, np.intp)
    order = 1
    if line.step < 0:
        last = line.outputs - 1
        line, outputs, order = replace(line, first=line.first + last * line.step, step=-line.step), last - outputs, -1
    taps = build_taps(line, step.filter, step.antialias, outputs[::order])
    reached = taps.start[::order, None] + np.arange(taps.count)
    needed = np.unique(reached)
    return _Taps(needed, needed.searchsorted(reached), taps.weights[::order].astype(np.float32))


@lru_cache(maxsize=256)
def _line(step: _Step, axis: int) -> AxisMap:
    framing, filter, _, source, target, shift, corners = step
    stored_axis, half = in_stored(framing, axis, Fraction(0))[0], Fraction(1, 2)
    s_in, s_out = source.subsampling[stored_axis], target.subsampling[axis]
    samples, outputs = math.ceil(framing.stored[stored_axis] / s_in), math.ceil(framing.size[axis] / s_out)
    span, placed = framing.crop[axis], framing.placed[axis]

    def centre(i: int) -> Fraction:
        at = s_out * i + target.first(axis, filter) - framing.placed[2 + axis]
        along = at * span / placed
        if corners == "planes" and min(samples, outputs) > 1:
            along = source.first(stored_axis, filter) + s_in * i * Fraction(math.ceil(span / s_in) - 1, outputs - 1)
        elif corners and min(span, placed) > 1:
            along = half + (at - half) * (span - 1) / (placed - 1)
        stored = in_stored(framing, axis, framing.crop[2 + axis] + along + shift[axis])[1]
        return (stored - source.first(stored_axis, filter)) / s_in

    return AxisMap(samples, outputs, centre(0), centre(1) - centre(0))


def _warped(fetch: Fetch, step: _Step, rows: Indices, columns: Indices) -> Values:
    framing = step.framing
    assert framing.warp
    warp = matrices.chain(framing.warp, matrices.scaling(1, 1, *map(float, step.shift)))
    if step.corners:
        warp = matrices.chain(matrices.CENTRES_TO_EDGES, warp, matrices.EDGES_TO_CENTRES)
    across, down = (np.arange(math.ceil(framing.stored[d] / step.source.subsampling[d])) for d in (0, 1))
    filter = step.filter if step.filter in WARP_TAPS else "bilinear"
    points = Points(replace(framing, warp=warp), rows, columns)
    return points.sample(fetch(down, across), step.source, filter).astype(np.float32)
