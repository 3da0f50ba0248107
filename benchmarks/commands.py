"""Whole commands on the CPU, beside FFmpeg: python -m benchmarks.commands. Memory is read from Linux's /proc."""

import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import imageio_ffmpeg

from benchmarks.common import Table, interleaved, median_ratio, processor, street_clip
from gpuconv.values import usable_cores

ROUNDS = 3
GPUCONV = Path(sysconfig.get_path("scripts")) / "gpuconv"
Command = Sequence[str | Path]


def emptied(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def timed(command: Command, folder: Path) -> float:
    emptied(folder)
    started = time.perf_counter()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    return time.perf_counter() - started


def peak_megabytes(command: Command, folder: Path) -> float:
    """The sum of each process's own high-water mark, which is no less than the peak of their sum."""
    emptied(folder)
    peaks: dict[str, int] = {}
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # a process has just ended
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in (str(process.pid), *children):
                    peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.02)
    if process.returncode or len(peaks) < 2:
        sys.exit("The command failed, or its decoder was never seen.")
    return sum(sorted(peaks.values())[-2:]) * 1024 / 1e6  # a third is imageio-ffmpeg's brief `ffmpeg -version`


def png_sizes(folder: Path) -> list[int]:
    return [path.stat().st_size for path in folder.glob("*.png")]


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        clip, long_clip, ours, theirs = (Path(scratch, name) for name in ("x3.264", "x30.264", "ours", "theirs"))
        clip.write_bytes(street_clip().read_bytes() * 3)
        long_clip.write_bytes(clip.read_bytes() * 10)

        def gpuconv(input: Path) -> Command:
            return [GPUCONV, "convert", input, ours, "--device", "cpu", "--quiet"]

        ffmpeg: Command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", clip, theirs / "%06d.png"]
        times = interleaved(
            ROUNDS, {"ours": partial(timed, gpuconv(clip), ours), "ffmpeg": partial(timed, ffmpeg, theirs)}
        )
        our_files, their_files = png_sizes(ours), png_sizes(theirs)
        if len(our_files) != len(their_files):
            sys.exit(f"gpuconv wrote {len(our_files)} frames, and FFmpeg {len(their_files)}.")
        short_peak, long_peak = (peak_megabytes(gpuconv(input), ours) for input in (clip, long_clip))

    table = Table(f"{processor()}, {usable_cores()} cores; FFmpeg {imageio_ffmpeg.get_ffmpeg_version()}")
    speed, size = median_ratio(times["ffmpeg"], times["ours"]), sum(our_files) / sum(their_files)
    ours_took, theirs_took = (statistics.median(times[name]) for name in ("ours", "ffmpeg"))
    measured = f"{ours_took:.2f} s; FFmpeg {theirs_took:.1f} s; {speed:.1f} times as fast"
    table.row(f"{len(our_files)} frames of 1080p H.264 to PNG", measured, "5 times", speed >= 5)
    measured = f"{sum(our_files) / 1e6:.0f} MB; {size:.2f} times FFmpeg's"
    table.row("Size of those files", measured, "at most 1.25 times", size <= 1.25)
    table.row("Peak memory, decoder included", f"{short_peak:.0f} MB", "under 400 MB", short_peak < 400)
    growth = long_peak / short_peak - 1
    table.row(
        "The same, for a clip ten times as long", f"{long_peak:.0f} MB; {growth:+.1%}", "within 10%", growth <= 0.1
    )
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
