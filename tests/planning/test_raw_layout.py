"""The search for the layouts that fit a file's length."""

import pytest

from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, find_layouts, raw_frame_format

SIZE = Size(5, 3)
HEIGHTS = range(3, 9)


@pytest.mark.parametrize("name", ["gray", "i420", "nv12", "yuyv", "p010", "yuva420p", "yuv410p", "gbrp"])
@pytest.mark.parametrize("strides", [(), (16,)])
def test_it_finds_exactly_the_layouts_that_the_raw_reader_accepts(name, strides):
    base = FrameFormat.packed(FORMATS[name], SIZE)
    padded = [raw_frame_format(base.format, SIZE, Options(in_stride=strides, in_rows=rows)) for rows in HEIGHTS]
    for length in range(1, 400):
        counts = [(frame_format, *count_frames(frame_format.layout, length)) for frame_format in padded]
        expected = [(frame_format, frames) for frame_format, frames, whole in counts if whole]
        assert [(fit.frame_format(), fit.frames) for fit in find_layouts(length, base, strides, HEIGHTS)] == expected


def test_max_missing_limits_what_the_last_frame_may_lack():
    base = FrameFormat.packed(FORMATS["gray"], SIZE)
    assert [(fit.rows, fit.frames, fit.missing) for fit in find_layouts(62, base, (8,), [4], 2)] == [(4, 2, 2)]
    assert not list(find_layouts(62, base, (8,), [4], 1))


def test_nothing_fits_an_empty_file():
    assert not list(find_layouts(0, FrameFormat.packed(FORMATS["gray"], SIZE), (), HEIGHTS))
