"""Properties that hold for any request, tested on random requests and on every format."""

import numpy as np
import pytest

from gpuconv import _native
from gpuconv.model.formats import COMMON_FORMATS, FORMATS
from tests.backends.conformance.checking import SIZES, check
from tests.backends.conformance.conftest import CpuTarget
from tests.support import channels, noise, on_cpu, spec_for
from tests.support.drawing import draw_spec


def check_drawn(target, seed):
    spec, options = draw_spec(seed)
    print(seed, {name: getattr(value, "shape", value) for name, value in options.items()})
    check(target, spec)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_a_random_request_on_the_cpu(first):
    for seed in range(first, first + 100):
        check_drawn(CpuTarget(_native.instruction_sets()[0]), seed)


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_a_random_request_on_cuda(cuda, first, pytestconfig):
    for seed in range(first, first + (10 if pytestconfig.getoption("gpu") else 6)):  # Each request compiles a kernel.
        check_drawn(cuda, seed)


@pytest.mark.parametrize("name", [row.name for row in COMMON_FORMATS])
def test_each_format_in_and_out_at_awkward_sizes(name):
    for size in SIZES[::3]:
        for source, result in ((name, "rgba"), ("bgr", name), (name, "i420")):
            check(CpuTarget(_native.instruction_sets()[0]), spec_for(size, source, format=result))


@pytest.mark.parametrize(
    "names",
    [
        ("i420", "nv12", "yv12", "nv21"),
        ("i422", "yuyv", "nv16", "uyvy", "yvyu"),
        ("i444", "nv24"),
        ("i010", "p010"),
        ("p016", "yuv420p16"),
        ("rgb", "bgra", "gbrp", "argb", "bgr"),
        ("rgba", "abgr", "gbrap", "bgra"),
        ("rgb48", "rgba64"),
        ("gray", "gray16"),
    ],
    ids="-".join,
)
@pytest.mark.parametrize("size", [(1, 1), (37, 5), (64, 6)], ids=str)
def test_repacking_there_and_back_changes_nothing(names, size):
    """The noise includes every illegal code."""
    frames = first = noise(spec_for(size, names[0]), 2)
    for source, result in zip(names, (*names[1:], names[0]), strict=True):
        frames = on_cpu(spec_for(size, source, format=result), frames)
    assert np.array_equal(frames, first)


@pytest.mark.parametrize("name", ["rgb", "rgba", "gray16"])
def test_four_quarter_turns_change_nothing(name):
    for size in SIZES[::4]:
        frames = first = noise(spec_for(size, name))
        picture = channels(spec_for(size, name, format=name), first[0])
        for turns in range(1, 5):
            spec = spec_for(size, name, format=name, rotate=90)
            frames, size = on_cpu(spec, frames), size[::-1]
            assert np.array_equal(channels(spec, frames[0]), np.rot90(picture, -turns))
        assert np.array_equal(frames, first)


@pytest.mark.parametrize("name", ["i420", "nv21", "yuyv", "p010", "yuv410p", "bgra"])
@pytest.mark.parametrize("options", [{}, {"rotate": 90, "flip": "h"}, {"chroma_filter": "bicubic"}], ids=str)
def test_a_crop_is_the_same_cut_from_the_whole_picture(name, options):
    options = options if FORMATS[name].is_subsampled else {"rotate": 270}
    whole = spec_for((53, 47), name, **options)
    frames, random = noise(whole), np.random.default_rng(0)
    picture = channels(whole, on_cpu(whole, frames)[0])
    for left, top, width, height in random.integers((0, 0, 1, 1), 24, (12, 4)):
        cut = spec_for((53, 47), name, crop=f"{width}x{height}+{left}+{top}", **options)
        assert np.array_equal(channels(cut, on_cpu(cut, frames)[0]), picture[top : top + height, left : left + width])


@pytest.mark.parametrize(
    "orientation", [{}, {"rotate": 90}, {"rotate": 180, "flip": "v"}, {"rotate": 270, "flip": "h"}], ids=str
)
@pytest.mark.parametrize(
    "geometry",
    [
        {},
        {"crop": "70x60+9+13"},
        {"resize": "150x111"},
        {"resize": "61x200", "fit": "contain"},
        {"resize": "120x100", "fit": "cover", "crop": "80x80+3+5"},
        {"resize": "55x55", "fit": "inside"},
        {"warp": "0.9,0.3,-8,-0.2,1.1,7"},
        {"warp": "1.1,0.1,-8,0,0.9,3,0.001,-0.0005,1", "warp_inverse": True, "warp_size": "130x120"},
    ],
    ids=str,
)
def test_the_transform_carries_a_marked_point_to_where_it_appears(orientation, geometry):
    spec = spec_for((101, 90), "gray", in_dtype="float32", format="gray", dtype="float32", **orientation, **geometry)
    mark = (41.5, 50.5)
    y, x = np.mgrid[:90, :101] + 0.5
    spot = np.exp(-((x - mark[0]) ** 2 + (y - mark[1]) ** 2) / 12).astype(np.float32)
    seen = channels(spec, on_cpu(spec, spot.reshape(1, -1).view(np.uint8))[0])[..., 0]
    y, x = np.indices(seen.shape) + 0.5
    *carried, scale = np.array(spec.transform) @ (*mark, 1)
    assert np.array(carried) / scale == pytest.approx(
        [np.average(x, weights=seen), np.average(y, weights=seen)], abs=0.05
    )
