"""Turns the source's planes into RGBA at the output's size.

The order is: resample, apply the matrix, clamp, convert the colour space, fill, blend and overlay.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference import colour
from gpuconv.backends.reference.colour_spaces import colour_in_space, converted
from gpuconv.backends.reference.resampling import Resampler, Spacing
from gpuconv.backends.reference.samples import Floats, picture_plane
from gpuconv.backends.reference.warping import Points
from gpuconv.model.buffers import Bytes
from gpuconv.planning.framing import Framing
from gpuconv.planning.spec import Spec

_MIN_ALPHA = 1 / 1024  # A resampled pixel with less alpha than this has no colour.


class Pixels(NamedTuple):
    """Some rows of the output, as RGBA."""

    rgba: Floats  # The shape is (4, rows, width), and the values are from 0 to 1. For grey, R, G and B are equal.
    trust: Floats  # This is the resampled alpha, or 0 where more than one answer is right. It applies to R, G and B.


def weighted_blend(a: Floats, b: Floats, weight_a: Floats, weight_b: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the blend, and where it can be trusted. It cannot where the two weights nearly cancel each other."""
    total = weight_a + weight_b
    return (weight_a * a + weight_b * b) / (total + 1e-5), np.abs(total) >= (np.abs(weight_a) + np.abs(weight_b)) / 16


