"""Tests the tone map on every backend, over the whole range of its input."""

import numpy as np
import pytest

from gpuconv.backends import abi
from gpuconv.backends.reference.tone import pq_signal
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HdrMetadata
from gpuconv.options.table import Options
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from tests.backends.conformance.checking import check
from tests.support import channels, exact, spec_for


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
