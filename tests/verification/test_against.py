"""The files that `verify --against` takes, the mismatches that it finds in them, and its report."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.cli.commands import run
from tests.support import SAMPLES
from tests.support.outputs import pixels

INPUT = "clip_48x32.i420"
FRAME = "frame_48x32.i420"


@pytest.fixture(autouse=True)
def correct(tmp_path, monkeypatch):
    """Write a clip of three frames and a file with its first frame, and return the three frames as correct RGB."""
    monkeypatch.chdir(tmp_path)
    convert = gpuconv.Converter(in_format="i420", in_size=(192, 108), crop="96x64+0+0", resize="48x32", format="i420")
    source = (SAMPLES / "balloons_192x108.i420").read_bytes()
    frames = np.array([convert(source, crop=(96, 64, left, 20)) for left in (10, 40, 90)])
    frames.tofile(INPUT)
    frames[0].tofile(FRAME)
    return gpuconv.Converter(in_format="i420", in_size=(48, 32))(frames)


def failure(input, against, **options):
    """Check that the file fails. Return each cause's id and flags, and the message of the first cause."""
    result = gpuconv.verify(input, against=against, **options)
    assert not result.passed
    return [(cause.id, " ".join(cause.flags)) for cause in result.causes], result.causes[0].message


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.rgb", {}),
        ("x.bgra", {"white": 255}),
        ("x.yuv", {"resize": "31x17"}),
        ("x.p010", {}),
        ("x.y4m", {"rotate": 90, "in_fps": 10}),
        ("x.npy", {"layout": "chw", "mean": 0.5, "dtype": "float16", "count": 5}),
        ("x/", {"format": "gray", "frames": "1:"}),
        ("x/%02d.png", {"blend": "#ff0000"}),
        ("x.tif", {"frame": 0, "dtype": "float32"}),
        ("x.png", {"frame": 1, "warp": "1,0.1,0,0,1,2"}),
    ],
)
def test_what_convert_wrote_passes(name, options):
    gpuconv.convert(INPUT, name, **options)
    result = gpuconv.verify(INPUT, against=name, **options)
    assert result.passed and result.causes == [] and result.frames


def test_the_tolerance_and_the_worst_sample(correct):
    correct[2, 5, 7, 1] += 3
    correct.tofile("x.rgb")
    result = gpuconv.verify(INPUT, against="x.rgb")
    assert not result.passed and result.causes == [] and result.diagnosed_frame == 2
    assert result.to_json()["planes"][1]["worst"] == {"frame": 2, "x": 7, "y": 5}
    assert [gpuconv.verify(INPUT, against="x.rgb", tolerance=limit).passed for limit in (2, 3)] == [False, True]


def test_a_nan_fails(correct):
    floats = correct[0] / np.float32(255)
    floats[3, 3, 0] = np.nan
    np.save("x.npy", floats)
    result = gpuconv.verify(FRAME, against="x.npy", dtype="float32")
    assert not result.passed and json.dumps(result.to_json(), allow_nan=False)
    assert not gpuconv.verify(FRAME, against="x.npy", dtype="float32", min_psnr=1).passed


@pytest.mark.parametrize(
    ("change", "id", "flags", "message_part"),
    [
        (lambda rgb: rgb.astype(np.float32), "length", "--white 255", "float32"),
        (lambda rgb: rgb / 255, "length", "", "float64"),
        (lambda rgb: np.dstack([rgb, np.full((32, 48), 255, np.uint8)]), "length", "--format rgba", "rgba"),
        (lambda rgb: np.pad(rgb.reshape(32, -1), [(0, 0), (0, 112)]), "stride", "", "stride of 256 bytes"),
        (lambda rgb: np.pad(rgb, [(0, 4), (0, 5), (0, 0)]), "stride", "", "159 bytes instead of 144 and 36 stored"),
        (lambda rgb: np.append(np.ones(54, np.uint8), rgb), "length", "", "header of 54 bytes"),
        (lambda rgb: rgb.ravel()[:-500], "length", "", "lacks its last 500 bytes"),
        (lambda rgb: np.array([rgb, rgb]), "length", "", "holds 2 frames, but should hold 1"),
        (lambda rgb: rgb[:0], "length", "", "holds 0 bytes"),
    ],
)
def test_a_wrong_length_is_a_mismatch(correct, change, id, flags, message_part):
    change(correct[0]).tofile("x.rgb")
    causes, message = failure(FRAME, "x.rgb")
    assert causes == [(id, flags)] and message_part in message


