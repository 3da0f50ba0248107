"""Compares the reference with known answers, and with Pillow, OpenCV and zimg."""

import cv2
import numpy as np
import pytest
from PIL import Image

from gpuconv.backends.base import convert_frames
from gpuconv.backends.reference import ReferenceBackend
from gpuconv.planning.plan import build_plan
from tests.support import channels, exact, frame_of, noise, spec_for
from tests.support.ffmpeg import ffmpeg
from tests.support.known_colours import KNOWN_COLOURS

RESIZES = [((97, 61), (40, 23)), ((64, 48), (16, 12)), ((13, 9), (50, 41)), ((80, 20), (33, 47)), ((200, 3), (1, 2))]


def grey(size, resize, **options):
    """Return a plane of noise and the reference's resize of it. It is full-range luma, which the matrix keeps."""
    spec = spec_for(size, resize=resize, in_range="full", **options)
    luma = np.random.default_rng(0).integers(0, 256, size[::-1])
    return luma.astype(np.float32), exact(spec, frame_of(spec, luma, 128, 128))[..., 1]


@pytest.mark.parametrize(("matrix", "range_"), KNOWN_COLOURS)
def test_known_colours(matrix, range_):
    spec = spec_for((2, 2), in_matrix=matrix, in_range=range_)
    for code, colour in KNOWN_COLOURS[matrix, range_]:
        (result,) = convert_frames(ReferenceBackend(), build_plan(spec), frame_of(spec, *code)[None])
        assert tuple(channels(spec, result)[1, 1]) == colour


@pytest.mark.parametrize(
    ("siting", "filter", "across", "down"),
    [
        ("left", "bilinear", [0, 40, 80, 80], [0, 20, 60, 80]),
        ("center", "bilinear", [0, 20, 60, 80], [0, 20, 60, 80]),
        ("topleft", "bilinear", [0, 40, 80, 80], [0, 40, 80, 80]),
        ("left", "area", [0, 40, 80, 80], [0, 0, 80, 80]),
        ("topleft", "nearest", [0, 0, 80, 80], [0, 0, 80, 80]),
    ],
)
def test_known_chroma_positions(siting, filter, across, down):
    """Red shows V, which rises by 80 from left to right. Blue shows U, which rises by 80 from top to bottom."""
    spec = spec_for((4, 4), in_siting=siting, chroma_filter=filter, in_range="full", in_matrix="bt601")
    pixels = exact(spec, frame_of(spec, 0, [[128], [208]], [[128, 208]]))
    assert pixels[0, :, 0] / 1.402 == pytest.approx(across)
    assert pixels[:, 0, 2] / 1.772 == pytest.approx(down)


@pytest.mark.parametrize(("resize", "expected"), [("2x1", [20, 50]), ("3x1", [20, 40, 60]), ("4x1", [10, 30, 40, 60])])
def test_nearest_breaks_a_tie_upwards(resize, expected):
    spec = spec_for((6, 1), resize=resize, filter="nearest", in_range="full")
    assert exact(spec, frame_of(spec, [[10, 20, 30, 40, 50, 60]], 128, 128))[0, :, 0] == pytest.approx(expected)


@pytest.mark.parametrize(("size", "resize"), RESIZES)
@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "lanczos"])
def test_antialiased_resizing_is_pillows(size, resize, filter):
    luma, ours = grey(size, resize, filter=filter)
    theirs = np.asarray(Image.fromarray(luma).resize(resize, Image.Resampling[filter.upper()]))
    assert np.abs(ours - theirs.clip(0, 255)).max() <= 1e-5 * 255


@pytest.mark.parametrize(("size", "resize"), RESIZES)
@pytest.mark.parametrize(("filter", "flag"), [("bilinear", cv2.INTER_LINEAR), ("bicubic-opencv", cv2.INTER_CUBIC)])
def test_unantialiased_resizing_is_opencvs(size, resize, filter, flag):
    luma, ours = grey(size, resize, filter=filter, no_antialias=True)
    assert np.abs(ours - cv2.resize(luma, resize, interpolation=flag).clip(0, 255)).max() <= 1e-5 * 255


@pytest.mark.parametrize(("size", "resize"), RESIZES[:2])
def test_shrinking_by_area_is_near_opencvs(size, resize):
    luma, ours = grey(size, resize, filter="area")
    assert np.abs(ours - cv2.resize(luma, resize, interpolation=cv2.INTER_AREA)).max() <= 0.2


@pytest.mark.parametrize("siting", ["left", "center", "topleft"])
@pytest.mark.parametrize(
    ("matrix", "their_matrix", "range_", "resize"),
    [
        ("bt601", "170m", "limited", None),
        ("bt709", "709", "full", None),
        ("bt2020", "2020_ncl", "limited", None),
        ("bt709", "709", "limited", (400, 300)),
    ],
)
def test_colour_and_siting_are_zscales(siting, matrix, their_matrix, range_, resize):
    spec = spec_for((960, 540), in_matrix=matrix, in_range=range_, in_siting=siting, resize=resize)
    (frame,) = noise(spec)
    width, height = spec.result.size
    kernel = "bicubic:param_a=0:param_b=0.5" if resize else "bilinear"
    zscale = (
        f"zscale=w={width}:h={height}:min={their_matrix}:rin={range_}:cin={siting}:f={kernel}:d=none,format=gbrpf32le"
    )
    planar = ffmpeg(
        "-f", "rawvideo", "-s", "960x540", "-i", "-", "-vf", zscale, "-f", "rawvideo", "-", stdin=frame.tobytes()
    )
    theirs = 255 * np.frombuffer(planar, "<f4").reshape(3, height, width)[[2, 0, 1]].transpose(1, 2, 0).clip(0, 1)
    inside = np.s_[6:-6, 6:-6]  # zimg mirrors the picture at its border.
    assert np.abs(exact(spec, frame) - theirs)[inside].max() <= 1e-5 * 255
