"""Every option that can change an output changes the digests that a batch stores."""

import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from gpuconv.batching.record import NAME
from gpuconv.options import table
from gpuconv.options.table import DECLARATIONS, NO_EFFECT_ON_OUTPUT, Options
from tests.support.batches import clips, counts, stills
from tests.support.ffmpeg import ffmpeg

RAW = {"in_format": "nv12", "in_size": "4x4", "frame": 0, "keep_going": True}
FLOATS = RAW | {"in_format": "gray", "in_dtype": "float32"}
SHRUNK, WARPED = {"resize": "8x8"}, {"warp": "1,0,2,0,1,0"}
BLENDED, OVERLAID = {"blend": "logo.png"}, {"overlay": "logo.png"}

# For each option: an input, the output's suffix, the other options, and a value that is not the default.
CHANGES = {
    "in_format": ("dump.bin", ".npy", RAW, "nv21"),
    "in_size": ("dump.bin", ".npy", RAW, "8x2"),
    "in_stride": ("dump.bin", ".npy", RAW, 8),
    "in_rows": ("dump.bin", ".npy", RAW, 8),
    "in_planes": ("dump.bin", ".npy", RAW, "0,40"),
    "in_frame_bytes": ("dump.bin", ".npy", RAW, 48),
    "in_offset": ("dump.bin", ".npy", RAW, 24),
    "in_dtype": ("dump.bin", ".npy", RAW | {"in_format": "gray"}, "float32"),
    "in_white": ("dump.bin", ".npy", FLOATS, 255),
    "black_level": ("dump.bin", ".npy", RAW | {"in_format": "bayer_rggb8"}, 16),
    "gains": ("dump.bin", ".npy", RAW | {"in_format": "bayer_rggb8"}, "2,1.5"),
    "in_layout": ("cube.npy", ".npy", {}, "chw"),
    "in_matrix": ("clip.y4m", ".npy", {}, "bt709"),
    "in_range": ("clip.y4m", ".npy", {}, "full"),
    "in_siting": ("clip.y4m", ".npy", {}, "center"),
    "in_transfer": ("clip.y4m", ".npy", {}, "pq"),
    "in_fps": ("clip.y4m", ".npy", {}, 5),
    "like": ("dump.bin", ".npy", RAW, "clip.y4m"),
    "stream": ("two.mkv", ".npy", {}, 1),
    "deinterlace": ("two.mkv", ".npy", {}, True),
    "field_order": ("two.mkv", ".npy", {"deinterlace": True}, "bottom"),
    "as_stored": ("two.mkv", ".npy", {}, True),
    **{name: ("clip.y4m", ".npy", {}, 2) for name in ("frame", "frames", "fps", "count", "white", "std")},
    **{name: ("clip.y4m", ".npy", {}, 0.1) for name in ("start", "end", "mean")},
    "times": ("clip.y4m", ".npy", {}, 0.1),
    "keyframes": ("two.mkv", ".npy", {}, True),
    "limit": ("clip.y4m", ".npy", {}, 1),
    "dedupe": ("clip.y4m", ".npy", {}, True),
    "dedupe_threshold": ("clip.y4m", ".npy", {"dedupe": True}, 0),
    "rotate": ("clip.y4m", ".npy", {}, 180),
    "flip": ("clip.y4m", ".npy", {}, "h"),
    "crop": ("clip.y4m", ".npy", {}, "4x4+0+0"),
    "resize": ("clip.y4m", ".npy", {}, "8x"),
    "fit": ("clip.y4m", ".npy", SHRUNK, "cover"),
    "no_enlarge": ("clip.y4m", ".npy", {"resize": "32x"}, True),
    "shorter_side": ("clip.y4m", ".npy", {}, 6),
    "center_crop": ("clip.y4m", ".npy", {}, "6x6"),
    "rounding": ("clip.y4m", ".npy", {"center_crop": "13x9"}, "transformers"),
    "tile": ("clip.y4m", ".png", {"tile": "3x1"}, "1x3"),
    "fill": ("clip.y4m", ".npy", WARPED, "#ff0000"),
    "fill_value": ("dump.bin", ".npy", FLOATS | WARPED | {"format": "source"}, 7),
    "filter": ("clip.y4m", ".npy", SHRUNK, "area"),
    "chroma_filter": ("clip.y4m", ".npy", {}, "nearest"),
    "no_antialias": ("clip.y4m", ".npy", SHRUNK, True),
    "warp": ("clip.y4m", ".npy", WARPED, "1,0,3,0,1,0"),
    "warp_inverse": ("clip.y4m", ".npy", WARPED, True),
    "warp_size": ("clip.y4m", ".npy", WARPED, "8x8"),
    "border": ("clip.y4m", ".npy", WARPED, "mirror"),
    "blend": ("clip.y4m", ".npy", BLENDED, "#ff0000"),
    "alpha": ("clip.y4m", ".npy", BLENDED, 0.1),
    "mask": ("clip.y4m", ".npy", BLENDED, "logo.png"),
    "weights": ("clip.y4m", ".npy", BLENDED, ("logo.png", "logo.png")),
    "overlay": ("clip.y4m", ".npy", {}, "logo.png"),
    "anchor": ("clip.y4m", ".npy", OVERLAID, "center"),
    "at": ("clip.y4m", ".npy", OVERLAID, "1,1"),
    "overlay_size": ("clip.y4m", ".npy", OVERLAID, "2x"),
    "opacity": ("clip.y4m", ".npy", OVERLAID, 0.5),
    "format": ("clip.y4m", ".npy", {}, "bgr"),
    "out_matrix": ("clip.y4m", ".y4m", {}, "bt709"),
    "out_range": ("clip.y4m", ".y4m", {}, "full"),
    "out_siting": ("clip.y4m", ".y4m", {}, "center"),
    "in_colorspace": ("clip.y4m", ".npy", {}, "display-p3"),
    "colorspace": ("clip.y4m", ".npy", {}, "display-p3"),
    "tonemap": ("clip.y4m", ".npy", {"in_transfer": "pq"}, "off"),
    "layout": ("clip.y4m", ".npy", {}, "chw"),
    "dtype": ("clip.y4m", ".npy", {}, "float16"),
    "png": ("logo.png", ".png", {}, "small"),
    "quality": ("logo.png", ".jpg", {}, 50),
    "subsampling": ("clip.y4m", "/%d.jpg", {}, "444"),
    "lossless": ("logo.png", ".webp", {}, True),
    "keep_exif": ("logo.png", ".jpg", {}, True),
    "number": ("clip.y4m", "/", {}, "sequence"),
    "codec": ("clip.y4m", ".mkv", {}, "ffv1"),
    "out_fps": ("clip.y4m", ".mkv", {}, 7),
    "crf": ("clip.y4m", ".mkv", {}, 0),
    **{name: ("clip.y4m", ".mkv", {}, True) for name in ("no_audio", "no_subtitles", "keep_metadata")},
}


