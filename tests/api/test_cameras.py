"""Packed and Bayer formats agree with FFmpeg, OpenCV and their definitions, and work in every kind of call."""

import os

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import Converter, InputError, UsageError
from gpuconv.model.formats import find_format
from gpuconv.model.geometry import Size
from gpuconv.sources.file_names import read_name
from tests.support.ffmpeg import ffmpeg

WIDTH, HEIGHT = SIZE = 50, 6
ORDERS = ("rggb", "bggr", "grbg", "gbrg")
each_device = pytest.mark.parametrize("device", ["cpu", "reference"])


def codes(shape, bits=8, seed=0):
    return np.random.default_rng(seed).integers(0, 2**bits, shape).astype(np.uint8 if bits <= 8 else np.uint16)


def convert(frame, in_format, format, size=SIZE, **options):
    return Converter(in_format=in_format, in_size=size, format=format, **options)(frame)


def by_ffmpeg(data, in_format, format):
    reading = ("-f", "v210") if in_format == "v210" else ("-f", "rawvideo", "-pix_fmt", in_format)
    writing = ("-c:v", "v210") if format == "v210" else ("-pix_fmt", format)
    return ffmpeg(*reading, "-s", f"{WIDTH}x{HEIGHT}", "-i", "-", *writing, "-f", "rawvideo", "-", stdin=data.tobytes())


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        *((name, "rgb24") for name in ("rgb0", "bgr0", "0rgb", "0bgr")),
        *((name, "gbrp10le") for name in ("x2rgb10le", "x2bgr10le")),
        *((name, "yuv422p10le") for name in ("y210le", "v210")),
    ],
)
def test_the_bytes_are_those_of_ffmpeg(name, plain):
    samples = codes(WIDTH * HEIGHT * (2 if "422" in plain else 3), 8 if plain == "rgb24" else 10)
    samples = samples.clip(4, 1019) if name == "v210" else samples  # FFmpeg writes no other codes.
    theirs = by_ffmpeg(samples, plain, name)
    for device in ("cpu", "reference"):
        assert convert(samples, plain, name, device=device).tobytes() == theirs
        assert convert(theirs, name, plain, device=device).tobytes() == samples.tobytes()


@each_device
@pytest.mark.parametrize(("name", "opencv"), [("rgb565", cv2.COLOR_BGR5652RGB), ("bgr565", cv2.COLOR_BGR5652BGR)])
def test_every_565_word_has_the_nearest_codes_and_survives(name, opencv, device):
    words = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    as_opencv, white = words.view(np.uint8).reshape(256, 256, 2), np.array([31, 63, 31])
    fields = cv2.cvtColor(as_opencv, opencv) >> [3, 2, 3]  # OpenCV fills the low bits with zeros.
    rgb = convert(as_opencv, name, "rgb", (256, 256), device=device)
    assert np.array_equal(rgb, np.rint(fields * 255 / white))
    assert np.array_equal(convert(rgb, "rgb", name, (256, 256), device=device)[..., 0], words)


def test_every_code_changes_depth_to_the_nearest():
    grey = np.arange(256, dtype=np.uint8).repeat(3)
    for name, starts, whites in (("rgb565", [0, 5, 11], [31, 63, 31]), ("x2rgb10", [0, 10, 20], [1023] * 3)):
        fields = convert(grey, "rgb", name, (256, 1))[0] >> np.array(starts) & whites
        assert np.array_equal(fields, np.rint(np.arange(256)[:, None] * whites / 255))
    words = np.arange(1024, dtype=np.uint32) * (1 + 2**10 + 2**20)
    assert (np.rint(np.arange(1024) * 255 / 1023) == convert(words, "x2rgb10", "rgb", (1024, 1))[0].T).all()


@each_device
def test_mipi_packing_is_as_v4l2_documents_it(device):
    ten = convert(bytes([1, 2, 3, 255, 0b11_10_01_00]), "Y10P", "gray10", (4, 1), device=device)
    assert ten.ravel().tolist() == [4, 9, 14, 1023]
    assert convert(bytes([0xAB, 0x12, 0x3C]), "Y12P", "gray12", (2, 1), device=device).ravel().tolist() == [
        0xABC,
        0x123,
    ]


