"""Tests what happens when FFmpeg floods its log, dies, is too old, or does not start."""

import os
import select
import subprocess
import sys
import time

import imageio_ffmpeg
import pytest

import gpuconv
from gpuconv import InputError, OutputError
from tests.support import SAMPLES
from tests.support.outputs import names


@pytest.fixture
def wrap_ffmpeg(tmp_path, monkeypatch):
    """Return a function that runs shell commands before FFmpeg, in the runs whose arguments contain `word`."""

    def wrap(word, text):
        script, real = tmp_path / "ffmpeg", imageio_ffmpeg.get_ffmpeg_exe()
        script.write_text(f'#!/bin/bash\nreal="{real}"\ncase "$*" in *{word}*) {text};; esac\nexec "$real" "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(script))

    return wrap


FLOOD = "yes '[h264 @ 0x1] [warning] noise' | head -c 3000000 >&2; head -c 9000000 /dev/zero >&2; echo >&2"


@pytest.mark.parametrize("word", ["showinfo", "libx264"])
def test_a_flood_in_the_log_stops_nothing(tmp_path, wrap_ffmpeg, word):
    wrap_ffmpeg(word, FLOOD)
    assert gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "a.mp4", frames=12, crf=40).frames == 12


@pytest.mark.parametrize(
    ("word", "text", "error", "message"),
    [
        ("showinfo", "kill -9 $$", InputError, "killed by signal 9"),
        ("showinfo", '"$real" "$@" | head -c 2000000; kill -9 $$', InputError, "killed by signal 9"),
        ("showinfo", "yes '[error] again' >&2", InputError, "stuck on the input"),
        ("showinfo", "echo '[error] no' >&2; exit 3", InputError, "holds no video that can be decoded"),
        ("libx264", "head -c 999999 >/dev/null; kill -9 $$", OutputError, "killed by signal 9"),
        ("libx264", "echo No space left on device >&2; exit 1", OutputError, "The disk is full"),
    ],
)
def test_an_ffmpeg_that_dies(tmp_path, wrap_ffmpeg, word, text, error, message):
    wrap_ffmpeg(word, text)
    with pytest.raises(error, match=message):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "a.mp4")
    assert names(tmp_path) == ["ffmpeg"]


REFUSES = "echo \"[error] Unrecognized option 'stats_mux_pre'.\" >&2; exit 1"
IS_OLD = "echo 'ffmpeg version 5.1.9 Copyright'; echo 'libavformat    59. 27.100 / 59. 27.100'; exit"


def editing_its_log(edit):
    return f'exec "$real" "$@" 2> >(sed -u \'{edit}\' >&2)'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{REFUSES};; *-version*) {IS_OLD}", r"FFmpeg 5\.1\.9 at \S+ is too old"),
        (REFUSES, "does not accept gpuconv's arguments .Unrecognized option"),
        ("exit 3", "does not understand"),
        *(
            (editing_its_log(edit), "does not understand")
            for edit in ("d", "s/ fmt:/ format:/", "s/color_trc/transfer/", "s/Input #0/Source 0/", "s/time_base/tb/")
        ),
    ],
)
def test_an_unsuitable_ffmpeg_is_named_and_the_file_is_not_blamed(tmp_path, wrap_ffmpeg, text, message):
    wrap_ffmpeg("showinfo", text)
    with pytest.raises(InputError, match=message) as raised:
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out")
    assert "needs FFmpeg 6.1 or later" in str(raised.value) and "damaged" not in str(raised.value)


def test_ffmpeg_does_not_outlive_a_killed_command(tmp_path, wrap_ffmpeg):
    os.mkfifo(tmp_path / "alive")
    wrap_ffmpeg("showinfo", f"exec sleep 60 3>{tmp_path}/alive")  # This acts as an FFmpeg that is slow to write.
    script = f"import gpuconv; gpuconv.read({str(SAMPLES / 'motion.mp4')!r})"
    with subprocess.Popen([sys.executable, "-c", script]) as command, (tmp_path / "alive").open() as alive:
        time.sleep(0.3)
        command.kill()
        assert select.select([alive], [], [], 30)[0]


def test_an_ffmpeg_that_will_not_start(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="FFmpeg does not start"):
        gpuconv.convert(SAMPLES / "motion.mp4", tmp_path / "out")
