"""Tests that --like either pairs frames with their own part of the audio, or refuses them."""

import os
import threading
from contextlib import suppress

import numpy as np
import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError, OutputError, UsageError
from tests.support.ffmpeg import beep_in, beeping_clip, count_in, ffmpeg, timestamps
from tests.support.outputs import names

RAW = {"in_format": "i420", "in_size": "64x48"}
SECOND_SECOND = (pytest.approx(0.7, abs=0.004), pytest.approx(1, abs=0.03))  # the beep's time, and the audio's length


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return beeping_clip(tmp_path_factory.mktemp("clip") / "in.mp4")


def frames_in(path):
    return [count_in(frame.data) for frame in gpuconv.read(path)]


def piped(path, data):
    def send():
        with suppress(BrokenPipeError), path.open("wb", buffering=0) as pipe:
            pipe.write(data)

    os.mkfifo(path)
    threading.Thread(target=send, daemon=True).start()
    return path


def cut(clip, folder, kind, first=30, stop=60):
    """Return an input with some frames of the clip but without their indices, and the options that read it."""
    trim = ("-i", clip, "-an", "-vf", f"trim=start_frame={first}:end_frame={stop}", "-fps_mode", "passthrough")
    if kind.endswith("pipe"):
        data = ffmpeg(*trim, "-f", "rawvideo" if kind == "raw pipe" else "yuv4mpegpipe", "-")
        return piped(folder / "pipe", data), RAW if kind == "raw pipe" else {}
    if kind.startswith("from"):
        (folder / "frames").mkdir()
        ffmpeg(*trim, "-start_number", kind[-1], folder / "frames/%03d.png")
        return folder / "frames", {}
    if kind in ("npy", "edited frames", "frames of a cut"):
        between = folder / ("first" if kind == "edited frames" else "cut.mp4")
        gpuconv.convert(clip, between, frames=f"{first}:{stop}")
        gpuconv.convert(between, excerpt := folder / ("a.npy" if kind == "npy" else "frames"))
        return excerpt, {}
    ffmpeg(*trim, folder / f"a.{kind}")
    return folder / f"a.{kind}", RAW if kind == "yuv" else {}


@pytest.mark.parametrize(
    "kind",
    ["raw pipe", "y4m pipe", "yuv", "y4m", "npy", "h264", "from 0", "from 1", "edited frames", "frames of a cut"],
)
def test_a_cut_is_refused_until_start_says_where_it_begins(clip, tmp_path_factory, tmp_path, kind):
    source, options = cut(clip, tmp_path_factory.mktemp("a"), kind)
    with pytest.raises(InputError, match=r"has 30 frames, and .* has 90.* --start"):
        gpuconv.convert(source, tmp_path / "a.mp4", like=clip, **options)
    assert names(tmp_path) == (["a.unmatched.mp4"] if "pipe" in kind else [])

    source, options = cut(clip, tmp_path_factory.mktemp("b"), kind) if "pipe" in kind else (source, options)
    gpuconv.convert(source, tmp_path / "a.mp4", like=clip, start=1, **options)
    assert frames_in(tmp_path / "a.mp4") == list(range(30, 60)) and beep_in(tmp_path / "a.mp4") == SECOND_SECOND


@pytest.mark.parametrize("kind", ["raw pipe", "y4m pipe", "yuv"])
@pytest.mark.parametrize(
    ("stop", "options", "message"),
    [
        (60, {"start": 1, "end": 2}, None),
        (90, {"start": 1, "end": 2}, None),
        (60, {"start": 1, "end": 2.5}, "has 30 frames, and .* has 45 from --start to --end"),
        (60, {"start": 1, "end": 1.5}, "has 30 frames, and .* has 15 from --start to --end"),
        (60, {"start": 2.5}, "only 15 from --start on"),
        (60, {"frames": 10}, "it is not known which"),
    ],
    ids=str,
)
def test_the_count_must_fit_the_span(clip, tmp_path, kind, stop, options, message):
    source, reading = cut(clip, tmp_path, kind, stop=stop)
    if message:
        with pytest.raises(InputError, match=message):
            gpuconv.convert(source, tmp_path / "out.mp4", like=clip, **options, **reading)
        assert not (tmp_path / "out.mp4").exists()
    else:
        gpuconv.convert(source, tmp_path / "out.mp4", like=clip, **options, **reading)
        assert frames_in(tmp_path / "out.mp4") == list(range(30, 60)) and beep_in(tmp_path / "out.mp4") == SECOND_SECOND


