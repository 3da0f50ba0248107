"""WebP, AVIF and TIFF keep samples, colour descriptions and EXIF. Other libraries than their writers read them."""

import io
import os

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

import gpuconv
from gpuconv.batching.fingerprints import is_complete_image, is_truncated_image
from tests.support.batches import counts, tree
from tests.support.ffmpeg import description, ffmpeg
from tests.support.outputs import manifest, names, pixels

SUFFIXES = ("webp", "avif", "tif")
D65 = [0.3127, 0.3290, 1]
ADOBE = imagecodecs.cms_profile(
    "rgb", whitepoint=D65, primaries=[0.64, 0.33, 1, 0.21, 0.71, 1, 0.15, 0.06, 1], gamma=2.2
)
PATCHES = (
    np.array([[[200, 90, 70], [90, 180, 110], [80, 100, 200], [128, 128, 128]]], np.uint8).repeat(8, 0).repeat(8, 1)
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(*shape, depth=8):
    return np.random.default_rng(0).integers(0, 2**depth, shape, np.uint8 if depth == 8 else np.uint16)


def decoded(path, pixel_format, shape):
    """Return the samples that FFmpeg decodes."""
    dtype = np.uint16 if pixel_format.endswith("le") else np.uint8
    return np.frombuffer(ffmpeg("-i", path, "-pix_fmt", pixel_format, "-f", "rawvideo", "-"), dtype).reshape(shape)


def as_shown(path):
    """Return the sRGB colours that a viewer shows if it follows the file's profile."""
    with Image.open(path) as image:
        if profile := image.info.get("icc_profile"):
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), 1, "RGB")
        return np.asarray(image.convert("RGB"), int)


def read(path, **options):
    with gpuconv.read(path, **options) as reader:
        return next(iter(reader)).data


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("shape", [(1, 1, 3), (13, 17), (13, 17, 3), (13, 17, 4)])
def test_lossless_gives_the_same_samples_even_under_transparent_pixels(suffix, shape):
    picture = noise(*shape)
    if shape[2:] == (4,):
        picture[:6, :, 3] = 0
    Image.fromarray(picture).save("in.png")
    gpuconv.convert("in.png", f"a.{suffix}", lossless=True)
    found = cv2.imread(f"a.{suffix}", cv2.IMREAD_UNCHANGED) if suffix == "webp" else pixels(f"a.{suffix}")
    if suffix == "webp":
        found = found[..., 0] if picture.ndim == 2 else found[..., [2, 1, 0, 3][: shape[2]]]
    assert np.array_equal(found, picture)
    format = {(): "gray", (3,): "rgb", (4,): "rgba"}[shape[2:]]
    assert np.array_equal(read(f"a.{suffix}", format=format).reshape(shape), picture)


