"""Tests reading and writing image files: their pixels, orientation, EXIF and colour profiles."""

import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin, PngImagePlugin

import gpuconv
from gpuconv.sinks.files import ImageSink
from gpuconv.sources.stills.jpeg import JpegReader
from tests.support import SAMPLES, elements
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import manifest, names, pixels

RGBA = elements(np.random.default_rng(0), (14, 23, 4), "uint8")


def only_frame(path, **options):
    (frame,) = gpuconv.read(path, **options)
    return frame.data


@pytest.mark.parametrize(
    ("mode", "written"), [("RGB", "RGB"), ("RGBA", "RGBA"), ("L", "L"), ("1", "L"), ("LA", "RGBA"), ("P", "P")]
)
def test_a_png_keeps_what_it_has_even_hidden_colours(tmp_path, mode, written):
    original = Image.fromarray(RGBA & np.uint8([255, 255, 255, 0x81])).convert(mode)
    original.save(tmp_path / "a.jpg", "PNG")  # The content decides the type, not the extension.
    gpuconv.convert(tmp_path / "a.jpg", tmp_path / "b.png")
    assert np.array_equal(pixels(tmp_path / "b.png"), original.convert(written))
    assert only_frame(tmp_path / "a.jpg").shape == (14, 23, 3)


@pytest.mark.parametrize(("format", "channels"), [("gray16", 1), ("rgb48", 3), ("rgba64", 4)])
@pytest.mark.parametrize("png", ["fast", "small"])
def test_sixteen_bits_go_out_and_come_in(tmp_path, format, channels, png):
    deep = elements(np.random.default_rng(0), (1, 5, 7, channels), "uint16")
    np.save(tmp_path / "deep.npy", deep)
    gpuconv.convert(tmp_path / "deep.npy", tmp_path / "a.png", format=format, png=png)
    gpuconv.convert(tmp_path / "a.png", tmp_path / "b.png")
    assert ffmpeg("-i", tmp_path / "b.png", "-pix_fmt", f"{format}le", "-f", "rawvideo", "-") == deep.tobytes()
    assert "keeps them in a PNG" in gpuconv.convert(tmp_path / "a.png", tmp_path / "a.jpg").notes[0]


@pytest.mark.parametrize("name", ["bars_256x144.nv12", "gradients_255x143.i420", "motion.mp4"])
def test_a_small_png_is_smaller_and_the_same(tmp_path, name):
    sizes = [
        gpuconv.convert(SAMPLES / name, tmp_path / f"{png}.png", frame=0, png=png).bytes for png in ("fast", "small")
    ]
    assert sizes[1] < 0.9 * sizes[0] and np.array_equal(pixels(tmp_path / "fast.png"), pixels(tmp_path / "small.png"))


