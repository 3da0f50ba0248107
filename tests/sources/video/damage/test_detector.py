"""Tests files that are truncated, corrupt or too large."""

import io
import os
import resource
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, InputError
from tests.support import SAMPLES
from tests.support.ffmpeg import B_FRAMES, count_in, counting_clip, ffmpeg, numbered_clip
from tests.support.outputs import names

DAMAGED = r"damaged after at least \d+ good frames?(.|\n)*--keep-going"
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
CODINGS = {
    "mp4": ("-movflags", "+faststart"),
    "frag.mp4": ("-movflags", "frag_keyframe+empty_moov", "-g", 50),
    "flv": ("-c:v", "libx264"),
    **dict.fromkeys(("mkv", "avi", "wmv", "ivf", "gif", "apng", "ogv", "mjpeg"), ("-sn",)),
}


@pytest.mark.parametrize("container", CODINGS)
def test_a_truncated_file_fails_and_keeps_its_whole_frames(tmp_path, container):
    clip = counting_clip(tmp_path / f"in.{container}", "-vf", "noise=c0s=20:c0f=t", *CODINGS[container], frames=100)
    os.truncate(clip, clip.stat().st_size * 4 // 5)
    with pytest.raises(InputError, match=DAMAGED):
        gpuconv.convert(clip, tmp_path / "out")
    assert "manifest.json" not in names(tmp_path / "out") and "000001.png" in names(tmp_path / "out")
    assert gpuconv.convert(clip, tmp_path / "start", frames=3).frames == 3
    with pytest.warns(ConversionWarning, match="damaged after"):
        assert 3 < gpuconv.convert(clip, tmp_path / "all.npy", keep_going=True).frames < 100


@pytest.mark.parametrize("name", ["a.npy", "a.mp4", "a.y4m"])
@pytest.mark.parametrize("options", [{}, {"count": 2}], ids=str)
def test_no_single_file_appears_from_a_truncated_one(tmp_path, name, options):
    clip = counting_clip(tmp_path / "in.mkv")
    os.truncate(clip, clip.stat().st_size - 300)
    with pytest.raises(InputError, match=DAMAGED):
        gpuconv.convert(clip, tmp_path / name, **options)
    assert names(tmp_path) == ["in.mkv"]


@pytest.mark.parametrize("at", [2000, 15000], ids=["first frame", "later"])
def test_corruption_fails(tmp_path, at):
    data = bytearray((SAMPLES / "motion.mp4").read_bytes())
    data[at : at + 400] = bytes(range(200)) * 2
    (tmp_path / "in.mp4").write_bytes(data)
    with pytest.raises(InputError, match=DAMAGED):
        gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out.rgb", resize="16x")


@pytest.mark.parametrize("container", ["ts", "mkv", "mp4", "flv", "h264"])
def test_a_start_between_keyframes_is_no_damage(tmp_path, container):
    whole, clip = counting_clip(tmp_path / "whole.mp4", *B_FRAMES, frames=24), tmp_path / f"in.{container}"
    dropping = r"noise=amount=0:drop=lt(n\,2)"
    if container in ("ts", "h264"):
        dropping = f"h264_mp4toannexb,{dropping}"
    ffmpeg("-i", whole, "-c", "copy", "-copyinkf", "-bsf:v", dropping, clip)
    frames = list(gpuconv.read(clip))
    assert [(frame.index, count_in(frame.data)) for frame in frames] == list(enumerate(range(6, 24)))
    assert [count_in(frame.data) for frame in gpuconv.read(clip, count=2)] == [10, 19]


@pytest.mark.parametrize(
    ("codec", "container"),
    [("mpeg4", "ts"), ("mpeg4", "mp4"), ("msmpeg4", "avi"), ("flv", "flv"), ("libtheora", "mkv")],
)
def test_no_frame_is_invented_before_the_first_keyframe(tmp_path, codec, container):
    whole, clip = tmp_path / f"whole.{container}", tmp_path / f"in.{container}"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=176x144:d=1:r=25", "-c:v", codec, "-g", 10, whole)
    ffmpeg("-i", whole, "-c", "copy", "-copyinkf", "-bsf:v", r"noise=amount=0:drop=lt(n\,4)", clip)
    right = [zlib.crc32(frame.data) for frame in gpuconv.read(whole, start=0.4)]
    assert [(frame.index, zlib.crc32(frame.data)) for frame in gpuconv.read(clip)] == list(enumerate(right))
    assert [zlib.crc32(frame.data) for frame in gpuconv.read(clip, count=2)] == [right[3], right[11]]


@pytest.mark.parametrize("container", ["mkv", "avi", "wmv"])
def test_a_file_that_was_written_to_a_pipe_is_not_truncated(tmp_path, container):
    muxer = {"mkv": "matroska", "wmv": "asf"}.get(container, container)
    (tmp_path / "in").write_bytes(ffmpeg("-i", numbered_clip(tmp_path / "a.mp4"), "-f", muxer, "-"))
    assert gpuconv.convert(tmp_path / "in", tmp_path / "out").frames == 12


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"Not found\n" * 50, "--in-format"),
        (np.random.default_rng(0).bytes(50_000), "--in-format"),
        ((SAMPLES / "motion.mp4").read_bytes()[:9000], "has no index"),
        (b'<?xml version="1.0"?>\n<svg width="9" height="9"></svg>', "does not read"),
    ],
    ids=["text", "noise", "unfinished", "drawing"],
)
def test_files_that_give_no_frame(tmp_path, data, message):
    (tmp_path / "in.mp4").write_bytes(data)
    with pytest.raises(InputError, match=message):
        gpuconv.convert(tmp_path / "in.mp4", tmp_path / "out")


