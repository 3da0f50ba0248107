"""--dedupe drops noise, and keeps what a viewer would call a change."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageSequence

import gpuconv
from tests.support import SAMPLES
from tests.support.ffmpeg import beep_in, description, ffmpeg, timestamps
from tests.support.outputs import manifest, names


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def scene():
    (frame,) = gpuconv.read(SAMPLES / "balloons_192x108.i420", frame=0, resize="384x216")
    return frame.data.astype(np.float32)


def filmed(frames, noise, *arguments, name="in.mkv"):
    """Add a sensor's noise, and compress with a keyframe every five frames."""
    frames = np.array(frames, np.float32)
    frames += noise * np.random.default_rng(0).standard_normal(frames.shape, np.float32)
    size, data = "{2}x{1}".format(*frames.shape), frames.clip(0, 255).round().astype(np.uint8).tobytes()
    coding = ("-pix_fmt", "yuv420p", "-g", 5, "-preset", "veryfast", "-threads", 1)
    ffmpeg(
        "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", 10, "-i", "-", *arguments, *coding, name, stdin=data
    )
    return name


def kept(input, **options):
    return [frame.index for frame in gpuconv.read(input, dedupe=True, **options)]


@pytest.mark.parametrize(("noise", "crf"), [(3, 23), (8, 23), (6, 30)])
def test_noise_is_dropped(scene, noise, crf):
    assert kept(filmed([scene] * 16, noise, "-crf", crf)) == [0]


def test_someone_small_is_kept(scene):
    frames = [scene.copy() for _ in range(14)]
    for index in range(4, 10):  # The figure is 6x16 pixels, and is not aligned with the blocks.
        place = frames[index][101:117, 21 * index : 21 * index + 6]
        place += 60 if place.mean() < 128 else -60
    assert kept(filmed(frames, 3)) == [0, 4, 5, 6, 7, 8, 9, 10]


def test_a_slow_fade_is_followed(scene):
    indices = kept(filmed([scene * (1 - index / 200) for index in range(40)], 2))
    assert 3 <= len(indices) <= 10 and np.diff([*indices, 40]).max() < 14


def test_each_change_of_a_slide_is_kept():
    def slide(text):
        picture = Image.new("RGB", (640, 360), "white")
        ImageDraw.Draw(picture).text((103, 101), text, "black", ImageFont.load_default(14))
        return np.asarray(picture)

    texts = ["Results", "Results so far", "Methods so far", "Methods so far\n- one"]
    assert kept(filmed([slide(text) for text in texts for _ in range(4)], 0)) == [0, 4, 8, 12]


def test_public_footage(media):
    assert kept(media / "video/variable_rate.mp4") == [0]  # The camera and the scene are still.
    assert kept(media / "video/street_1080p.264", frames=6, resize="16x") == list(range(6))


def test_the_choice_is_the_same_for_every_layout_depth_and_device(emulator):
    walk = 128 + np.random.default_rng(1).normal(0, 9, (60, 3, 4, 3)).cumsum(0) / 2
    np.save("in.npy", np.kron(walk, np.ones((1, 10, 9, 1))).astype(np.uint8))
    gpuconv.convert("in.npy", "in_36x30.i420")
    expected = kept("in_36x30.i420")
    assert 5 < len(expected) < 40 and kept("in_36x30.i420", device="cuda", resize="8x") == expected
    planes = np.fromfile("in_36x30.i420", np.uint8).reshape(60, -1)
    nv12 = np.hstack([planes[:, :1080], planes[:, 1080:].reshape(60, 2, -1).transpose(0, 2, 1).reshape(60, -1)])
    for format, data in {"nv12": nv12, "i010": planes.astype("<u2") << 2, "p010": nv12.astype("<u2") << 8}.items():
        assert kept(data.tobytes(), in_format=format, in_size="36x30") == expected


