"""A pipe cannot be read twice, so however it ends, the output is finished with its whole frames."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import threading
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from tests.cli.test_cli import running, wait_until
from tests.support.batches import clips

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
    threading.Thread(target=Path("pipe").write_bytes, args=(data,), daemon=True).start()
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
