"""Tests the colour description of a video, from its bitstream and from its container."""

import numpy as np
import pytest

from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import PRIMARIES
from tests.sources.described import HDR, RGB_PROFILE, X265_HDR, box, decoded, samples_of, space_of, tags_of
from tests.sources.stills.test_damage import replaced, saved
from tests.support.ffmpeg import description, ffmpeg

CLIP = ("-f", "lavfi", "-i", "testsrc2=s=64x64:d=0.08")
CODECS = {
    "h264": ("-c:v", "libx264", "-preset", "ultrafast"),
    "hevc": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none"),
    "vp9": ("-c:v", "libvpx-vp9", "-deadline", "realtime"),
    "av1": ("-c:v", "libaom-av1", "-cpu-used", 8),
}


def with_box(path, added):
    """Add a box to the video's sample entry. The index must be at the end of the file, so that no sample moves."""
    data = path.read_bytes()
    starts = [data.rindex(kind) - 4 for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")]
    entry = starts[-1] + 16
    for start in (*starts, entry):
        data = replaced(data, start, (int.from_bytes(data[start : start + 4]) + len(added)).to_bytes(4))
    path.write_bytes(data[: entry + 86] + added + data[entry + 86 :])
    return path


def test_every_code_in_a_bitstream(tmp_path):
    transfers = [1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18]
    codes = list(zip([*PRIMARIES, *PRIMARIES], transfers, strict=False))
    header = "h264_metadata=colour_primaries"
    outputs = (
        ("-bsf", f"{header}={primaries}:transfer_characteristics={transfer}", tmp_path / f"{transfer}.h264")
        for primaries, transfer in codes
    )
    ffmpeg(*CLIP, *(argument for output in outputs for argument in output))
    for primaries, transfer in codes:
        tags = tags_of(tmp_path / f"{transfer}.h264")
        assert (tags.primaries, tags.transfer) == (primaries, 1 if transfer in (6, 14, 15) else transfer)


@pytest.mark.parametrize("codec", CODECS)
def test_a_description_that_is_only_in_the_container(tmp_path, codec):
    ffmpeg(*CLIP, *CODECS[codec], tmp_path / "untagged.mkv")
    reading = ("-content_light", "600,200", "-mastering_display", X265_HDR.rpartition("=")[2])
    tagging = ("-c", "copy", "-color_primaries", 12, "-color_trc", 16, "-colorspace", 1, "-color_range", "pc")
    ffmpeg(*reading, "-i", tmp_path / "untagged.mkv", *tagging, tmp_path / "a.mp4", *tagging, tmp_path / "a.mkv")
    for name in ("a.mp4", "a.mkv"):
        tags = tags_of(tmp_path / name)
        assert (tags.matrix, tags.range, tags.primaries, tags.transfer, tags.hdr) == ("bt709", "full", 12, 16, HDR)
    untagged = tags_of(tmp_path / "untagged.mkv")
    assert (untagged.matrix, untagged.range, untagged.primaries, untagged.transfer) == (None, "limited", None, None)


def test_hdr_metadata_in_a_bitstream(tmp_path):
    tags = ("-vf", "setparams=color_primaries=9:color_trc=16")
    ffmpeg(*CLIP, *tags, *CODECS["hevc"][:-1], f"log-level=none:{X265_HDR}", tmp_path / "a.ts")
    assert tags_of(tmp_path / "a.ts").hdr == HDR


@pytest.mark.parametrize(("transfer", "expected"), [(1, ("bt709", 12, 13)), (16, ("bt2020", 9, 16))])
def test_an_mp4_overrules_its_bitstream_unless_that_is_hdr(tmp_path, transfer, expected):
    tags = f"setparams=color_primaries=9:color_trc={transfer}:colorspace=9"
    ffmpeg(*CLIP, "-vf", tags, *CODECS["h264"], path := tmp_path / "a.mp4")
    data = path.read_bytes()
    path.write_bytes(replaced(data, data.index(b"colrnclx") + 8, b"\0\x0c\0\x0d\0\1"))
    tags = tags_of(path)
    assert (tags.matrix, tags.primaries, tags.transfer) == expected


def test_a_profile_or_a_gamma_in_the_container(tmp_path):
    tagged = ("-vf", "setparams=color_primaries=1:color_trc=1:colorspace=1")
    ffmpeg(*CLIP, *tagged, tmp_path / "tagged.mov", tmp_path / "untagged.mov")
    gamma = box(b"gama", (2**16).to_bytes(4))
    assert tags_of(with_box(tmp_path / "untagged.mov", gamma)).gamma == 1
    assert tags_of(with_box(tmp_path / "tagged.mov", gamma)).gamma is None
    tags = tags_of(with_box(tmp_path / "tagged.mov", box(b"colr", b"prof" + RGB_PROFILE)))
    assert (tags.matrix, tags.primaries, tags.transfer, tags.icc_profile) == ("bt709", None, None, RGB_PROFILE)


def test_a_profile_inside_the_frames(tmp_path):
    ffmpeg("-f", "mjpeg", "-i", "-", "-c", "copy", tmp_path / "a.avi", stdin=2 * saved(icc_profile=RGB_PROFILE))
    assert tags_of(tmp_path / "a.avi").icc_profile == RGB_PROFILE


@pytest.mark.parametrize("format", ["bgr0", "gbrp10le"])
@pytest.mark.parametrize(("range_", "expected"), [("tv", "limited"), ("pc", "full")])
def test_the_range_of_rgb(tmp_path, format, range_, expected):
    ffmpeg(*CLIP, "-vf", f"format={format},setparams=range={range_}", "-c:v", "ffv1", tmp_path / "a.mkv")
    ffmpeg(*CLIP, "-vf", f"format={format}", "-c:v", "ffv1", tmp_path / "plain.mkv")
    assert tags_of(tmp_path / "a.mkv").range == expected
    assert np.array_equal(samples_of(tmp_path / "a.mkv"), samples_of(tmp_path / "plain.mkv"))


@pytest.mark.parametrize(("primaries", "transfer"), [(12, 8), (10, 17), (9, 16), (1, 9)])
def test_a_change_of_pixel_format_keeps_the_samples_and_the_codes(tmp_path, primaries, transfer):
    tagging = ("-vf", f"setparams=color_primaries={primaries}:color_trc={transfer}", "-c:v", "ffv1")
    reading = ("-f", "rawvideo", "-pix_fmt", "bgr0", "-s", "8x8", "-i", "-")
    ffmpeg(*reading, *tagging, path := tmp_path / "a.mkv", stdin=bytes([40, 120, 200, 0] * 64))
    assert (samples_of(path)[..., :3] == [200, 120, 40]).all()
    assert space_of(path) == ColourTags(primaries=primaries, transfer=transfer)


def test_xyz_that_ffmpeg_converts_is_not_converted_twice(tmp_path):
    tags = "format=xyz12le,setparams=color_primaries=smpte428:color_trc=smpte428"
    coding = ("-c:v", "libopenjpeg", "-profile:v", "cinema2k")
    ffmpeg("-f", "lavfi", "-i", "color=0xC87828:64x64:d=0.04", "-vf", tags, *coding, path := tmp_path / "a.mkv")
    assert "xyz12le(pc, gbr/smpte428/smpte428" in description(path) and space_of(path) == ColourTags()
    assert np.abs(samples_of(path) / decoded(path)[0][0].white * 255 - [200, 120, 40]).max() < 3


def test_floats_in_a_video_are_not_clipped(tmp_path):
    planes = np.random.default_rng(0).uniform(-5, 5, (3, 3, 6, 8)).astype(np.float32)
    reading = ("-f", "rawvideo", "-pix_fmt", "gbrpf32le", "-s", "8x6", "-i", "-")
    ffmpeg(*reading, "-c:v", "exr", tmp_path / "a.mov", stdin=planes.tobytes())
    frames = decoded(tmp_path / "a.mov", frames="1:")
    assert np.array_equal([components for _, components in frames], planes[1:, [2, 0, 1]])
    assert frames[0][0].tags.transfer == 8


@pytest.mark.parametrize(
    ("codec", "format", "stored", "straight"),
    [
        ("qtrle", "argb", [85, 50, 20, 0] * 64, [150, 60, 0, 85]),
        ("ffv1", "yuva420p", [66] * 64 + [108] * 16 + [138] * 16 + [85] * 64, [166, 68, 158, 85]),
    ],
)
def test_premultiplied_alpha_in_quicktime(tmp_path, codec, format, stored, straight):
    reading = ("-f", "rawvideo", "-pix_fmt", format, "-s", "8x8", "-i", "-")
    ffmpeg(*reading, "-c:v", codec, path := tmp_path / "a.mov", stdin=bytes(stored))
    data = path.read_bytes()
    path.write_bytes(replaced(data, data.index(b"vmhd") + 8, b"\1\2"))
    assert [np.unique(samples).item() for samples in decoded(path)[0][1]] == straight
