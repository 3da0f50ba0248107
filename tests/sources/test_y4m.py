"""Tests reading and writing y4m, with files and with pipes."""

import os
import threading
import warnings

import numpy as np
import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError
from gpuconv.filetypes import y4m
from gpuconv.model.formats import FORMATS
from gpuconv.model.geometry import Size
from tests.support import SAMPLES
from tests.support.ffmpeg import description, ffmpeg, numbered_clip
from tests.support.outputs import names

HEADER = b"YUV4MPEG2 W2 H2 F10:1 Cmono\n"


def piped(path, data):
    """Return a named pipe that a thread writes the data to."""
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    return path


def saved(path, data):
    path.write_bytes(data)
    return path


from_file_and_pipe = pytest.mark.parametrize("supply", [saved, piped])


@pytest.mark.parametrize("format", y4m.FORMAT_NAMES)
def test_each_format_is_written_as_ffmpeg_reads_it_and_read_back(tmp_path, format):
    source, options = SAMPLES / "gradients_255x143.i420", {"format": format, "resize": "6x5"}
    (frame,) = gpuconv.read(source, **options)
    gpuconv.convert(source, tmp_path / "a.y4m", **options)
    assert ffmpeg("-i", tmp_path / "a.y4m", "-f", "rawvideo", "-") == frame.data.tobytes()
    assert next(gpuconv.read(tmp_path / "a.y4m", format=format)).data.tobytes() == frame.data.tobytes()


@pytest.mark.parametrize(
    ("in_format", "out_format"),
    [("nv12", "i420"), ("yuyv", "i422"), ("p010", "i010"), ("yuv440p", "i444"), ("yuva420p", "i420"), ("rgb", "i420")],
)
def test_a_yuv_source_keeps_its_planar_form(tmp_path, in_format, out_format):
    (tmp_path / "a").write_bytes(bytes(FORMATS[in_format].layout(Size(4, 4)).frame_bytes))
    report = gpuconv.convert(tmp_path / "a", tmp_path / "a.y4m", in_format=in_format, in_size="4x4")
    assert report.settings["format"] == out_format


def test_what_the_header_can_and_cannot_say(tmp_path):
    clip = numbered_clip(tmp_path / "in.mp4", rate="30000/1001")
    with pytest.warns(ConversionWarning, match=r"Read it back with --in-matrix bt709\.$"):
        gpuconv.convert(
            clip, tmp_path / "a.y4m", frames="::2", out_range="full", out_siting="center", out_matrix="bt709"
        )
    assert "yuv420p(pc" in description(tmp_path / "a.y4m") and "14.99 fps" in description(tmp_path / "a.y4m")
    probe = gpuconv.probe(tmp_path / "a.y4m")
    assert (probe.frames, probe.range["value"], probe.siting["value"]) == (6, "full", "center")


def test_uneven_times_are_lost_with_a_warning(tmp_path):
    clip = numbered_clip(tmp_path / "in.mkv", "-vf", "setpts=N*N", "-fps_mode", "passthrough")
    with pytest.warns(ConversionWarning, match="not evenly spaced in time"):
        assert gpuconv.convert(clip, tmp_path / "a.y4m").frames == 12


@from_file_and_pipe
def test_markers_may_have_parameters(tmp_path, supply):
    path = supply(tmp_path / "a", HEADER + b"FRAME\n0000FRAME Ip\n1111FRAME\n2222FRAME X\n3333")
    frames = [
        (frame.index, frame.time, frame.data.tobytes()) for frame in gpuconv.read(path, format="gray", frames="1::2")
    ]
    assert frames == [(1, 0.1, b"1111"), (3, 0.3, b"3333")]


@from_file_and_pipe
def test_aspect_and_fields(tmp_path, supply):
    with pytest.warns(ConversionWarning, match="is interlaced"):
        (frame,) = gpuconv.read(
            supply(tmp_path / "a_9x9.y4m", b"YUV4MPEG2 W2 H2 F1:1 It A2:1 C444\nFRAME\n" + bytes(12))
        )
    assert frame.data.shape == (2, 4, 3)


@from_file_and_pipe
@pytest.mark.parametrize("tail", [b"FRAME\n22", b"FRA", b"JUNK!\n2222"])
@pytest.mark.parametrize("frames", ["0:", "0::5"])
def test_damage_keeps_the_whole_frames(tmp_path, supply, tail, frames):
    data = HEADER + b"FRAME\n0000FRAME\n1111" + tail
    source = supply(tmp_path / "a", data)
    remedy, record = ("was finished", "manifest.json") if source.is_fifo() else ("--keep-going", "manifest.unfinished")
    with pytest.raises(InputError, match=rf"damaged after 2 good frames(.|\n)*{remedy}"):
        gpuconv.convert(source, tmp_path / "out", frames=frames)
    assert names(tmp_path / "out") == [
        *["000000.png", "000001.png"][: 2 if frames == "0:" else 1],
        record,
    ]
    with warnings.catch_warnings(action="ignore"):
        report = gpuconv.convert(supply(tmp_path / "b", data), tmp_path / "b.npy", keep_going=True)
    assert len(np.load(tmp_path / "b.npy")) == 2 and len(report.warnings) == 1


@from_file_and_pipe
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"YUV4MPEG2 W60000 H60000 F25:1 C420\nFRAME\n", "past the limit"),
        (b"YUV4MPEG2 W70000 H2 F25:1 C420\nFRAME\n", "70000x2, past the limit"),
        (b"YUV4MPEG2 W2 F25:1\n", "lacks H"),
        (b"YUV4MPEG2 W0 H2\n", "has 'W0'"),
        (b"YUV4MPEG2 W2 H2 Cv210\n", "'v210' samples"),
        (b"YUV4MPEG2 W2 H2", "header has no end"),
        (HEADER, "holds no frames"),
    ],
)
def test_bad_headers(tmp_path, supply, data, message):
    with pytest.raises(InputError, match=message):
        gpuconv.convert(supply(tmp_path / "a", data), tmp_path / "out")


def test_a_count_needs_a_file(tmp_path):
    with pytest.raises(gpuconv.UsageError, match="--count needs"):
        gpuconv.read(piped(tmp_path / "a", HEADER + b"FRAME\n0000"), count=1)