def test_the_png_suite_is_exact(media, capfd):
    paths = sorted((media / "pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        expected = cv2.imread(path, cv2.IMREAD_UNCHANGED)
        expected = np.atleast_3d(expected)[..., [0, 0, 0] if expected.ndim == 2 else [2, 1, 0, 3][: expected.shape[2]]]
        capfd.readouterr()
        actual = only_frame(path, format="rgba64" if path.stem.endswith("16") else "rgba", as_stored=True)
        assert np.array_equal(actual[..., : expected.shape[2]], expected) and capfd.readouterr() == ("", ""), path.name
        if expected.shape[2] == 3:  # OpenCV ignores the transparent level of a grey picture.
            assert (actual[..., 3].min() == 0) == path.stem.startswith("tb"), path.name


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_grey_pngs_transparent_level(tmp_path, bits):
    levels = bytes([1 << 8 - bits | 2 << 8 - 2 * bits]) if bits < 8 else b"\1\2"
    header = (2).to_bytes(4) + (1).to_bytes(4) + bytes([bits, 0, 0, 0, 0])
    chunks = [b"IHDR" + header, b"tRNS\0\2", b"IDAT" + zlib.compress(b"\0" + levels), b"IEND"]
    body = b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    assert only_frame(tmp_path / "a.png", format="rgba")[0, :, 3].tolist() == [255, 0]


def test_a_decoded_picture_lies_over_the_fill_and_a_raw_one_just_loses_its_alpha(tmp_path):
    Image.fromarray(RGBA).save(tmp_path / "a.png")
    RGBA.tofile(tmp_path / "a_23x14.rgba")
    alpha = RGBA[..., 3:] / 255
    expected = RGBA[..., :3] * alpha + np.array([255, 128, 0]) * (1 - alpha)
    assert np.abs(only_frame(tmp_path / "a.png", fill="#ff8000") - expected).max() <= 0.52
    assert np.array_equal(only_frame(tmp_path / "a_23x14.rgba"), RGBA[..., :3])


def test_a_transparent_colour_does_not_bleed_into_a_resize(tmp_path):
    Image.fromarray(np.uint8([[[255, 0, 0, 255], [0, 255, 0, 0]]])).save(tmp_path / "a.png")
    assert only_frame(tmp_path / "a.png", resize="1x1", format="rgba").tolist() == [[[255, 0, 0, 128]]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(tmp_path, orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    mode = "L" if kind == "AVIF" else "RGB"  # Pillow's AVIF colours are inexact.
    Image.fromarray(RGBA).convert(mode).save(tmp_path / "a", kind, exif=exif)
    with Image.open(tmp_path / "a") as image:
        upright = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    assert np.array_equal(only_frame(tmp_path / "a"), upright)
    assert only_frame(tmp_path / "a", as_stored=True).shape == (14, 23, 3)
    gpuconv.convert(tmp_path / "a", tmp_path / "b.jpg")
    with Image.open(tmp_path / "b.jpg") as image:
        assert image.size == upright.shape[1::-1] and not image.getexif()


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("name", ["b.jpg", "b.png"])
@pytest.mark.parametrize(("as_stored", "orientation", "width"), [(False, 1, 14), (True, 6, 23)])
def test_exif_is_kept_on_request_and_stays_true(tmp_path, kind, name, as_stored, orientation, width):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker", 0x8769: {0xA002: 23, 0x9003: "2020:01:02 03:04:05"}, 0x8825: {1: "N"}})
    Image.fromarray(RGBA[..., :3]).save(tmp_path / "a", kind, exif=exif.tobytes())
    gpuconv.convert(tmp_path / "a", tmp_path / name, keep_exif=True, as_stored=as_stored)
    with Image.open(tmp_path / name) as image:
        kept = image.getexif()
        assert (kept[0x0112], kept[0x010F], kept.get_ifd(0x8825)[1], 273 in kept) == (orientation, "Maker", "N", False)
        assert kept.get_ifd(0x8769) == {0xA002: width, 0x9003: "2020:01:02 03:04:05"}


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("BMP", "RGB"),
        ("BMP", "P"),
        ("BMP", "1"),
        ("GIF", "P"),
        ("WEBP", "RGBA"),
        ("AVIF", "L"),
        ("JPEG", "L"),
        ("JPEG", "CMYK"),
        *(("TIFF", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr")),
    ],
)
def test_each_kind_is_read_as_pillow_shows_it(tmp_path, kind, mode):
    Image.fromarray(RGBA).convert(mode if mode != "P" else "RGB").convert(mode).save(
        tmp_path / "a.mp4", kind, compression="tiff_lzw"
    )
    with Image.open(tmp_path / "a.mp4") as image:
        assert np.array_equal(only_frame(tmp_path / "a.mp4", format="rgba"), image.convert("RGBA"))


DEEP = elements(np.random.default_rng(0), (32, 48, 4), "uint16")


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"tile": (16, 16), "compression": "zlib"},
        {"compression": "lzw", "predictor": True},
        {"planarconfig": "separate"},
        {"bigtiff": True},
    ],
    ids=str,
)
def test_a_deep_tiff_is_exact(tmp_path, layout):
    samples = DEEP.transpose(2, 0, 1) if "planarconfig" in layout else DEEP
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=["unassalpha"], **layout)
    assert np.array_equal(only_frame(tmp_path / "a.tif", format="rgba64"), DEEP)


