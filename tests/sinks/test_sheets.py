"""Contact sheets."""

import os
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import gpuconv
from tests.support import SAMPLES
from tests.support.batches import clips, counts, stills, tree
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import manifest, names, pixels


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips("a.y4m", frames=12)


def cells(sheet, columns, rows):
    return np.array([cell for row in np.split(sheet, rows) for cell in np.split(row, columns, axis=1)])


def frames(*indices):
    return np.array([frame.data for frame in gpuconv.read("a.y4m")])[list(indices)]


def test_a_sheet_is_what_ffmpegs_tile_filter_makes_of_evenly_spread_frames():
    report = gpuconv.convert(SAMPLES / "motion.mp4", "sheet.png", tile="4x3", resize="64x")
    gpuconv.convert(SAMPLES / "motion.mp4", "frames.rgb", frames="2::4", resize="64x")
    ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x36", "-i", "frames.rgb", "-vf", "tile=4x3", "theirs.png")
    assert np.array_equal(pixels("sheet.png"), pixels("theirs.png"))
    assert (report.frames, report.bytes) == (12, os.path.getsize("sheet.png"))
    assert report.settings["size"] == [256, 108] and not report.notes


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"start": 0.4}, [5, 7, 9, 11]),
        ({"frames": "::5"}, [0, 5, 10]),
        ({"count": 2}, [3, 9]),
        ({"frame": 7}, [7]),
        ({"frames": [-1, 2]}, [2, 11]),
        ({"times": "0.05,0.45"}, [0, 4]),
        ({"limit": 4}, [0, 1, 2, 3]),
    ],
    ids=str,
)
def test_other_selections(options, indices):
    report = gpuconv.convert("a.y4m", "sheet.png", tile=(2, 2), fill="#102030", **options)
    sheet = cells(pixels("sheet.png"), 2, 2)
    assert np.array_equal(sheet[: len(indices)], frames(*indices)) and (sheet[len(indices) :] == (16, 32, 48)).all()
    assert bool(report.notes) == (len(indices) < 4)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("png", {"format": "gray16"}),
        ("png", {"format": "rgba", "fill": "#ff800040"}),
        ("png", {"colorspace": "display-p3"}),
        ("tif", {"dtype": "float16"}),
        ("webp", {"lossless": True}),
        ("avif", {"format": "gbrp10", "lossless": True}),
    ],
    ids=str,
)
def test_an_empty_cell_is_like_a_margin_in_every_format(suffix, options):
    options = {"frame": 0, "fill": "#ff8020"} | options
    gpuconv.convert("a.y4m", f"sheet.{suffix}", tile="2x1", **options)
    gpuconv.convert("a.y4m", f"padded.{suffix}", center_crop="48x12", **options)
    sheet, padded = (imagecodecs.imread(f"{name}.{suffix}") for name in ("sheet", "padded"))
    assert np.array_equal(sheet, padded[:, 16:])


def test_more_frames_give_more_sheets():
    gpuconv.convert("a.y4m", "out/%d.png", tile="5x1", frames=":")
    assert names(Path("out")) == ["0.png", "10.png", "5.png", "manifest.json"]
    sheets = np.concatenate([cells(pixels(f"out/{number}.png"), 5, 1) for number in (0, 5, 10)])
    assert np.array_equal(sheets[:12], frames(*range(12))) and not sheets[12:].any()
    last = [{"index": 10, "time": 1.0, "box": [16, 12, 0, 0]}, {"index": 11, "time": 1.1, "box": [16, 12, 16, 0]}]
    assert manifest(Path("out"))["frames"][2] == {"file": "10.png", "index": 10, "time": 1.0, "cells": last}


@pytest.mark.parametrize("suffix", ["jpg", "gif"])
def test_one_file_holds_one_sheet(suffix):
    with pytest.raises(gpuconv.UsageError, match=f"one sheet of 2x2.*x_%06d.{suffix}"):
        gpuconv.convert("a.y4m", f"x.{suffix}", tile="2x2", frames=5)
    assert names(Path()) == ["a.y4m"]
    assert "animated" not in gpuconv.convert("a.y4m", f"x.{suffix}", tile="2x2").output_summary
    with Image.open(f"x.{suffix}") as image:
        assert image.size == (32, 24) and getattr(image, "n_frames", 1) == 1


def test_pictures_of_other_sizes_are_fitted_inside_the_cells():
    stills("in/0.png")
    stills("in/1.png", size=(8, 12))
    with pytest.warns(gpuconv.ConversionWarning, match="fitted inside"):
        gpuconv.convert("in/", "sheet.png", tile="2x1", shorter_side=12)
    assert np.array_equal(pixels("sheet.png")[:, 16:], np.pad(pixels("in/1.png"), [(0, 0), (4, 4), (0, 0)]))


@pytest.mark.parametrize(
    ("output", "tile", "message"),
    [
        ("x.mp4", "2x2", "makes an image"),
        ("x.npy", "2x2", "makes an image"),
        ("x.png", "0x2", "COLUMNSxROWS"),
        ("x.png", "1000x1000", "past the limit"),
        ("x.webp", "1000x1", "WebP's limit"),
    ],
)
def test_an_impossible_sheet_is_refused_before_any_work(output, tile, message):
    with pytest.raises(gpuconv.UsageError, match=message):
        gpuconv.convert("a.y4m", output, tile=tile, resize="32x", explain=True)


def test_a_converter_names_the_option_that_was_given():
    with pytest.raises(gpuconv.UsageError, match="--tile applies to files"):
        gpuconv.Converter(in_format="rgb", in_size=(2, 2), tile="2x2")


def test_a_batch_resumes_and_repairs_sheets():
    def batch():
        return counts(gpuconv.batch("a.y4m", "out/{name}/", tile="2x2", frames=":"))

    assert batch() == (1, 0, 0) and batch() == (0, 1, 0)
    before = tree("out")
    os.remove("out/a/000004.png")
    assert batch() == (1, 0, 0) and tree("out") == before and batch() == (0, 1, 0)