@pytest.mark.parametrize("suffix", ["webp", "avif"])
@pytest.mark.parametrize("format", ["rgb", "rgba", "gray"])
def test_a_higher_quality_gives_a_larger_and_closer_picture(suffix, format):
    picture = np.dstack([noise(48, 64) // 2 + offset for offset in (20, 60, 100)] + [noise(64, 48).T | 128])
    np.save("in.npy", picture if format == "rgba" else picture[..., :3])
    expected, results = read("in.npy", format=format).astype(int), []
    for quality in (30, 70, None):
        report = gpuconv.convert("in.npy", f"{quality}.{suffix}", format=format, quality=quality)
        errors = np.abs(np.atleast_3d(pixels(report.output)) - expected)
        assert not errors[..., 3:].any()  # Alpha is always exact.
        results.append((report.bytes, errors[..., :3].mean()))
    sizes, errors = zip(*results, strict=True)
    assert sizes[0] < sizes[1] < sizes[2] and errors[0] > errors[1] > errors[2] and errors[2] < 2


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_tiff_keeps_the_depth_of_an_array(channels, dtype):
    picture = noise(9, 11, channels, depth=16)
    np.save("in.npy", picture := picture if dtype == "uint16" else (picture / 65536).astype(dtype))
    assert gpuconv.convert("in.npy", "a.tiff", lossless=True).notes == []
    found = np.atleast_3d(imagecodecs.imread("a.tiff", codec="tiff"))  # This is libtiff.
    assert found.dtype == dtype and np.array_equal(found, picture)
    with tifffile.TiffFile("a.tiff") as tiff:
        assert bool(tiff.pages.first.iccprofile) == (dtype == "float32" and channels > 1)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_tiff_holds_floats_on_request(dtype):
    cv2.imwrite("in.png", picture := noise(5, 7, 3, depth=16))
    gpuconv.convert("in.png", "a.tif", dtype=dtype)
    found = imagecodecs.imread("a.tif", codec="tiff")
    assert found.dtype == dtype and np.allclose(found, picture[..., ::-1] / 65535, rtol=np.finfo(dtype).eps, atol=1e-7)
    assert np.array_equal(read("a.tif"), read("in.png")) or dtype == "float16"


def test_linear_light_stays_linear_in_a_tiff_of_floats():
    np.save("in.npy", np.full((4, 4, 3), 0.2158, np.float32))
    gpuconv.convert("in.npy", "a.tif", in_colorspace="linear")
    with tifffile.TiffFile("a.tif") as tiff:
        samples, profile = tiff.asarray(), tiff.pages.first.iccprofile
    shown = imagecodecs.cms_transform(
        samples, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb", outdtype="uint8"
    )
    assert np.allclose(samples, 0.2158) and (shown == 128).all()
    gpuconv.convert("a.tif", "b.png", format="rgb")
    assert (as_shown("b.png") == 128).all()


@pytest.mark.parametrize(("format", "depth"), [("gbrp10", 10), ("gbrp12", 12), ("gray10", 10), ("gray12", 12)])
def test_avif_holds_10_and_12_bits(format, depth):
    planes = noise(1 if "gray" in format else 3, 10, 12, depth=depth)
    planes.tofile("in.raw")
    gpuconv.convert("in.raw", "a.avif", in_format=format, in_size="12x10", lossless=True)
    assert np.array_equal(decoded("a.avif", f"{format}le", planes.shape), planes)
    assert np.array_equal(read("a.avif", format=format).reshape(planes.shape), planes)


def test_16_bits_become_12_in_avif():
    cv2.imwrite("in.png", picture := noise(6, 8, 4, depth=16))
    report = gpuconv.convert("in.png", "a.avif", quality=100)
    assert report.notes == ["The input's 16 bits become 12; a TIFF keeps them."]
    assert np.abs(imagecodecs.imread("a.avif") - picture[..., [2, 1, 0, 3]] * (4095 / 65535)).max() <= 0.501


def test_hdr_stays_hdr_in_avif():
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    settings = f"log-level=none:colorprim=9:transfer=16:colormatrix=9:max-cll=700,300:master-display={display}"
    source = ("-f", "lavfi", "-i", "color=0x906040:s=64x64", "-frames:v", 1, "-pix_fmt", "yuv420p10le")
    ffmpeg(*source, "-c:v", "libx265", "-x265-params", settings, "in.mp4")
    assert gpuconv.convert("in.mp4", "a.avif", tonemap="off").settings["format"] == "gbrp10"
    said = description("a.avif")
    assert "yuv444p10le(pc, bt2020nc/bt2020/smpte2084" in said
    assert "MaxCLL=700, MaxFALL=300" in said and "r(0.6800,0.3200) g(0.2650,0.6900)" in said
    expected = read("in.mp4", tonemap="off", format="rgb48").astype(int)
    assert np.abs(read("a.avif", tonemap="off", format="rgb48") - expected).max() <= 3 * 64
    assert "gbrp10 keeps them." in gpuconv.convert("in.mp4", "b.avif").notes[0]
    assert "bt709/iec61966-2-1" in description("b.avif")


@pytest.mark.parametrize("suffix", [*SUFFIXES, "gif"])
def test_a_picture_with_a_profile_looks_the_same(suffix):
    Image.fromarray(PATCHES).save("in.png", icc_profile=ADOBE)
    gpuconv.convert("in.png", path := f"a.{suffix}", lossless=suffix != "gif")
    with Image.open(path) as image:
        assert image.info.get("icc_profile") == (None if suffix == "gif" else ADOBE)
    expected = as_shown("in.png")
    assert np.abs(expected - PATCHES).max() > 20
    assert np.abs(as_shown(path) - expected).max() <= 1 and np.abs(read(path) - expected).max() <= 1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_space_that_has_codes_is_kept(suffix):
    np.save("in.npy", PATCHES)
    gpuconv.convert("in.npy", path := f"a.{suffix}", in_colorspace="display-p3", lossless=True)
    expected = read("in.npy", in_colorspace="display-p3").astype(int)
    assert np.array_equal(pixels(path), PATCHES) and np.abs(expected - PATCHES).max() > 10
    assert np.abs(read(path) - expected).max() <= 1
    if suffix == "avif":
        assert "gbr/smpte432/iec61966-2-1" in description(path)
    else:
        assert np.abs(as_shown(path) - expected).max() <= 1


@pytest.mark.parametrize(("suffix", "format"), [("webp", None), ("webp", "gray"), ("tif", None), ("avif", None)])
def test_grey_with_another_gamma_looks_the_same(suffix, format):
    np.save("in.npy", np.full((8, 8, 1), 55, np.uint8))
    gpuconv.convert("in.npy", path := f"a.{suffix}", in_colorspace="linear", format=format, lossless=True)
    if suffix == "avif":
        assert "/bt709/linear" in description(path) and (pixels(path) == 55).all()
    else:
        assert (as_shown(path) == 128).all()


def photo(orientation, mode="RGB"):
    exif = Image.Exif()
    exif.update({271: "Maker", 274: orientation, 256: 999})
    exif.get_ifd(0x8769).update({0x9003: "2020:01:02 03:04:05", 0xA002: 12, 0xA003: 8})
    exif.get_ifd(0x8825).update({1: "N", 2: (51.0, 30.0, 7.5)})
    Image.fromarray(noise(8, 12, len(mode))).save("in.png", exif=exif, icc_profile=ADOBE)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_exif_is_kept_only_on_request(suffix, mode):
    photo(6, mode)
    gpuconv.convert("in.png", f"bare.{suffix}")
    gpuconv.convert("in.png", path := f"a.{suffix}", keep_exif=True, lossless=True)
    with Image.open(f"bare.{suffix}") as bare, Image.open(path) as image:
        exif = image.getexif()
        assert 271 not in bare.getexif() and not bare.getexif().get_ifd(0x8825)
        assert (exif[271], exif.get(274, 1), exif.get_ifd(0x8825)[2]) == ("Maker", 1, (51, 30, 7.5))
        assert exif.get_ifd(0x8769) == {0x9003: "2020:01:02 03:04:05", 0xA002: 8, 0xA003: 12}
        assert image.info["icc_profile"] == ADOBE
        assert np.array_equal(image, np.rot90(noise(8, 12, len(mode)), -1))
    gpuconv.convert(path, "again.png", keep_exif=True)
    with Image.open("again.png") as image:
        assert image.getexif().get_ifd(0x8825)[1] == "N"
    whole = tree(".")[path]
    assert is_complete_image(path)
    for length in range(0, len(whole), 37):
        with open(path, "wb") as file:
            file.write(whole[:length])
        assert is_truncated_image(path), length


@pytest.mark.parametrize("orientation", range(2, 9))
def test_an_orientation_that_is_not_applied_still_counts(orientation):
    photo(orientation, "RGBA")
    for suffix in SUFFIXES:
        gpuconv.convert("in.png", f"a.{suffix}", keep_exif=True, as_stored=True, lossless=True)
        with Image.open("in.png") as source, Image.open(f"a.{suffix}") as image:
            assert np.array_equal(ImageOps.exif_transpose(image), ImageOps.exif_transpose(source)), suffix


@pytest.mark.parametrize("suffix", [*SUFFIXES, "gif"])
def test_the_bytes_do_not_depend_on_the_cores(suffix):
    np.save("in.npy", noise(136, 136, 3))
    gpuconv.convert("in.npy", f"many/a.{suffix}", threads=5)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        gpuconv.convert("in.npy", f"one/a.{suffix}", threads=1)
    finally:
        os.sched_setaffinity(0, cores)
    assert tree("one") == tree("many")


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("a.webp", {"resize": "16384x1"}, "limit of 16,383 pixels"),
        ("a.avif", {"resize": "1x32769"}, "limit of 32,768 pixels"),
        ("a.webp", {"lossless": True, "quality": 80}, "Give one of them"),
        ("a.jpg", {"lossless": True}, "JPEG cannot be lossless"),
        ("a.gif", {"lossless": True}, "GIF cannot be lossless"),
        ("a.mp4", {"lossless": True}, "--crf 0"),
        ("a.webp", {"lossless": True}, "cannot keep the input's 16 bits.*--format rgb "),
        ("a.avif", {"lossless": True}, "cannot keep the input's 16 bits.*--format gbrp12 "),
        ("a.tif", {"quality": 80}, "applies to JPEG, WebP and AVIF"),
        ("a.gif", {"keep_exif": True}, "applies to PNG, JPEG, WebP, AVIF and TIFF"),
        ("a.webp", {"format": "rgb48"}, "Write a PNG"),
        ("a.avif", {"dtype": "float32"}, "--dtype makes a tensor"),
        ("a.tif", {"mean": 0.5}, "--mean makes a tensor"),
        ("a.tif", {"layout": "chw", "dtype": "float32"}, "--layout makes a tensor"),
    ],
)
def test_what_a_type_cannot_hold_is_refused_before_any_work(output, options, message, tmp_path):
    cv2.imwrite("in.png", noise(4, 4, 3, depth=16))
    with pytest.raises(gpuconv.UsageError, match=message):
        gpuconv.convert("in.png", output, explain=True, **options)
    assert names(tmp_path) == ["in.png"]


