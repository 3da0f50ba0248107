"""Tests reading and writing `.npy` files."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import gpuconv
from tests.support import SAMPLES, elements
from tests.support.outputs import names

FRAMES = elements(np.random.default_rng(0), (5, 6, 7, 3), "uint8")


def converted(tmp_path, array, **options):
    np.save(tmp_path / "in.npy", array)
    gpuconv.convert(tmp_path / "in.npy", tmp_path / "out.npy", overwrite=True, **options)
    return np.load(tmp_path / "out.npy")


@pytest.mark.parametrize(
    ("array", "options", "expected"),
    [
        (FRAMES, {}, FRAMES),
        (FRAMES, {"frames": "1::3"}, FRAMES[1::3]),
        (FRAMES[0], {}, FRAMES[:1]),
        (np.asfortranarray(FRAMES[0]), {}, FRAMES[:1]),
        (FRAMES.transpose(0, 3, 1, 2), {}, FRAMES),
        (FRAMES[0].transpose(2, 0, 1), {"in_format": "bgr"}, FRAMES[:1, ..., ::-1]),
        (FRAMES[..., 0], {"format": "gray"}, FRAMES[..., :1]),
        (FRAMES[0, ..., 0], {}, FRAMES[:1, ..., [0, 0, 0]]),
        (FRAMES[0, ..., 0] > 9, {"format": "gray"}, (FRAMES[:1, ..., :1] > 9) * np.uint8(255)),
        (FRAMES / 255, {}, FRAMES),
        (FRAMES / 255, {"format": "source"}, FRAMES / 255),
        (FRAMES.astype(np.float16), {"in_white": 255}, FRAMES),
        ((FRAMES.astype(np.uint16) * 256).astype(">u2"), {"format": "rgb48"}, FRAMES.astype(np.uint16) * 256),
    ],
)
def test_arrays_as_people_save_them(tmp_path, array, options, expected):
    result = converted(tmp_path, array, **options)
    assert result.dtype == expected.dtype and np.array_equal(result, expected)


def test_a_normalised_tensor(tmp_path):
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    expected = (FRAMES[..., ::-1] / 255 - mean) / std
    planar = converted(tmp_path, FRAMES, format="bgr", layout="chw", mean=mean, std=".229, .224, .225")
    assert planar.dtype == np.float32 and np.abs(planar - expected.transpose(0, 3, 1, 2)).max() < 1e-6
    padded = converted(tmp_path, FRAMES, format="bgr", layout="nc4hw4", dtype="float16", mean=mean, std=std)
    assert padded.shape == (5, 1, 6, 7, 4) and not padded[..., 3].any()
    assert np.array_equal(padded[:, 0, ..., :3], planar.transpose(0, 2, 3, 1).astype(np.float16))
    assert (converted(tmp_path, FRAMES, format="rgba", white=255, mean=(1, 2, 3))[..., 3] == 255).all()


def test_yuv_goes_out_flat_and_comes_back(tmp_path):
    flat = converted(tmp_path, FRAMES, format="nv12")
    assert flat.shape == (5, 42 + 24)
    assert np.array_equal(converted(tmp_path, flat, in_format="nv12", in_size=(7, 6), format="nv12"), flat)


def test_the_flags_that_read_yuv_back_do(tmp_path):
    with pytest.warns(gpuconv.ConversionWarning, match="--in-range full --in-format nv12 --in-size 7x6"):
        converted(tmp_path, FRAMES, format="nv12", out_range="full")


@pytest.mark.filterwarnings("error")
def test_the_range_of_float16(tmp_path):
    assert converted(tmp_path, FRAMES, dtype="float16", white=np.float32(255), std=np.float16(0.5)).max() == 510
    with pytest.raises(gpuconv.ConversionWarning, match="infinite in float16"):
        converted(tmp_path, FRAMES, dtype="float16", white=65535)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (FRAMES.astype(np.int64), "holds int64"),
        (np.array([{}], object), "holds object"),
        (FRAMES[0].transpose(2, 0, 1), "one colour picture or 3 grey ones"),
        (FRAMES[..., :2], r"\(5, 6, 7, 2\), which is not the shape of a picture"),
        (FRAMES[:0], "no pixels"),
        (np.asfortranarray(FRAMES), "Fortran order"),
    ],
)
def test_an_array_that_is_unclear_is_refused(tmp_path, array, cause):
    with pytest.raises(gpuconv.Error, match=cause):
        converted(tmp_path, array, format="rgb")
    assert names(tmp_path) == ["in.npy"]


@pytest.mark.parametrize(("kept", "cause"), [(40, "damaged"), (128 + 300, "cut short")])
def test_a_cut_file_is_refused(tmp_path, kept, cause):
    np.save(tmp_path / "a.npy", FRAMES)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:kept])
    with pytest.raises(gpuconv.InputError, match=cause):
        gpuconv.convert(tmp_path / "a.npy", tmp_path / "b.npy")


def test_a_video_becomes_the_frames_that_read_yields(tmp_path):
    options = {"resize": "24x24", "fit": "cover", "layout": "chw", "dtype": "float32"}
    gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "a.npy", **options)
    frames = [frame.data for frame in gpuconv.read(SAMPLES / "motion.mp4", **options)]
    assert np.array_equal(np.load(tmp_path / "a.npy", mmap_mode="r"), frames)


def test_memory_does_not_follow_the_length(tmp_path):
    peaks = []
    for frames in (100, 100, 1000):  # The first run also imports modules.
        np.lib.format.open_memmap(tmp_path / "in.npy", "w+", np.uint8, (frames, 180, 320, 1))
        tracemalloc.start()
        gpuconv.convert(tmp_path / "in.npy", tmp_path / "out.npy", format="gray", threads=1, overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 900 * 180 * 320 / 10


@pytest.mark.filterwarnings("ignore:.*has transparent pixels")
@pytest.mark.parametrize("name", ["b.jpg", "b.png", "b.npy", "b.y4m", "b.rgb"])
@pytest.mark.parametrize("options", [{}, {"fill": "#ff8000"}, {"resize": "8x6"}], ids=str)
def test_an_rgba_array_lies_over_the_fill_as_its_png_does(tmp_path, name, options):
    rgba = np.random.default_rng(0).integers(0, 256, (12, 16, 4), np.uint8)
    np.save(tmp_path / "a.npy", rgba)
    Image.fromarray(rgba).save(tmp_path / "a.png")
    options = options | ({"format": "rgb"} if name == "b.png" else {})
    for extension in ("npy", "png"):
        gpuconv.convert(tmp_path / f"a.{extension}", tmp_path / f"{extension}-{name}", **options)
    assert (tmp_path / f"npy-{name}").read_bytes() == (tmp_path / f"png-{name}").read_bytes()


def test_an_rgba_array_as_a_second_picture_and_as_a_converters_frame():
    hidden = np.full((2, 2, 4), (200, 200, 200, 0), np.uint8)
    converter = gpuconv.Converter(in_format="rgba", in_size=(2, 2), blend=hidden, alpha=0.5, fill="#640000")
    assert converter(hidden)[0, 0].tolist() == [150, 100, 100]  # The frame is raw, so its alpha is dropped.
