"""The CUDA kernels access memory in whole words, stay inside the caller's arrays, and have few bank conflicts."""

from dataclasses import replace

import numpy as np
import pytest

import gpuconv
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.source import KERNELS
from gpuconv.backends.cuda.tiles import plan_tile
from gpuconv.model.geometry import Size
from gpuconv.planning.arrays import resize_plan
from gpuconv.planning.passes import Sampler
from gpuconv.planning.plan import build_plan
from tests.support import noise, padded, spec_for
from tests.support.emulator.tracing import Trace, bank_conflicts

WARP = {"warp": "1,0.05,0,-0.05,1,0", "filter": "bilinear"}
TENSOR = {"layout": "chw", "dtype": "float32"}


@pytest.fixture
def trace(emulator):
    return Trace(emulator)


@pytest.fixture
def run(emulator, trace):
    """A function that converts one frame, and returns the accesses of that conversion and the source's address."""

    def run(spec):
        backend, source, expected = CudaBackend(), noise(spec), np.zeros(spec.result.layout.frame_bytes, np.uint8)
        CpuBackend().program(build_plan(spec)).run(group_buffers(spec), [expected, source], 1, 1)
        gpu, program = backend.gpu, backend.program(build_plan(spec))
        trace.take()
        emulator.launches.clear()
        with gpu.current():
            on_card, output = gpu.array_of(source), gpu.array_of(np.zeros_like(expected))
            workspace = gpu.allocate(program.workspace_bytes(1))
            program.launch(group_buffers(spec), [output.data.ptr, on_card.data.ptr], 1, workspace.ptr)
            result = output.get()
        assert np.array_equal(result, expected)
        return trace.take(), on_card.data.ptr

    return run


def in_global_memory(records):
    return records[records["shared"] < 0]


def global_bytes(records, *kinds):
    return sum(int(in_global_memory(records[kind])["size"].sum()) for kind in kinds)


@pytest.mark.parametrize(
    ("size", "in_format", "options", "kernel", "loads"),
    [
        ((256, 136), "nv12", {"rotate": 90}, "direct_staged", "aligned load"),
        ((256, 136), "nv12", {"rotate": 270}, "direct_staged", "aligned load"),
        ((256, 16), "nv12", {"rotate": 180}, "direct_staged", "aligned load"),
        ((256, 16), "nv12", {"flip": "h"}, "direct_staged", "aligned load"),
        ((256, 136), "p010", {"rotate": 90, "format": "rgb", "in_transfer": "pq"}, "direct_staged", "aligned load"),
        ((854, 10), "nv12", {}, "direct", "shifted load"),
        ((1366, 10), "nv12", {}, "direct", "shifted load"),
        ((214, 130), "nv12", {"rotate": 90}, "direct", "shifted load"),
        ((1366, 10), "rgb", {"format": "i420"}, "rgb_to_yuv420", "shifted load"),
        ((512, 32), "nv12", {"resize": "50%"}, "tiled", "aligned load"),
        ((128, 256), "nv12", {"resize": "50%", "rotate": 90}, "tiled", "aligned load"),
        ((1366, 64), "nv12", {"resize": "400x20"}, "tiled", "shifted load"),
        ((256, 32), "rgb", WARP, "affine", "shifted load"),
    ],
    ids=str,
)
def test_awkward_frames_are_read_and_written_in_words(emulator, run, size, in_format, options, kernel, loads):
    spec = spec_for(size, in_format, **options)
    records, _ = run(spec)
    assert emulator.launches == [kernel]
    assert global_bytes(records, "sample store") == 0
    assert global_bytes(records, "piece store", "row ends") == spec.result.layout.frame_bytes
    assert global_bytes(records, "piece store") > 0.8 * spec.result.layout.frame_bytes
    # Single samples are left for the border of a patch and the ends of a row.
    assert global_bytes(records, "sample load") <= 0.25 * global_bytes(records, loads)


def test_an_unaligned_result_does_not_narrow_the_loads(emulator, run):
    spec = spec_for((64, 8), "rgb", format="rgba")
    records, _ = run(replace(spec, result=padded(spec.result, 1, 3)))
    assert emulator.launches == ["direct_staged"]
    assert global_bytes(records, "aligned load") == spec.input_bytes
    assert global_bytes(records, "sample load", "shifted load", "sample store") == 0


@pytest.mark.parametrize("options", [{"resize": "200%", "filter": "bicubic"}, WARP], ids=str)
def test_planes_of_floats_need_no_stage(run, options):
    spec = spec_for((64, 8), "rgb", **options, **TENSOR)
    records, _ = run(spec)
    assert len(records["staging"]) == 0
    assert global_bytes(records, "sample store") == spec.result.layout.frame_bytes


