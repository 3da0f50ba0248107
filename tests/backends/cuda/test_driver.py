"""Starting CUDA, and what the user is told when it is unusable. These tests run on the emulator."""

import gc
import re
import sys

import pytest

import gpuconv
from gpuconv import DeviceError
from gpuconv.backends.cuda import driver
from gpuconv.backends.cuda.backend import CudaBackend
from tests.support.emulator import fake_cupy


def test_nothing_is_freed_in_a_context_that_is_lost(convert, emulator, monkeypatch):
    gc.collect()
    unraisable = []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)
    emulator.fail_after_launches = 3
    with pytest.raises(DeviceError):
        convert(device="cuda")
    gc.collect()
    assert (unraisable, list(emulator.allocations)) == ([], [])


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
    monkeypatch.setattr(driver, "_is_installed", lambda name: name == installed)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert re.search(advice, gpuconv.devices()[0].detail)


def test_one_old_card_decides_the_extra():
    assert driver.extra_for(13_000, [(9, 0), (6, 0), (12, 0)]) == "cuda12"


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
