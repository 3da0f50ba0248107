"""Animated GIF and WebP have the frames and the times of their input."""

import os
import threading
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import gpuconv
from gpuconv.filetypes.webp import AnimatedWebP
from tests.support.batches import tree
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import names

both = pytest.mark.parametrize("suffix", ["gif", "webp"])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def animate(frames, output, **options):
    """Write frames as exactly as the type allows."""
    np.save("in.npy", frames)
    return gpuconv.convert("in.npy", output, **{"in_fps": 10, "lossless": output.endswith("webp"), **options})


def played(path):
    """Return the RGBA frames and their durations in milliseconds, as Pillow reads them."""
    with Image.open(path) as image:
        assert image.info["loop"] == 0
        pairs = [(np.asarray(frame.convert("RGBA")), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
    return np.array([frame for frame, _ in pairs]), [duration for _, duration in pairs]


def numbered(count):
    return np.arange(count, dtype=np.uint8).reshape(-1, 1, 1, 1) + np.zeros((4, 6, 3), np.uint8)


def gradient(height=64, width=96):
    """Return a picture of several thousand colours."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([30 + 2 * x, 40 + 3 * y, 200 - x - y]).astype(np.uint8)


def visible(frames):
    return frames * (frames[..., 3:] > 0)


@both
@pytest.mark.parametrize("rate", [Fraction(30000, 1001), 50, 60, 240, Fraction(1, 3)])
def test_times_do_not_drift_and_no_delay_is_too_short(suffix, rate):
    report = animate(numbered(100), f"a.{suffix}", in_fps=str(rate))
    frames, durations = played(f"a.{suffix}")
    tick, shortest = (10, 20) if suffix == "gif" else (1, 11)
    indices, ends = frames[:, 0, 0, 0].astype(int), np.cumsum(durations)
    assert min(durations) >= shortest and report.frames == len(frames) and (np.diff(indices) > 0).all()
    assert report.output_summary.endswith(f"animated {'GIF' if suffix == 'gif' else 'WebP'}")
    errors = np.abs(np.append(ends, ends[-1]) - 1000 * np.append(indices + 1, 100) / float(rate))
    if rate * shortest <= 1000:
        assert len(frames) == 100 and errors.max() <= tick / 2 and not report.notes
    else:
        assert errors.max() <= shortest / 2 and "faster frames are left out" in report.notes[0]
        assert len(frames) >= 0.95 * 100_000 / rate / shortest


@both
def test_a_variable_rate_is_kept_and_a_brief_frame_gives_way_to_a_long_one(suffix):
    first, *others = map(Image.fromarray, numbered(5))
    first.save("in.webp", save_all=True, append_images=others, duration=[300, 2, 1498, 40, 770], lossless=True)
    gpuconv.convert("in.webp", f"a.{suffix}", lossless=suffix == "webp")
    frames, durations = played(f"a.{suffix}")
    assert (frames[:, 0, 0, 0].tolist(), durations) == ([0, 2, 3, 4], [300, 1500, 40, 770])
    assert [frame.time for frame in gpuconv.read(f"a.{suffix}")] == pytest.approx([0, 0.3, 1.8, 1.84])


@both
@pytest.mark.parametrize(
    ("options", "durations"),
    [
        ({"fps": 2}, [500] * 4),
        ({"count": 4}, [500, 500, 500, 300]),
        ({"count": 30}, [100] * 20),
        ({"start": 0.5, "end": 0.75}, [100, 100, 50]),
    ],
)
def test_a_selection_keeps_its_speed(suffix, options, durations):
    animate(numbered(20), f"a.{suffix}", **options)
    assert played(f"a.{suffix}")[1] == durations


def test_a_frame_that_is_too_long_is_shortened():
    with pytest.warns(gpuconv.ConversionWarning, match="at most 655 seconds"):
        animate(numbered(2), "a.gif", in_fps="1/700")
    assert played("a.gif")[1] == [655_350] * 2


@both
def test_one_frame_is_a_still_and_needs_no_times(suffix):
    np.save("in.npy", numbered(5))
    assert "animated" not in gpuconv.convert("in.npy", f"a.{suffix}", frame=3).output_summary
    assert b"ANIM" not in (content := Path(f"a.{suffix}").read_bytes()) and b"NETSCAPE" not in content
    with pytest.warns(gpuconv.ConversionWarning, match="has no times"):
        gpuconv.convert("in.npy", f"b.{suffix}")


@both
@pytest.mark.parametrize("seed", range(6))
def test_frames_of_few_colours_are_exact_as_pixels_appear_and_vanish(suffix, seed):
    random = np.random.default_rng(seed)
    frames = [np.zeros((21, 37, 4), np.uint8) if seed % 2 else np.full((21, 37, 4), 255, np.uint8)]
    for _ in range(12):
        frames.append(frame := frames[-1].copy())
        for _ in range(random.integers(0, 3)):
            (top, bottom), (left, right) = (sorted(random.integers(0, side + 1, 2)) for side in frame.shape[:2])
            frame[top:bottom, left:right] = [*random.integers(0, 256, 3), random.choice([0, 255])]
    animate(frames := np.array(frames), path := f"a.{suffix}")
    if suffix == "gif":
        raw = ffmpeg("-i", path, "-fps_mode", "passthrough", "-pix_fmt", "rgba", "-f", "rawvideo", "-")
        assert np.array_equal(visible(np.frombuffer(raw, np.uint8).reshape(frames.shape)), visible(frames))
        assert np.array_equal(visible(played(path)[0]), visible(frames))
    else:
        assert np.array_equal(played(path)[0], frames)


def test_a_gif_can_have_256_colours_in_each_frame():
    frames = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 4), np.uint8) | np.uint8([0, 0, 0, 255])
    animate(frames, "a.gif")
    assert np.array_equal(played("a.gif")[0], frames)
    frames[1, :8, :, 3] = 0  # The first frame now needs an index for transparency, so it loses one colour.
    animate(frames, "b.gif")
    found = visible(played("b.gif")[0])
    assert np.array_equal(found[1:], visible(frames[1:])) and (found[0] != frames[0]).any(axis=2).sum() == 1


def test_alpha_in_a_gif_is_cut_at_one_half():
    frames = np.full((2, 1, 5, 4), 200, np.uint8)
    frames[..., 3] = [0, 127, 128, 255, 255]
    animate(frames, "a.gif")
    assert played("a.gif")[0][1, 0, :, 3].tolist() == [0, 0, 255, 255, 255]


@pytest.mark.parametrize("case", ["clean", "noisy", "transparent"])
def test_still_areas_of_a_gif_do_not_flicker(case):
    random = np.random.default_rng(0)
    frames = np.array([np.dstack([gradient(), np.full((64, 96), 255, np.uint8)])] * 8)
    if case == "noisy":
        frames[..., :3] += random.integers(0, 3, (8, 64, 96, 3), np.uint8)
    if case == "transparent":
        frames[:, 20:44] = 0
    for number, frame in enumerate(frames):
        frame[22:42, 8 * number : 8 * number + 20, :3] = gradient()[40:60, 60:80, ::-1]
        frame[22:42, 8 * number : 8 * number + 20, 3] = 255
    animate(frames, "a.gif")
    found = visible(played("a.gif")[0])
    assert (found[:, :20] == found[0, :20]).all() and (found[:, 44:] == found[0, 44:]).all()
    assert np.abs(found.astype(int) - frames).mean(axis=(1, 2, 3)).max() < 3.5


def test_each_scene_of_a_gif_is_closer_than_with_ffmpegs_palette():
    frames = np.array([gradient(), 255 - gradient()[..., ::-1], gradient() // 3])
    frames[:, :10] = [250, 251, 252]
    animate(frames, "a.gif")
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "96x64", "-i", "-")
    ffmpeg(*raw, "-lavfi", "split[a][b];[a]palettegen[p];[b][p]paletteuse", "theirs.gif", stdin=frames.tobytes())
    ours, theirs = (played(path)[0][..., :3].astype(int) - frames for path in ("a.gif", "theirs.gif"))
    assert ((ours**2).mean(axis=(1, 2, 3)) < (theirs**2).mean(axis=(1, 2, 3))).all()
    assert not ours[:, :10].any()  # A flat area is not dithered.


def test_a_lossy_webp_stores_only_what_changes_and_keeps_its_profile():
    frames = np.array([gradient()] * 10)
    frames[:, 20:28, 50:58] = numbered(10)[:, :1, :1] * 20
    options = {"lossless": False, "in_colorspace": "display-p3"}
    still, animation = (animate(part, f"{len(part)}.webp", **options) for part in (frames[:1], frames))
    assert np.abs(played("10.webp")[0][..., :3].astype(int) - frames).mean() < 1.5
    assert animation.bytes < 3 * still.bytes
    with Image.open("1.webp") as first, Image.open("10.webp") as second:
        assert first.info["icc_profile"] == second.info["icc_profile"] and second.mode == "RGB"


@both
def test_the_files_of_a_sequence_may_differ_in_size_and_in_channels(suffix):
    os.mkdir("in")
    Image.new("L", (8, 8), 70).save("in/0.png")
    Image.new("RGB", (16, 8), (200, 0, 0)).save("in/1.png")
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save("in/2.png")
    with pytest.warns(gpuconv.ConversionWarning, match="changes size"):
        gpuconv.convert("in", f"a.{suffix}", in_fps=5, lossless=suffix == "webp")
    frames = visible(played(f"a.{suffix}")[0])
    assert frames[:, 4, 4].tolist() == [[70, 70, 70, 255], [200, 0, 0, 255], [0, 0, 0, 0]]
    assert frames[1, 0, 4].tolist() == [0, 0, 0, 255]


@both
def test_a_pipe_and_any_number_of_threads_get_the_same_bytes(suffix):
    frames, received = np.array([np.roll(gradient(), 5 * number, axis=1) for number in range(5)]), []
    animate(frames, f"a.{suffix}", threads=1, lossless=False)
    os.mkfifo(pipe := f"pipe.{suffix}")
    reader = threading.Thread(target=lambda: received.append(Path(pipe).read_bytes()), daemon=True)
    reader.start()
    report = animate(frames, pipe, threads=4, lossless=False)
    reader.join(10)
    assert received == [Path(f"a.{suffix}").read_bytes()] and report.bytes == len(received[0])


@both
@pytest.mark.parametrize("error", [KeyboardInterrupt, gpuconv.InputError])
def test_a_failure_leaves_only_the_earlier_output(suffix, error, tmp_path):
    def fail(progress):
        if progress.frames:
            assert any(name.endswith(".part") for name in names(tmp_path))
            raise error

    animate(numbered(5), f"a.{suffix}")
    before = tree(".")
    with pytest.raises(error):
        animate(numbered(5), f"a.{suffix}", overwrite=True, flip="h", progress=fail)
    assert tree(".") == before


def test_a_webp_that_grows_too_long_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(AnimatedWebP, "max_bytes", 300)
    with pytest.raises(gpuconv.OutputError, match="limit of 300 bytes"):
        animate(numbered(20), "a.webp")
    assert names(tmp_path) == ["in.npy"]


@both
def test_memory_does_not_grow_with_the_length(suffix, monkeypatch):
    monkeypatch.setattr("gpuconv.engine.pipeline.MAX_GROUP_FRAMES", 1)
    frames, peaks = np.random.default_rng(0).integers(0, 256, (100, 96, 96, 1), np.uint8), []
    for count in (2, 10, 100):
        frames[:count].tofile("in.raw")
        tracemalloc.start()
        report = gpuconv.convert("in.raw", f"{count}.{suffix}", in_format="gray", in_size="96x96", in_fps=10, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < report.bytes / 4
