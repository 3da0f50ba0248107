"""The expected CPU loop runs for each pass, and no argument can make a loop leave its planes."""

from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest

from gpuconv import Converter, DeviceError, UsageError, _native, add_weighted, blend_linear
from gpuconv.backends import abi
from gpuconv.backends.binding import RESULT, Place, group_buffers
from gpuconv.backends.cpu import CpuBackend
from gpuconv.model.geometry import Size
from gpuconv.planning.arrays import add_weighted_plan
from gpuconv.planning.passes import Role
from gpuconv.planning.plan import build_plan
from tests.backends.conformance.checking import check_bytes
from tests.backends.conformance.conftest import CpuTarget
from tests.support import noise, padded, spec_for
from tests.support.guarded import guarded

each_isa = pytest.mark.parametrize("isa", _native.instruction_sets())
each_vector_isa = pytest.mark.parametrize("isa", _native.instruction_sets()[:-1] or ["portable"])


def between(source, result, **options):
    return {"in_format": source, "format": result, **options}


# These are requests, each with the loops that run its passes with AVX2.
FAST_PATHS = [
    *(
        (between(source, result, **chroma), "yuv420_to_rgb")
        for source, result in (("i420", "rgb"), ("yv12", "bgra"), ("nv12", "abgr"), ("nv21", "bgr"))
        for chroma in ({}, {"chroma_filter": "nearest"}, {"in_siting": "topleft"})
    ),
    *((between(source, "argb", in_siting="center"), "yuv_to_rgb") for source in ("i420", "nv12", "nv21")),
    *(
        (between(source, result, **chroma), "yuv_to_rgb")
        for source, result in zip(("yuyv", "uyvy", "i010", "p010"), cycle(("rgb", "abgr", "rgba")))
        for chroma in ({}, {"chroma_filter": "nearest"}, {"in_siting": "center"})
    ),
    *((between(*pair.split()), "repack") for pair in ("rgb bgra", "argb rgb", "bgr rgb", "gbrp rgba", "rgba gbrap")),
    *((between(*pair.split()), "repack") for pair in ("rgb gbrap", "rgb48 bgra64", "rgba64 gbrp16", "bgra64 rgb48")),
    *((between(*pair.split()), "move repack") for pair in ("i420 nv21", "nv12 i420")),
    *((between(*pair.split()), "repack repack") for pair in ("yuyv nv16", "uyvy yvyu", "i010 p010", "p010 i010")),
    *(
        (between(*pair.split()), "packed_422 packed_422")
        for pair in ("yuyv i422", "uyvy i422", "i422 yvyu", "i422 uyvy")
    ),
    *((between(source, "bgra", chroma_filter="nearest"), "yuv_to_rgb") for source in ("yuyv", "yvyu", "i010", "i210")),
    (between("argb", "gray"), "rgb_to_luma"),
    (between("bgr", "i420", chroma_filter="area", out_siting="center"), "rgb_to_luma downsample_rgb"),
    (between("rgb", "nv12"), "rgb_to_luma downsample_rgb"),
    (between("abgr", "i420", out_siting="center"), "rgb_to_luma downsample_rgb"),
    (between("bgra", "yuyv"), "rgb_to_luma downsample_rgb"),
    (between("rgb", "p010", out_siting="topleft"), "direct downsample_rgb"),
    (between("rgba", "rgb", resize="50%", filter="bilinear"), "downsample_rgb"),
]
GENERAL = dict.fromkeys(("yuv420_to_rgb", "yuv_to_rgb", "repack", "rgb_to_luma"), "direct")
GENERAL["downsample_rgb"] = "separable"


def loop_on(isa, with_avx2, options):
    """NEON has only one special loop. It is for 8-bit YUV whose chroma lies on the left."""
    has_neon_loop = options.get("in_format") not in ("i010", "i210", "p010") and options.get("in_siting") != "center"
    if isa == "neon" and with_avx2.startswith("yuv") and has_neon_loop:
        return "yuv_to_rgb"
    general = GENERAL | {"packed_422": "move" if options.get("in_format") == "i422" else "direct"}
    return with_avx2 if isa.startswith("avx") else general.get(with_avx2, with_avx2)


@each_isa
@pytest.mark.parametrize(
    ("options", "with_avx2"),
    [
        *FAST_PATHS,
        ({"blend": "#ffffff"}, "direct"),
        ({"chroma_filter": "bicubic"}, "separable"),
        ({"resize": "50%"}, "separable"),
        ({"in_format": "rgb", "rotate": 90}, "move"),
        ({"warp": "1,0,3,0,1,2"}, "warp"),
    ],
)
def test_the_expected_loop_runs(isa, options, with_avx2):
    spec = spec_for((80, 16), **options)
    arrays = [np.empty(spec.result.layout.frame_bytes, np.uint8), noise(spec)]
    loops = CpuBackend(isa).program(build_plan(spec)).run(group_buffers(spec), arrays, 1)
    assert loops == [loop_on(isa, loop, options) for loop in with_avx2.split()]