def test_the_padding_byte_is_not_alpha(tmp_path):
    pixels = codes((HEIGHT, WIDTH, 4))
    pixels[..., 3] = 0
    pixels.tofile(dump := tmp_path / "screen_50x6.XR24")
    gpuconv.convert(dump, tmp_path / "a.png")
    assert np.array_equal(Image.open(tmp_path / "a.png"), pixels[..., 2::-1])
    assert (convert(pixels, "bgrx", "bgra")[..., 3] == 255).all()
    Image.fromarray(pixels).save(tmp_path / "clear.png")
    gpuconv.convert(tmp_path / "clear.png", tmp_path / "a.xrgb", fill="#102030")
    assert (tmp_path / "a.xrgb").read_bytes() == b"\xff\x10\x20\x30" * (WIDTH * HEIGHT)


def by_the_paper(levels, order, white):
    """Bilinear interpolation plus a share of the known colour's gradient, as in equations 2 to 5 of the paper."""

    def mean(*offsets):
        kernel = np.zeros((5, 5))
        for y, x in offsets:
            kernel[2 + y, 2 + x] = kernel[2 - y, 2 - x] = 0.5 / len(offsets)
        return cv2.filter2D(levels, -1, kernel, borderType=cv2.BORDER_REFLECT_101)

    across, down, corners = mean((0, 1)), mean((1, 0)), mean((1, 1), (1, -1))
    far_across, far_down = mean((0, 2)), mean((2, 0))
    gradient = levels - (far_across + far_down) / 2
    in_row = across + 5 / 8 * (levels - (4 * corners + 2 * far_across - far_down) / 5)
    in_column = down + 5 / 8 * (levels - (4 * corners + 2 * far_down - far_across) / 5)
    sites = sites_of(order, levels.shape)
    planes = {"g": np.where(sites == "g", levels, (across + down) / 2 + gradient / 2)}
    for colour in "rb":
        at_green = np.where((sites == colour).any(axis=1, keepdims=True), in_row, in_column)
        planes[colour] = np.select([sites == colour, sites == "g"], [levels, at_green], corners + 3 / 4 * gradient)
    return np.dstack([planes[colour] for colour in "rgb"]).clip(0, white)


def sites_of(order, shape):
    rows, columns = np.indices(shape) % 2
    return np.array(list(order))[2 * rows + columns]


@each_device
@pytest.mark.parametrize("order", ORDERS)
def test_demosaicing_follows_the_paper(order, device):
    mosaic = codes((9, 37))
    rgb = convert(mosaic, f"bayer_{order}8", "rgb", (37, 9), device=device)
    assert np.abs(rgb - by_the_paper(mosaic.astype(float), order, 255)).max() <= 0.5 + 1e-9

    mosaic, sites = codes((9, 37), 12), sites_of(order, (9, 37))
    levels = ((mosaic - 200.0) / 3895 * np.select([sites == "r", sites == "b"], [1.9, 0.8], 1)).clip(0, 1)
    options = {"black_level": 200, "gains": (1.9, 0.8), "dtype": "float32", "device": device}
    floats = convert(mosaic, f"bayer_{order}12", "rgb", (37, 9), **options)
    assert np.abs(floats - by_the_paper(levels, order, 1)).max() < 1e-5


@pytest.mark.parametrize("order", ORDERS)
def test_a_photograph_has_less_error_than_with_opencv(media, order):
    picture = np.asarray(Image.open(media / "still/exif_1.jpg").reduce(4))
    sites = sites_of(order, picture.shape[:2])
    mosaic = np.select([sites == colour for colour in "rgb"], list(picture.transpose(2, 0, 1)))
    ours = convert(mosaic, f"bayer_{order}8", "rgb", mosaic.shape[::-1])
    bilinear = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{order.upper()}2RGB"))
    assert cv2.PSNR(ours, picture) > cv2.PSNR(bilinear, picture) + 3 > 25


