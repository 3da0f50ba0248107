"""Compares whole commands on the CPU with FFmpeg: python -m benchmarks.commands

Memory use is read from Linux's /proc.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import imageio_ffmpeg

from benchmarks.common import GPUCONV, Table, interleaved, median_ratio, processor, street_clip
from gpuconv.system.host import usable_cores

ROUNDS = 3
Command = Sequence[str | Path]
FFMPEG = (imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error")
OPENCV = """
import itertools, sys, cv2
video, size = cv2.VideoCapture(sys.argv[1]), tuple(map(int, sys.argv[2:]))
for number in itertools.count():
    read, frame = video.read()
    if not read:
        break
    cv2.imwrite(f"{number:06d}.png", cv2.resize(frame, size, interpolation=cv2.INTER_AREA) if size else frame)
"""
READ_FROM_SOCKET = """
import os, socket, sys
ours, theirs = socket.socketpair()
theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * 2**20)
os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 1)])
theirs.close()
frame = bytearray(1920 * 1080 * 3 // 2)
while ours.recv_into(frame, 0, socket.MSG_WAITALL):
    pass
"""


def make_empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def timed(command: Command, folder: Path) -> float:
    make_empty(folder)
    started = time.perf_counter()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, cwd=folder)
    return time.perf_counter() - started


def peak_megabytes(command: Command, folder: Path) -> float:
    """Return the peak memory of gpuconv plus that of its decoder. This is at least the peak of their sum."""
    make_empty(folder)
    peaks: dict[str, int] = {}
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # A process has just ended.
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in (str(process.pid), *children):
                    peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.02)
    if process.returncode or len(peaks) < 2:
        sys.exit("The command failed, or its decoder process was not found.")
    # Count only the two largest processes. A third one is the short `ffmpeg -version` that imageio-ffmpeg runs.
    return sum(sorted(peaks.values())[-2:]) * 1024 / 1e6


def gpuconv(*arguments: str | Path) -> Command:
    return [GPUCONV, "convert", *arguments, "--device", "cpu", "--quiet"]


def time_commands(commands: Mapping[str, Command], scratch: Path, rounds: int) -> dict[str, list[float]]:
    """Time the commands alternately. Each command runs in, and writes to, a folder that has its name."""
    runs = {name: partial(timed, command, scratch / name) for name, command in commands.items()}
    return interleaved(rounds, runs, warm_up=False)


def to_png(table: Table, clip: Path, scratch: Path) -> None:
    commands = {
        "ours": gpuconv(clip, "."),
        "default": [*FFMPEG, "-i", clip, "%06d.png"],
        "quick": [*FFMPEG, "-i", clip, "-compression_level", "1", "-pred", "up", "%06d.png"],
        "opencv": [sys.executable, "-c", OPENCV, clip],
    }
    times = time_commands(commands, scratch, ROUNDS)
    sizes = {name: [path.stat().st_size for path in (scratch / name).glob("*.png")] for name in commands}
    if len(set(map(len, sizes.values()))) > 1:
        sys.exit("The commands wrote different numbers of frames.")
    table.compare("To PNG", times["ours"], times["default"], "FFmpeg's defaults", 8)
    table.compare("To PNG", times["ours"], times["quick"], "FFmpeg at level 1", 1.7)
    table.compare("To PNG", times["ours"], times["opencv"], "OpenCV")
    size, quick, opencv = (sum(sizes[name]) / sum(sizes["default"]) for name in ("ours", "quick", "opencv"))
    measured = f"{size:.2f} times that with FFmpeg's defaults; FFmpeg at level 1, {quick:.2f}; OpenCV, {opencv:.2f}"
    table.row("Size of the PNG files", measured, "at most 1.25", size <= 1.25)


def to_small(table: Table, clip: Path, scratch: Path) -> None:
    commands = {
        "ours": gpuconv(clip, ".", "--resize", "640x360"),
        "ffmpeg": [*FFMPEG, "-i", clip, "-vf", "scale=640:360", "%06d.png"],
        "opencv": [sys.executable, "-c", OPENCV, clip, "640", "360"],
    }
    times = time_commands(commands, scratch, ROUNDS)
    table.compare("To 640x360 PNG", times["ours"], times["ffmpeg"], "FFmpeg", 2.5)
    table.compare("To 640x360 PNG", times["ours"], times["opencv"], "OpenCV")


def to_array(table: Table, clip: Path, scratch: Path) -> None:
    commands = {
        "ours": gpuconv(clip, "x.npy", "--resize", "224x224", "--layout", "chw", "--dtype", "float32"),
        "ffmpeg": [*FFMPEG, "-i", clip, "-vf", "scale=224:224", "-pix_fmt", "gbrpf32le", "-f", "rawvideo", "x.raw"],
        "decoding": [*FFMPEG, "-i", clip, "-f", "null", "-"],
        "socket": [sys.executable, "-S", "-c", READ_FROM_SOCKET, *FFMPEG, "-i", clip, "-f", "rawvideo", "-"],
    }
    times = time_commands(commands, scratch, 3 * ROUNDS)
    table.compare("To a 224x224 float array", times["ours"], times["ffmpeg"], "FFmpeg", 0.75)
    for name, work in (("decoding", "Decoding alone"), ("socket", "Decoding, and reading the frames from a socket")):
        ratio = median_ratio(times["ffmpeg"], times[name])
        table.row(work, f"{statistics.median(times[name]):.2f} s; {ratio:.2f} times as fast as FFmpeg's conversion")


def starting(table: Table, clip: Path, scratch: Path) -> None:
    times = time_commands({"ours": [GPUCONV, "--help"], "click": [sys.executable, "-c", "import click"]}, scratch, 21)
    ratio = median_ratio(times["ours"], times["click"])
    measured = f"{1000 * statistics.median(times['ours']):.0f} ms; {ratio:.1f} times `import click`"
    table.row("`gpuconv --help`", measured, "at most 3", ratio <= 3)


def larger(table: Table, clip: Path, scratch: Path) -> None:
    """Compare the time per pixel at 4K and 8K with the time at 1080p.

    The larger frames are made by tiling 1080p frames. So every size has the same number of pixels, and is equally hard
    to decode and to deflate. The short clip has only ten frames at 8K, so its time shows the one-time cost of the first
    access to the buffers.
    """
    sides = {"1080p": 1, "4K": 2, "8K": 4}
    for name, side in sides.items():
        encoding_flags = (
            "-vf",
            f"tile={side}x{side}",
            "-frames",
            str(160 // side**2),
            "-preset",
            "ultrafast",
            "-qp",
            "28",
        )
        short, long = scratch / f"{name}_short.mp4", scratch / f"{name}_long.mp4"
        subprocess.run([*FFMPEG, "-i", clip, "-fps_mode", "passthrough", *encoding_flags, short], check=True)
        subprocess.run([*FFMPEG, "-stream_loop", "4", "-i", short, "-c", "copy", long], check=True)
    for length, rounds in (("short", 3 * ROUNDS), ("long", ROUNDS)):
        times = time_commands({name: gpuconv(scratch / f"{name}_{length}.mp4", ".") for name in sides}, scratch, rounds)
        for name in ("4K", "8K"):
            work, ratio = (
                f"Time per pixel at {name}, to PNG, {length} clip",
                median_ratio(times[name], times["1080p"]),
            )
            table.row(work, f"{ratio:.2f} times that at 1080p", "at most 1.3", ratio <= 1.3)


def memory(table: Table, clip: Path, scratch: Path) -> None:
    (scratch / "long.264").write_bytes(clip.read_bytes() * 10)
    short, long = (
        peak_megabytes(gpuconv(video, scratch / "ours"), scratch / "ours") for video in (clip, scratch / "long.264")
    )
    table.row(
        "Peak memory when converting to PNG, including the decoder", f"{short:.0f} MB", "under 400 MB", short < 400
    )
    measured = f"{long:.0f} MB; {long / short - 1:+.1%}"
    table.row("The same, for a clip ten times as long", measured, "within 10%", long <= 1.1 * short)


def main() -> int:
    parts = {part.__name__: part for part in (to_png, to_small, to_array, starting, larger, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="Run only this part of the benchmark.")
    only = parser.parse_args().only
    title = f"{processor()}, {usable_cores()} cores; FFmpeg {imageio_ffmpeg.get_ffmpeg_version()}"
    table = Table(title, name="" if only else "commands")
    with tempfile.TemporaryDirectory() as scratch:
        clip = Path(scratch, "x3.264")
        clip.write_bytes(street_clip().read_bytes() * 3)
        for name in [only] if only else parts:
            parts[name](table, clip, Path(scratch))
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
