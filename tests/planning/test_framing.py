"""The sizes, colour parameters and filters that are chosen for a conversion, and the limits on its size."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from gpuconv import InputError, UsageError
from gpuconv.model.colour import ColourProperty, ColourTags
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.applicability import inapplicable_options
from gpuconv.planning.describe import notes
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from tests.support import spec_for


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
