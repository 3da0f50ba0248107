"""Tests that lost pixels in an image file are damage, and that any other flaw causes at most a warning."""

import io
import os
import random
import re
import struct
import warnings
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageChops, ImageFilter

import gpuconv
from gpuconv import ConversionWarning, InputError
from gpuconv.sources.jpeg.scans import scans_are_whole
from gpuconv.sources.jpeg.segments import frame_header, read_segments
from tests.support.ffmpeg import ffmpeg

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (93, 125, 3), np.uint8)).filter(ImageFilter.SMOOTH)
FRAMES = [ImageChops.offset(PHOTO, 0, 20 * number).rotate(7 * number) for number in range(4)]
JPEGS = {
    "baseline": {},
    "4:4:4": {"subsampling": 0, "quality": 95},
    "optimised": {"optimize": True},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 3},
    "progressive restarts": {"progressive": True, "restart_marker_rows": 1},
    "grey": {"mode": "L"},
    "CMYK": {"mode": "CMYK"},
    "multi-picture": {"kind": "MPO", "save_all": True, "append_images": [FRAMES[1].copy()]},
}


def saved(kind="JPEG", mode="RGB", image=PHOTO, **settings):
    file = io.BytesIO()
    (pillow_heif.from_pillow(image) if kind == "HEIF" else image.convert(mode)).save(file, format=kind, **settings)
    return file.getvalue()


def animation(kind, **settings):
    return saved(kind, save_all=True, append_images=[frame.copy() for frame in FRAMES[1:]], **settings)


