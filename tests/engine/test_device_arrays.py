"""Device arrays stay on the device, and the work follows their owners' streams. These tests run on the emulator."""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import gpuconv
from gpuconv.api import array_functions, converter
from tests.support.emulator import fake_cupy

PICTURE = np.random.default_rng(0).integers(0, 256, (9, 21, 3), np.uint8)


def put(array):
    return fake_cupy.array(array, order="C", blocking=True)


def to_bgr(**options):
    return gpuconv.Converter(in_format="rgb", in_size=(21, 9), format="bgr", **options)


class Tensor:
    """Another library's array, which supports only DLPack."""

    def __init__(self, array, refusal=None):
        self.array, self._refusal = array, refusal

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        if self._refusal:
            raise self._refusal
        return self.array[:]


class TorchTensor(Tensor):
    is_cuda, requires_grad, layout = True, False, "strided"

    def __init__(self, array):
        super().__init__(array)
        self.shape, self.dtype = array.shape, array.dtype.name
        self.stride = lambda: tuple(stride // array.itemsize for stride in array.strides)
        self.data_ptr, self.get_device = lambda: array.data.ptr, lambda: array.data.device_id
        self.is_neg = lambda: False


def install_pytorch(monkeypatch, stream):
    cuda = SimpleNamespace(current_stream=lambda card: SimpleNamespace(cuda_stream=stream.ptr))
    torch = SimpleNamespace(Tensor=TorchTensor, is_tensor=lambda array: isinstance(array, TorchTensor), cuda=cuda)
    monkeypatch.setitem(sys.modules, "torch", torch)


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
    install_pytorch(monkeypatch, theirs)
    out = TorchTensor(put(0 * PICTURE))
    assert to_bgr()(TorchTensor(put(PICTURE)), out=out) is out
    assert not out.array._view.any()
    theirs.synchronize()
    assert np.array_equal(out.array._view, PICTURE[..., ::-1])


def test_any_other_library_may_reuse_its_array_at_once(emulator):
    source = Tensor(put(PICTURE))
    result = to_bgr()(source)
    source.array._view[...] = 0
    assert np.array_equal(result.get(), PICTURE[..., ::-1])


def test_a_jax_array_cannot_be_out(emulator):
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


def written_late(array, stream):
    """Return a device array that holds these values only once the stream has run."""
    late = put(np.zeros_like(array))
    stream.add(lambda: np.copyto(late._view, array))
    return late


class Plane:
    """An array that, like PyAV's CUDA planes, can be exported only if no stream is named."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None):
        if stream is not None:
            raise NotImplementedError("CUDA stream synchronization is not supported.")
        return self.array[:]


def interface(array, **changes):
    """Return an object that has only `__cuda_array_interface__`, as Numba's and PyCUDA's arrays do."""
    fields = {"version": 3, "data": (array.data.ptr, False), "shape": array.shape, "typestr": array.dtype.str}
    fields["strides"] = None if array.flags.c_contiguous else array.strides
    return SimpleNamespace(__cuda_array_interface__=fields | changes, array=array)


@pytest.mark.parametrize("kind", ["planes", "interfaces"])
def test_a_decoders_planes_are_read_in_place_after_its_work_and_before_the_call_returns(emulator, full_checks, kind):
    options = {"in_format": "nv12", "in_size": (16, 8)}
    convert, random = gpuconv.Converter(**options), np.random.default_rng(0)
    decoders = fake_cupy.get_current_stream() if kind == "planes" else fake_cupy.Stream(non_blocking=True)
    fake_cupy.Stream(non_blocking=True).use()
    for _ in range(3):  # The later calls come from the cache.
        surface = random.integers(0, 256, (12, 32), np.uint8)
        on_card = written_late(surface, decoders)
        planes = [on_card[:8, :16], on_card[8:, :16]]
        result = convert([Plane(p) if kind == "planes" else interface(p, stream=decoders.ptr) for p in planes])
        assert np.array_equal(result._view, gpuconv.Converter(**options)(surface[:, :16]))
    assert len(full_checks) == 1 + 3, "one on the card, and those on the host"


@pytest.mark.parametrize("cut", [np.s_[:], np.s_[::-1, ::-1]], ids=["dense", "reversed"])
def test_an_interface_gives_its_card_by_its_address_and_may_be_out(emulator, cut):
    fake_cupy.setDevice(1)
    source, out = put(PICTURE)[cut], interface(put(0 * PICTURE))
    fake_cupy.setDevice(0)
    assert to_bgr()(interface(source), out=out) is out
    assert np.array_equal(out.array._view, PICTURE[cut][..., ::-1])
    assert gpuconv.resize(interface(source), "3x3").data.device_id == 1
    assert fake_cupy.getDevice() == 0


def test_an_empty_batch_has_no_address(emulator):
    empty = interface(put(PICTURE), data=(0, False), shape=(0, 9, 21, 3))
    assert to_bgr()(empty).shape == (0, 9, 21, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": object()}, "has a mask"),
        ({"data": (PICTURE.ctypes.data, False)}, "not in any GPU's memory"),
        ({"data": None}, "cannot be read"),
        ({"strides": (3,)}, "cannot be read"),
        ({"shape": (-9, 21, 3)}, "cannot be read"),
        ({"typestr": "pixels"}, "cannot be read"),
        ({"stream": "default"}, "cannot be read"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_bad_interface_is_refused_even_after_a_good_one(emulator, changes, message):
    convert, array = to_bgr(), put(PICTURE)
    convert(interface(array))
    with pytest.raises(gpuconv.UsageError, match=f"the frame .*{message}"):
        convert(interface(array, **changes))


def test_a_read_only_interface_cannot_be_out(emulator):
    convert, array, out = to_bgr(), put(PICTURE), put(0 * PICTURE)
    convert(interface(array, data=(array.data.ptr, True)), out=interface(out))
    with pytest.raises(gpuconv.UsageError, match="out is read-only"):
        convert(array, out=interface(out, data=(out.data.ptr, True)))


@pytest.mark.parametrize("wrap", [interface, Plane])
def test_memory_of_another_context_is_refused(emulator, wrap):
    array = put(PICTURE)
    array._owner.region.context = 77
    with pytest.raises(gpuconv.UsageError, match="context of its own"):
        to_bgr()(wrap(array))


@pytest.fixture
def full_checks(monkeypatch):
    """A list that grows by one for each call that does not come from the call cache."""
    calls, call = [], converter.ArrayCall
    for module in (converter, array_functions):
        monkeypatch.setattr(module, "ArrayCall", lambda *arguments: calls.append(None) or call(*arguments))
    return calls


class TestCallCache:
    """A call that is like an earlier one skips the full checks, but never a check that depends on its addresses."""

    @pytest.mark.parametrize(
        "work",
        [
            lambda make: make(in_format="rgb", in_size=(21, 9), format="bgr"),
            lambda make: make(in_format="rgb", in_size=(21, 9), format="i420", resize="30x10"),
            lambda make: partial(make(in_format="rgb", in_size=(21, 9), crop="4x4+0+0"), crop=(8, 5, 3, 1)),
            lambda _: partial(gpuconv.resize, size=(5, 4)),
            lambda _: partial(gpuconv.add_weighted, b=(1, 2, 3), alpha=0.5),
            lambda _: lambda a, out=None: gpuconv.add_weighted(a, a[::-1], 0.5, out),
        ],
        ids=["direct", "workspace", "crop", "resize", "colour", "two"],
    )
    @pytest.mark.parametrize("with_out", [False, True])
    def test_new_addresses_of_any_alignment_need_no_full_checks(self, emulator, full_checks, work, with_out):
        call, random = work(gpuconv.Converter), np.random.default_rng(0)
        pictures = random.integers(0, 256, (18, *PICTURE.shape), np.uint8)
        expected = np.array([call(picture) for picture in pictures])
        source, outs = put(pictures), put(0 * expected)
        for again in (False, True):
            full_checks.clear()
            results = [call(source[n], out=outs[n] if with_out else None).get() for n in range(len(pictures))]
            assert np.array_equal(results, expected)
            assert not full_checks if again else len(full_checks) < 8

    def test_wide_accesses_follow_each_calls_alignment(self, emulator):
        convert = gpuconv.Converter(in_format="gray", in_size=(16, 4), format="gray", flip="v")
        values = np.arange(96, dtype=np.uint8)
        buffer, out = put(values), put(np.zeros((4, 16, 1), np.uint8))
        for offset in (1, 0, 16, 3):
            result = convert(buffer[offset : offset + 64], out=out).get()
            assert np.array_equal(result, convert(values[offset : offset + 64]))
        assert emulator.launches[-4:] == ["direct", "direct_whole", "direct_whole", "direct"]

    def test_another_colour_is_not_a_repeat(self, emulator):
        for colour in (0, 200, (0, 1, 200), np.array([0, 1, 2]), np.array([0, 1, 200])):
            result = gpuconv.add_weighted(put(PICTURE), colour, 0.5).get()
            assert np.array_equal(result, gpuconv.add_weighted(PICTURE, colour, 0.5, device="cpu"))

    def test_overlap_is_checked_in_every_call(self, emulator):
        convert, whole = to_bgr(), put(np.zeros((27, 21, 3), np.uint8))
        for top in (0, 18):
            convert(whole[9:18], out=whole[top : top + 9])
        for top in (1, 8, 10, 17):
            with pytest.raises(gpuconv.UsageError, match="partly overlaps"):
                convert(whole[9:18], out=whole[top : top + 9])

    def test_out_may_become_the_input(self, emulator):
        convert, picture = to_bgr(flip="v"), put(PICTURE)
        convert(picture, out=put(PICTURE))
        assert np.array_equal(convert(picture, out=picture).get(), PICTURE[::-1, :, ::-1])

    def test_a_blend_in_place_is_repeated(self, emulator, full_checks):
        a, b = put(0 * PICTURE), put(np.full_like(PICTURE, 128))
        for _ in range(3):
            gpuconv.add_weighted(a, b, 0.5, out=a)
        assert (a.get() == 112).all() and len(full_checks) == 1

    @pytest.mark.parametrize("name", ["array", "out"])
    def test_alignment_is_checked_in_every_call(self, emulator, name):
        arrays = {key: put(np.zeros((5, 4), np.uint16))[:4] for key in ("array", "out")}
        gpuconv.resize(size="4x4", **arrays)
        arrays[name] = interface(arrays[name], data=(arrays[name].data.ptr + 1, False))
        with pytest.raises(gpuconv.UsageError, match=f"{name} is not aligned"):
            gpuconv.resize(size="4x4", **arrays)

    def test_the_card_is_checked_in_every_call(self, emulator):
        convert, first = to_bgr(), put(PICTURE)
        fake_cupy.setDevice(1)
        second = put(PICTURE)
        assert [convert(source).data.device_id for source in (first, second) * 2] == [0, 1, 0, 1]
        convert(first, out=convert(first))
        with pytest.raises(gpuconv.UsageError, match="Put them on one device"):
            convert(first, out=second)
        assert fake_cupy.getDevice() == 1

    def test_a_subclass_of_cupys_array_is_not_waited_for(self, emulator):
        convert, picture = to_bgr(), put(PICTURE)
        picture.__class__ = type("Picture", (fake_cupy.ndarray,), {})
        convert(picture), convert(picture)
        assert fake_cupy.get_current_stream().ptr not in emulator.waited_for

    def test_a_failure_is_a_device_error(self, emulator):
        convert, picture = to_bgr(), put(PICTURE)
        convert(picture)
        emulator.out_of_memory = True
        with pytest.raises(gpuconv.DeviceError, match="is out of memory"):
            convert(picture)

    @pytest.mark.parametrize("waited_for", ["ours", "theirs"])
    def test_pytorchs_stream_and_ours_wait_for_each_other(self, emulator, monkeypatch, full_checks, waited_for):
        theirs, convert = fake_cupy.Stream(non_blocking=True), to_bgr()
        install_pytorch(monkeypatch, theirs)
        source, out = TorchTensor(put(0 * PICTURE)), TorchTensor(put(PICTURE))
        convert(source, out=out)
        theirs.synchronize()
        theirs.add(lambda: np.copyto(source.array._view, PICTURE))
        assert convert(source, out=out) is out and len(full_checks) == 1
        assert not out.array._view.any()
        (theirs if waited_for == "theirs" else fake_cupy.get_current_stream()).synchronize()
        assert np.array_equal(out.array._view, PICTURE[..., ::-1])
        source.requires_grad, source._refusal = True, BufferError("requires gradient")
        with pytest.raises(gpuconv.UsageError, match="requires gradient"):
            convert(source, out=out)
