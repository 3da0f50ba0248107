"""Computes the unrounded output in its own units, which are code values or normalised floats."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from gpuconv.backends.reference import colour
from gpuconv.backends.reference.colour_spaces import colour_in_space
from gpuconv.backends.reference.composing import Composition, Pixels
from gpuconv.backends.reference.numbers import NumberSampler
from gpuconv.backends.reference.resampling import BLOCK, Resampler, Spacing
from gpuconv.backends.reference.samples import Floats, values_of
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.planning.framing import Framing
from gpuconv.planning.spec import Spec


class Band(NamedTuple):
    """Some rows of one component of the output."""

    component: Component
    rows: slice
    exact: Floats
    trust: Floats | float  # An error is multiplied by this before it is compared with the limit.


def evaluate(spec: Spec, frame: Bytes) -> Iterator[Band]:
    """Yield the exact output in bands. `frame` holds the source, followed by any layers that are not stills."""
    format, size = spec.result.format, spec.result.size
    if format.is_numbers:
        yield from _evaluate_numbers(spec, frame)
        return
    # The cache helps because every component reads the same rows. Subsampled ones also read the rows around them.
    compose = lru_cache(maxsize=4)(Composition(spec, frame).pixels)
    for top in range(0, size.height, BLOCK):
        for number, part in enumerate(format.components):
            rows = range(top, min(top + BLOCK, format.samples(part, size).height))
            if not rows:
                continue
            with np.errstate(all="ignore"):
                if spec.plane_by_plane:
                    exact, trust = _from_plane(spec, frame, number, rows)
                else:
                    exact, trust = _from_rgb(spec, compose, number, rows)
            if not format.is_float:
                exact = np.clip(exact, 0, 65535 if spec.repacks else 2 ** format.depth_of(part) - 1)
            yield Band(part, slice(rows.start, rows.stop), exact, trust)
        for part in format.padding:
            shape, value = (min(BLOCK, size.height - top), size.width), 255.0 if format.filler else 0.0
            yield Band(part, slice(top, top + BLOCK), np.full(shape, value), 1.0)


def _evaluate_numbers(spec: Spec, frame: Bytes) -> Iterator[Band]:
    height = spec.result.size.height
    for top in range(0, height, BLOCK):
        rows = range(top, min(top + BLOCK, height))
        sampler = NumberSampler(spec, rows)
        for source_part, part in zip(spec.source.format.components, spec.result.format.components, strict=True):
            with np.errstate(all="ignore"):
                exact = sampler.values(values_of(frame, spec.source, source_part))
            yield Band(part, slice(rows.start, rows.stop), exact, sampler.trust)


def _from_plane(spec: Spec, frame: Bytes, number: int, rows: range) -> tuple[Floats, Floats | float]:
    """Return rows of one component and their trust, for YUV to YUV, where each plane is resampled on its own."""
    source, result = spec.source.format, spec.result.format
    part = result.components[number]

    def resampler_of(source_part: Component) -> Resampler:
        filter = spec.chroma_filter if part.subsampled or source_part.subsampled else spec.filter
        spacings = Spacing.of(source_part, source, spec.colour), Spacing.of(part, result, spec.result_colour)
        return Resampler(spec.framing, filter, spec.antialias, *spacings)

    def values(source_part: Component) -> Floats:
        codes = resampler_of(source_part).of_plane(values_of(frame, spec.source, source_part), rows)
        return np.asarray(colour.decoded(codes, source_part.name, spec.colour, source.depth))

    value: Floats | float = 1.0  # If the source has no alpha, the result is opaque.
    if spec.changes_matrix and part.name != "A":
        y, pb, pr = map(values, source.components[:3])
        rgb = colour.to_rgb(y, pb, pr, spec.colour.values.matrix)
        value = colour.to_yuv(rgb[0], rgb[1], rgb[2], spec.result_colour.values.matrix)[number]
    elif number < len(source.components):
        value = values(source.components[number])
    resampler = resampler_of(source.components[number if number < len(source.components) else 0])
    red, green, blue, alpha = colour_in_space(spec.fill, spec.spaces.result)
    fill = [*colour.to_yuv(red, green, blue, spec.result_colour.values.matrix), alpha][number]
    filled = np.where(resampler.in_picture(rows), value, fill)
    return colour.encoded(filled, part.name, spec.result_colour, result.depth), 1.0


def _from_rgb(spec: Spec, compose: Callable[[range], Pixels], number: int, rows: range) -> tuple[Floats, Floats]:
    """Return rows of one component and their trust, computed from RGBA."""
    format = spec.result.format
    part = format.components[number]

    def value(wanted: range) -> Floats:
        *colours, alpha = compose(wanted).rgba
        if format.model == "yuv":
            colours = colour.to_yuv(colours[0], colours[1], colours[2], spec.result_colour.values.matrix)
        return np.asarray([*colours, alpha][number])

    if part.subsampled:
        spacing = Spacing.of(part, format, spec.result_colour)
        resampler = Resampler(Framing.whole(spec.result.size), spec.subsampling_filter, spec.antialias, target=spacing)
        exact, spread = resampler.of_rows(value, rows), partial(resampler.of_rows, rows=rows, absolute=True)
        # The errors of the pixels add up with the same weights as their values.
        gain = spread(lambda wanted: 1 / np.maximum(compose(wanted).trust, 1e-30))
        trust = spread(lambda wanted: np.ones_like(compose(wanted).trust)) / gain
    else:
        exact, trust = value(rows), compose(rows).trust
        trust = np.ceil(trust) if part.name == "A" else trust
    if format.is_float:
        return (spec.result.float_white * exact - spec.mean[number]) / spec.std[number], trust
    return colour.encoded(exact, part.name, spec.result_colour, format.depth_of(part)), trust
