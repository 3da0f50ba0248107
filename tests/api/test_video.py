"""`gpuconv.Video` gives the frames that `gpuconv.read` gives, in any order."""

import io
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from gpuconv import InputError, UsageError
from gpuconv.system.ffmpeg import Process
from tests.support.ffmpeg import B_FRAMES, ffmpeg
from tests.support.skipping import always_skip, moving_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    variable_rate = ("-vf", "setpts=N+floor(N*N/40)", "-fps_mode", "passthrough")
    return moving_clip(tmp_path_factory.mktemp("clip") / "in.mp4", *variable_rate, *B_FRAMES, frames=30)


@pytest.fixture(scope="module")
def video(clip):
    return gpuconv.Video(clip)


@pytest.fixture(scope="module")
def frames(clip):
    return np.stack([frame.data for frame in gpuconv.read(clip)])


def test_it_describes_the_video(clip, video):
    assert len(video) == 30 and video.info == gpuconv.probe(clip)
    assert video.times.tolist() == [frame.time for frame in gpuconv.read(clip)]
    assert not video.times.flags.writeable


@pytest.mark.parametrize(
    "key",
    [10, np.int8(-1), slice(8, 40, 2), slice(None, 3, -9), [25, 3, 3, -30], np.array([7]), [], slice(5, 5)],
    ids=str,
)
def test_it_is_indexed_like_an_array(video, frames, key):
    result = video[key]
    assert result.dtype == np.uint8 and np.array_equal(result, frames[key])


def test_iterating_gives_every_frame(video, frames):
    assert np.array_equal(list(video), frames)


def test_the_frame_that_is_showing_at_a_time(video, frames):
    times = video.times
    assert np.array_equal(video.at([times[29] + 0.01, 0, times[20] - 0.001, times[20]]), frames[[29, 0, 19, 20]])
    assert np.array_equal(video.at(times[4]), frames[4]) and video.at([]).shape == (0, 64, 96, 3)


def test_wrong_keys(video):
    for key in (30, -31, [1, 30]):
        with pytest.raises(IndexError, match="has 30 frames") as raised:
            video[key]
        assert isinstance(raised.value, InputError)
    for key in (1.0, "1", None, (1, 2), [[1]], [True], np.ones(30, bool), slice(0, 5, 0)):
        with pytest.raises(UsageError, match="takes a whole number"):
            video[key]
    with pytest.raises(IndexError, match="no frame is showing at 9 s"):
        video.at([0, 9])
    with pytest.raises(UsageError, match="not negative"):
        video.at(-1)


def test_a_crop_is_in_the_unflipped_picture(clip, video, frames):
    assert np.array_equal(video.take([9, 2], crop=(30, 20, 6, 4), flip="h"), frames[[9, 2], 4:24, 6:36][:, :, ::-1])
    assert np.array_equal(video.take(9, crop="30x20+6+4", flip="v"), frames[9, 4:24, 6:36][::-1])
    mirrored = gpuconv.Video(clip, flip="h", crop="30x20+60+4")  # As in `read`, this crop comes after the flip.
    assert np.array_equal(mirrored.take(9, flip="v"), frames[9, 4:24, 6:36][::-1])
    assert mirrored.take([], crop="8x6+0+0").shape == (0, 6, 8, 3)
    with pytest.raises(UsageError, match=r"30x20\+80\+4 reaches outside"):
        video.take(9, crop="30x20+80+4", flip="h")


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.y4m", "a.npy", "%02d.png"])
def test_other_inputs(clip, tmp_path, name):
    path, options = tmp_path / name, {"resize": "32x", "layout": "chw", "dtype": "float32"}
    if name == "a.avi":
        ffmpeg("-i", clip, "-fps_mode", "passthrough", path)
    else:
        gpuconv.convert(moving_clip(tmp_path / "in.mp4", frames=4), path)
    expected, video = list(gpuconv.read(path, **options)), gpuconv.Video(path, **options)
    assert video.times.tolist() == [frame.time for frame in expected]
    assert np.array_equal(video[[-1, 1]], [expected[-1].data, expected[1].data])


def test_a_call_is_one_process_that_ends(clip, tmp_path, frames, monkeypatch):
    ffmpeg("-display_rotation", 180, "-i", clip, "-c", "copy", tmp_path / "a.mov")
    always_skip(monkeypatch, by="seeking")
    monkeypatch.chdir(tmp_path)
    video, start, processes = gpuconv.Video("a.mov"), Process.start, []
    monkeypatch.chdir("/")
    monkeypatch.setattr(Process, "start", lambda *arguments: (processes.append(arguments[0]), start(*arguments)))
    descriptors = len(os.listdir("/proc/self/fd"))
    assert np.array_equal(video[20], frames[20, ::-1, ::-1])
    assert len(processes) == 1 and not Path(f"/proc/{processes[0]._process.pid}").exists()
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_threads_forks_and_pickles(video, frames):
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(video.take, [29, 4, 17])), frames[[29, 4, 17]])
    assert np.array_equal(pickle.loads(pickle.dumps(video))[13], frames[13])
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int((video[13] != frames[13]).any())))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_file_that_has_changed_is_refused(clip, tmp_path):
    video = gpuconv.Video(path := shutil.copy(clip, tmp_path))
    os.utime(path, (1, 1))
    with pytest.raises(InputError, match="has changed"):
        video[0]


def test_frames_on_a_gpu(clip, frames, emulator):
    video = gpuconv.Video(clip, device="cuda")
    assert np.array_equal(video[[7, 2, 7]].get(), frames[[7, 2, 7]]) and video[[]].get().shape == (0, 64, 96, 3)


def test_refusals(clip, tmp_path):
    for options in ({"fps": 2}, {"quality": 50}):
        with pytest.raises(UsageError, match="does not apply to a Video"):
            gpuconv.Video(clip, **options)
    with pytest.raises(UsageError, match="is a pipe"):
        gpuconv.Video("-")
    with pytest.raises(InputError):
        gpuconv.Video(tmp_path / "missing.mp4")


@pytest.mark.parametrize("kind", ["bytes", "long bytes", "BytesIO", "file"])
def test_an_input_without_a_path_can_be_pickled_and_forked(clip, frames, monkeypatch, kind):
    if kind == "long bytes":
        monkeypatch.setattr("gpuconv.api.video._MAX_COPIED_BYTES", 0)
    data, descriptors = clip.read_bytes(), len(os.listdir("/proc/self/fd"))
    with clip.open("rb") as file:
        video = gpuconv.Video({"file": file, "BytesIO": io.BytesIO(data)}.get(kind, data))
    assert len(os.listdir("/proc/self/fd")) <= descriptors + (kind in ("long bytes", "file"))
    assert np.array_equal(pickle.loads(pickle.dumps(video))[[25, 3]], frames[[25, 3]])
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int((video[-1] != frames[-1]).any())))
    child.start()
    child.join()
    assert child.exitcode == 0 and np.array_equal(video[7], frames[7])
