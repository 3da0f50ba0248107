"""Tests the two PNG loops of the extension: the Paeth filter, and deflate with run-length coding."""

import zlib

import numpy as np
import pytest

from gpuconv import _native
from tests.support.guarded import guarded

each_isa = pytest.mark.parametrize("isa", _native.instruction_sets())


def paeth_by_the_standard(image):
    padded = np.pad(image.astype(int), ((1, 0), (1, 0), (0, 0)))
    left, above, corner = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    a, b, c = (np.abs(left + above - corner - neighbour) for neighbour in (left, above, corner))
    predicted = np.where((a <= b) & (a <= c), left, np.where(b <= c, above, corner))
    return ((image - predicted) % 256).reshape(len(image), -1)


@each_isa
@pytest.mark.exhaustive
def test_paeth_for_every_three_neighbours(isa):
    image = np.zeros((2, 2 * 65536, 1), np.uint8)
    image[0, 1::2, 0], image[1, ::2, 0] = np.divmod(np.arange(65536), 256)
    filtered = np.empty((2, image.shape[1] + 1), np.uint8)
    for corner in range(256):
        image[0, ::2] = corner
        _native.paeth_filter(isa, image, 0, filtered)
        assert np.array_equal(filtered[:, 1:], paeth_by_the_standard(image))


@each_isa
@pytest.mark.parametrize("at_end", [True, False])
def test_paeth_stays_inside_its_rows(isa, at_end):
    for width in (1, 2, 5, 11, 22, 23, 32, 33, 64, 65):
        image = guarded(4 * width * 3, at_end=at_end).reshape(4, width, 3)
        image[:] = np.random.default_rng(width).integers(0, 256, image.shape)
        filtered = guarded(2 * (3 * width + 1), at_end=at_end).reshape(2, -1)
        for top in (0, 2):
            _native.paeth_filter(isa, image, top, filtered)
            assert np.array_equal(filtered[:, 1:], paeth_by_the_standard(image)[top : top + 2])
            assert (filtered[:, 0] == 4).all()
        with pytest.raises(ValueError, match="do not match"):
            _native.paeth_filter(isa, image, 3, filtered)


def deflated(data):
    """Deflate the data. Check that every instruction set agrees, that zlib reads it, and that no block is the last."""
    results = set()
    for at_end in (True, False):
        lines = guarded(len(data), at_end=at_end)
        lines[:] = data
        results |= {_native.deflate_runs(isa, lines) for isa in _native.instruction_sets()}
    (blocks,) = results
    assert zlib.decompress(blocks + blocks + b"\3\0", -15) == 2 * lines.tobytes()
    return blocks


def test_runs_of_every_length_and_place():
    lengths = np.arange(1, 800)
    assert len(deflated(np.repeat(lengths % 256, lengths))) < 5 * len(lengths)
    for length in range(200):
        deflated(np.zeros(length))
        deflated(np.r_[np.arange(length), np.full(6, 255), np.arange(length % 3)])


@pytest.mark.parametrize("seed", range(12))
def test_runs_among_literals(seed):
    rng = np.random.default_rng(seed)
    count = int(4 ** rng.uniform(2, 8))
    deflated(np.repeat(rng.geometric(rng.uniform(0.01, 0.9), count) % 256, rng.geometric(rng.uniform(0.1, 1), count)))


@pytest.mark.parametrize("spread", [0.5, 3, 12, 60])
def test_differences_on_both_sides_of_zero(spread):
    """These are like a filtered photo's. NEON keeps the codes of small differences and short runs in registers."""
    rng = np.random.default_rng(0)
    deflated(np.repeat(rng.laplace(0, spread, 40_000).astype(int) % 256, rng.zipf(2.5, 40_000) % 300))


def test_codes_stay_short_however_skewed_the_counts():
    counts = np.round(1.618 ** np.arange(20)).astype(int)  # Fibonacci numbers make the deepest tree.
    deflated(np.random.default_rng(0).permutation(np.repeat(np.arange(20), counts)))


def test_the_most_edges_and_output_longer_than_its_input_fit():
    deflated(np.repeat(np.arange(50_000) % 2, 6))
    places = np.arange(300_000)
    misleading = np.where(places % 251 < 32, places % 2, 2 + places % 254)  # The sampled bytes are unlike the rest.
    assert len(deflated(misleading)) > len(places)


def test_runs_pack_as_well_as_zlibs():
    rng = np.random.default_rng(0)
    data = np.repeat(rng.laplace(0, 3, 200_000).astype(np.int8), rng.choice([1, 30], 200_000, p=[0.98, 0.02]))
    theirs = zlib.compressobj(strategy=zlib.Z_RLE)
    assert len(deflated(data.view(np.uint8))) < 1.02 * len(theirs.compress(data) + theirs.flush())
