"""Tests that every command writes and reports the same with NVDEC as with the software decoder."""

import random
import re
import shutil
import warnings
from dataclasses import replace
from fractions import Fraction

import pytest

import gpuconv
from gpuconv import ConversionWarning, UsageError
from gpuconv.batching.record import NAME
from gpuconv.cli.commands import run
from gpuconv.engine.job import open_job
from gpuconv.options.table import Options
from tests.sources.video.nvdec.clips import AV1, DEEP, FRAMES, H264, HEVC, VP9, frames_of, make_clip, note_on
from tests.sources.video.test_selection import draw_selection
from tests.support import SAMPLES
from tests.support.batches import counts, stills, tree
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import contents
from tests.support.skipping import miss_every_seek

CODINGS = {
    "baseline.mp4": ("-c:v", "libx264", "-profile:v", "baseline"),
    "full_range.mkv": (*H264, "-pix_fmt", "yuvj420p", "-chroma_sample_location", "center"),
    "cropped.h264": (*H264, "-bsf:v", "h264_metadata=crop_left=6:crop_top=4"),
    "anamorphic.ts": (*H264, "-aspect", "16:9"),
    "variable_rate.mp4": (*H264, "-vf", "setpts=N+floor(N*N/40)", "-fps_mode", "passthrough"),
    "hevc.mp4": HEVC,
    "vp8.webm": ("-c:v", "libvpx", "-deadline", "realtime"),
    "vp9.webm": VP9,
    "deep_vp9.webm": (*VP9, *DEEP),
    "av1.mkv": AV1,
    "deep_av1.mp4": (*AV1, *DEEP),
}


@pytest.mark.parametrize("name", CODINGS)
def test_each_codec_is_decoded_in_one_run_on_the_card(card, tmp_path, name):
    assert note_on(make_clip(tmp_path / name, *CODINGS[name], frames=14)) == ""
    assert card.cards == [0]


def test_the_frames_come_from_the_card_as_they_are(card, clip, deep_clip):
    for path, name in ((clip, "nv12"), (deep_clip, "p010")):
        with open_job(path, Options(decoder="nvdec", device="cpu")) as job:
            assert job.spec.source.format.name == name
    card.fail("wrong", at=20)  # This is after the frames that are compared.
    ours, theirs = frames_of(clip, decoder="nvdec")[0], frames_of(clip)[0]
    assert [frame[0] for frame in ours if frame not in theirs] == list(range(20, FRAMES))


def converted(path, folder, name, **options):
    """Convert the video. Return the output files, and the report without its timings."""
    folder.mkdir()
    with warnings.catch_warnings(action="ignore", category=ConversionWarning):
        report = gpuconv.convert(path, f"{folder}/{name}", threads=1, **options)
    files = contents(folder)
    shutil.rmtree(folder)
    return files, replace(report, seconds=0, stages={})


@pytest.mark.parametrize("deep", [False, True], ids=["8 bits", "10 bits"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("frames/", {}),
        ("a.y4m", {}),
        ("a.yuv", {"crop": "51x33+3+5", "rotate": "90"}),
        ("a.p010", {}),
        ("a.npy", {"resize": "40x40", "fit": "contain", "filter": "lanczos", "dtype": "float32"}),
        ("a.mp4", {"tonemap": "off"}),
    ],
    ids=str,
)
def test_files_and_reports_are_the_same(card, clip, deep_clip, tmp_path, deep, name, options):
    path, folder = deep_clip if deep else clip, tmp_path / "out"
    assert converted(path, folder, name, decoder="nvdec", **options) == converted(path, folder, name, **options)
    assert card.runs


def test_a_rotation_and_a_crop_in_the_container(card, clip, tmp_path):
    ffmpeg("-display_rotation", 90, "-i", clip, "-c", "copy", tmp_path / "rotated.mov")
    assert note_on(tmp_path / "rotated.mov") == ""
    whole = make_clip(tmp_path / "whole.mkv", *H264, "-write_crc32", 0, "-aspect", "2:1").read_bytes()
    start = whole.index(b"\x54\xb0")  # DisplayWidth and DisplayHeight become PixelCropLeft and PixelCropTop.
    crops = b"\x54\xcc\x81\x06\x54\xbb\x81\x02"
    (tmp_path / "cropped.mkv").write_bytes(whole[:start] + crops + whole[start + len(crops) :])
    assert gpuconv.probe(tmp_path / "cropped.mkv").stored_size == [90, 70]
    assert note_on(tmp_path / "cropped.mkv") == ""