def encoded(kind):
    file = io.BytesIO()
    pillow_heif.from_pillow(NOISE).save(file) if kind == "HEIF" else NOISE.save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("share", [0.02, 0.7])
def test_a_truncated_still_is_refused(tmp_path, kind, share):
    data = encoded(kind)
    (tmp_path / "a").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(InputError, match=f"(?is)damaged {kind}.*0 good frames.*--keep-going"):
        gpuconv.convert(tmp_path / "a", tmp_path / "b.png")
    assert names(tmp_path) == ["a"]


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_the_top_of_a_truncated_still_can_be_read(tmp_path, kind):
    data = encoded(kind)
    (tmp_path / "a").write_bytes(data[: len(data) * 3 // 4])
    with pytest.warns(ConversionWarning, match="a part of it is there"):
        (frame,) = gpuconv.read(tmp_path / "a", keep_going=True)
    assert np.array_equal(frame.data[:24], np.asarray(Image.open(io.BytesIO(data)))[:24])


def test_a_flipped_bit_in_a_png_is_noticed(tmp_path):
    file = io.BytesIO()
    NOISE.save(file, "PNG", compress_level=0)
    data = bytearray(file.getvalue())
    data[5000] ^= 1
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="damaged PNG"):
        gpuconv.read(tmp_path / "a.png")


def test_a_video_that_is_removed_while_it_is_read(tmp_path):
    reader = gpuconv.read(counting_clip(tmp_path / "in.mp4"))
    (tmp_path / "in.mp4").unlink()
    assert len(list(reader)) == 60


def oversized(kind, tmp_path):
    """Return a small file whose header declares a size of 60000x60000."""
    big, small = struct.pack(">II", 60000, 60000), struct.pack(">II", 64, 64)
    if kind == "video":
        data = numbered_clip(tmp_path / "a.avi", "-c:v", "rawvideo", frames=1).read_bytes()
        return data.replace(struct.pack("<II", 64, 48), struct.pack("<II", 60000, 60000))
    if kind == "WEBP":
        return b"RIFF\x20\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0" + (59999).to_bytes(3, "little") * 2 + bytes(10)
    data = encoded(kind)
    if kind == "PNG":
        header = data[12:29].replace(small, big)
        return data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:]
    old, new = {
        "JPEG": (b"\x08\0\x40\0\x40", b"\x08\xea\x60\xea\x60"),
        "GIF": (b"\x40\0\x40\0", b"\x60\xea\x60\xea"),
        "BMP": (b"\x40\0\0\0\x40\0\0\0", b"\x60\xea\0\0\x60\xea\0\0"),
        "TIFF": (b"\1\0\0\0\x40\0\0\0", b"\1\0\0\0\x60\xea\0\0"),
    }.get(kind, (small, big))
    return data.replace(old, new)


def test_a_frame_past_the_limits_is_refused_with_little_memory(tmp_path):
    kinds = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "video")
    for kind in kinds:
        (tmp_path / kind).write_bytes(oversized(kind, tmp_path))
    script = f"from gpuconv.cli.commands import run; print([run(['convert', kind, 'out/']) for kind in {kinds}])"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2_048_000_000,) * 2),
    )
    assert done.stdout.strip() == str([1] * len(kinds)), done.stderr
    assert done.stderr.count("past the limit of 65,535 pixels") == len(kinds), done.stderr
