"""A run that skips packets gives exactly the frames, indices and times of a full run."""

import csv
import random
from contextlib import closing

import pytest

from gpuconv.model.selection import Selection
from gpuconv.options.table import Options
from gpuconv.sources.detect import open_source
from gpuconv.sources.video.sparse.shortcuts import Shortcuts
from tests.support import MEDIA
from tests.support.ffmpeg import ffmpeg
from tests.support.skipping import always_skip, frames_of, moving_clip, never_skip, watch_runs


def x264(parameters=""):
    return "-c:v", "libx264", "-x264-params", f"keyint=12:min-keyint=12:scenecut=0:b-adapt=0:bframes=3:{parameters}"


def x265(parameters=""):
    common = "log-level=none:pools=none:keyint=12:min-keyint=12:scenecut=0:b-adapt=0"
    return "-c:v", "libx265", "-preset", "superfast", "-x265-params", f"{common}:bframes=4:{parameters}"


VARIABLE_RATE = ("-vf", "setpts=N+floor(N*N/40)", "-fps_mode", "passthrough")
LATE = ("-output_ts_offset", 10)
# A name with "cut" is copied from its 17th frame on, which leaves an edit list or an open GOP at the start.
CODINGS = {
    "pyramid.mp4": x264("b-pyramid=normal:ref=4"),
    "pyramid.ts": x264("b-pyramid=normal:slices=2:cqm=jvt"),
    "open.mkv": x264("open-gop=1:keyint=11:min-keyint=11"),
    "no_b_frames.mov": x264("bframes=0:repeat-headers=1"),
    "progressive_fields.mp4": x264("fake-interlaced=1"),
    "refresh.mp4": x264("intra-refresh=1:bframes=0"),
    "variable.mp4": (*VARIABLE_RATE, *x264()),
    "late.mp4": (*LATE, *x264()),
    "fragments.mp4": (*x264(), "-movflags", "frag_keyframe+empty_moov"),
    "cut.mp4": x264(),
    "hevc_open.mp4": x265(),
    "hevc_open.ts": x265("slices=2:wpp=1:pools=1:ctu=16"),
    "hevc_layers.mkv": (*VARIABLE_RATE, *LATE, *x265("temporal-layers=3")),
    "hevc_leading.mp4": x265("open-gop=0:radl=2"),
    "hevc_cut.mkv": x265(),
    "vp9.webm": ("-c:v", "libvpx-vp9", "-g", 12, "-cpu-used", 8),
    "vp8.webm": ("-c:v", "libvpx", "-g", 12, "-cpu-used", 8),
    "mpeg2.ts": ("-c:v", "mpeg2video", "-g", 12, "-bf", 2),
    "mpeg4.mp4": ("-c:v", "mpeg4", "-g", 12, "-bf", 2),
}
ROWS = csv.reader(index.read_text().splitlines()[1:], delimiter="\t") if (index := MEDIA / "INDEX.tsv").exists() else []
PUBLIC_VIDEOS = {row[0]: int(row[1]) for row in ROWS if row[1] not in ("", "0")}
# These are interlaced, have alpha, have no timestamps, or are not in a container and a codec that can be listed.
DECODED_IN_FULL = ("street_1080p", "size_change", "interlaced", "vp9_alpha", "animated")


def make_clip(folder, name):
    if "cut" not in name:
        return moving_clip(folder / name, *CODINGS[name])
    ffmpeg("-ss", 0.55, "-i", moving_clip(folder / "whole.mp4", *CODINGS[name]), "-c", "copy", folder / name)
    return folder / name


def draw_selection(draw, full):
    """Return options, and the indices that they select from the frames of a full run."""
    total = len(full)
    picks = sorted(draw.sample(range(total), draw.randint(1, min(6, total))))
    start, step = draw.randrange(total), draw.randint(2, 13)
    return draw.choice(
        [
            ({"frames": [index - draw.choice([0, total]) for index in picks]}, picks),
            ({"times": [full[index][1] + 0.002 for index in picks]}, picks),
            ({"frames": slice(start, None, step)}, range(start, total, step)),
            ({"start": full[start][1], "limit": step}, range(start, total)[:step]),
        ]
    )


def check_random_selections(clip, monkeypatch, seed, rounds):
    full, draw, runs = frames_of(clip), random.Random(seed), watch_runs(monkeypatch)
    for way in ("jumping", "seeking") * rounds:
        always_skip(monkeypatch, by=way)
        options, indices = draw_selection(draw, full)
        runs.clear()
        assert frames_of(clip, threads=draw.choice([1, 3]), **options) == [full[i] for i in indices], (way, options)
        assert runs[-1].request.route or indices[-1] == len(indices) - 1, f"it was decoded in full: {way}, {options}"


@pytest.mark.parametrize("name", CODINGS)
def test_random_selections(tmp_path, monkeypatch, name):
    check_random_selections(make_clip(tmp_path, name), monkeypatch, name, rounds=1)


@pytest.mark.parametrize("name", ["pyramid.mp4", "open.mkv", "hevc_open.mp4", "refresh.mp4", "mpeg2.ts"])
def test_keyframes_and_rates_are_those_of_a_full_run(tmp_path, monkeypatch, name):
    clip, selections = make_clip(tmp_path, name), [{"keyframes": True}, {"fps": 2.5, "start": 0.3}]
    always_skip(monkeypatch, by="jumping")
    sparse = [frames_of(clip, **options) for options in selections]
    never_skip(monkeypatch)
    assert sparse == [frames_of(clip, **options) for options in selections]


@pytest.mark.parametrize("name", PUBLIC_VIDEOS)
def test_a_public_video(media, monkeypatch, name):
    total = min(PUBLIC_VIDEOS[name], 3 if "phone" in name or "street" in name else 52)  # Large frames are slow.
    options = {"frames": sorted({total // 2, total - 1}), "resize": "64x"}
    always_skip(monkeypatch, by="seeking")
    runs = watch_runs(monkeypatch)
    sparse = frames_of(media / name, **options)
    assert bool(runs[-1].request.route) != any(word in name for word in DECODED_IN_FULL)
    never_skip(monkeypatch)
    assert sparse == frames_of(media / name, **options)


@pytest.mark.parametrize("name", [name for name in PUBLIC_VIDEOS if name.endswith((".mp4", ".mov"))])
def test_reading_an_mp4_file_directly_gives_ffmpegs_list(media, monkeypatch, name):
    direct = list_of(media / name)
    monkeypatch.setattr(Shortcuts, "_list_mp4", lambda *_, **__: None)
    assert direct == list_of(media / name)


def list_of(path):
    with closing(open_source(path, Options(), lambda _: None)) as source:
        source.start()
        return source._clip and source._shortcuts.list_packets(Selection())
