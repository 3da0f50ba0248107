"""The structs of kernels/common/pass.h, as NumPy types that both native backends fill."""

import numpy as np
from numpy.typing import NDArray

from gpuconv.planning.formats import Format
from gpuconv.planning.plan import Structure, Values

MAX_COMPONENTS = 4
MAX_STEPS = 8
GRIDS = 2


def struct(**members: object) -> np.dtype[np.void]:
    """A type with C's padding. A member is a type, or (type, shape)."""
    return np.dtype({"names": list(members), "formats": list(members.values())}, align=True)


COMPONENT = struct(plane="i4", offset="i4", step="i4", grid="i4")
LAYOUT = struct(count="i4", components=(COMPONENT, MAX_COMPONENTS))
UPSAMPLING = struct(shift="i4", before="i4", after="i4")
STRUCTURE = struct(
    sampler="i4",
    source=LAYOUT,
    result=LAYOUT,
    across=(UPSAMPLING, GRIDS),
    down=(UPSAMPLING, GRIDS),
    step_count="i4",
    steps=("i4", MAX_STEPS),
)
VALUES = struct(matrix=("f4", (3, 4)), white="f4", mix_keep="f4", mix_add=("f4", MAX_COMPONENTS))
PLANE = struct(data="u8", row_stride="i8", frame_stride="i8")
AXIS = struct(start="u8", weights="u8", taps="i4", samples="i4")
GRID = struct(x=AXIS, y=AXIS)
ARGUMENTS = struct(
    source=(PLANE, MAX_COMPONENTS),
    result=(PLANE, MAX_COMPONENTS),
    grids=(GRID, GRIDS),
    values=VALUES,
    width="i4",
    height="i4",
)


def pack_structure(structure: Structure) -> NDArray[np.void]:
    def layout(format: Format) -> tuple[int, list[tuple[int, ...]]]:
        rows: list[tuple[int, ...]] = [(c.plane, c.offset, c.step, c.subsampled) for c in format.components]
        return len(rows), rows + [(0, 0, 0, 0)] * (MAX_COMPONENTS - len(rows))

    steps = [*structure.steps, *[0] * (MAX_STEPS - len(structure.steps))]
    sides = layout(structure.source), layout(structure.result)
    members = structure.sampler, *sides, list(structure.across), list(structure.down), len(structure.steps), steps
    return np.array([members], STRUCTURE)


def pack_values(values: Values) -> NDArray[np.void]:
    return np.array([(values.matrix, values.white, values.mix_keep, values.mix_add)], VALUES)
