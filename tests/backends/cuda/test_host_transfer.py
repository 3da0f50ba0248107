"""Host arrays and a reader's frames go to a card through pinned memory, and the host waits only when it must."""

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda import host_transfer, ring
from tests.support import SAMPLES
from tests.support.emulator import fake_cupy

NV12 = {"in_format": "nv12", "in_size": (16, 8), "format": "rgba"}
FRAMES = np.random.default_rng(0).integers(0, 256, (13, 192), np.uint8)
CLIP = {"input": SAMPLES / "motion.mp4", "resize": "32x18", "frames": 12}


def pinned_copy(array):
    gpu = open_cuda(0).gpu
    with gpu.current():
        copy = gpu.pinned(1, array.nbytes).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.fixture
def two_frames_a_piece(emulator, monkeypatch):
    gpuconv.Converter(**NV12, device="cuda")(FRAMES[0])
    monkeypatch.setattr(host_transfer, "PIECE_BYTES", 2 * (192 + 512))
    emulator.launches.clear(), emulator.streams_used.clear(), emulator.calls.clear()
    emulator.pageable_copies = 0


@pytest.mark.parametrize("pin_out", [False, True])
@pytest.mark.parametrize("pin_input", [False, True])
def test_many_frames_go_in_pieces_and_only_pageable_arrays_are_staged(emulator, two_frames_a_piece, pin_input, pin_out):
    expected = gpuconv.Converter(**NV12, device="cpu")(FRAMES)
    source, out = pinned_copy(FRAMES) if pin_input else FRAMES, pinned_copy(0 * expected) if pin_out else 0 * expected
    emulator.calls.clear()
    assert gpuconv.Converter(**NV12, device="cuda", threads=1)(source, out=out) is out
    assert np.array_equal(out, expected)
    assert (len(emulator.launches), len(emulator.streams_used), emulator.pageable_copies) == (
        7,
        host_transfer.STREAMS,
        0,
    )
    assert emulator.calls["cudaHostAlloc"] == host_transfer.STREAMS * [pin_input, pin_out].count(False)


def test_one_piece_is_on_its_way_while_the_next_is_staged(emulator, two_frames_a_piece, monkeypatch):
    queued, upload = [], fake_cupy.memcpyAsync

    def note(*copy):
        queued.append(sum(bool(stream.queue) for stream in emulator.streams.values()))
        upload(*copy)

    monkeypatch.setattr(fake_cupy.cupy.cuda.runtime, "memcpyAsync", note)
    gpuconv.Converter(**NV12, device="cuda", threads=1)(FRAMES)
    assert queued[::2] == [0, 1, 1, 1, 1, 1, 1]


def test_threads_stage_the_planes_of_many_frames(emulator, two_frames_a_piece):
    planes = FRAMES[:, :128].reshape(-1, 8, 16), FRAMES[:, 128:].reshape(-1, 4, 16)
    result = gpuconv.Converter(**NV12, device="cuda", threads=3)(planes)
    assert np.array_equal(result, gpuconv.Converter(**NV12, device="cpu")(FRAMES))
    assert (len(emulator.launches), emulator.pageable_copies) == (7, 0)


def test_a_failure_in_a_staging_thread_is_raised(emulator, two_frames_a_piece):
    emulator.fail_after_launches = 3
    with pytest.raises(gpuconv.DeviceError, match="launch failure"):
        gpuconv.Converter(**NV12, device="cuda", threads=3)(FRAMES)


@pytest.fixture
def callers_stream(emulator):
    """The current stream. It holds unfinished work, as it would while a caller's neural network runs."""
    stream = fake_cupy.Stream(non_blocking=True)
    stream.use()
    stream.add(lambda: None)
    return stream


def test_a_host_transfer_does_not_wait_for_the_callers_stream(emulator, callers_stream):
    gpuconv.Converter(**NV12, device="cuda")(FRAMES)
    assert callers_stream.ptr not in emulator.waited_for


def test_read_yields_device_arrays_only_when_asked(emulator, monkeypatch):
    monkeypatch.delenv("GPUCONV_DEVICE")
    assert type(next(gpuconv.read(**CLIP)).data) is np.ndarray and emulator.launches == []


def test_a_reader_never_waits_for_the_callers_stream_and_its_frames_outlive_it(emulator, callers_stream):
    with gpuconv.read(**CLIP, device="cuda") as reader:
        frames = [next(reader).data]
        emulator.pageable_copies = 0
        emulator.calls.clear()
        frames += [frame.data for frame in reader]
    del reader
    assert callers_stream.ptr not in emulator.waited_for
    assert (emulator.pageable_copies, emulator.calls["cudaHostAlloc"], emulator.downloads) == (0, 0, 0)
    assert np.array_equal([data.get() for data in frames], [frame.data for frame in gpuconv.read(**CLIP)])


def test_a_reader_stays_a_bounded_way_ahead_of_the_callers_stream(emulator, callers_stream, monkeypatch):
    monkeypatch.setattr(ring, "AHEAD_BYTES", 0)
    reader = gpuconv.read(**CLIP, device="cuda")
    frames = [next(reader).data]
    emulator.calls.clear()
    frames += [frame.data for frame in reader]
    assert emulator.calls["cudaMalloc"] == ring.AHEAD_FRAMES[0] - 1
    assert np.array_equal([data.get() for data in frames], [frame.data for frame in gpuconv.read(**CLIP)])


def test_a_reader_follows_the_caller_from_stream_to_stream(emulator):
    streams, frames = [fake_cupy.Stream(non_blocking=True) for _ in range(2)], []
    reader = gpuconv.read(**CLIP, device="cuda")
    for number in range(CLIP["frames"]):
        with streams[number % 2]:
            frames.append(next(reader).data)
            streams[0].synchronize()
    streams[1].synchronize()
    assert np.array_equal([data._view for data in frames], [frame.data for frame in gpuconv.read(**CLIP)])
