"""Video files: their pixels, tags, times and sound."""

import errno
import itertools
import os
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, OutputError, UsageError
from gpuconv.errors import DiskFullError
from gpuconv.model.codecs import CODECS, CONTAINERS
from gpuconv.sinks.workspace import Workspace
from tests.support import SAMPLES
from tests.support.ffmpeg import (
    B_FRAMES,
    beep_in,
    beeping_clip,
    count_in,
    counting_clip,
    description,
    ffmpeg,
    numbered_clip,
    timestamps,
)
from tests.support.outputs import names

UNEVEN = ("-vf", "settb=1/9000,setpts=300*N+37*N*N", "-fps_mode", "passthrough", "-enc_time_base", "filter")
BARS = SAMPLES / "bars_256x144.nv12"


def frames_of(path, **options):
    return np.array([frame.data for frame in gpuconv.read(path, **options)], int)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return counting_clip(tmp_path_factory.mktemp("clip") / "in.mp4", *UNEVEN, *B_FRAMES, frames=20)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_variable_rate_stays_as_it_is(uneven, tmp_path, container):
    out = tmp_path / f"a %d:'b.{container.upper()}"
    report = gpuconv.convert(uneven, out)
    assert (names(tmp_path), report.bytes) == ([out.name], out.stat().st_size)
    assert timestamps(f"file:{out}") == pytest.approx(
        timestamps(uneven), abs=0.00051 if container in ("mkv", "webm") else 1e-9
    )
    assert list(map(count_in, frames_of(out))) == list(range(20))


def test_the_defaults_play_in_a_browser(tmp_path):
    Image.new("RGBA", (32, 32), "red").save(tmp_path / "a.png")
    gpuconv.convert(tmp_path / "a.png", tmp_path / "a.mp4")
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat") and b"crf=18.0" in data
    assert "h264 (High) (avc1 / 0x31637661), yuv420p(tv" in description(tmp_path / "a.mp4")
    assert data[data.index(b"avcC") + 7] <= 31, "the level follows the frame rate, and not the tick"


@pytest.mark.parametrize("codec", CODECS)
def test_each_codec_takes_each_of_its_formats(tmp_path, codec):
    for format in CODECS[codec].formats[:: 1 if codec == "ffv1" else 4]:
        gpuconv.convert(BARS, tmp_path / "a.mkv", codec=codec, format=format, overwrite=True)
        assert gpuconv.probe(tmp_path / "a.mkv").codec == codec
        wanted = frames_of(BARS, format="gray" if "gray" in format else "rgb")
        assert np.abs(frames_of(tmp_path / "a.mkv") - wanted).mean() < 2, format


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "colour",
    [
        {"matrix": "bt709", "range": "full", "siting": "center"},
        {"matrix": "bt601", "range": "limited", "siting": "left"},
    ],
    ids=["unusual", "usual"],
)
def test_the_tags_match_the_pixels(tmp_path, container, colour):
    out = tmp_path / f"a.{container}"
    gpuconv.convert(BARS, out, **{f"out_{name}": value for name, value in colour.items()})
    probe = gpuconv.probe(out)
    assert {name: getattr(probe, name) for name in colour} == {
        name: {"value": value, "from": "tag"} for name, value in colour.items()
    }
    assert np.abs(frames_of(out) - frames_of(BARS))[0, 70, 16::32].max() <= 3


@pytest.mark.parametrize(
    ("options", "made"),
    [
        ({}, ("h264", "i420", "sdr", "bt709", "bt709", None)),
        ({"tonemap": "off"}, ("hevc", "i010", "pq", "bt2020", "bt2020", 600)),
        ({"format": "i010"}, ("hevc", "i010", "pq", "bt2020", "bt2020", 600)),
        ({"format": "i010", "tonemap": "on"}, ("hevc", "i010", "sdr", "bt709", "bt709", None)),
        ({"codec": "prores"}, ("prores", "i210", "sdr", "bt709", "bt709", None)),
    ],
    ids=str,
)
def test_hdr_is_kept_only_when_asked(tmp_path, options, made):
    tags = "log-level=none:max-cll=600,100:transfer=smpte2084:colorprim=bt2020:colormatrix=bt2020nc"
    clip = numbered_clip(tmp_path / "in.hevc", "-pix_fmt", "yuv420p10le", "-x265-params", tags, frames=2)
    gpuconv.convert(clip, tmp_path / "a.mov", **options)
    probe = gpuconv.probe(tmp_path / "a.mov")
    assert (
        probe.codec,
        probe.format,
        probe.transfer["value"],
        probe.matrix["value"],
        probe.primaries,
        probe.peak,
    ) == made
    assert np.abs(frames_of(tmp_path / "a.mov") - frames_of(clip)).max() <= 3


