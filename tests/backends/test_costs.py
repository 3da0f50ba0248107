"""Which jobs are worth a GPU, by the estimates that `--device auto` uses."""

import numpy as np
import pytest

import gpuconv
from gpuconv.backends import costs
from gpuconv.backends.choice import DevicePool
from gpuconv.backends.costs import Workload, repays_starting
from tests.support import spec_for

FULL_HD = (1920, 1080)
PLAIN = spec_for(FULL_HD)


def takes_a_gpu(frames, cores, spec=PLAIN, png=False):
    return repays_starting(Workload(spec, frames, png).seconds_saved(cores))


def test_a_plain_conversion_needs_over_a_thousand_frames_for_each_core():
    assert not takes_a_gpu(1200, 1) and takes_a_gpu(5000, 1)
    video = spec_for(FULL_HD, decoded=True)
    assert not takes_a_gpu(8 * 1200, 8, video) and takes_a_gpu(8 * 2000, 8, video)


def test_png_repays_a_gpu_sooner_unless_its_frames_are_too_small_for_it():
    assert takes_a_gpu(500, 2, png=True) and not takes_a_gpu(500, 2)
    assert not takes_a_gpu(500, 16, png=True) and takes_a_gpu(20_000, 16, png=True)
    small = spec_for(FULL_HD, resize="64x64")
    assert Workload(small, 9, True).seconds_saved(1) == Workload(small, 9, False).seconds_saved(1)


@pytest.mark.parametrize(
    "options",
    [
        {"warp": "1,0.2,0,-0.2,1,0"},
        {"in_transfer": "pq"},
        {"blend": "#ff8000"},
        {"blend": np.zeros((4, 4, 3), np.uint8)},
        {"overlay": np.zeros((4, 4, 4), np.uint8)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_heavy_steps_repay_a_gpu_sooner(options):
    assert takes_a_gpu(1000, 1, spec_for(FULL_HD, **options))


def test_a_job_of_unknown_length_takes_a_gpu_unless_the_cores_outrun_the_bus():
    assert takes_a_gpu(None, 1) and not takes_a_gpu(None, 64)


@pytest.mark.parametrize(
    ("output", "options", "device"),
    [("out/", {}, "cuda:0"), ("out/", {"png": "small"}, "cpu"), ("out/%d.jpg", {}, "cpu"), ("out.rgb", {}, "cpu")],
)
def test_convert_counts_png_only_if_the_card_would_encode_it(emulator, monkeypatch, tmp_path, output, options, device):
    monkeypatch.setattr(costs, "COSTS", costs.Costs(png=1))
    (tmp_path / "in_200x120.rgb").write_bytes(bytes(200 * 120 * 3))
    report = gpuconv.convert(tmp_path / "in_200x120.rgb", f"{tmp_path}/{output}", device="auto", **options)
    assert report.device == device


def test_a_batch_starts_cuda_once_it_would_have_repaid_that_and_keeps_light_inputs_off_it(emulator):
    devices, heavy, light = DevicePool("auto"), Workload(PLAIN, 1000, True), Workload(PLAIN, 10**6, False)
    assert [devices.take(work, 8, None).name for work in (light, heavy)] == ["cpu", "cpu"] and not emulator.contexts
    assert [devices.take(work, 8, None).name[:4] for work in (heavy, light, heavy)] == ["cuda", "cpu", "cuda"]
