"""Tests that each type of image file gives the colour description that wins by its standard."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuconv
from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import COLOUR_SPACES, PRIMARIES
from tests.sources.described import (
    GREY_PROFILE,
    HDR,
    P3,
    P3_NUMBERS,
    RGB_PROFILE,
    box,
    decoded,
    samples_of,
    space_of,
)
from tests.sources.stills.test_damage import FRAMES, animation, replaced, saved
from tests.support.ffmpeg import ffmpeg

UNTAGGED, LINEAR, PROFILED = ColourTags(), ColourTags(transfer=8), ColourTags(icc_profile=RGB_PROFILE)
LINEAR_P3 = ColourTags(chromaticities=P3, gamma=1.0)


@pytest.fixture
def file(tmp_path):
    def write(data):
        (tmp_path / "picture").write_bytes(data)
        return tmp_path / "picture"

    return write


def with_chunks(png, *chunks):
    added = b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    return png[:33] + added + png[33:]


ICCP, GREY_ICCP = (b"iCCPname\0\0" + zlib.compress(profile) for profile in (RGB_PROFILE, GREY_PROFILE))
GAMA = b"gAMA" + (100_000).to_bytes(4)
CHRM = b"cHRM" + struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
CLLI = b"cLLI" + struct.pack(">II", 6_000_000, 2_000_000)
MDCV = b"mDCV" + struct.pack(">8H2I", 34000, 16000, 13250, 34500, 7500, 3000, 15635, 16450, 40_000_000, 50)
PNG_CASES = {
    "nothing": ([], UNTAGGED),
    "codes first": ([GAMA, ICCP, b"cICP\x0c\x0d\0\1"], ColourTags(primaries=12, transfer=13)),
    "narrow range": ([b"cICP\1\x0d\0\0"], ColourTags(range="limited", primaries=1, transfer=13)),
    "hdr": ([b"cICP\x09\x10\0\1", CLLI, MDCV], ColourTags(primaries=9, transfer=16, hdr=HDR)),
    "log": ([b"cICP\1\x09\0\1", GAMA], ColourTags(primaries=1, transfer=9)),
    "unspecified codes": ([b"cICP\2\2\0\1", ICCP], PROFILED),
    "codes with a matrix": ([b"cICP\x0c\x0d\1\0", GAMA], ColourTags(gamma=1.0)),
    "profile second": ([GAMA, CHRM, b"sRGB\0", ICCP], PROFILED),
    "profile for grey": ([GREY_ICCP, GAMA], ColourTags(gamma=1.0)),
    "sRGB third": ([GAMA, CHRM, b"sRGB\0"], ColourTags(chromaticities=PRIMARIES[1])),
    "gamma last": ([GAMA, CHRM], LINEAR_P3),
    "zeros": ([b"gAMA" + bytes(4), b"cHRM" + bytes(32)], UNTAGGED),
    "absurd gamma": ([b"gAMA\0\0\0\1"], UNTAGGED),
}


@pytest.mark.parametrize("original", [saved("PNG"), animation("PNG")], ids=["still", "animated"])
@pytest.mark.parametrize("case", PNG_CASES)
def test_the_chunks_of_a_png(file, original, case):
    chunks, expected = PNG_CASES[case]
    path = file(with_chunks(original, *chunks))
    assert space_of(path) == expected
    assert np.array_equal(samples_of(path), imagecodecs.png_decode(original))


def test_the_gammas_of_the_png_suite(media):
    paths = sorted((media / "pngsuite").glob("g??n*.png"))
    assert len(paths) == 18
    for path in paths:
        with Image.open(path) as image:
            assert space_of(path).gamma == pytest.approx(1 / image.info["gamma"])


@pytest.mark.parametrize(("mode", "profile"), [("RGB", RGB_PROFILE), ("L", GREY_PROFILE)], ids=["rgb", "grey"])
@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "animated PNG", "animated WEBP", "animated AVIF"]
)
def test_a_profile(file, kind, mode, profile):
    first, *others = (frame.convert(mode) for frame in FRAMES)
    frames = {"save_all": True, "append_images": others} if " " in kind else {}
    path = file(saved(kind.split()[-1], mode, first, icc_profile=profile, **frames))
    assert space_of(path) == ColourTags(icc_profile=profile)
    assert decoded(path)[0][0].format.model == ("gray" if mode == "L" else "rgb")


@pytest.mark.parametrize(
    ("mode", "profile", "is_kept"),
    [
        ("LA", GREY_PROFILE, True),
        ("RGBA", GREY_PROFILE, False),
        ("LA", RGB_PROFILE, False),
        ("CMYK", RGB_PROFILE, False),
    ],
    ids=["grey with alpha", "grey profile on colours", "colour profile on grey", "converted"],
)
def test_a_profile_must_suit_the_picture(file, mode, profile, is_kept):
    path = file(saved("TIFF", mode, icc_profile=profile))
    assert space_of(path).icc_profile == (profile if is_kept else None)


def test_a_profile_that_holds_the_codes_of_hdr(file):
    profile = RGB_PROFILE[:128] + struct.pack(">I4sII", 1, b"cicp", 144, 12) + b"cicp\0\0\0\0\x09\x10\0\1"
    assert space_of(file(saved(icc_profile=profile))) == ColourTags(primaries=9, transfer=16)


def test_adobe_rgb_in_exif_and_a_stream_of_jpegs(file):
    def photo(index, **settings):
        exif = Image.Exif()
        exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: index}}
        return saved(exif=exif.tobytes(), **settings)

    adobe_rgb = ColourTags(chromaticities=COLOUR_SPACES["adobe-rgb"].primaries, gamma=563 / 256)
    assert space_of(file(photo("R03"))) == space_of(file(2 * photo("R03"))) == adobe_rgb
    assert space_of(file(photo("R98"))) == UNTAGGED
    assert space_of(file(photo("R03", icc_profile=RGB_PROFILE))) == PROFILED
    assert space_of(file(2 * saved(icc_profile=RGB_PROFILE))) == PROFILED


def test_each_page_of_a_tiff_has_its_own_description(tmp_path):
    def fractions(tag, numbers):
        return tag, "2I", len(numbers), [part for number in numbers for part in (round(number * 10**4), 10**4)]

    colours, p3 = np.zeros((2, 2, 3), np.uint8), [fractions(319, P3_NUMBERS[:6]), fractions(318, P3_NUMBERS[6:])]
    curve = 301, "H", 256, np.uint16(np.rint(np.linspace(0, 1, 256) ** 1.8 * 65535))
    pages = [
        (colours, {"iccprofile": RGB_PROFILE, "extratags": p3}, PROFILED),
        (colours, {}, UNTAGGED),
        (colours, {"extratags": [*p3, curve]}, ColourTags(chromaticities=P3, gamma=1.8)),
        (colours, {"extratags": [fractions(532, [16, 235] * 3)]}, ColourTags(range="limited")),
        (colours, {"extratags": [(319, "s", 0, "text"), (301, "H", 1, 7)]}, UNTAGGED),
        (np.float32(colours), {}, LINEAR),
        (np.float16(colours), {"extratags": p3}, LINEAR_P3),
        (np.float32(colours), {"iccprofile": RGB_PROFILE}, PROFILED),
        (np.float32(colours[..., 0]), {}, UNTAGGED),
    ]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for samples, settings, _ in pages:
            writer.write(samples, photometric="rgb" if samples.ndim == 3 else "minisblack", **settings)
    assert [frame_format.tags for frame_format, _ in decoded(tmp_path / "a.tif")] == [tags for *_, tags in pages]


def test_premultiplied_floats_in_a_tiff_are_not_clipped(tmp_path):
    stored = np.float16([[[60_000, -1, 0.25, 0.5], [3, 2, 1, 0]]])
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    assert samples_of(tmp_path / "a.tif").tolist() == [[[120_000, -2, 0.5, 0.5], [3, 2, 1, 0]]]


def test_a_gif_with_a_profile(file, tmp_path):
    blocks = (RGB_PROFILE[at : at + 255] for at in range(0, len(RGB_PROFILE), 255))
    extension = b"!\xff\x0bICCRGBG1012" + b"".join(bytes([len(block)]) + block for block in blocks) + b"\0"
    for gif in (saved("GIF", "L"), animation("GIF", duration=50)):
        start = 13 + 3 * 2 ** (gif[10] % 8 + 1)
        path = file(b"GIF89a" + gif[6:start] + b"!\xfe\2hi\0" + extension + gif[start:]).rename(tmp_path / "a.gif")
        assert space_of(path) == space_of(tmp_path) == PROFILED


@pytest.mark.parametrize(
    ("kind", "gamma", "expected"),
    [(b"DEBM", 0, PROFILED), (bytes(4), 1, LINEAR_P3), (bytes(4), 0, UNTAGGED), (b"BGRs", 1, UNTAGGED)],
    ids=["profile", "calibrated", "calibrated by accident", "sRGB"],
)
def test_the_header_of_a_bmp(file, kind, gamma, expected):
    end_points = [round(number * 10**9) for x, y in P3[:3] for number in (x, y, 1 - x - y)]
    header = struct.pack("<IiiHH40x4s9i3I4x2I4x", 124, 1, 1, 1, 24, kind, *end_points, *[gamma << 16] * 3, 128, 10**4)
    path = file(b"BM" + struct.pack("<I4xI", 0, 138) + header + b"\1\2\3\0" + RGB_PROFILE)
    assert space_of(path) == expected and samples_of(path).tolist() == [[[3, 2, 1]]]


def test_a_jpeg_2000_with_a_profile(file):
    original = saved("JPEG2000")
    start, old = original.index(b"jp2h") - 4, box(b"colr", b"\1\0\0\0\0\0\x10")
    end = start + int.from_bytes(original[start : start + 4])
    header = box(b"jp2h", original[start + 8 : end].replace(old, box(b"colr", b"\2\0\0" + RGB_PROFILE)))
    assert space_of(file(original)) == UNTAGGED
    assert space_of(file(original[:start] + header + original[end:])) == PROFILED


def exr(channels, dtype, attributes=b""):
    """Return an uncompressed file of one row. `channels` has the samples under each channel's name."""

    def attribute(name, kind, value):
        return name + b"\0" + kind + b"\0" + struct.pack("<I", len(value)) + value

    names, window = sorted(channels), struct.pack("<4i", 0, 0, len(next(iter(channels.values()))) - 1, 0)
    rows = (name.encode() + struct.pack("<xI4x2I", np.dtype(dtype).itemsize // 2, 1, 1) for name in names)
    header = b"\x76\x2f\x31\x01\2\0\0\0" + attribute(b"channels", b"chlist", b"".join(rows) + b"\0")
    if attributes:
        header += attribute(b"chromaticities", b"chromaticities", attributes)
    header += attribute(b"compression", b"compression", b"\0") + attribute(b"lineOrder", b"lineOrder", b"\0")
    header += attribute(b"dataWindow", b"box2i", window) + attribute(b"displayWindow", b"box2i", window) + b"\0"
    pixels = np.array([channels[name] for name in names], dtype).tobytes()
    return header + struct.pack("<Q2I", len(header) + 8, 0, len(pixels)) + pixels


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ({"R": [4, 0], "G": [-1, 2**-12], "B": [0.5, 900]}, [[4, -1, 0.5], [0, 2**-12, 900]]),
        ({"R": [4, 1], "G": [-1, 2], "B": [0.5, 3], "A": [0.5, 0]}, [[8, -2, 1, 0.5], [1, 2, 3, 0]]),
        ({"Y": [7, -3]}, [[7], [-3]]),
        ({"Y": [7, 1], "A": [0.25, 1]}, [[28, 28, 28, 0.25], [1, 1, 1, 1]]),
    ],
    ids=["rgb", "rgba", "grey", "grey with alpha"],
)
def test_an_exr_is_unclipped_linear_light_with_straight_alpha(file, dtype, channels, expected):
    path = file(exr(channels, dtype))
    assert samples_of(path).tolist() == [expected] and space_of(path) == LINEAR
    assert space_of(file(exr(channels, dtype, struct.pack("<8f", *P3_NUMBERS)))) == LINEAR_P3


