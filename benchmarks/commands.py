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
from typing import NamedTuple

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


def gpuconv(*arguments: str | Path, program: Path = GPUCONV) -> Command:
    return [program, "convert", *arguments, "--device", "cpu", "--quiet"]


def time_commands(commands: Mapping[str, Command], scratch: Path, rounds: int) -> dict[str, list[float]]:
    """Time the commands alternately. Each command runs in, and writes to, a folder that has its name."""
    runs = {name: partial(timed, command, scratch / name) for name, command in commands.items()}
    return interleaved(rounds, runs, warm_up=False)


class Comparison(NamedTuple):
    """One of gpuconv's commands, and the peers that do the same work."""

    work: str
    arguments: tuple[str, ...]  # those of `gpuconv convert`, after the input
    ffmpeg: dict[str, tuple[str, float]]  # For each name, FFmpeg's arguments after the input, and the target.
    opencv: tuple[str, ...] | None = None  # the size, if OpenCV does this work too
    rounds: int = 3 * ROUNDS


COMPARISONS = {
    "jpeg": Comparison("To JPEG", ("%06d.jpg",), {"FFmpeg with -q:v 2": ("-q:v 2 %06d.jpg", 1)}),
    "tensor": Comparison(
        "To a 224x224 float tensor",
        ("x.npy", "--resize", "224x224", "--layout", "chw", "--dtype", "float32"),
        {"FFmpeg": ("-vf scale=224:224 -pix_fmt gbrpf32le -f rawvideo x.raw", 0.85)},
    ),
    "png": Comparison(
        "To PNG",
        (".",),
        {"FFmpeg's defaults": ("%06d.png", 14.5), "FFmpeg at level 1": ("-compression_level 1 -pred up %06d.png", 3.2)},
        opencv=(),
        rounds=ROUNDS,
    ),
    "small": Comparison(
        "To 640x360 PNG",
        (".", "--resize", "640x360"),
        {"FFmpeg": ("-vf scale=640:360 %06d.png", 3.9)},
        opencv=("640", "360"),
        rounds=2 * ROUNDS - 1,
    ),
}


def compare(row: Comparison, baseline: Path | None, table: Table, clip: Path, scratch: Path) -> None:
    commands = {name: [*FFMPEG, "-i", clip, *flags.split()] for name, (flags, _) in row.ffmpeg.items()}
    if row.opencv is not None:
        commands["OpenCV"] = [sys.executable, "-c", OPENCV, clip, *row.opencv]
    if baseline:
        commands["the baseline"] = gpuconv(clip, *row.arguments, program=baseline)
    commands["decoding alone"] = [*FFMPEG, "-i", clip, "-f", "null", "-"]
    times = time_commands({"ours": gpuconv(clip, *row.arguments), **commands}, scratch, row.rounds)
    for name in commands:
        table.compare(row.work, times["ours"], times[name], name, row.ffmpeg[name][1] if name in row.ffmpeg else 0)

    images = {name: list((scratch / name).glob("0*.*g")) for name in times if name != "decoding alone"}
    if len(set(map(len, images.values()))) > 1:
        sys.exit("The commands wrote different numbers of frames.")
    if images["ours"]:
        ours, *others = (sum(path.stat().st_size for path in paths) for paths in images.values())
        shares = "; ".join(f"{ours / size:.2f} of {name}" for name, size in zip(commands, others, strict=False))
        target = ("at most 1.25", ours <= 1.25 * others[0]) if row is COMPARISONS["png"] else ()
        table.row(f"{row.work}: the size of the files", shares, *target)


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
    others = {part.__name__: part for part in (starting, larger, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*COMPARISONS, *others], help="Run only this part of the benchmark.")
    parser.add_argument("--baseline", type=Path, help="Also time this `gpuconv` program, such as an earlier release.")
    arguments = parser.parse_args()
    only, baseline = arguments.only, arguments.baseline and arguments.baseline.absolute()
    parts = {name: partial(compare, row, baseline) for name, row in COMPARISONS.items()} | others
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
