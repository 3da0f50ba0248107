"""Tests that a video gives each stored frame once, with its tags and its time, and that bad inputs are refused."""

import os
import re

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, InputError, UsageError
from gpuconv.sources.video.frame_format import table_format
from tests.support import SAMPLES, on_cpu, spec_for
from tests.support.ffmpeg import B_FRAMES, count_in, counting_clip, description, ffmpeg, number_of, numbered_clip
from tests.support.outputs import manifest, pixels


def numbers(folder):
    return [(frame["index"], number_of(pixels(folder / frame["file"]))) for frame in manifest(folder)["frames"]]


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
    ],
)
def test_tags_that_cannot_be_followed_are_refused_by_name(tmp_path, tags, message):
    with pytest.raises(InputError, match=message):
        gpuconv.convert(tagged_clip(tmp_path, tags), tmp_path / "out")


@pytest.mark.parametrize(("primaries", "chunk"), [("bt709", None), ("smpte432", bytes([12, 13, 0, 1]))])
def test_only_a_wide_gamut_is_marked_in_the_png(tmp_path, primaries, chunk):
    gpuconv.convert(tagged_clip(tmp_path, f"color_primaries={primaries}:color_trc=bt709"), tmp_path / "out.png")
    data = (tmp_path / "out.png").read_bytes()
    assert (data.partition(b"cICP")[2][:4] or None) == chunk
    assert b"gAMA" not in data and b"cHRM" not in data


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("mirror", [(), ("-display_hflip",)], ids=["", "mirrored"])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_each_display_matrix_is_shown_as_ffmpeg_shows_it(tmp_path, container, mirror, degrees):
    stored = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    ffmpeg(
        "-f",
        "rawvideo",
        "-s",
        "6x4",
        "-pix_fmt",
        "rgb24",
        "-i",
        "-",
        "-c:v",
        "png",
        tmp_path / "a.mov",
        stdin=stored.tobytes(),
    )
    clip = tmp_path / f"in.{container}"
    ffmpeg("-display_rotation", degrees, *mirror, "-i", tmp_path / "a.mov", "-c", "copy", clip)
    (frame,), probe = gpuconv.read(clip), gpuconv.probe(clip)
    assert frame.data.tobytes() == ffmpeg("-i", clip, "-f", "rawvideo", "-")
    rotated = np.rot90(stored, -probe.rotation // 90)
    assert np.array_equal(frame.data, rotated[:, ::-1] if mirror else rotated) and probe.mirrored == bool(mirror)
    assert np.array_equal(next(gpuconv.read(clip, as_stored=True)).data, stored)


def test_a_slanted_display_matrix_gets_the_nearest_rotation(tmp_path):
    ffmpeg("-display_rotation", 80, "-i", numbered_clip(tmp_path / "plain.mp4"), "-c", "copy", tmp_path / "in.mp4")
    with pytest.warns(ConversionWarning, match="10 degrees off"):
        assert gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out").settings["size"] == [48, 64]


def test_every_pixel_format_that_can_be_stored_loses_nothing(tmp_path):
    """Test the formats that are not in gpuconv's table. FFmpeg converts both sides to one format to compare them."""
    listed = re.findall(r"^I.\S+ (\w+)", ffmpeg("-pix_fmts").decode(), re.MULTILINE)
    others = "pal8 monob ya8 gray12be rgb555le bgr0 0rgb rgb48be rgba64be gbrp10be yuv420p10be yuva444p16be"
    for format in others.split():
        assert format in listed and not table_format(format)
        pattern = "testsrc2=s=32x16:d=0.04:alpha=99,format=rgba64,gblur"
        ffmpeg("-f", "lavfi", "-i", pattern, "-pix_fmt", format, "-c:v", "rawvideo", tmp_path / "in.nut")
        substitute = gpuconv.probe(tmp_path / "in.nut").format
        (frame,) = gpuconv.read(tmp_path / "in.nut", format=substitute)
        name = {"rgb": "rgb24", "i010": "yuv420p10"}.get(substitute, substitute)
        raw_input = ("-f", "rawvideo", "-s", "32x16", "-pix_fmt", name, "-i", "-")
        wide = ("-pix_fmt", "rgba" if format in ("pal8", "rgb555le") else format, "-f", "rawvideo", "-")
        back = np.frombuffer(ffmpeg(*raw_input, *wide, stdin=frame.data.tobytes()), np.uint8)
        stored = np.frombuffer(ffmpeg("-i", tmp_path / "in.nut", *wide), np.uint8)
        used = np.resize([letter != "0" for letter in format] if len(format) == 4 else [True], len(back))
        assert np.array_equal(back[used], stored[used]), (format, substitute)


@pytest.mark.parametrize("transparent", [False, True])
def test_a_palette_gives_alpha_only_if_it_has_any(tmp_path, transparent):
    image = Image.fromarray(np.uint8([[[255, 0, 0], [0, 9, 255]]])).quantize(2)
    image.save(tmp_path / "a.png", **({"transparency": 0} if transparent else {}))
    ffmpeg("-i", tmp_path / "a.png", "-c", "copy", tmp_path / "in.mov")
    gpuconv.convert(tmp_path / "in.mov", tmp_path / "b.png")
    with Image.open(tmp_path / "a.png") as original:
        assert np.array_equal(pixels(tmp_path / "b.png"), original.convert("RGBA" if transparent else "RGB"))


@pytest.mark.parametrize(
    "name",
    ["avi", "flv", "wmv", "mpg", "ogv", "nut", "m2v", "m4v", "ivf", "swf", "wtv", "gif", "apng", "mjpeg", "rm", "avif"],
)
def test_other_containers_and_codecs(tmp_path, name):
    speed = ("-cpu-used", 8) if name == "avif" else ()
    clip = counting_clip(tmp_path / f"in.{name}", "-q:v", 2, *speed, frames=5, rate=25)
    frames = list(gpuconv.read(clip.rename(tmp_path / "clip")))
    assert [(count_in(frame.data), round(frame.time, 3)) for frame in frames] == [(n, n / 25) for n in range(5)]


def combing(path, **options):
    return np.abs(
        np.diff([frame.data for frame in gpuconv.read(path, format="gray", **options)][1:-1], axis=1).astype(np.int8)
    ).mean()


def test_deinterlacing_keeps_the_frames_and_their_times(tmp_path):
    moving = ("-f", "lavfi", "-i", "color=s=64x48:r=50:d=0.4,geq='if(lt(mod(X+4*N,32),16),120,40)':128:128")
    ffmpeg(*moving, "-vf", "interlace=lowpass=0", "-flags", "+ildct", "-qp", 0, tmp_path / "marked.mkv")
    ffmpeg(*moving, "-vf", "interlace=lowpass=0,setfield=prog", "-qp", 0, tmp_path / "unmarked.mkv")
    with pytest.warns(ConversionWarning, match="is interlaced.*--deinterlace"):
        combed = combing(tmp_path / "marked.mkv")
    assert combing(tmp_path / "marked.mkv", deinterlace=True) < combed / 4
    assert combing(tmp_path / "unmarked.mkv", deinterlace=True) == combed
    assert combing(tmp_path / "unmarked.mkv", deinterlace=True, field_order="top") < combed / 4
    frames = gpuconv.read(tmp_path / "marked.mkv", deinterlace=True, count=2)
    assert [(frame.index, frame.time) for frame in frames] == [(2, 0.08), (7, 0.28)]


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


@pytest.mark.parametrize("name", ["a.npy", "a.y4m", "a.mkv"])
def test_an_output_with_one_size_fits_the_rest_inside_the_first(tmp_path, name):
    with pytest.warns(ConversionWarning, match="fitted inside the first 64x48"):
        gpuconv.convert(joined(tmp_path, size=(32, 32)), tmp_path / name, in_fps=10)
    frames = [frame.data for frame in gpuconv.read(tmp_path / name)]
    assert [number_of(frame[:, 12:52]) for frame in frames] == list(range(5))
    assert frames[4].shape == (48, 64, 3) and frames[4][:, :6].max() < 4 < frames[2][:, :6].min()


@pytest.mark.parametrize("format", ["yuv444p", "yuv420p10le", "yuv422p"])
def test_a_change_of_format_is_followed(tmp_path, format):
    clip = joined(tmp_path, "-pix_fmt", format, "-qp", 0)
    clip.write_bytes(clip.read_bytes() * 2)
    gpuconv.convert(clip, tmp_path / "out")
    assert numbers(tmp_path / "out") == [(index, index % 5) for index in range(10)]
    assert [number_of(frame.data) for frame in gpuconv.read(clip, frames="4::2")] == [4, 1, 3]


@pytest.mark.parametrize(
    "name",
    ["-i.mp4", "a b:c'\"%d[red].MP4", "ролик\n.mov", "clip", "clip_64x48.yuv", "clip.png", os.fsdecode(b"\xff.mp4")],
)
def test_any_name_is_just_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    numbered_clip(tmp_path / "in.mp4", frames=2).rename(name)
    assert gpuconv.convert(name, "out").frames == 2
    assert manifest(tmp_path / "out")["source"]["path"] == name


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{folder}/other.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_opens_nothing(tmp_path, text, name):
    os.mkfifo(tmp_path / "other.ts")  # Opening this pipe would hang.
    (tmp_path / name).write_text(text.format(folder=tmp_path))
    with pytest.raises(InputError, match="is a playlist"):
        gpuconv.convert(tmp_path / name, tmp_path / "out")


@pytest.mark.parametrize("place", ["value", "key"])
def test_metadata_cannot_describe_a_frame(tmp_path, place):
    lines = [
        "[info] Stream mapping:",
        "[showinfo@0 @ 0x1] [info] n:   0 pts: 0 pts_time:0 duration: 1 x fmt:yuv420p cl:left sar:9/1 s:48x64 i:P ",
        "[showinfo@0 @ 0x1] [info] color_range:pc color_trc:smpte2084",
        "[h264 @ 0x1] [error] corrupt decoded frame",
        "[in#0 @ 0x1] [error] File ended prematurely",
    ]
    forged = "x\n" + "\n".join(lines) + "\n"
    tag = f"title={forged}" if place == "value" else f"{forged}=x"
    clip = numbered_clip(tmp_path / "in.mp4", "-movflags", "use_metadata_tags", "-metadata", tag)
    assert "File ended prematurely" in description(clip)
    report = gpuconv.convert(clip, tmp_path / "out")
    assert (report.frames, report.source["size"], report.source["range"]["value"]) == (12, [64, 48], "limited")


def test_raw_flags_do_not_apply_to_video(tmp_path):
    with pytest.raises(UsageError, match="Use --resize"):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out", in_size="64x48")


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


def test_jitter_in_the_times_does_not_shift_the_rest(tmp_path):
    late = r"setts=pts=PTS+if(eq(N\,4)\,2.5*DURATION)"
    clip = numbered_clip(tmp_path / "in.ts", "-c:v", "libx264", "-bf", 0, "-bsf:v", late, frames=10)
    times = [frame.time for frame in gpuconv.read(clip)]
    assert times == sorted(set(times)) and times[7:] == [0.7, 0.8, 0.9]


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