def test_a_guess_that_does_not_explain_the_picture_is_no_cause(correct, capsys):
    np.append(np.ones(54, np.uint8), correct[0] ^ 32).tofile("x.rgb")
    result = gpuconv.verify(FRAME, against="x.rgb").to_json()
    assert [cause["message"] for cause in result["causes"]] == [
        "x.rgb holds 4,662 bytes, but a frame of 48x32 rgb takes 4,608."
    ]
    assert result["observations"][-1]["id"] == "length" and set(result["observations"][0]) == {"id", "message"}
    (correct[0] ^ 32).tofile("x.rgb")
    assert run(["verify", FRAME, "--against", "x.rgb"]) == 1
    report = capsys.readouterr().err
    assert "observations" in report and "Fix" not in report


def test_too_few_frames(correct):
    correct[:2].tofile("x.rgb")
    assert failure(INPUT, "x.rgb")[0] == [("length", "--frames 2")]


def test_the_diagnosis_continues_after_a_mismatch(correct):
    correct[0, ..., ::-1].astype(np.float32).tofile("x.rgb")
    assert failure(FRAME, "x.rgb")[0] == [("length", "--white 255"), ("rb-swapped", "--format bgr")]


def test_headers_that_disagree(correct):
    np.save("x.npy", np.moveaxis(correct, 3, 1))
    assert failure(INPUT, "x.npy")[0] == [("layout", "--layout chw")]
    Image.fromarray(np.rot90(correct[0])).save("turned.png")
    assert failure(FRAME, "turned.png")[0] == [("size", "")]
    gpuconv.convert(FRAME, "small.png", resize="24x16")
    assert failure(FRAME, "small.png")[0] == [("size", "--resize 24x16")]


@pytest.mark.parametrize("name", ["x.png", "x.rgb"])
def test_the_flags_for_a_size_go_with_the_options_that_were_given(name):
    gpuconv.convert(FRAME, name, shorter_side=16)
    assert failure(FRAME, name, shorter_side=16, center_crop="16x16")[0][0][1] == "--center-crop 24x16"
    assert gpuconv.verify(FRAME, against=name, shorter_side=16, center_crop="24x16").passed
    gpuconv.convert(FRAME, name, resize="26x17", overwrite=True)  # The longer side is rounded up, and not down.
    (cause,) = gpuconv.verify(FRAME, against=name, shorter_side=17).causes
    assert "26x17" in cause.message and not cause.flags and "--resize" not in cause.fix


def test_the_error_in_a_packed_format_is_located_without_its_coarse_rounding():
    gpuconv.convert(FRAME, "in.png")
    gpuconv.convert("in.png", "x.raw", format="rgb565")
    words = np.fromfile("x.raw", "<u2").reshape(32, 48)
    words[8:12] ^= 0x0040  # This moves green by two of its 64 codes.
    words.tofile("x.raw")
    result = gpuconv.verify("in.png", against="x.raw", format="rgb565")
    assert not result.passed and not result.causes
    assert any(each.message.endswith("is in rows 8 to 11, out of 32.") for each in result.observations)
    assert float(result.observations[-1].message.split(" R ")[1].split(",")[0]) < 0.5


def test_plain_numbers_have_no_psnr_to_pass():
    np.save("x.npy", np.arange(12, dtype=np.int32).reshape(3, 4))
    with pytest.raises(gpuconv.UsageError, match="--min-psnr is for pictures"):
        gpuconv.verify("x.npy", against="x.npy", format="source", min_psnr=3)


