"""The unrounded output, in its own units: normalised, or coded as YUV."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from gpuconv.backends.reference import colour
from gpuconv.backends.reference.composing import Composition, Pixels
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
    trust: Floats | float  # what an error is multiplied by before it is judged


def evaluate(spec: Spec, frame: Bytes) -> Iterator[Band]:
    """`frame` is one input buffer: the source, and any layers that move."""
    format, size = spec.result.format, spec.result.size
    # Every component reads the same rows, and subsampled ones those around them too.
    compose = lru_cache(maxsize=4)(Composition(spec, frame).pixels)
    for top in range(0, size.height, BLOCK):
        for number, part in enumerate(format.components):
            rows = range(top, min(top + BLOCK, format.samples(part, size).height))
            if not rows:
                continue
            with np.errstate(all="ignore"):
                exact, trust = (
                    _plane(spec, frame, number, rows) if spec.plane_by_plane else _from_rgb(spec, compose, number, rows)
                )
            if not format.is_float:
                exact = np.clip(exact, 0, 65535 if spec.repacks else spec.result.white)
            yield Band(part, slice(rows.start, rows.stop), exact, trust)
        for part in format.padding:
            yield Band(part, slice(top, top + BLOCK), np.zeros((min(BLOCK, size.height - top), size.width)), 1.0)


def _plane(spec: Spec, frame: Bytes, number: int, rows: range) -> tuple[Floats, float]:
    """YUV to YUV: each plane goes straight to its own."""
    given, made = spec.source.format, spec.result.format
    part, read = made.components[number], given.components[number if number < len(given.components) else 0]
    resampler = Resampler(
        spec.framing,
        spec.chroma_filter if part.subsampled or read.subsampled else spec.filter,
        spec.antialias,
        Spacing.of(read, given, spec.colour),
        Spacing.of(part, made, spec.result_colour),
    )
    codes = resampler.of_plane(values_of(frame, spec.source, read), rows)
    value = colour.decoded(codes, part.name, spec.colour, given.depth) if read.name == part.name else 1.0
    red, green, blue, alpha = (code / 255 for code in spec.fill)
    fill = [*colour.to_yuv(red, green, blue, spec.result_colour.values.matrix), alpha][number]
    return colour.encoded(
        np.where(resampler.in_picture(rows), value, fill), part.name, spec.result_colour, made.depth
    ), 1.0


def _from_rgb(spec: Spec, compose: Callable[[range], Pixels], number: int, rows: range) -> tuple[Floats, Floats]:
    format = spec.result.format
    part = format.components[number]

    def value(wanted: range) -> Floats:
        red, green, blue, alpha = compose(wanted).rgba
        colours = (
            colour.to_yuv(red, green, blue, spec.result_colour.values.matrix)
            if format.model == "yuv"
            else [red, green, blue]
        )
        return np.asarray([*colours, alpha][number])

    if part.subsampled:
        spacing = Spacing.of(part, format, spec.result_colour)
        resampler = Resampler(Framing.whole(spec.result.size), spec.subsampling_filter, spec.antialias, target=spacing)
        exact, spread = resampler.of_rows(value, rows), partial(resampler.of_rows, rows=rows, absolute=True)
        # Errors add up as their samples do.
        gain = spread(lambda wanted: 1 / np.maximum(compose(wanted).trust, 1e-30))
        trust = spread(lambda wanted: np.ones_like(compose(wanted).trust)) / gain
    else:
        exact, trust = value(rows), compose(rows).trust
        trust = np.ceil(trust) if part.name == "A" else trust
    if format.is_float:
        return (spec.result.float_white * exact - spec.mean[number]) / spec.std[number], trust
    return colour.encoded(exact, part.name, spec.result_colour, format.depth), trust
