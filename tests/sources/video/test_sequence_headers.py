"""Tests streams whose pixel aspect or colour tags change in the middle."""

import numpy as np
import pytest

import gpuconv
from gpuconv.system.ffmpeg import Process
from tests.support.ffmpeg import count_in, counting_clip, ffmpeg
from tests.support.skipping import always_skip

pytestmark = pytest.mark.filterwarnings("ignore:.*(joined from pieces|has no times)")

CODECS = {
    "h264": ("-c:v", "libx264", "-g", 4),
    "hevc": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=0:keyint=4:min-keyint=4"),
    "m2v": ("-c:v", "mpeg2video", "-g", 4, "-bf", 2),
}
ASPECTS = {"4:3": 64, "16:9": 85}  # Each display aspect gives this width.


def joined(path, *codings):
    """Write a file that has ten frames of each coding, one after another."""
    pieces = [counting_clip(path, *coding, frames=10, rate=25).read_bytes() for coding in codings]
    path.write_bytes(b"".join(pieces))
    return path


def widths(clip, **options):
    return [frame.data.shape[1] for frame in gpuconv.read(clip, **options)]


def test_a_broadcast_recording(media):
    assert widths(media.parent / "faults/aspect_change.ts") == [192] * 10 + [256] * 10


@pytest.mark.parametrize(
    ("codec", "container"), [*((codec, kind) for codec in CODECS for kind in ("ts", codec)), ("m2v", "vob")]
)
def test_each_frame_has_its_own_pixel_aspect(tmp_path, codec, container):
    aspects = ["4:3", "16:9", "4:3"]
    clip = joined(tmp_path / f"a.{container}", *((*CODECS[codec], "-aspect", aspect) for aspect in aspects))
    expected = [ASPECTS[aspect] for aspect in aspects for _ in range(10)]
    assert widths(clip) == expected
    assert widths(clip, frames="9::10") == expected[9::10]
    assert widths(clip, frame=10) == [85]


def test_the_pixel_aspect_is_followed_while_deinterlacing_and_not_as_stored(tmp_path):
    fields = ("-flags", "+ilme+ildct", "-vf", "setfield=tff")
    clip = joined(tmp_path / "a.ts", *((*CODECS["m2v"], *fields, "-aspect", aspect) for aspect in ASPECTS))
    assert widths(clip, deinterlace=True) == [64] * 10 + [85] * 10
    assert widths(clip, deinterlace=True, as_stored=True) == [64] * 20


@pytest.mark.parametrize("codec", CODECS)
def test_a_stream_that_never_changes_takes_one_run_of_ffmpeg(tmp_path, monkeypatch, codec):
    clip, start, runs = counting_clip(tmp_path / "a.ts", *CODECS[codec], rate=25), Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: runs.append(start(*arguments)))
    assert widths(clip) == [64] * 60 and len(runs) == 1


def test_a_new_size_has_its_own_pixel_aspect(tmp_path):
    clip = joined(
        tmp_path / "a.ts", (*CODECS["h264"], "-s", "32x48", "-aspect", "4:3"), (*CODECS["h264"], "-aspect", "4:3")
    )
    with pytest.warns(gpuconv.ConversionWarning, match="changes size along the way"):
        assert [count_in(frame.data) for frame in gpuconv.read(clip)] == list(range(10)) * 2


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_container_overrules_the_stream(tmp_path, container):
    clip = joined(tmp_path / "a.ts", *((*CODECS["h264"], "-aspect", aspect) for aspect in ASPECTS))
    ffmpeg("-i", clip, "-c", "copy", "-aspect", "2:1", tmp_path / f"b.{container}")
    assert widths(tmp_path / f"b.{container}") == [96] * 20


def remuxed(tmp_path, coding, container, aspects=("4:3", "16:9", "4:3")):
    """Join one piece for each aspect, and remux them. Their times are continuous, as in a recording."""
    codings = ((*coding, "-aspect", aspect, "-output_ts_offset", 1 + 0.4 * n) for n, aspect in enumerate(aspects))
    clip = tmp_path / f"b.{container}"
    ffmpeg("-i", joined(tmp_path / "a.ts", *codings), "-c", "copy", "-aspect", aspects[0], clip)
    return clip


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_remuxed_broadcast_recording(media, tmp_path, container):
    ffmpeg("-i", media.parent / "faults/aspect_change.ts", "-c", "copy", clip := tmp_path / f"a.{container}")
    assert widths(clip) == [192] * 10 + [256] * 10


@pytest.mark.parametrize(("codec", "container"), [("h264", "mp4"), ("h264", "mkv"), ("hevc", "mp4"), ("hevc", "mkv")])
def test_a_container_that_repeats_the_first_aspect_does_not_overrule(tmp_path, monkeypatch, codec, container):
    clip, expected = remuxed(tmp_path, CODECS[codec], container), [64] * 10 + [85] * 10 + [64] * 10
    assert widths(clip) == expected
    always_skip(monkeypatch, by="seeking")
    start, runs = Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: (runs.append(arguments[1]), start(*arguments)))
    assert widths(clip, frames="5::10") == [64, 85, 64]
    assert widths(clip, frames="15:") == expected[15:]
    assert any("-ss" in run for run in runs)


@pytest.mark.parametrize("container", ["ts", "mkv", "mp4"])
def test_mpeg4_part_2(tmp_path, container):
    assert widths(remuxed(tmp_path, ("-c:v", "mpeg4", "-g", 4), container)) == [64] * 10 + [85] * 10 + [64] * 10


@pytest.mark.parametrize("container", ["dv", "avi", "mov"])
@pytest.mark.filterwarnings("ignore:.*is interlaced")
def test_dv(tmp_path, container):
    coding = ("-s", "720x576", "-pix_fmt", "yuv420p", "-c:v", "dvvideo", "-aspect")
    clip = joined(tmp_path / "a.dv", *((*coding, aspect) for aspect in ("4:3", "16:9", "4:3")))
    if container != "dv":
        ffmpeg("-i", clip, "-c", "copy", "-r", 25, clip := tmp_path / f"a.{container}")
    assert widths(clip, frames="9:21") == [768] + [1024] * 10 + [768]


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("headers", [(), ("-x264-params", "repeat-headers=1")])
def test_a_container_with_one_aspect_takes_one_run_of_ffmpeg(tmp_path, monkeypatch, container, headers):
    clip = counting_clip(tmp_path / f"a.{container}", *CODECS["h264"], *headers, rate=25)
    start, runs = Process.start, []
    monkeypatch.setattr(Process, "start", lambda *arguments: runs.append(start(*arguments)))
    assert widths(clip) == [64] * 60 and len(runs) == 1


@pytest.mark.parametrize("codec", CODECS)
def test_colour_tags_end_where_the_stream_stops_giving_them(tmp_path, codec):
    tags = "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709" + ":range=pc" * (codec != "m2v")
    red = "lutyuv=v=200"
    untagged = counting_clip(tmp_path / "b.ts", *CODECS[codec], "-vf", red, frames=10, rate=25)
    clip = joined(tmp_path / "a.ts", (*CODECS[codec], "-vf", f"{red},{tags}"), (*CODECS[codec], "-vf", red))
    first, last = (next(gpuconv.read(clip, frame=index)).data for index in (0, 10))
    assert np.array_equal(last, next(gpuconv.read(untagged)).data)
    assert np.abs(first.astype(int) - last).max() > 10
