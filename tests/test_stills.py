"""PNG and JPEG, in and out."""

import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin

import gpuconv
from tests.ffmpeg import ffmpeg
from tests.outputs import manifest, names, pixels
from tests.support import SAMPLES, elements

RGBA = elements(np.random.default_rng(0), (14, 23, 4), "uint8")


def only_frame(path, **options):
    (frame,) = gpuconv.read(path, **options)
    return frame.data


@pytest.mark.parametrize(
    ("mode", "written"), [("RGB", "RGB"), ("RGBA", "RGBA"), ("L", "L"), ("1", "L"), ("LA", "RGBA"), ("P", "RGBA")]
)
def test_a_png_keeps_what_it_has_even_hidden_colours(tmp_path, mode, written):
    given = Image.fromarray(RGBA & np.uint8([255, 255, 255, 0x81])).convert(mode)
    given.save(tmp_path / "a.jpg", "PNG")  # content decides
    gpuconv.convert(tmp_path / "a.jpg", tmp_path / "b.png")
    assert np.array_equal(pixels(tmp_path / "b.png"), given.convert(written))
    assert only_frame(tmp_path / "a.jpg").shape == (14, 23, 3)


def test_sixteen_bits_go_out_and_grey_ones_come_in(tmp_path):
    deep = elements(np.random.default_rng(0), (1, 5, 7, 4), "uint16")
    np.save(tmp_path / "deep.npy", deep)
    gpuconv.convert(tmp_path / "deep.npy", tmp_path / "deep.png", format="rgba64")
    assert ffmpeg("-i", tmp_path / "deep.png", "-pix_fmt", "rgba64le", "-f", "rawvideo", "-") == deep.tobytes()
    Image.fromarray(deep[0, ..., 0]).save(tmp_path / "grey.png")
    gpuconv.convert(tmp_path / "grey.png", tmp_path / "again.png")
    assert np.array_equal(pixels(tmp_path / "again.png"), deep[0, ..., 0])
    report = gpuconv.convert(tmp_path / "grey.png", tmp_path / "grey.jpg")
    assert "--format gray16 keeps them in a PNG" in report.notes[0]


def test_the_png_suite_is_read_as_ffmpeg_reads_it_or_refused_by_name(media):
    paths = sorted(media.rglob("bas[ni]*.png")) + sorted(media.rglob("t[bmp]*.png"))
    assert len(paths) > 10
    for path in paths:
        if path.stem.endswith("16") and not (path.stem.startswith("bas") and "0g" in path.stem):
            with pytest.raises(gpuconv.InputError, match="16-bit"):
                only_frame(path)
        elif not path.stem.endswith("16") and path.stem != "tbbn0g04":  # FFmpeg misses its transparent level
            theirs = ffmpeg("-i", path, "-pix_fmt", "rgba", "-f", "rawvideo", "-")
            assert only_frame(path, format="rgba").tobytes() == theirs, path.name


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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGBA[..., :3]).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
        assert np.array_equal(only_frame(tmp_path / "a.jpg", as_stored=True), image)
    assert np.array_equal(only_frame(tmp_path / "a.jpg", crop="5x4+1+2"), upright[2:6, 1:6])
    gpuconv.convert(tmp_path / "a.jpg", tmp_path / "b.jpg")
    with Image.open(tmp_path / "b.jpg") as image:
        assert image.size == upright.shape[1::-1] and not image.getexif()


@pytest.mark.parametrize("name", ["b.png", "b.jpg"])
def test_a_colour_profile_is_carried_over(tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGBA[..., :3]).save(tmp_path / "a.png", icc_profile=profile)
    gpuconv.convert(tmp_path / "a.png", tmp_path / name, resize="50%")
    with Image.open(tmp_path / name) as image:
        assert image.info["icc_profile"] == profile


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("kept", [30, 700])
def test_a_cut_still_is_refused(tmp_path, kind, kept):
    Image.fromarray(RGBA[..., :3]).save(tmp_path / "a", kind, quality=99)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:kept])
    with pytest.raises(gpuconv.InputError, match=f"damaged {kind}"):
        gpuconv.convert(tmp_path / "a", tmp_path / "b.png")
    assert names(tmp_path) == ["a"]


def test_jpeg_quality_and_chroma(tmp_path):
    source, found = SAMPLES / "gradients_255x143.i420", []
    for quality in (None, 90, 89, 30):
        gpuconv.convert(source, tmp_path / "a.JPEG", quality=quality, overwrite=True)
        with Image.open(tmp_path / "a.JPEG") as image:
            error = np.abs(np.asarray(image, int) - only_frame(source)).mean()
            found.append((error, JpegImagePlugin.get_sampling(image)))
    assert [sampling for _, sampling in found] == [0, 0, 2, 2]
    assert found == sorted(found) and found[0][0] < 1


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