def replaced(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def lengthened(data, at, change, order="big"):
    return replaced(data, at, (int.from_bytes(data[at : at + 4], order) + change).to_bytes(4, order))


@pytest.fixture
def read(tmp_path, capfd):
    """Return a function that decodes the bytes of a file. It checks that nothing is printed and no library warns."""

    def frames(data, name="a", **options):
        (tmp_path / name).write_bytes(data)
        capfd.readouterr()
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", ConversionWarning)
            result = np.array([frame.data for frame in gpuconv.read(tmp_path / name, format="rgba", **options)])
        assert capfd.readouterr() == ("", "")
        return result

    return frames


def assert_damaged(read, data, whole=None, rows=slice(8), name="a"):
    """Check that `data` is damaged. If `whole` is the intact file, --keep-going must give these rows of it."""
    with pytest.raises(InputError, match="damaged"):
        read(data, name)
    if whole:
        assert np.array_equal(read(data, name, keep_going=True)[0, rows], read(whole, name)[0, rows])


def last_scan(jpeg):
    """Return where the coded data of the first picture's last scan starts and ends."""
    end = jpeg.index(b"\xff\xd9")
    return jpeg.rindex(b"\xff\xda", 0, end) + 16, end


@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_that_has_lost_pixels(read, kind):
    whole = saved(**JPEGS[kind])
    start, end = last_scan(whole)
    middle = (start + end) // 2
    for data in (
        replaced(whole, middle, bytes(100)),
        replaced(whole, middle, bytes(end - middle)),
        replaced(whole, middle, bytes(len(whole) - middle)),
        whole[:middle] + whole[end:],
        whole[:middle] + whole[middle + 200 :],
        whole[:middle] + whole[middle - 200 :],
        whole[:middle],
    ):
        assert_damaged(read, data, whole)
        # libjpeg reports only its first warning, so stray bytes could hide the damage.
        assert_damaged(read, data.replace(b"\xff\xdb", b"stray\xff\xdb", 1))


@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_that_has_all_its_pixels(read, kind):
    whole = saved(**JPEGS[kind])
    expected, (_, end) = read(whole), last_scan(whole)
    assert np.array_equal(expected[0], Image.open(io.BytesIO(whole)).convert("RGBA"))
    for data in (
        whole[:end],
        whole[: end + 1],
        whole[:end] + bytes(500),
        whole + b"trailing \xff\xda text",
        *(whole[:end] + extra + whole[end:] for extra in (bytes(3), bytes(999), b"\xff" * 9, b"some stray text " * 9)),
        whole.replace(b"\xff\xda", b"\0\0\0\0\0\0\0\0\0\0\0\0\xff\xda"),
        re.sub(rb"\xff[\xd0-\xd7]", lambda match: bytes(40) + match[0], whole),
        whole.replace(b"JFIF\0\1", b"JFIF\0\7"),
    ):
        assert np.array_equal(read(data), expected)


def test_a_jpeg_with_odd_headers(read):
    whole = saved()
    flat = saved(image=Image.new("RGB", (640, 480), "teal"), optimize=True)
    assert bytes(500) in flat and np.ptp(read(flat), axis=(1, 2)).max() == 0
    assert np.array_equal(read(whole.replace(b"\x11\0\x3f\0", b"\x11\0\0\0")), read(whole))
    for icc in (b"\xff\xe2\0\x0eICC_PROFILE\0", b"\xff\xe2\0\x11ICC_PROFILE\0\1\2x"):
        assert np.array_equal(read(whole[:2] + icc + whole[2:]), read(whole))
    without_tables = whole[: whole.index(b"\xff\xc4")] + whole[whole.index(b"\xff\xda") : -2] + b"stray text" * 3
    assert np.array_equal(read(without_tables), read(whole))


def test_a_jpeg_with_subsampling_that_turbojpeg_lacks(read):
    """With its factors swapped, the 4:1:1 picture keeps its number of MCUs and of blocks in each."""
    whole = imagecodecs.jpeg8_encode(np.asarray(PHOTO.resize((96, 96))), subsampling="411")
    whole = whole.replace(b"\1\x41\0\2\x11\1\3\x11\1", b"\1\x14\0\2\x11\1\3\x11\1")
    assert np.array_equal(read(whole)[0], Image.open(io.BytesIO(whole)).convert("RGBA"))
    odd = saved(subsampling=0).replace(b"\1\x11\0\2\x11\1\3\x11\1", b"\1\x31\0\2\x11\1\3\x11\1")
    assert_damaged(read, odd)


def test_a_scan_of_no_coefficients(read):
    assert_damaged(read, saved(progressive=True).replace(b"\1\5\2", b"\6\5\2", 1))


def test_a_progressive_jpeg_without_its_last_scan(read):
    whole = saved(progressive=True)
    for end in (b"", b"\xff\xd9"):
        assert_damaged(read, whole[: whole.rindex(b"\xff\xc4")] + end)


@pytest.mark.parametrize("kind", JPEGS)
def test_the_check_of_scans_accepts_whole_ones_and_refuses_half_ones(kind):
    def is_whole(data):
        segments = read_segments(data)
        return scans_are_whole(frame_header(segments), segments)

    whole = saved(**JPEGS[kind])
    start, end = last_scan(whole)
    assert is_whole(whole) and not is_whole(whole[: (start + end) // 2] + whole[end:])


def test_the_check_of_scans_accepts_real_photos(media):
    for path in (media / "still").glob("*.jpg"):
        segments = read_segments(path.read_bytes())
        assert scans_are_whole(frame_header(segments), segments), path.name


def test_the_public_faults(read, media):
    faults = {path.name: path.read_bytes() for path in (media.parent / "faults").glob("*.*g")}
    assert_damaged(read, faults["half_a_scan.jpg"])
    ended = Image.open(io.BytesIO(faults["no_end_marker.jpg"] + b"\xff\xd9")).convert("RGBA")
    assert np.array_equal(read(faults["no_end_marker.jpg"])[0], ended)
    assert np.array_equal(
        read(faults["large_profile.png"])[0, ..., :3], imagecodecs.png_decode(faults["large_profile.png"])
    )


def chunk(kind, content):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def png_of(stream, depth=8):
    return saved("PNG")[:8] + chunk(b"IHDR", struct.pack(">II5B", 5, 20, depth, 2, 0, 0, 0)) + chunk(b"IDAT", stream)


@pytest.mark.parametrize("depth", [8, 16])
def test_a_png_that_has_lost_pixels(read, depth):
    rows = b"".join(b"\0" + random.Random(row).randbytes(15 * depth // 8) for row in range(20))
    stream, end = zlib.compress(rows, 0), chunk(b"IEND", b"")
    whole = png_of(stream, depth) + end
    for data in (
        png_of(zlib.compress(rows[: len(rows) // 2]), depth) + end,  # Every checksum is right.
        png_of(replaced(stream, len(stream) - 60, b"\x09" * 40), depth) + end,
        replaced(whole, len(whole) - 60, bytes(20)),
        whole[:-60],
    ):
        assert_damaged(read, data, whole)
    assert np.array_equal(read(png_of(zlib.compress(rows + bytes(99)), depth)), read(whole))


def test_a_png_with_a_corrupt_stream_or_palette(read):
    whole = saved("PNG", image=PHOTO.resize((400, 300)))
    assert_damaged(read, replaced(whole, len(whole) // 2, b"\xff" * 3000), whole)
    palette = saved("PNG", "P")
    assert_damaged(read, replaced(palette, palette.index(b"PLTE") + 9, b"abc"))


def test_a_png_that_has_all_its_pixels(read):
    whole = saved("PNG")
    extras = (
        chunk(b"pHYs", bytes(9))[:-1] + b"?",
        chunk(b"pHYs", b""),
        chunk(b"gAMA", b"\1"),
        lengthened(chunk(b"tEXt", b"Title\0text"), 0, 3),
        chunk(b"iCCP", b"name\0\0" + zlib.compress(bytes(3 * 2**20))),
        chunk(b"iCCP", b"name\0\1not deflate"),
        chunk(b"zTXt", b"XML:com.adobe.xmp\0\0" + zlib.compress(bytes(3 * 2**20))),
        chunk(b"eXIf", b"II*\0\xff\xff\xff\x7f"),
    )
    for data in (
        *(whole[:-cut] for cut in (1, 4, 12, 14, 16, 19)),
        whole + b"more bytes",
        replaced(whole, len(whole) - 4, b"crc?"),
        replaced(whole, len(whole) - 16, b"crc?"),  # This is IDAT's CRC. The pixels also have an Adler-32.
        *(whole[:at] + extra + whole[at:] for extra in extras for at in (33, -12)),
    ):
        assert np.array_equal(read(data)[0], PHOTO.convert("RGBA"))


def test_a_flaw_is_named_in_a_warning(tmp_path):
    (tmp_path / "a.png").write_bytes(saved("PNG", dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"))
    with pytest.warns(
        ConversionWarning, match=r"a.png has all its pixels, but its metadata has a wrong checksum \(pHYs"
    ):
        gpuconv.convert(tmp_path / "a.png", tmp_path / "b.png")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("at", [0, 4, 8, 14])
def test_broken_exif(read, tmp_path, kind, at):
    exif = Image.Exif()
    exif.update({0x010F: "A maker's long name", 0x8769: {0x9003: "2020:01:02 03:04:05"}})
    whole = saved(kind, exif=exif.tobytes())
    data = replaced(whole, whole.index(b"MM\0*") + at, b"\x7f\x7e\x7d\x7c")
    assert np.array_equal(read(data), read(whole))
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ConversionWarning)
        assert gpuconv.convert(tmp_path / "a", tmp_path / "b.jpg", keep_exif=True).frames == 1


@pytest.mark.parametrize(
    "whole",
    [
        saved("WEBP"),
        saved("WEBP", lossless=True),
        saved("WEBP", "RGBA", PHOTO.convert("RGBA").rotate(9)),
        animation("WEBP"),
    ],
    ids=["lossy", "lossless", "alpha", "animation"],
)
def test_webp(read, whole):
    expected = read(whole)
    assert np.array_equal(expected[0], Image.open(io.BytesIO(whole)).convert("RGBA"))
    last = whole.rindex(b"ANMF" if len(expected) > 1 else b"VP8")
    flawed = [lengthened(whole, 4, change, "little") for change in (-8, -1, 1, 8)]
    for data in (*flawed, lengthened(whole, last + 4, 8, "little"), whole + b"more bytes"):
        assert np.array_equal(read(data), expected)
    assert_damaged(read, whole[: len(whole) * 3 // 4], whole)


@pytest.mark.parametrize("kind", ["AVIF", "HEIF", "animation"])
def test_boxes_of_slightly_wrong_length(read, kind):
    whole = animation("AVIF") if kind == "animation" else saved(kind)
    at = whole.index(b"mdat") - 4
    for data in (lengthened(whole, at, 8), lengthened(whole, at, -3), whole + b"xy", whole + b"\0\0\1\0more bytes"):
        assert np.array_equal(read(data), read(whole))
    assert_damaged(read, whole[:-20])
    assert_damaged(read, lengthened(whole[:-20], at, -20))


@pytest.mark.parametrize("whole", [saved("AVIF"), animation("AVIF")], ids=["still", "animation"])
def test_an_avif_with_zeros(read, whole):
    assert_damaged(read, replaced(whole, len(whole) // 2, bytes(100)))
    assert np.array_equal(read(whole + bytes(100)), read(whole))


def test_a_profile_that_is_too_large_for_a_jpeg(tmp_path):
    PHOTO.save(tmp_path / "a.png", icc_profile=bytes(16) + b"RGB " + bytes(2**24))
    with pytest.warns(ConversionWarning, match="too large for a JPEG"):
        gpuconv.convert(tmp_path / "a.png", tmp_path / "a.jpg")


def test_a_heic_with_zeros_or_without_its_last_tile(read):
    whole = saved("HEIF", image=PHOTO.resize((192, 128)), tile_size=64)
    assert_damaged(read, replaced(whole, len(whole) - 200, bytes(100)), whole)
    assert_damaged(read, whole[:-100], whole)


def test_a_heic_of_several_pictures_says_so(tmp_path):
    (tmp_path / "a.heic").write_bytes(saved("HEIF"))
    pictures = pillow_heif.from_pillow(PHOTO)
    pictures.add_from_pillow(FRAMES[1])
    pictures.save(tmp_path / "a.heic")
    with pytest.warns(ConversionWarning, match="only its primary one"):
        assert len(list(gpuconv.read(tmp_path / "a.heic"))) == 1


@pytest.mark.parametrize("kind", ["WEBP", "AVIF", "TIFF"])
def test_a_cut_animation_or_stack_keeps_its_first_frames(read, kind):
    whole = animation(kind)
    cuts = [len(whole) - 10, whole.rindex(b"ANMF")] if kind == "WEBP" else [len(whole) - 10]
    if kind == "TIFF":
        cuts = [tifffile.TiffFile(io.BytesIO(whole)).pages[3].offset + more for more in (0, 20)]
    for cut in cuts:
        assert_damaged(read, whole[:cut])
        with pytest.raises(InputError, match="damaged"):
            read(whole[:cut], count=2)
        assert np.array_equal(read(whole[:cut], keep_going=True), read(whole)[:3])
        assert np.array_equal(read(whole[:cut], frames=2), read(whole)[:2])


@pytest.mark.parametrize(
    "whole",
    [saved("GIF"), animation("GIF"), animation("GIF", duration=50), animation("PNG")],
    ids=["GIF", "GIF87a", "GIF89a", "APNG"],
)
def test_an_animation_without_its_end_marker(read, whole):
    for data in (whole[: -1 if whole.startswith(b"GIF") else -12], whole + b"more bytes"):
        assert np.array_equal(read(data), read(whole))
    assert_damaged(read, whole[:-300])
    assert_damaged(read, replaced(whole, len(whole) - 2000, bytes(600)))


TIFFS = {
    "JPEG": {"compression": "jpeg"},
    "JPEG YCbCr": {"compression": "jpeg", "mode": "YCbCr"},
    "JPEG CMYK": {"compression": "jpeg", "mode": "CMYK"},
    "deflate": {"compression": "tiff_adobe_deflate"},
    "LZW palette": {"compression": "tiff_lzw", "mode": "P"},
    "fax runs": {"compression": "tiff_ccitt", "mode": "1"},
    "Group 3": {"compression": "group3", "mode": "1"},
    "Group 3 in 2D": {"compression": "group3", "mode": "1", "tiffinfo": {292: 5}},
    "Group 4": {"compression": "group4", "mode": "1"},
    "Group 4 reversed": {"compression": "group4", "mode": "1", "tiffinfo": {266: 2, 262: 0}},
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_with_a_damaged_strip(read, kind):
    whole = saved("TIFF", strip_size=500 if TIFFS[kind].get("mode") == "1" else 5000, **TIFFS[kind])
    assert np.array_equal(read(whole)[0], Image.open(io.BytesIO(whole)).convert("RGBA"))
    page = tifffile.TiffFile(io.BytesIO(whole)).pages[0]
    start, length, offsets = page.dataoffsets[1], page.databytecounts[1], page.tags["StripOffsets"]
    assert_damaged(read, replaced(whole, start + length // 2, bytes(length // 3)), whole)
    assert_damaged(read, replaced(whole, offsets.valueoffset + 4, bytes(4)), whole)
    assert_damaged(read, lengthened(whole, offsets.offset + 4, -1, "little"))


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "jpeg"])
def test_a_tiff_whose_last_strip_claims_too_much(read, compression):
    file = io.BytesIO()
    tifffile.imwrite(file, np.asarray(PHOTO), compression=compression)
    whole = file.getvalue()
    at = tifffile.TiffFile(io.BytesIO(whole)).pages[0].tags["StripByteCounts"].valueoffset
    assert np.array_equal(read(lengthened(whole, at, 8, "little")), read(whole))
    assert_damaged(read, whole[:-500], whole if compression in (None, "jpeg") else None)


def test_a_lossless_jpeg_in_a_tiff(read):
    file, grey = io.BytesIO(), PHOTO.convert("L")
    tifffile.imwrite(file, np.asarray(grey), compression="jpeg", compressionargs={"lossless": True})
    whole = file.getvalue()
    assert np.array_equal(read(whole)[0, ..., 0], grey)
    assert_damaged(read, whole[:-500], whole)


def test_bmp(read):
    whole = saved("BMP")
    for data in (lengthened(whole, 2, 8, "little"), whole + b"more", whole[:-1]):  # The last byte is padding.
        assert np.array_equal(read(data)[0], PHOTO.convert("RGBA"))
    assert_damaged(read, whole[:-500], whole, rows=slice(-8, None))


def test_a_run_length_bmp_may_end_before_its_last_pixel(read):
    palette = bytes([9, 9, 1, 0, 0, 0, 200, 0])
    head = b"BM" + struct.pack("<I4xIIiiHHIIiiII", 0, 62, 40, 4, 3, 1, 8, 1, 0, 0, 0, 2, 0) + palette
    assert read(head + b"\4\1\0\0\2\1\0\1")[0, ..., 0].tolist() == [[1] * 4, [200, 200, 1, 1], [200] * 4]
    assert_damaged(read, head + b"\4\1\0\0\2\1", head + b"\4\1\0\0\2\1\0\1")


@pytest.mark.parametrize("rle", [False, True])
def test_a_cut_tga(read, rle):
    whole = saved("TGA", rle=rle, orientation=1)
    assert np.array_equal(read(whole[:-26], "a.tga"), read(whole))
    assert_damaged(read, whole[:-500], whole, name="a.tga")


def stack(path, value, kind):
    frames = np.full((40, 64, 64), value, np.uint8)
    if kind == "npy":
        with open(path, "wb") as file:
            np.save(file, frames)
    else:
        first, *rest = (Image.fromarray(frame).convert(kind[0], dither=Image.Dither.NONE) for frame in frames)
        first.save(path, "TIFF", save_all=True, append_images=rest, compression=kind[1])


STACKS = ["npy", ("L", "raw"), ("1", "group4"), ("P", "tiff_lzw")]


@pytest.mark.parametrize("kind", STACKS, ids=str)
def test_a_file_that_is_replaced_gives_only_its_own_frames(tmp_path, kind):
    stack(tmp_path / "a", 255, kind)
    stack(tmp_path / "b", 0, kind)
    reader = gpuconv.read(tmp_path / "a")
    os.replace(tmp_path / "b", tmp_path / "a")
    assert [frame.data.min() for frame in reader] == [255] * 40


@pytest.mark.parametrize("kind", STACKS, ids=str)
@pytest.mark.parametrize("change", ["cut", "written again"])
def test_a_file_that_changes_in_place_is_damaged(tmp_path, kind, change):
    stack(tmp_path / "a", 255, kind)
    os.utime(tmp_path / "a", (0, 0))
    reader = gpuconv.read(tmp_path / "a")
    assert next(reader).data.min() == 255
    os.truncate(tmp_path / "a", 300) if change == "cut" else stack(tmp_path / "a", 0, kind)
    with pytest.raises(InputError, match="while it was being read"):
        for frame in reader:
            assert frame.data.min() == 255


@pytest.mark.parametrize("name", ["theirs.rgb", "theirs.npy"])
def test_a_file_that_shrinks_while_verify_reads_it(tmp_path, name):
    stack(tmp_path / "a", 255, "npy")
    gpuconv.convert(tmp_path / "a", tmp_path / name)
    with pytest.raises(InputError, match="while it was being read"):
        gpuconv.verify(tmp_path / "a", against=tmp_path / name, progress=lambda _: os.truncate(tmp_path / name, 200))


@pytest.mark.parametrize("extension", ["ppm", "pgm", "pam", "qoi", "exr", "jp2", "j2k", "dpx", "ras"])
def test_the_stills_that_ffmpeg_decodes(read, tmp_path, extension):
    PHOTO.save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", tmp_path / f"whole.{extension}")
    whole = (tmp_path / f"whole.{extension}").read_bytes()
    expected, end_marker = read(whole), {"qoi": 8, "jp2": 2, "j2k": 2}.get(extension)
    for data in (whole + b"\n", *([whole[:-end_marker]] if end_marker else [])):
        assert np.array_equal(read(data), expected)
    cut = whole[: len(whole) * 2 // 3]
    if extension in ("jp2", "j2k", "dpx"):
        with pytest.raises(InputError):
            read(cut)
    else:
        assert_damaged(read, cut, whole)


def test_run_length_data_with_a_piece_removed(read, tmp_path):
    PHOTO.save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", tmp_path / "a.qoi")
    qoi = (tmp_path / "a.qoi").read_bytes()
    assert_damaged(read, qoi[:2000] + qoi[2512:], qoi, rows=slice(1))
    header = struct.pack("<3B9x2H2B", 0, 0, 11, 8, 1, 8, 0x20)  # one row of 8 grey pixels
    assert read(header + b"\x03abcd\x84e", "a.tga")[0, 0, :, 0].tobytes() == b"abcdeeee"
    assert_damaged(read, header + b"\x03abcd\x84e\x81f", name="a.tga")


def test_a_pam_that_does_not_say_what_its_channels_are(read):
    with pytest.raises(InputError, match="no TUPLTYPE"):
        read(b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 3\nMAXVAL 255\nENDHDR\nabc")


@pytest.mark.parametrize("compression", ["zip16", "rle"])
def test_an_exr_that_lacks_its_last_bytes(read, tmp_path, compression):
    PHOTO.save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", "-compression", compression, tmp_path / "a.exr")
    assert_damaged(read, (tmp_path / "a.exr").read_bytes()[:-2])


def test_an_animated_png_with_flawed_metadata_or_without_its_last_frame(read):
    whole = animation("PNG")
    huge = chunk(b"iCCP", b"name\0\0" + zlib.compress(bytes(2 * 2**20), 0))
    extras = huge + chunk(b"eXIf", b"II*\0\xff\xff\xff\x7f") + chunk(b"zTXt", b"Title\0\0not deflate")
    extras += chunk(b"pHYs", bytes(9))[:-1] + b"?"
    expected, cut = read(whole), whole[: whole.rindex(b"fcTL") - 4]
    assert np.array_equal(read(whole[:33] + extras + whole[33:-12]), expected)
    assert_damaged(read, cut)
    assert_damaged(read, cut + bytes(len(whole) - len(cut)))
    assert np.array_equal(read(cut, frames=3), expected[:3])
    assert np.array_equal(read(cut, keep_going=True), expected[:3])


def test_a_damaged_picture_among_jpegs_back_to_back(read):
    whole, large = saved(), saved(quality=100, subsampling=0, comment=b"text" * 12_000)
    assert len(large) > 2**16 and len(read(whole + large + b"\0\0" + large + whole)) == 4
    assert np.array_equal(read((whole * 3)[:-2]), read(whole * 3))
    for damaged in (replaced(whole, 1500, bytes(100)), whole[:2000] + b"\xff\xd9"):
        with pytest.raises(InputError, match="damaged"):
            read(large + damaged + whole)
        assert len(read(large + damaged + whole, keep_going=True)) == 3


def test_a_twelve_bit_jpeg(read):
    whole = imagecodecs.jpeg8_encode(np.asarray(PHOTO.convert("L")).astype(np.uint16) * 16, bitspersample=12)
    assert np.array_equal(read(whole[:-2]), read(whole))
    for data in (whole[:3000], whole[:3000] + b"\xff\xd9", replaced(whole, 3000, bytes(100))):
        assert_damaged(read, data)
