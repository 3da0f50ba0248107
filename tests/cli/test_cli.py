"""Runs the installed command as a process, and checks its streams, its exit codes and how it handles signals."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from gpuconv.backends.cuda.driver import driver_version
from gpuconv.cli import display
from gpuconv.cli.commands import run
from tests.support import SAMPLES, noise, on_cpu, spec_for
from tests.support.ffmpeg import ffmpeg
from tests.support.outputs import names, pixels

GPUCONV = str(Path(sysconfig.get_path("scripts")) / "gpuconv")
MOTION, BARS = SAMPLES / "motion.mp4", SAMPLES / "bars_256x144.nv12"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return tmp_path


def command(*arguments, stdin=b"", **settings):
    done = subprocess.run(
        [GPUCONV, *map(str, arguments)], input=stdin, capture_output=True, check=False, timeout=120, **settings
    )
    return done.returncode, done.stdout, done.stderr.decode()


def test_the_summary_goes_to_standard_error():
    code, out, err = command("convert", MOTION, "[red]out/", "--resize", "64x64")
    assert (code, out) == (0, b"")
    lines = err.splitlines()
    assert "960x540 i420, BT.709 (tagged), limited range (tagged), chroma left (tagged), sRGB (" in lines[0]
    assert lines[1].startswith("[red]out/ ") and "48 frames, 64x64 rgb PNG" in lines[1] and " on cpu (" in lines[1]
    assert "distorts" in lines[2]
    assert [line.split()[0] for line in lines[4:]] == ["stage", "decode", "kernel", "encode", "write"]
    assert err.count("slowest") == 1 and "\x1b" not in err


def test_json_and_quiet():
    code, out, err = command("convert", MOTION, "out", "--frames", "3", "--json", "--quiet")
    report = json.loads(out)
    assert (code, err, report["frames"], report["device"], report["warnings"]) == (0, "", 3, "cpu", [])
    assert list(report["stages"]) == ["decode", "kernel", "encode", "write"]
    assert report["seconds"] > 0 and report["transform"] == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_warning_survives_quiet_and_reaches_the_json(here):
    (here / "a\x1b[2J_2x2.yuv").write_bytes(bytes(6))
    code, out, err = command("convert", "a\x1b[2J_2x2.yuv", "x.png", "--json", "--quiet")
    assert code == 0 and err.startswith(r"Warning: a\x1b[2J_2x2.yuv does not name its format")
    assert len(json.loads(out)["warnings"]) == len(err.splitlines()) == 1


@pytest.mark.parametrize("arguments", [("convert", MOTION, "out"), ("verify", MOTION)])
def test_explain_writes_nothing(here, arguments):
    code, out, err = command(*arguments, "--resize", "50%", "--explain")
    assert (code, err, names(here)) == (0, "", [])
    assert b"separable sampler" in out and b"device   cpu" in out


def test_from_standard_input_to_standard_output():
    spec = spec_for((321, 241), "nv12", format="rgba")
    frames = noise(spec, 5)
    code, out, _ = command(
        "convert", "-", "-", "--in-format", "NV12", "--in-size", "321x241", "--format", "rgba", stdin=frames.tobytes()
    )
    assert (code, out) == (0, on_cpu(spec, frames).tobytes())


def test_devices():
    code, out, _ = command("devices", "--json")
    assert code == 0 and [device["name"] for device in json.loads(out)["devices"]][-2:] == ["cpu", "reference"]
    assert b"\ncpu        ready" in command("devices")[1]


def test_help_does_not_wait_for_numpy():
    script = "from gpuconv.cli.commands import run; import sys; run(['convert', '-h']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Raw input:" in out and "Examples:" in out
    assert not {"numpy", "rich", "cupy", "imageio_ffmpeg"} & set(out.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("arguments", "expected", "message"),
    [
        (("absent.mp4", "out"), 1, "absent.mp4 does not exist. Check"),
        (("empty.mp4", "out"), 1, "empty.mp4 is empty"),
        ((".", "out"), 1, "not an image that gpuconv can read"),
        (
            (BARS, "out", "--in-size", "200x100"),
            1,
            "55,296 bytes, which is not a whole number of 200x100 NV12 frames (30,000",
        ),
        ((BARS, "exists.png"), 1, "exists.png exists. Add --overwrite"),
        ((BARS, "out", "--device", "cuda:99"), 1, "no cuda:99" if driver_version() else "No NVIDIA driver"),
        ((BARS, "out", "--resize", "70000x"), 2, "limit of 65,535 pixels a side"),
        ((BARS, "out", "--in-size", "20000x20000"), 2, "268,435,456"),
        ((BARS, "out", "--filter", "best"), 2, "--filter takes nearest, bilinear"),
        ((BARS, "out", "--sharpen"), 2, "No such option"),
        ((BARS, "-", "--json"), 2, "both go to standard output"),
        ((BARS, "/dev/stdout", "--json"), 2, "both go to standard output"),
        ((MOTION, "x.png"), 2, "--frame N"),
        (("-", "out"), 1, "standard input is empty"),
        ((BARS,), 2, "Missing argument"),
    ],
)
def test_bad_input_gets_a_short_message(here, arguments, expected, message):
    (here / "empty.mp4").touch()
    (here / "exists.png").touch()
    code, out, err = command("convert", *arguments)
    assert (code, out) == (expected, b"")
    assert message in err and "Traceback" not in err and len(err.splitlines()) <= 4
    assert names(here) == ["empty.mp4", "exists.png"]


def test_a_full_disk():
    if not Path("/dev/full").exists():
        pytest.skip("no /dev/full")
    assert command("convert", MOTION, "/dev/full") == (
        1,
        b"",
        "Error: /dev/full cannot be written: No space left on device. "
        "The disk is full: free some space, or write elsewhere.\n",
    )


@pytest.mark.parametrize(("output", "left"), [("out/x.rgb", []), ("out/", ["out", "manifest.unfinished"])])
def test_a_write_that_fails_half_way_leaves_no_file(here, output, left):
    code, _, err = command(
        "convert", MOTION, output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
    )
    assert (code, [path.name for path in here.rglob("*")]) == (1, left)
    assert "cannot be written: File too large" in err


def test_a_reader_that_closes_the_pipe_ends_the_run_quietly():
    with subprocess.Popen([GPUCONV, "convert", MOTION, "-"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert len(process.stdout.read(10)) == 10
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "2>&1 >/dev/null | true"])
def test_a_standard_error_that_cannot_be_written_changes_nothing(here, redirection):
    (here / "guessed_2x2.yuv").write_bytes(bytes(6))

    def shell(*arguments):
        line = ["bash", "-o", "pipefail", "-c", f'"$@" {redirection}', "bash", GPUCONV, *arguments]
        done = subprocess.run(line, stdout=subprocess.PIPE, check=False)
        return done.returncode, done.stdout

    assert shell("convert", "guessed_2x2.yuv", "x.rgb") == (0, b"") and (here / "x.rgb").exists()
    assert shell("verify", "guessed_2x2.yuv") == (0, b"")
    assert shell("convert", "absent", "-") == (1, b"")


@pytest.mark.parametrize(
    "where",
    [
        "import fragile",  # This module would swallow the exception.
        "type('Doomed', (), {'__del__': lambda _: os.kill(os.getpid(), signal.SIGTERM) or time.sleep(0)})()",
    ],
    ids=["import", "finaliser"],
)
def test_a_signal_is_never_lost(here, where):
    (here / "fragile.py").write_text(
        "import contextlib, os, signal, time\n"
        "with contextlib.suppress(BaseException): os.kill(os.getpid(), signal.SIGTERM); time.sleep(0.05)"
    )
    script = f"""if True:
        import os, signal, time
        from gpuconv.cli.process import Interruptions
        with Interruptions():
            {where}
            time.sleep(20)
            os._exit(0)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (143, b"Interrupted.\n")


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mkv"
    ffmpeg("-stream_loop", 200, "-i", MOTION, "-c", "copy", path)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def decoder_of(process):
    (child,) = (
        child
        for listing in Path(f"/proc/{process.pid}/task").glob("*/children")
        for child in listing.read_text().split()
    )
    return int(child)


