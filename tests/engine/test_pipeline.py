"""Order, bounded memory, and that a failure in any stage stops them all and leaves nothing behind."""

import os
import threading
import time
import weakref
from pathlib import Path

import pytest

import gpuconv
from gpuconv.backends.cpu import CpuBackend, CpuSlot
from gpuconv.sinks.files import RawSink
from gpuconv.sources.video.source import VideoSource
from tests.support import SAMPLES, noise, on_cpu, spec_for
from tests.support.ffmpeg import numbered_clip
from tests.support.outputs import names


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_frames_stay_in_order_when_workers_do_not(tmp_path, monkeypatch, threads):
    spec = spec_for((400, 300))
    frames = noise(spec, 50)
    frames.tofile(tmp_path / "400x300.i420")
    monkeypatch.setattr(RawSink, "encode", lambda _, frame: time.sleep(0.02 * (frame.index % 7 == 0)))
    seen = []
    gpuconv.convert(tmp_path / "400x300.i420", tmp_path / "out.rgb", threads=threads, progress=seen.append)
    assert (tmp_path / "out.rgb").read_bytes() == on_cpu(spec, frames).tobytes()
    assert (seen[0], seen[-1]) == (gpuconv.Progress(0, 50), gpuconv.Progress(50, 50))


def test_a_slow_sink_does_not_make_buffers_pile_up(monkeypatch):
    slots, make_lane = [], CpuBackend.buffer_slot

    def counting(*arguments):
        slot = make_lane(*arguments)
        slots.append(weakref.ref(slot.source))
        return slot

    monkeypatch.setattr(CpuBackend, "buffer_slot", counting)
    report = gpuconv.convert(SAMPLES / "motion.mp4", os.devnull, threads=2, progress=lambda _: time.sleep(0.01))
    assert report.frames == 48 and len(slots) <= 4


class PlantedError(Exception):
    pass


def resources():
    children = {pid for task in Path("/proc/self/task").glob("*/children") for pid in task.read_text().split()}
    return threading.active_count(), len(list(Path("/dev/fd").iterdir())), children


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        (VideoSource, "next_frame_info"),
        (VideoSource, "read_into"),
        (CpuSlot, "run"),
        (RawSink, "encode"),
        (RawSink, "write"),
    ],
)
def test_a_failure_in_any_stage_stops_them_all(tmp_path, monkeypatch, owner, method):
    sound, calls = getattr(owner, method), iter(range(100))

    def failing(*arguments, **named):
        if next(calls) == 5:
            raise PlantedError
        return sound(*arguments, **named)

    monkeypatch.setattr(owner, method, failing)
    before = resources()
    with pytest.raises(PlantedError):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out.rgb")
    assert (resources(), names(tmp_path)) == (before, [])


def test_a_thousand_runs_leave_nothing_behind(tmp_path):
    clip = numbered_clip(tmp_path / "in.mp4", frames=4)
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:300])
    for name in ("in.y4m", "in.npy", "frames/"):
        gpuconv.convert(clip, f"{tmp_path}/{name}")
    with_ffmpeg = [
        ("in.mp4", "a/", {"frame": 1}),
        ("in.mp4", "a/", {"explain": True}),
        ("in.mp4", "a.mkv", {"count": 1}),
    ]
    with_ffmpeg += [("cut.mp4", "a/", {}), ("in.mp4", "a.png", {})]  # these two fail
    without = [(name, "a.rgb", {"frame": 0}) for name in ("in.y4m", "in.npy", "frames", "frames/000000.png")]
    before, failed = resources(), 0
    for given, made, options in 20 * with_ffmpeg + 225 * without:
        try:
            gpuconv.convert(tmp_path / given, f"{tmp_path}/{made}", overwrite=True, **options)
        except gpuconv.Error:
            failed += 1
    assert (resources(), failed) == (before, 40)


def test_a_lack_of_memory_is_an_error_of_gpuconvs(tmp_path, monkeypatch):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(CpuBackend, "buffer_slot", refuse)
    with pytest.raises(gpuconv.Error, match="not enough memory"):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path)


def test_the_library_prints_nothing(tmp_path, capfd):
    gpuconv.convert(SAMPLES / "motion.mp4", tmp_path, frames=2)
    gpuconv.verify(SAMPLES / "bars_256x144.nv12")
    assert capfd.readouterr() == ("", "")
