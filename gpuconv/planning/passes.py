"""The data types of a plan.

A plan is a list of passes, and each pass is one run of a kernel:  sampler -> per-pixel steps -> writer.
`kernels/common/pass.h` declares the matching types for the kernels, and the enums here must have the same values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from gpuconv.model.filters import WARP_TAPS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, Box, Orientation, Size
from gpuconv.model.matrices import Matrix
from gpuconv.model.packing import Field
from gpuconv.planning.spec import Layer, Spec
from gpuconv.planning.taps import Taps


class Sampler(IntEnum):
    """How a pass reads its source.

    DIRECT copies samples, and can upsample chroma by two, without tables. SEPARABLE resamples with a tap table for each
    axis. WARP maps each output pixel to the source with a matrix.

    UNPACK reads a format whose samples share bytes, and DEMOSAIC reads Bayer. Neither moves a pixel. PACK writes a
    format whose samples share bytes. Its size counts blocks, and its only step can be SCALE.
    """

    DIRECT, SEPARABLE, WARP = range(3)
    RGB_TO_YUV420 = 3  # No plan uses this. The CUDA backend creates it when it joins two passes to downsample chroma.
    UNPACK, DEMOSAIC, PACK = range(4, 7)


class StepKind(IntEnum):
    """The per-pixel operations. `steps.py` builds those in the first line, and `colour_steps.py` the others."""

    SCALE, MATRIX, CLAMP, PREMULTIPLY, UNPREMULTIPLY, FLATTEN, FILL, MIX, MASK, WEIGH, OVERLAY = range(11)
    PQ, HLG, GAMMA, ROLL_OFF, SRGB, LINEARISE, POWER, FROM_PQ, TO_PQ, TO_HLG = range(11, 21)


class SampleType(IntEnum):
    """The type of the samples in a buffer. The names are those of NumPy's types."""

    UINT8, INT8, UINT16, INT16, INT32, FLOAT16, FLOAT32, UINT32 = range(8)


class Role(IntEnum):
    """What a pass uses an operand for.

    SECOND is the picture to blend with, SHARES is a mask or two weight maps, and OVERLAID is the overlay.
    """

    SOURCE, RESULT, SECOND, SHARES, OVERLAID = range(5)


class Channel(NamedTuple):
    """Where one channel of an operand lies, if the buffer is not rotated or strided.

    Sample x of a row starts at byte `x * step + offset` of its plane. `grid` is an index into `Sampling.grids`.
    """

    plane: int
    offset: int
    step: int
    grid: int


class Layout(NamedTuple):
    """The sample type and the channels of an operand."""

    type: SampleType = SampleType.UINT8
    shift: int = 0  # The number of unused bits below a sample.
    channels: tuple[Channel, ...] = ()


class Upsampling(NamedTuple):
    """How the direct sampler upsamples one axis.

    `shift` is log2 of the subsampling factor. If it is 1, each sample serves two pixels. The first pixel then takes
    `before` quarters of its value from the previous sample, and the second takes `after` quarters from the next sample.
    """

    shift: int = 0
    before: int = 0
    after: int = 0


class Blocks(NamedTuple):
    """The blocks that UNPACK reads, or that PACK writes. See `model.packing.Packing`."""

    bytes: int = 0
    ones: int = 0
    fields: tuple[tuple[Field, ...], ...] = ()  # For each channel of the source, its samples in one block.


class Mosaic(NamedTuple):
    """The parameters of the DEMOSAIC sampler. The pixel (red_x, red_y) is red, and the gains are for R, G and B."""

    red_x: int = 0
    red_y: int = 0
    black: float = 0.0
    white: float = 0.0
    gains: tuple[float, ...] = (0.0, 0.0, 0.0)


class Structure(NamedTuple):
    """The part of a pass that is compiled into a CUDA kernel. It holds no size, so a new size never recompiles."""

    sampler: Sampler
    layouts: tuple[Layout, ...]  # There is one for each role.
    across: tuple[Upsampling, ...]  # The horizontal upsampling of each grid.
    down: tuple[Upsampling, ...]  # The vertical upsampling of each grid.
    warp_taps: tuple[int, ...]  # The taps along one axis for each grid, or 0 if the pass is not a warp.
    interleaved: bool
    steps: tuple[tuple[StepKind, int], ...]  # The kind of each step, and its number of channels.
    blocks: Blocks


class Step(NamedTuple):
    """One per-pixel operation. It changes the first `channels` channels, and `numbers` are its parameters."""

    kind: StepKind
    channels: int
    numbers: tuple[float, ...]