def stored_digests(input, template, options):
    with warnings.catch_warnings(action="ignore"):
        assert counts(gpuconv.batch(input, template, **options)) == (1, 0, 0)
    entry = json.loads(next(Path(template[0]).rglob(NAME)).read_text().splitlines()[-1])
    return entry["options"], entry["settings"]


def test_every_option_is_tried_or_exempt():
    # In a batch, --container can only repeat what the output's name says.
    assert {*CHANGES, *NO_EFFECT_ON_OUTPUT, "container"} == set(DECLARATIONS)


@pytest.mark.parametrize("name", CHANGES)
def test_an_option_changes_both_digests(name):
    input, suffix, options, value = CHANGES[name]
    clips("clip.y4m")
    stills("logo.png", size=(4, 4))
    np.zeros(96, np.float32).tofile("dump.bin")
    np.save("cube.npy", np.zeros((8, 8, 2), np.float32))
    if input == "two.mkv":
        ffmpeg("-i", "clip.y4m", "-map", "0", "-map", "0", "-vf", "setsar=2", "-c:v", "ffv1", input)
    before = stored_digests(input, f"a/out{suffix}", options)
    after = stored_digests(input, f"b/out{suffix}", options | {name: value})
    assert before[0] != after[0] and before[1] != after[1]


def test_a_jpeg_is_made_again_only_if_its_subsampling_would_differ():
    clips("clip.y4m", frames=1)
    runs = [(None, (1, 0, 0)), ("420", (0, 1, 0)), ("444", (1, 0, 0)), (None, (1, 0, 0))]
    for subsampling, expected in runs:
        assert counts(gpuconv.batch("clip.y4m", "a/{name}.jpg", subsampling=subsampling, overwrite=True)) == expected


def test_an_option_that_is_only_declared_makes_output_stale(monkeypatch):
    @dataclass(frozen=True)
    class MoreOptions(Options):
        effort: int | None = None

    monkeypatch.setitem(DECLARATIONS, "effort", table.Declaration("Filters", "N", "", int))
    monkeypatch.setattr(Options, "effort", None, raising=False)
    monkeypatch.setattr("gpuconv.api.batch.Options", MoreOptions)
    stills("a.png")
    assert counts(gpuconv.batch("a.png", "out/{name}.png", effort=1)) == (1, 0, 0)
    assert counts(gpuconv.batch("a.png", "out/{name}.png", effort=1)) == (0, 1, 0)
    (failure,) = gpuconv.batch("a.png", "out/{name}.png", effort=2).failed
    assert "--effort 1" in failure.error and os.path.exists("out/a.png")