@pytest.mark.parametrize("format", ["nv12", "p010", "v210", "gray", "bgra"])
def test_the_diff_image_shows_the_right_colours(format):
    Image.new("RGB", (48, 32), colour := (90, 90, 90) if format == "gray" else (200, 60, 20)).save("flat.png")
    gpuconv.convert("flat.png", "x.raw", format=format)
    assert gpuconv.verify("flat.png", against="x.raw", format=format, diff="diff.png").passed
    assert np.sum(np.abs(pixels("diff.png").astype(int) - colour).max(axis=2) <= 1) >= 2 * 48 * 32


def test_opaque_alpha_in_an_image_is_no_fault(correct):
    Image.fromarray(correct[0]).convert("RGBA").save("x.png")
    assert gpuconv.verify(FRAME, against="x.png").passed


def test_standard_input(correct):
    command = [sys.executable, "-m", "gpuconv", "verify", INPUT, "--against", "-", "--json"]
    process = subprocess.run(command, input=correct.tobytes(), capture_output=True, check=True)
    assert json.loads(process.stdout)["frames"] == 3


def test_the_report_and_the_diff_image(correct, capsys):
    correct[..., ::-1].tofile("x.rgb")
    assert run(["verify", INPUT, "--against", "x.rgb", "--diff", "diff.png"]) == 1
    out, err = capsys.readouterr()
    assert out == "" and "rb-swapped" in err and "Fix: " in err and "--format bgr" in err and "falls from" in err
    sheet = pixels("diff.png")
    assert sheet.shape[1] > 3 * 48
    colours = {tuple(pixel) for pixel in sheet.reshape(-1, 3).tolist()}
    worst = gpuconv.verify(INPUT, against="x.rgb").diagnosed_frame
    assert {tuple(correct[worst, 16, 24]), tuple(correct[worst, 16, 24, ::-1])} <= colours
    with pytest.raises(gpuconv.OutputError, match="--overwrite"):
        gpuconv.verify(INPUT, against="x.rgb", diff="diff.png")


def test_the_diff_image_never_replaces_an_input(correct):
    Image.fromarray(correct[0]).save("x.png")
    with pytest.raises(gpuconv.Error, match="input"):
        gpuconv.verify(FRAME, against="x.png", diff="x.png", overwrite=True)
    assert np.array_equal(pixels("x.png"), correct[0])


@pytest.mark.parametrize(
    ("arguments", "code", "message_part"),
    [
        (["--against", "x.rgb"], 2, "needs the input"),
        ([INPUT, "--diff", "d.png"], 2, "Add --against"),
        ([INPUT, "--tolerance", "2"], 2, "Add --against"),
        ([INPUT, "--against", FRAME, "--tolerance", "-1"], 2, "--tolerance takes"),
        ([INPUT, "--against", str(SAMPLES / "motion.mp4")], 2, "add --min-psnr"),
        ([INPUT, "--min-psnr", "30"], 2, "Add --against"),
        ([INPUT, "--against", FRAME, "--min-psnr", "0"], 2, "--min-psnr takes"),
        ([INPUT, "--against", FRAME, "--min-psnr", "30", "--tolerance", "2"], 2, "Give one of them"),
        ([INPUT, "--against", "absent.rgb"], 1, "absent.rgb"),
    ],
)
def test_refusals(arguments, code, message_part, capsys):
    assert run(["verify", *arguments]) == code
    assert message_part in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(("frames", "flags"), [("0:3", ["--frames", "3"]), ("10:13", [])])
def test_frames_is_suggested_only_if_the_file_holds_the_first_frames(tmp_path, frames, flags):
    clip = SAMPLES / "motion.mp4"
    gpuconv.convert(clip, tmp_path / "some", frames=frames, resize="64x")
    causes = gpuconv.verify(clip, against=tmp_path / "some", resize="64x").causes
    assert [list(cause.flags) for cause in causes if cause.id == "length"] == [flags]
