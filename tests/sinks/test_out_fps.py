"""--out-fps gives frames even times, and keeps the other tracks only if the length stays."""

from pathlib import Path

import pytest

import gpuconv
from tests.support.ffmpeg import beep_in, beeping_clip, count_in, description, ffmpeg, timestamps


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Three seconds at 30 frames a second, with audio, a subtitle and a chapter."""
    folder = tmp_path_factory.mktemp("clip")
    (folder / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    (folder / "a.txt").write_text(";FFMETADATA1\ntitle=Film\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=30\ntitle=One\n")
    inputs = ("-i", beeping_clip(folder / "a.mp4"), "-i", folder / "a.srt", "-i", folder / "a.txt")
    ffmpeg(*inputs, "-map_metadata", 2, "-c", "copy", "-c:s", "mov_text", folder / "in.mp4")
    return folder / "in.mp4"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("keep_metadata", [False, True])
def test_a_time_lapse(clip, keep_metadata):
    report = gpuconv.convert(clip, "out.mp4", fps=2, out_fps=12, keep_metadata=keep_metadata)
    assert [count_in(frame.data) for frame in gpuconv.read("out.mp4")] == list(range(0, 90, 15))
    assert timestamps("out.mp4") == [index / 12 for index in range(6)]
    assert "from 3 s to 0.5 s, so the output does not have the audio, subtitles and chapters" in report.notes[-1]
    text, data = description("out.mp4"), Path("out.mp4").read_bytes()
    assert "Duration: 00:00:00.50" in text and ("Film" in text) == keep_metadata
    assert text.count("Stream #") == 1 and "Chapter" not in text and data.index(b"moov") < data.index(b"mdat")
    assert report.bytes == len(data)


def test_the_tracks_stay_if_the_length_does(clip):
    report = gpuconv.convert(clip, "out.mkv", start=1, end=2.5, fps=12, out_fps=12)
    assert timestamps("out.mkv") == pytest.approx([index / 12 for index in range(18)], abs=0.001)
    assert beep_in("out.mkv") == pytest.approx((0.7, 1.5), abs=0.04) and not report.notes
    assert "Subtitle" in description("out.mkv") and "Chapter" in description("out.mkv")


def test_uneven_frames_that_move_against_the_audio_give_a_warning(clip):
    uneven = ("-vf", r"select='lt(n,29)+eq(n,89)'", "-fps_mode", "passthrough", "-bf", 0)
    ffmpeg("-i", clip, *uneven, "-c:a", "copy", "-sn", "uneven.mp4")
    with pytest.warns(gpuconv.ConversionWarning, match="moves some frames by 1.87 s against the audio"):
        gpuconv.convert("uneven.mp4", "out.mp4", out_fps=10)


@pytest.mark.filterwarnings("ignore:.*colour tags")
def test_y4m_gets_the_rate_and_images_need_no_in_fps(clip):
    gpuconv.convert(clip, "frames/", frames=3)
    gpuconv.convert("frames", "out.y4m", out_fps="30000/1001")
    assert b" F30000:1001 " in Path("out.y4m").read_bytes()[:80]


@pytest.mark.parametrize("output", ["out.npy", "frames/"])
def test_an_output_without_times_refuses_it(clip, output):
    with pytest.raises(gpuconv.UsageError, match="--out-fps applies to a video"):
        gpuconv.convert(clip, output, out_fps=5)
