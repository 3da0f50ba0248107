"""Tests corruption inside a picture, in the codecs whose decoders seldom report it."""

import pytest

import gpuconv
from gpuconv import InputError
from tests.support.ffmpeg import ffmpeg
from tests.support.skipping import always_skip

DAMAGED = r"damaged after at least \d+ good frames?"
HEVC = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params")
CODINGS = {
    "a.mp4": (*HEVC, "log-level=0:keyint=10:open-gop=0"),
    "a.mkv": (*HEVC, "log-level=0"),
    "a.hevc": (*HEVC, "log-level=0"),
    "a.avi": ("-c:v", "mjpeg", "-huffman", "default"),
    "a.webm": ("-deadline", "realtime", "-b:v", "2M"),
}


def noisy_clip(path, *arguments):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:d=1.6,noise=c0s=30:c0f=t", *arguments, path)
    return path


def overwritten(clip, share, patch):
    """Return a copy with `patch` in the middle of the first large packet after that share of the file."""
    data = clip.read_bytes()
    packets = ffmpeg("-i", clip, "-map", "0:v", "-c", "copy", "-f", "data", "-")
    sizes = ffmpeg("-i", clip, "-map", "0:v", "-c", "copy", "-f", "framecrc", "-").decode().splitlines()
    start = 0
    for size in (int(line.split(",")[4]) for line in sizes if line[0] != "#"):
        if start > share * len(packets) and size > 3 * len(patch):
            at = data.index(packets[start + size // 2 :][:32])
            (damaged := clip.with_stem("damaged")).write_bytes(data[:at] + patch + data[at + len(patch) :])
            return damaged
        start += size
    raise AssertionError("no packet is large enough")


def count(clip, **options):
    return len(list(gpuconv.read(clip, **options)))


@pytest.mark.parametrize("name", CODINGS)
def test_a_block_of_zeros_is_damage(tmp_path, name):
    clip = noisy_clip(tmp_path / name, *CODINGS[name])
    for share in (0.7, 0.8):
        damaged = overwritten(clip, share, bytes(64))
        with pytest.raises(InputError, match=DAMAGED):
            count(damaged)
    assert count(damaged, frames=3) == 3


def test_zeros_are_found_after_a_seek_and_not_in_what_it_skips(tmp_path, monkeypatch):
    damaged = overwritten(noisy_clip(tmp_path / "a.mp4", *CODINGS["a.mp4"]), 0.3, bytes(64))
    always_skip(monkeypatch, by="seeking")
    assert count(damaged, frame=35) == 1
    with pytest.raises(InputError, match=DAMAGED):
        count(damaged, frame=19)


@pytest.mark.parametrize("coding", [CODINGS["a.mkv"], ("-c:v", "mjpeg"), ("-c:v", "libvpx-vp9")], ids=lambda c: c[1])
def test_silence_and_flat_pictures_are_no_damage(tmp_path, coding):
    sources = ("-f", "lavfi", "-i", "color=gray:s=320x240:d=0.2", "-f", "lavfi", "-i", "anullsrc=d=0.2")
    ffmpeg(*sources, *coding, "-c:a", "pcm_s16le", tmp_path / "a.mkv")
    assert count(tmp_path / "a.mkv") == 5


def test_a_bare_hevc_stream_that_ends_inside_a_picture_is_damage(tmp_path):
    clip = noisy_clip(tmp_path / "a.hevc", *HEVC, "log-level=0:wpp=0")
    assert count(clip) == 40
    clip.write_bytes(clip.read_bytes()[:-20])
    with pytest.raises(InputError, match="ends inside a picture"):
        count(clip)


def test_zeros_after_an_hevc_picture_are_padding_unless_they_replace_its_end(tmp_path):
    clip = noisy_clip(tmp_path / "a.hevc", *HEVC, "log-level=0:wpp=0")
    data = clip.read_bytes()
    end = data.index(b"\0\0\0\1", len(data) // 2)
    clip.write_bytes(data[:end] + bytes(32) + data[end:])
    assert count(clip) == 40
    clip.write_bytes(data[: end - 32] + bytes(32) + data[end:])
    with pytest.raises(InputError, match=DAMAGED):
        count(clip)


def test_a_picture_hash_is_checked(tmp_path):
    clip = noisy_clip(tmp_path / "a.mp4", *HEVC, "log-level=0:hash=1")
    assert count(clip) == 40
    with pytest.raises(InputError, match=DAMAGED):
        count(overwritten(clip, 0.5, b"\x55"))


@pytest.mark.parametrize("name", ["a.h264", "a.ts", "a.mpg", "a.mp4"])
@pytest.mark.parametrize("options", [{}, {"count": 4}], ids=str)
def test_damage_in_the_first_picture_is_noticed(tmp_path, name, options):
    """The decoder logs this damage before the first frame, where it also logs a harmless start between keyframes."""
    clip = noisy_clip(tmp_path / name, "-c:v", "mpeg2video" if name == "a.mpg" else "libx264", "-crf", 10, "-q:v", 2)
    data = bytearray(clip.read_bytes())
    data[2270:2400] = bytes(130)  # In MPEG-TS, these bytes are inside one packet.
    clip.write_bytes(data)
    with pytest.raises(InputError, match=DAMAGED):
        count(clip, **options)