@pytest.mark.parametrize(
    ("in_format", "options"),
    [
        ("nv12", {}),
        ("rgb", {"format": "i420"}),
        ("rgb", {"resize": "200%", "filter": "bilinear"}),
        ("nv12", {"resize": "50%"}),
        ("rgb", WARP),
    ],
    ids=str,
)
def test_no_load_touches_padding_or_leaves_a_plane(run, in_format, options):
    """A guard page cannot show this, because an aligned word never crosses into one."""
    shifted = 0
    for width in (22, 24):
        for lead, padding in ((1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (1, 5), (4, 4)):
            spec = spec_for((width, 26), in_format, **options)
            spec = replace(spec, source=padded(spec.source, lead, padding))
            records, start = run(spec)
            is_sample = np.zeros(spec.input_bytes + 1, bool)
            for plane in spec.source.layout.planes:
                np.ndarray((plane.rows, plane.row_bytes), bool, is_sample, plane.offset, (plane.stride, 1))[:] = True
            samples_before = np.concatenate([[0], is_sample.cumsum()])
            loads = in_global_memory(
                np.concatenate([records[f"{way} load"] for way in ("sample", "aligned", "shifted")])
            )
            first = loads["address"] - start
            assert first.min() >= 0
            assert np.array_equal(samples_before[first + loads["size"]] - samples_before[first], loads["size"])
            shifted += global_bytes(records, "shifted load")
    assert shifted


# The source is 1920 wide. The ratios are even, odd and fractional, and go from 17 down to an enlargement.
@pytest.mark.parametrize("width", [112, 120, 160, 224, 240, 256, 320, 384, 480, 640, 854, 960, 1280, 2560])
@pytest.mark.parametrize("in_format", ["nv12", "rgb"])
def test_a_tile_has_few_bank_conflicts(run, in_format, width):
    records, _ = run(spec_for((1920, 16), in_format, resize=(width, 16)))
    loads, stores = (bank_conflicts(records[kind]) for kind in ("tile load", "tile store"))
    if width == 120:  # Outputs 16 columns apart meet only two banks of a row, and this tile has only four rows.
        assert loads.max() == 4
    else:  # At the ends of a row, the taps do not move on evenly.
        assert loads.max() <= 3 and loads.mean() < 2.1
    assert stores.max() <= 2


@pytest.mark.parametrize("options", [{"rotate": 90}, {"rotate": 180}, {"rotate": 270}, {"flip": "h"}], ids=str)
def test_staging_rgb_has_no_bank_conflicts(run, options):
    records, _ = run(spec_for((128, 128), "nv12", **options))
    assert bank_conflicts(records["staging"]).max() == 1


def test_the_count_of_bank_conflicts_is_right():
    def conflicts(offsets):
        records = np.zeros(len(offsets), [("block", "i4"), ("thread", "i4"), ("shared", "i8")])
        records["thread"], records["shared"] = np.arange(len(offsets)) % 32, offsets
        return bank_conflicts(records).tolist()

    threads = np.arange(32)
    assert conflicts(np.concatenate([4 * threads, 0 * threads, threads, 32 * threads, 128 * threads])) == [
        1,
        1,
        1,
        8,
        32,
    ]


@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080), (3840, 2160)])
@pytest.mark.parametrize("options", [{"resize": "224x224", **TENSOR}, {"resize": "50%"}, {"resize": "200%"}], ids=str)
@pytest.mark.parametrize("rotation", [{}, {"rotate": 90}], ids=str)
def test_a_t4_holds_four_blocks_of_a_resize(size, options, rotation):
    tile = plan_tile(build_plan(spec_for(size, "nv12", **options, **rotation)).passes[0])
    assert tile.shared and 4 * tile.stage.end <= 64 * 1024


def test_many_channels_are_not_summed_many_times_over():
    tile = plan_tile(resize_plan("float32", Size(82, 46), Size(656, 368), "bicubic", False, 57).passes[0])
    assert tile.spans[0] < tile.columns and tile.stage is None


@pytest.mark.parametrize(
    ("in_format", "options", "sampler", "unused"),
    [
        ("nv12", {}, Sampler.DIRECT, ["tile store", "tile load"]),
        ("rgb", {"format": "i420"}, Sampler.RGB_TO_YUV420, ["tile store", "tile load"]),
        ("nv12", {"resize": "9x9"}, Sampler.SEPARABLE, ["aligned store"]),
        ("rgb", WARP, Sampler.WARP, ["aligned load", "aligned store", "tile store", "tile load"]),
    ],
    ids=str,
)
def test_the_first_use_check_takes_every_path(emulator, trace, in_format, options, sampler, unused):
    CudaBackend().program(build_plan(spec_for((64, 48), in_format, **options)))
    assert set(emulator.launches) == set(KERNELS[sampler])
    records = trace.take()
    assert [kind for kind, accesses in records.items() if not accesses["size"].any()] == unused
    assert all(global_bytes(records, kind) for kind in ("sample load", "shifted load", "sample store"))
    assert len(emulator.launches) <= 25


def test_the_operands_of_a_blend_are_judged_apart(trace):
    pictures = np.random.default_rng(0).integers(0, 256, (2, 8, 257), np.uint8)
    with (gpu := CudaBackend().gpu).current():
        first, second = gpu.array_of(pictures[0, :, :256]), gpu.array_of(pictures[1])
    for _ in range(2):  # The first call also checks the kernels.
        blended = gpuconv.add_weighted(first, second[:, 1:], 0.3).get()
        records = trace.take()
    assert np.array_equal(blended, gpuconv.add_weighted(pictures[0, :, :256], pictures[1, :, 1:], 0.3))
    assert global_bytes(records, "sample load") == 8 * 2 * 4  # the first and the last run of the second picture's rows