@pytest.mark.parametrize(("kind", "options"), [("raw pipe", {"frames": "30:60"}), ("y4m", {"start": 1, "end": 2})])
def test_all_the_frames_can_be_selected_from(clip, tmp_path, kind, options):
    source, reading = cut(clip, tmp_path, kind, 0, 90)
    gpuconv.convert(source, tmp_path / "out.mp4", like=clip, **options, **reading)
    assert frames_in(tmp_path / "out.mp4") == list(range(30, 60)) and beep_in(tmp_path / "out.mp4") == SECOND_SECOND


def test_a_refused_pipe_keeps_its_frames_and_replaces_nothing(clip, tmp_path):
    for name in ("a.mp4", "a.unmatched.mp4"):
        (tmp_path / name).write_bytes(b"earlier")
    with pytest.raises(InputError, match=r"a\.mp4 was not written\. The frames so far are in .*a\.unmatched2\.mp4"):
        gpuconv.convert(cut(clip, tmp_path, "y4m pipe")[0], tmp_path / "a.mp4", like=clip, overwrite=True)
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "a.unmatched.mp4").read_bytes() == b"earlier"
    assert frames_in(tmp_path / "a.unmatched2.mp4") == list(range(30, 60))
    assert gpuconv.probe(tmp_path / "a.unmatched2.mp4").audio == []


def test_a_pipe_that_breaks_off_has_audio_only_if_start_placed_it(clip, tmp_path):
    data = ffmpeg("-i", clip, "-ss", 1, "-frames:v", 31, "-f", "rawvideo", "-")[:-9]
    with pytest.raises(InputError, match="finished with the 30 whole frames"):
        gpuconv.convert(piped(tmp_path / "a", data), tmp_path / "a.mp4", like=clip, start=1, **RAW)
    assert beep_in(tmp_path / "a.mp4") == SECOND_SECOND
    with pytest.warns(ConversionWarning) as warnings:
        gpuconv.convert(piped(tmp_path / "b", data), tmp_path / "b.mp4", like=clip, keep_going=True, **RAW)
    assert "not known which frames" in str(warnings[-1].message) and gpuconv.probe(tmp_path / "b.mp4").audio == []


def test_frames_that_know_their_numbers_take_the_audio_of_their_span(clip, tmp_path):
    frames, out = tmp_path / "frames", tmp_path / "a.mp4"
    gpuconv.convert(clip, frames, start=0.5, end=2)
    gpuconv.convert(frames, out, like=clip, start=1)  # This is a time in the video.
    assert frames_in(out) == list(range(30, 60)) and beep_in(out) == SECOND_SECOND

    (frames / "manifest.json").unlink()  # The file names give the same indices.
    gpuconv.convert(frames / "%06d.png", out, like=clip, frames="15:", overwrite=True)
    assert frames_in(out) == list(range(30, 60)) and beep_in(out) == SECOND_SECOND
    with pytest.raises(UsageError, match=r"begins at 0\.5 s of .*, and --start says 1 s"):
        gpuconv.convert(frames, tmp_path / "b.mp4", like=clip, start=1)
    with pytest.raises(OutputError, match="is an input"):
        gpuconv.convert(frames, clip, like=clip, overwrite=True)


def test_a_manifest_places_frames_that_begin_at_the_start(clip, tmp_path):
    gpuconv.convert(clip, tmp_path / "frames", end=2)
    gpuconv.convert(tmp_path / "frames", tmp_path / "a.mp4", like=clip)
    assert beep_in(tmp_path / "a.mp4") == (pytest.approx(1.7, abs=0.004), pytest.approx(2, abs=0.03))


@pytest.mark.parametrize(("first", "stop", "options"), [(0, 90, {}), (30, 60, {"start": 1})])
def test_a_deleted_file_leaves_a_gap_and_shifts_nothing(clip, tmp_path, first, stop, options):
    frames, _ = cut(clip, tmp_path, "from 1", first, stop)
    (frames / "005.png").unlink()
    gpuconv.convert(frames, tmp_path / "a.mp4", like=clip, **options)
    assert timestamps(tmp_path / "a.mp4") == pytest.approx((np.array(frames_in(tmp_path / "a.mp4")) - first) / 30)
    assert beep_in(tmp_path / "a.mp4")[0] == pytest.approx(1.7 - first / 30, abs=0.004)
