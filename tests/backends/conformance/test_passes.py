"""Tests each sampler at the sizes and ratios where loops are most likely to go wrong."""

from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest

from gpuconv.model.colour import SITINGS
from gpuconv.model.filters import FILTERS
from tests.backends.conformance.checking import SIZES, check, check_bytes
from tests.support import noise, padded, spec_for

FORMAT_PAIRS = [
    {"in_format": source, "format": result} for source, result in product(("i420", "nv12"), ("rgb", "rgba"))
]
each_pair = pytest.mark.parametrize("formats", FORMAT_PAIRS, ids=lambda pair: "-".join(pair.values()))


@each_pair
@pytest.mark.parametrize("options", [{}, {"chroma_filter": "nearest"}, {"blend": "#ff8000", "alpha": 0.2}], ids=str)
@pytest.mark.edges
def test_conversion_at_every_awkward_size(target, formats, options):
    for size in SIZES:
        check(target, spec_for(size, **formats, **options))


@each_pair
@pytest.mark.edges
def test_resizing_between_awkward_sizes(target, formats):
    for size, resize in zip(SIZES, SIZES[13:] + SIZES[:13], strict=True):
        check(target, spec_for(size, resize=resize, **formats))


@pytest.mark.parametrize("siting", SITINGS)
@pytest.mark.parametrize("filter", FILTERS)
def test_chroma_filters_at_each_siting(target, filter, siting):
    for size, formats in product([(1, 1), (2, 2), (37, 23), (40, 20)], (FORMAT_PAIRS[1], FORMAT_PAIRS[2])):
        check(target, spec_for(size, chroma_filter=filter, in_siting=siting, **formats))


@pytest.mark.parametrize("no_antialias", [False, True])
@pytest.mark.parametrize("filter", FILTERS)
def test_resize_filters(target, filter, no_antialias):
    jobs = [((64, 48), "50%"), ((61, 47), "20x31"), ((10, 6), "93x50"), ((2, 2), "35x17"), ((40, 30), "40x11")]
    for (size, resize), siting in product(jobs, SITINGS):
        check(target, spec_for(size, resize=resize, filter=filter, no_antialias=no_antialias, in_siting=siting))


@each_pair
def test_resize_with_another_chroma_filter_and_a_blend(target, formats):
    options = {"resize": "45x19", "filter": "lanczos", "chroma_filter": "nearest", "blend": "#102030", "alpha": 0.7}
    check(target, spec_for((100, 60), **options, **formats))


@pytest.mark.parametrize(
    ("size", "resize"),
    [
        ((1, 1), (300, 70)),
        ((301, 71), (1, 1)),
        ((1280, 40), (70, 20)),  # These three need ever smaller shared tiles, and then a global one.
        ((2400, 24), (70, 12)),
        ((8000, 22), (70, 11)),
        ((65535, 2), (1, 1)),
        ((2, 65535), (1, 1)),
        ((1, 2), (65535, 1)),
        ((2, 1), (1, 4099)),
    ],
)
def test_extreme_ratios(target, size, resize):
    check(target, spec_for(size, "nv12", resize=resize, format="rgba"))


@pytest.mark.parametrize("filter", ["area", "lanczos"])
def test_sums_of_thousands_of_taps_do_not_drift(target, filter):
    for size in ((65535, 1), (1, 65535)):
        spec = spec_for(size, resize="1x1", filter=filter)
        check(target, spec, source=np.repeat(np.array([[131], [150], [173]], np.uint8), len(noise(spec)[0]), axis=1))


@each_pair
@pytest.mark.parametrize("options", [{}, {"resize": "36x10"}, {"blend": "#00ff00"}], ids=str)
def test_padded_and_misaligned_planes(target, formats, options):
    paddings = [(0, 0), (1, 0), (0, 1), (2, 2), (4, 4), (8, 8), (16, 16), (3, 61)]
    for size, source_padding, result_padding in product([(48, 20), (19, 5)], paddings, paddings[::3] + paddings[4:5]):
        spec = spec_for(size, **formats, **options)
        spec = replace(spec, source=padded(spec.source, *source_padding), result=padded(spec.result, *result_padding))
        check(target, spec)


