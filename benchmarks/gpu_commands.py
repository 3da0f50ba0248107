"""Times video to PNG on the CPU, on the GPU and with FFmpeg: python -m benchmarks.gpu_commands"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

import gpuconv
from benchmarks.common import NOT_RUN, Table, ffmpeg_binary, lacks_nvdec, processor, street_clip
from gpuconv.system.host import usable_cores

COPIES, CLIP_FRAMES = 30, 54  # nearly a minute of video, and 5 GB of files
FEW_FRAMES = 12  # This is enough for NVDEC to be used.
ROUNDS = 3
MAX_CPU_TIME_SHARE = 0.25
FASTEST_PNG = ("-compression_level", "1", "-pred", "up")
OURS = {
    "`--device cpu`": ("--device", "cpu"),
    "`--device cuda`": ("--device", "cuda", "--decoder", "software"),
    "`--device cuda --decoder nvdec`": ("--device", "cuda", "--decoder", "nvdec"),
}
FFMPEG = {"FFmpeg at level 1": (), "FFmpeg at level 1, `-hwaccel cuda`": ("-hwaccel", "cuda")}


class FailedError(Exception):
    """A command failed."""


class Run(NamedTuple):
    seconds: float
    processor_seconds: float  # This includes the command's child processes.
    checksums: list[int]  # one for each file that the command wrote
    printed: str


def run(command: Sequence[str | Path], folder: Path) -> Run:
    """Run a command that writes PNG files to its working folder."""
    folder.mkdir()
    before, started = os.times(), time.perf_counter()
    done = subprocess.run(command, check=False, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=folder)
    seconds, after = time.perf_counter() - started, os.times()
    with ThreadPoolExecutor(usable_cores()) as pool:
        checksums = list(pool.map(lambda path: isal_zlib.crc32(path.read_bytes()), sorted(folder.glob("*.png"))))
    shutil.rmtree(folder)
    if done.returncode:
        raise FailedError(f"The command failed with status {done.returncode}: {' '.join(done.stderr.split())[-400:]}")
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(seconds, used, checksums, done.stdout)


def medians(runs: Sequence[Run]) -> tuple[float, float]:
    """Return the median frames per second, and the median milliseconds of CPU time per frame."""
    frames = len(runs[0].checksums)
    seconds, used = (statistics.median(timing[field] for timing in runs) for field in (0, 1))
    return frames / seconds, 1000 * used / frames


def compare(table: Table, clip: Path, folder: Path, rounds: int) -> None:
    def ours(flags: Sequence[str], *extra_flags: str) -> Run:
        return run([sys.executable, "-m", "gpuconv", "convert", clip, ".", *flags, *extra_flags, "--json"], folder)

    def start(flags: Sequence[str]) -> float:
        """Return a command's seconds for a few frames. The first run fills the cache of compiled kernels."""
        return min(ours(flags, "--frames", str(FEW_FRAMES)).seconds for _ in range(2))

    starts = {name: start(flags) for name, flags in OURS.items()}
    results = [{name: ours(flags) for name, flags in OURS.items()} for _ in range(rounds)]
    if len({tuple(timing.checksums) for result in results for timing in result.values()}) > 1:
        sys.exit("The commands wrote different files.")
    cpu_rate, cpu_time = medians([result["`--device cpu`"] for result in results])
    for name in OURS:
        rate, used = medians([result[name] for result in results])
        report = json.loads(results[-1][name].printed)
        stages = ", ".join(f"{stage} {1000 * busy / report['frames']:.2f}" for stage, busy in report["stages"].items())
        measured = f"{rate:.0f} | {used:.1f} ms ({used / cpu_time:.0%}) | {starts[name]:.2f} s | {stages}"
        if "nvdec" not in name:
            table.row(name, measured)
        elif refusals := [note for note in report["notes"] if "NVDEC" in note]:
            table.row(name, f"| | | NOT measured. {refusals[0]}", met=lacks_nvdec(refusals[0]))
        else:
            met = used <= MAX_CPU_TIME_SHARE * cpu_time and rate >= cpu_rate
            table.row(name, measured, f"{MAX_CPU_TIME_SHARE:.0%}, and no slower", met)


def main(copies: int = COPIES, rounds: int = ROUNDS) -> int:
    if not (ffmpeg := ffmpeg_binary()):
        print("The whole commands were NOT run: there is no FFmpeg binary.")
        return NOT_RUN
    title = f"{gpuconv.devices()[0].detail} and {usable_cores()} cores of {processor()}"
    columns = "Frames a second | CPU time per frame | Start-up time | Each stage, in ms per frame"
    table = Table(f"{title}: {copies * CLIP_FRAMES:,} frames of 1080p H.264 to PNG", columns)
    with tempfile.TemporaryDirectory() as scratch:
        clip, folder = Path(scratch, "clip.264"), Path(scratch, "frames")
        clip.write_bytes(street_clip().read_bytes() * copies)
        compare(table, clip, folder, rounds)
        for name, flags in FFMPEG.items():
            try:
                rate, used = medians(
                    [run([ffmpeg, "-v", "error", *flags, "-i", clip, *FASTEST_PNG, "%06d.png"], folder)]
                )
                table.row(name, f"{rate:.0f} | {used:.1f} ms | |")
            except FailedError as error:
                table.row(name, f"| | | {error}")
    return table.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=COPIES, help="Join this many copies of the clip.")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="Run each gpuconv command this many times.")
    sys.exit(main(**vars(parser.parse_args())))