@each_vector_isa
@pytest.mark.parametrize("options", [options for options, _ in FAST_PATHS], ids=str)
def test_a_fast_path_gives_the_general_loops_bytes(isa, options):
    """Every code is tried, legal or not, at widths that leave each remainder of a vector."""
    random, target = np.random.default_rng(0), CpuTarget(isa)
    extras = cycle([{}, {"flip": "h"}, {}, {"crop": "2"}, {"rotate": 90}, {}, {"flip": "v"}])
    for width, extra in zip((*range(3, 8), *range(30, 36), *range(63, 84), 128, 158, 262, 1100), extras, strict=False):
        height = int(random.choice([3, 6, 7, 35 if width < 99 else 4]))
        extra = {"crop": f"{width - 2}x{height - 2}+2+2"} if "crop" in extra else extra
        spec = spec_for((width, height), **options, **extra)
        if width % 3 == 0:
            spec = replace(spec, source=padded(spec.source, 2, 6), result=padded(spec.result, 6, 2))
        frames = (2, spec.source.layout.frame_bytes)
        check_bytes(target, spec, random.integers(0, 256, frames, np.uint8))


@each_vector_isa
@pytest.mark.parametrize("format", ["i420", "nv12", "rgb"])
def test_rows_that_are_summed_together(isa, format):
    """The ratios go from those whose rows overlap enough to those whose rows do not, or have too many taps."""
    random = np.random.default_rng(0)
    for width, height, filter in zip(
        range(190, 200), (5, 9, 12, 17, 23, 30, 41, 70, 11, 20), cycle(("bicubic", "lanczos", "bilinear"))
    ):
        spec = spec_for((width, 67), format, resize=(31, height), filter=filter, dtype="float32")
        check_bytes(CpuTarget(isa), spec, random.integers(0, 256, (1, spec.input_bytes), np.uint8))


@each_vector_isa
@pytest.mark.parametrize("format", ["gray", "rgb", "bgra"])
def test_the_inside_of_a_warp(isa, format):
    random = np.random.default_rng(0)
    matrices = ("1,0,0,0,1,0", "1,0,.5,0,1,-.5", "-1,0,69,0,-1,20", ".9,.3,-2,-.3,1.1,9", "0,3,0,3,0,0", "9,0,0,0,9,0")
    for matrix, border in zip(matrices, cycle(("fill", "clamp", "mirror"))):
        options = {"warp": matrix, "warp_size": (531, 23), "filter": "bilinear", "border": border}
        spec = spec_for((70, 21), format, format=format, dtype="float32", **options)
        check_bytes(CpuTarget(isa), spec, random.integers(0, 256, (1, spec.input_bytes), np.uint8))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_weighted_blend_of_bytes_gives_the_general_loops_bytes(channels, monkeypatch):
    random = np.random.default_rng(channels)
    for width in (1, 7, 8, 37):
        a, b = random.integers(0, 256, (2, 5, width, channels), np.uint8)
        weights = random.choice(np.float32([0, 1, 0.3, -0.3, 1e30, np.nan, np.inf, 0.71, 2]), (2, 5, width))
        results = set()
        for isa in _native.instruction_sets():
            monkeypatch.setenv("GPUCONV_CPU_ISA", isa)
            out = guarded(a.size, at_end=True).reshape(a.shape)
            out[:] = a
            results.add(blend_linear(out, b, *weights, out=out).tobytes())
        assert len(results) == 1


def test_a_repeated_call_is_checked_as_the_first_was():
    first, second = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    flip, out = Converter(in_format="rgb", in_size=(8, 8), flip="v"), np.empty_like(first)
    assert flip(first, out) is out and np.array_equal(flip(second, out), second[::-1])
    assert flip(first) is not flip(first) and np.array_equal(flip(out, out), second)
    out.flags.writeable = False
    with pytest.raises(UsageError, match="read-only"):
        flip(first, out)
    whole = np.zeros((9, 8, 3), np.uint8)
    with pytest.raises(UsageError, match="partly overlaps"):
        flip(whole[:8], whole[1:])
    assert [add_weighted(first, second, share).tobytes() for share in (0, 1)] == [first.tobytes(), second.tobytes()]


@each_isa
def test_bytes_are_mixed_by_their_own_loop(isa):
    arrays, places = [np.zeros(64, np.uint8)] * 3, [(Place(RESULT + number, 0, 1, 64),) for number in range(3)]
    buffers = tuple(zip(("result", "source", "second"), places, strict=True))
    loops = CpuBackend(isa).program(add_weighted_plan("uint8", Size(64, 1), 1, 0.3, None)).run(buffers, arrays, 1)
    assert loops == ["mix" if isa.startswith("avx") else "direct"]


