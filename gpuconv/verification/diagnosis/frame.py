"""The frame under diagnosis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuconv.backends.reference import component_view
from gpuconv.backends.reference.composing import Composition
from gpuconv.backends.reference.resampling import BLOCK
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
    def peak(self) -> float:
        """The largest value of a sample, in 8-bit steps."""
        return self.frame_format.white / codes_per_step(self.frame_format)

    @cached_property
    def finest_error(self) -> float:
        """The smallest difference that counts, in 8-bit steps."""
        return max(_TEN_BIT_CODE, self.quantum())

    def quantum(self, scale: float = 1.0) -> float:
        """Return the gap between two neighbouring values that the output can hold at this scale, in 8-bit steps.

        Floats that the converter rounded to bytes on the way have the gap of bytes.
        """
        if not self.format.is_float:
            return max(1.0, 0.5**self.format.shift / scale) / codes_per_step(self.frame_format)
        if self._scale_of_whole_bytes == scale:
            return 1.0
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
        words, inside = memory.read_words(self.result, frame_format, format.components[index], grid, storage.out_flips)
        codes = memory.as_values(words, inside) / np.float32(2**format.shift)
        return self._in_steps(index, codes) / np.float32(storage.scale_of(index))

    @cached_property
    def blank_components(self) -> list[int]:
        """The indices of both chroma planes, and of alpha, if they hold only zeros where they should not."""

        def is_blank(index: int) -> bool:
            component, grid = self.components[index], self._whole_grid(index)
            words, _ = memory.read_words(self.result, self.frame_format, component, grid, NO_FLIPS)
            return not words.any() and bool(np.median(self.exact[index]) > 8)

        chroma = [1, 2] if self.format.model == "yuv" and is_blank(1) and is_blank(2) else []
        return [*chroma, 3] if self.format.has_alpha and is_blank(3) else chroma

    @cached_property
    def input_weights(self) -> Values | None:
        """The input's weight in each output pixel, or None if no other picture or colour is mixed in.

        It is measured as the difference between the outputs for a white input and for a black one.
        """
        spec = self.spec
        if not (spec.blend_colour or spec.layers or spec.flattens):
            return None
        height, outputs = spec.result.size.height, []
        for level in (0, spec.source.white):
            data, format = self.source.copy(), spec.source.format
            for component in format.components[:3]:
                code = 2 ** (format.depth - 1) if component.name in "UV" else level
                component_view(data, spec.source, component)[:] = code * 2**format.shift
            flat = Composition(spec, data)
            with np.errstate(all="ignore"):
                bands = [flat.pixels(range(top, min(top + BLOCK, height))).rgba[1] for top in range(0, height, BLOCK)]
            outputs.append(np.vstack(bands).astype(np.float32))
        return outputs[1] - outputs[0]

    def _whole_grid(self, index: int) -> SampleGrid:
        return SampleGrid(*map(np.arange, self.expected[index].shape))

    def _in_steps(self, index: int, codes: Values) -> Values:
        if self.format.is_float:
            codes = codes * np.float32(self.spec.std[index]) + np.float32(self.spec.mean[index])
        return codes / np.float32(codes_per_step(self.frame_format))

    @cached_property
    def _scale_of_whole_bytes(self) -> float | None:
        """The scale at which a float output holds whole numbers from 0 to 255, if there is such a scale."""
        grid = SampleGrid(*(lines[:: len(lines) // 50 + 1] for lines in self._whole_grid(0)))
        allowance = 0.13 if self.format.dtype == "float16" else 0.002
        for scale in (1.0, 255.0, 1 / 255):
            values = self.actual(0, StorageFaults(scale=scale), grid)
            if 2 < np.median(values[values > 0.5] if (values > 0.5).any() else 0) < 256:
                return scale if np.mean(np.abs(values - np.rint(values)) < allowance) > 0.98 else None
        return None
