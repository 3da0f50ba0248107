"""Sizes, guesses, tap tables, and the plan as --explain prints it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconv import InputError, UsageError
from gpuconv.model.colour import ColourProperty, ColourTags
from gpuconv.model.filters import FILTERS
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.applicability import inapplicable_options
from gpuconv.planning.describe import notes
from gpuconv.planning.explain import plan_text
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.planning.taps import AxisMap, build_taps
from tests.support import spec_for

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def tagged(size=(64, 48), aspect=1, options=None, **tags):
    return build_spec(
        FrameFormat.packed(FORMATS["i420"], Size(*size), ColourTags(**tags), pixel_aspect=Fraction(aspect)),
        Options.parse(options or {}),
    )


@pytest.mark.parametrize(
    ("name", "planes", "frame_bytes"),
    [
        ("i420", [(0, 5, 3), (15, 3, 2), (21, 3, 2)], 27),
        ("nv12", [(0, 5, 3), (15, 6, 2)], 27),
        ("rgb", [(0, 15, 3)], 45),
        ("rgba", [(0, 20, 3)], 60),
        ("yuyv", [(0, 12, 3)], 36),
        ("nv16", [(0, 5, 3), (15, 6, 3)], 33),
        ("p010", [(0, 10, 3), (30, 12, 2)], 54),
        ("yuv410p", [(0, 5, 3), (15, 2, 1), (17, 2, 1)], 19),
    ],
)
def test_layouts_of_an_odd_size(name, planes, frame_bytes):
    layout = FORMATS[name].layout(Size(5, 3))
    assert [(plane.offset, plane.stride, plane.rows) for plane in layout.planes] == planes
    assert layout.frame_bytes == frame_bytes


@pytest.mark.parametrize(
    ("size", "resize", "expected"),
    [
        ((1920, 1080), "640x", (640, 360)),
        ((1920, 1080), "x224", (398, 224)),
        ((1920, 1080), "224x224", (224, 224)),
        ((1920, 1080), "12.5%", (240, 135)),
        ((5, 3), "50%", (3, 2)),  # half rounds up
        ((1000, 1), "10x", (10, 1)),
        ((1500, 500), "0.7%", (11, 4)),  # 10.5 and 3.5 exactly, though not in floats
    ],
)
def test_resized_sizes(size, resize, expected):
    assert spec_for(size, resize=resize).result.size == expected


@pytest.mark.parametrize(
    ("aspect", "options", "upright", "result"),
    [
        ("101/100", {}, (720, 480), (720, 480)),
        ("32/27", {}, (853, 480), (853, 480)),
        ("8/9", {"resize": "320x"}, (640, 480), (320, 240)),
        ("8/9", {"as_stored": True}, (720, 480), (720, 480)),
    ],
)
def test_pixels_are_made_square(aspect, options, upright, result):
    spec = tagged((720, 480), aspect, options)
    assert (spec.framing.upright, spec.result.size) == (upright, result)
    assert (np.array(spec.transform) @ [*upright, 1]).tolist() == [*result, 1]


@pytest.mark.parametrize(
    ("resize", "distorts"), [("224x224", True), ("853x480", False), ("854x480", False), ("7x", False)]
)
def test_distortion_is_pointed_out(resize, distorts):
    assert bool(notes(spec_for((1920, 1080), resize=resize), Options.parse({"resize": resize}))) is distorts


@pytest.mark.parametrize(("size", "matrix"), [((1279, 576), "bt601"), ((1280, 2), "bt709"), ((2, 577), "bt709")])
def test_guesses(size, matrix):
    colour = spec_for(size, resize="4000x4000").colour
    assert (colour.matrix, colour.range, colour.siting) == tuple(
        ColourProperty(v, "guess") for v in (matrix, "limited", "left")
    )


def test_a_flag_beats_a_tag_which_beats_a_guess():
    colour = tagged(matrix="ycgco", range="full", options={"in_matrix": "bt709"}).colour
    assert (colour.matrix, colour.range) == (ColourProperty("bt709", "flag"), ColourProperty("full", "tag"))


@pytest.mark.parametrize(("name", "tag"), [("matrix", "ycgco"), ("siting", "bottom")])
def test_an_unknown_tag_is_refused_by_name(name, tag):
    with pytest.raises(InputError, match=f"{name} {tag}.*--in-{name}"):
        tagged(**{name: tag})


@pytest.mark.parametrize(
    ("options", "chroma_filter"),
    [
        ({}, "bilinear"),
        ({"resize": "100%", "filter": "lanczos"}, "bilinear"),
        ({"resize": "64x9"}, "bicubic"),
        ({"resize": "9x9", "filter": "area"}, "area"),
    ],
)
def test_the_default_chroma_filter(options, chroma_filter):
    assert spec_for((64, 48), **options).chroma_filter == chroma_filter


@pytest.mark.parametrize("options", [{"filter": "area"}, {"no_antialias": True}], ids=str)
def test_resampling_flags_need_a_resize(options):
    (message,) = inapplicable_options(tagged(options=options), Options.parse(options)).values()
    assert "Add --resize" in message
    anamorphic = tagged(aspect=2, options=options)
    assert anamorphic.framing.resamples and not inapplicable_options(anamorphic, Options.parse(options))


@pytest.mark.parametrize("resize", ["65536x1", "16385x16384", "x65535", "1000000%"])
def test_an_output_past_the_limits(resize):
    with pytest.raises(UsageError, match=r"65,535 pixels a side and 268,435,456"):
        spec_for((64, 48), resize=resize)


def test_the_limits_themselves_are_allowed():
    assert spec_for((65535, 4096), resize="16384x16384").result.size.pixels == 2**28


def test_equal_specs_share_a_plan():
    spec = spec_for((64, 48), resize="50%")
    assert build_plan(spec) is build_plan(spec_for((64, 48), resize=(32, 24)))
    assert build_plan(spec) is not build_plan(replace(spec, antialias=False))


@seeded
@given(
    st.integers(1, 700), st.integers(1, 700), st.integers(1, 2), st.booleans(), st.sampled_from(FILTERS), st.booleans()
)
def test_taps_keep_what_the_kernels_rely_on(source, output, subsampling, centred, filter, antialias):
    step = Fraction(source, output * subsampling)
    axis = AxisMap(-(-source // subsampling), output, (step - (1 if centred else Fraction(1, subsampling))) / 2, step)
    taps = build_taps(axis, filter, antialias)
    assert taps.start.min() >= 0 and taps.start.max() + taps.count <= axis.samples
    assert (np.diff(taps.start) >= 0).all()
    assert np.abs(taps.weights.sum(axis=1, dtype=float) - 1).max() < 1e-6


@pytest.mark.parametrize("filter", FILTERS)
def test_an_axis_that_does_not_change_has_one_tap(filter):
    taps = build_taps(AxisMap(50, 50, Fraction(0), Fraction(1)), filter, antialias=True)
    assert (taps.start.tolist(), taps.weights.tolist()) == (list(range(50)), [[1]] * 50)


def test_the_plan_as_text():
    spec = spec_for(
        (1920, 1080), "nv12", resize="640x", chroma_filter="bilinear", in_range="limited", blend="#FF8000", alpha=0.2
    )
    assert plan_text(build_plan(spec)).splitlines() == [
        "source   1920x1080 nv12, BT.709 (guessed from the size), limited range (given), chroma left (guessed)",
        "pass 1   separable sampler, from the source",
        "  Y      1920x1080 -> 640x360, bicubic, 11 taps down, then 11 taps across",
        "  U V    960x540 -> 640x360, bilinear, 3 taps down, then 3 taps across",
        "  matrix R = 1.164384 Y +0.000000 U +1.792741 V -248.1010",
        "         G = 1.164384 Y -0.213249 U -0.532909 V +76.8781",
        "         B = 1.164384 Y +2.112402 U +0.000000 V -289.0176",
        "  clamp  to 0..255",
        "  scale  times 0.8, plus 51,25.6,0",
        "  write  round to even, saturate, store R G B in the result",
        "result   640x360 rgb, 691,200 bytes a frame",
    ]
