"""The structs of kernels/common/pass.h, as NumPy types. The CPU and CUDA backends both fill them in."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.filters import KEYS_A
from gpuconv.model.geometry import BORDERS, Box
from gpuconv.planning.passes import Axis, Blocks, Grid, Pass, Role, SampleType, Structure, Warp

MAX_COMPONENTS = 4
MAX_STEPS = 18
STEP_NUMBERS = 12
GRIDS = 2
MAX_BLOCK_SAMPLES = 6
ROLES = len(Role)


def struct(**members: object) -> np.dtype[np.void]:
    """Return a type that is padded as a C struct is. Each member is a type, or (type, shape) for an array."""
    return np.dtype({"names": list(members), "formats": list(members.values())}, align=True)


COMPONENT = struct(plane="i4", offset="i4", stride="i4", grid="i4")
LAYOUT = struct(count="i4", type="i4", shift="i4", components=(COMPONENT, MAX_COMPONENTS))
UPSAMPLING = struct(shift="i4", before="i4", after="i4")
STEP = struct(kind="i4", count="i4")
FIELD = struct(start="i4", bits="i4", low_start="i4", low_bits="i4")
BLOCKS = struct(
    bytes="i4", ones="u4", samples=("i4", MAX_COMPONENTS), fields=(FIELD, (MAX_COMPONENTS, MAX_BLOCK_SAMPLES))
)
STRUCTURE = struct(
    sampler="i4",
    layouts=(LAYOUT, ROLES),
    across=(UPSAMPLING, GRIDS),
    down=(UPSAMPLING, GRIDS),
    warp_taps=("i4", GRIDS),
    interleaved="i4",
    step_count="i4",
    steps=(STEP, MAX_STEPS),
    blocks=BLOCKS,
)
CHANNEL = struct(data="u8", column_stride="i8", row_stride="i8", frame_stride="i8")
AXIS = struct(start="u8", weights="u8", taps="i4", samples="i4", origin="i4", shift="i4", offset="f4")
GRID = struct(x=AXIS, y=AXIS)
BOX = struct(left="i4", top="i4", right="i4", bottom="i4")
WARP = struct(matrix=("f8", 9), projective="i4", border="i4", cubic=("f4", GRIDS))
MOSAIC = struct(red_x="i4", red_y="i4", black="f4", white="f4", gains=("f4", 3))
ARGUMENTS = struct(
    channels=(CHANNEL, (ROLES, MAX_COMPONENTS)),
    grids=(GRID, GRIDS),
    warp=WARP,
    picture=BOX,
    overlay=BOX,
    width="i4",
    height="i4",
    interleave="i4",
    opaque="f4",
    max_code="f4",
    mosaic=MOSAIC,
)


def real_type(structure: Structure) -> np.dtype[Any]:
    """Return the kernels' type `Real`. It is float64 for 32-bit integers, which float32 cannot hold."""
    return np.dtype("f8" if structure.layouts[Role.SOURCE].type in (SampleType.INT32, SampleType.UINT32) else "f4")


@lru_cache(maxsize=64)
def pack_structure(structure: Structure) -> bytes:
    """Return the bytes of the struct `Structure`. Unused components and steps are filled with zeros."""
    layouts = [
        (len(channels), kind, shift, [*channels, *[(0, 0, 0, 0)] * (MAX_COMPONENTS - len(channels))])
        for kind, shift, channels in structure.layouts
    ]
    steps = [*structure.steps, *[(0, 0)] * (MAX_STEPS - len(structure.steps))]
    sampler = list(structure.across), list(structure.down), structure.warp_taps, structure.interleaved
    blocks = _pack_blocks(structure.blocks)
    return np.array([(structure.sampler, layouts, *sampler, len(structure.steps), steps, blocks)], STRUCTURE).tobytes()


def _pack_blocks(blocks: Blocks) -> NDArray[np.void]:
    packed = np.zeros((), BLOCKS)
    packed["bytes"], packed["ones"] = blocks.bytes, blocks.ones
    for channel, fields in enumerate(blocks.fields):
        packed["samples"][channel] = len(fields)
        packed["fields"][channel, : len(fields)] = [field[1:] for field in fields]
    return packed


def pack_warp(warp: Warp, grids: tuple[Grid, ...]) -> NDArray[np.void]:
    """Return the struct `Warp`."""
    projective = warp.matrix[6:] != (0, 0, 1)
    cubic = [KEYS_A.get(grid.filter, 0) for grid in grids]
    return np.array([(warp.matrix, projective, BORDERS.index(warp.border), cubic)], WARP)


def pack_arguments(pass_: Pass) -> NDArray[np.void]:
    """Return the struct `Arguments`. The caller fills in the channels, and the addresses of the tap tables."""

    def fields(axis: Axis) -> tuple[float, ...]:
        return 0, 0, axis.taps.count if axis.taps else 0, axis.samples, axis.origin, axis.shift, axis.offset

    def edges(box: Box) -> tuple[int, ...]:
        return box.left, box.top, box.left + box.width, box.top + box.height

    sampling, arguments = pass_.sampling, np.zeros(1, ARGUMENTS)
    arguments["grids"][0] = [(fields(grid.x), fields(grid.y)) for grid in sampling.grids]
    if sampling.warp:
        arguments["warp"] = pack_warp(sampling.warp, sampling.grids)
    arguments["picture"], arguments["overlay"] = edges(sampling.picture), edges(pass_.overlay)
    arguments["width"], arguments["height"] = sampling.size
    arguments["interleave"], arguments["opaque"] = sampling.interleave, pass_.opaque
    arguments["max_code"], arguments["mosaic"][0] = pass_.top, tuple(sampling.mosaic)
    return arguments


def pack_numbers(pass_: Pass) -> NDArray[np.floating]:
    """Return the numbers of the per-pixel steps, with one row for each step."""
    numbers = np.zeros((MAX_STEPS, STEP_NUMBERS), real_type(pass_.structure))
    for row, step in zip(numbers, pass_.steps, strict=False):
        row[: len(step.numbers)] = step.numbers
    return numbers


def tap_tables(pass_: Pass) -> list[tuple[NDArray[np.int32], NDArray[np.floating]]]:
    """Return the starts and the weights of each grid, for x and then for y. The direct and warp samplers have none."""
    real = real_type(pass_.structure)
    axes = (axis for grid in pass_.sampling.grids for axis in (grid.x, grid.y))
    return [(axis.taps.start, axis.taps.weights.astype(real)) for axis in axes if axis.taps]
