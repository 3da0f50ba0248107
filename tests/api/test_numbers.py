"""Floats and plain numbers keep their values: heat maps, depth maps, class ids and stacks of channels."""

import json
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuconv
from gpuconv.batching.record import NAME
from gpuconv.planning.arrays import ELEMENT_TYPES
from tests.support import SAMPLES, elements

RANDOM = np.random.default_rng(0)
HEAT = RANDOM.uniform(-1.5, 900, (20, 24, 3)).astype(np.float32)
CLASSES = np.repeat(np.uint8([[0, 7], [15, 99]]), 16, 1).repeat(4, 0)
SHIFT = "1,0,3,0,1,0"
SOURCE = {"format": "source"}
FLOATS = {"format": "rgb", "dtype": "float32"}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converted(input, **options):
    """Convert a file, or an array that is saved first. Check the result with `verify`, and return its only frame."""
    if isinstance(input, np.ndarray):
        np.save("in.npy", input)
        input = "in.npy"
    gpuconv.convert(input, "out.npy", overwrite=True, **options)
    assert gpuconv.verify(input, **options).passed
    (frame,) = np.load("out.npy")
    return frame


def is_same(actual, expected):
    return (actual.dtype, actual.shape, actual.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def any_bits(shape, dtype):
    return np.frombuffer(RANDOM.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


@pytest.mark.parametrize("options", [FLOATS, {"dtype": "float32"}, SOURCE], ids=str)
def test_floats_that_stay_floats_are_not_clipped(options):
    assert is_same(converted(HEAT, **options), HEAT)
    resized = converted(HEAT, resize="31x9", filter="lanczos", **options)
    assert is_same(resized, gpuconv.resize(HEAT, (31, 9), "lanczos"))
    assert is_same(next(gpuconv.read("in.npy", resize="31x9", filter="lanczos", **options)).data, resized)
    matrix = np.array([[1, 0, 2.5], [0, 1, -1.25]])
    warped = converted(HEAT, warp=matrix, filter="bilinear", **options)
    assert np.abs(warped - cv2.warpAffine(HEAT, matrix, (24, 20))).max() < 1e-3


def test_a_converter_and_blends_do_not_clip_floats():
    given = {"in_format": "rgb", "in_size": (24, 20), "in_dtype": "float32", "dtype": "float32"}
    second, weights = -HEAT[::-1].copy(), RANDOM.uniform(0.1, 2, (2, 20, 24)).astype(np.float32)
    for device in ("cpu", "reference"):
        assert is_same(gpuconv.Converter(**given, device=device)(HEAT), HEAT)
        mixed = gpuconv.Converter(**given, blend=second, alpha=0.25, device=device)(HEAT)
        assert np.allclose(mixed, 0.75 * HEAT + 0.25 * second, atol=1e-3)
        weighted = gpuconv.Converter(**given, blend=second, weights=tuple(weights), device=device)(HEAT)
        assert np.allclose(weighted, gpuconv.blend_linear(HEAT, second, *weights), atol=1e-3)


def test_bright_floats_are_weighted_by_their_alpha():
    rgba = np.float32([[[4, -2, 1, 0.5], [100, 100, 100, 0]]])
    assert converted(rgba, format="rgba", dtype="float32", resize="1x1").tolist() == [[[4, -2, 1, 0.25]]]
    assert converted(rgba, **FLOATS, fill="#ffffff")[0].tolist() == [[2.5, -0.5, 1], [1, 1, 1]]


@pytest.mark.parametrize("options", [{"format": "gray", "dtype": "float32"}, SOURCE], ids=str)
def test_nan_and_infinity_stay_near_their_place(options):
    depths = HEAT[..., :1].copy()
    depths[2, 3], depths[15, 20] = np.nan, -np.inf
    assert is_same(converted(depths, flip="v", **options), depths[::-1])
    halved = converted(depths, resize="12x10", filter="area", **options)
    assert np.argwhere(~np.isfinite(halved)).tolist() == [[1, 1, 0], [7, 10, 0]]


def test_a_warning_comes_only_where_values_are_lost():
    with pytest.warns(gpuconv.ConversionWarning, match="so they are clipped"):
        assert converted(HEAT, format="rgb").max() == 255
    with pytest.warns(gpuconv.ConversionWarning, match="infinite in float16"):
        converted(HEAT * 100, dtype="float16")


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
@pytest.mark.parametrize("channels", [2, 5, 57])
def test_any_channels_are_resized_as_the_array_function_does(dtype, channels):
    array = elements(RANDOM, (14, 22, channels), dtype)
    assert is_same(converted(array, resize="44x28"), gpuconv.resize(array, (44, 28)))
    stack = converted(array.transpose(2, 0, 1).copy(), in_layout="chw", resize="9x5", filter="bicubic")
    assert is_same(stack.transpose(1, 2, 0), gpuconv.resize(array, (9, 5), "bicubic"))


@pytest.mark.parametrize("dtype", ["int8", "float16", "uint32", "int32", "float32", "int64", "float64"])
@pytest.mark.parametrize("channels", [1, 5])
def test_copied_numbers_keep_every_bit(dtype, channels):
    array = any_bits((20, 24, channels), dtype)
    assert is_same(converted(array, rotate=90, crop="6x5+1+2", **SOURCE), np.rot90(array, -1)[2:7, 1:7])
    assert is_same(converted(array, resize="12x40", filter="nearest", **SOURCE), array[:, 1::2].repeat(2, 0))
    shifted = np.pad(array[:, :-3], ((0, 0), (3, 0), (0, 0)), constant_values=99)
    assert is_same(converted(array, warp=SHIFT, filter="nearest", fill_value=99, **SOURCE), shifted)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint32", {"resize": "9x30", "filter": "lanczos", "fit": "contain", "fill_value": 2**32 - 1}),
        ("int16", {"warp": "0.9,0.2,1,0,1.1,0", "fill_value": -9999, "layout": "chw"}),
        ("int64", {"rotate": 270}),
        ("int32", {"warp": SHIFT, "filter": "nearest"}),
    ],
    ids=str,
)
def test_cuda_gives_the_same_numbers(emulator, dtype, options):
    array = any_bits((20, 24, 2 if dtype == "int32" else 4), dtype)
    assert is_same(converted(array, device="cuda", **options), converted(array, **options))