@pytest.mark.parametrize(
    ("samples", "tags", "expected"),
    [
        (np.uint16([[0, 65535]]), {"photometric": "miniswhite"}, [[255] * 4, [0, 0, 0, 255]]),
        (np.uint16([[0, 4095]]), {"bitspersample": 12}, [[0, 0, 0, 255], [255] * 4]),
        (np.float32([[0.2, 1.5]]), {}, [[51, 51, 51, 255], [255] * 4]),
        (np.uint8([[[51, 0, 10, 51]]]), {"photometric": "rgb", "extrasamples": ["assocalpha"]}, [[255, 0, 50, 51]]),
        (np.uint8([[[1, 2, 3, 4]]]), {"photometric": "rgb", "extrasamples": ["unspecified"]}, [[1, 2, 3, 255]]),
    ],
)
def test_what_a_tiffs_samples_mean(tmp_path, samples, tags, expected):
    tifffile.imwrite(tmp_path / "a.tif", samples, **tags)
    assert only_frame(tmp_path / "a.tif", format="rgba")[0].tolist() == expected


def test_a_tiffs_pages_are_frames_and_its_previews_are_not(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for value, side, reduced in ((1, 8, 0), (2, 2, 1), (3, 6, 0)):
            writer.write(np.full((side, side), value, np.uint8), subfiletype=reduced)
    assert [(frame.data.max(), len(frame.data)) for frame in gpuconv.read(tmp_path / "a.tif")] == [(1, 8), (3, 6)]


def test_a_png_with_megabytes_of_text(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "history " * 300_000, zip=True)
    Image.fromarray(RGBA).save(tmp_path / "a.png", pnginfo=text)
    assert np.array_equal(only_frame(tmp_path / "a.png", format="rgba"), RGBA)


def test_pillows_own_limit_does_not_apply(tmp_path, monkeypatch):
    Image.new("P", (20, 20)).save(tmp_path / "a.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert only_frame(tmp_path / "a.tif").shape == (20, 20, 3)


def test_a_tiff_whose_pages_loop_ends(tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "a.tif")
    data = bytearray((tmp_path / "a.tif").read_bytes())
    link = 10 + 12 * data[8]
    data[link : link + 4] = data[4:8]
    (tmp_path / "a.tif").write_bytes(data)
    assert gpuconv.probe(tmp_path / "a.tif").frames == 1


def test_deep_avif_and_heic_keep_their_bits_and_their_curve(tmp_path):
    ten = np.ascontiguousarray(DEEP[..., :3] >> 6)
    (tmp_path / "a.avif").write_bytes(
        imagecodecs.avif_encode(ten, bitspersample=10, level=100, primaries=9, transfer=16)
    )
    pillow_heif.from_bytes("RGB;16", (48, 32), (ten << 6).tobytes()).save(
        tmp_path / "a.heic",
        quality=-1,
        chroma=444,
        matrix_coefficients=0,
        color_primaries=9,
        transfer_characteristics=16,
    )
    for path in (tmp_path / "a.avif", tmp_path / "a.heic"):
        assert np.abs(only_frame(path, format="rgb48", tonemap="off") - ten / 1023 * 65535).max() <= 1
        assert gpuconv.probe(path).transfer == {"value": "pq", "from": "tag"}


def test_a_tiled_heic_is_whole_and_upright(tmp_path):
    smooth = np.dstack(np.meshgrid(np.arange(192), np.arange(128), [99], indexing="xy")).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_bytes("RGB", (192, 128), smooth.tobytes()).save(
        tmp_path / "a.heic", tile_size=64, exif=exif.tobytes()
    )
    assert b"grid" in (tmp_path / "a.heic").read_bytes()
    gpuconv.convert(tmp_path / "a.heic", tmp_path / "a.png", keep_exif=True)
    assert np.abs(pixels(tmp_path / "a.png") - np.rot90(smooth, -1).astype(int)).mean() < 2
    with Image.open(tmp_path / "a.png") as image:
        assert image.getexif()[0x0112] == 1


@pytest.mark.parametrize("kind", ["WEBP", "AVIF", "PNG", "GIF"])
def test_an_animation_has_its_frames_and_their_times(tmp_path, kind):
    frames = [Image.new("RGB", (16, 16), (100 * n,) * 3) for n in range(3)]
    frames[0].save(tmp_path / "a", kind, save_all=True, append_images=frames[1:], duration=[40, 80, 120])
    results = [(frame.time, round(frame.data.mean() / 100)) for frame in gpuconv.read(tmp_path / "a", start=0.01)]
    assert results == [(0.04, 1), (0.12, 2)] and gpuconv.probe(tmp_path / "a").duration == 0.24


def test_a_photo_with_a_preview_after_it_is_one_frame(tmp_path):
    photo = Image.fromarray(RGBA[..., :3])
    photo.save(tmp_path / "pair.jpg", "MPO", save_all=True, append_images=[photo])
    with (tmp_path / "preview.jpg").open("wb") as file:
        photo.save(file, "JPEG")
        photo.resize((4, 4)).save(file, "JPEG")
    assert only_frame(tmp_path / "pair.jpg").shape == only_frame(tmp_path / "preview.jpg").shape == (14, 23, 3)


def test_an_srgb_profile_is_recognised_whatever_its_name(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = profile.replace("sRGB".encode("utf-16-be"), "Wide".encode("utf-16-be"))
    Image.fromarray(RGBA[..., :3]).save(tmp_path / "a.png", icc_profile=renamed)
    report = gpuconv.convert(tmp_path / "a.png", tmp_path / "a.npy")
    assert report.source["colorspace"] == {"value": "srgb", "from": "profile"} and not report.notes


@pytest.mark.parametrize("name", ["b.png", "b.jpg"])
def test_a_colour_profile_is_carried_over(tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGBA[..., :3]).save(tmp_path / "a.png", icc_profile=profile)
    gpuconv.convert(tmp_path / "a.png", tmp_path / name, resize="50%")
    with Image.open(tmp_path / name) as image:
        assert image.info["icc_profile"] == profile


def test_jpeg_quality_and_chroma(tmp_path):
    source, results = tmp_path / "rgb.png", []
    gpuconv.convert(SAMPLES / "gradients_255x143.i420", source)
    for quality in (None, 90, 89, 30):
        gpuconv.convert(source, tmp_path / "a.JPEG", quality=quality, overwrite=True)
        with Image.open(tmp_path / "a.JPEG") as image:
            error = np.abs(np.asarray(image, int) - only_frame(source)).mean()
            results.append((error, JpegImagePlugin.get_sampling(image)))
    assert [sampling for _, sampling in results] == [0, 0, 2, 2]
    assert results == sorted(results) and results[0][0] < 1


def test_an_escaped_space_is_no_pattern(tmp_path):
    gpuconv.convert(SAMPLES / "bars_256x144.nv12", tmp_path / "My%20dog.png")
    assert names(tmp_path) == ["My%20dog.png"]


def test_a_run_of_jpegs_has_its_manifest(tmp_path):
    gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "f_%02d.jpg", frames="3:5", format="gray", resize="3x1")
    assert [frame["file"] for frame in manifest(tmp_path, "f_")["frames"]] == ["f_03.jpg", "f_04.jpg"]
    assert pixels(tmp_path / "f_04.jpg").shape == (1, 3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"format": "rgba"}),
        ("a.png", {"format": "bgr"}),
        ("a.png", {"mean": 0.5}),
        ("a.jpg", {"resize": "65501x1"}),
    ],
)
def test_what_a_file_type_cannot_hold_is_refused(tmp_path, name, options):
    with pytest.raises(gpuconv.UsageError, match=r"PNG|JPEG"):
        gpuconv.convert(SAMPLES / "bars_256x144.nv12", tmp_path / name, **options)


def test_a_single_picture_has_its_decoding_and_writing_among_the_stages(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.thread_time", lambda: clock[0])

    def taking(seconds, work):
        return lambda *arguments: (clock.append(clock.pop() + seconds), work(*arguments))[1]

    monkeypatch.setattr(JpegReader, "decode", taking(1000, JpegReader.decode))
    monkeypatch.setattr(ImageSink, "finish", taking(2000, ImageSink.finish))
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    stages = gpuconv.convert(tmp_path / "a.jpg", tmp_path / "b.png").stages
    assert (stages["decode"] // 1000, stages["write"] // 1000) == (1, 2)
