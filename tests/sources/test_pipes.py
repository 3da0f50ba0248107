"""Encoded video and images come through a pipe, and give the same frames as their files."""

import io
import os
import re
import signal
import subprocess
import threading
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, InputError, UsageError
from gpuconv.system import spool
from tests.cli.test_cli import GPUCONV, running, wait_until
from tests.engine.test_recording import send
from tests.support.ffmpeg import beep_in, beeping_clip, count_in, counting_clip, ffmpeg, timestamps
from tests.support.pipes import pipe_of

FAST = ("-preset", "ultrafast", "-g", 20)
X265 = ("-c:v", "libx265", *FAST, "-x265-params", "log-level=none")
STREAMS = {
    "h264.ts": ("-c:v", "libx264", *FAST, "-bf", 2, "-f", "mpegts"),
    "hevc.ts": (*X265, "-f", "mpegts"),
    "h264": (*FAST, "-f", "h264"),
    "hevc": (*X265, "-f", "hevc"),
    "mkv": (*FAST, "-cluster_time_limit", 200, "-f", "matroska"),
    "fragmented.mp4": (*FAST, "-movflags", "frag_keyframe+empty_moov", "-f", "mp4"),
    "ivf": ("-c:v", "libvpx", "-deadline", "realtime", "-f", "ivf"),
    "mjpeg": ("-f", "mjpeg"),
    "png": ("-c:v", "png", "-f", "image2pipe"),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def stream(kind):
    """Sixty frames, with noise so that each is several packets long."""
    return ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:r=25:d=2.4,noise=alls=20:allf=t", *STREAMS[kind], "-")


def frames_of(input, **options):
    return [(frame.index, frame.time, frame.data.tobytes()) for frame in gpuconv.read(input, **options)]


def piped_frames(*pieces, **options):
    with pipe_of(*pieces) as pipe:
        return frames_of(pipe, **options)


def image(format, seed, size=(24, 16), **options):
    pixels = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def as_folder(*files):
    Path("folder").mkdir()
    for number, data in enumerate(files):
        Path(f"folder/{number}.png").write_bytes(data)
    return "folder"


@pytest.mark.parametrize("kind", STREAMS)
def test_frames_come_while_the_stream_arrives_and_a_cut_stream_keeps_only_whole_ones(kind):
    data, has_frame, frames = stream(kind), threading.Event(), []
    cut = len(data) * 4 // 5 + 7
    with pipe_of(data[:cut], has_frame, data[cut:]) as pipe:
        for frame in gpuconv.read(pipe):
            has_frame.set()
            frames.append((frame.index, frame.time, frame.data.tobytes()))
    assert len(frames) == 60 and (kind in ("mjpeg", "png") or frames == frames_of(data))

    with pipe_of(data[:cut]) as pipe, pytest.raises(InputError, match=r"damaged(.|\n)*finished with the \d+ whole"):
        gpuconv.convert(pipe, "cut.npy")
    kept = [frame.tobytes() for frame in np.load("cut.npy")]
    assert 30 < len(kept) < 60 and set(kept) <= {data for *_, data in frames}


def test_hevc_that_is_cut_between_transport_packets():
    data = stream("hevc.ts")
    starts = [at for at in range(0, len(data), 188) if data[at + 1 : at + 3] == b"\x41\0"]
    start = next(start for start, end in pairwise(starts[20:]) if end - start > 3 * 188)
    with pipe_of(data[: start + 2 * 188]) as pipe, pytest.raises(InputError, match="ends inside a picture"):
        gpuconv.convert(pipe, "cut.npy")
    assert {frame.tobytes() for frame in np.load("cut.npy")} <= {data for *_, data in frames_of(data)}


def test_lost_packets_are_damage_and_a_join_is_not():
    data = stream("hevc.ts")
    middle = len(data) // 376 * 188
    with pytest.raises(InputError, match="damaged"):
        piped_frames(data[:middle], data[middle + 3 * 188 :])
    with pytest.warns(ConversionWarning, match="joined from pieces"):
        assert piped_frames(data, data) == frames_of(data * 2)


def test_selection_and_probe():
    data = stream("h264.ts")
    for options in ({"frames": "3:20:4"}, {"start": 1, "fps": 3}, {"dedupe": True, "dedupe_threshold": 60}):
        assert piped_frames(data, **options) == frames_of(data, **options)
    with pytest.raises(UsageError, match="is a pipe"):
        piped_frames(data, count=3)
    with pipe_of(data, never := threading.Event()) as pipe:  # Neither waits for the end.
        result = gpuconv.probe(pipe)
    with pipe_of(data, never) as pipe:
        assert len(frames_of(pipe, frames=3)) == 3
    never.set()
    assert (result.codec, result.size, result.frame_rate, result.frames) == ("h264", [96, 64], 25, None)


def test_a_decoder_that_must_start_again_and_a_rotation(media):
    for name in ("vp9_alpha.webm", "rotated_90.mov"):
        data = (media / "video" / name).read_bytes()
        assert piped_frames(data, frames=3, format="rgba") == frames_of(data, frames=3, format="rgba")


@pytest.mark.filterwarnings("ignore:.*joined from pieces")
def test_a_change_of_pixel_aspect_is_followed():
    coding = ("-c:v", "libx264", *FAST)
    parts = [counting_clip(Path("a.ts"), "-vf", f"setsar={sar}", *coding, frames=5).read_bytes() for sar in (1, 2, 1)]
    assert [len(data) // (48 * 3) for *_, data in piped_frames(*parts)] == [64] * 5 + [128] * 5 + [64] * 5


@pytest.mark.parametrize("name", ["in.ts", "in.mp4"])
def test_the_audio_goes_along(name):
    """The MP4 file has its index at the end, so it is read only when all of it has come."""
    with pipe_of(beeping_clip(Path(name), "-c:v", "libx264", *FAST).read_bytes()) as pipe:
        assert gpuconv.convert(pipe, "out.mp4", start=1).frames == 60
    assert beep_in("out.mp4") == pytest.approx((0.7, 2), abs=0.05)


def test_audio_that_comes_after_the_last_selected_frame_is_waited_for():
    data = beeping_clip(Path("in.ts"), "-c:v", "libx264", *FAST).read_bytes()
    packets = [data[at : at + 188] for at in range(0, len(data), 188)]
    late = [number for number, packet in enumerate(packets) if packet[1:3] == b"\x41\1"][2]
    audio = [packet for packet in packets[late:] if packet[1] & 31 == 1 and packet[2] == 1]
    rest = [packet for packet in packets[late:] if packet not in audio]
    has_frames = threading.Event()
    with pipe_of(*packets[:late], *rest, has_frames, *audio) as pipe:
        gpuconv.convert(pipe, "out.mp4", frames=57, progress=lambda done: done.frames == 57 and has_frames.set())
    assert beep_in("out.mp4") == pytest.approx((1.7, 1.9), abs=0.05)


def test_an_elementary_stream_takes_its_times_from_like():
    beeping_clip(
        "in.mp4", "-vf", "setpts=PTS*(1+N/900)", "-fps_mode", "passthrough", "-enc_time_base", "1/900", "-bf", 0
    )
    data = ffmpeg("-i", "in.mp4", "-an", "-c", "copy", "-f", "h264", "-")
    with pipe_of(data) as pipe:
        gpuconv.convert(pipe, "out.mp4", like="in.mp4")
    assert timestamps("out.mp4") == timestamps("in.mp4") and gpuconv.probe("out.mp4").audio == ["aac"]
    with pipe_of(stream("h264")) as pipe, pytest.raises(InputError, match="has 60 frames"):
        gpuconv.convert(pipe, "short.npy", like="in.mp4")


def test_a_long_stream_is_not_kept(monkeypatch):
    monkeypatch.setattr(spool, "_RECENT_BYTES", 2**17)
    data = stream("h264")
    with pipe_of(data, has_frame := threading.Event(), *[data] * 12) as pipe, gpuconv.read(pipe) as reader:
        kept = reader._job.source._spool
        has_frame.set()
        assert sum(1 for _ in zip(range(12 * 60), reader, strict=False)) == 12 * 60
        assert kept.length > 11 * len(data) > 2**20
        assert os.fstat(kept._copy.fileno()).st_size <= len(data) and len(kept.recent()[1]) <= 2**17 + 2**16


@pytest.mark.parametrize("kind", ["h264.ts", "png"])
def test_ctrl_c_finishes_the_output(kind):
    with running("-", "out/", "--quiet", stdin=subprocess.PIPE, bufsize=0) as process:
        send(process, stream(kind))
        wait_until(Path("out/000000.png").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert b"finished with the 60 whole frames" in process.stderr.read()
    assert len(frames_of("out")) == 60 and Path("out/manifest.json").exists()


def test_a_file_on_standard_input_can_be_counted():
    with Path(counting_clip("in.mp4", frames=8)).open("rb") as file:
        subprocess.run([GPUCONV, "convert", "-", "out.npy", "--count", "2", "--quiet"], stdin=file, check=True)
    assert [count_in(frame) for frame in np.load("out.npy")] == [2, 6]


def test_images_give_the_frames_of_their_folder_however_the_bytes_arrive(monkeypatch):
    (exif := Image.Exif())[0x0112] = 6
    preview, second = Image.new("RGB", (8, 8)), Image.new("RGB", (24, 16), "red")
    files = [
        image("JPEG", 0, exif=exif, comment=image("JPEG", 9, (8, 8))),
        image("PNG", 1, (9, 30)),
        image("MPO", 2, save_all=True, append_images=[preview]),
        image("JPEG", 3, (8, 8), progressive=True) + bytes(5),
        image("PNG", 4, save_all=True, append_images=[second]),
        image("JPEG", 5),
    ]
    expected = frames_of(as_folder(*files))
    assert len(expected) == 7 and piped_frames(*files) == expected
    monkeypatch.setattr("gpuconv.sources.stream._RECEIVE_BYTES", 1)
    assert piped_frames(*files, frames="1::2") == expected[1::2]


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_an_image_is_given_as_soon_as_it_is_complete(format):
    data, has_frame = image(format, 0, (2, 2)), threading.Event()
    with pipe_of(data, has_frame, data) as pipe, gpuconv.read(pipe) as reader:
        has_frame.set()
        assert len(list(reader)) == 2


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WebP", "TIFF", "BMP", "GIF", "QOI"])
def test_one_image(format):
    data = image(format, 0)
    with pipe_of(data) as pipe:
        assert gpuconv.probe(pipe).to_json() == gpuconv.probe(data).to_json() | {"input": pipe}
    assert piped_frames(data) == frames_of(data)


def test_an_animated_png_keeps_its_times():
    data = image("PNG", 0, save_all=True, append_images=[Image.new("RGB", (24, 16))], duration=300)
    assert [time for _, time, _ in piped_frames(data)] == [0, 0.3]


def test_no_image_is_lost_in_silence():
    png, jpeg, webp = image("PNG", 0), image("JPEG", 0), image("WebP", 0)
    for pieces in ([png, png[20:], png], [jpeg, webp, jpeg], [png, png[:5]], [jpeg, jpeg[:2]], [jpeg[:-99], jpeg]):
        with pytest.raises(InputError, match="damaged"):
            piped_frames(*pieces)
    with pytest.raises(InputError, match="several images"):
        piped_frames(webp, webp)
    with pytest.warns(ConversionWarning, match="belong to no PNG or JPEG"):
        assert len(piped_frames(jpeg, b"other data \xff\xd8\xff\xe0\0\4 with a signature", jpeg)) == 2


def test_an_empty_or_unknown_pipe():
    with pytest.raises(InputError, match="is empty"):
        piped_frames()
    with pytest.raises(UsageError, match="--in-format and --in-size"):
        piped_frames(b"\x10" * 5000)


@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile other.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"],
    ids=["concat", "hls"],
)
def test_a_playlist_opens_nothing(tmp_path, text):
    os.mkfifo("other.ts")  # Opening this pipe would hang.
    for read in (piped_frames, frames_of):
        with pytest.raises(InputError, match="is a playlist"):
            read(text.format(tmp_path / "other.ts").encode())


def test_lists_keyframes_and_limits():
    data = stream("mkv")
    full = frames_of(data)
    assert piped_frames(data, frames=[41, 3]) == [full[3], full[41]]
    assert piped_frames(data, keyframes=True, start=0.1) == full[20::20]
    assert piped_frames(data, start=1, fps=5, limit=2, dedupe=True) == [full[25], full[30]]
    assert [index for index, _, _ in piped_frames(stream("png"), times=[0.05, 1], in_fps=25)] == [1, 25]
    with pytest.raises(InputError, match="has 60 frames, so there is no frame 60"):
        piped_frames(data, frames=[3, 60])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("mkv", {"frame": -1}, "counts from the end"),
        ("png", {"frames": "-3:"}, "counts from the end"),
        ("mkv", {"times": 1}, "--start with --limit 1"),
        ("png", {"keyframes": True}, "applies to compressed video"),
    ],
)
def test_selections_that_a_pipe_cannot_give(kind, options, message):
    with pytest.raises(UsageError, match=message):
        piped_frames(stream(kind), **options)


@pytest.mark.parametrize("read", [frames_of, piped_frames])
def test_multipart_jpeg_is_damaged_only_if_it_ends_inside_a_picture(read):
    data = ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:r=25:d=0.2", "-f", "mpjpeg", "-")
    closed, without_lengths = data.removesuffix(b"\r\n") + b"--\r\n", re.sub(rb"Content-length: \d+\r\n", b"", data)
    assert len(whole := read(data)) == 5 and read(closed) == read(without_lengths) == whole
    with pytest.raises(InputError, match="damaged"):
        read(data[:-500])


def test_a_file_of_several_pngs_gives_what_a_pipe_gives():
    data = b"".join(image("PNG", seed, (24 + seed, 16)) for seed in range(3))
    assert len(frames := frames_of(data)) == 3 and frames == piped_frames(data)
    assert frames_of(data, frame=-1) == frames[-1:] and frames_of(data + b"other bytes") == frames
    assert [pixels for _, _, pixels in frames_of(as_folder(data, data))] == 2 * [pixels for _, _, pixels in frames]
    for damaged in (data[:-300], data + data[:5]):
        with pytest.raises(InputError, match="damaged PNG"):
            frames_of(damaged)
