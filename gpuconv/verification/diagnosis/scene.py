"""The frame that is being explained: the input, what the reference makes of it, and what was found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuconv.backends.reference import component_view
from gpuconv.backends.reference.composing import Composition
from gpuconv.backends.reference.resampling import BLOCK
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.memory import (
    Indices,
    Values,
    as_values,
    codes_per_step,
    taken_as,
    with_swapped,
    words_at,
)
from gpuconv.verification.diagnosis.recipe import Storing

# The finest difference that counts, in steps: a code of a 10-bit sample.
_FINEST_GRAIN = 0.25


@dataclass(frozen=True, eq=False)
class Scene:
    spec: Spec
    source: Bytes
    raw_input: bool  # whether the --in- options can describe it otherwise
    result: Bytes  # as it was found
    frame_format: FrameFormat  # of that: the Spec's result, unless its length showed padding
    expected: list[Values]  # each component, unrounded, in the output's own units

    @property
    def parts(self) -> tuple[Component, ...]:
        return self.frame_format.format.components

    @property
    def colours(self) -> range:
        """The numbers of the components that are not alpha."""
        return range(min(3, len(self.parts)))

    @cached_property
    def exact(self) -> list[Values]:
        """`expected`, in steps."""
        return [self._in_steps(number, plane) for number, plane in enumerate(self.expected)]

    @cached_property
    def top(self) -> float:
        """The greatest value of a sample."""
        return self.frame_format.white / codes_per_step(self.frame_format)

    @cached_property
    def grain(self) -> float:
        return max(_FINEST_GRAIN, self.spacing(1.0))

    def spacing(self, scale: float) -> float:
        """Between two values that the file can hold. Floats that were bytes on the way have that of bytes."""
        format = self.frame_format.format
        if not format.is_float:
            return max(1.0, 0.5**format.shift / scale) / codes_per_step(self.frame_format)
        if self._whole_in_scale == scale:
            return 1.0
        return _FINEST_GRAIN * (format.dtype == "float16")

    def found(self, storing: Storing, number: int, rows: Indices, columns: Indices) -> Values:
        """A grid of one component in steps, if it was stored this way."""
        frame_format = taken_as(self.frame_format, storing.out_format, storing.out_padding)
        format = with_swapped(frame_format.format) if storing.swapped_last else frame_format.format
        part = format.components[number]
        columns, rows = (
            length - 1 - at if flipped else at
            for at, length, flipped in zip(
                (columns, rows), format.samples(part, frame_format.size), storing.out_flips, strict=True
            )
        )
        codes = as_values(*words_at(self.result, frame_format, part, rows, columns)) / np.float32(2**format.shift)
        return self._in_steps(number, codes) / np.float32(storing.alpha_scale if number == 3 else storing.scale)

    @cached_property
    def blank(self) -> list[int]:
        """The numbers of alpha, or of both chroma planes, if they hold only zeros and should not."""

        def is_blank(number: int) -> bool:
            words = words_at(self.result, self.frame_format, self.parts[number], *self.everywhere(number))[0]
            return not words.any() and bool(np.median(self.exact[number]) > 8)

        groups = [[1, 2]] * (self.frame_format.format.model == "yuv") + [[3]] * self.frame_format.format.has_alpha
        return [number for group in groups if all(map(is_blank, group)) for number in group]

    def everywhere(self, number: int) -> tuple[Indices, Indices]:
        rows, columns = self.expected[number].shape
        return np.arange(rows), np.arange(columns)

    @cached_property
    def shares(self) -> Values | None:
        """How much of each pixel is the input's, where other pictures or colours are mixed in."""
        spec = self.spec
        if not (spec.blend_colour or spec.layers or spec.flattens):
            return None
        height, ends = spec.result.size.height, []
        for level in (0, spec.source.white):
            frame, format = self.source.copy(), spec.source.format
            for part in format.components[:3]:
                code = 2 ** (format.depth - 1) if part.name in "UV" else level
                component_view(frame, spec.source, part)[:] = code * 2**format.shift
            flat = Composition(spec, frame)
            with np.errstate(all="ignore"):
                bands = [flat.pixels(range(top, min(top + BLOCK, height))).rgba[1] for top in range(0, height, BLOCK)]
            ends.append(np.vstack(bands).astype(np.float32))
        return ends[1] - ends[0]

    def _in_steps(self, number: int, codes: Values) -> Values:
        if self.frame_format.format.is_float:
            codes = codes * np.float32(self.spec.std[number]) + np.float32(self.spec.mean[number])
        return codes / np.float32(codes_per_step(self.frame_format))

    @cached_property
    def _whole_in_scale(self) -> float | None:
        rows, columns = (every[:: len(every) // 50 + 1] for every in self.everywhere(0))
        slack = 0.13 if self.frame_format.format.dtype == "float16" else 0.002
        for scale in (1.0, 255.0, 1 / 255):
            steps = self.found(Storing(scale=scale), 0, rows, columns)
            if 2 < np.median(steps[steps > 0.5] if (steps > 0.5).any() else 0) < 256:
                return scale if np.mean(np.abs(steps - np.rint(steps)) < slack) > 0.98 else None
        return None