def test_an_odd_source_repeats_its_edges(tmp_path):
    source = SAMPLES / "gradients_255x143.i420"
    with pytest.warns(ConversionWarning, match="255x143 repeats its last column and row, and becomes 256x144"):
        assert gpuconv.convert(source, tmp_path / "a.mp4", crf=0).settings["size"] == [256, 144]
    planes, given = frames_of(tmp_path / "a.mp4", format="i420")[0], np.fromfile(source, np.uint8)
    assert np.array_equal(
        planes[: 256 * 144].reshape(144, 256), np.pad(given[: 255 * 143].reshape(143, 255), (0, 1), "edge")
    )
    assert np.array_equal(planes[256 * 144 :], given[255 * 143 :])
    assert gpuconv.convert(source, tmp_path / "a.webm").settings["size"] == [255, 143]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resize": "100x"}, [100, 56]),
        ({"resize": "x62"}, [110, 62]),
        ({"resize": "33%"}, [84, 48]),
        ({"resize": "90x90", "fit": "inside"}, [90, 50]),
    ],
    ids=str,
)
def test_a_derived_side_is_even(tmp_path, options, size):
    assert gpuconv.convert(BARS, tmp_path / "a.mp4", explain=True, **options).settings["size"] == size


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.mp4", {"resize": "101x57"}, "--resize gives 101x57.*100x56 or 102x58"),
        ("a.mp4", {"crop": "9x8+0+0"}, "--crop gives 9x8.*8x8 or 10x8"),
        ("a.webm", {"codec": "h264"}, "WebM holds --codec vp9 or av1"),
        ("a.mp4", {"format": "rgb"}, "H.264 takes --format"),
        ("a.mp4", {"codec": "av1", "resize": "8x8"}, "AV1 needs 16 pixels"),
        ("a.mp4", {"crf": 60}, "--crf from 0 to 51"),
        ("a.mkv", {"codec": "ffv1", "crf": 1}, "--crf does not apply"),
        ("a.mp4", {"mean": 0.5}, "makes a tensor"),
        ("a.mp4", {"container": "mkv"}, "--container is only for"),
        ("a.y4m", {"crf": 3}, "--crf applies to encoded video"),
        ("a.png", {"no_audio": True}, "--no-audio applies"),
    ],
    ids=str,
)
def test_wrong_usage(tmp_path, name, options, message):
    with pytest.raises(UsageError, match=message):
        gpuconv.convert(BARS, tmp_path / name, **options)
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    ("given", "made", "options", "beep", "length"),
    [
        ("mp4", "mp4", {}, 1.7, 3),
        ("mp4", "mkv", {}, 1.7, 3),
        ("mkv", "mov", {}, 1.7, 3),
        ("mp4", "webm", {}, 1.7, 3),
        ("ts", "mp4", {}, 1.7, 3),
        ("mp4", "mp4", {"start": 1.25, "end": 2}, 1.7 - 38 / 30, 2 - 38 / 30),
        ("mkv", "webm", {"frames": "30:60:2"}, 0.7, 1),
        ("ts", "mkv", {"start": 1, "fps": 5}, 0.7, 2),
    ],
    ids=str,
)
def test_the_sound_is_cut_and_stays_in_step(tmp_path, given, made, options, beep, length):
    gpuconv.convert(beeping_clip(tmp_path / f"in.{given}", *B_FRAMES), tmp_path / f"out.{made}", **options)
    found = beep_in(tmp_path / f"out.{made}")
    offset = beep_in(tmp_path / f"in.{given}")[0] - 1.7  # the source's own
    assert found[0] == pytest.approx(beep + offset, abs=0.004) and found[1] == pytest.approx(length, abs=0.06)
    assert names(tmp_path) == [f"in.{given}", f"out.{made}"]