@pytest.mark.parametrize("options", [{}, {"resize": "21x9"}], ids=str)
def test_a_frame_is_the_same_in_any_group(target, options):
    spec = spec_for((33, 35), **options)
    source = noise(spec, 7)
    blank = np.zeros((7, spec.result.layout.frame_bytes), np.uint8)
    singly = [target.run(spec, source[i : i + 1], blank[:1]) for i in range(7)]
    assert np.array_equal(target.run(spec, source, blank), np.vstack(singly))


@pytest.mark.parametrize(
    "options",
    [
        {"in_format": "rgb", "format": "i420"},
        {"in_format": "bgra", "format": "nv12", "out_siting": "center"},
        {"in_format": "gbrp", "format": "p010", "chroma_filter": "area", "out_siting": "center"},
    ],
    ids=str,
)
@pytest.mark.edges
def test_subsampling_at_every_awkward_size(target, options):
    for size in [*SIZES, (264, 20)]:
        check(target, spec_for(size, **options))
    for source_padding, result_padding in product([(0, 0), (1, 0), (0, 4), (8, 8)], [(0, 0), (2, 0), (4, 2), (8, 8)]):
        spec = spec_for((48, 20), **options)
        spec = replace(spec, source=padded(spec.source, *source_padding), result=padded(spec.result, *result_padding))
        check(target, spec)


ORIENTATIONS = [
    {**rotation, **flip}
    for rotation in ({}, {"rotate": 90}, {"rotate": 180}, {"rotate": 270})
    for flip in ({}, {"flip": "h"})
]


@pytest.mark.parametrize(
    "options",
    [
        {"in_format": "nv12"},
        {"in_format": "i420", "format": "rgba"},
        {"in_format": "p010", "format": "rgb48"},
        {"in_format": "rgb", "layout": "chw", "dtype": "float16"},
        {"in_format": "rgba", "format": "rgba", "dtype": "float32"},
        {"in_format": "nv12", "format": "nv12", "in_siting": "center"},
        {"in_format": "nv12", "resize": "61%"},
        {"in_format": "rgb", "resize": "130%", "layout": "chw", "dtype": "float32"},
    ],
    ids=str,
)
@pytest.mark.edges
def test_every_orientation_at_any_offset_and_stride(target, options):
    """The sizes cross the edges of blocks, whether those are wide or tall."""
    sizes = [(132, 20), (36, 132), (133, 19), (35, 130), (1, 1), (6, 3), (2, 67)]
    paddings = cycle([(0, 0), (1, 0), (0, 1), (2, 3), (0, 0), (3, 2), (4, 4), (8, 0), (13, 7)])
    for orientation, size in product(ORIENTATIONS, sizes):
        spec = spec_for(size, **options, **orientation)
        source, result = (
            padded(picture, *(picture.format.sample_bytes * samples for samples in next(paddings)))
            for picture in (spec.source, spec.result)
        )
        spec = replace(spec, source=source, result=result)
        check_bytes(target, spec, noise(spec, 2))


def test_more_frames_than_a_grid_is_deep(target):
    check(target, spec_for((1, 1)), frames=65_540)


@pytest.mark.parametrize("options", [{"format": "rgba"}, {"resize": "224x224"}], ids=str)
def test_a_full_size_frame(target, options):
    check(target, spec_for((1920, 1080), "nv12", **options), frames=1)


@pytest.mark.parametrize("alpha", [0, 1e-42, 0.5, 1])
def test_ties_and_the_ends_of_a_blend(target, alpha):
    """Full-range grey is a whole number, so half of it and black is a tie at every odd level."""
    spec = spec_for((256, 2), in_range="full", blend="#000000", alpha=alpha)
    source = np.full((1, spec.source.layout.frame_bytes), 128, np.uint8)
    source[0, :512] = np.tile(np.arange(256), 2)
    check(target, spec, source=source)
