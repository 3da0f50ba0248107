"""Video input: each stored frame once, with its tags and times; and what is refused."""

import os
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, InputError, OutputError, UsageError
from tests.ffmpeg import ffmpeg, number_of, numbered_clip
from tests.outputs import manifest, names, pixels
from tests.support import SAMPLES, on_cpu, spec_for

B_FRAMES = ("-crf", 10, "-bf", 3, "-x264-params", "b-adapt=0:scenecut=0", "-g", 6)


def numbers(folder):
    return [(frame["index"], number_of(pixels(folder / frame["file"]))) for frame in manifest(folder)["frames"]]


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts", "h264"])
@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({}, range(12)),
        ({"frame": 7}, [7]),
        ({"frames": "2:9:3"}, [2, 5, 8]),
        ({"frames": "1::5"}, [1, 6, 11]),
        ({"frames": "10:99"}, [10, 11]),
    ],
    ids=str,
)
def test_selection_is_exact(tmp_path, container, options, indices):
    gpuconv.convert(numbered_clip(tmp_path / f"in.{container}", *B_FRAMES), tmp_path / "out", **options)
    assert numbers(tmp_path / "out") == [(index, index) for index in indices]
    assert [frame["time"] for frame in manifest(tmp_path / "out")["frames"]] == [index / 10 for index in indices]


def test_a_selection_past_the_end(tmp_path):
    with pytest.raises(InputError, match="has 12 frames, and the selection starts at 12"):
        gpuconv.convert(numbered_clip(tmp_path / "in.mp4"), tmp_path / "out", frame=12)


def test_a_variable_rate_gives_each_frame_once(tmp_path):
    clip = numbered_clip(tmp_path / "in.mkv", "-vf", "setpts=N*N+50", "-fps_mode", "passthrough", "-qp", 0, frames=5)
    gpuconv.convert(clip, tmp_path / "out")
    assert [frame["time"] for frame in manifest(tmp_path / "out")["frames"]] == [0, 0.1, 0.4, 0.9, 1.6]


def test_the_planes_arrive_untouched(tmp_path):
    spec = spec_for((960, 540), in_matrix="bt709")
    planes = np.frombuffer(ffmpeg("-i", SAMPLES / "motion.mp4", "-f", "rawvideo", "-"), np.uint8).reshape(48, -1)
    gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out.rgb")
    assert (tmp_path / "out.rgb").read_bytes() == on_cpu(spec, planes).tobytes()


def tagged_clip(tmp_path, tags):
    return numbered_clip(tmp_path / "in.mkv", "-vf", f"setparams={tags}", "-qp", 0, frames=1)


@pytest.mark.parametrize(
    ("tags", "name", "value"),
    [
        *[(f"colorspace={tag}", "matrix", tag) for tag in ("bt709", "fcc", "smpte240m")],
        *[(f"colorspace={tag}", "matrix", "bt601") for tag in ("bt470bg", "smpte170m")],
        ("colorspace=bt2020nc", "matrix", "bt2020"),
        ("range=pc", "range", "full"),
        *[(f"chroma_location={tag}", "siting", tag) for tag in ("center", "topleft")],
    ],
)
def test_tags_are_followed(tmp_path, tags, name, value):
    report = gpuconv.convert(tagged_clip(tmp_path, tags), tmp_path / "out")
    assert report.source[name] == {"value": value, "from": "tag"}


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("colorspace=bt2020c", "matrix bt2020c"),
        ("colorspace=ictcp", "matrix ictcp"),
        ("chroma_location=bottom", "siting bottom"),
        ("color_trc=smpte2084", r"HDR \(PQ\)"),
        ("color_trc=arib-std-b67", r"HDR \(HLG\)"),
    ],
)
def test_tags_that_cannot_be_followed_are_refused_by_name(tmp_path, tags, message):
    with pytest.raises(InputError, match=message):
        gpuconv.convert(tagged_clip(tmp_path, tags), tmp_path / "out")