def test_sound_whose_channels_change_keeps_its_length(tmp_path):
    parts = [
        counting_clip(
            tmp_path / "a.ts",
            "-f",
            "lavfi",
            "-i",
            "sine=d=2",
            "-ac",
            channels,
            "-c:a",
            "ac3",
            "-output_ts_offset",
            10 + 2 * n,
        ).read_bytes()
        for n, channels in enumerate((2, 6))
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    with warnings.catch_warnings(action="ignore"):
        gpuconv.convert(tmp_path / "in.ts", tmp_path / "a.mp4")
    samples = ffmpeg("-i", tmp_path / "a.mp4", "-ac", 1, "-ar", 1000, "-f", "u8", "-")
    assert len(samples) == pytest.approx(4000, abs=100)


def test_sound_follows_the_picture_across_joins(tmp_path):
    beep = ("-f", "lavfi", "-i", r"aevalsrc=between(t\,0.5\,0.6)*0.8*sin(6000*t):d=1.4:s=48000")
    (tmp_path / "in.ts").write_bytes(counting_clip(tmp_path / "a.ts", *beep, *B_FRAMES, frames=30).read_bytes() * 4)
    with warnings.catch_warnings(action="ignore"):
        gpuconv.convert(tmp_path / "in.ts", tmp_path / "a.mp4", start=3)
    assert beep_in(tmp_path / "a.mp4")[0] == pytest.approx(beep_in(tmp_path / "a.ts")[0], abs=0.011)


def test_too_many_channels_are_mixed_down(tmp_path):
    sound = ("-f", "lavfi", "-i", "sine=d=1", "-af", "pan=9.1.6|c0=c0", "-c:a", "pcm_s16le")
    with pytest.warns(ConversionWarning, match="mixed down"):
        gpuconv.convert(counting_clip(tmp_path / "in.mkv", *sound, frames=9), tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.y4m", "a.yuv"])
def test_the_flag_that_keeps_the_bits_is_one_that_works(tmp_path, name):
    (tmp_path / "in_16x16.yuv420p12").write_bytes(bytes(768))
    with warnings.catch_warnings(action="ignore"):
        (note,) = gpuconv.convert(tmp_path / "in_16x16.yuv420p12", tmp_path / name, format="i420").notes
        format = note.split("--format ")[1].split()[0]
        assert not gpuconv.convert(
            tmp_path / "in_16x16.yuv420p12", tmp_path / name, format=format, overwrite=True
        ).notes


def test_sound_that_starts_late_stays_late(tmp_path):
    clip = counting_clip(
        tmp_path / "in.mkv", "-itsoffset", 1, "-f", "lavfi", "-i", "aevalsrc=0.8*sin(6000*t):d=1", "-c:a", "flac"
    )
    for name in ("a.mp4", "a.webm"):
        gpuconv.convert(clip, tmp_path / name, start=0.5)
        assert beep_in(tmp_path / name)[0] == pytest.approx(0.5, abs=0.004)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({"frames": "::1000000000000"}, 2),
        ({"fps": 0.6}, 2),
        ({"end": 0.51}, 0.51),
        ({"fps": 2, "end": 1.2}, 1.2),
        ({"frames": "0:45:40"}, 1.5),
    ],
    ids=str,
)
def test_the_last_frame_ends_with_the_selection(tmp_path, options, seconds):
    gpuconv.convert(counting_clip(tmp_path / "in.mp4"), tmp_path / "a.mkv", **options)
    assert f"Duration: 00:00:{seconds:05.2f}," in description(tmp_path / "a.mkv")


@pytest.mark.parametrize("codec", CODECS)
def test_a_full_range_source(tmp_path, codec):
    gpuconv.convert(BARS, tmp_path / "a.mkv", in_range="full", codec=codec)
    assert np.abs(frames_of(tmp_path / "a.mkv") - frames_of(BARS, in_range="full")).mean() < 2


def test_sound_that_fits_is_copied_and_can_be_left_out(tmp_path):
    clip = beeping_clip(tmp_path / "in.mp4")
    gpuconv.convert(clip, tmp_path / "a.mp4")
    assert ffmpeg("-i", tmp_path / "a.mp4", "-f", "f32le", "-") == ffmpeg("-i", clip, "-f", "f32le", "-")
    gpuconv.convert(clip, tmp_path / "b.mp4", no_audio=True)
    assert gpuconv.probe(tmp_path / "b.mp4").audio == []


@pytest.mark.parametrize("container", ["mp4", "webm"])
def test_a_span_after_the_sound_has_ended(tmp_path, container):
    clip = counting_clip(tmp_path / "in.mp4", "-f", "lavfi", "-i", "sine=d=0.5", frames=150)
    with pytest.warns(ConversionWarning, match=r"Audio track 1 \(aac\) .* none of it lies within"):
        assert gpuconv.convert(clip, tmp_path / f"a.{container}", start=4).frames == 30
    probe = gpuconv.probe(tmp_path / f"a.{container}")
    assert (probe.frames, probe.audio) == (30, [])


@pytest.mark.parametrize("options", [{}, {"frames": "3::4"}, {"frames": "5:15:2", "number": "sequence"}], ids=str)
def test_video_to_frames_and_back_keeps_every_time(uneven, tmp_path, options):
    gpuconv.convert(uneven, tmp_path / "frames", **options)
    gpuconv.convert(tmp_path / "frames", tmp_path / "a.mp4", like=uneven)
    times = np.array(timestamps(uneven))[list(map(count_in, frames_of(tmp_path / "a.mp4")))]
    assert timestamps(tmp_path / "a.mp4") == pytest.approx(times - times[0], abs=1e-6)