class Composition:
    """One input frame with its layers, from which any rows of the output can be computed."""

    def __init__(self, spec: Spec, frame: Bytes) -> None:
        self._spec = spec
        self._grey = spec.result.format.model == "gray"
        self._planes = [picture_plane(frame, spec.source, part) for part in spec.source.format.components]
        self._layers = {
            layer.role: Composition(layer.spec, layer.still.frame if layer.still else frame[layer.offset :])
            for layer in spec.layers
        }

    def pixels(self, rows: range) -> Pixels:
        """Return these rows of the output."""
        spec = self._spec
        rgba, trust, coverage = self._sample(rows)
        if spec.framing.resamples and not np.isfinite(rgba).all():
            trust = np.zeros_like(trust)  # How far a NaN or an infinity spreads depends on how the taps are padded.
        if spec.clamps and not spec.repacks:
            rgba = np.clip(np.nan_to_num(rgba), 0, 1)
        if spec.conversion:
            rgba[:3] = converted(rgba[:3], spec.conversion, clamps=spec.clamps)
        if self._grey and (spec.source.format.model == "rgb" or spec.conversion):
            rgba[:3] = colour.grey(*rgba[:3])
        if spec.flattens:
            rgba = rgba[3] * rgba + (1 - rgba[3]) * self._constant(spec.fill)
            rgba[3] = 1
        rgba = coverage * rgba + (1 - coverage) * self._constant(spec.fill)
        return self._overlay(self._blend(Pixels(rgba, np.where(coverage > 0, trust, 1)), rows), rows)

    def _constant(self, codes: Sequence[int]) -> Floats:
        """Return an 8-bit sRGB colour, with or without alpha, as one pixel in the result's space."""
        rgba = colour_in_space(codes, self._spec.spaces.result)
        if self._grey:
            rgba[:3] = colour.grey(*rgba[:3])
        return np.reshape(rgba, (4, 1, 1))

    def _sample(self, rows: range) -> tuple[Floats, Floats, Floats]:
        """Return the unclamped RGBA, its trust, and how much of each pixel the picture covers."""
        spec, framing = self._spec, self._spec.framing
        points = Points(framing, rows) if framing.warp else None

        def resample(plane: NDArray[Any], spacing: Spacing, filter: str) -> Floats:
            if points:
                return points.sample(plane, spacing, filter)
            return Resampler(framing, filter, spec.antialias, spacing).of_plane(plane, rows)

        if spec.premultiplies:
            rgba = np.array([resample(plane, Spacing(), spec.filter) for plane in self._premultiplied])
            transparent, borderline = rgba[3] < _MIN_ALPHA, np.abs(rgba[3] - _MIN_ALPHA) <= 1e-6
            rgba[:3] = np.where(transparent, 0, rgba[:3] / rgba[3])
            trust = np.where(transparent, 1, np.minimum(rgba[3], 1)) * ~borderline
        else:
            rgba = self._to_rgba(resample)
            trust = np.ones_like(rgba[0])
        if not points:
            return rgba, trust, Resampler(framing, spec.filter, spec.antialias).in_picture(rows).astype(np.float64)
        coverage = points.coverage(spec.filter)
        if "nearest" in (spec.filter, spec.chroma_filter):
            undecided = points.undecided()
            trust, coverage = trust * ~undecided, np.where(undecided, 1, coverage)
        return rgba, trust, coverage

    @cached_property
    def _premultiplied(self) -> Floats:
        """The whole source at its own size, as RGBA with premultiplied alpha."""
        size, antialias = self._spec.source.size, self._spec.antialias

        def upsample(plane: NDArray[Any], spacing: Spacing, filter: str) -> Floats:
            return Resampler(Framing.whole(size), filter, antialias, spacing).of_plane(plane, range(size.height))

        rgba = self._to_rgba(upsample)
        rgba[:3] *= rgba[3]
        return rgba

    def _to_rgba(self, resample: Callable[[NDArray[Any], Spacing, str], Floats]) -> Floats:
        """Resample each plane of the source, and convert the results to RGBA."""
        spec, format = self._spec, self._spec.source.format
        values = {}
        for part, plane in zip(format.components, self._planes, strict=True):
            filter = spec.chroma_filter if part.subsampled else spec.filter
            codes = resample(plane, Spacing.of(part, format, spec.colour), filter)
            if format.is_float:
                codes = codes / spec.source.float_white * 255
            values[part.name] = colour.decoded(codes, part.name, spec.colour, format.depth)
        if format.model == "rgb":
            rgb = [values[name] for name in "RGB"]
        elif format.model == "gray" or (self._grey and not spec.conversion):
            rgb = [values["Y"]] * 3
        else:
            rgb = colour.to_rgb(values["Y"], values["U"], values["V"], spec.colour.values.matrix)
        return np.array([*rgb, values["A"] if spec.reads_alpha else np.ones_like(rgb[0])])

    def _blend(self, pixels: Pixels, rows: range) -> Pixels:
        spec, (first, trust) = self._spec, pixels
        layers = {role: layer.pixels(rows) for role, layer in self._layers.items() if role != "overlay"}
        for layer in layers.values():
            trust = np.minimum(trust, layer.trust)
        if not spec.blend_colour and "blend" not in layers:
            return pixels
        second = self._constant(spec.blend_colour) if spec.blend_colour else layers["blend"].rgba
        if "weights_a" in layers:
            weights = layers["weights_a"].rgba[0], layers["weights_b"].rgba[0]
            mixed, trusted = weighted_blend(first, second, *weights)
            if any(layer.spec.framing.resamples for layer in spec.layers if layer.role.startswith("weights")):
                # A resampled weight carries the rounding errors of its neighbours, which may be much larger than it.
                trusted &= np.abs(sum(weights)) >= np.abs(weights).max() / 16
            return Pixels(np.clip(np.nan_to_num(mixed), 0, 1) if spec.clamps_blend else mixed, trust * trusted)
        share = layers["mask"].rgba[0] if spec.alpha is None else spec.alpha
        return Pixels((1 - share) * first + share * second, trust)

    def _overlay(self, pixels: Pixels, rows: range) -> Pixels:
        spec, box, (rgba, trust) = self._spec, self._spec.overlay_at, pixels
        if not box:
            return pixels
        top, bottom = max(rows.start, box.top), min(rows.stop, box.top + box.height)
        left, right = max(0, box.left), min(spec.result.size.width, box.left + box.width)
        if top >= bottom or left >= right:
            return pixels
        over, overlay_trust = (
            part[..., left - box.left : right - box.left]
            for part in self._layers["overlay"].pixels(range(top - box.top, bottom - box.top))
        )
        covered = np.s_[..., top - rows.start : bottom - rows.start, left:right]
        under, alpha = rgba[covered], over[3] * spec.opacity
        if self._grey:
            over[:3] = colour.grey(*over[:3])
        below = (under[3] if spec.result.format.has_alpha else 1) * (1 - alpha)
        total = alpha + below
        under[:3] = np.where(total > 0, (alpha * over[:3] + below * under[:3]) / total, under[:3])
        under[3] = total
        trust[covered] *= overlay_trust > 0
        if spec.framing.resamples or any(layer.spec.framing.resamples for layer in spec.layers):
            trust[covered] = np.minimum(trust[covered], total)
        return Pixels(rgba, trust)