def test_wide_types_are_interpolated():
    large = np.uint32([[2**32 - 1, 2**32 - 5], [1, 3]])
    assert converted(large, resize="1x2").tolist() == [[[2**32 - 3]], [[2]]]
    assert is_same(converted(np.float16([[-3, 1000]]), resize="1x1", **SOURCE), np.float16([[[498.5]]]))
    assert is_same(converted(np.float64([[-3, 1000]]), resize="1x1", **SOURCE), np.float32([[[498.5]]]))
    assert is_same(converted(np.int64([[-3, 1000]]), resize="1x1", dtype="float32"), np.float32([[[498.5]]]))
    with pytest.raises(gpuconv.UsageError, match="--filter nearest"):
        converted(np.int64([[-3, 1000]]), resize="1x1")


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((46, 82, 57), {}, (1, 46, 82, 57)),
        ((46, 82, 57), {"in_format": "gray"}, (46, 82, 57, 3)),
        ((46, 82, 57), {"format": "gray"}, (46, 82, 57, 1)),
        ((5, 24, 32), {}, (5, 24, 32, 3)),
        ((30, 28, 28), SOURCE, (30, 28, 28, 1)),
        ((8, 90, 2), {}, (1, 8, 90, 2)),
        ((2, 46, 82, 57), {}, (2, 46, 82, 57)),
        ((2, 7, 46, 82), {"layout": "hwc"}, (2, 46, 82, 7)),
    ],
    ids=str,
)
def test_what_the_axes_mean(shape, options, expected):
    np.save("in.npy", np.zeros(shape, np.float32))
    gpuconv.convert("in.npy", "out.npy", **options)
    assert np.load("out.npy").shape == expected


@pytest.mark.parametrize(
    ("dtype", "channels"),
    [
        ("uint16", 1),
        ("uint16", 2),
        ("uint32", 1),
        ("int8", 1),
        ("int16", 1),
        ("int32", 3),
        ("float64", 1),
        ("uint8", 12),
    ],
)
def test_the_source_format_of_a_tiff(dtype, channels):
    array = any_bits((6, 7, channels), dtype)
    tifffile.imwrite(
        "a.tif", array.squeeze(), photometric="minisblack", planarconfig="contig" if channels > 1 else None
    )
    assert is_same(converted("a.tif", format="source", flip="h"), array[:, ::-1])
    assert gpuconv.verify("a.tif", against="out.npy", format="source", flip="h").passed
    assert not gpuconv.verify("a.tif", against="out.npy", format="source").passed


def test_the_source_format_of_a_png(media):
    depths = any_bits((6, 7, 1), "uint16")
    Image.fromarray(depths[..., 0]).save("a.png")
    assert is_same(converted("a.png", format="source"), depths)
    assert is_same(converted("a.png", format="source", dtype="float32"), depths.astype(np.float32))
    assert converted(media / "pngsuite/basn4a16.png", format="source").shape == (32, 32, 2)
    assert converted(media / "pngsuite/basn0g02.png", format="source").max() == 3


