"""The work and the memory of a plan grow with its input and its output, however extreme their shapes."""

from dataclasses import replace

import numpy as np
import pytest

import gpuconv
from gpuconv.model.frames import FrameFormat, LayerInfo, Still
from gpuconv.model.geometry import FLIPS, ROTATIONS, Box
from gpuconv.options.table import Options
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.verification import cases
from tests.backends.conformance.checking import check
from tests.support import elements, noise, on_cpu, spec_for

LOGO = elements(np.random.default_rng(0), (9, 13, 4), "uint8")


def cost(spec):
    """Return the sum of the samples that the passes touch, their weights, and the bytes of the temporary pictures."""
    plan = build_plan(spec)
    axes = (axis for pass_ in plan.passes for grid in pass_.sampling.grids for axis in (grid.x, grid.y))
    return (
        sum(pass_.samples for pass_ in plan.passes)
        + sum(axis.taps.weights.size for axis in axes if axis.taps)
        + sum(picture.layout.frame_bytes for picture in plan.temporaries.values())
        + sum(cost(layer.spec) + layer.spec.result.layout.frame_bytes for layer in spec.layers)
    )


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ("65535x1", {"resize": "1x65535"}),
        ("1x65535", {"resize": "65535x1"}),
        ("65535x1", {"resize": "65535x1", "rotate": 90}),
        ("65534x2", {"resize": "2x65534", "format": "nv12"}),
        ("65535x1", {"resize": "1x65535", "fit": "cover"}),
        ("500x500", {"resize": "65535x1", "fit": "contain"}),
        ("500x500", {"resize": "2x65534", "fit": "contain", "format": "i420"}),
        ("64x48", {"overlay": LOGO, "overlay_size": "8000x8000", "anchor": "center"}),
        ("64x48", {"overlay": LOGO, "overlay_size": "8000x8000", "at": "9000,0"}),
        ("1x65535", {"blend": "#ff0000", "mask": np.zeros((1, 65535), np.uint8)}),
    ],
    ids=lambda value: value if isinstance(value, str) else ",".join(value),
)
def test_the_cost_follows_the_sizes(size, options):
    spec = spec_for(size, **options)
    assert cost(spec) < 200 * (spec.source.size.pixels + spec.result.size.pixels)


@pytest.mark.parametrize(("size", "resize"), [("7680x4320", "8x8"), ("1920x1080", "16x2160"), ("64x48", "48x4096")])
def test_ordinary_resizes_keep_their_order_and_so_their_bytes(size, resize):
    (pass_,) = build_plan(spec_for(size, resize=resize)).passes
    assert not pass_.sampling.transposes_source


@pytest.mark.parametrize(
    ("size", "format", "options"),
    [
        ("5000x3", "i420", {"resize": "3x4000", "overlay": LOGO, "at": "1,700", "flip": "v"}),
        ("5000x4", "nv12", {"resize": "4000x4", "rotate": 90, "format": "yuyv"}),
    ],
)
def test_summing_across_first(target, size, format, options):
    spec = spec_for(size, format, **options)
    assert any(pass_.sampling.transposes_source for pass_ in build_plan(spec).passes)
    check(target, spec, frames=1)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_an_array_that_sums_across_first(dtype):
    array = elements(np.random.default_rng(0), (2, 5000, 3), dtype)
    exact = gpuconv.resize(array, (2, 4000), device="reference")
    assert np.abs(gpuconv.resize(array, (2, 4000)) - exact.astype(np.int64)).max() <= 1


@pytest.mark.parametrize(("format", "options"), [("p010", {"rotate": 270}), ("i420", {"format": "nv12"}), ("rgba", {})])
def test_a_huge_margin_is_added_by_a_pass_of_its_own(target, monkeypatch, format, options):
    spec = spec_for("40x30", format, resize="50x6", fit="contain", fill="#ff0000", **options)
    source = noise(spec, 2)
    expected = on_cpu(spec, source)
    monkeypatch.setattr("gpuconv.planning.sampling._MAX_MARGIN_TAPS", 0)
    monkeypatch.setattr("gpuconv.planning.plan._cached", gpuconv.planning.plan._build)
    assert build_plan(spec).passes[-1].sampling.resamplings
    assert np.array_equal(check(target, spec, source=source), expected)


@pytest.mark.parametrize("size", ["26x18", "301x207", "5x70"])
@pytest.mark.parametrize("filter", ["bilinear", "lanczos"])
def test_the_part_of_an_overlay_that_shows_has_the_bytes_of_the_whole(size, filter):
    base, random = spec_for("12x10", "rgb"), np.random.default_rng(0)
    for format, orientation, at, still in (
        ("rgba", FLIPS["h"], "-3,-5", True),
        ("i420", ROTATIONS["180"], "-2,-1", False),
        ("gray", ROTATIONS["90"], "5,-7", True),
        ("rgb", base.source.orientation, "-1,-3", False),
    ):
        picture = replace(spec_for("13x9", format).source, orientation=orientation)
        frame = Still(cases.noise(picture, 1, random)[0]) if still else None
        options = Options.parse({"overlay": LOGO, "overlay_size": size, "at": at, "filter": filter, "dtype": "float32"})
        spec = build_spec(base.source, options, {"overlay": LayerInfo("logo", picture, frame)})
        (layer,) = spec.layers
        assert layer.spec.framing.window not in (None, Box(*layer.spec.framing.size))
        whole = replace(
            layer.spec,
            framing=replace(layer.spec.framing, window=None),
            result=FrameFormat.packed(layer.spec.result.format, layer.spec.framing.size),
        )
        source = random.integers(0, 256, (1, spec.input_bytes), np.uint8)
        assert np.array_equal(on_cpu(spec, source), on_cpu(replace(spec, layers=(replace(layer, spec=whole),)), source))