@contextlib.contextmanager
def running(*arguments, **settings):
    # Under some CI runners SIGINT is ignored, and a child would inherit that.
    with subprocess.Popen(
        [GPUCONV, "convert", *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **settings,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds the decoder through /proc")


@needs_proc
@pytest.mark.parametrize(("number", "expected"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_whole_files_and_no_decoder(here, long_clip, number, expected):
    with running(long_clip, "out", "--quiet") as process:
        wait_until((here / "out/000005.png").exists)
        decoder = decoder_of(process)
        process.send_signal(number)
        assert (process.wait(60), process.stderr.read().strip()) == (expected, b"Interrupted.")
    assert not Path(f"/proc/{decoder}").exists()
    *frames, marker = names(here / "out")
    assert marker == "manifest.unfinished"
    assert {pixels(here / "out" / name).shape for name in frames} == {(540, 960, 3)}


@needs_proc
def test_a_decoder_that_dies_is_reported(here, long_clip):
    with running(long_clip, "out", "--quiet") as process:
        wait_until((here / "out/000005.png").exists)
        os.kill(decoder_of(process), signal.SIGKILL)
        assert process.wait(60) == 1 and b"killed by signal 9" in process.stderr.read()


def test_a_live_frame_is_not_held_back_and_a_silent_pipe_can_be_interrupted(here):
    with running("-", "out", "--in-format", "i420", "--in-size", "2x2", stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(bytes(6))
        wait_until((here / "out/000000.png").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def on_a_terminal(*arguments, stream):
    controller, terminal = pty.openpty()
    with subprocess.Popen([GPUCONV, *arguments], **{"stderr": terminal, stream: terminal}) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error.
            while chunk := os.read(controller, 4096):
                shown += chunk
    os.close(controller)
    return process.returncode, shown.decode()


def test_a_terminal_gets_a_progress_bar():
    code, shown = on_a_terminal("convert", MOTION, "out", stream="stderr")
    assert code == 0 and "48/48 frames" in shown and "frames/s, 0:00:00 left" in shown and "\x1b[" in shown


def test_a_terminal_gets_no_raw_frames():
    code, shown = on_a_terminal("convert", BARS, "-", stream="stdout")
    assert code == 2 and "is a terminal" in shown


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("con", "convert"),
        ("convert a b --no-a", "--no-antialias --no-audio"),
        ("convert a b --fit co", "contain cover"),
        ("verify --flip h --flip v --format NV1", "nv12 nv16"),
        ("batch a --device c", "cuda cpu"),
        ("convert a b --threads ", ""),
        ("convert a b --fit = cov", "cover"),
        ("convert a b --flip =", "h v"),
        ("convert --start 1 : 30 --fit = cover a fr", "files"),
        *((typed, "files") for typed in ("probe ", "convert a fr", "batch a b", "batch -o ", "verify --against ")),
    ],
)
def test_bash_completes(typed, offered):
    script = """
        eval "$(_GPUCONV_COMPLETE=bash_source gpuconv)"
        compopt() { echo files; }
        COMP_WORDS=(gpuconv "$@") COMP_CWORD=$#
        _gpuconv_completion gpuconv
        echo "${COMPREPLY[@]}"
    """
    path = {"PATH": f"{Path(GPUCONV).parent}:{os.environ['PATH']}"}
    assert (
        subprocess.check_output(["bash", "-c", script, "-", *typed.split(" ")], env=path, text=True).strip() == offered
    )


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("convert a b -crf 20", "In place of -crf, use --crf."),
        ("convert a b -q -c:v libx264", "In place of -c:v, use --codec."),
        ("convert a b -q 2", "In place of -q, use --quality."),
        ("convert -i a b", "name the input first"),
        ("-i a b", "gpuconv convert INPUT OUTPUT"),
        ("MOTION b", "gpuconv convert INPUT OUTPUT"),
        ("convert MOTION b/ --format jpg", "frames/%06d.jpg"),
        ("convert MOTION b/ --quality 80", "%06d.jpg"),
        ("convert MOTION b.npy --dtype uint16", "use --format rgb48"),
        ("convert a/*.png b.mp4", "name their folder"),
        (
            "batch MOTION BARS -o out/",
            "go to out/%06d.png. This template gives them different outputs: --output 'out/{name}/'",
        ),
        ("batch a -q -o b --fast", "No such option"),
    ],
)
def test_a_common_mistake_gets_advice(capsys, typed, advice):
    assert run([str({"MOTION": MOTION, "BARS": BARS}.get(word, word)) for word in typed.split()]) != 0
    assert advice in capsys.readouterr().err.splitlines()[-1]


def test_a_plan_cannot_redraw_the_terminal(here):
    (here / "a\x1b[2J.png").write_bytes((SAMPLES.parent / "docs/diff.png").read_bytes())
    code, out, _ = command("convert", BARS, "x.png", "--overlay", "a\x1b[2J.png", "--explain")
    assert code == 0 and b"overlay" in out and b"\x1b" not in out


def test_progress_is_plain_text_without_a_terminal(monkeypatch, capfd):
    monkeypatch.setattr(display, "PLAIN_INTERVAL", 0)
    assert run(["convert", str(MOTION), os.devnull]) == 0
    err = capfd.readouterr().err
    assert "\n47/48 frames, " in err and "\x1b" not in err and "\r" not in err


@pytest.mark.parametrize(
    "arguments",
    [
        "convert video/street_1080p.264 frames/ --resize 640x",
        "convert raw/clip_424x232.nv12 out/ --in-matrix bt709 --blend #ff8000 --alpha 0.2",
        "verify video/street_1080p.264 --resize 224x224",
    ],
)
def test_real_footage(media, arguments):
    action, name, *rest = arguments.split()
    code, out, _ = command(action, media / name, *rest, "--json")
    assert (code, json.loads(out)["frames"]) == (0, 54 if "street" in name else 16)