@pytest.mark.parametrize(("primaries", "chunk"), [("bt709", None), ("smpte432", b"\x0c\x01\0\x01")])
def test_only_a_wide_gamut_is_marked_in_the_png(tmp_path, primaries, chunk):
    gpuconv.convert(tagged_clip(tmp_path, f"color_primaries={primaries}:color_trc=bt709"), tmp_path / "out.png")
    data = (tmp_path / "out.png").read_bytes()
    assert (data.partition(b"cICP")[2][:4] or None) == chunk
    assert b"gAMA" not in data and b"cHRM" not in data


@pytest.mark.parametrize("turn", [("-display_rotation", 90), ("-display_hflip",), ("-display_vflip",)], ids=str)
def test_a_turned_video_is_converted_only_as_stored(tmp_path, turn):
    ffmpeg(*turn, "-i", numbered_clip(tmp_path / "plain.mp4"), "-c", "copy", tmp_path / "in.mp4")
    with pytest.raises(InputError, match=r"rotated or mirrored.*--as-stored"):
        gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out")
    assert gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out", as_stored=True).settings["size"] == [64, 48]


def joined(tmp_path, *second, **second_options):
    parts = (
        numbered_clip(tmp_path / "a.h264", frames=3),
        numbered_clip(tmp_path / "b.h264", *second, frames=2, first=3, **second_options),
    )
    (tmp_path / "in.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    return tmp_path / "in.h264"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_images_follow_a_change_of_size(tmp_path, emulator, device):
    with pytest.warns(ConversionWarning, match="changes size"):
        gpuconv.convert(joined(tmp_path, size=(32, 32)), tmp_path / "out", resize="16x", device=device)
    assert numbers(tmp_path / "out") == [(index, index) for index in range(5)]
    record = manifest(tmp_path / "out")
    assert [pixels(tmp_path / "out" / frame["file"]).shape[0] for frame in record["frames"]] == [12, 12, 12, 16, 16]
    assert [frame.get("transform", record["transform"])[0][0] for frame in record["frames"]] == [0.25] * 3 + [0.5] * 2


@pytest.mark.filterwarnings("ignore::gpuconv.ConversionWarning")
def test_raw_output_has_one_size(tmp_path):
    clip = joined(tmp_path, size=(32, 32))
    with pytest.raises(OutputError, match=r"from 64x48 to 32x32 at frame 3.*--resize 64x48"):
        gpuconv.convert(clip, tmp_path / "out.rgb")
    assert gpuconv.convert(clip, tmp_path / "out.rgb", resize="64x48").bytes == 5 * 64 * 48 * 3


@pytest.mark.parametrize("format", ["yuv444p", "yuv420p10le"])
def test_a_change_of_format_is_refused(tmp_path, format):
    with pytest.raises(InputError, match="changes its pixel format at frame 3"):
        gpuconv.convert(joined(tmp_path, "-pix_fmt", format), tmp_path / "out")
    assert names(tmp_path / "out") == ["000000.png", "000001.png", "000002.png", "manifest.unfinished"]


@pytest.mark.parametrize(
    "name",
    ["-i.mp4", "a b:c'\"%d[red].MP4", "ролик\n.mov", "clip", "clip_64x48.yuv", "clip.png", os.fsdecode(b"\xff.mp4")],
)
def test_any_name_is_just_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    numbered_clip(tmp_path / "in.mp4", frames=2).rename(name)
    assert gpuconv.convert(name, "out").frames == 2
    assert manifest(tmp_path / "out")["source"]["path"] == name


def test_a_playlist_opens_nothing(tmp_path):
    numbered_clip(tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="is a playlist"):
        gpuconv.convert(tmp_path / "list.mp4", tmp_path / "out")


def test_metadata_cannot_describe_a_frame(tmp_path):
    forged = "x\n[showinfo@0 @ 0x1] [info] n:   0 pts: 0 pts_time:0 fmt:yuv420p cl:left sar:9/1 s:48x64 i:P "
    forged += "\n[error] corrupt"
    clip = numbered_clip(
        tmp_path / "in.mkv", "-metadata", f"title={forged}", "-metadata:s:v", f"title={forged} color_range:pc"
    )
    report = gpuconv.convert(clip, tmp_path / "out")
    assert (report.frames, report.source["size"], report.source["range"]["value"]) == (12, [64, 48], "limited")


def test_raw_flags_do_not_apply_to_video(tmp_path):
    with pytest.raises(UsageError, match="Use --resize"):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out", in_size="64x48")


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_cut_file_fails_and_keeps_its_whole_frames(tmp_path, container):
    clip = tmp_path / f"in.{container}"
    ffmpeg("-i", SAMPLES / "motion.mp4", "-c", "copy", "-movflags", "+faststart", clip)
    os.truncate(clip, clip.stat().st_size * 2 // 3)
    with pytest.raises(InputError, match=r"damaged after at least \d+ good frames(.|\n)*--keep-going"):
        gpuconv.convert(clip, tmp_path / "out", resize="16x")
    assert "manifest.json" not in names(tmp_path / "out") and "000001.png" in names(tmp_path / "out")
    assert gpuconv.convert(clip, tmp_path / "start", resize="16x", frames=3).frames == 3
    with pytest.warns(ConversionWarning, match="damaged after"):
        assert 3 < gpuconv.convert(clip, tmp_path / "all", resize="16x", keep_going=True).frames < 48


@pytest.mark.parametrize("container", ["y4m", "flv"])
def test_frames_well_before_a_cut_are_good(tmp_path, container):
    clip = numbered_clip(
        tmp_path / f"in.{container}", *(("-c:v", "libx264") if container == "flv" else ("-sn",)), frames=60
    )
    os.truncate(clip, clip.stat().st_size - 30)
    with pytest.raises(InputError, match="damaged after"):
        gpuconv.convert(clip, tmp_path / "all")
    assert gpuconv.convert(clip, tmp_path / "one", frame=47).frames == 1


def test_a_gap_in_a_transport_stream_keeps_its_times(tmp_path):
    gap = ("-vf", r"setpts=N+600*gte(N\,5)", "-fps_mode", "passthrough")
    gpuconv.convert(numbered_clip(tmp_path / "in.ts", *gap, *B_FRAMES, frames=8), tmp_path / "out")
    assert [frame["time"] for frame in manifest(tmp_path / "out")["frames"]] == [
        0,
        0.1,
        0.2,
        0.3,
        0.4,
        60.5,
        60.6,
        60.7,
    ]


@pytest.mark.filterwarnings("ignore:.*joined from pieces")
def test_joined_transport_streams_are_one_clip(tmp_path):
    (tmp_path / "in.ts").write_bytes(numbered_clip(tmp_path / "part.ts", *B_FRAMES).read_bytes() * 2)
    gpuconv.convert(tmp_path / "in.ts", tmp_path / "out")
    assert numbers(tmp_path / "out") == [(index, index % 12) for index in range(24)]
    assert [frame["time"] for frame in manifest(tmp_path / "out")["frames"]] == [index / 10 for index in range(24)]


@pytest.mark.parametrize("name", ["grey_heron", "foreman_64x48_yuv420p.obu"])
def test_a_stream_with_no_signature_is_not_raw_for_a_word_in_its_name(tmp_path, name):
    assert (
        gpuconv.convert(numbered_clip(tmp_path / name, "-f", "obu", frames=2), tmp_path / "out").source["kind"]
        == "video"
    )


def test_an_animated_avif_is_not_taken_for_its_cover(tmp_path):
    with pytest.raises(InputError, match="AVIF"):
        gpuconv.convert(numbered_clip(tmp_path / "in.avif", "-f", "avif", frames=2), tmp_path / "out")


def test_corruption_fails(tmp_path):
    data = bytearray((SAMPLES / "motion.mp4").read_bytes())
    data[15000:15400] = bytes(range(200)) * 2
    (tmp_path / "in.mp4").write_bytes(data)
    with pytest.raises(InputError, match="damaged after"):
        gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out.rgb", resize="16x")


def test_a_capture_that_starts_between_keyframes_is_not_damaged(tmp_path):
    data = numbered_clip(tmp_path / "whole.ts", *B_FRAMES, frames=24).read_bytes()
    (tmp_path / "in.ts").write_bytes(data[188 * 10 :])
    frames = gpuconv.convert(tmp_path / "in.ts", tmp_path / "out").frames
    assert 6 <= frames < 24
    assert numbers(tmp_path / "out") == list(enumerate(range(24 - frames, 24)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"Not found\n" * 50, "no video that can be decoded.*--in-format"),
        ((SAMPLES / "motion.mp4").read_bytes()[:9000], "has no index"),
        (b"YUV4MPEG2 W60000 H60000 F25:1 C420\nFRAME\n", "past the limit"),
        (b"YUV4MPEG2 W70000 H2 F25:1 C420\nFRAME\n" + bytes(210_000), "70000x2, past the limit"),
    ],
    ids=["text", "unfinished", "too many pixels", "too wide"],
)
def test_files_that_give_no_frame(tmp_path, data, message):
    (tmp_path / "in.mp4").write_bytes(data)
    with pytest.raises(InputError, match=message):
        gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out")


@pytest.mark.parametrize("kind", ["WebP", "TIFF", "BMP"])
def test_a_still_is_refused_by_its_content(tmp_path, kind):
    Image.new("RGB", (16, 16)).save(tmp_path / "in.mp4", kind)
    with pytest.raises(InputError, match=f"is a {kind} file"):
        gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out")


def test_a_decoder_that_will_not_start(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="FFmpeg does not start"):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "frames", "size"),
    [
        ("street_1080p.264", 54, [1920, 1080]),
        ("av1.mkv", 125, [640, 360]),
        ("hevc.ts", 30, [854, 480]),
        ("odd_size.webm", 30, [161, 121]),
        ("variable_rate.mp4", 7, [1280, 720]),
        ("many_streams.mp4", 325, [320, 180]),
        ("rotated_0.mov", 3, [568, 320]),
        ("late_start_anamorphic.mp4", 120, [1137, 640]),
        ("interlaced_anamorphic.mov", 25, [1888, 1062]),
        ("size_change.h264", 96, [848, 464]),
        ("ten_bit_untagged.mp4", 30, [200, 200]),
        ("yuv444_edit_list.mp4", 12, [704, 576]),
    ],
)
def test_real_footage_converts(media, tmp_path, name, frames, size):
    with warnings.catch_warnings(action="ignore"):
        report = gpuconv.convert(media / "video" / name, tmp_path, resize="48x")
        assert gpuconv.verify(media / "video" / name, frames=2).passed
    assert (report.frames, report.source["size"]) == (frames, size)
    assert bool(report.warnings) == name.startswith(("interlaced", "size_change"))
    times = [frame["time"] for frame in manifest(tmp_path)["frames"]]
    assert times[0] == 0 and times == sorted(set(times))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("video/audio_with_cover.mp3", "no video stream"),
        ("video/vp9_alpha.webm", "with alpha"),
        ("video/phone_pq.mp4", "PQ"),
        ("video/phone_hlg_rotated.mp4", "HLG"),
        ("video/rotated_180.mov", "rotated"),
        ("still/photo.heic", "HEIF"),
    ],
)
def test_real_files_that_are_not_handled_are_refused_by_name(media, tmp_path, name, message):
    shutil.copy(media / name, tmp_path / "input")
    with pytest.raises(InputError, match=message):
        gpuconv.convert(tmp_path / "input", tmp_path / "out")
    assert names(tmp_path) == ["input"]