@pytest.mark.parametrize(("dtype", "step"), [("uint8", 1), ("uint16", 256), ("float32", 1 / 255)])
@pytest.mark.parametrize("size", [(1, 1), (5, 21), (40, 33)])
def test_frames_are_compared_with_the_last_one_kept(dtype, step, size):
    np.save("in.npy", (np.arange(10)[:, None, None, None] * np.ones((*size, 3)) * step).astype(dtype))
    assert kept("in.npy", dedupe_threshold=5) == [0, 3, 6, 9]  # A change of the whole picture counts double.


def test_a_threshold_of_zero_drops_only_exact_copies():
    frames = np.zeros((4, 8, 8, 3), np.uint8)
    frames[:2, 0, 0], frames[2:, 0, 1] = 1, 1
    np.save("in.npy", frames)
    report = gpuconv.convert("in.npy", "out/", dedupe=True, dedupe_threshold=0)
    assert names(Path("out")) == ["000000.png", "000002.png", "manifest.json"]
    assert "--dedupe dropped 2 frames." in report.notes and manifest(Path("out"))["settings"]["dedupe"] == 0
    assert gpuconv.verify("in.npy", dedupe=True, dedupe_threshold=0, against="out").passed


def test_a_video_keeps_its_times_its_length_and_its_audio():
    beep = ("-f", "lavfi", "-i", r"aevalsrc=between(t\,1.7\,1.8)*0.8*sin(2*PI*1000*t):d=3")
    filmed(
        [np.full((48, 64, 3), level) for level in [50] * 7 + [70, 90, 110, 130] + [150] * 19], 0, *beep, name="in.mp4"
    )
    assert gpuconv.convert("in.mp4", "out.mkv", dedupe=True, end=2.5).frames == 6
    assert timestamps("out.mkv") == [0, 0.7, 0.8, 0.9, 1, 1.1]
    assert beep_in("out.mkv") == pytest.approx((1.7, 2.5), abs=0.05)
    assert gpuconv.batch("in.mp4", "silent/{name}.mp4", dedupe=True, no_audio=True).frames == 6
    assert "Duration: 00:00:03.00" in description("silent/in.mp4")


def test_any_change_of_plain_numbers_keeps_a_frame():
    numbers = np.zeros((4, 8, 8, 2), np.int32)
    numbers[2:, 3, 3, 1] = 1
    np.save("in.npy", numbers)
    frames = list(gpuconv.read("in.npy", dedupe=True))
    assert [frame.index for frame in frames] == [0, 2] and np.array_equal(frames[1].data, numbers[2])


def test_an_animation_keeps_its_length_and_a_batch_lists_the_source_times():
    np.save("in.npy", np.uint8([0, 0, 90, 90, 90]).repeat(16 * 16 * 3).reshape(5, 16, 16, 3))
    gpuconv.convert("in.npy", "a.gif", in_fps=10, dedupe=True)
    with Image.open("a.gif") as gif:
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(gif)] == [200, 300]
    for name, options in (("kept", {}), ("even", {"out_fps": 25})):
        gpuconv.batch("in.npy", name + "/{name}.gif", index=f"{name}.jsonl", in_fps=10, dedupe=True, **options)
        with open(f"{name}.jsonl") as rows:
            assert [(row["index"], row["time"]) for row in map(json.loads, rows)] == [(0, 0), (2, 0.2)]


def test_the_limit_counts_the_frames_that_are_kept_and_cuts_the_audio():
    levels = [50] * 7 + [70, 90, 110, 130] + [150] * 19
    filmed([np.full((48, 64, 3), level) for level in levels], 0, "-f", "lavfi", "-i", "sine=d=3", name="in.mp4")
    assert kept("in.mp4", limit=3) == [0, 7, 8]
    for options, seconds in (({"dedupe": True, "limit": 3}, 0.9), ({"limit": 5}, 0.5), ({"times": [1, 1.1]}, 0.2)):
        gpuconv.convert("in.mp4", "out.mkv", overwrite=True, **options)
        assert beep_in("out.mkv")[1] == pytest.approx(seconds, abs=0.05)
