"""Once work on a card is running, it allocates nothing, frees nothing, and never waits for the whole card."""

import gc
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda import backend, pools
from gpuconv.backends.cuda.gpu import Gpu
from tests.support import ROOT, SAMPLES
from tests.support.emulator import fake_cupy

MIB = 2**20
PICTURE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
CROPPING = {"in_format": "rgb", "in_size": (60, 40), "crop": "8x8+0+0", "resize": "6x6"}


@pytest.fixture(autouse=True)
def no_garbage_collection():
    """Memory must come back when it is dropped, and not when a cycle happens to be collected."""
    gc.disable()
    yield
    gc.enable()


def put(array):
    return fake_cupy.array(array, order="C", blocking=True)


def stills(folder, sizes):
    folder.mkdir()
    for number, (width, height) in enumerate(sizes):
        Image.fromarray(np.resize(PICTURE, (height, width, 3))).save(folder / f"{number:02}.png")
    return folder


def calls_of(emulator, work):
    emulator.calls.clear()
    work()
    return dict(emulator.calls)


@pytest.fixture
def few_programs(monkeypatch):
    monkeypatch.setattr(backend, "MAX_CACHED_PROGRAMS", 2)


@pytest.mark.parametrize("resize", [None, "16x12"])
def test_a_batch_of_stills_of_new_sizes(emulator, few_programs, tmp_path, resize):
    def batch(name, sizes):
        output = tmp_path / "out" / name / "{name}.png"
        report = gpuconv.batch(stills(tmp_path / name, sizes), output, resize=resize, device="cuda:0", jobs=1)
        assert (report.failed, report.devices) == ([], {"cuda:0": len(sizes)})
        gc.collect()  # Only the last buffer slot of a finished batch may need the garbage collector.

    assert calls_of(emulator, lambda: batch("first", [(160 - n, 120) for n in range(4)]))["cudaHostAlloc"] <= 8
    assert calls_of(emulator, lambda: batch("later", [(159 - n, 100 + n % 7) for n in range(1, 9)])) == {}


def test_one_conversion_after_another(emulator, few_programs, tmp_path):
    def convert(resize):
        options = {"resize": resize, "frames": 1, "device": "cuda", "overwrite": True}
        gpuconv.convert(SAMPLES / "bars_256x144.nv12", tmp_path / "out.npy", **options)

    for width in range(20, 24):
        convert((width, 10))
    assert calls_of(emulator, lambda: [convert((width, 11)) for width in range(20, 28)]) == {}
    assert len(emulator.compiled) == 1


