"""Converts the colours whose codes are known from the standards, and then every possible code."""

import numpy as np
import pytest

from gpuconv import _native
from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import evaluate
from gpuconv.planning.plan import build_plan
from tests.support import PROMISED, channels, frame_of, spec_for
from tests.support.known_colours import KNOWN_COLOURS


@pytest.mark.parametrize(("matrix", "range_"), KNOWN_COLOURS)
@pytest.mark.parametrize("options", [{}, {"resize": "5x3"}, {"blend": "#123456", "alpha": 0}], ids=str)
def test_known_answers(target, matrix, range_, options):
    spec = spec_for((10, 4), in_matrix=matrix, in_range=range_, format="rgba", **options)
    codes, colours = zip(*KNOWN_COLOURS[matrix, range_], strict=True)
    results = convert_frames(target.backend, build_plan(spec), np.array([frame_of(spec, *code) for code in codes]))
    for code, colour, result in zip(codes, colours, results, strict=True):
        assert np.unique(channels(spec, result).reshape(-1, 4), axis=0).tolist() == [[*colour, 255]], code


def test_a_blend_mixes_the_clamped_colour(target):
    """Without the clamp, the red of this code would be 481."""
    spec = spec_for((2, 2), blend="#0080ff", alpha=0.2, in_matrix="bt601")
    (result,) = convert_frames(target.backend, build_plan(spec), frame_of(spec, 255, 0, 255)[None])
    assert channels(spec, result)[0, 0].tolist() == [204, 206, 67]


@pytest.mark.parametrize(("matrix", "range_"), [("bt601", "limited"), ("bt709", "full"), ("bt2020", "limited")])
@pytest.mark.exhaustive
def test_every_yuv_triple(target, matrix, range_):
    """Each of the 64 frames has every pair of U and V, with four of the 256 values of Y."""
    spec = spec_for((512, 512), in_matrix=matrix, in_range=range_, chroma_filter="nearest", format="rgba")
    v, u = np.mgrid[:256, :256]
    source = np.array(
        [frame_of(spec, np.tile([[y, y + 1], [y + 2, y + 3]], (256, 256)), u, v) for y in range(0, 256, 4)]
    )
    results = convert_frames(target.backend, build_plan(spec), source, threads=2)
    assert np.array_equal(results, convert_frames(CpuBackend(_native.instruction_sets()[0]), build_plan(spec), source))
    if target.backend.detail != CpuBackend(_native.instruction_sets()[0]).detail:
        return  # These same bytes need to be compared with the reference only once.
    for frame, result in zip(source, results, strict=True):
        pixels = result.reshape(512, 512, 4)
        for band in evaluate(spec, frame):
            assert np.abs(pixels[band.rows, :, band.component.offset] - band.exact).max() <= PROMISED
