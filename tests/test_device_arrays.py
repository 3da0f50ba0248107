"""Device arrays stay on the device, in the order of their owners' streams. All of it on the emulator."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.cuda import trip
from tests.emulator import fake_cupy
from tests.support import SAMPLES

PICTURE = np.random.default_rng(0).integers(0, 256, (9, 21, 3), np.uint8)


def put(array):
    return fake_cupy.array(array, order="C", blocking=True)


def to_bgr(**options):
    return gpuconv.Converter(in_format="rgb", in_size=(21, 9), format="bgr", **options)


class Tensor:
    """Another library's array, which speaks only DLPack."""

    def __init__(self, array, refusal=None):
        self.array, self._refusal = array, refusal

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream):
        if self._refusal:
            raise self._refusal
        return self.array[:]


@pytest.mark.parametrize("choose", ["use", "__enter__"])
def test_work_is_queued_on_the_callers_stream_and_not_waited_for(emulator, choose):
    stream = fake_cupy.Stream(non_blocking=True)
    getattr(stream, choose)()
    result = to_bgr()(put(PICTURE))
    assert fake_cupy.get_current_stream() is stream
    assert emulator.downloads == 0 and (result._view == fake_cupy.POISON).all()
    stream.synchronize()
    assert np.array_equal(result._view, PICTURE[..., ::-1])


def test_pytorchs_stream_waits_for_the_result(emulator, monkeypatch):
    theirs = fake_cupy.Stream(non_blocking=True)
    cuda = SimpleNamespace(current_stream=lambda card: SimpleNamespace(cuda_stream=theirs.ptr))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(is_tensor=Tensor.__instancecheck__, cuda=cuda))
    out = Tensor(put(0 * PICTURE))
    assert to_bgr()(Tensor(put(PICTURE)), out=out) is out
    assert not out.array._view.any()
    theirs.synchronize()
    assert np.array_equal(out.array._view, PICTURE[..., ::-1])


def test_any_other_library_may_reuse_its_array_at_once(emulator):
    given = Tensor(put(PICTURE))
    result = to_bgr()(given)
    given.array._view[...] = 0
    assert np.array_equal(result.get(), PICTURE[..., ::-1])


def test_a_jax_array_is_no_out(emulator):
    out = type("ArrayImpl", (Tensor,), {"__module__": "jaxlib._jax"})(put(PICTURE))
    with pytest.raises(gpuconv.UsageError, match="read-only"):
        to_bgr()(put(PICTURE), out=out)


@pytest.mark.parametrize("kind", [BufferError, RuntimeError, NotImplementedError])
def test_an_array_that_cannot_be_shared_is_the_callers_fault(emulator, kind):
    with pytest.raises(gpuconv.UsageError, match="requires gradient"):
        to_bgr()(Tensor(put(PICTURE), kind("requires gradient")))


def test_the_work_goes_to_the_card_that_holds_the_array(emulator):
    fake_cupy.setDevice(1)
    second = put(PICTURE)
    fake_cupy.setDevice(0)
    first = put(PICTURE)
    assert to_bgr()(second).__dlpack_device__() == (2, 1) and fake_cupy.getDevice() == 0
    for b, place in ((second, "cuda:1"), (PICTURE, "the host")):
        with pytest.raises(gpuconv.UsageError, match=f"a is on cuda:0 and b is on {place}"):
            gpuconv.add_weighted(first, b, 0.5)
    with pytest.raises(gpuconv.UsageError, match="out is on the host"):
        to_bgr()(first, out=PICTURE.copy())
    with pytest.raises(gpuconv.UsageError, match="device is 'cpu'"):
        to_bgr(device="cpu")(first)


def test_a_partly_overlapping_out_is_refused_on_a_device_too(emulator):
    whole = put(np.zeros((10, 21, 3), np.uint8))
    with pytest.raises(gpuconv.UsageError, match="partly overlaps"):
        to_bgr()(whole[1:], out=whole[:-1])
    assert emulator.launches == []


@pytest.mark.parametrize("as_planes", [False, True])
def test_a_host_batch_goes_in_pieces_on_two_streams_straight_into_out(emulator, monkeypatch, as_planes):
    options = {"in_format": "nv12", "in_size": (16, 8), "format": "rgba"}
    frames = np.random.default_rng(0).integers(0, 256, (7, 192), np.uint8)
    given = (frames[:, :128].reshape(7, 8, 16), frames[:, 128:].reshape(7, 4, 16)) if as_planes else frames
    convert, out = gpuconv.Converter(**options, device="cuda"), np.zeros((7, 8, 16, 4), np.uint8)
    convert(given)
    monkeypatch.setattr(trip, "PIECE_BYTES", 2 * (192 + 512))
    emulator.launches.clear(), emulator.streams_used.clear()
    assert convert(given, out=out) is out
    assert np.array_equal(out, gpuconv.Converter(**options, device="cpu")(frames))
    assert (len(emulator.launches), len(emulator.streams_used), emulator.downloads) == (4, 2, 0)


def test_read_yields_device_arrays_only_when_asked(emulator, monkeypatch):
    monkeypatch.delenv("GPUCONV_DEVICE")
    on_host = [frame.data for frame in gpuconv.read(SAMPLES / "motion.mp4", frames=3)]
    assert emulator.launches == []
    on_device = [frame.data for frame in gpuconv.read(SAMPLES / "motion.mp4", frames=3, device="cuda")]
    assert emulator.downloads == 0
    assert np.array_equal([data.get() for data in on_device], on_host)
