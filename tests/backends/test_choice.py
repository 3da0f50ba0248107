"""Which device does the work, and how a job goes on or stops when a GPU fails."""

import pytest

import gpuconv
from gpuconv import ConversionWarning, DeviceError
from gpuconv.backends.cuda import driver
from tests.backends.cuda.test_backend import break_kernels
from tests.support.emulator import fake_cupy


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
    "launch failure": lambda machine: setattr(machine, "fail_after_launches", 5),  # a few groups after the check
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


def test_verify_never_hides_a_failing_gpu(emulator):
    break_kernels(emulator)
    with pytest.raises(DeviceError, match="first-use check"):
        gpuconv.verify(device="auto")
    assert "first-use check" in gpuconv.devices()[0].detail
