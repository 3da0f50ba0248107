"""What kernels need: passes of  sampler -> per-pixel steps -> writer.  kernels/common/pass.h is the other side."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from gpuconv.model.filters import WARP_TAPS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, Box, Orientation, Size
from gpuconv.model.matrices import Matrix
from gpuconv.planning.spec import Layer, Spec
from gpuconv.planning.taps import Taps


class Sampler(IntEnum):
    DIRECT, SEPARABLE, WARP = range(3)
    RGB_TO_YUV420 = 3  # in no plan: the CUDA backend makes it of two passes


class StepKind(IntEnum):
    SCALE, MATRIX, CLAMP, PREMULTIPLY, UNPREMULTIPLY, FLATTEN, FILL, MIX, MASK, WEIGH, OVERLAY = range(11)
    PQ, HLG, GAMMA, ROLL_OFF, SRGB = range(11, 16)


class SampleType(IntEnum):
    UINT8, INT8, UINT16, INT16, INT32, FLOAT16, FLOAT32 = range(7)


class Role(IntEnum):
    SOURCE, RESULT, SECOND, SHARES, OVERLAID = range(5)


class Channel(NamedTuple):
    """One channel of a role, as it lies when nothing is turned or strided."""

    plane: int
    offset: int
    step: int
    grid: int


class Layout(NamedTuple):
    type: SampleType = SampleType.UINT8
    shift: int = 0
    channels: tuple[Channel, ...] = ()


class Upsampling(NamedTuple):
    """For the direct sampler: log2 of the subsampling, and the quarters that each pixel takes of a neighbour."""

    shift: int = 0
    before: int = 0
    after: int = 0


class Structure(NamedTuple):
    """What a CUDA kernel is specialised by. No size is among it, so a new size never recompiles."""

    sampler: Sampler
    layouts: tuple[Layout, ...]  # by role
    across: tuple[Upsampling, ...]  # by grid
    down: tuple[Upsampling, ...]
    warp_taps: tuple[int, ...]
    interleaved: bool
    steps: tuple[tuple[StepKind, int], ...]


class Step(NamedTuple):
    kind: StepKind
    channels: int  # it changes the first so many
    numbers: tuple[float, ...]


class Axis(NamedTuple):
    samples: int
    taps: Taps | None = None  # separable
    origin: int = 0  # direct
    upsampling: Upsampling = Upsampling()
    shift: int = 0  # warp: the point x of the full-resolution grid is at (x + offset) / 2^shift on this one
    offset: float = 0.0


class Grid(NamedTuple):
    """How the source's components of one resolution reach the output."""

    x: Axis
    y: Axis
    filter: str


class Warp(NamedTuple):
    matrix: Matrix  # from the output to the stored pixels, with centres at whole numbers
    border: str


class Sampling(NamedTuple):
    """A pass runs along the source's stored axes, so these sizes are the output's with `orientation` undone."""

    sampler: Sampler
    grids: tuple[Grid, ...]
    size: Size
    picture: Box  # the outputs that are not margin
    orientation: Orientation = UNROTATED
    warp: Warp | None = None
    interleave: int = 1
    transposes_source: bool = False  # whether it takes the source's columns for rows, and so sums across first
    # Where a margin would make the tables huge: the resampling alone, by grid. `grids` then only place its results.
    resamplings: tuple["Sampling", ...] = ()


class Operand(NamedTuple):
    """What a role reads or writes: for each slot, a buffer's name and the number of one of its components."""

    layout: Layout = Layout()
    parts: tuple[tuple[str, int], ...] = ()
    names: str = ""
    left: int = 0  # the column at which it starts


NOTHING = Operand()
NOWHERE = Box(0, 0)


@dataclass(frozen=True, eq=False)
class Pass:
    sampling: Sampling
    source: Operand
    result: Operand
    steps: tuple[Step, ...] = ()
    second: Operand = NOTHING
    shares: Operand = NOTHING
    overlaid: Operand = NOTHING
    overlay: Box = NOWHERE
    opaque: float = 0.0  # the fourth channel of a source that has none
    top: float = 65535.0  # where an unsigned 16-bit result saturates

    @property
    def operands(self) -> tuple[Operand, ...]:
        """By role."""
        return self.source, self.result, self.second, self.shares, self.overlaid

    @property
    def samples(self) -> int:
        """Roughly how many it reads and writes for one frame."""
        sampling = self.sampling
        made, grid = sampling.size.pixels, sampling.grids[0]
        read = made * WARP_TAPS[grid.filter] ** 2 if sampling.warp else made
        if grid.x.taps and grid.y.taps:
            columns = int(grid.x.taps.start[-1] - grid.x.taps.start[0]) + grid.x.taps.count
            read = (
                made * grid.x.taps.count + columns * sampling.interleave * sampling.size.height * grid.y.taps.count // 4
            )
        return read * len(self.source.parts) + made * len(self.result.parts)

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
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """Passes over named buffers. Whoever runs it says where those lie that are neither temporary nor still."""

    passes: tuple[Pass, ...]
    temporaries: Mapping[str, FrameFormat] = field(default_factory=dict)
    # Made once, on the CPU: the layer as it is, or (True) converted by its own spec.
    stills: Mapping[str, tuple[Layer, bool]] = field(default_factory=dict)
    colour: tuple[float, ...] = ()  # the one pixel of the buffer "colour"


@dataclass(frozen=True, eq=False, kw_only=True)
class FramePlan(Plan):
    """One that converts pictures, and not plain arrays."""

    spec: Spec
