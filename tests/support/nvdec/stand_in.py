"""Gives FFmpeg a mock GPU with NVDEC, so that the tests need no real one. See launcher.py and driver.cpp."""

import hashlib
import json
import mmap
import os
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import imageio_ffmpeg

from gpuconv.sources.video import nvdec

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / "build" / "nvdec"


@cache
def _driver(ffmpeg):
    """Compile the mock driver if it is not cached, and return its path.

    FFmpeg requires about a hundred more functions that it never calls here. Their names are taken from its binary.
    """
    source = (HERE / "driver.cpp").read_text()
    library = CACHE / f"{hashlib.sha256(repr((source, ffmpeg)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        with open(ffmpeg, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as binary:
            names = {name.decode() for name in re.findall(rb"\0(cu(?:vid)?[A-Z]\w+)(?=\0)", binary)}
        for name in sorted(names - set(re.findall(r"^int (\w+)\(", source, re.MULTILINE))):
            source += f'extern "C" int {name}() {{ return OK; }}\n'
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", "-fPIC", "-shared", "-x", "c++", "-"]
        subprocess.run([*compiler, "-o", partial], input=source, text=True, check=True)
        partial.replace(library)
    return library


class StandIn:
    """A mock machine with two GPUs. It records each run of FFmpeg on them, and can be told to fail."""

    def __init__(self, folder, monkeypatch):
        self._folder, self._monkeypatch = folder, monkeypatch
        real, launcher = imageio_ffmpeg.get_ffmpeg_exe(), shlex.join([sys.executable, "-IS", str(HERE / "launcher.py")])
        for name in ("libcuda.so.1", "libnvcuvid.so.1"):
            (folder / name).symlink_to(_driver(real))
        (folder / "runs").touch()
        (folder / "ffmpeg").write_text(
            f'#!/bin/sh\ncase "$*" in *"-hwaccel cuda"*) exec {launcher} "$@";; esac\nexec "$NVDEC_FFMPEG" "$@"\n'
        )
        (folder / "ffmpeg").chmod(0o755)
        for name, value in {"FFMPEG": real, "DRIVER": folder, "RUNS": folder / "runs"}.items():
            monkeypatch.setenv(f"NVDEC_{name}", str(value))
        monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(folder / "ffmpeg"))
        monkeypatch.setattr(nvdec, "_TRIED", {})

    @property
    def runs(self):
        """The arguments of each run on a GPU so far."""
        return [json.loads(line) for line in (self._folder / "runs").read_text().splitlines()]

    @property
    def cards(self):
        """The number of the GPU that each run has used."""
        return [int(run[run.index("-hwaccel_device") + 1]) for run in self.runs]

    def fail(self, fault, at=0):
        """Make the driver fail from call number `at` on. driver.cpp has the names of the faults."""
        self._monkeypatch.setenv("NVDEC_FAULT", fault)
        self._monkeypatch.setenv("NVDEC_FAULT_AT", str(at))

    def remove(self, library):
        """Replace a library by an empty file, which fails to load and also hides the machine's own library."""
        (self._folder / library).unlink()
        (self._folder / library).touch()
