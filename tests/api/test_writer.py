"""`Writer` gives the outputs of `convert`, from frames in memory."""

import os
import pickle
import signal
import threading
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from gpuconv import ConversionWarning, OutputError, UsageError, Writer
from gpuconv.system.ffmpeg import Process
from tests.engine.test_device_arrays import Tensor, put
from tests.support.ffmpeg import beep_in, beeping_clip, count_in, description, timestamps
from tests.support.outputs import contents, manifest, names, pixels

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 16, 24, 3), np.uint8)
OUTPUTS = ("out.mp4", "out.npy", "deep/out/", "out_%02d.jpg")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return beeping_clip(tmp_path_factory.mktemp("clip") / "in.mkv")


def written(output, frames, /, times=None, **options):
    with Writer(output, **options) as writer:
        for index, frame in enumerate(frames):
            writer.write(frame, time=times and times[index])
    return writer.report


@pytest.mark.parametrize("name", ["x.npy", "x.y4m", "x.nv12", "x.mp4"])
def test_the_output_is_that_of_convert_and_the_array_may_be_reused(name):
    np.save("in.npy", FRAMES)
    options = {"resize": "12x8", "flip": "h", "in_fps": 10, "frames": "1:4", "blend": "#ff0000"}
    expected = gpuconv.convert("in.npy", f"expected/{name}", **options)
    buffer = np.empty_like(FRAMES[0])
    with Writer(name, **options) as writer:
        for frame in FRAMES:
            buffer[:] = frame
            writer.write(buffer)
            buffer[:] = 0
        assert not Path(name).exists()
    assert Path(name).read_bytes() == Path("expected", name).read_bytes()
    report = writer.close()
    assert report is writer.report and report.settings == expected.settings
    assert (report.input, report.frames, report.bytes) == ("<frames>", 3, expected.bytes)


