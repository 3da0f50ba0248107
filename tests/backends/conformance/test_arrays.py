"""Tests `resize`, `add_weighted` and `blend_linear` on each device's own arrays."""

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.reference import arrays as reference
from gpuconv.model.geometry import Size
from gpuconv.planning.arrays import ELEMENT_TYPES
from tests.support import PROMISED, elements

each_type = pytest.mark.parametrize("dtype", ELEMENT_TYPES)


def assert_near(result, exact, *inputs):
    if result.dtype.kind == "f":
        limit = 1e-5 * max(np.abs(array).max() for array in inputs)
    else:
        limit = PROMISED if result.itemsize == 1 else 1
        exact = exact.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
    assert np.abs(result - exact.reshape(result.shape)).max() <= limit


def assert_the_cpus_bytes(result, call, *arguments, **keywords):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUCONV_CPU_ISA", "portable")
        assert result.tobytes() == call(*arguments, **keywords, device="cpu").tobytes()


@each_type
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_blend_linear_between_regions_of_larger_arrays(target, dtype, channels):
    random = np.random.default_rng(channels)
    for height, width in ((1, 1), (9, 37), (34, 64)):
        wholes = [elements(random, (height + 9, width + 11 + n, channels), dtype) for n in range(3)]
        wholes[2:2] = [random.uniform(0, 9, (height + 9, width + 20 + n)).astype(np.float32) for n in range(2)]
        regions = [np.s_[n : n + height, 2 * n : 2 * n + width] for n in range(5)]
        *inputs, before = (whole[region] for whole, region in zip(wholes, regions, strict=True))
        on_device = [target.put(whole) for whole in wholes]
        *device_inputs, out = (whole[region] for whole, region in zip(on_device, regions, strict=True))

        assert gpuconv.blend_linear(*device_inputs, out=out) is out
        after = target.get(on_device[-1])
        a, b, wa, wb = (np.atleast_3d(array).astype(float) for array in inputs)
        assert_near(after[regions[-1]], (wa * a + wb * b) / (wa + wb + 1e-5), a, b)
        assert_the_cpus_bytes(after[regions[-1]], gpuconv.blend_linear, *inputs)
        after[regions[-1]] = before
        assert np.array_equal(after, wholes[-1])


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_weights_of_any_value_give_the_same_bytes(target, dtype):
    random = np.random.default_rng(0)
    odd = np.array([0, -0.0, 1, -1, -1e-5, 1e-42, 3e38, -3e38, np.inf, -np.inf, np.nan, 0.3], np.float32)
    inputs = [*(elements(random, (12, 12, 3), dtype) for _ in range(2)), *np.meshgrid(odd, odd)]
    result = target.get(gpuconv.blend_linear(*map(target.put, inputs)))
    assert_the_cpus_bytes(result, gpuconv.blend_linear, *inputs)
    assert dtype == "float32" or not result[10].any(), "NaN gives 0"


@each_type
def test_add_weighted_with_a_picture_or_a_colour(target, dtype):
    random = np.random.default_rng(0)
    for shape in ((1, 1), (5, 131), (7, 45, 3), (33, 32, 4)):
        a, b = elements(random, shape, dtype), elements(random, shape, dtype)
        colour = np.atleast_3d(b)[0, 0].tolist()
        for second, argument in ((b, target.put(b)), (colour, colour)):
            result = target.get(gpuconv.add_weighted(target.put(a), argument, 0.3))
            assert (result.shape, result.dtype) == (a.shape, a.dtype)
            assert_near(result, 0.7 * a.astype(float) + 0.3 * np.array(second, float), a, b)
            assert_the_cpus_bytes(result, gpuconv.add_weighted, a, second, 0.3)


@pytest.mark.parametrize("which", range(2))
@pytest.mark.parametrize("cut", [np.s_[:], np.s_[::-1, 1::2]], ids=["dense", "strided"])
def test_a_blend_in_place(target, which, cut):
    pictures = elements(np.random.default_rng(0), (2, 40, 75, 3), "uint8")
    inputs = [target.put(picture)[cut] for picture in pictures]
    gpuconv.add_weighted(*inputs, 0.4, out=inputs[which])
    assert_the_cpus_bytes(target.get(inputs[which]), gpuconv.add_weighted, pictures[0][cut], pictures[1][cut], 0.4)


@each_type
@pytest.mark.parametrize("channels", [(), (3,), (7,), (37,)], ids=str)
def test_resize(target, dtype, channels):
    array = elements(np.random.default_rng(0), (19, 23, *channels), dtype)
    for size, filter, antialias in (((70, 33), "bicubic", False), ((5, 4), "lanczos", True), ((23, 1), "area", True)):
        result = target.get(gpuconv.resize(target.put(array), size, filter, antialias))
        assert (result.shape, result.dtype) == ((*size[::-1], *channels), array.dtype)
        assert_near(result, reference.resize(np.atleast_3d(array), Size(*size), filter, antialias), array)
        assert_the_cpus_bytes(result, gpuconv.resize, array, size, filter, antialias)


@pytest.mark.parametrize("channels", [4, 19, 130])
@pytest.mark.parametrize("size", [(31, 20), (4, 3)], ids=str)
@pytest.mark.edges
def test_each_channel_is_resized_on_its_own_however_it_lies(target, channels, size):
    stack = elements(np.random.default_rng(0), (channels, 9, 11), "float32")
    expected = np.dstack([gpuconv.resize(plane, size, device="cpu") for plane in stack])
    planar_out = target.put(np.zeros((channels, *size[::-1]), np.float32)).transpose(1, 2, 0)
    for argument in (target.put(stack).transpose(1, 2, 0), target.put(stack.transpose(1, 2, 0))):
        for out in (None, planar_out):
            assert target.get(gpuconv.resize(argument, size, out=out)).tobytes() == expected.tobytes()


def test_a_resize_onto_its_own_input(target):
    array = elements(np.random.default_rng(0), (40, 9), "uint8")
    argument = target.put(array)
    assert np.array_equal(target.get(gpuconv.resize(argument, (9, 40), out=argument)), array)


def test_host_arrays_on_any_device_stay_host_arrays(target):
    """The arrays may be unaligned, broadcast or read-only."""
    a = np.frombuffer(np.random.default_rng(0).bytes(1 + 6 * 40 * 2), np.uint16, offset=1).reshape(6, 40)
    b, out = np.broadcast_to(a[0], a.shape), np.zeros((6, 80), np.uint16)[:, ::-2]
    assert gpuconv.add_weighted(a, b, 0.25, out, device=target.device) is out
    assert_near(out, 0.75 * a + 0.25 * b)
    assert type(gpuconv.resize(a, "50%", device=target.device)) is np.ndarray
