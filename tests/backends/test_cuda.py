"""The CUDA backend as a whole: on the emulator, or with --gpu on a real card."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.cuda import tiles
from gpuconv.planning.plan import build_plan
from gpuconv.verification import selftest
from tests.covering import covering_cases
from tests.support import noise, on_cpu, spec_for


@pytest.mark.parametrize("options", [{}, {"resize": "101x57", "blend": "#ff8000"}], ids=str)
def test_a_clip_through_the_pipeline_is_the_cpus(cuda, tmp_path, options):
    """Enough frames that every lane is reused, and a last batch that is not full."""
    spec = spec_for((320, 180), "nv12", format="rgba", **options)
    source = noise(spec, 95)
    source.tofile(tmp_path / "in_320x180.nv12")
    report = gpuconv.convert(tmp_path / "in_320x180.nv12", tmp_path / "out.rgba", device="cuda", threads=2, **options)
    assert (tmp_path / "out.rgba").read_bytes() == on_cpu(spec, source).tobytes()
    assert report.device == "cuda:0"
    assert list(report.stages) == ["decode", "upload", "kernel", "download", "encode", "write"]
    assert all(seconds > 0 for seconds in report.stages.values())


def test_the_self_test_passes(cuda, monkeypatch, pytestconfig):
    if not pytestconfig.getoption("gpu"):
        monkeypatch.setattr(selftest, "cases", covering_cases)
    verification = gpuconv.verify(device="cuda")
    assert verification.passed, verification.causes
    assert verification.device == "cuda:0"


def test_lanes_of_one_plan_run_side_by_side(cuda):
    spec = spec_for((6000, 20), resize="64x9")  # needs a workspace, which lanes must not share

    def run(seed):
        lane = cuda.backend.lane(build_plan(spec), 2, 1)
        for turn in range(3):
            lane.source[:] = noise(spec, 2, 10 * seed + turn)
            lane.run(2)
            assert np.array_equal(lane.result, on_cpu(spec, lane.source))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, range(4)))


@pytest.mark.edges
def test_a_global_tile_takes_a_frame_in_bands(cuda, monkeypatch):
    monkeypatch.setattr(tiles, "GLOBAL_TILE_BYTES", 500_000)
    spec = spec_for((6000, 50), resize="64x27")
    tile = tiles.plan_tile(build_plan(spec).passes[0], True)
    assert (tile.shared, tile.rows) == (False, 10)
    expected = on_cpu(spec, noise(spec, 2))
    assert np.array_equal(cuda.run(spec, noise(spec, 2), np.zeros_like(expected)), expected)


def test_devices_lists_the_card(cuda):
    first = gpuconv.devices()[0]
    assert (first.name, first.usable) == ("cuda:0", True)
    assert cuda.backend.detail in first.detail
