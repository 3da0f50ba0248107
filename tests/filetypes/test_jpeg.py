"""A JPEG shows the same picture as a PNG, whether it is encoded from RGB or from planes. Other programs decode it."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

import gpuconv
from gpuconv import _native
from tests.support.emulator import fake_cupy
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import manifest, pixels
from tests.support.viewer import shown

pytestmark = pytest.mark.filterwarnings("ignore:in.raw cannot store all its colour tags")

SUBSAMPLINGS = ("444", "422", "420")  # in the order of Pillow's numbers


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def waves(format="i420", size=(64, 48), **colour):
    """Write a frame of smooth, strong colours, which change along both axes. Return the options that read it."""
    rows, columns = np.indices(size[::-1])
    phases = [rows / 9, columns / 8 + 1, (rows - columns) / 12]
    rgb = (128 + 90 * np.sin(np.dstack(phases))).astype(np.uint8)
    np.save("waves.npy", rgb)
    gpuconv.convert("waves.npy", "in.raw", format=format, **{f"out_{name}": value for name, value in colour.items()})
    return {"in_format": format, "in_size": size} | {f"in_{name}": value for name, value in colour.items()}


def subsampling_of(path):
    with Image.open(path) as image:
        return SUBSAMPLINGS[JpegImagePlugin.get_sampling(image)]


def is_from_planes(report):
    return "chroma center" in report.plan.splitlines()[-1]


@pytest.mark.parametrize(
    ("source", "options", "subsampling", "from_planes"),
    [
        ({}, {}, "420", True),
        ({"matrix": "bt709"}, {}, "420", True),
        ({"matrix": "bt709", "range": "full", "siting": "center"}, {}, "420", True),
        ({"format": "p010", "matrix": "bt709", "siting": "topleft"}, {}, "420", True),
        ({"format": "v210", "matrix": "bt709"}, {}, "422", True),
        ({"format": "yuyv"}, {}, "422", True),
        ({"format": "nv21", "matrix": "bt709"}, {"rotate": 90, "flip": "h"}, "420", True),
        ({"matrix": "bt709"}, {"crop": "56x42+7+5"}, "420", True),
        ({"matrix": "bt709"}, {"resize": "100x70"}, "420", True),
        ({"matrix": "bt709"}, {"subsampling": "422"}, "422", True),
        ({"format": "i444", "matrix": "bt709"}, {"subsampling": 420}, "420", True),
        ({"matrix": "bt709"}, {"resize": "56x42", "subsampling": "420"}, "420", True),
        ({"matrix": "bt709", "size": (63, 47)}, {}, "420", False),
        ({"format": "rgb"}, {"subsampling": "420"}, "420", False),
        ({"format": "rgb"}, {}, "444", False),
        ({"format": "i444"}, {}, "444", False),
        ({"format": "yuyv"}, {"rotate": 90}, "444", False),
        ({}, {"resize": "56x"}, "444", False),
        ({}, {"subsampling": "444"}, "444", False),
    ],
    ids=str,
)
def test_the_colours_and_their_places_are_those_of_a_png(source, options, subsampling, from_planes):
    options = waves(**source) | options
    report = gpuconv.convert("in.raw", "a.jpg", quality=100, **options)
    gpuconv.convert("in.raw", "a.png", **options | {"subsampling": None})
    assert (subsampling_of("a.jpg"), is_from_planes(report)) == (subsampling, from_planes)
    expected = pixels("a.png").astype(int)
    # Chroma that is misplaced by half a pixel gives a mean error above 1.5 here, and a wrong matrix gives far more.
    for decoded in (pixels("a.jpg"), cv2.imread("a.jpg")[..., ::-1]):
        errors = (decoded - expected)[2:-2, 2:-2]
        assert np.abs(errors).mean() < 1.1 and np.abs(errors).max() <= 6 and np.abs(errors.mean((0, 1))).max() < 0.3


def test_ffmpeg_reads_the_same_colours():
    options = waves(matrix="bt709")
    gpuconv.convert("in.raw", "a.jpg", quality=100, **options)
    decoded = ffmpeg(
        "-i", "a.jpg", "-vf", "zscale,format=gbrp", "-pix_fmt", "rgb24", "-f", "image2pipe", "-c", "png", "-"
    )
    assert np.abs(pixels(io.BytesIO(decoded)) - np.load("waves.npy").astype(int))[2:-2, 2:-2].mean() < 1.1


def test_below_quality_90_even_a_shrunk_picture_is_subsampled():
    gpuconv.convert("in.raw", "a.jpg", quality=89, resize="32x", **waves())
    assert subsampling_of("a.jpg") == "420"


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 2), (2, 2), (6, 2), (2, 18), (17, 16), (18, 34)], ids=str)
@pytest.mark.parametrize("subsampling", ["420", "422"])
def test_a_flat_picture_of_any_size_is_flat_up_to_its_edges(size, subsampling):
    np.save("flat.npy", np.full((*size[::-1], 3), (200, 60, 30), np.uint8))
    gpuconv.convert("flat.npy", "in.raw", format="i420", out_matrix="bt709")
    gpuconv.convert("in.raw", "a.jpg", in_format="i420", in_size=size, in_matrix="bt709", subsampling=subsampling)
    assert (
        subsampling_of("a.jpg") == subsampling and np.abs(pixels("a.jpg") - np.load("flat.npy").astype(int)).max() <= 2
    )


def test_margins_have_the_fill_colour():
    options = waves(matrix="bt709") | {"resize": "64x80", "fit": "contain", "fill": "#2060c0"}
    assert is_from_planes(gpuconv.convert("in.raw", "a.jpg", **options))
    assert np.abs(pixels("a.jpg")[:12] - np.array([0x20, 0x60, 0xC0])).max() <= 2


def test_planes_keep_the_colour_profile():
    options = waves(matrix="bt709") | {"in_colorspace": "display-p3"}
    assert is_from_planes(gpuconv.convert("in.raw", "a.jpg", quality=100, **options))
    gpuconv.convert("in.raw", "a.png", **options)
    with Image.open("a.jpg") as jpeg, Image.open("a.png") as png:
        assert jpeg.info["icc_profile"] == png.info["icc_profile"]
    assert np.abs(np.asarray(shown(Path("a.jpg")), int) - shown(Path("a.png"))).mean() < 2


def test_reports_and_manifests_describe_the_rgb_picture(tmp_path):
    options = waves(matrix="bt709")
    planes = gpuconv.convert("in.raw", "planes/%d.jpg", **options)
    rgb = gpuconv.convert("in.raw", "rgb/%d.jpg", subsampling="444", **options)
    assert (planes.settings, planes.output_summary) == (rgb.settings, rgb.output_summary)
    assert manifest(tmp_path / "planes") == manifest(tmp_path / "rgb")


def test_every_device_makes_the_same_planes(monkeypatch, tmp_path):
    options = waves("nv12", (70, 46), matrix="bt709") | {"quality": 100, "rotate": 90}
    for isa in _native.instruction_sets():
        monkeypatch.setenv("GPUCONV_CPU_ISA", isa)
        gpuconv.convert("in.raw", f"{isa}.jpg", device="cpu", **options)
    fake_cupy.install(monkeypatch)
    gpuconv.convert("in.raw", "cuda.jpg", device="cuda", **options)
    assert len({path.read_bytes() for path in tmp_path.glob("*.jpg")}) == 1
    gpuconv.convert("in.raw", "reference.jpg", device="reference", **options)
    differences = np.abs(pixels("reference.jpg").astype(int) - pixels("cuda.jpg"))
    assert differences.max() <= 3 and differences.mean() < 0.05  # A sample may round the other way at a tie.


@pytest.mark.parametrize(("output", "options"), [("a.png", {}), ("a.avif", {}), ("a.jpg", {"format": "gray"})])
def test_subsampling_is_refused_where_it_has_no_effect(output, options):
    with pytest.raises(gpuconv.UsageError, match="--subsampling"):
        gpuconv.convert("in.raw", output, subsampling="420", **waves(), **options)
