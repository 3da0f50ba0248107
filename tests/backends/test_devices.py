"""Choosing a device, the check on first use, and carrying on when a GPU fails."""

import gc
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuconv
from gpuconv import ConversionWarning, DeviceError
from gpuconv.backends.cuda import driver, remedies
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.first_use import TRIAL_FRAMES, TRIALS
from gpuconv.backends.cuda.tiles import plan_tile
from gpuconv.planning.plan import build_plan
from tests.support import noise, on_cpu, spec_for
from tests.support.emulator import fake_cupy

SPEC = spec_for((320, 240))
FRAMES = noise(SPEC, 40)


@pytest.fixture
def convert(tmp_path):
    """Converts a clip of several batches, and checks its bytes."""
    FRAMES.tofile(tmp_path / "in_320x240.i420")

    def run(**options):
        report = gpuconv.convert(tmp_path / "in_320x240.i420", tmp_path / "out.rgb", overwrite=True, **options)
        assert (tmp_path / "out.rgb").read_bytes() == on_cpu(SPEC, FRAMES).tobytes()
        return report

    return run


def test_auto_without_a_driver_is_the_cpu_and_says_nothing(convert, monkeypatch, any_job_is_large):
    monkeypatch.setattr(driver, "driver_version", lambda: 0)
    report = convert(device="auto")
    assert (report.device, report.notes, report.warnings) == ("cpu", [], [])


def test_auto_keeps_a_small_job_on_the_cpu_and_says_so(convert, emulator):
    report = convert(device="auto")
    assert report.device == "cpu"
    assert "too small" in report.notes[0]
    assert not emulator.compiled


def test_auto_takes_the_gpu_for_a_large_job(convert, emulator, any_job_is_large):
    assert convert(device="auto").device == "cuda:0"


def test_a_flag_beats_the_environment(convert, emulator, monkeypatch):
    monkeypatch.setenv("GPUCONV_DEVICE", "CUDA:1")
    assert convert().device == "cuda:1"
    assert emulator.contexts == {1}
    assert convert(device="cpu").device == "cpu"
    monkeypatch.setenv("GPUCONV_DEVICE", "tpu")
    with pytest.raises(gpuconv.UsageError, match="GPUCONV_DEVICE takes auto"):
        convert()


def test_batches_go_to_several_streams(convert, emulator):
    backend = CudaBackend()
    slots = [backend.buffer_slot(build_plan(SPEC), 1, 1) for _ in range(3)]
    emulator.streams_used.clear()
    for slot in slots:
        slot.run(1)
    assert len(emulator.streams_used) == 3


def break_kernels(machine):
    machine.edit_source = lambda source: source.replace("0x5410", "0x1054")


def break_compiler(machine):
    machine.edit_source = lambda source: source + "#error no headers\n"


def raising(error):
    def fail(_):
        raise error

    return lambda machine: setattr(machine, "edit_source", fail)


FAILURES = {
    "CUPY_CACHE_DIR": raising(PermissionError(13, "Permission denied")),
    "CUDA failed.*cudaErrorDevicesUnavailable": raising(fake_cupy.CUDARuntimeError("cudaErrorDevicesUnavailable")),
    "is out of memory .CUDA_ERROR_OUT_OF": raising(fake_cupy.CUDADriverError("CUDA_ERROR_OUT_OF_MEMORY")),
    "CUDA failed.*CUDA_ERROR_ILLEGAL_ADDRESS": raising(fake_cupy.CUDADriverError("CUDA_ERROR_ILLEGAL_ADDRESS")),
    "Update the driver": raising(fake_cupy.CUDADriverError("CUDA_ERROR_UNSUPPORTED_PTX_VERSION")),
    "first-use check": break_kernels,
    "do not compile": break_compiler,
    "out of memory": lambda machine: setattr(machine, "out_of_memory", True),
    "launch failure": lambda machine: setattr(machine, "fail_after_launches", 5),  # some batches after the check
}


@pytest.mark.parametrize("cause", FAILURES)
def test_after_a_failure_auto_warns_and_carries_on(convert, emulator, any_job_is_large, cause):
    FAILURES[cause](emulator)
    with pytest.warns(ConversionWarning, match=f"{cause}.*Carrying on with the CPU"):
        report = convert(device="auto")
    assert (report.device, report.frames, len(report.warnings)) == ("cpu", 40, 1)


@pytest.mark.parametrize("cause", FAILURES)
def test_after_a_failure_cuda_stops_with_the_cause(convert, emulator, tmp_path, cause):
    FAILURES[cause](emulator)
    with pytest.raises(DeviceError, match=cause):
        convert(device="cuda")
    assert [path.name for path in tmp_path.iterdir()] == ["in_320x240.i420"]


def test_nothing_is_freed_in_a_context_that_is_lost(convert, emulator, monkeypatch):
    gc.collect()
    complaints = []
    monkeypatch.setattr(sys, "unraisablehook", complaints.append)
    emulator.fail_after_launches = 3
    with pytest.raises(DeviceError):
        convert(device="cuda")
    gc.collect()
    assert (complaints, list(emulator.allocations)) == ([], [])