@pytest.mark.parametrize(("suffix", "channels"), [("hdr", 3), ("pfm", 3), ("pfm", 1)])
def test_radiance_and_pfm_are_unclipped_linear_light(tmp_path, suffix, channels):
    path, light = tmp_path / f"a.{suffix}", np.float32(np.arange(2 * 9 * channels).reshape(2, 9, channels) / 2)
    cv2.imwrite(path, light[..., ::-1])
    assert np.array_equal(samples_of(path), light) and space_of(path) == LINEAR
    if suffix == "hdr":
        line = f"PRIMARIES= {' '.join(map(str, P3_NUMBERS))}\nFORMAT".encode()
        path.write_bytes(path.read_bytes().replace(b"FORMAT", line))
        assert space_of(path) == LINEAR_P3


def test_the_curves_of_dpx_and_cineon(file):
    dpx = ffmpeg("-i", "-", "-pix_fmt", "gbrp10le", "-c:v", "dpx", "-f", "image2pipe", "-", stdin=saved("PNG"))
    for code, name in {0: None, 1: "printing density", 2: None, 3: "logarithmic", 4: None}.items():
        assert space_of(file(replaced(dpx, 801, bytes([code])))) == ColourTags(unusable_transfer=name)
    with pytest.raises(gpuconv.InputError, match="Cineon file of printing density"):
        decoded(file(b"\x80\x2a\x5f\xd7" + bytes(2048)))


