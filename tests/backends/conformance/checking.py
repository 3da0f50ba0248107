"""Checks that a device is close enough to the reference, gives the portable build's bytes, and writes nothing else."""

import numpy as np

from gpuconv.backends.binding import group_buffers
from gpuconv.backends.cpu import CpuBackend
from gpuconv.planning.plan import build_plan
from tests.support import assert_promised, noise
from tests.support.emulator.build import SANITIZED

# These are 1 to 3, and the sizes on either side of each vector, patch, tile, strip and block.
WIDTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 132)
HEIGHTS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33)
SIZES = [(width, HEIGHTS[(5 * i + shift) % len(HEIGHTS)]) for shift in (0, 3) for i, width in enumerate(WIDTHS)]


def check(target, spec, frames=2, source=None):
    source = noise(spec, frames) if source is None else source
    result = check_bytes(target, spec, source)
    # NumPy is very slow under ASan. The run without it compares these same bytes with the reference.
    for frame in () if SANITIZED else {0, len(source) - 1}:
        assert_promised(spec, source[frame], result[frame])
    return result


def check_bytes(target, spec, source):
    before = np.random.default_rng(1).integers(0, 256, (len(source), spec.result.layout.frame_bytes), np.uint8)
    result = target.run(spec, source, before)
    portable = ~before  # A byte that neither of the two writes then differs too.
    CpuBackend("portable").program(build_plan(spec)).run(group_buffers(spec), [portable, source], len(source), 1)
    inside = np.zeros(before.shape[1], bool)
    for plane in spec.result.layout.planes:
        written = plane.stride if spec.result.format.packing else plane.row_bytes  # v210 includes its padding.
        np.ndarray((plane.rows, written), bool, inside, plane.offset, (plane.stride, 1))[:] = True
    assert np.array_equal(result, np.where(inside, portable, before))
    return result
