"""Option values as people type them, and as Python gives them."""

import contextlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconv import UsageError
from gpuconv.model.selection import FrameSelector, Selection
from gpuconv.options.table import DECLARATIONS, Options, flag


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        (
            "in_size",
            ["640x360", "640X360", " 640 x 360 ", "640\N{MULTIPLICATION SIGN}360", (640, 360), [np.int64(640), 360]],
        ),
        ("in_format", ["i420", "I420", "yuv420p", "YU12", "IYUV"]),
        ("format", ["rgb", "RGB24"]),
        ("in_matrix", ["bt709", "BT709"]),
        ("resize", ["640x", "640X", (640, None)]),
        ("resize", ["x360", (None, 360)]),
        ("resize", ["50%", "50.0 %", "50.%"]),
        ("frames", ["10", 10, ":10", "0:10", "0:10:1", ":10:", slice(10), range(10)]),
        ("frames", ["2::3", "2 : : 3", slice(2, None, 3)]),
        ("frames", ["3,50,-1", "50, 3,-1,3,", [50, -1, 3], np.array([3, 50, -1], np.int16)]),
        ("frames", ["3,", [3], np.array([3])]),
        ("frames", ["-5:-1", slice(-5, -1)]),
        ("times", ["0.5,1:12", "72,1/2,0.5", [72, 0.5], (0.5, "1:12"), np.array([0.5, 72])]),
        ("frame", ["7", 7, np.int32(7), "007"]),
        ("blend", ["#ff8000", "#FF8000", (255, 128, 0), tuple(np.array([255, 128, 0], np.uint8))]),
        ("threads", ["4", 4]),
        ("format", ["p010", "P010LE"]),
        ("format", ["yuyv", "YUY2", "yuyv422"]),
        ("crop", ["64x48+1+2", "64 X 48 + 1 + 2", (64, 48, 1, 2), np.array([64, 48, 1, 2])]),
        (
            "warp",
            ["2,0,-1,0,1,0", "[[2. 0. -1.]\n [0. 1. 0.]]", "2, 0, \N{MINUS SIGN}1; 0, 1, 0", [[2, 0, -1], [0, 1, 0]]],
        ),
        ("mean", [".5,.25", "(0.5, 0.25)", (0.5, 0.25), np.array([0.5, 0.25], np.float32)]),
        ("dtype", ["float16", "FLOAT16", np.float16, np.dtype("f2")]),
        ("fill", ["#FF8000", "#ff8000ff", (255, 128, 0)]),
        ("rotate", ["90", 90]),
    ],
)
def test_spellings_of_one_value(name, spellings):
    parsed = {getattr(Options.parse({name: spelling}), name) for spelling in spellings}
    assert len(parsed) == 1 and None not in parsed


@pytest.mark.parametrize(("given", "alpha"), [(".25", 0.25), ("1", 1), (0, 0), (1e-7, 1e-7), (np.float32(0.5), 0.5)])
def test_alpha(given, alpha):
    assert Options.parse({"blend": "#000000", "alpha": given}).alpha == alpha


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("in_size", ["640", "0x0", "-4x4", "640x", "1.5x2", (1, 2, 3), "9" * 5000 + "x1"]),
        ("in_format", ["nv13", "p010be", "rgble", ""]),
        ("format", ["png", "y410"]),
        ("resize", ["x", "640", 640, "0x", "10x0", "0%", "-5%", "nan%", "50,5%"]),
        ("frames", ["", "-1", "5:5", "5:2", "-2:-5", "-2:0", "0", "::0", "::-1", "1:2:3:4", "1.5", "1 2", True]),
        (
            "frames",
            [(0, 10, 20), [], ",", "1,,2", "1,2:3", [1.0], [True], [[1, 2]], np.ones((2, 2), int), range(-3, 2)],
        ),
        ("times", ["", [], "1,-2", "1,,2", [float("nan")], True]),
        ("limit", [0, -1, 1.5]),
        ("frame", ["--1", "1,2", "1:2", 1.0, False]),
        ("blend", ["ff8000", "#f80", "#ff800080", (256, 0, 0), (1, 2), (0.5, 0.5, 0.5)]),
        ("crop", ["10x10", "0x5+1+1", "5x5-1+0", (1, 2, 3), (4, 4, 0.5, 0)]),
        ("warp", ["1,0,0", "1,2,0,2,4,0", "1,0,nan,0,1,0", "0,0,0,0,0,0", "1,0,0,0,1,0,1,1,0", np.eye(3)[:, :2]]),
        ("std", ["0", "1,0,1", -1, "inf", ""]),
        ("in_stride", ["0", "-8", "1.5", "64,,32"]),
        ("fill", ["black", "#123", (1, 2)]),
        ("at", ["1", "1,2,3", "0.5,1", "70000,0"]),
        ("rotate", [45, "-90"]),
        ("dtype", ["float64", np.int32]),
        ("quality", [0, 101]),
        ("alpha", ["nan", "inf", "1.01", "-0.1", "0,5", "20%"]),
        ("device", ["gpu", "cuda:", "cuda:-1"]),
        ("threads", [0, "-1", 10**6]),
        ("overwrite", ["no", 2, np.zeros(2)]),
    ],
)
def test_a_bad_value_is_named_with_its_flag(name, values):
    for value in values:
        with pytest.raises(UsageError, match=f"^{flag(name)} takes .*, not ") as raised:
            Options.parse({name: value})
        assert repr(value)[:300] in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": 0, "frames": "1"}, "Give one of them"),
        ({"alpha": 0}, "Add --blend"),
        ({"fit": "cover"}, "Add --resize"),
        ({"fit": "cover", "resize": "64x"}, "needs both sides"),
        ({"warp": "1,0,0,0,1,0", "crop": "2x2+0+0"}, "Give one of them"),
        ({"warp": "1,0,0,0,1,0", "filter": "lanczos"}, "A warp takes --filter"),
        ({"blend": "#000000", "alpha": 0, "mask": "m.png"}, "Give one of them"),
        ({"in_rows": 8, "in_planes": "0,64"}, "Give one of them"),
        ({"mean": "123.7,116.3,103.5"}, "--mean 123.7 is above white.*--white 255"),
        ({"in_size": "65536x2"}, "limit of 65,535"),
        ({"resise": "2x2"}, "Did you mean 'resize'"),
    ],
)
def test_wrong_usage(options, message):
    with pytest.raises(UsageError, match=message):
        Options.parse(options)


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.sampled_from(list(DECLARATIONS)), st.text("0123456789x:%#.e- ", max_size=12) | st.text(max_size=6))
def test_any_text_parses_or_is_wrong_usage(name, text):
    with contextlib.suppress(UsageError):
        assert getattr(Options.parse({name: text}), name) is not None


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 9), st.none() | st.integers(0, 20), st.integers(1, 5), st.integers(0, 25))
def test_a_selection_is_a_python_slice(start, stop, step, total):
    selection, expected = Selection(start, stop, step), list(range(total))[start:stop:step]
    chooser = FrameSelector(selection, Fraction(1))
    assert [index for index in range(total) if chooser.take(index, Fraction(index))] == expected
    assert selection.estimate(total, Fraction(25)) == len(expected)