def test_the_source_format_converts_colours_only_if_asked():
    colours = elements(RANDOM, (6, 7, 3), "uint16")
    cv2.imwrite("a.png", colours[..., ::-1])
    wide = {"format": "source", "in_colorspace": "display-p3"}
    assert is_same(converted("a.png", **wide), colours)
    as_srgb = converted("a.png", **wide, colorspace="srgb")
    assert is_same(as_srgb, converted("a.png", **wide | {"format": "rgb48"})) and not is_same(as_srgb, colours)


@pytest.mark.filterwarnings("ignore:.*cannot store all its colour tags")
def test_the_source_format_of_video_and_for_pictures():
    clip = SAMPLES / "motion.mp4"
    assert is_same(converted(clip, frame=0, format="source"), converted(clip, frame=0, format="i420"))
    assert "i420 planes" in " ".join(gpuconv.convert(clip, "a.npy", format="source", explain=True).notes)
    with pytest.raises(gpuconv.UsageError, match="--format source is for arrays"):
        gpuconv.convert(clip, "a.png", format="source")


def test_one_array_cannot_hold_two_formats():
    Path("in").mkdir()
    Image.fromarray(CLASSES).save("in/0.png")
    Image.fromarray(CLASSES.astype(np.uint16)).save("in/1.png")
    with pytest.raises(gpuconv.InputError, match="only one format"):
        gpuconv.convert("in", "a.npy", format="source")


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "int16", "int32"])
@pytest.mark.parametrize("output", ["a.npy", "a.jpg", "frames/%d.jpg"])
def test_numbers_never_become_all_zeros(dtype, output):
    tifffile.imwrite("a.tif", CLASSES.astype(dtype))
    with pytest.raises(gpuconv.InputError, match="--format source"):
        gpuconv.convert("a.tif", output)
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["a.tif"]


def test_black_and_dark_pictures_are_not_refused():
    noise = RANDOM.integers(0, 100, (3, 16, 16), np.uint16)
    for array in (np.zeros((8, 8), np.uint32), noise[0], np.dstack(noise % 3), noise[:2] % 3):
        tifffile.imwrite("a.tif", array, photometric="rgb" if array.shape[-1] == 3 else "minisblack")
        gpuconv.convert("a.tif", "a.npy", overwrite=True)
        assert not np.load("a.npy").any()


@pytest.mark.parametrize(
    ("shape", "dtype", "format"),
    [((4, 5), "uint16", "gray16"), ((5, 5, 3), "uint16", "rgb48"), ((4, 5), "uint32", "source")],
)
def test_read_and_convert_name_the_format_that_keeps_the_depth(shape, dtype, format):
    tifffile.imwrite("a.tif", any_bits(shape, dtype))
    (note,) = gpuconv.convert("a.tif", "a.npy").notes
    with pytest.warns(gpuconv.ConversionWarning) as warned:
        next(gpuconv.read("a.tif"))
    assert f"--format {format} keeps" in note and [str(warning.message) for warning in warned] == [note]
    with warnings.catch_warnings(action="error"):
        assert next(gpuconv.read("a.tif", format=format)).data.dtype == dtype
        assert next(gpuconv.read("a.tif", dtype="uint8")).data.dtype == np.uint8


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"dtype": "uint16"}, "--format rgb48"),
        ({"dtype": np.uint16, "format": "gray"}, "--format gray16"),
        ({"dtype": "uint16", "format": "nv12"}, "--format i010"),
        ({"dtype": "uint8", "format": "bgra64"}, "--format bgra"),
        ({"dtype": "uint8", "white": 255}, "writes floats"),
    ],
    ids=str,
)
def test_an_integer_type_must_be_that_of_the_format(options, remedy):
    with pytest.raises(gpuconv.UsageError, match=remedy):
        gpuconv.convert(SAMPLES / "motion.mp4", "a.npy", **options)


@pytest.mark.parametrize(("dtype", "suffix"), [("uint8", "npy"), ("uint8", "jpg"), ("uint16", "png")])
def test_an_integer_type_changes_neither_the_output_nor_a_digest(dtype, suffix):
    Image.fromarray(elements(RANDOM, (6, 7), dtype)).save("a.png")
    results = []
    for folder, options in (("plain", {}), ("typed", {"dtype": dtype})):
        assert gpuconv.batch("a.png", f"{folder}/{{name}}.{suffix}", **options).converted == 1
        entry = json.loads(Path(folder, NAME).read_text().splitlines()[-1])
        results.append((entry["options"], entry["settings"], Path(folder, f"a.{suffix}").read_bytes()))
    assert results[0] == results[1]
