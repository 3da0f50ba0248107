"""`verify --against` on files that describe themselves: encoded video, lossy images and tagged colour."""

import re
import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import gpuconv
from tests.support import SAMPLES
from tests.support.ffmpeg import ffmpeg

BALLOONS = SAMPLES / "balloons_192x108.i420"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.y4m"
    gpuconv.convert(SAMPLES / "motion.mp4", path, frames=":4", resize="96x", out_matrix="bt601")
    return path


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ids(result):
    return [cause.id for cause in result.causes]


def test_the_psnr_is_ffmpegs_and_the_worst_frame_decides(clip):
    ffmpeg("-i", clip, "-vf", "gblur=2:enable='eq(n,2)'", "-crf", "25", "x.mp4")
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", "x.mp4", "-i", clip, "-lavfi", "psnr", "-f", "null", "-"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    average, worst = map(float, re.search(r"average:(\S+) min:(\S+)", log).groups())
    above, below = (gpuconv.verify(clip, against="x.mp4", min_psnr=worst + by) for by in (0.01, -0.01))
    assert (above.psnr.average, above.psnr.min) == pytest.approx((average, worst), abs=1e-4)
    assert worst < average - 1 and below.passed and not above.passed
    assert above.diagnosed_frame == 2 and above.causes == [] and above.observations and not below.observations


@pytest.mark.parametrize(
    ("arguments", "options", "causes"),
    [
        ("-pix_fmt yuv444p10le", {}, []),
        ("-vf scale=out_range=full -color_range pc", {}, []),
        ("-vf scale=out_range=full -color_range pc", {"out_range": "limited"}, ["tags", "range"]),
        ("-vf setparams=range=pc", {}, ["range"]),
        ("-pix_fmt yuv444p", {"format": "i420"}, ["format"]),
        ("-frames:v 3", {}, ["length"]),
        ("-vf tpad=stop=1", {}, ["length"]),
    ],
)
def test_a_video_is_read_as_a_player_reads_it(clip, arguments, options, causes):
    ffmpeg("-i", clip, *arguments.split(), "-crf", "12", "x.mp4")
    result = gpuconv.verify(clip, against="x.mp4", min_psnr=35, **options)
    assert ids(result) == causes and result.passed == (not causes)


def test_an_encoder_may_round_an_odd_side_up():
    with pytest.warns(gpuconv.ConversionWarning, match="even sides"):
        gpuconv.convert(SAMPLES / "gradients_255x143.i420", "x.mp4")
    assert gpuconv.verify(SAMPLES / "gradients_255x143.i420", against="x.mp4", min_psnr=40).passed


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif", "gif"])
def test_a_lossy_image_shows_a_gross_fault_and_no_other(suffix):
    gpuconv.convert(BALLOONS, "in.png", resize="48x")
    Image.open("in.png").save(f"right.{suffix}")
    Image.fromarray(np.asarray(Image.open("in.png"))[..., ::-1]).save(f"swapped.{suffix}")
    right = gpuconv.verify("in.png", against=f"right.{suffix}")
    assert not right.passed and right.causes == [] and "lossy compression" in right.notes[-1]
    assert ids(gpuconv.verify("in.png", against=f"swapped.{suffix}", min_psnr=25)) == ["rb-swapped"]


def test_an_image_is_compared_in_its_own_colour_space():
    gpuconv.convert(BALLOONS, "srgb.png", resize="48x")
    gpuconv.convert("srgb.png", "p3.png", colorspace="display-p3")
    gpuconv.convert("p3.png", "p3.webp", lossless=True)
    Image.fromarray(np.asarray(Image.open("p3.png"))).save("untagged.png")
    assert gpuconv.verify("srgb.png", against="p3.png", tolerance=0).passed
    assert gpuconv.verify("p3.png", against="p3.webp", tolerance=0).passed
    assert not gpuconv.verify("p3.png", against="untagged.png").passed
    assert gpuconv.verify("p3.png", against="untagged.png", colorspace="keep").passed
