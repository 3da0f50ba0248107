"""Which kernels the CUDA backend compiles, checks and launches. These tests run on the emulator."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpuconv import DeviceError
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.first_use import CHECK_CASES, CHECK_FRAMES
from gpuconv.backends.cuda.tiles import plan_tile
from gpuconv.planning.plan import build_plan
from tests.backends.conftest import SPEC
from tests.support import noise, on_cpu, spec_for


def break_kernels(machine):
    """Make the kernels swap some bytes, which the first-use check must notice."""
    machine.edit_source = lambda source: source.replace("0x5410", "0x1054")


def test_each_buffer_slot_has_its_own_stream(emulator):
    backend = CudaBackend()
    slots = [backend.buffer_slot(build_plan(SPEC), 1, 1) for _ in range(3)]
    emulator.streams_used.clear()
    for slot in slots:
        slot.run(1)
    assert len(emulator.streams_used) == 3


def test_a_variant_is_compiled_and_checked_once(emulator):
    backend = CudaBackend()
    for resize in ("9x9", "200x100"):
        backend.buffer_slot(build_plan(spec_for((64, 48), resize=resize)), 1, 1)
    assert len(emulator.compiled) == 1
    assert emulator.launches == ["tiled", *["columns", "rows"] * CHECK_FRAMES] * len(CHECK_CASES)


def test_different_kernels_compile_at_the_same_time_and_each_once(emulator, monkeypatch):
    both_compiling = threading.Barrier(2, timeout=30)
    emulator.edit_source = lambda source: (both_compiling.wait(), source)[1]
    monkeypatch.setattr("gpuconv.backends.cuda.backend.usable_cores", lambda: 2)
    backend = CudaBackend()
    plans = [build_plan(spec_for((64, 48), resize=resize)) for resize in (None, "9x9", "200x100")]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(backend.prepare, [plans, plans]))
    assert len(emulator.compiled) == 2
    emulator.launches.clear()
    assert all(backend.program(plan) is backend.program(plan) for plan in plans)
    assert (len(emulator.compiled), emulator.launches) == (2, [])


def test_prepare_raises_what_a_compiler_thread_met(emulator):
    break_kernels(emulator)
    with pytest.raises(DeviceError, match="first-use check"):
        CudaBackend().prepare([build_plan(SPEC)])


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        ({"format": "i420"}, ["rgb_to_yuv420_whole"]),
        ({"format": "nv12", "chroma_filter": "area"}, ["rgb_to_yuv420_whole"]),
        ({"format": "i420", "chroma_filter": "bicubic"}, ["direct_whole", "tiled"]),
        ({"format": "i422"}, ["direct_whole", "tiled"]),
    ],
    ids=str,
)
def test_rgb_is_read_once_for_4_2_0(emulator, options, kernels):
    spec = spec_for((64, 48), "rgb", **options)
    slot = CudaBackend().buffer_slot(build_plan(spec), 1, 1)
    slot.source[:] = noise(spec)
    emulator.launches.clear()
    slot.run(1)
    assert emulator.launches == kernels
    assert np.array_equal(slot.result, on_cpu(spec, slot.source))


@pytest.mark.parametrize(
    ("size", "resize", "kernels", "tile_rows"),
    [
        ((64, 48), None, ["direct_whole"], None),
        ((64, 46), None, ["direct"], None),
        ((64, 48), "50%", ["tiled"], 8),
        ((1280, 40), "70x20", ["tiled"], 4),
        ((2400, 24), "70x12", ["tiled"], 4),
        ((8000, 22), "70x11", ["columns", "rows"], 11),
    ],
)
def test_the_expected_kernels_run(emulator, size, resize, kernels, tile_rows):
    plan = build_plan(spec_for(size, resize=resize))
    slot = CudaBackend().buffer_slot(plan, 1, 1)
    emulator.launches.clear()
    slot.run(1)
    assert emulator.launches == kernels
    assert tile_rows == (resize and plan_tile(plan.passes[0]).rows)