@pytest.mark.parametrize(("code", "red"), [(b"DXT3", 66), (b"DXT2", 198)])
def test_premultiplied_alpha_in_a_dds(file, code, red):
    header = struct.pack("<4s4I56x2I4s40x", b"DDS ", 124, 0x1007, 4, 4, 32, 4, code)
    block = b"\x55" * 8 + struct.pack("<2H4x", 8 << 11, 8 << 11)  # a third of full alpha, and a red of 8 in 31
    assert samples_of(file(header + block))[0, 0].tolist() == [red, 0, 0, 85]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("p3_codes.heic", ColourTags(primaries=12, transfer=13)),
        ("pq_with_profile.heic", ColourTags(primaries=9, transfer=16)),
        ("narrow_range.png", ColourTags(range="limited", primaries=1, transfer=13)),
        ("gamma_1.png", ColourTags(gamma=1.0)),
        ("linear.exr", LINEAR),
    ],
)
def test_the_shared_examples(media, name, expected):
    assert space_of(media.parent / "faults" / name) == expected


def test_the_samples_of_the_shared_examples(media):
    faults = media.parent / "faults"
    assert samples_of(faults / "premultiplied.exr")[0, ::32].tolist() == [[1, 1, 1, 0.5], [4, 4, 4, 1]]
    assert np.abs(samples_of(faults / "limited_range.avif")[16, 144] - np.array([40, 90, 200])).max() <= 1
    assert space_of(faults / "grey_linear_profile.jpg").icc_profile[16:20] == b"GRAY"
