"""Runs recipes at some samples of a scene, and says how far each is from what was found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from gpuconv.backends.reference.tone import tone_mapped
from gpuconv.verification.diagnosis.colouring import NEUTRAL, cuts, folded, halves
from gpuconv.verification.diagnosis.memory import Indices, Values, codes_per_step
from gpuconv.verification.diagnosis.recipe import CORRECT, Recipe, SamplingFaults, Storing
from gpuconv.verification.diagnosis.sampling import sampler
from gpuconv.verification.diagnosis.scene import Scene

# The imitation leaves out some rare steps, such as weighing colour by alpha. It is not used where that shows by more.
_FAITHFUL = 0.1
_LEAST_SHARE = 0.1
_BLACK = 16
_LEAST_PERIOD = 3  # steps; values that wrap around more often would match anything
_NO_CHROMA = {
    name: getattr(CORRECT.sampling, name)
    for name in ("chroma_filter", "chroma_antialias", "in_siting", "out_siting", "chroma_rows", "converts_first")
}


class SampleGrid(NamedTuple):
    rows: Indices
    columns: Indices


class _Mix(NamedTuple):
    """The output is `share` times the imitation, plus `rest`."""

    share: Values | float
    rest: Values


class Imitation:
    """Its arrays are flat, and in steps."""

    def __init__(self, scene: Scene, full: SampleGrid, subsampled: SampleGrid) -> None:
        self.scene, self.spec = scene, scene.spec
        self.grids = [subsampled if part.subsampled else full for part in scene.parts]
        self._component = lru_cache(maxsize=64)(self._sample)
        self._inputs = lru_cache(maxsize=16)(self._stack)
        self._rows = lru_cache(maxsize=512)(lambda colouring: folded(self.spec, colouring).astype(np.float32))
        self.found = lru_cache(maxsize=64)(self._find)

    def inputs(self, sampling: SamplingFaults, number: int) -> Values:
        """What the matrix takes for that component of the output, as (4, samples)."""
        return self._inputs(sampling, self.scene.parts[number].subsampled)

    def exact(self, number: int) -> Values:
        return self.scene.exact[number][np.ix_(*self.grids[number])].ravel()

    def errors(self, recipe: Recipe) -> list[Values]:
        """What was found less what the recipe gives, for each component."""
        return [self._error(recipe, number) for number in range(len(self.grids))]

    def evidence(self, recipe: Recipe) -> list[Values]:
        """The same, but unknown wherever the imitation cannot be trusted."""
        return [error + blind for error, blind in zip(self.errors(recipe), self._blind, strict=True)]

    def unmixed(self, storing: Storing, number: int) -> Values:
        """What the matrix must have given, for what was found."""
        share, rest = self._mixes[number]
        return np.asarray((self.found(storing, number) + self._blind[number] - rest) / np.maximum(share, _LEAST_SHARE))

    @cached_property
    def plain_evidence(self) -> list[Values]:
        return self.evidence(CORRECT)

    @cached_property
    def usable(self) -> list[int]:
        """How many samples of each component can be evidence."""
        return [int(np.count_nonzero(blind == 0)) for blind in self._blind]

    def slack(self, recipe: Recipe, number: int) -> float:
        """The error of rounding, and a little for float32."""
        return 0.52 * self.scene.spacing(recipe.storing.alpha_scale if number == 3 else recipe.storing.scale) + 0.005

    def _find(self, storing: Storing, number: int) -> Values:
        return self.scene.found(storing, number, *self.grids[number]).ravel()

    def _sample(self, sampling: SamplingFaults, number: int, subsampled: bool) -> Values:
        return sampler(self.spec, self.scene.source, sampling, number, subsampled)(*self.grids[subsampled]).ravel()

    def _stack(self, sampling: SamplingFaults, subsampled: bool) -> Values:
        rows, columns = self.grids[subsampled]
        inputs = np.zeros((4, len(rows) * len(columns)), np.float32)
        for number, part in enumerate(self.spec.source.format.components[:3]):
            own = sampling
            if not (subsampled or part.subsampled):  # so that what differs only in chroma is sampled once
                own = replace(sampling, **_NO_CHROMA)
            inputs[number] = self._component(own, number, subsampled) - NEUTRAL * (part.name in "UV")
        if sampling.raises_luma:
            np.maximum(inputs[0], _BLACK, out=inputs[0])
        inputs[3] = 1
        return inputs

    def _unclamped(self, recipe: Recipe, number: int) -> Values:
        spec = self.spec
        if number == 3:
            if spec.reads_alpha:
                return self._component(recipe.sampling, 3, False)
            return np.full_like(self.found(recipe.storing, 3), self.scene.top)
        inputs = self.inputs(recipe.sampling, number)
        if spec.tone:
            decoding, encoding = halves(spec, recipe.colouring)
            rgb = 255 * tone_mapped(np.clip(np.nan_to_num(decoding[:3] @ inputs) / 255, 0, 1), spec.tone)
            return np.asarray(encoding[number, :3] @ rgb + encoding[number, 3], np.float32)
        row = self._rows(recipe.colouring)[number]
        used = np.abs(row) > 1e-6  # a plane that is unknown spoils only what it feeds
        return np.asarray(row @ inputs if used.all() else row[used] @ inputs[used])

    def _error(self, recipe: Recipe, number: int) -> Values:
        scene, colouring, format = self.scene, recipe.colouring, self.scene.frame_format.format
        found, values = self.found(recipe.storing, number), self._unclamped(recipe, number)
        scale = recipe.storing.alpha_scale if number == 3 else recipe.storing.scale
        if colouring.truncates and (number < 3 or self.spec.reads_alpha):
            times = cuts(self._rows(colouring), colouring)[number] if number < 3 else 1
            values = values - np.float32(times * scene.spacing(scale) / 2)
        # What an integer wraps around at.
        period = 256**format.sample_bytes / 2**format.shift / codes_per_step(scene.frame_format) / scale
        below, above = colouring.clamps
        top = scene.top if format.is_float else min(scene.top, period)
        values = np.clip(values, 0 if below else -np.inf, top if above else np.inf)
        share, rest = self._mixes[number]
        errors = found - (share * values + rest)
        if not (format.is_float or (below and above)) and period > _LEAST_PERIOD:
            outside = (values < 0.5) | (values > period - 1.5)
            errors = np.where(outside, errors - period * np.rint(errors / period), errors)
            errors = np.where(values < 0, errors - np.clip(errors, 0, scene.spacing(scale)), errors)  # a cast goes to 0
        return np.asarray(errors)

    @cached_property
    def _mixes(self) -> Sequence[_Mix]:
        mixes = []
        for number, part in enumerate(self.scene.parts):
            share: Values | float = 1.0
            if self.scene.shares is not None and number < 3:
                across, down = self.scene.frame_format.format.subsampling if part.subsampled else (1, 1)
                share = self.scene.shares[::down, ::across][np.ix_(*self.grids[number])].ravel()
            imitated = np.clip(self._unclamped(CORRECT, number), 0, self.scene.top)
            mixes.append(_Mix(share, self.exact(number) - share * imitated))
        return mixes

    @cached_property
    def _blind(self) -> list[Values]:
        """NaN or 0."""
        trusted = (
            np.abs(rest) < _FAITHFUL if np.isscalar(share) else share > _LEAST_SHARE for share, rest in self._mixes
        )
        blank = self.scene.blank
        return [np.where(one & (n not in blank), 0, np.nan).astype(np.float32) for n, one in enumerate(trusted)]
