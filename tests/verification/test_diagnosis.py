"""The diagnosis names each fault. The faults come from converters that share no code with it, and real libraries."""

import shlex
from ctypes.util import find_library
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.cli.commands import run
from gpuconv.model.geometry import Size
from gpuconv.verification.diagnosis.faults import of_kind
from tests.support import SAMPLES, faulty, libyuv
from tests.support.ffmpeg import ffmpeg

WIDTH, HEIGHT = 100, 60
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
I420 = faulty.YuvLayout("i420", WIDTH, HEIGHT, WIDTH, HEIGHT, "bt601", full_range=False)
needs_libyuv = pytest.mark.skipif(not find_library("yuv"), reason="needs libyuv (Debian's libyuv0)")


@pytest.fixture(scope="module")
def rgb():
    with gpuconv.read(SAMPLES / "balloons_192x108.i420", resize=(WIDTH, HEIGHT), device="cpu") as reader:
        picture = next(reader).data
    return np.clip(picture + np.random.default_rng(0).integers(-9, 10, picture.shape), 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def yuv(rgb):
    return faulty.to_yuv(rgb, I420, {})


@pytest.fixture
def verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def verify(input, output, **options):
        (tmp_path / "in.raw").write_bytes(input.tobytes())
        (tmp_path / "theirs.raw").write_bytes(output.tobytes())
        description = {"in_format": "rgb" if input.ndim == 3 else "i420", "in_size": (WIDTH, HEIGHT)}
        return gpuconv.verify("in.raw", against="theirs.raw", **description | options)

    return verify


def ids(result):
    return {cause.id for cause in result.causes}


YUV_TO_RGB_FAULTS = {
    "matrix": "bt709",
    "range": "other",
    "coefficients": (2, 1, 1.13),
    "uv-swapped": True,
    "rb-swapped": True,
    "layout": True,
    "stride": ("pitch", 32),
    "chroma-rows": True,
    "chroma-sampling": "repeated",
    "flipped": "down",
    "shifted": (1, 0),
    "no-clamp": True,
    "truncation": True,
    "scale": "alpha",
    "unwritten": 16,
    "signed": "all",
    "offset": True,
    "chroma-index": "y",
}


def test_every_cause_is_planted_here():
    assert set(of_kind("matrix", "other")) == {*YUV_TO_RGB_FAULTS, "filter", "normalisation", "ratio", "warp"}


@pytest.mark.parametrize("id", YUV_TO_RGB_FAULTS)
def test_one_fault_from_yuv_to_rgb(verify, yuv, id):
    result = verify(yuv, faulty.to_rgb(yuv, I420, "rgba", False, {id: YUV_TO_RGB_FAULTS[id]}), format="rgba")
    assert ids(result) == {id} and result.causes[0].fix
    assert result.passed == (id == "truncation")
    assert result.remaining.rms_error < 0.35 < result.error.rms_error


@pytest.mark.parametrize(
    "faults",
    [
        {"matrix": "bt2020"},
        {"range": "twice"},
        {"coefficients": (0, 2, 1.4)},
        {"uv-swapped": True, "flipped": "across"},
        {"rb-swapped": True, "truncation": True},
        {"layout": True, "range": "other"},
        {"layout": True, "uv-swapped": True},
        {"offset": True, "no-clamp": True},
        {"signed": True},
        {"chroma-sampling": "centred", "unwritten": 8},
    ],
    ids="+".join,
)
def test_faults_from_rgb_to_yuv(verify, rgb, faults):
    assert ids(verify(rgb, faulty.to_yuv(rgb, I420, faults), format="i420")) == set(faults)


def test_ten_bits_at_the_wrong_end(verify, rgb):
    layout = faulty.YuvLayout("p010", WIDTH, HEIGHT, WIDTH, HEIGHT, "bt601", full_range=False)
    result = verify(rgb, faulty.to_yuv(rgb, layout, {"scale": True}), format="p010")
    assert ids(result) == {"scale"} and "10 bits at the low end" in result.causes[0].message


@pytest.mark.parametrize(
    ("faults", "expected_text"),
    [
        ({"filter": ("opencv", cv2.INTER_LINEAR)}, "bilinear filter and no antialiasing"),
        ({"filter": ("ffmpeg", "bicubic")}, "a = -0.6"),
        ({"layout": True}, "HWC"),
        ({"normalisation": "reversed"}, "the mean is in the reverse channel order and the deviation is"),
        ({"scale": True}, "runs from 0 to 255"),
    ],
)
def test_faults_in_a_tensor(verify, rgb, faults, expected_text):
    output = faulty.to_tensor(rgb, (40, 32), MEAN, STD, faults)
    result = verify(rgb, output, resize=(40, 32), layout="chw", mean=tuple(MEAN), std=tuple(STD))
    assert ids(result) == set(faults) and expected_text in result.causes[0].message


@pytest.mark.parametrize(
    "faults",
    [
        {"matrix": "bt709", "range": "other", "chroma-sampling": "repeated"},
        {"uv-swapped": True, "layout": True},
        {"rb-swapped": True, "flipped": "across"},
        {"chroma-sampling": "centred"},
    ],
    ids="+".join,
)
def test_the_flags_give_the_same_picture(verify, yuv, faults):
    result = verify(yuv, faulty.to_rgb(yuv, I420, "rgb", False, faults))
    assert ids(result) == set(faults) and not result.passed
    flags = [word for cause in result.causes for word in cause.flags]
    command = shlex.split(f"verify in.raw --against theirs.raw --in-format i420 --in-size {WIDTH}x{HEIGHT}")
    assert run(command + flags) == 0


@pytest.mark.parametrize(
    ("faults", "expected_text"),
    [
        ({"chroma-index": "x"}, "at byte (y / 2) * pitch + x, but it is at (y / 2) * pitch + (x / 2) * 2"),
        ({"chroma-index": "no pixel stride"}, "at byte (y / 2) * pitch + (x / 2), but"),
        ({"stride": "output in pixels"}, "the width in pixels, and not in bytes"),
    ],
)
def test_wrong_addresses_in_nv12_to_rgb(verify, rgb, faults, expected_text):
    layout = replace(I420, format="nv12")
    nv12 = faulty.to_yuv(rgb, layout, {})
    result = verify(nv12, faulty.to_rgb(nv12, layout, "rgb", False, faults), in_format="nv12")
    assert ids(result) == set(faults) and expected_text in result.causes[0].message


def test_an_integer_scale_factor(verify, rgb):
    output = faulty.to_thumbnail(rgb, (40, 32), {"ratio": "integer", "filter": ("opencv", cv2.INTER_LINEAR)})
    result = verify(rgb, output, resize=(40, 32), filter="bilinear", no_antialias=True)
    assert (
        ids(result) == {"ratio"}
        and "2 and 1 input pixels in x and y, instead of 2.5 and 1.875" in result.causes[0].message
    )


@pytest.mark.parametrize("fault", ["not inverted", "transposed"])
def test_a_wrong_warp_and_its_flags(verify, rgb, fault):
    matrix = np.array([[0.9, 0.3, 11], [-0.2, 1.1, 5]])
    result = verify(rgb, faulty.warped(rgb, matrix, {"warp": fault}), warp=matrix, filter="bilinear")
    assert ids(result) == {"warp"}
    command = f"verify in.raw --against theirs.raw --in-format rgb --in-size {WIDTH}x{HEIGHT} --filter bilinear"
    assert run([*command.split(), *result.causes[0].flags]) == 0


def test_a_fault_in_a_letterbox_and_in_a_blend(verify, yuv):
    for options in ({"resize": "64x64", "fit": "contain", "fill": "#727272"}, {"blend": "#ff0000"}):
        output = gpuconv.Converter(in_format="i420", in_size=(WIDTH, HEIGHT), in_range="full", **options)(yuv)
        assert ids(verify(yuv, output, **options)) == {"range"}


def _where(mask, rgb, by=20):
    return np.where(mask[..., None], rgb ^ by, rgb)


Y, X = np.mgrid[:HEIGHT, :WIDTH]
OBSERVED = [
    ("component", "all of the error is in G", lambda rgb: rgb ^ np.uint8([0, 8, 0])),
    ("periodic", "all of the error is in the odd columns", lambda rgb: _where(X % 2 == 1, rgb)),
    ("periodic", "rows 4 to 7 of every 8", lambda rgb: _where(Y % 8 >= 4, rgb)),
    ("region", "in columns 70 to 99, out of 100", lambda rgb: _where(X >= 70, rgb)),
    ("growth", "steadily along y", lambda rgb: np.uint8(rgb * (1 - Y / 200)[..., None])),
    ("values", "all of the error is where the correct value is from 201", lambda rgb: np.where(rgb > 200, 0, rgb)),
    ("curve", "each value follows from the correct one", lambda rgb: np.uint8(255 * (rgb / 255) ** 0.8)),
    ("moved", "(1.000 * x -31.0, 1.000 * y +0.0)", lambda rgb: np.roll(rgb, 31, axis=1)),
    ("repeated", "repeats every 50 columns", lambda rgb: np.tile(rgb[:, :50], (1, 2, 1))),
]


@pytest.mark.parametrize(("id", "expected_text", "change"), OBSERVED, ids=[row[0] for row in OBSERVED])
def test_an_unknown_fault_gets_observations_and_no_cause(verify, rgb, id, expected_text, change):
    result = verify(rgb, change(rgb))
    assert not result.passed and result.causes == [] and result.remaining == result.error
    assert any(each.id == id and expected_text.lower() in each.message.lower() for each in result.observations)


def test_unlisted_faults_that_resemble_listed_ones(verify, rgb, yuv):
    """These are two of the model-written faults of benchmarks/unlisted. A listed fault would lower each error."""
    luma, chroma = np.split(yuv, [WIDTH * HEIGHT])
    saturated = np.append(luma, np.maximum(chroma, 128))  # Chroma becomes unsigned before 128 is added.
    result = verify(rgb, saturated, format="i420")
    assert result.causes == [] and "is in chroma" in result.observations[0].message
    exchanged = np.append(luma.reshape(-1, 2)[:, ::-1], chroma)  # The two luma samples of each pair change places.
    result = verify(yuv, faulty.to_rgb(exchanged, I420, "rgb", False, {}))
    assert result.causes == [] and "is in luma" in result.observations[0].message


def test_a_true_cause_is_withheld_if_structure_remains_but_not_if_noise_does(verify, yuv):
    swapped = faulty.to_rgb(yuv, I420, "rgb", False, {"rb-swapped": True})
    assert ids(verify(yuv, _where(Y % 2 == 1, swapped))) == set()
    result = verify(yuv, np.uint8(np.clip(np.rint(np.random.default_rng(0).normal(swapped, 3)), 0, 255)))
    assert ids(result) == {"rb-swapped"} and "noise with no structure" in result.conclusion


@needs_libyuv
def test_libyuv_truncates_only_chroma(verify, rgb):
    libyuv.convert("rgb", "i420", Size(WIDTH, HEIGHT), rgb, output := np.empty(WIDTH * HEIGHT * 3 // 2, np.uint8))
    result = verify(rgb, output, format="i420", chroma_filter="area", out_siting="center")
    assert ids(result) == {"truncation"} and "truncates U and V" in result.causes[0].message
    assert result.remaining.rms_error < 0.35 < result.error.rms_error


def test_a_correct_file_has_no_causes(verify, yuv):
    result = verify(yuv, faulty.to_rgb(yuv, I420, "rgb", False, {}))
    assert result.passed and result.causes == []
    assert verify(yuv, faulty.fixed_point_to_rgb(yuv, I420)).causes == []


def test_noise_has_no_causes(verify, yuv):
    right = faulty.to_rgb(yuv, I420, "rgb", False, {})
    random = np.random.default_rng(1)
    for output in (np.clip(np.rint(random.normal(right, 3)), 0, 255), random.integers(0, 256, right.shape)):
        result = verify(yuv, output.astype(np.uint8))
        assert not result.passed and result.causes == [] and "No known fault" in result.conclusion
        assert [observation.id for observation in result.observations] == ["size"]


@pytest.mark.parametrize("byte", [0, 0xCD])
def test_a_buffer_that_was_never_written(verify, yuv, byte):
    result = verify(yuv, np.full((HEIGHT, WIDTH, 3), byte, np.uint8))
    assert ids(result) == {"unwritten"} and "Nothing was written" in result.causes[0].message


def test_planes_and_quarters_that_were_never_written(verify, rgb, yuv):
    output = faulty.to_rgb(yuv, I420, "rgba", False, {"matrix": "bt709"})
    output[..., 3] = 0
    result = verify(yuv, output, format="rgba")
    assert ids(result) == {"matrix", "unwritten"} and result.causes[1].message == "The converter does not write alpha."
    assert ids(verify(rgb, np.where(np.arange(len(yuv)) < WIDTH * HEIGHT, yuv, 0), format="i420")) == {"unwritten"}
    output = faulty.to_rgb(yuv, I420, "rgb", False, {})
    output[30:], output[:, 50:] = 0, 0
    assert "last 30 rows and the last 50 columns" in verify(yuv, output).causes[0].message


def test_a_saturated_picture_is_no_fault_of_scale(verify, yuv):
    """A converter that does not subtract 128 from chroma gives such a picture."""
    output = faulty.decode(yuv, I420, {}) + 128 * np.array([1.596, -1.205, 2.017])
    assert "scale" not in ids(verify(yuv, np.clip(np.rint(output), 0, 255).astype(np.uint8)))


def test_the_jetson_kernel():
    theirs = SAMPLES / "balloons_by_faulty_kernel.rgba"
    result = gpuconv.verify(SAMPLES / "balloons_192x108.i420", against=theirs, white=255)
    assert ids(result) == {"scale", "range", "coefficients", "no-clamp", "chroma-rows", "chroma-sampling"}
    message = next(cause.message for cause in result.causes if cause.id == "coefficients")
    assert "for blue, the coefficient of U is 2.303. All the others match" in message and "which has 2.032" in message
    assert result.remaining.max_error < 0.1


def test_opencv_repeats_chroma_and_raises_luma(verify, yuv):
    dark = yuv.copy()
    dark[: 20 * WIDTH] //= 12
    result = verify(dark, cv2.cvtColor(dark.reshape(-1, WIDTH), cv2.COLOR_YUV2RGB_I420))
    assert ids(result) == {"chroma-sampling"} and result.remaining.max_error < 1
    assert any("luma below 16" in note for note in result.notes)


def test_ffmpeg_takes_untagged_frames_for_bt601(verify, yuv, tmp_path):
    (tmp_path / "in.raw").write_bytes(yuv.tobytes())
    ffmpeg("-f", "rawvideo", "-s", f"{WIDTH}x{HEIGHT}", "-i", "in.raw", "-pix_fmt", "rgb24", "output.png")
    result = verify(yuv, np.asarray(Image.open("output.png")), in_matrix="bt709")
    assert ids(result) - {"truncation"} == {"matrix", "chroma-sampling"}