@pytest.mark.parametrize("suffix", [*SUFFIXES, "gif"])
def test_a_batch_writes_numbered_images_and_repairs_them(suffix, tmp_path):
    np.save("in.npy", noise(3, 8, 8, 3))
    template = f"out/{{name}}/%02d.{suffix}"
    assert counts(gpuconv.batch("in.npy", template)) == (1, 0, 0)
    assert [frame["file"] for frame in manifest(tmp_path / "out/in")["frames"]] == [f"0{n}.{suffix}" for n in range(3)]
    before = tree("out")
    os.truncate(f"out/in/01.{suffix}", len(before[f"in/01.{suffix}"]) - 3)
    assert counts(gpuconv.batch("in.npy", template)) == (1, 0, 0) and tree("out") == before
    assert counts(gpuconv.batch("in.npy", template)) == (0, 1, 0)


def test_a_batch_keeps_each_type_and_each_animation(tmp_path):
    os.mkdir("in")
    first, *others = (Image.fromarray(frame) for frame in noise(3, 8, 8, 3))
    for suffix in ("webp", "avif", "tif", "TIFF", "gif"):
        first.save(f"in/still.{suffix}")
        first.save(f"in/several.{suffix}", save_all=True, append_images=others, duration=[50, 200, 120])
    report = gpuconv.batch("in", "out/{name}.{ext}", flip="h")
    assert sorted(failure.input for failure in report.failed) == [f"in/several.{s}" for s in ("TIFF", "avif", "tif")]
    assert all("can hold one image" in failure.error for failure in report.failed) and len(tree("out")) == 7
    for name in tree("out"):
        with Image.open(f"in/{name}") as source, Image.open(f"out/{name}") as image:
            assert (image.format, image.n_frames) == (source.format, source.n_frames)
    before = tree("out")
    for name, content in before.items():
        os.truncate(f"out/{name}", len(content) // 2)
    assert counts(gpuconv.batch("in", "out/{name}.{ext}", flip="h")) == (7, 0, 3) and tree("out") == before


def test_lossless_is_never_dropped_in_a_batch():
    inputs, template = ["a.webp", "b.png", "c.jpg"], "out/{name}.{ext}"
    for name in inputs:
        Image.fromarray(PATCHES).save(name)
    assert counts(gpuconv.batch("b.png", template)) == (1, 0, 0)
    report = gpuconv.batch(inputs, template, lossless=True, jobs=1)  # It changes nothing for the PNG, which is skipped.
    assert counts(report) == (1, 1, 1) and "JPEG cannot be lossless" in report.failed[0].error
