"""The comparison with the reference gives the right figures, and it catches each planted fault."""

import json
import math

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.cpu import CpuSlot
from gpuconv.backends.cuda import backend
from gpuconv.cli.commands import run
from gpuconv.model.filters import FILTERS
from gpuconv.model.formats import FORMATS
from gpuconv.verification.cases import cases
from gpuconv.verification.compare import Findings, measure
from gpuconv.verification.results import Position
from tests.support import noise, spec_for


@pytest.fixture
def clip(tmp_path):
    noise(spec_for((48, 70)), 3).tofile(tmp_path / "clip_48x70.i420")
    return tmp_path / "clip_48x70.i420"


def test_the_figures_of_a_known_difference():
    plane = measure(
        np.array([[10, 20], [30, 43]], np.uint8), np.array([[10.25, 20.0], [31.0, 40.0]]), 255, 7, 32
    ).result("R")
    assert (plane.max_error, plane.differing, plane.samples, plane.worst) == (3, 2, 4, Position(7, 1, 33))
    assert plane.bias == (-0.25 - 1 + 3) / 4
    assert plane.psnr == pytest.approx(10 * math.log10(255**2 / ((0.0625 + 1 + 9) / 4)))


@pytest.mark.parametrize("where", [0, 1])
def test_nan_on_either_side_fails(where):
    sides = [np.ones((2, 3)), np.ones((2, 3))]
    sides[where][1, 1] = np.nan
    findings = Findings()
    for errors in (measure(*sides, 255), measure(np.ones((2, 3)), np.ones((2, 3)), 255, frame=1)):
        findings.add(Findings({"R": errors}))
    assert [cause.id for cause in findings.causes()] == ["inexact"]
    assert findings.planes()[0].worst == Position(0, 1, 1)


@pytest.mark.parametrize(("error", "passes"), [(0.519, True), (0.521, False), (-0.521, False)])
def test_the_limit(error, passes):
    findings = Findings({"G": measure(np.full((1, 1), 9), np.full((1, 1), 9 + error), 255)})
    assert (not findings.causes()) is passes


@pytest.mark.parametrize("device", ["cpu", "reference", "cuda"])
def test_a_correct_device_passes(clip, emulator, device):
    verification = gpuconv.verify(clip, device=device, resize="31x", format="rgba")
    assert (verification.passed, verification.frames, verification.causes) == (True, 3, [])
    assert [plane.name for plane in verification.planes] == list("RGBA")
    assert all(0.49 < plane.max_error <= 0.52 and 58 < plane.psnr < 62 for plane in verification.planes[:3])


# Each fault is an edit to the source of the CUDA kernels: the old text, and the new.
FAULTS = {
    "NaN": ("pixel[c] = multiply_add(number(4 * c), first, sum);", 'pixel[c] = __builtin_nanf("");'),
    "truncation": ("quantise_sample<Output::TYPE>(pixel[C],", "quantise_sample<Output::TYPE>(floorf(pixel[C]),"),
    "swapped U and V": ("second = pixel[1], third = pixel[2]", "second = pixel[2], third = pixel[1]"),
    "a quarter-pixel shift": ("return samples(j);", "return interpolate_quarters(samples(j), samples(j + 1), 1);"),
    "four unwritten pixels": (
        "write_patch_row<Staged>(launch, x, y, r, pixels);",
        "if (x + PATCH < launch.pass.width || y + r != 9) write_patch_row<Staged>(launch, x, y, r, pixels);",
    ),
}


@pytest.fixture(params=FAULTS)
def fault(request, emulator):
    old, new = FAULTS[request.param]

    def plant(source):
        assert source.count(old) == 1
        return source.replace(old, new)

    emulator.edit_source = plant
    return request.param


def test_the_first_use_check_catches_a_planted_fault(clip, fault):
    """The blend makes every pixel black, which hides most faults. The first-use check must find them anyway."""
    with pytest.raises(gpuconv.DeviceError, match="first-use check"):
        gpuconv.verify(clip, device="cuda", blend="#000000", alpha=1)


def test_verify_catches_a_planted_fault(clip, fault, monkeypatch):
    monkeypatch.setattr(backend, "check_kernels", lambda *_: None)
    verification = gpuconv.verify(clip, device="cuda")
    assert not verification.passed
    assert [cause.id for cause in verification.causes] == ["inexact"] * 3 + ["unlike-cpu"]
    green = verification.planes[1]
    if fault == "truncation":
        assert green.max_error < 1.001 and green.bias < -0.3
    if fault == "four unwritten pixels":
        assert green.worst.x >= 44 and green.worst.y == 9


@pytest.fixture
def one_wrong_byte(monkeypatch):
    correct_run = CpuSlot.run

    def faulty(slot, frames, png=False):
        seconds = correct_run(slot, frames)
        slot.result[frames - 1, -1] ^= 2
        return seconds

    monkeypatch.setattr(CpuSlot, "run", faulty)


def test_a_mismatch_exits_1_and_says_where(clip, one_wrong_byte, capfd):
    assert run(["verify", str(clip), "--json", "--quiet"]) == 1
    out, err = capfd.readouterr()
    report = json.loads(out)
    assert report["passed"] is False
    assert report["planes"][2]["worst"] == {"frame": 2, "x": 47, "y": 69}
    assert set(report["planes"][2]) >= {"name", "max_error", "differing", "bias", "psnr"}
    assert err.startswith("Mismatch: B is") and "frame 2, at x=47, y=69" in err


def test_the_self_test_names_the_cases_that_fail(one_wrong_byte, capfd):
    assert run(["verify"]) == 1
    assert "Failed: --in-format i420 --in-size 1x1 --format rgb\n" in capfd.readouterr().err


def test_the_self_test_passes_and_its_json_is_strict(capfd):
    assert run(["verify", "--json"]) == 0
    report = json.loads(capfd.readouterr().out, parse_constant=pytest.fail)
    assert report["passed"] and len(report["checks"]) == len(cases())
    assert all(check["max_error"] <= check["tolerance"] for check in report["checks"])


def test_the_self_test_covers_the_tables():
    used = {value for case in cases() for value in case.values() if isinstance(value, str)}
    assert used >= {*FORMATS, *FILTERS}


@pytest.mark.parametrize("options", [{"resize": "2x2"}, {"frame": 0}, {"explain": True}, {"overwrite": True}], ids=str)
def test_options_that_cannot_apply_are_refused(options):
    with pytest.raises(gpuconv.UsageError, match="does not apply"):
        gpuconv.verify(**options)