def test_the_environment_forces_an_instruction_set(monkeypatch):
    assert CpuBackend().isa == _native.instruction_sets()[0]
    monkeypatch.setenv("GPUCONV_CPU_ISA", "Portable")
    assert CpuBackend().isa == "portable"
    monkeypatch.setenv("GPUCONV_CPU_ISA", "mmx")
    with pytest.raises(DeviceError, match=r"'mmx'.*portable"):
        CpuBackend()


def native_pass(spec, edit_structure=None, edit_start=None):
    (pass_,) = build_plan(spec).passes
    structure = np.frombuffer(abi.pack_structure(pass_.structure), abi.STRUCTURE).copy()
    tables = [(start.copy(), weights) for start, weights in abi.tap_tables(pass_)]
    if edit_structure:
        edit_structure(structure[0])
    if edit_start is not None:
        tables[2][0][-1] = edit_start
    packed = (structure, abi.pack_arguments(pass_), abi.pack_numbers(pass_))
    tables = [(start.tobytes(), weights.tobytes()) for start, weights in tables]
    return _native.CpuPass("portable", *(part.tobytes() for part in packed), tables)


@pytest.mark.parametrize("start", [-1, 7, 2**31 - 1])
def test_a_tap_outside_its_plane_is_refused(start):
    native_pass(spec_for((16, 16), resize="8x8"))
    with pytest.raises(ValueError, match="outside"):
        native_pass(spec_for((16, 16), resize="8x8"), edit_start=start)


@pytest.mark.parametrize("role", [Role.SOURCE, Role.RESULT])
@pytest.mark.parametrize("member", ["type", "count", "shift"])
@pytest.mark.parametrize("value", [-1, 99])
def test_an_impossible_layout_is_refused(role, member, value):
    def edit(structure):
        structure["layouts"][role][member] = value

    with pytest.raises(ValueError, match=r"type|components"):
        native_pass(spec_for((16, 16), resize="8x8"), edit)


@pytest.mark.parametrize("options", [{}, {"resize": "8x8"}, {"rotate": 90}, {"warp": "1,0,3,0,1,2"}], ids=str)
@pytest.mark.parametrize("which", range(2))
def test_an_array_that_is_a_byte_short_is_refused(options, which):
    spec = spec_for((16, 16), **options)
    arrays = [np.zeros(2 * picture.layout.frame_bytes, np.uint8) for picture in (spec.result, spec.source)]
    program = CpuBackend().program(build_plan(spec))
    program.run(group_buffers(spec), arrays, 2)
    arrays[which] = arrays[which][:-1]
    with pytest.raises(ValueError, match="outside"):
        program.run(group_buffers(spec), arrays, 2)


def test_the_callers_floating_point_rules_are_restored():
    spec = spec_for((16, 16), resize="8x8")
    CpuBackend().buffer_slot(build_plan(spec), 1, 1).run(1)
    assert np.float32(1e-38) / np.float32(100) > 0


@each_isa
@pytest.mark.parametrize("format", ["gray", "rgb", "rgba"])
def test_large_blocks_are_rotated_and_mirrored(isa, format):
    """The sizes leave every kind of remainder of the blocks that are transposed, and of the strips."""
    turns = [({"rotate": 90}, np.rot90, -1), ({"rotate": 270}, np.rot90, 1), ({"flip": "h"}, np.flip, 1)]
    for size, (options, turn, argument) in product([(16, 32), (21, 33), (41, 63), (50, 100), (129, 131)], turns):
        spec = spec_for(size, format, format=format, **options)
        source = noise(spec)
        result = check_bytes(CpuTarget(isa), spec, source)
        assert np.array_equal(result.reshape(spec.result.shape), turn(source.reshape(spec.source.shape), argument))


@each_vector_isa
@pytest.mark.parametrize("format", ["gray", "rgb", "rgba"])
def test_the_inside_of_a_perspective_warp_gives_the_general_loops_bytes(isa, format):
    """The strongest of these matrices put the horizon inside the output."""
    random = np.random.default_rng(0)
    for strength in (1e-4, 1e-3, 3e-3, 1e-2, 3e-2):
        matrix = np.eye(3) + np.array([[0.2, 0.2, 9], [0.2, 0.2, 9], [strength, strength, 0]]) * random.normal(
            size=(3, 3)
        )
        spec = spec_for((150, 40), format, format=format, warp=matrix, warp_inverse=True, filter="bilinear")
        check_bytes(CpuTarget(isa), spec, noise(spec))