def test_a_caller_gets_its_own_card_back(convert, emulator):
    fake_cupy.setDevice(0)
    convert(device="cuda:1")
    assert fake_cupy.getDevice() == 0


def test_a_cupy_that_cannot_make_its_cache(emulator, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("import os; os.makedirs(os.devnull + '/.cupy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert "Set CUPY_CACHE_DIR" in gpuconv.devices()[0].detail


def test_the_context_opens_while_cupy_is_imported(emulator, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("""if True:
        import sys, time
        from tests.support.emulator import fake_cupy
        deadline = time.monotonic() + 30
        while not fake_cupy.machine.contexts:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        sys.modules["cupy"] = fake_cupy.cupy
    """)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert CudaBackend(1).gpu.card.index == 1 and emulator.contexts == {1}
    assert emulator.calls == {"cuDevicePrimaryCtxRetain": 1, "cuDevicePrimaryCtxRelease": 1}


def test_verify_never_hides_a_failing_gpu(emulator):
    break_kernels(emulator)
    with pytest.raises(DeviceError, match="first-use check"):
        gpuconv.verify(device="auto")
    assert "first-use check" in gpuconv.devices()[0].detail


def test_a_variant_is_compiled_and_checked_once(emulator):
    backend = CudaBackend()
    for resize in ("9x9", "200x100"):
        backend.buffer_slot(build_plan(spec_for((64, 48), resize=resize)), 1, 1)
    assert len(emulator.compiled) == 1
    assert emulator.launches == ["tiled", *["columns", "rows"] * TRIAL_FRAMES] * len(TRIALS)


def test_different_kernels_compile_side_by_side_and_each_once(emulator, monkeypatch):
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


@pytest.mark.parametrize(
    ("version", "cupy", "cards", "explanation"),
    [
        (0, None, 0, "No NVIDIA driver.*Install an NVIDIA driver"),
        (12_040, None, 1, r"CuPy is not installed.*'gpuconv\[cuda12\]'"),
        (13_000, None, 1, r"CuPy is not installed.*'gpuconv\[cuda13\]'"),
        (13_000, fake_cupy.cupy, 0, "cudaErrorNoDevice.*CUDA_VISIBLE_DEVICES"),
    ],
)
def test_unusable_cuda_is_explained(convert, monkeypatch, any_job_is_large, version, cupy, cards, explanation):
    fake_cupy.install(monkeypatch, cards)
    monkeypatch.setattr(driver, "driver_version", lambda: version)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(DeviceError, match=f"{explanation}.*--device cpu") as raised:
        convert(device="cuda")
    cuda, cpu, reference = gpuconv.devices()
    assert (cuda.usable, cpu.usable, reference.usable) == (False, True, True)
    assert cuda.detail in str(raised.value)
    assert convert(device="auto").device == "cpu"


@pytest.mark.parametrize(
    ("version", "capability", "installed", "advice"),
    [
        (13_000, (7, 5), None, r"This driver needs gpuconv's cuda13 extra: run \S+ -m pip install"),
        (
            13_000,
            (7, 0),
            None,
            r"capability 7.0, so this machine needs gpuconv's cuda12 extra: run \S+ -m pip install",
        ),
        (13_000, (6, 1), "cupy-cuda13x", r"uninstall cupy-cuda13x, and then .*gpuconv\[cuda12\]"),
        (12_060, (9, 0), "cupy-cuda13x", r"This driver needs .*uninstall cupy-cuda13x, and then .*gpuconv\[cuda12\]"),
    ],
)
def test_the_extra_suits_the_driver_and_the_card(emulator, monkeypatch, version, capability, installed, advice):
    emulator.capability = capability
    monkeypatch.setattr(driver, "driver_version", lambda: version)
    monkeypatch.setattr(remedies, "_is_installed", lambda name: name == installed)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert re.search(advice, gpuconv.devices()[0].detail)


def test_one_old_card_decides_the_extra():
    assert remedies.extra_for(13_000, [(9, 0), (6, 0), (12, 0)]) == "cuda12"


def test_an_old_card_is_refused_by_cuda_13_and_served_by_cuda_12(emulator):
    emulator.capability = (6, 1)
    assert re.search(r"is for CUDA 13.*capability 6.1.*gpuconv\[cuda12\]", gpuconv.devices()[0].detail)
    assert not emulator.compiled
    emulator.runtime_version = 12_090
    assert gpuconv.devices()[0].usable


@pytest.mark.parametrize(
    ("status", "remedy"), [("cudaErrorInsufficientDriver", "pip install"), ("cudaErrorUnknown", "Check nvidia-smi")]
)
def test_the_status_of_a_failed_start_chooses_the_remedy(emulator, monkeypatch, status, remedy):
    def fail():
        raise fake_cupy.CUDARuntimeError(f"{status}: not InsufficientDriver, whatever this text says")

    monkeypatch.setattr(fake_cupy.cupy.cuda.runtime, "getDeviceCount", fail)
    assert remedy in gpuconv.devices()[0].detail


def test_a_card_that_is_not_there(convert, emulator):
    with pytest.raises(DeviceError, match="no cuda:2; the last is cuda:1"):
        convert(device="cuda:2")
