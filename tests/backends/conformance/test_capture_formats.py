"""Packed and Bayer formats keep the promises on every device, at any size and with any operation after them."""

from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest

from gpuconv import Converter, _native
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.cpu import CpuBackend
from gpuconv.model.formats import CAPTURE_FORMATS, SENSOR_FORMATS
from gpuconv.planning.plan import build_plan
from tests.backends.conformance.checking import check
from tests.backends.conformance.conftest import CpuTarget
from tests.support import noise, on_cpu, padded, spec_for

each_isa = pytest.mark.parametrize("isa", _native.instruction_sets())
SIZES = [(2, 2), (3, 5), (7, 3), (16, 4), (33, 9), (48, 36), (97, 2)]
WIDE_SIZES = [(513, 3), (1030, 2), (2049, 3)]  # These cross the CPU's chunks.
PICTURE = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)
OPERATIONS = (
    {"rotate": 90},
    {"flip": "v"},
    {"resize": "13x7"},
    {"crop": "9x3+1+1"},
    {"resize": "20x20", "fit": "contain"},
    {"warp": "0.9,0.31,-2.3,-0.27,1.1,4.6"},
    {"blend": "#ff8000"},
    {"overlay": PICTURE},
    {"in_colorspace": "linear", "colorspace": "srgb"},
)


def with_padding(spec, lead, row_padding):
    unit = spec.source.format.sample_bytes
    return replace(spec, source=padded(spec.source, lead * unit, row_padding * unit))


# The self-test and the golden cases compile the same kernels.
@pytest.mark.edges
@pytest.mark.parametrize(
    "pair",
    [
        *("bayer_gbrg8 rgb", "bayer_bggr12p rgb", "gray10p gray16", "rgb565 xrgb", "bgrx rgb565"),
        *("xrgb x2rgb10", "x2bgr10 rgbx", "v210 y210", "y210 v210"),
    ],
)
def test_any_size_and_padding(target, pair):
    in_format, format = pair.split()
    for size, padding in zip(SIZES, cycle([(0, 0), (1, 3), (0, 0)])):
        check(target, with_padding(spec_for(size, in_format, format=format), *padding))


def test_a_rotation_and_the_levels_share_the_kernel(target):
    for order, rotate in zip(("rggb", "bggr", "grbg", "gbrg"), (90, 180, 270, None), strict=True):
        check(target, spec_for((21, 10), f"bayer_{order}8", black_level=16, gains="2.1,0.7", rotate=rotate))


@each_isa
def test_every_format_with_other_operations(isa):
    target, operations, partners = CpuTarget(isa), cycle(OPERATIONS), cycle(("nv12", "bgra", "gray", "rgb48", "i210"))
    for format, _ in product((*CAPTURE_FORMATS, *SENSOR_FORMATS[:2], *SENSOR_FORMATS[2::5]), range(4)):
        check(target, spec_for((19, 6), format.name, format=next(partners), **next(operations)), frames=1)
        if not format.is_input_only:
            spec = spec_for((19, 6), next(partners), decoded=True, format=format.name, **next(operations))
            check(target, spec, frames=1)


@each_isa
@pytest.mark.parametrize(
    ("pair", "loops"),
    [
        *((f"bayer_{pair}", "demosaic_bytes") for pair in ("rggb8 rgb", "bggr8 bgra", "grbg8 xrgb", "gbrg8 bgr")),
        *((pair, "demosaic") for pair in ("bayer_rggb8 gbrp", "bayer_grbg14 rgb48")),
        ("bayer_gbrg10p rgb", "unpack demosaic"),
        *((pair, "unpack_rgb") for pair in ("rgb565 rgb", "bgr565 abgr", "x2rgb10 bgra", "x2bgr10 bgr")),
        *((pair, "pack_rgb") for pair in ("rgb rgb565", "xrgb bgr565", "bgra x2rgb10", "bgr x2bgr10")),
        *((pair, "unpack") for pair in ("gray12p gray12", "gray10p gray", "x2rgb10 rgb48", "rgb565 gbrp")),
        *((pair, "pack") for pair in ("i210 v210", "p210 v210", "gbrp10 x2rgb10", "rgb48 bgr565")),
        ("v210 i210", "unpack unpack"),
    ],
)
def test_the_expected_loop_runs(isa, pair, loops):
    in_format, format = pair.split()
    for size in WIDE_SIZES:
        check(CpuTarget(isa), spec := spec_for(size, in_format, format=format), frames=1)
    arrays = [np.empty(spec.result.layout.frame_bytes, np.uint8), noise(spec)]
    assert CpuBackend(isa).program(build_plan(spec)).run(group_buffers(spec), arrays, 1) == loops.split()


@pytest.mark.parametrize("pair", ["bayer_gbrg8 rgb", "gray10p gray16", "rgb565 xrgb", "bgrx rgb565", "xrgb x2rgb10"])
def test_a_converter_takes_a_batch_of_strided_arrays(target, pair):
    in_format, format = pair.split()
    spec = spec_for((20, 6), in_format, format=format)
    frames = noise(spec, 2)
    arrays = frames.view(spec.source.format.dtype).reshape(2, *spec.source.shape)
    spread = target.put(arrays.repeat(2, 1).repeat(2, 2))[:, ::2, ::2]
    out = target.put(np.zeros((2, *spec.result.shape), spec.result.format.dtype).repeat(2, 2))
    Converter(in_format=in_format, in_size=(20, 6), format=format, device=target.device)(spread, out[:, :, ::2])
    assert target.get(out)[:, :, ::2].tobytes() == on_cpu(spec, frames).tobytes()
    assert not target.get(out)[:, :, 1::2].any()


def test_the_planes_of_android_are_read_in_place(target):
    spec = spec_for((22, 10), "nv21", in_stride=32)
    (frame,) = noise(spec)
    luma, chroma = target.put(frame[: 9 * 32 + 22]), target.put(frame[320 : 320 + 4 * 32 + 22])
    converter = Converter(in_format="i420", in_size=(22, 10), device=target.device)
    for _ in range(2):  # The second call comes from the cache.
        rgb = converter((luma, chroma[1:], chroma[:-1]), row_strides=(32, 32, 32), pixel_strides=(1, 2, 2))
        assert target.get(rgb).tobytes() == on_cpu(spec, frame[None]).tobytes()
    planar = converter((luma, chroma[1:], chroma[:-1]), row_strides=(32, 32, 32))
    assert target.get(planar).tobytes() != target.get(rgb).tobytes()


def test_a_buffer_may_lack_its_last_chroma_byte(target):
    spec = spec_for((22, 10), "nv21")
    frames = noise(spec, 2)
    short = frames[:, :-1].copy()
    frames[:, -1] = frames[:, -3]
    converter = Converter(in_format="nv21", in_size=(22, 10), device=target.device)
    assert target.get(converter(target.put(short))).tobytes() == on_cpu(spec, frames).tobytes()
    assert target.get(converter(target.put(short[1]))).tobytes() == on_cpu(spec, frames[1:]).tobytes()
