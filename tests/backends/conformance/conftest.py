"""The same tests run on the CPU with two instruction sets, on the emulator and, with --gpu, on a real GPU."""

import numpy as np
import pytest

from gpuconv import _native
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cpu import CpuBackend
from gpuconv.planning.plan import build_plan
from tests.support.emulator import fake_cupy
from tests.support.guarded import guarded


class CpuTarget:
    """The CPU with one instruction set, as a device under test."""

    def __init__(self, isa):
        self.backend = CpuBackend(isa)
        self.device = "cpu"

    def put(self, array):
        """Return a copy on the device. It ends at a guard page."""
        copy = guarded(array.nbytes, at_end=True).view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    def get(self, array):
        assert type(array) is np.ndarray
        return array

    def run(self, spec, source, result):
        """Convert into a copy of `result`, once with guard pages after the buffers and once with them before."""
        outcomes = []
        for at_end, threads in ((True, 1), (False, 3)):
            buffers = [guarded(array.size, at_end=at_end).reshape(array.shape) for array in (source, result)]
            buffers[0][:], buffers[1][:] = source, result
            self.backend.program(build_plan(spec)).run(group_buffers(spec), buffers[::-1], len(source), threads)
            assert np.array_equal(buffers[0], source)
            outcomes.append(buffers[1].copy())
        assert np.array_equal(*outcomes)
        return outcomes[0]


class CudaTarget:
    """The first card, real or emulated, as a device under test. Its methods are those of `CpuTarget`."""

    def __init__(self):
        self.backend = open_cuda(0)
        self.device = "cuda"

    def put(self, array):
        with self.backend.gpu.current():
            return self.backend.gpu.array_of(array)

    def get(self, array):
        return array.get()

    def run(self, spec, source, result):
        gpu, program = self.backend.gpu, self.backend.program(build_plan(spec))
        source_after, result_after = np.empty_like(source), np.empty_like(result)
        with gpu.current():
            on_device = [
                gpu.allocate(size) for size in (source.nbytes, result.nbytes, program.workspace_bytes(len(source)))
            ]
            source_at, result_at, workspace = (memory.ptr for memory in on_device)
            stream = gpu.stream()
            gpu.upload(source, source_at, stream)
            gpu.upload(result, result_at, stream)
            with stream:
                program.launch(group_buffers(spec), [result_at, source_at], len(source), workspace)
            gpu.download(source_at, source_after, stream)
            gpu.download(result_at, result_after, stream)
            stream.synchronize()
        assert np.array_equal(source_after, source)
        return result_after


@pytest.fixture
def batches_on_threads():
    """These tests run no batch, and must need none of its libraries."""


def pytest_generate_tests(metafunc):
    on_gpu = metafunc.config.getoption("gpu")
    cuda = ["gpu" if on_gpu else "emulator"]
    # AVX-512 differs from AVX2 in only a few loops, which test_cpu.py tests with both.
    sets = list(dict.fromkeys([_native.instruction_sets()[0], "portable"]))
    for fixture, names in (("target", cuda if on_gpu else sets + cuda), ("cuda", cuda)):
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, names, indirect=True)


def _open(name, monkeypatch):
    if name == "emulator":
        fake_cupy.install(monkeypatch)
    elif name != "gpu":
        monkeypatch.setenv("GPUCONV_CPU_ISA", name)
    return CudaTarget() if name in ("emulator", "gpu") else CpuTarget(name)


@pytest.fixture
def target(request, monkeypatch):
    return _open(request.param, monkeypatch)


@pytest.fixture
def cuda(request, monkeypatch):
    return _open(request.param, monkeypatch)