def test_the_levels_and_linear_light_give_a_viewable_picture(tmp_path):
    grey = 0.2158605  # This light has the sRGB code 128.
    samples = np.rint(64 + 959 * grey / np.tile([[2, 1], [1, 1.6]], (4, 4))).astype(int).reshape(8, 2, 4)
    low_bits = ((samples & 3) << [0, 2, 4, 6]).sum(axis=2, keepdims=True)
    np.dstack([samples >> 2, low_bits]).astype(np.uint8).tofile(dump := tmp_path / "bayer_rggb10p_8x8.raw")
    gpuconv.convert(dump, tmp_path / "a.png", black_level=64, gains="2,1.6", in_colorspace="linear")
    assert (np.asarray(Image.open(tmp_path / "a.png")) == 128).all()
    for dtype in ("uint16", "float32"):
        gpuconv.convert(dump, tmp_path / f"{dtype}.npy", format="source", dtype=dtype)
        assert np.array_equal(np.load(tmp_path / f"{dtype}.npy").ravel(), samples.ravel())


@pytest.mark.parametrize(("name", "bits"), [("bayer_grbg12", 12), ("rgb565", 16)])
def test_an_array_file_gives_its_own_size(tmp_path, name, bits):
    np.save(tmp_path / "a.npy", frames := codes((2, HEIGHT, WIDTH), bits))
    gpuconv.convert(tmp_path / "a.npy", tmp_path / "b.npy", in_format=name)
    assert np.array_equal(np.load(tmp_path / "b.npy"), convert(frames, name, "rgb"))