class Axis(NamedTuple):
    """How a sampler reads one axis of a grid. Each sampler uses only its own fields."""

    samples: int  # The number of source samples along the axis.
    taps: Taps | None = None  # The table of the separable sampler.
    origin: int = 0  # For the direct sampler, this is the sample under the first output pixel.
    upsampling: Upsampling = Upsampling()  # This is also for the direct sampler.
    # For a warp, the point x of the full-resolution grid lies at (x + offset) / 2^shift on this grid.
    shift: int = 0
    offset: float = 0.0


class Grid(NamedTuple):
    """How a sampler reads the source components that share one resolution, such as the two chroma planes."""

    x: Axis
    y: Axis
    filter: str


class Warp(NamedTuple):
    """The parameters of the warp sampler."""

    matrix: Matrix  # It maps the output to the stored source, with pixel centres at whole numbers.
    border: str


class Sampling(NamedTuple):
    """How a pass maps its source to its output.

    A pass runs along the stored axes of the source, and applies `orientation` only when it writes. So `size` and
    `picture` describe the output as it is before `orientation` is applied.
    """

    sampler: Sampler
    grids: tuple[Grid, ...]
    size: Size
    picture: Box  # The part of the output that shows the source. The rest is margin.
    orientation: Orientation = UNROTATED
    warp: Warp | None = None
    interleave: int = 1  # The number of channels that alternate along each row of the one component.
    transposes_source: bool = False  # Whether it reads the source's columns as rows, to resample horizontally first.
    # If a large margin would make the tap tables huge, earlier passes do the resampling, with one of these for each
    # grid. `grids` then only places their results in the output.
    resamplings: tuple["Sampling", ...] = ()
    blocks: Blocks = Blocks()
    mosaic: Mosaic = Mosaic()


class Operand(NamedTuple):
    """The samples that a pass reads or writes in one role. `Operand()` stands for a role that is not used."""

    layout: Layout = Layout()
    parts: tuple[tuple[str, int], ...] = ()  # For each channel, a buffer's name and the index of one of its components.
    names: str = ""  # The names of those components, such as "U V".
    left: int = 0  # The column at which the operand starts.
    # If the channels are pieces of wider samples, this has the offset of each piece in its sample, in bytes.
    offsets: tuple[int, ...] = ()


_UNUSED, _EMPTY_BOX = Operand(), Box(0, 0)


@dataclass(frozen=True, eq=False)
class Pass:
    """One run of a kernel: it samples `source`, applies `steps` to each pixel, and writes `result`."""

    sampling: Sampling
    source: Operand
    result: Operand
    steps: tuple[Step, ...] = ()
    second: Operand = _UNUSED
    shares: Operand = _UNUSED
    overlaid: Operand = _UNUSED
    overlay: Box = _EMPTY_BOX  # Where `overlaid` lies in the output, before the orientation is applied.
    opaque: float = 0.0  # The value of the alpha channel, if the source has none.
    top: float = 65535.0  # The value at which an unsigned 16-bit result saturates.

    @property
    def operands(self) -> tuple[Operand, ...]:
        """The operands, in the order of `Role`."""
        return self.source, self.result, self.second, self.shares, self.overlaid

    @property
    def samples(self) -> int:
        """An estimate of how many samples the pass reads and writes for one frame."""
        sampling, (x, y, filter) = self.sampling, self.sampling.grids[0]
        pixels = sampling.size.pixels
        reads = pixels * WARP_TAPS[filter] ** 2 if sampling.warp else pixels
        if x.taps and y.taps:
            columns = int(x.taps.start[-1] - x.taps.start[0]) + x.taps.count
            reads = pixels * x.taps.count + columns * sampling.interleave * sampling.size.height * y.taps.count // 4
        return reads * len(self.source.parts) + pixels * len(self.result.parts)

    @cached_property
    def structure(self) -> Structure:
        sampling = self.sampling
        return Structure(
            sampling.sampler,
            tuple(operand.layout for operand in self.operands),
            tuple(grid.x.upsampling for grid in sampling.grids),
            tuple(grid.y.upsampling for grid in sampling.grids),
            tuple(WARP_TAPS[grid.filter] if sampling.warp else 0 for grid in sampling.grids),
            sampling.interleave > 1,
            tuple((step.kind, step.channels) for step in self.steps),
            sampling.blocks,
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """A list of passes, which refer to their buffers by name.

    The plan describes its temporary buffers and its stills. The code that runs the plan provides all other buffers.
    """

    passes: tuple[Pass, ...]
    temporaries: Mapping[str, FrameFormat] = field(default_factory=dict)
    # These buffers are prepared once, on the CPU. Each has its layer, and whether the layer's own spec must convert it.
    stills: Mapping[str, tuple[Layer, bool]] = field(default_factory=dict)
    colour: tuple[float, ...] = ()  # The values of the single pixel in the buffer "colour".


@dataclass(frozen=True, eq=False, kw_only=True)
class FramePlan(Plan):
    """A plan that converts frames as a Spec describes. The array functions use a plain Plan instead."""

    spec: Spec
