"""A pipe cannot be read twice, so however it ends, the output is finished with its whole frames."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gpuconv
from gpuconv.filetypes import mp4_length
from tests.cli.test_cli import running, wait_until
from tests.support.batches import clips
from tests.support.ffmpeg import description, ffmpeg

RAW = ("--in-format", "i420", "--in-size", "16x16", "--in-fps", "10", "--quiet")
FRAME = bytes(range(128)) * 3
OUTPUTS = ("out/", "x.mp4", "x.npy", "x.y4m")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames_in(output):
    assert not [*Path().rglob("*.part")] and (output != "out/" or Path("out/manifest.json").exists())
    return len(list(gpuconv.read(output)))


def send(process, data):
    """Returns once it has all been read."""
    process.stdin.write(data)
    wait_until(lambda: not any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))))


@pytest.mark.parametrize(("output", "number"), [*((one, signal.SIGINT) for one in OUTPUTS), ("x.mkv", signal.SIGTERM)])
def test_a_signal_finishes_the_output(output, number):
    with running("-", output, *RAW, stdin=subprocess.PIPE, bufsize=0) as process:
        send(process, FRAME * 2)
        process.stdin.write(FRAME * 30 + FRAME[:99])  # these may still be in the pipe
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert b"Interrupted. The output was finished with the 32 whole frames so far." in process.stderr.read()
    assert frames_in(output) == 32


def test_a_second_signal_leaves_at_once():
    """Nobody reads the output, so the first cannot finish it."""
    with running("-", "-", *RAW, "--resize", "999x999", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(FRAME * 2)
        process.stdin.flush()
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, b"Interrupted.")


def piped(data):
    os.mkfifo("pipe")

    def write():
        with suppress(BrokenPipeError):  # A recording may be stopped early.
            Path("pipe").write_bytes(data)

    threading.Thread(target=write, daemon=True).start()
    return "pipe"


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("kind", ["raw", "y4m"])
def test_a_pipe_that_ends_inside_a_frame(output, kind):
    clips("in.y4m", frames=4)
    data = FRAME * 4 if kind == "raw" else Path("in.y4m").read_bytes()
    options = {"in_format": "i420", "in_size": "16x16", "in_fps": 10} if kind == "raw" else {}
    with pytest.raises(gpuconv.InputError, match=r"finished with the 3 whole frames so far\.$"):
        gpuconv.convert(piped(data[:-7]), output, **options)
    assert frames_in(output) == 3


def test_a_pipe_with_no_whole_frame_keeps_the_earlier_output():
    np.save("x.npy", np.zeros((2, 4, 4, 3), np.uint8))
    with pytest.raises(gpuconv.InputError):
        gpuconv.convert(piped(FRAME[:-1]), "x.npy", in_format="i420", in_size="16x16", overwrite=True)
    assert frames_in("x.npy") == 2


def test_a_python_caller_gets_its_interrupt_after_the_output_and_its_handler_back():
    script = """if True:
        import os, signal, gpuconv
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def press(progress):
            if progress.frames == 2:
                os.kill(os.getpid(), signal.SIGINT)
        try:
            gpuconv.convert("/dev/stdin", "x.npy", in_format="i420", in_size="16x16", progress=press)
        except KeyboardInterrupt:
            print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(FRAME * 2)
        process.stdin.flush()
        assert process.stdout.read() == b"True\n"
    assert frames_in("x.npy") == 2


DISK_BYTES = 40_000_000
NOISE = {"in_format": "i420", "in_size": "320x240", "in_fps": 25}


def noise(frames):
    return np.random.default_rng(0).bytes(frames * 320 * 240 * 3 // 2)


def bytes_in_use():
    size = 0
    for path in Path().rglob("*"):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


@pytest.fixture
def small_disk(monkeypatch):
    """The current folder seems to be on a small disk. Return a list of the bytes in use before each renaming."""
    peaks, rename = [], Path.replace
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(total=DISK_BYTES, free=DISK_BYTES - bytes_in_use())
    )
    monkeypatch.setattr(Path, "replace", lambda path, name: (peaks.append(bytes_in_use()), rename(path, name))[1])
    return peaks


@pytest.mark.parametrize("output", ["out/", "x.mkv", "x.npy", "x.y4m"])
def test_a_recording_is_finished_before_the_disk_is_full(output, small_disk):
    options = {"codec": "ffv1"} if output == "x.mkv" else {}
    with pytest.raises(gpuconv.OutputError, match="nearly full") as caught:
        gpuconv.convert(piped(noise(500)), output, **NOISE, **options)
    # On so small a disk, most of the room is kept for the frames that a video encoder may hold back.
    assert DISK_BYTES * (0.2 if options else 0.8) < max(small_disk) <= DISK_BYTES
    assert str(caught.value).endswith(f"finished with the {frames_in(output)} whole frames so far.")


def test_a_recording_leaves_room_to_add_its_audio(small_disk):
    picture = "testsrc2=s=320x240:r=25:d=16,noise=alls=90:allf=t"
    inputs = ("-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", "sine=d=16")
    stream = ffmpeg(*inputs, "-c:v", "mpeg2video", "-q:v", 4, "-f", "mpegts", "-")
    with pytest.raises(gpuconv.OutputError, match="nearly full"):
        gpuconv.convert(piped(stream), "x.mkv", codec="ffv1")
    assert max(small_disk) <= DISK_BYTES and frames_in("x.mkv") >= 25
    assert "Audio: aac" in description("x.mkv")


def test_a_recording_that_fits_a_small_disk_is_not_stopped(small_disk):
    assert gpuconv.convert(piped(noise(280)), "x.y4m", **NOISE).frames == 280


def test_an_mp4_file_is_kept_if_there_is_no_room_to_correct_its_header(monkeypatch):
    def fail(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(mp4_length, "header_for", lambda *_: SimpleNamespace(write_file=fail))
    with pytest.warns(gpuconv.ConversionWarning, match="too full to correct the length"):
        gpuconv.convert(piped(noise(5)), "x.mp4", **NOISE)
    assert frames_in("x.mp4") == 5


def test_a_disk_that_reports_no_size_does_not_stop_a_recording(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=0, free=0))
    assert gpuconv.convert(piped(noise(5)), "x.y4m", **NOISE).frames == 5