def test_a_batch_gives_the_levels_only_to_bayer(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a_50x6.srggb8", "b_50x6.gray"):
        codes(SIZE).tofile(tmp_path / "in" / name)
    gpuconv.batch(tmp_path / "in", f"{tmp_path}/out/{{stem}}.rgb", black_level=30)
    for stem, name, options in (("a", "bayer_rggb8", {"black_level": 30}), ("b", "gray", {})):
        expected = convert(codes(SIZE).ravel(), name, "rgb", **options)
        assert (tmp_path / f"out/{stem}_50x6.rgb").read_bytes() == expected.tobytes()


@pytest.mark.parametrize("pair", ["bayer_rggb10p bgrx", "bgrx rgb565", "v210 x2rgb10", "rgb565 v210"])
def test_verify_passes_a_right_file_and_fails_a_wrong_one(tmp_path, pair):
    in_format, format = pair.split()
    source, result = tmp_path / f"a_50x6.{in_format}", tmp_path / f"b.{format}"
    codes(find_format(in_format).layout(Size(*SIZE)).frame_bytes).tofile(source)
    gpuconv.convert(source, result)
    data = np.fromfile(result, np.uint8)
    assert gpuconv.verify(source, format=format).passed
    if format == "bgrx":
        data[3::4] = 0
    data.tofile(result)
    assert gpuconv.verify(source, against=result).passed
    for number, wrong in enumerate((data[::-1], data[:-4], np.tile(data, 3)[: len(data) * 3 // 2])):
        wrong.tofile(result)
        assert not gpuconv.verify(source, against=result, diff=tmp_path / f"{number}.png").passed


@pytest.mark.parametrize(("frames", "is_pipe"), [(1, False), (3, False), (1, True), (3, True)])
def test_a_dump_from_android_may_lack_the_last_byte_of_each_frame(tmp_path, frames, is_pipe):
    whole = codes((frames, 450))
    whole[:, -1] = whole[:, -3]
    (path := tmp_path / "a.raw").write_bytes(data := whole[:, :-1].tobytes())
    options = {"in_format": "nv21", "in_size": SIZE} | ({"in_frame_bytes": 449} if is_pipe and frames > 1 else {})
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    report = gpuconv.convert(f"/dev/fd/{reading}" if is_pipe else path, tmp_path / "a.nv21", **options)
    os.close(reading)
    assert (tmp_path / "a.nv21").read_bytes() == whole.tobytes()
    assert any("last chroma byte" in note for note in report.notes)


@pytest.mark.parametrize("length", [448, 899])
def test_other_short_dumps_are_still_refused(tmp_path, length):
    (tmp_path / "a_50x6.nv21").write_bytes(bytes(length))
    with pytest.raises(InputError, match="not a whole number"):
        gpuconv.convert(tmp_path / "a_50x6.nv21", tmp_path / "a.rgb")


def test_the_names_of_v4l2_and_ffmpeg():
    names = {"XR24": "bgrx", "XBGR32": "bgrx", "BX24": "xrgb", "AR24": "bgra", "V4L2_PIX_FMT_BGRA32": "abgr"}
    names |= {"RGBP": "rgb565", "BA81": "bayer_bggr8", "BA10": "bayer_grbg10", "BYR2": "bayer_bggr16", "NM21": "nv21"}
    names |= {"pgAA": "bayer_grbg10p", "pGAA": "bayer_gbrg10p", "pRCC": "bayer_rggb12p", "Y10": "gray10"}
    names |= {"V4L2_PIX_FMT_SGBRG12P": "bayer_gbrg12p", "bayer_rggb16le": "bayer_rggb16", "bgr565le": "bgr565"}
    assert {name: find_format(name).name for name in names} == names
    assert not any(map(find_format, ("Y444", "bgra32", "pgaa", "rgb565be", "bayer_rggb8le")))


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a_bayer_grbg12p_8x8.raw", "bayer_grbg12p"),
        ("a_8x8.pRAA", "bayer_rggb10p"),
        ("a_BGGR_raw8_8x8.raw", "bayer_bggr8"),
        ("a_rggb_16bit_8x8.bin", "bayer_rggb16"),
        ("from_bayer_rggb_nv12_yuv420_8x8.yuv", "nv12"),
        ("a_v210_8x8.yuv", "v210"),
        *((name, None) for name in ("a_rggb_8x8.raw", "a_rggb_10bit_8x8.raw", "a_8x8.argb32", "a_8x8.pgAA")),
    ],
)
def test_a_file_name_gives_a_format_only_if_it_is_certain(name, format):
    assert [find_format(word).name for word in read_name(name).formats if find_format(word)] == [format] * bool(format)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "bayer_rggb8"}, "reads bayer_rggb8, but does not write it"),
        ({"format": "gray10p"}, "such as gray10"),
        ({"format": "bgrx", "layout": "chw"}, "bgrx cannot be one"),
        ({"format": "rgb565", "dtype": "float32"}, "rgb565 cannot be one"),
        ({"in_format": "bayer_rggb"}, "and a depth"),
        ({"in_format": "pgaa"}, "exact case"),
        ({"in_dtype": "float32"}, "not bayer_rggb8"),
        ({"in_size": "1x8"}, "2x2"),
        ({"black_level": 255}, "not below white"),
        ({"gains": "2"}, "two factors"),
        ({"gains": "nan,1"}, "two factors"),
        ({"in_format": "gray", "gains": "2,2"}, "applies to Bayer"),
        ({"format": "source", "black_level": 3}, "applies to Bayer"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        Converter(**{"in_format": "bayer_rggb8", "in_size": SIZE} | options)


@pytest.mark.parametrize(
    ("lengths", "strides", "message"),
    [
        ((32, 15, 14), {"row_strides": (8, 8, 8), "pixel_strides": (1, 2, 2)}, "Plane 2 .* at least 15"),
        ((32, 15, 15), {"row_strides": (8, 4, 4), "pixel_strides": (1, 2, 2)}, "do not hold"),
        ((32, 15, 15), {"row_strides": (8, 8, 8), "pixel_strides": (1, -2, 2)}, "do not hold"),
        ((32, 15), {"row_strides": (8, 8)}, "3 planes"),
        ((32, 15, 15), {"pixel_strides": (1, 2, 2)}, "row_strides"),
    ],
)
def test_strides_that_leave_a_buffer_are_refused(lengths, strides, message):
    with pytest.raises(UsageError, match=message):
        Converter(in_format="i420", in_size=(8, 4))(tuple(map(bytes, lengths)), **strides)
