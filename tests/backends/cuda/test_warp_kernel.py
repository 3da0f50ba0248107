"""The warp kernel splits a float64 coordinate with integer instructions. It must match float64 arithmetic exactly."""

import ctypes

import numpy as np
import pytest

from gpuconv.backends.cuda.source import kernel_source
from gpuconv.planning.plan import build_plan
from tests.support import spec_for
from tests.support.emulator import build

SPLIT_ALL = """
extern "C" void split_all(const double* points, int* wholes, float* fractions, int count) {
    for (int i = 0; i < count; ++i) wholes[i] = split(points[i]).whole, fractions[i] = split(points[i]).fraction;
}
"""


@pytest.fixture
def source():
    return kernel_source(
        build_plan(spec_for((8, 8), "rgb", warp="1,0.2,0,0,1,0", filter="bilinear")).passes[0].structure
    )


def test_a_point_is_split_as_float64_would(source):
    random = np.random.default_rng(0)
    floats = random.integers(0, 0x3F800000, 20_000, np.int32).view(np.float32)
    ties = (floats.astype(np.float64) + np.nextafter(floats, np.float32(1))) / 2
    edges = np.concatenate([ties, ties + random.integers(0, 9, len(ties)), 2.0 ** np.arange(-160, 40), [0, np.inf]])
    spread = random.random(100_000) * 2.0 ** random.integers(-40, 33, 100_000)
    nans = np.array([0x7FF0000000000001, 0x7FF8000000000000, 2**63 - 1], np.int64).view(np.float64)
    points = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), spread, nans])
    points = np.concatenate([points, -points])

    wholes, fractions = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    addresses = (ctypes.c_void_p(array.ctypes.data) for array in (points, wholes, fractions))
    build.kernels(source + SPLIT_ALL).split_all(*addresses, len(points))

    clamped = np.clip(np.where(np.isnan(points), -np.inf, points), -(2**30), 2**30)
    expected = (clamped - np.floor(clamped)).astype(np.float32)
    assert np.array_equal(wholes, np.floor(clamped))
    # Both processors take a subnormal float for zero.
    is_normal = clamped - np.floor(clamped) >= 2.0**-126 * (1 - 2.0**-25)
    assert np.array_equal(fractions[is_normal].view(np.int32), expected[is_normal].view(np.int32))
    assert (fractions[~is_normal].view(np.uint32) < 1 << 23).all()
