"""The fake CuPy accepts the same calls as the installed one, and is as strict as hardware."""

import inspect
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gpuconv import DeviceError
from gpuconv.backends.cuda import program, tiles
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.planning.plan import build_plan
from tests.support import ROOT, spec_for
from tests.support.emulator import fake_cupy


def parameters_of(real):
    """Return the names of a callable's parameters. Cython gives them only in the first line of the docstring."""
    written = re.match(r"[\w.]+\((.*)\)", (real.__doc__ or "").strip())
    if not written:
        return [name for name in inspect.signature(real).parameters if name != "self"]
    parts = re.sub(r"\(.*?\)", "", written[1]).split(",")
    names = [re.split("[=:]", part)[0].split()[-1] for part in parts if part]
    return [name for name in names if name not in ("self", "*")]


def faked(fake, real):
    for name, member in vars(fake).items():
        if isinstance(member, SimpleNamespace):
            yield from faked(member, getattr(real, name))
        else:
            yield name, member, getattr(real, name)


def test_every_faked_call_has_the_real_parameters():
    cupy = pytest.importorskip("cupy")
    pairs = [*faked(fake_cupy.cupy, cupy), ("launch", fake_cupy.RawKernel.__call__, cupy.RawKernel.__call__)]
    for owner, method in [("Event", "record"), ("Event", "synchronize"), ("Stream", "synchronize"), ("Stream", "use")]:
        pairs.append((method, getattr(getattr(fake_cupy, owner), method), getattr(getattr(cupy.cuda, owner), method)))
    pairs.append(("get_function", fake_cupy.RawModule.get_function, cupy.RawModule.get_function))
    for name, fake, real in pairs:
        if not callable(fake):
            assert fake == real, name
            continue
        if fake is fake_cupy.ndarray:  # Only the fake itself calls its constructor.
            own = ("module", "dict", "weakref", "of", "show")
            assert all(hasattr(real, member) for member in vars(fake) if member.strip("_") not in own)
            continue
        if isinstance(fake, type) and issubclass(fake, Exception):
            assert real.__bases__ == fake.__bases__
            continue
        ours = [parameter for parameter in inspect.signature(fake).parameters.values() if parameter.name != "self"]
        positional = [parameter.name for parameter in ours if parameter.kind is not parameter.KEYWORD_ONLY]
        theirs = parameters_of(real)
        assert positional == theirs[: len(positional)], name
        for keyword in (parameter.name for parameter in ours):
            assert keyword in theirs or ("**kwargs" in theirs and f"{keyword} (" in real.__doc__), name
    assert hasattr(cupy.cuda.Stream, "__enter__")


def test_queued_work_waits_to_be_waited_for(emulator):
    gpu = Gpu(0)
    sent, received = np.arange(8, dtype=np.uint8), np.zeros(8, np.uint8)
    with gpu.current():
        memory, uploads, downloads = gpu.allocate(8), gpu.stream(), gpu.stream()
        gpu.upload(sent, memory.ptr, uploads)
        gpu.download(memory.ptr, received, downloads)
        downloads.synchronize()
        assert (received == fake_cupy.POISON).all()
        gpu.download(memory.ptr, received, uploads)
        uploads.synchronize()
    assert np.array_equal(received, sent)


@pytest.mark.parametrize(("size", "freed"), [(9, False), (8, True)])
def test_a_copy_outside_live_memory_fails(emulator, size, freed):
    gpu, host = Gpu(0), np.zeros(size, np.uint8)
    with pytest.raises(DeviceError, match="IllegalAddress"), gpu.current():
        memory, stream = gpu.allocate(8), gpu.stream()
        address = memory.ptr
        if freed:
            del memory
        gpu.upload(host, address, stream)
        stream.synchronize()


def run_once(spec, frames=1):
    CudaBackend().buffer_slot(build_plan(spec), frames, 1).run(frames)


def test_a_misaligned_wide_access_fails(emulator):
    emulator.edit_source = lambda source: source.replace("low_bits_of(at) % 4", "0")
    with pytest.raises(DeviceError, match="misaligned"):
        run_once(spec_for((8, 8)))


def test_a_missing_barrier_shows(emulator):
    emulator.edit_source = lambda source: source.replace("__syncthreads();", "")
    with pytest.raises(DeviceError, match="first-use check"):
        run_once(spec_for((8, 8), resize="4x4"))


def test_a_barrier_that_some_threads_miss_fails(emulator):
    emulator.edit_source = lambda source: source.replace("__syncthreads();", "if (threadIdx.y) __syncthreads();")
    with pytest.raises(DeviceError, match="only some threads"):
        run_once(spec_for((8, 8), resize="4x4"))


@pytest.mark.parametrize(
    ("limit", "spec", "frames"),
    [("MAX_GRID_DEPTH", spec_for((1, 1)), 65_536), ("SHARED_BYTES", spec_for((8000, 24), resize="70x12"), 1)],
)
def test_a_launch_past_a_limit_fails(emulator, monkeypatch, limit, spec, frames):
    monkeypatch.setattr(program if limit == "MAX_GRID_DEPTH" else tiles, limit, 10**6)
    with pytest.raises(DeviceError, match="past a limit"):
        run_once(spec, frames)


def test_a_read_past_a_plane_hits_a_guard_page():
    """The same conversion runs first with the correct kernel, so only the planted read can cause the crash."""
    script = """if True:
        import resource, pytest
        from gpuconv.backends.cuda import backend
        from tests.support.emulator import fake_cupy
        from tests.backends.cuda.test_fake_cupy import run_once, spec_for

        def plant(source):
            assert source.count("smaller(left + Columns, last_column)") == 1
            return source.replace("smaller(left + Columns, last_column)", "left + Columns")

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        backend.check_kernels = lambda *_: None
        for edit in (str, plant):
            with pytest.MonkeyPatch.context() as monkeypatch:
                fake_cupy.install(monkeypatch).edit_source = edit
                for _ in range(2):  # One allocation in five lies against the guard page before it instead.
                    run_once(spec_for((8, 8)))
            print("planted" if edit is plant else "correct", "kernel finished", flush=True)
    """
    command = [sys.executable, "-X", "faulthandler", "-c", script]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert process.stdout == "correct kernel finished\n", process.stderr
    assert process.returncode == -(signal.SIGBUS if sys.platform == "darwin" else signal.SIGSEGV)
    # The innermost Python frame is the call that runs the kernel.
    assert re.search(r'Current thread .*\n  File ".*fake_cupy.py", line \d+ in _run\n', process.stderr), process.stderr