def test_frames_with_no_times(uneven, tmp_path):
    np.zeros((21, 16, 16, 3), np.uint8).tofile(tmp_path / "16x16.rgb")
    with pytest.warns(ConversionWarning, match="assumes 25"):
        gpuconv.convert(tmp_path / "16x16.rgb", tmp_path / "a.mp4", frames=2)
    gpuconv.convert(tmp_path / "16x16.rgb", tmp_path / "b.mp4", in_fps="30000/1001", frames=2)
    assert (timestamps(tmp_path / "a.mp4"), timestamps(tmp_path / "b.mp4")) == ([0, 0.04], [0, 1001 / 30000])
    with pytest.raises(gpuconv.InputError, match=r"has 21 frames, and .* only 20"):
        gpuconv.convert(tmp_path / "16x16.rgb", tmp_path / "c.mp4", like=uneven)


def test_a_video_goes_through_a_pipe(uneven, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    copier = threading.Thread(target=lambda: (tmp_path / "a").write_bytes((tmp_path / "pipe").read_bytes()))
    copier.start()
    gpuconv.convert(uneven, tmp_path / "pipe", container="mp4")
    copier.join()
    assert len(timestamps(tmp_path / "a")) == 20


def test_an_encoder_that_refuses_leaves_nothing(tmp_path):
    with pytest.raises(OutputError, match=r"FFmpeg cannot encode.*too small"):
        gpuconv.convert(BARS, tmp_path / "a.mp4", codec="hevc", resize="4x4")
    assert names(tmp_path) == []


@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_a_disk_that_refuses_a_temporary_file(tmp_path, monkeypatch, number):
    """A read-only disk refuses even to remove a file that does not exist."""

    def refusing(call):
        def refuse(path, *arguments, **keywords):
            if path.suffix == ".part":
                raise OSError(number, os.strerror(number))
            return call(path, *arguments, **keywords)

        return refuse

    for name in ("open", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    with pytest.raises(OutputError, match=rf"a\.mp4 cannot be written: {os.strerror(number)}\. .* elsewhere\.$"):
        gpuconv.convert(BARS, tmp_path / "a.mp4")
    assert names(tmp_path) == []


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("full_from", [0, 1, 2], ids=["frames", "audio", "joining"])
def test_a_disk_that_fills_up_under_ffmpeg(tmp_path, monkeypatch, container, full_from):
    clip, new_file, count = beeping_clip(tmp_path / "in.mp4"), Workspace.new_file, itertools.count()

    def on_a_full_disk(workspace, *content):
        path = new_file(workspace, *content)
        if next(count) >= full_from and not content:
            path.unlink()
            path.symlink_to("/dev/full")
        return path

    monkeypatch.setattr(Workspace, "new_file", on_a_full_disk)
    with pytest.raises(DiskFullError, match=rf"a\.{container} cannot be written: No space .* The disk is full"):
        gpuconv.convert(clip, tmp_path / f"a.{container}")
    assert names(tmp_path) == ["in.mp4"]


@pytest.mark.parametrize(
    ("pauses", "frames", "name"),
    [({11: 90}, 12, "x.mp4"), ({8: 90, 9: 60}, 12, "x.mov"), ({8: 90, 9: 60}, 10, "x.mp4"), ({1: 120}, 12, "x.mp4")],
    ids=str,
)
@pytest.mark.parametrize("no_audio", [False, True])
def test_pauses_near_the_ends_of_an_mp4_file_keep_its_length(tmp_path, pauses, frames, name, no_audio):
    times = "+".join(["N", *(f"{length}*gte(N,{index})" for index, length in pauses.items())])
    inputs = ("-f", "lavfi", "-i", "testsrc2=s=96x64:r=30", "-f", "lavfi", "-i", "sine=d=1")
    timing = ("-vf", f"trim=end_frame={frames},setpts='{times}'", "-fps_mode", "passthrough")
    ffmpeg(*inputs, *timing, "-c:v", "ffv1", "-c:a", "pcm_s16le", source := tmp_path / "in.mkv")
    gpuconv.convert(source, output := tmp_path / name, no_audio=no_audio)
    seconds = (frames + sum(pauses.values())) / 30
    assert f"Duration: 00:00:{seconds:05.2f}" in description(output)
    assert gpuconv.probe(output).duration == pytest.approx(seconds, abs=0.002)
    assert timestamps(output) == pytest.approx(timestamps(source), abs=0.0001)
