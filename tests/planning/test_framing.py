"""The sizes, colour parameters and filters that are chosen for a conversion, and the limits on its size."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from gpuconv import InputError, UsageError, convert
from gpuconv.model.colour import ColourProperty, ColourTags
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options, flag
from gpuconv.planning.applicability import inapplicable_options
from gpuconv.planning.describe import notes
from gpuconv.planning.framing import build_framing
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from tests.support import SAMPLES, spec_for


def tagged_spec(size=(64, 48), aspect=1, options=None, **tags):
    return build_spec(
        FrameFormat.packed(FORMATS["i420"], Size(*size), ColourTags(**tags), pixel_aspect=Fraction(aspect)),
        Options.parse(options or {}),
    )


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
    spec = tagged_spec((720, 480), aspect, options)
    assert (spec.framing.upright, spec.result.size) == (upright, result)
    assert (np.array(spec.transform) @ [*upright, 1]).tolist() == [*result, 1]


@pytest.mark.parametrize(
    ("resize", "distorts"), [("224x224", True), ("853x480", False), ("854x480", False), ("7x", False)]
)
def test_distortion_is_pointed_out(resize, distorts):
    assert bool(notes(spec_for((1920, 1080), resize=resize), Options.parse({"resize": resize}))) is distorts


@pytest.mark.parametrize(("size", "matrix"), [((1279, 576), "bt601"), ((1280, 2), "bt709"), ((2, 577), "bt709")])
def test_untagged_colour_is_guessed_from_the_size(size, matrix):
    colour = spec_for(size, resize="4000x4000").colour
    assert (colour.matrix, colour.range, colour.siting) == tuple(
        ColourProperty(value, "guess") for value in (matrix, "limited", "left")
    )


def test_a_flag_overrides_a_tag_and_a_tag_overrides_a_guess():
    colour = tagged_spec(matrix="ycgco", range="full", options={"in_matrix": "bt709"}).colour
    assert (colour.matrix, colour.range) == (ColourProperty("bt709", "flag"), ColourProperty("full", "tag"))


@pytest.mark.parametrize(("name", "tag"), [("matrix", "ycgco"), ("siting", "bottom")])
def test_an_unknown_tag_is_refused_by_name(name, tag):
    with pytest.raises(InputError, match=f"{name} {tag}.*--in-{name}"):
        tagged_spec(**{name: tag})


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
    (message,) = inapplicable_options(tagged_spec(options=options), Options.parse(options)).values()
    assert "Add --resize" in message
    anamorphic = tagged_spec(aspect=2, options=options)
    assert anamorphic.framing.resamples and not inapplicable_options(anamorphic, Options.parse(options))


@pytest.mark.parametrize("resize", ["65536x1", "16385x16384", "x65535", "1000000%"])
def test_an_output_past_the_limits_is_refused(resize):
    with pytest.raises(UsageError, match=r"65,535 pixels a side and 268,435,456"):
        spec_for((64, 48), resize=resize)


def test_the_limits_themselves_are_allowed():
    assert spec_for((65535, 4096), resize="16384x16384").result.size.pixels == 2**28


def test_equal_specs_share_a_plan():
    spec = spec_for((64, 48), resize="50%")
    assert build_plan(spec) is build_plan(spec_for((64, 48), resize=(32, 24)))
    assert build_plan(spec) is not build_plan(replace(spec, antialias=False))


@pytest.mark.parametrize(
    ("options", "size", "placed"),
    [
        ({"shorter_side": 256}, (342, 256), (342, 256, 0, 0)),
        ({"shorter_side": 224}, (298, 224), (298, 224, 0, 0)),
        ({"shorter_side": 256, "center_crop": "224x224"}, (224, 224), (341, 256, -58, -16)),
        ({"resize": "x256", "center_crop": "224x224"}, (224, 224), (341, 256, -58, -16)),
        ({"shorter_side": 600, "no_enlarge": True}, (640, 480), (640, 480, 0, 0)),
        ({"shorter_side": 50, "crop": "100x200+0+0", "rotate": 90}, (50, 100), (50, 100, 0, 0)),
    ],
    ids=str,
)
def test_a_video_gets_even_sides_without_moving_a_centre_crop(options, size, placed):
    framing = build_framing(FrameFormat.packed(FORMATS["i420"], Size(640, 480)), Options.parse(options), even=True)
    assert (framing.size, framing.placed) == (size, placed)


def test_a_centre_crop_is_no_distortion():
    options = {"resize": "x256", "center_crop": "224x224"}
    assert not notes(spec_for((1920, 1080), **options), Options.parse(options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shorter_side": 9, "resize": "9x"}, "both set the scale"),
        ({"shorter_side": 9, "warp": "1,0,0,0,1,0"}, "both set the scale"),
        ({"center_crop": "9x9", "warp": "1,0,0,0,1,0"}, "both choose"),
        ({"center_crop": "9x9", "resize": "8x8", "fit": "cover"}, "Use --fit outside"),
        ({"rounding": "transformers"}, "places a --center-crop"),
        ({"rounding": "ultralytics", "resize": "8x8"}, "applies to --fit contain"),
        ({"shorter_side": 0}, "from 1 to"),
        ({"shorter_side": 60_000}, "past the limit"),
        ({"center_crop": "70000x1"}, "past the limit"),
    ],
    ids=str,
)
def test_impossible_framing_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        spec_for((64, 48), **options)


@pytest.mark.parametrize("options", [{"shorter_side": 33}, {"center_crop": "33x32"}], ids=str)
def test_an_odd_side_that_was_asked_for_is_refused_in_a_video(options, tmp_path):
    with pytest.raises(UsageError, match=f"{flag(*options)} gives .* needs even sides"):
        convert(SAMPLES / "bars_256x144.nv12", tmp_path / "a.mp4", **options)
