"""The frame under diagnosis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis import memory
from gpuconv.verification.diagnosis.memory import SampleGrid, Values, codes_per_step
from gpuconv.verification.diagnosis.settings import NO_FAULTS, NO_FLIPS, StorageFaults

# No difference counts that is smaller than one code of a 10-bit sample. This is that code in 8-bit steps.
_TEN_BIT_CODE = 0.25


@dataclass(frozen=True, eq=False)
class TestFrame:
    """One input frame, the reference's output for it, and the converter's output for it."""

    spec: Spec
    source: Bytes  # The input frame.
    raw_input: bool  # Whether the input is raw, so that options such as --in-format can describe it differently.
    result: Bytes  # The converter's output.
    frame_format: FrameFormat  # The format of `result`. It is the Spec's, unless the file's length showed padding.
    expected: list[Values]  # Each component of the reference's output, unrounded, in the output's own units.

    @property
    def format(self) -> PixelFormat:
        """The output's pixel format."""
        return self.frame_format.format

    @property
    def components(self) -> tuple[Component, ...]:
        """The output's components."""
        return self.format.components

    @property
    def colours(self) -> range:
        """The indices of the components other than alpha."""
        return range(min(3, len(self.components)))

    @cached_property
    def exact(self) -> list[Values]:
        """`expected` in 8-bit steps."""
        return [self._in_steps(index, plane) for index, plane in enumerate(self.expected)]

    @cached_property
    def errors(self) -> list[Values]:
        """The converter's values minus the reference's, in 8-bit steps."""
        return [self.actual(index) - exact for index, exact in enumerate(self.exact)]

    @cached_property
    def excess(self) -> list[Values]:
        """The size of each error beyond that of correct rounding, from 0 to 255."""
        return [np.fmin(np.fmax(np.abs(errors) - np.float32(self.quantum() / 2), 0), 255) for errors in self.errors]

    @cached_property
    def peak(self) -> float:
        """The largest value of a sample, in 8-bit steps."""
        return self.frame_format.white / codes_per_step(self.frame_format)

    @cached_property
    def finest_error(self) -> float:
        """The smallest difference that counts, in 8-bit steps."""
        return max(_TEN_BIT_CODE, self.quantum())

    def quantum(self, scale: float = 1.0) -> float:
        """Return the gap between two neighbouring values that the output can hold at this scale, in 8-bit steps."""
        if not self.format.is_float:
            return max(1.0, 0.5**self.format.shift / scale) / codes_per_step(self.frame_format)
        return _TEN_BIT_CODE if self.format.dtype == "float16" else 0.0

    def subsampling(self, subsampled: bool) -> tuple[int, int]:
        """Return the width and height in pixels of one output sample, of a subsampled component or a full-size one."""
        return self.format.subsampling if subsampled else (1, 1)

    def actual(self, index: int, storage: StorageFaults = NO_FAULTS.storage, grid: SampleGrid | None = None) -> Values:
        """Read one component of the converter's output in 8-bit steps, assuming that it was stored with these faults.

        Without a grid, it reads every sample.
        """
        frame_format = memory.taken_as(self.frame_format, storage.out_format, storage.out_padding)
        format = memory.with_swapped(frame_format.format) if storage.swapped_last else frame_format.format
        grid = grid or self._whole_grid(index)
        component = format.components[index]
        words, inside = memory.read_words(self.result, frame_format, component, grid, storage.out_flips)
        if storage.out_padding:  # If the stride is too short, each row is written over the end of the row before it.
            stride = frame_format.layout.planes[component.plane].stride
            inside &= component.offset + grid.columns * component.step < stride
        codes = memory.as_values(words, inside) / np.float32(2**format.shift)
        return self._in_steps(index, codes, storage) / np.float32(storage.scale_of(index))

    @cached_property
    def blank_components(self) -> list[int]:
        """The indices of both chroma planes, and of alpha, if they hold only zeros where they should not."""

        def is_blank(index: int) -> bool:
            component, grid = self.components[index], self._whole_grid(index)
            words, _ = memory.read_words(self.result, self.frame_format, component, grid, NO_FLIPS)
            return not words.any() and bool(np.median(self.exact[index]) > 8)

        chroma = [1, 2] if self.format.model == "yuv" and is_blank(1) and is_blank(2) else []
        return [*chroma, 3] if self.format.has_alpha and is_blank(3) else chroma

    def _whole_grid(self, index: int) -> SampleGrid:
        return SampleGrid(*map(np.arange, self.expected[index].shape))

    def _in_steps(self, index: int, codes: Values, storage: StorageFaults = NO_FAULTS.storage) -> Values:
        if self.format.is_float:
            mean, std = storage.normalisation or (self.spec.mean, self.spec.std)
            codes = codes * np.float32(std[index]) + np.float32(mean[index])
        return codes / np.float32(codes_per_step(self.frame_format))