def test_only_the_input_uses_the_card(card, clip, tmp_path):
    assert note_on(clip, blend=make_clip(tmp_path / "second.mp4", size="64x64")) == ""
    assert note_on(make_clip(tmp_path / "bare.h264"), like=clip, fps=10) == ""
    assert len(card.runs) == 2


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
def test_any_selection_takes_at_most_one_run_on_the_card(card, seeks_pay, tmp_path, container):
    path, draw, served = make_clip(tmp_path / f"in.{container}", frames=60), random.Random(container), 0
    for options in (draw_selection(draw) for _ in range(6)):
        before = len(card.runs)
        served += note_on(path, **options) == ""
        assert len(card.runs) - before <= 1, options
    assert served >= 3


def test_the_card_starts_at_a_seek(card, seeks_pay, clip):
    assert note_on(clip, frames="14:") == ""
    assert ["-ss" in arguments for arguments in card.runs] == [True]


def test_the_card_decodes_through_short_gaps(card, seeks_pay, clip):
    assert note_on(clip, frames="2::4") == ""  # Software would seek from frame 10 to the keyframe at 12.
    assert len(card.runs) == 1


def test_frames_that_are_far_apart_are_left_to_software(card, seeks_pay, clip):
    assert "far apart" in note_on(clip, frames="1::12")
    assert not card.runs


@pytest.mark.parametrize("seconds", [Fraction(9, 10), 5])
def test_a_seek_that_misses_its_target(card, seeks_pay, clip, monkeypatch, seconds):
    miss_every_seek(monkeypatch, Fraction(seconds))
    assert "times that the container lists" in note_on(clip, frames="14:")


def test_the_card_is_the_one_that_device_names(card, emulator, clip, tmp_path):
    on_cpu = converted(clip, tmp_path / "out", "a.rgb", frames=10)[0]
    files, report = converted(clip, tmp_path / "out", "a.rgb", frames=10, decoder="nvdec", device="cuda:1")
    assert (files, report.notes) == (on_cpu, [])
    assert len(list(gpuconv.read(clip, frames=3, decoder="nvdec", device="cuda:1"))) == 3
    assert gpuconv.verify(clip, frames=10, decoder="nvdec", device="cuda").passed
    assert card.cards == [1, 1, 0]


@pytest.fixture
def inputs(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stills("in/still.png")
    for name in "abcd":
        shutil.copy(clip, f"in/{name}.mp4")
    return "in"


def test_a_batch_takes_the_cards_in_turn(card, emulator, inputs):
    report = gpuconv.batch("in/*.mp4", output="out/{stem}.npy", frames=10, decoder="nvdec", device="cuda", jobs=2)
    assert counts(report) == (4, 0, 0) and report.notes == []
    assert sorted(card.cards) == [0, 0, 1, 1]


def test_the_decoder_is_no_setting_of_a_batch(card, inputs, tmp_path):
    def digests(folder):
        lines = (tmp_path / folder / NAME).read_text()
        return set(re.findall(r'"(?:options|settings)": ?"\w+"', lines))

    assert counts(gpuconv.batch(inputs, output="a/{stem}.y4m", jobs=1)) == (5, 0, 0)
    assert counts(gpuconv.batch(inputs, output="b/{stem}.y4m", jobs=1, decoder="nvdec")) == (5, 0, 0)
    assert tree("a") == tree("b") and digests("a") == digests("b") != set()
    assert counts(gpuconv.batch(inputs, output="a/{stem}.y4m", decoder="nvdec")) == (0, 5, 0)
    assert len(card.runs) == 4


def test_a_batch_tries_each_kind_once_and_joins_its_notes(card, inputs):
    card.remove("libcuda.so.1")
    report = gpuconv.batch(inputs, output="out/{stem}.npy", jobs=1, decoder="nvdec")
    assert report.notes == ["in/a.mp4 and 3 more: NVDEC was not used: no NVIDIA driver was found."]
    assert counts(report) == (5, 0, 0) and len(card.runs) == 1


def test_explain_starts_nothing_on_the_card(card, clip, tmp_path, capfd):
    assert run(["convert", str(clip), f"{tmp_path}/out/", "--decoder", "nvdec", "--explain"]) == 0
    assert "NVDEC" not in capfd.readouterr().out
    other = make_clip(tmp_path / "in.avi", "-c:v", "mpeg4")
    assert run(["convert", str(other), f"{tmp_path}/out/", "--decoder", "nvdec", "--explain"]) == 0
    assert "NVDEC was not used: the codec is mpeg4" in capfd.readouterr().out
    assert not card.runs


def test_refusals(clip, tmp_path):
    with pytest.raises(UsageError, match="--decoder applies to compressed video"):
        gpuconv.convert(SAMPLES / "bars_256x144.nv12", tmp_path / "a.png", decoder="nvdec")
    with pytest.raises(UsageError, match="--decoder takes software or nvdec"):
        gpuconv.read(clip, decoder="cuda")
    with pytest.raises(UsageError, match="--decoder does not apply to --against"):
        gpuconv.verify(clip, against=clip, decoder="nvdec")
    with pytest.raises(UsageError, match="--decoder does not apply to the self-test"):
        gpuconv.verify(decoder="nvdec")
