"""The five jobs of docs/recipes.md, against the libraries that their users would compare with."""

import re

import cv2
import numpy as np
import pytest

import gpuconv
from gpuconv.api import converter as converter_module
from gpuconv.cli.commands import run
from gpuconv.model.geometry import Size
from tests.support import ROOT, elements, libyuv


def test_a_jetson_input_takes_each_rows_own_chroma(tmp_path):
    """Chroma rows alternate between red and blue, and the padding is green."""
    width, height, pitch = 40, 12, 64
    luma, chroma = np.zeros((height, pitch), np.uint8), np.zeros((2, height // 2, pitch // 2), np.uint8)
    red, blue = (81, 90, 240), (41, 240, 110)
    rows = np.array([red, blue] * (height // 4))
    luma[:, :width] = rows[:, :1].repeat(2, axis=0)
    chroma[..., : width // 2] = rows.T[1:, :, None]
    (tmp_path / "camera.bin").write_bytes(luma.tobytes() + chroma.tobytes())
    flags = f"--in-format i420 --in-size {width}x{height} --in-stride {pitch} --format rgba --white 255"
    assert (
        run(["convert", f"{tmp_path}/camera.bin", f"{tmp_path}/x.npy", *flags.split(), "--chroma-filter", "nearest"])
        == 0
    )

    (picture,) = np.load(tmp_path / "x.npy")
    expected = np.array([(255, 0, 0, 255), (0, 0, 255, 255)] * (height // 4)).repeat(2, axis=0)
    assert picture.dtype == np.float32 and np.abs(picture - expected[:, None]).max() < 1
    y, x = np.mgrid[:height, :width]
    right, wrong = (chroma[0].take(row + x // 2, mode="clip") for row in (y // 2 * (pitch // 2), y * pitch // 4))
    assert (right != wrong).any(axis=1).tolist() == [False, True] * (height // 2), "the usual fault would show"


@pytest.mark.parametrize(("size", "frames"), [(Size(1164, 874), 100), (Size(1152, 846), 10)], ids=str)
def test_camera_rgb_to_i420_beside_libyuv(size, frames):
    try:
        libyuv.library()
    except OSError:
        pytest.skip("needs libyuv (Debian's libyuv0)")
    options = {"out_matrix": "bt601", "chroma_filter": "area", "out_siting": "center"}
    to_i420 = gpuconv.Converter(in_format="bgr", in_size=size, format="i420", **options)
    random, theirs = np.random.default_rng(0), np.empty(to_i420.shape, np.uint8)
    two_off = []
    for _ in range(frames):
        frame = np.frombuffer(random.bytes(3 * size.pixels), np.uint8)
        libyuv.convert("bgr", "i420", size, frame, theirs)
        luma, chroma = np.split(np.abs(to_i420(frame).astype(np.int16) - theirs), [size.pixels])
        assert luma.max() <= 1 and chroma.max() <= 2
        two_off.append(np.mean(chroma == 2))
    assert np.mean(two_off) <= 1e-4


def test_the_recipes_command_passes_libyuvs_output(tmp_path, monkeypatch):
    try:
        libyuv.library()
    except OSError:
        pytest.skip("needs libyuv (Debian's libyuv0)")
    monkeypatch.chdir(tmp_path)
    size = Size(1164, 874)
    frame, theirs = np.frombuffer(np.random.default_rng(0).bytes(3 * size.pixels), np.uint8), np.empty(1164 * 1311, "B")
    libyuv.convert("bgr", "i420", size, frame, theirs)
    frame.tofile("camera_1164x874.bgr")
    theirs.tofile("libyuv.i420")
    page = (ROOT / "docs/recipes.md").read_text().replace("\\\n", "")
    assert run(re.search(r"^gpuconv (verify .*libyuv.i420.*)", page, re.MULTILINE)[1].split()) == 0


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_blend_linear_beside_opencv(dtype, channels):
    """tests/backends/conformance/test_arrays.py holds all six types to the formula."""
    random = np.random.default_rng(0)
    a, b, out = (elements(random, (90, 120, channels), dtype)[n : n + 71, 3 * n : 3 * n + 103] for n in range(3))
    weights = [random.random((80, 140), np.float32)[n : n + 71, 5 * n : 5 * n + 103] for n in (3, 4)]
    gpuconv.blend_linear(a, b, *weights, out=out)
    apart = np.abs(out - cv2.blendLinear(a, b, *weights).reshape(out.shape).astype(float))
    assert apart.max() <= 300e-5 if dtype == "float32" else apart.max() <= 1 and apart.mean() < 1e-3


def openpose_cubic(length):
    """The matrix that enlarges 8 times as OpenPose does. It has a = -0.5, and clamps the index before the fraction."""
    centres, matrix = (np.arange(8 * length) + 0.5) / 8 - 0.5, np.zeros((8 * length, length))
    base = np.floor(centres).astype(int).clip(0, length - 1)
    t = centres - base
    weights = (-(t**3) + 2 * t**2 - t, 3 * t**3 - 5 * t**2 + 2, -3 * t**3 + 4 * t**2 + t, t**3 - t**2)
    for tap, weight in enumerate(weights, -1):
        matrix[np.arange(8 * length), (base + tap).clip(0, length - 1)] += weight / 2
    return matrix


@pytest.mark.parametrize("channels", [19, 57])
def test_openposes_heat_maps(channels):
    maps = np.random.default_rng(0).uniform(-1, 1, (channels, 23, 41)).astype(np.float32)
    enlarged = gpuconv.resize(maps.transpose(1, 2, 0), "800%", antialias=False)
    apart = np.abs(enlarged.transpose(2, 0, 1) - openpose_cubic(23) @ maps @ openpose_cubic(41).T)
    assert apart[:, 4:, 4:].max() <= 1e-6
    # The manual gives these shares of the range, which is 2 here. The filter along the line can overshoot by a quarter.
    for line, share in enumerate((0.36, 0.16, 0.05, 0.005)):
        assert all(share < each.max() < 2 * 1.25 * share for each in (apart[:, line, 4:], apart[:, 4:, line]))
    assert enlarged.min() < -1 and enlarged.max() > 1


def test_a_picture_mixed_with_a_colour_or_a_map():
    picture, heat = elements(np.random.default_rng(0), (2, 46, 82, 3), "uint8")
    pink = np.full_like(heat, (255, 0, 85))
    for given, whole in ((heat, heat), ((255, 0, 85), pink), ("#ff0055", pink)):
        assert np.array_equal(
            gpuconv.add_weighted(picture, given, 0.25), cv2.addWeighted(picture, 0.75, whole, 0.25, 0)
        )


BORDERS = {
    "fill": cv2.BORDER_CONSTANT,
    "clamp": cv2.BORDER_REPLICATE,
    "repeat": cv2.BORDER_WRAP,
    "mirror": cv2.BORDER_REFLECT,
}
WARPS = [[[0.9, 0.4, -21.3], [-0.35, 1.1, -4.6]], [[1.3, 0.2, -17], [0.1, 1.2, -12], [0.002, -0.001, 1]]]


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("matrix", WARPS, ids=["affine", "perspective"])
@pytest.mark.parametrize("layout", ["chw", "nc4hw4"])
def test_a_warp_of_nv21_to_a_tensor_beside_opencv(border, matrix, layout):
    """OpenCV warps each plane, chroma by the matrix that its siting gives, and the colours are made by hand.

    benchmarks/recipes.py compares with MNN itself, which is too large a download for the tests.
    """
    width, height, size, matrix = 64, 48, (90, 70), np.array(matrix)
    random = np.random.default_rng(0)
    luma, vu = random.integers(60, 200, (height, width), np.uint8), random.integers(108, 148, (24, 32, 2), np.uint8)
    mean, normal = np.array([123.7, 116.3, 103.5]), np.array([0.0171, 0.0175, 0.0174])
    tensor = gpuconv.Converter(
        in_format="nv21", in_size=(width, height), in_range="full", filter="bilinear", border=border,
        warp=np.eye(3), warp_inverse=True, warp_size=size, layout=layout, white=255, mean=mean, std=1 / normal,
    )((luma, vu), warp=matrix)  # fmt: skip

    def warped(plane, matrix, mode):
        warp = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
        return warp(np.float32(plane), matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=mode)

    mode = BORDERS["clamp" if border == "fill" else border]
    to_chroma = np.array([[0.5, 0, 0], [0, 0.5, -0.25], [0, 0, 1]]) @ np.vstack([matrix, [0, 0, 1]])[:3]
    y = warped(luma, matrix, mode)
    v, u = (warped(vu[..., n], to_chroma[: len(matrix)], mode) - 128 for n in range(2))
    rgb = np.dstack([y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u])
    rgb *= warped(np.ones_like(luma), matrix, BORDERS[border])[..., None]
    if layout == "nc4hw4":
        assert not tensor[..., 3].any()
    ours = tensor.transpose(1, 2, 0) if layout == "chw" else tensor[0, ..., :3]
    assert np.abs(ours / normal + mean - rgb).max() < 0.05


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("matrix", WARPS, ids=["affine", "perspective"])
def test_a_forward_warp_of_rgb_beside_opencv(border, matrix):
    picture, matrix = elements(np.random.default_rng(0), (48, 64, 3), "uint8"), np.array(matrix)
    fill = {"fill": "#20a0e0"} if border == "fill" else {}
    ours = gpuconv.Converter(in_format="rgb", in_size=(64, 48), warp=matrix, filter="bilinear", border=border, **fill)
    warp = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
    theirs = warp(np.float32(picture), matrix, (64, 48), borderMode=BORDERS[border], borderValue=(32, 160, 224))
    assert np.abs(ours(picture) - theirs).max() < 0.55


def test_a_new_matrix_is_one_launch_with_no_new_plan_or_kernel(emulator, monkeypatch):
    options = {"in_format": "nv21", "in_size": (64, 48), "warp_inverse": True, "layout": "nc4hw4", "mean": 0.5}
    frame = elements(np.random.default_rng(0), 64 * 72, "uint8")
    expected = [gpuconv.Converter(warp=matrix, **options)(frame) for matrix in WARPS]
    align = gpuconv.Converter(warp=np.eye(3), device="cuda", **options)
    align(frame)
    monkeypatch.delattr(converter_module, "build_plan")
    emulator.launches.clear()
    assert np.array_equal([align(frame, warp=matrix) for matrix in WARPS], expected)
    assert emulator.launches == ["affine", "projective"] and len(emulator.compiled) == 1