def test_a_new_crop_in_each_call(emulator):
    convert, picture = gpuconv.Converter(**CROPPING), put(PICTURE)

    def crops(top):
        for number in range(100):
            convert(picture, crop=(9 + number % 25, 9, number // 25, top)).get()

    crops(0)
    assert calls_of(emulator, lambda: crops(1)) == {}


def test_host_transfers_and_readers(emulator):
    convert = gpuconv.Converter(**CROPPING, device="cuda")

    def work():
        convert(PICTURE)
        for frame in gpuconv.read(SAMPLES / "motion.mp4", resize="8x8", frames=4, device="cuda"):
            frame.data.get()

    work(), work()
    assert calls_of(emulator, work) == {}


def test_tables_outlive_their_converter_until_each_stream_has_used_them(emulator):
    streams, picture = [fake_cupy.Stream(non_blocking=True) for _ in range(2)], put(PICTURE)
    convert, crops, results = gpuconv.Converter(**CROPPING), [(9 + n % 40, 9, 0, n // 40) for n in range(70)], []
    for crop in crops:
        for stream in streams:
            with stream:
                results.append(convert(picture, crop=crop))
        streams[0].synchronize()
    assert streams[1].ptr not in emulator.waited_for
    streams[1].synchronize()
    expected = [convert(PICTURE, crop=crop) for crop in crops for _ in streams]
    assert np.array_equal([result._view for result in results], expected)


def test_what_a_graph_uses_is_never_reused(emulator):
    gpu = Gpu(0)
    with gpu.current():
        stream = fake_cupy.Stream(non_blocking=True)
        stream.capturing = True
        gpu.keep(gpu.allocate(8), stream)
        assert not stream.queue, "an event in a graph cannot be queried"
        gpu.allocate(8)
    assert emulator.calls["cudaMalloc"] == 2


def test_a_graph_keeps_its_workspace_too(emulator):
    convert = gpuconv.Converter(in_format="rgb", in_size=(6000, 20), resize="64x9", device="cuda")
    gpu = open_cuda(0).gpu
    with gpu.current():
        frame, stream = gpu.array_of(np.zeros((20, 6000, 3), np.uint8)), fake_cupy.Stream(non_blocking=True)
    out = convert(frame)
    with stream:
        stream.capturing = True
        convert(frame, out=out)
    assert any(isinstance(kept, fake_cupy.ndarray) for kept in gpu._kept_for_graphs.values())


def test_memory_is_safe_to_drop_after_an_interrupt(emulator):
    gpu = Gpu(0)
    with pytest.raises(KeyboardInterrupt), gpu.current():
        memory, stream = gpu.allocate(PICTURE.nbytes), gpu.stream()
        gpu.upload(PICTURE, memory.ptr, stream)
        raise KeyboardInterrupt
    assert not stream.queue


@pytest.mark.parametrize("dropped", ["device", "pinned"])
def test_the_emulator_catches_memory_that_is_dropped_too_soon(emulator, dropped):
    gpu = Gpu(0)
    with pytest.raises(gpuconv.DeviceError, match=r"IllegalAddress|dropped too soon"), gpu.current():
        memory, stream = {"device": gpu.allocate(8), "pinned": gpu.pinned(1, 8)}, gpu.stream()
        gpu.upload(memory["pinned"], memory["device"].ptr, stream)
        del memory[dropped]
        stream.synchronize()


@pytest.mark.parametrize("needing", ["allocate", "empty"])
def test_idle_memory_is_given_back_when_the_card_runs_short(emulator, needing):
    gpu, emulator.memory_bytes = Gpu(0), 10 * MIB
    with gpu.current():
        gpu.allocate(MIB)
        gpu.keep(gpu.allocate(4 * MIB), gpu.stream())
        assert emulator.calls["cudaFree"] == 0
        gpu.allocate(10 * MIB) if needing == "allocate" else gpu.empty((10 * MIB,), "uint8")
    assert (emulator.calls["cudaFree"], emulator.calls["free_all_blocks"]) == (2, 1)


def test_a_request_that_fits_only_at_its_exact_size(emulator):
    gpu, emulator.memory_bytes = Gpu(0), 8 * MIB + 1
    with gpu.current():
        assert gpu.allocate(8 * MIB + 1).size == 8 * MIB + 1


def test_idle_memory_is_bounded(emulator, monkeypatch):
    monkeypatch.setattr("gpuconv.backends.cuda.gpu.IDLE_BYTES", 4 * MIB)
    gpu = Gpu(0)
    with gpu.current():
        held = [gpu.allocate(size * MIB) for size in (1, 2, 1, 2, 5)]
    while held:
        del held[0]
    assert sorted(block.size for block in emulator.blocks) == [MIB, 2 * MIB]


def test_the_pools_can_be_turned_off_for_compute_sanitizer(emulator, monkeypatch):
    monkeypatch.setenv("GPUCONV_CUDA_POOL", "0")
    gpu = Gpu(0)
    with gpu.current():
        assert [gpu.allocate(1000).size for _ in range(2)] == [1000, 1000]
    assert (emulator.calls["cudaMalloc"], emulator.calls["cudaFree"]) == (2, 2)


def test_a_request_gets_the_smallest_block_that_is_not_far_too_large():
    pool = pools.MemoryPool(lambda size: SimpleNamespace(ptr=1, size=size), 100 * MIB)
    assert [loan.size for loan in [pool.allocate(size) for size in (9 * MIB, 1, 3 * MIB)]] == [10 * MIB, 2**16, 3 * MIB]
    loans = [pool.reuse(size) for size in (3 * MIB - 1, 2 * MIB, 11 * MIB, 3 * MIB)]
    assert [loan and loan.size for loan in loans] == [3 * MIB, None, None, 10 * MIB]


def test_python_exits_quietly_with_memory_on_loan():
    script = """if True:
        import sys, pytest
        from gpuconv.backends.cuda import driver, gpu as gpu_module, pools
        from tests.support.emulator import fake_cupy
        fake_cupy.install(pytest.MonkeyPatch())
        gpu = gpu_module.Gpu(0)
        sys.held = [gpu.allocate(8), gpu.pinned(1, 8), gpu.stream(), pools, driver, gpu_module]
    """
    ended = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_what_the_garbage_collector_gives_back_still_works(emulator):
    gpu = Gpu(0)

    def use():
        memory, host, stream, event = gpu.allocate(8), gpu.pinned(1, 8), gpu.stream(), gpu.event()
        gpu.upload(host, memory.ptr, stream)
        event.record(stream)
        event.synchronize()
        cycle = [memory, host, stream, event]
        cycle.append(cycle)

    with gpu.current():
        use()
        assert calls_of(emulator, lambda: (gc.collect(), use())) == {}
