"""Tests that a flaw at the end of a container is damage only if pixels are lost."""

import struct
import warnings
import zlib

import pytest

import gpuconv
from gpuconv import ConversionWarning, InputError
from tests.support.ffmpeg import ffmpeg

DAMAGED = r"damaged after at least \d+ good frames?"
H264 = ("-c:v", "libx264", "-preset", "ultrafast", "-g", 5)
CODINGS = {
    "mp4": (*H264, "-movflags", "+faststart"),
    "late.mp4": H264,
    "frag.mp4": (*H264, "-movflags", "frag_keyframe+empty_moov+skip_trailer"),
    "sidx.mp4": (*H264, "-movflags", "frag_keyframe+empty_moov+global_sidx+default_base_moof"),
    "mkv": (*H264, "-c:a", "pcm_s16le"),
    "live.mkv": (*H264, "-an", "-live", 1),
    "flv": (*H264, "-an"),
    "avi": (),
    "wmv": (),
    "ogv": (),
    "mxf": (),
    "mpg": (),
    "ivf": ("-an", "-deadline", "realtime"),
    "apng": ("-an",),
    "dv": ("-s", "720x576", "-pix_fmt", "yuv420p", "-ac", 2, "-t", 0.12),
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Return the bytes of a clip in each container. Each has 20 frames, and audio that lasts longer."""
    folder = tmp_path_factory.mktemp("containers")
    inputs = ("-f", "lavfi", "-i", "testsrc2=s=64x48:d=0.8", "-f", "lavfi", "-i", "sine=d=1.5:r=48000")
    ffmpeg(*inputs, *(argument for name, coding in CODINGS.items() for argument in (*coding, folder / f"a.{name}")))
    return {name: (folder / f"a.{name}").read_bytes() for name in CODINGS}


@pytest.fixture
def checksums(tmp_path):
    def read(data):
        (tmp_path / "in.video").write_bytes(data)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(every frame is there|interlaced)")
            return [zlib.crc32(frame.data) for frame in gpuconv.read(tmp_path / "in.video", resize="32x")]

    return read


def grown(data, at, code, by):
    """Return the data with the size field at this position increased."""
    data = bytearray(data)
    struct.pack_into(code, data, at, struct.unpack_from(code, data, at)[0] + by)
    return data


FLAWS = {
    "mp4: the last box is too long": lambda data: grown(data, data.index(b"mdat") - 4, ">I", 8),
    "mp4: audio is truncated": lambda data: data[:-1500],
    "late.mp4: the tags are truncated": lambda data: data[:-30],
    "frag.mp4: the last box is too long": lambda data: grown(data, data.rindex(b"mdat") - 4, ">I", 8),
    "mkv: the segment is too long": lambda data: grown(data, data.index(b"\x18\x53\x80\x67") + 4, ">Q", 100),
    "mkv: the index is truncated": lambda data: data[:-8],
    "mkv: audio is truncated": lambda data: data[:-20_000],
    "live.mkv: zeros follow": lambda data: data + bytes(1000),
    "flv: the closing tag is truncated": lambda data: data[:-8],
    "flv: zeros follow": lambda data: data + bytes(1000),
    "avi: the RIFF chunk is too long": lambda data: grown(data, 4, "<I", 8),
    "avi: audio and the index are truncated": lambda data: data[: data.rindex(b"idx1") - 500],
    "wmv: the index is truncated": lambda data: data[:-8],
    "ogv: audio is truncated": lambda data: data[:-8],
    "mxf: the footer is truncated": lambda data: data[:-100],
    "ivf: text follows": lambda data: data + b"Made by a recorder",
    "apng: the closing chunk is truncated": lambda data: data[:-8],
    "dv: zeros follow": lambda data: data + bytes(1000),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_that_loses_no_pixel_is_no_damage(clips, checksums, flaw):
    whole = clips[flaw.partition(":")[0]]
    assert checksums(FLAWS[flaw](whole)) == checksums(whole)


def without_its_last(data, mark, offset=0):
    return data[: data.rindex(mark) + offset]


LOSSES = {
    "mp4: the last box has no size": lambda data: grown(
        data, (at := data.index(b"mdat") - 4), ">I", -int.from_bytes(data[at : at + 4])
    )[: at + 3000],
    "frag.mp4: a fragment has no data": lambda data: without_its_last(data, b"mdat", -4),
    "sidx.mp4: between fragments": lambda data: without_its_last(data, b"moof", -4),
    "mkv: between frames": lambda data: data[: len(data) // 3],
    "live.mkv: zeros replace the end": lambda data: data[:-20] + bytes(1000),
    "avi: before the last frame": lambda data: without_its_last(data[: data.rindex(b"idx1")], b"00dc"),
    "mxf: between frames": lambda data: without_its_last(data, bytes.fromhex("060e2b34010201010d01030115")),
    "mpg: inside a packet": lambda data: data[: data.rindex(b"\0\0\1\xe0") + 100],
    "apng: between frames": lambda data: without_its_last(data, b"fcTL", -4),
    "dv: inside a frame": lambda data: data[:-5000],
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_truncation_that_loses_pixels_is_damage(clips, checksums, loss):
    with pytest.raises(InputError, match=DAMAGED):
        checksums(LOSSES[loss](clips[loss.partition(":")[0]]))


def test_a_box_that_claims_too_much_is_warned_of(media):
    with pytest.warns(ConversionWarning, match="8 bytes early, but every frame is there"):
        assert len(list(gpuconv.read(media.parent / "faults/mdat_too_long.mp4", resize="16x"))) == 30


def test_motion_jpeg_may_lack_its_last_end_marker(checksums):
    whole = ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:d=0.2", "-f", "mjpeg", "-")
    assert checksums(whole[:-2]) == checksums(whole)
    with pytest.raises(InputError, match=DAMAGED):
        checksums(whole[:-5])
