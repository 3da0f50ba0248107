"""Tests that the crop in an MP4 or Matroska container is applied exactly."""

import struct

import numpy as np
import pytest

import gpuconv
from tests.support.ffmpeg import ffmpeg


def with_clean_aperture(path, left, right, top, bottom):
    """Return a copy in which a `clap` box replaces the last two boxes of the sample description."""
    data = path.read_bytes()
    start = data.index(b"pasp") - 4
    assert data[start + 20 : start + 24] == b"btrt"
    values = (64 - left - right, 1, 48 - top - bottom, 1, left - right, 2, top - bottom, 2)
    clap = struct.pack(">I4s8i", 40, b"clap", *values)
    grown = bytearray(data[:start] + clap + data[start + 36 :])
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(kind, data.index(b"moov")) - 4
        struct.pack_into(">I", grown, at, int.from_bytes(data[at : at + 4]) + 4)
    (cropped := path.with_stem("cropped")).write_bytes(grown)
    return cropped


def with_pixel_crop(path, left, right, top, bottom):
    """Return a copy in which Matroska's four crop elements replace a title of the same length."""
    data = path.read_bytes()
    title = b"\x53\x6e\x8d" + b"x" * 13
    at = data.index(b"\xb0\x81\x40\xba\x81\x30")  # The width and the height start the Video element.
    size = bytearray(data[at - 1 : at])
    size[0] += 16
    crop = b"".join(
        bytes([0x54, id, 0x81, n]) for id, n in zip(b"\xcc\xdd\xbb\xaa", (left, right, top, bottom), strict=True)
    )
    (cropped := path.with_stem("cropped")).write_bytes((data[: at - 1] + size + crop + data[at:]).replace(title, b""))
    return cropped


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    source = ("-f", "rawvideo", "-s", "64x48", "-i", "-")
    coding = ("-qp", 0, "-vf", "setsar=1")
    matroska = ("-write_crc32", 0, "-metadata:s", "title=" + "x" * 13, folder / "a.mkv")
    planes = np.random.default_rng(0).integers(90, 160, 2 * 64 * 72, np.uint8).tobytes()
    ffmpeg(*source, *coding, folder / "a.mp4", *coding, *matroska, stdin=planes)
    return folder


@pytest.mark.parametrize(("name", "cropping"), [("a.mp4", with_clean_aperture), ("a.mkv", with_pixel_crop)])
@pytest.mark.parametrize("crop", [(3, 5, 1, 7), (3, 4, 2, 2), (2, 3, 5, 0), (2, 1, 4, 3)], ids=str)
def test_a_crop_is_exact(noise, name, cropping, crop):
    left, right, top, bottom = crop
    cropped = cropping(noise / name, *crop)
    expected = next(gpuconv.read(noise / name)).data[top : 48 - bottom, left : 64 - right]
    actual = next(gpuconv.read(cropped)).data
    # At the very edge, the whole picture takes some of its chroma from outside the crop.
    assert actual.shape == expected.shape and np.array_equal(actual[1:-1, 1:-1], expected[1:-1, 1:-1])
    assert gpuconv.probe(cropped).stored_size == [64 - left - right, 48 - top - bottom]


@pytest.mark.parametrize(
    "options",
    [{"resize": "40x"}, {"rotate": 90, "format": "i420"}, {"format": "i420"}, {"warp": "1,0,2,0,1,1"}],
    ids=str,
)
def test_an_odd_crop_is_planned_as_the_same_crop_option_is(noise, options):
    cropped = with_clean_aperture(noise / "a.mp4", 3, 5, 1, 7)
    assert gpuconv.verify(cropped, **options).passed
    if options == {"format": "i420"}:
        actual, expected = (
            next(gpuconv.read(clip, **options, **more)).data.ravel()
            for clip, more in ((cropped, {}), (noise / "a.mp4", {"crop": "56x40+3+1"}))
        )
        assert np.array_equal(actual[: 56 * 40], expected[: 56 * 40])
        assert np.array_equal(*(frame[56 * 40 :].reshape(2, 20, 28)[:, 1:-1, 1:-1] for frame in (actual, expected)))
