"""Palette pictures keep their indices, as segmentation masks need."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

import gpuconv

INDICES = np.random.default_rng(0).choice(np.uint8([0, 7, 15, 200, 255]), (12, 16))
COLOURS = np.random.default_rng(1).integers(1, 256, (256, 3), np.uint8)
COLOURS[15] = COLOURS[7]  # Two classes may have the same colour.
ALPHAS = bytes([0, *[255] * 6, 128, 255])
SHIFT = "1,0,3,0,1,0"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mask(name="mask.png", indices=INDICES, colours=COLOURS, **details):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    image.save(name, **details)
    return name


def stored(name):
    with Image.open(name) as image:
        return image.mode, np.asarray(image).tolist(), image.getpalette(), image.info.get("transparency")


def indices_of(name, **options):
    (frame,) = gpuconv.read(name, format="index", **options)
    assert frame.data.dtype == np.uint8
    return frame.data[..., 0]


def shifted(value):
    return np.pad(INDICES[:, :-3], ((0, 0), (3, 0)), constant_values=value)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, INDICES),
        ({"crop": "5x4+2+1", "png": "small"}, INDICES[1:5, 2:7]),
        ({"rotate": 90, "flip": "h"}, INDICES.T),
        ({"resize": "32x36", "filter": "nearest"}, INDICES.repeat(3, 0).repeat(2, 1)),
        ({"resize": "8x6", "format": "index"}, INDICES[1::2, 1::2]),
        ({"resize": "16x16", "fit": "contain", "filter": "nearest"}, np.pad(INDICES, ((2, 2), (0, 0)))),
        ({"warp": SHIFT, "filter": "nearest", "fill_value": 255}, shifted(255)),
        ({"warp": SHIFT, "filter": "nearest", "fill": f"#{COLOURS[200].tobytes().hex()}"}, shifted(200)),
        ({"warp": SHIFT, "filter": "nearest", "fill": "#00000000", "device": "reference"}, shifted(0)),
    ],
    ids=str,
)
def test_a_mask_stays_a_palette_png(options, expected):
    gpuconv.convert(mask(transparency=ALPHAS), "out.png", **options)
    assert stored("out.png") == ("P", expected.tolist(), *stored("mask.png")[2:])
    options = {name: value for name, value in options.items() if name not in ("png", "format")}
    assert np.array_equal(indices_of("mask.png", **options), expected)
    assert gpuconv.verify("mask.png", format="index", **options).passed
    assert gpuconv.verify("mask.png", against="out.png", format="index", **options).passed


def test_every_palette_png_of_the_png_suite(media):
    paths = sorted(media.glob("pngsuite/[!x]*3p0?.png"))
    assert {path.stem[-1] for path in paths} == set("1248")
    for path in paths:
        gpuconv.convert(path, "out.png", rotate=180, overwrite=True)
        mode, indices, *palette = stored(path)
        assert stored("out.png") == (mode, np.rot90(indices, 2).tolist(), *palette), path.name


def test_the_orientation_is_applied_and_the_profile_is_kept():
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[274] = 6
    gpuconv.convert(mask(exif=exif, icc_profile=profile), "out.png")
    with Image.open("mask.png") as before, Image.open("out.png") as after:
        assert np.array_equal(after, ImageOps.exif_transpose(before)) and after.info["icc_profile"] == profile


def test_sequences_and_batches_keep_each_palette(tmp_path):
    (tmp_path / "in").mkdir()
    names = [mask(f"in/{number}.png", colours=np.roll(COLOURS, number, 0)) for number in range(3)]
    gpuconv.convert("in", "run/%d.png")
    gpuconv.batch("in", "batch/{name}.png")
    for number, name in enumerate(names):
        assert stored(f"run/{number}.png") == stored(f"batch/{number}.png") == stored(name)
    gpuconv.convert("in", "all.npy", format="index", layout="chw")
    assert np.array_equal(np.load("all.npy"), [[INDICES]] * 3)
    assert "--filter nearest" in gpuconv.batch("in", "small/{name}.png", resize="8x").notes[0]


def test_a_resize_that_mixes_gives_colours_and_says_so():
    report = gpuconv.convert(mask(), "out.png", resize="8x6")
    assert stored("out.png")[0] == "RGB" and "--filter nearest" in " ".join(report.notes)
    assert np.array_equal(next(gpuconv.read("mask.png")).data, COLOURS[INDICES])


def test_a_new_colour_for_the_margins():
    options = {"warp": SHIFT, "filter": "nearest", "fill": "#00000080"}
    gpuconv.convert(mask(indices=INDICES % 4, colours=COLOURS[:4]), "few.png", **options)
    _, indices, palette, alphas = stored("few.png")
    assert indices[0][:3] == [4] * 3 and palette == [*COLOURS[:4].flat, 0, 0, 0] and alphas == b"\xff" * 4 + b"\x80"
    gpuconv.convert(mask(), "full.png", **options)
    assert stored("full.png")[0] == "RGBA" and stored("full.png")[1][0][0] == [0, 0, 0, 128]


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.bmp", "grey.png"])
def test_the_indices_of_other_file_types(name):
    if name == "grey.png":
        Image.fromarray(INDICES).save(name)
    elif name == "a.tif":
        tifffile.imwrite(name, INDICES, colormap=COLOURS.T.astype(np.uint16) * 257)
    else:
        mask(name, optimize=False)
    assert np.array_equal(indices_of(name), INDICES)
    if name != "grey.png":
        gpuconv.convert(name, "out.png", format="index")
        assert stored("out.png")[:3] == stored(mask())[:3]


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("a.npy", {"resize": "8x", "filter": "bilinear"}, "would mix them"),
        ("a.npy", {"blend": "#ff0000"}, "--blend needs colours"),
        ("a.npy", {"overlay": "mask.png"}, "--overlay needs colours"),
        ("a.npy", {"colorspace": "srgb"}, "needs colours"),
        ("a.npy", {"mean": 0.5}, "keeps their values"),
        ("a.npy", {"warp": SHIFT, "fill": "#000000"}, "no palette entry"),
        ("a.npy", {"warp": SHIFT, "fill_value": 256}, "from 0 to 255"),
        ("a.npy", {"fill_value": 1}, "there are none"),
        ("a.jpg", {}, "cannot hold the indices"),
        ("a.mp4", {}, "cannot hold the indices"),
    ],
    ids=str,
)
def test_indices_are_never_mixed(output, options, cause):
    with pytest.raises(gpuconv.UsageError, match=cause):
        gpuconv.convert(mask(), output, format="index", **options)


def test_a_photo_has_no_indices():
    Image.fromarray(COLOURS[INDICES]).save("photo.png")
    with pytest.raises(gpuconv.UsageError, match="needs a picture with a palette"):
        indices_of("photo.png")
    assert gpuconv.verify(mask(), against="photo.png").passed


def test_verify_tells_apart_two_indices_of_one_colour():
    wrong = np.where(INDICES == 15, 7, INDICES).astype(np.uint8)
    np.save("wrong.npy", wrong)
    wrong.tofile("wrong.raw")
    for name in (mask("wrong.png", wrong), "wrong.npy", "wrong.raw"):
        result = gpuconv.verify(mask(), against=name, format="index")
        assert not result.passed and result.planes[0].differing == np.count_nonzero(INDICES == 15)
