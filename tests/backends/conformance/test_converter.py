"""A converter takes every form of a frame, on each device's own arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuconv
from tests.support import elements, noise, on_cpu, spec_for

SIZE = (38, 22)


def converter_and_frames(in_format, count=3, **options):
    """Return a converter, some frames, and the result of converting those frames in a buffer slot."""
    converter = gpuconv.Converter(in_format=in_format, in_size=SIZE, **options)
    spec = spec_for(SIZE, in_format, **options)
    frames = noise(spec, count)
    return converter, frames, on_cpu(spec, frames).view(converter.dtype).reshape(count, *converter.shape)


def assert_converts(target, converter, frame, expected):
    result = target.get(converter(frame))
    assert (result.shape, result.dtype, result.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


@pytest.mark.parametrize(
    ("options", "shape", "dtype"),
    [
        ({}, (22, 38, 3), "uint8"),
        ({"format": "gray16"}, (22, 38, 1), "uint16"),
        ({"layout": "chw", "mean": 0.5, "resize": (9, 7)}, (3, 7, 9), "float32"),
        ({"layout": "nc4hw4", "dtype": "float16"}, (1, 22, 38, 4), "float16"),
        ({"format": "p010"}, (38 * 33,), "uint16"),
    ],
    ids=str,
)
def test_the_shape_of_a_frame_and_of_a_batch(target, options, shape, dtype):
    converter, frames, expected = converter_and_frames("nv12", **options)
    assert (converter.shape, converter.dtype) == (shape, dtype)
    assert_converts(target, converter, target.put(frames[1]), expected[1])
    assert_converts(target, converter, target.put(frames), expected)
    assert_converts(target, converter, target.put(frames)[::-2], expected[::-2])
    assert_converts(target, converter, target.put(frames)[:0], expected[:0])


def test_the_forms_of_a_yuv_frame(target):
    converter, frames, expected = converter_and_frames("nv12")
    rows = frames.reshape(3, 33, 38)
    pitched = target.put(np.pad(rows, ((0, 0), (1, 2), (3, 23))))
    luma, chroma = pitched[:, 1:23, 3:41], pitched[:, 23:34, 3:41]
    pairs = target.put(rows[:, 22:].reshape(3, 11, 19, 2)[..., ::-1])[..., ::-1]
    assert_converts(target, converter, target.put(rows[0]), expected[0])
    assert_converts(target, converter, pitched[0, 1:34, 3:41], expected[0])
    assert_converts(target, converter, (luma[2], chroma[2]), expected[2])
    assert_converts(target, converter, (luma, pairs), expected)
    assert_converts(target, converter, target.put(np.repeat(frames[0], 2))[::2], expected[0])


@pytest.mark.parametrize("options", [{}, {"format": "i420"}, {"resize": "50%"}, {"warp": "1,.2,0,0,1,3"}], ids=str)
def test_the_forms_of_an_rgb_frame(target, options):
    converter, frames, expected = converter_and_frames("bgr", **options)
    picture = frames[0].reshape(22, 38, 3)
    planar = target.put(picture.transpose(2, 0, 1))
    for frame in (
        target.put(picture),
        planar,
        planar.transpose(1, 2, 0),
        target.put(picture[::-1, ::-1, ::-1])[::-1, ::-1, ::-1],
        target.put(np.dstack([picture, picture[..., :1]]))[..., :3],
        target.put(picture.transpose(1, 0, 2)).transpose(1, 0, 2),
    ):
        assert_converts(target, converter, frame, expected[0])


@pytest.mark.parametrize("options", [{}, {"rotate": 90}, {"format": "yuyv"}, {"layout": "chw", "white": 255}], ids=str)
def test_out_is_filled_and_nothing_beside_it(target, options):
    converter, frames, expected = converter_and_frames("i420", **options)
    for step in (1, 2):
        whole = elements(np.random.default_rng(0), (4, *(step * n + 3 for n in converter.shape)), converter.dtype.name)
        region = (slice(1, None), *(slice(2, 2 + step * n, step) for n in converter.shape))
        on_device = target.put(whole)
        out = on_device[region]
        assert converter(target.put(frames), out=out) is out
        whole[region] = expected
        assert target.get(on_device).tobytes() == whole.tobytes()


def test_out_may_be_the_frame_itself(target):
    converter, frames, expected = converter_and_frames("rgb", format="bgr", flip="v")
    picture = target.put(frames[0].reshape(converter.shape))
    assert np.array_equal(target.get(converter(picture, out=picture)), expected[0])


def test_buffers_on_the_host(target):
    converter, frames, expected = converter_and_frames("p010", device=target.device)
    data = frames[0].tobytes()
    for frame in (data, bytearray(data), memoryview(b"x" + data)[1:], frames[0].view(np.uint16)):
        result = converter(frame)
        assert type(result) is np.ndarray and np.array_equal(result, expected[0])


def test_a_new_crop_in_each_call(target):
    converter, frames, expected = converter_and_frames("nv12", crop="8x8+0+0", resize="12x12")
    other, _, cropped = converter_and_frames("nv12", crop="21x9+5+7", resize="12x12")
    assert np.array_equal(target.get(converter(target.put(frames), crop="21x9+5+7")), cropped)
    assert converter.transform_for(crop="21x9+5+7") == other.transform != converter.transform
    assert_converts(target, converter, target.put(frames), expected)


@pytest.mark.parametrize("border", ["fill", "clamp", "repeat", "mirror"])
def test_no_matrix_reads_outside_the_picture(target, border):
    options = {"warp_inverse": True, "border": border}
    converter, frames, _ = converter_and_frames("nv12", 1, warp="1,0,0,0,1,0", **options)
    for matrix in (
        [1e30, 0, 0, 0, 1e30, 0],
        [1, 0, -3e9, 0, 1, 2**31],
        [1e-20, 0, 37.5, 0, 1e-20, 21.5],
        [1, 0, 0, 0, 1, 0, -0.1, 0, 1],  # The horizon is column 10.
        [1e100, 1, 0, 0, 1, -1e100, 1e-100, 0.3, 0],
    ):
        expected = converter_and_frames("nv12", 1, warp=matrix, **options)[2]
        assert np.array_equal(target.get(converter(target.put(frames), warp=matrix)), expected)


@pytest.mark.parametrize("last_row", [(-0.1, 0, 1), (0, -0.1, 1), (-0.05, -0.15, 1), (0.3, -0.1, -0.2)], ids=str)
def test_the_horizon_itself_gets_the_fill(target, last_row):
    """In binary, these denominators differ from zero by a rounding error."""
    options = {"warp": (1, 0, 0, 0, 1, 0, *last_row), "warp_inverse": True, "border": "repeat", "format": "gray"}
    y, x = np.mgrid[:22, :38]
    a, b, c = (round(100 * number) for number in last_row)
    ahead = (a * x + b * y + c) * (a * 18.5 + b * 10.5 + c) > 0
    for device, white in ((None, target.put(np.full((22, 38), 255, np.uint8))), ("reference", b"\xff" * 836)):
        result = gpuconv.Converter(in_format="gray", in_size=SIZE, device=device, **options)(white)
        assert np.array_equal((result if device else target.get(result))[..., 0], 255 * ahead)


def test_nans_and_infinities_become_black_or_white(target):
    converter = gpuconv.Converter(in_format="gray", in_size=(6, 1), in_dtype="float32", format="gray")
    frame = np.array([[np.nan, -np.inf, np.inf, -0.0, 1e-42, 0.5]], np.float32)
    assert target.get(converter(target.put(frame))).ravel().tolist() == [0, 0, 255, 0, 0, 128]


def test_threads_share_a_converter(target):
    """The chroma of this job goes through a temporary picture."""
    options = {"format": "i420", "blend": "#ff8000"}
    converter, frames, _ = converter_and_frames("nv12", 16, warp="1,0,0,0,1,0", **options)
    warps = [[1, 0, number, 0, 1, 0] for number in range(16)]
    expected = [on_cpu(spec_for(SIZE, "nv12", warp=warp, **options), frames[[n]])[0] for n, warp in enumerate(warps)]
    on_device = [target.put(frame) for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: target.get(converter(on_device[n % 16], warp=warps[n % 16])), range(48))
        assert np.array_equal(list(results), expected * 3)