PICTURE = FRAMES[0]
RGBA = np.dstack([PICTURE, FRAMES[1, ..., 0]])
DEEP = np.random.default_rng(1).integers(0, 2**16, (16, 24), np.uint16)
ARRAYS = {
    "strided": (np.asfortranarray(PICTURE)[::-1, ::2], {}, PICTURE[::-1, ::2]),
    "channels first": (PICTURE.transpose(2, 0, 1), {}, PICTURE),
    "bgr": (PICTURE[..., ::-1], {"in_format": "bgr"}, PICTURE),
    "grey": (PICTURE[:3, :, 0], {}, PICTURE[:3, :, 0]),
    "rgba": (RGBA, {}, RGBA),
    "16 bits": (DEEP.astype(">u2"), {}, DEEP),
    "float64": (PICTURE / 255, {}, PICTURE),
    "float16": (PICTURE.astype(np.float16), {"in_white": 255}, PICTURE),
    "flat": (PICTURE.tobytes(), {"in_format": "rgb", "in_size": "24x16"}, PICTURE),
    "nv12": (np.full((6, 4), 128, np.uint8), {"in_format": "nv12", "in_size": "4x4"}, np.full((4, 4, 3), 130)),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_kinds_of_array(kind):
    array, options, expected = ARRAYS[kind]
    written("out.png", [array], **options)
    assert np.array_equal(pixels("out.png"), expected)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_device_arrays_wait_for_their_queued_work(emulator, device):
    buffer, sources = put(np.zeros_like(PICTURE)), [put(frame) for frame in FRAMES]
    with Writer("out.npy", device=device) as writer:
        for index, source in enumerate(sources):
            buffer[...] = source
            writer.write(Tensor(buffer[::-1]) if index % 2 else buffer[::-1])
    assert np.array_equal(np.load("out.npy"), FRAMES[:, ::-1]) and writer.report.device.startswith(device)


def test_times():
    written("uneven.mp4", FRAMES, [5, 5.04, timedelta(seconds=5.5), np.float32(6), 6.25])
    assert timestamps("uneven.mp4") == [0, 0.04, 0.5, 1, 1.25]
    written("uneven.mkv", FRAMES[:3], [5, 5.04, 5.5])
    assert "Duration: 00:00:00.96" in description("uneven.mkv")  # The last frame lasts as long as the one before.
    written("even.y4m", FRAMES, [index * 1001 / 30000 for index in range(5)])
    assert b" F30000:1001 " in Path("even.y4m").read_bytes()[:80]
    written("frames/", FRAMES[:2], [1.5, 2])
    assert [frame["time"] for frame in manifest(Path("frames"))["frames"]] == [1.5, 2]
    with pytest.warns(ConversionWarning, match="assumes 25 frames"):
        written("guessed.mkv", FRAMES[:2])


@pytest.mark.parametrize(
    ("selection", "seconds"), [({"start": 1, "end": 2}, 1), ({"start": 1, "end": 2, "fps": 5}, 1), ({"start": 1}, 2)]
)
def test_like_gives_the_audio_of_the_times_written(clip, selection, seconds):
    frames = list(gpuconv.read(clip, **selection))
    written("out.mp4", [frame.data for frame in frames], [frame.time for frame in frames], like=clip)
    result = list(gpuconv.read("out.mp4"))
    assert [count_in(frame.data) for frame in result] == [frame.index for frame in frames]
    assert [frame.time for frame in result] == pytest.approx([frame.time - 1 for frame in frames])
    assert beep_in("out.mp4") == pytest.approx((0.7, seconds), abs=0.03)


def test_like_gives_times_to_frames_without_any(clip):
    frames = [frame.data for frame in gpuconv.read(clip, start=1.5, end=2)]
    written("out.mp4", frames, like=clip, start=1.5)
    assert beep_in("out.mp4") == pytest.approx((0.2, 0.5), abs=0.03)
    with pytest.raises(gpuconv.InputError, match="not known which"):
        written("lost.mp4", frames, like=clip)
    assert names(Path()) == ["out.mp4"]


def test_dedupe_and_out_fps():
    assert written("out.mkv", FRAMES[[0, 0, 1, 1, 1, 2]], dedupe=True, out_fps=4).frames == 3
    assert timestamps("out.mkv") == [0, 0.25, 0.5]


@pytest.mark.parametrize("output", OUTPUTS)
def test_nothing_is_left_after_an_exception_or_a_writer_that_is_dropped(output):
    threads = threading.active_count()
    with pytest.raises(ZeroDivisionError), Writer(output, in_fps=5, frames=30) as writer:
        for index in range(40):
            writer.write(FRAMES[index % 5])
        _ = 1 / 0
    assert names(Path()) == []
    writer = Writer(output, in_fps=5)
    for index in range(20):
        writer.write(FRAMES[index % 5])
    with pytest.warns(ConversionWarning, match="never closed"):
        del writer
    assert names(Path()) == [] and threading.active_count() <= threads


def test_earlier_output_is_kept_until_the_new_one_is_complete():
    written("out/", FRAMES)
    before = contents(Path("out"))
    with pytest.raises(OutputError, match="exists"):
        Writer("out/").write(PICTURE)
    with Writer("out/", overwrite=True) as writer:
        writer.write(FRAMES[4])
        writer.discard()
    assert contents(Path("out")) == before


def test_a_failure_of_the_encoder_is_raised(monkeypatch):
    started, start = [], Process.start

    def start_and_kill(process, *arguments):
        start(process, *arguments)
        started.append(process)
        os.kill(process._process.pid, signal.SIGKILL)

    monkeypatch.setattr("gpuconv.system.ffmpeg.Process.start", start_and_kill)
    for frames in (1, 500):
        with pytest.raises(OutputError, match="killed by signal 9"):
            written("out.mp4", [PICTURE] * frames, in_fps=5)
    assert len(started) == 2 and names(Path()) == []


def test_a_slow_output_holds_the_caller_back():
    os.mkfifo("pipe")
    frame, count = np.zeros((256, 256, 3), np.uint8), [0]

    def write():
        with Writer("pipe", threads=2) as writer:
            for count[0] in range(1, 41):
                writer.write(frame)

    (thread := threading.Thread(target=write)).start()
    with open("pipe", "rb") as pipe:
        thread.join(0.2)
        assert count[0] <= 6
        assert len(pipe.read()) == 40 * frame.nbytes
    thread.join()


def test_a_refused_frame_changes_nothing():
    with Writer("out.npy") as writer:
        for frame, message in [
            (FRAMES, "one picture"),
            (PICTURE.astype(int), "uint8"),
            ([1], "array"),
            (b"a", "in_size"),
        ]:
            with pytest.raises(UsageError, match=message):
                writer.write(frame)
        writer.write(PICTURE, time=1)
        for frame, time, message in [
            (PICTURE, 0.5, "not after"),
            (PICTURE, 1, "not after"),
            (PICTURE, None, "every frame"),
            (PICTURE, float("nan"), "takes seconds"),
            (PICTURE[1:], 2, "same shape"),
            (PICTURE / 255, 2, "same shape and type"),
        ]:
            with pytest.raises(UsageError, match=message):
                writer.write(frame, time)
        writer.write(FRAMES[1], time=2)
    assert np.array_equal(np.load("out.npy"), FRAMES[:2])
    with pytest.raises(UsageError, match="is closed"):
        writer.write(PICTURE, time=3)


def test_other_misuse():
    with pytest.raises(UsageError, match="No frame was written"):
        written("out.mp4", [])
    with pytest.raises(UsageError, match="can hold one image"):
        written("out.png", FRAMES)
    for options in ({"count": 2}, {"deinterlace": True}, {"quality": 5}):
        with pytest.raises(UsageError):
            Writer("out.mp4", **options)
    with pytest.raises(UsageError, match="cannot be copied"):
        pickle.dumps(Writer("out.mp4"))
    assert written("out.mp4", FRAMES, in_fps=5, explain=True).plan and names(Path()) == []


def test_a_list_and_a_limit_select_among_the_written_frames():
    written("out.npy", FRAMES, frames=[4, 1, 2], limit=2)
    assert np.array_equal(np.load("out.npy"), FRAMES[[1, 2]])
    written("kept.npy", FRAMES[[0, 0, 1, 1, 2]], dedupe=True, limit=2)
    assert np.array_equal(np.load("kept.npy"), FRAMES[:2])
    with pytest.raises(gpuconv.InputError, match="has 5 frames, so there is no frame 5"):
        written("missing.npy", FRAMES, frames=[1, 5])
    assert not Path("missing.npy").exists()


@pytest.mark.parametrize("options", [{"frame": -1}, {"frames": ":-2"}, {"times": 0.1}, {"keyframes": True}], ids=str)
def test_selections_that_need_a_file_are_refused(options):
    with pytest.raises(UsageError, match=r"writer|in advance"):
        Writer("out.npy", **options)
