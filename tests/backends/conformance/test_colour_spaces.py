"""Tests the tone map and the other changes of colour space on every backend, over the whole range of its input."""

from itertools import permutations

import numpy as np
import pytest

from gpuconv.backends import abi
from gpuconv.backends.reference.colour_spaces import pq_signal
from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import PRIMARIES, Primaries
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HdrMetadata
from gpuconv.options.table import Options
from gpuconv.planning.colour_management import OutputNeeds, source_space
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from tests.backends.conformance.checking import check
from tests.support import channels, exact, on_cpu, spec_for


def tagged(size, curve, peak=0, primaries=9, **options):
    picture = FrameFormat.packed(
        FORMATS["rgb48"], Size(*size), ColourTags(primaries=primaries, transfer=curve, hdr=HdrMetadata(peak))
    )
    return build_spec(picture, Options.parse(options))


def test_the_known_greys(target):
    spec = tagged((7, 1), 16, white=255)
    greys = np.rint(65535 * pq_signal(np.array([0, 50, 100, 203, 400, 1000, 4000]))).astype(np.uint16).repeat(3)
    source, expected = greys.view(np.uint8)[None], [0, 135.1, 174.8, 212.4, 240.0, 255, 255]
    assert exact(spec, source[0])[0, :, 1] == pytest.approx(expected, abs=0.05)
    actual = channels(spec, check(target, spec, source=source)[0])[0]
    assert actual[:, 1] == pytest.approx(expected, abs=0.1) and (actual.min(), actual.max()) == (0, 255)


@pytest.mark.parametrize(
    ("curve", "peak", "primaries"),
    [
        (18, 0, 9),
        (18, 0, 1),
        (16, 1000, 12),
        *((16, peak, 9) for peak in (100, 203, 203.0001, 204, 400, 1000, 4000, 10_000)),
    ],
)
@pytest.mark.exhaustive
def test_the_polynomials_leave_room_for_rounding(target, curve, peak, primaries):
    """The worst colours are those at the edge of BT.709, where bright channels cancel and sRGB is steepest."""
    spec = tagged((400, 100), curve, peak, primaries, white=255)
    random = np.random.default_rng(int(peak))
    near_grey = random.random((20_000, 1)) + random.uniform(-0.15, 0.15, (20_000, 3))
    colours = np.vstack([random.random((20_000, 3)), near_grey.clip(0, 1)])
    source = np.rint(65535 * colours).astype(np.uint16).view(np.uint8).reshape(1, -1)
    assert np.abs(channels(spec, check(target, spec, source=source)[0]) - exact(spec, source[0])).max() < 0.3


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
@pytest.mark.parametrize(
    "options", [{}, {"format": "gray"}, {"format": "nv12", "resize": "21x9"}, {"warp": "1,.1,0,0,1,2"}], ids=str
)
@pytest.mark.edges
def test_from_yuv(target, transfer, options):
    check(target, spec_for((37, 19), "p010", in_transfer=transfer, **options))


PROPHOTO = Primaries((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001), (0.3457, 0.3585))
TAGS = {
    "srgb": ColourTags(),
    "bt2020": ColourTags(primaries=9, transfer=1),
    "linear": ColourTags(primaries=12, transfer=8),
    "cinema": ColourTags(primaries=10, transfer=17),
    "prophoto": ColourTags(chromaticities=PROPHOTO, gamma=1.8),
    "gamma 3": ColourTags(chromaticities=PRIMARIES[9], gamma=3),
    "gamma 0.45": ColourTags(gamma=0.45),
    "pq": ColourTags(primaries=12, transfer=16),
    "hlg": ColourTags(primaries=9, transfer=18),
}
# The emulator compiles a kernel for each pair of kinds of curve, so it takes one pair for each step.
PAIRS_FOR_EACH_STEP = [("bt2020", "srgb"), ("pq", "hlg"), ("prophoto", "pq")]


def conversion_error(run, source_name, result_name):
    """The largest error in 8-bit steps, over random, nearly grey, dark and saturated colours."""
    source, other = (
        FrameFormat.packed(FORMATS["rgb48"], Size(200, 80), TAGS[name]) for name in (source_name, result_name)
    )
    needs = OutputNeeds(colour_tags=(), space=source_space(other, Options()).space)
    spec = build_spec(source, Options.parse({"white": 255}), needs=needs)
    assert spec.conversion
    a, b, c, d, e = np.random.default_rng(0).random((5, 4000, 3))
    colours = np.vstack([a, (b[:, :1] + 0.3 * c - 0.15).clip(0, 1), d**4, e * (a > 0.5)])
    frames = np.rint(65535 * colours).astype(np.uint16).view(np.uint8).reshape(1, -1)
    return np.abs(channels(spec, run(spec, frames)[0]) - exact(spec, frames[0])).max()


@pytest.mark.exhaustive
def test_every_pair_of_spaces_leaves_room_for_rounding():
    errors = {pair: conversion_error(on_cpu, *pair) for pair in permutations(TAGS, 2)}
    assert max(errors.values()) < 0.3, max(errors, key=errors.get)


@pytest.mark.parametrize("pair", PAIRS_FOR_EACH_STEP, ids=str)
def test_each_curve_gives_the_same_bytes_everywhere(target, pair):
    assert conversion_error(lambda spec, frames: check(target, spec, source=frames), *pair) < 0.3


@pytest.mark.edges
def test_curves_take_any_float(target):
    spec = spec_for((4, 3), "rgb", in_dtype="float32", in_colorspace="linear", colorspace="display-p3")
    odd = [np.nan, np.inf, -np.inf, -1, -0.0, 1e-40, 1e-30, 1e38, 0, 1, 2, 0.5]
    frames = np.float32([odd, odd[::-1], np.roll(odd, 5)]).T.copy().view(np.uint8).reshape(1, -1)
    check(target, spec, source=frames)


@pytest.mark.parametrize("format", ["rgb", "rgba"])
def test_limited_range_rgb_is_expanded(target, format):
    source = FrameFormat.packed(FORMATS[format], Size(5, 1), ColourTags(range="limited"))
    spec = build_spec(source, Options.parse({"format": format}))
    codes = np.uint8([0, 16, 126, 235, 255]).repeat(len(format))
    result = channels(spec, check(target, spec, source=codes[None])[0])[0]
    assert (result[:, :3].T == [0, 0, 128, 255, 255]).all() and (result[:, 3:].T == [0, 16, 126, 235, 255]).all()


def test_the_longest_pass_fits(target):
    picture, share = np.full((4, 4, 4), 99, np.uint8), np.ones((5, 9), np.float32)
    layers = {"blend": picture, "weights": (share, share), "overlay": picture}
    spec = spec_for(
        (9, 5),
        "yuva420p10",
        True,
        in_transfer="hlg",
        format="gray",
        mean=0.5,
        warp="1,0,0,0,1,1",
        filter="nearest",
        **layers,
    )
    assert abi.MAX_STEPS - 1 <= len(build_plan(spec).passes[-1].steps) <= abi.MAX_STEPS
    check(target, spec)
