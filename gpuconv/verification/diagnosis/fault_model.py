"""The fault model: a converter whose faults can be switched on."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from gpuconv.backends.reference.colour_spaces import converted
from gpuconv.verification.diagnosis import colour_matrices
from gpuconv.verification.diagnosis.colour_matrices import NEUTRAL_CHROMA, combined_matrix
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.memory import SampleGrid, Values, codes_per_step
from gpuconv.verification.diagnosis.sampling import COVERAGE, sample
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings, SamplingFaults, StorageFaults

# The model leaves out some rare operations, such as weighting colour by alpha. A sample is no evidence if the model
# without faults differs there from the reference by this many 8-bit steps.
_MAX_MODEL_ERROR = 0.1
_LIMITED_BLACK = 16
# Values that wrap around after this many 8-bit steps or fewer would match any output.
_MIN_WRAP_PERIOD = 3
_CHROMA_WORDS = ("chroma", "siting", "upsamples")  # The names of the fields that affect only chroma have one of these.
_NO_CHROMA_FAULTS = {name: off for name, off in vars(NO_FAULTS.sampling).items() if any(map(name.count, _CHROMA_WORDS))}


class FaultModel:
    """Converts some samples of a test frame with chosen faults, and compares them with the converter's output.

    It takes one grid for the full-size components, and one for the subsampled ones. The arrays that it returns have
    one value for each sample of the grid, row after row, in 8-bit steps.
    """

    def __init__(self, frame: TestFrame, full: SampleGrid, subsampled: SampleGrid) -> None:
        self.frame, self.spec = frame, frame.spec
        self.grids = [subsampled if component.subsampled else full for component in frame.components]
        # The search asks for the same values many times, so each of these is cached.
        self._sampled = lru_cache(maxsize=64)(self._sample)
        self._weight = 1 - (self.spec.alpha or 0)  # The input's weight in a blend.
        self._has_fill = bool(self.spec.framing.warp or self.spec.framing.pads)
        self._inputs = lru_cache(maxsize=16)(self._stack_inputs)
        self._matrix = lru_cache(maxsize=512)(lambda faults: combined_matrix(self.spec, faults).astype(np.float32))
        self.actual = lru_cache(maxsize=64)(lambda at, storage: frame.actual(at, storage, self.grids[at]).ravel())

    def inputs(self, sampling: SamplingFaults, index: int) -> Values:
        """Return what the colour matrix multiplies to make one output component. The shape is (4, samples).

        The last row is 1. Where the output shows the fill colour in place of the picture, all four are 0.
        """
        return self._inputs(sampling, self.frame.components[index].subsampled)

    def exact(self, index: int) -> Values:
        """Return the reference's values of one component."""
        return self.frame.exact[index][np.ix_(*self.grids[index])].ravel()

    def errors(self, settings: FaultSettings) -> list[Values]:
        """Return the converter's values minus the model's values, for each component."""
        return [self._error(settings, index) for index in range(len(self.grids))]

    def evidence(self, settings: FaultSettings) -> list[Values]:
        """Return `errors`, with NaN wherever the model cannot be trusted."""
        return [error + mask for error, mask in zip(self.errors(settings), self._trust_masks, strict=True)]

    def unmixed(self, storage: StorageFaults, index: int) -> Values:
        """Return what the converter's colour matrix must have given, before other pictures were mixed in."""
        actual = self.actual(index, storage) + self._trust_masks[index]
        return np.asarray((actual - self._others[index]) / self._weight)

    @cached_property
    def evidence_without_faults(self) -> list[Values]:
        """`evidence` with every fault switched off."""
        return self.evidence(NO_FAULTS)

    @cached_property
    def trusted_counts(self) -> list[int]:
        """The number of samples of each component that can be evidence."""
        return [int(np.count_nonzero(mask == 0)) for mask in self._trust_masks]

    def rounding_error(self, settings: FaultSettings, index: int) -> float:
        """Return the largest error that rounding explains, plus a little for float32 arithmetic."""
        return 0.52 * self.frame.quantum(settings.storage.scale_of(index)) + 0.005

    def _sample(self, sampling: SamplingFaults, index: int, subsampled: bool) -> Values:
        # Component 0 always has the full-size grid, and component 1 has the subsampled grid if there is one.
        return sample(self.spec, self.frame.source, sampling, index, subsampled, self.grids[subsampled]).ravel()

    def _stack_inputs(self, sampling: SamplingFaults, subsampled: bool) -> Values:
        rows, columns = self.grids[subsampled]
        inputs = np.zeros((4, len(rows) * len(columns)), np.float32)
        for index, component in enumerate(self.spec.source.format.components[:3]):
            # Settings that differ only in their chroma faults share one cached result for the other components.
            faults = sampling if subsampled or component.subsampled else replace(sampling, **_NO_CHROMA_FAULTS)
            inputs[index] = self._sampled(faults, index, subsampled) - (NEUTRAL_CHROMA if component.name in "UV" else 0)
        if sampling.raises_luma:
            np.maximum(inputs[0], _LIMITED_BLACK, out=inputs[0])
        inputs[3] = 1
        return inputs * self._sampled(sampling, COVERAGE, subsampled) if self._has_fill else inputs

    def _unclamped(self, settings: FaultSettings, index: int) -> Values:
        """Run the first two stages for one output component."""
        values = self._picture(settings, index)
        if not self._has_fill:
            return values
        encoding = colour_matrices.decoding_and_encoding(self.spec)[1]
        fill = encoding[index] @ [*self.spec.fill[:3], 1] if index < 3 else self.spec.fill[3]
        covered = self.inputs(settings.sampling, index)[3]
        return np.where(covered == 0, np.float32(fill), values * covered)

    def _picture(self, settings: FaultSettings, index: int) -> Values:
        if index == 3:
            if self.spec.reads_alpha:
                return self._sampled(settings.sampling, 3, False)
            return np.full_like(self.actual(3, settings.storage), self.frame.peak)
        inputs = self.inputs(settings.sampling, index)
        if self.spec.conversion:
            decoding, encoding = colour_matrices.decoding_and_encoding(self.spec, settings.colour)
            rgb = 255 * converted(np.clip(np.nan_to_num(decoding[:3] @ inputs) / 255, 0, 1), self.spec.conversion)
            return np.asarray(encoding[index, :3] @ rgb + encoding[index, 3], np.float32)
        row = self._matrix(settings.colour)[index]
        used = np.abs(row) > 1e-6  # An unknown input must not spoil the outputs that do not depend on it.
        return np.asarray(row @ inputs if used.all() else row[used] @ inputs[used])

    def _error(self, settings: FaultSettings, index: int) -> Values:
        frame, format, colour, scale = self.frame, self.frame.format, settings.colour, settings.storage.scale_of(index)
        values = self._unclamped(settings, index)
        if colour.truncates and (index < 3 or self.spec.reads_alpha):
            times = colour_matrices.truncation_counts(self._matrix(colour), colour)[index] if index < 3 else 1
            values = values - np.float32(times * frame.quantum(scale) / 2)
        # An integer sample wraps around to 0 at this value.
        period = 256**format.sample_bytes / 2**format.shift / codes_per_step(frame.frame_format) / scale
        clamps_low, clamps_high = colour.clamps
        peak = frame.peak if format.is_float else min(frame.peak, period)
        values = np.clip(values, 0 if clamps_low else -np.inf, peak if clamps_high else np.inf)
        errors = self.actual(index, settings.storage) - (self._weight * values + self._others[index])
        if not (format.is_float or (clamps_low and clamps_high)) and period > _MIN_WRAP_PERIOD:
            may_wrap = (values < 0.5) | (values > period - 1.5)
            errors = np.where(may_wrap, errors - period * np.rint(errors / period), errors)
            # A cast rounds towards zero, so a negative value may come out up to one code higher.
            errors = np.where(values < 0, errors - np.clip(errors, 0, frame.quantum(scale)), errors)
        return np.asarray(errors)

    @cached_property
    def _others(self) -> list[Values]:
        """For each component, whatever the reference has and the model lacks, such as a blended picture."""
        modelled = (np.clip(self._unclamped(NO_FAULTS, index), 0, self.frame.peak) for index in range(len(self.grids)))
        return [self.exact(index) - self._weight * values for index, values in enumerate(modelled)]

    @cached_property
    def _trust_masks(self) -> list[Values]:
        """For each component, 0 where the model can be trusted and NaN elsewhere. Adding a mask applies it."""
        limit, blank = np.inf if self.spec.alpha else _MAX_MODEL_ERROR, self.frame.blank_components
        trusted = ((np.abs(others) < limit) & (index not in blank) for index, others in enumerate(self._others))
        return [np.where(each, 0, np.nan).astype(np.float32) for each in trusted]
