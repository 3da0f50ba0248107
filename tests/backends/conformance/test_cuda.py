"""Tests of the CUDA backend as a whole. They run on the emulator, or with --gpu on a real card."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda import tiles
from gpuconv.model.geometry import BORDERS
from gpuconv.planning.arrays import ELEMENT_TYPES
from gpuconv.planning.passes import Warp
from gpuconv.planning.plan import build_plan
from gpuconv.verification import selftest
from tests.backends.conformance.checking import check_bytes
from tests.support import elements, noise, on_cpu, spec_for
from tests.support.covering import covering_cases


@pytest.mark.parametrize("options", [{}, {"resize": "101x57", "blend": "#ff8000"}], ids=str)
def test_a_clip_through_the_pipeline_is_the_cpus(cuda, tmp_path, options):
    """There are enough frames to reuse every buffer slot, and the last group is not full."""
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


def test_buffer_slots_of_one_plan_run_at_the_same_time(cuda):
    spec = spec_for((6000, 20), resize="64x9")  # This needs a workspace, which slots must not share.

    def run(seed):
        slot = cuda.backend.buffer_slot(build_plan(spec), 2, 1)
        for repeat in range(3):
            slot.source[:] = noise(spec, 2, 10 * seed + repeat)
            slot.run(2)
            assert np.array_equal(slot.result, on_cpu(spec, slot.source))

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


@pytest.mark.edges
@pytest.mark.parametrize("options", [{"rotate": 90}, {"rotate": 180}, {"rotate": 270, "flip": "h"}], ids=str)
def test_a_global_tile_is_rotated_band_by_band(cuda, monkeypatch, options):
    monkeypatch.setattr(tiles, "GLOBAL_TILE_BYTES", 600_000)
    spec = spec_for((6000, 50), resize="37x27" if options["rotate"] == 180 else "27x37", **options)
    tile = tiles.plan_tile(build_plan(spec).passes[0], True)
    assert (tile.shared, tile.rows) == (False, 12)
    check_bytes(cuda, spec, noise(spec, 2))


@pytest.mark.edges
@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_arrays_of_every_type_at_any_offset(cuda, dtype):
    """The inputs and `out` are views of larger arrays, whose other elements must not change."""
    random = np.random.default_rng(0)
    first, second, before = (elements(random, (19, 151, 3), dtype) for _ in range(3))
    calls = [partial(gpuconv.add_weighted, alpha=0.3), lambda a, _, out: gpuconv.resize(a[2:, 9:], (140, 18), out=out)]
    for call, (left, right), step in product(calls, [(0, 1), (1, 0), (2, 7), (3, 4)], (1, -1)):
        results = []
        for put in (cuda.put, np.copy):
            results.append(put(before))
            out = results[-1][1:, right : right + 140][:, ::step]
            call(put(first)[1:, left : left + 140], put(second)[:-1, 5:145], out=out)
        assert cuda.get(results[0]).tobytes() == results[1].tobytes()


FAR = [2.0**30 - 20.5, 2.0**30, 2.0**31 + 0.25, 1e18, 1e308, np.inf, np.nan]
NEAR = [0.0, 1e-300, 2.0**-127, 2.0**-126, 2.0**-54, 2.0**-25, 0.5 - 2.0**-20, 3 + 2.0**-25, 1 - 2.0**-26]


@pytest.mark.edges
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("filter", ["nearest", "bilinear", "bicubic"])
def test_a_warp_gives_the_cpus_bytes_at_any_point(cuda, filter, border):
    """Options refuse a matrix that is not finite, but the points of one that is finite can still overflow."""
    spec = spec_for((13, 7), "gray", warp="1,0,0,0,1,0", warp_size="41x3", filter=filter, dtype="float32")
    plan, buffers, source = build_plan(spec), group_buffers(spec), noise(spec)
    gpu, program = cuda.backend.gpu, cuda.backend.program(plan)
    on_card, result = cuda.put(source), cuda.put(np.zeros(spec.result.layout.frame_bytes, np.uint8))
    for number, sign in product(FAR + NEAR, (1, -1)):
        number *= sign
        for rows in ((1, 0, number, 0, 1, 0.3), (number, 0.7, 0, 0.1, 0, number)):
            warp, expected = Warp((*rows, 0, 0, 1), border), np.zeros(result.shape, np.uint8)
            CpuBackend("portable").program(plan).bind(buffers, 1, 1, warp)([expected, source])
            with gpu.current():
                program.launch(buffers, [result.data.ptr, on_card.data.ptr], 1, 0, warp)
            assert np.array_equal(cuda.get(result), expected), warp


def test_devices_lists_the_card(cuda):
    first = gpuconv.devices()[0]
    assert (first.name, first.usable) == ("cuda:0", True)
    assert cuda.backend.detail in first.detail
