"""Each instruction set's own loads, conversions and stores give the portable build's bytes, for any value."""

import numpy as np
import pytest

from gpuconv import Converter, _native, resize
from tests.support.guarded import guarded

# Every bit pattern here is also tried with its sign set.
SPECIAL_BITS = [0, 1, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FA00000, 0x7FC00000, 0x7FFFFFFF]
INTEGER_EDGES = [0.5, 1.5, 2.5, 127.5, 254.5, 255.5, 256, 1023.5, 32767.5, 65535.5, 65536, 65537, 2**31, 2**32]
FLOAT16_EDGES = [2**-25, 3 * 2**-25, 2**-14 - 2**-25, 1 + 2**-11, 1 + 3 * 2**-11, 65504, 65520]


def awkward_floats(shape):
    """Return zeros, subnormals, infinities, both kinds of NaN, and each edge with its two neighbours."""
    edges = np.float32(INTEGER_EDGES + FLOAT16_EDGES).view(np.uint32)
    bits = np.concatenate([np.uint32(SPECIAL_BITS), edges - 1, edges, edges + 1])
    bits = np.resize(np.concatenate([bits, bits | 0x80000000]), np.prod(shape))
    return np.random.default_rng(0).permutation(bits).view(np.float32).reshape(shape)


@pytest.fixture
def check_same_bytes(monkeypatch):
    def check(convert):
        results = {}
        for isa in _native.instruction_sets():
            monkeypatch.setenv("GPUCONV_CPU_ISA", isa)
            results[isa] = convert().view(np.uint8)
        for isa, result in results.items():
            assert np.array_equal(result, results["portable"]), isa

    return check


@pytest.mark.parametrize(
    ("format", "deep", "channels"), [("gray", "gray16", 1), ("rgb", "rgb48", 3), ("rgba", "rgba64", 4)]
)
@pytest.mark.parametrize(("white", "dtype"), [(255, "uint8"), (65535, "uint16"), (1, "float16"), (1, "float32")])
def test_awkward_floats_are_written_alike(check_same_bytes, format, deep, channels, white, dtype):
    """The white of the input is that of the result, so the floats reach the writer unchanged."""
    frame = awkward_floats((6, 53, channels))
    options = {"in_format": format, "in_size": (53, 6), "in_dtype": "float32", "in_white": white, "dtype": dtype}
    check_same_bytes(lambda: Converter(**options, format=deep if dtype == "uint16" else format, flip="h")(frame))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("step", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("at_end", [True, False])
def test_spaced_samples_are_read_alike(check_same_bytes, dtype, step, at_end):
    """The first or the last sample touches a guard page, at widths on either side of the widest load."""
    for width in (16, 32, 33, 48, 49, 64, 65, 71):
        size = np.dtype(dtype).itemsize
        memory = guarded(((3 * width - 1) * step + 1) * size, at_end=at_end).view(dtype)
        memory[:] = np.random.default_rng(width).integers(0, 2 ** (8 * min(size, 2)), len(memory)).astype(dtype)
        picture = memory[::step].reshape(3, width)
        check_same_bytes(lambda picture=picture: resize(picture, (37, 2)))
