"""Compares `gpuconv batch` with FFmpeg under xargs and with a Pillow process pool, and times it on very many inputs."""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image

from benchmarks.common import GPUCONV, Table, interleaved, processor, street_clip
from benchmarks.pictures import DEVELOPMENT, HELD_OUT, pictures
from gpuconv.system.host import usable_cores

POOL = """
import sys
from multiprocessing import Pool
from pathlib import Path
from PIL import Image

def shrink(path):
    with Image.open(path) as image:
        scale = 256 / max(image.size)
        small = image.resize([round(side * scale) for side in image.size], Image.Resampling.BICUBIC)
        small.save(Path(sys.argv[2], path.name), quality=95, subsampling=0)

if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    with Pool(int(sys.argv[3])) as pool:
        pool.map(shrink, sorted(Path(sys.argv[1]).iterdir()))
"""
# Each set of photos has a longer side in pixels, a number of different sizes, and a number of photos.
PHOTOS = ((1920, 2, 1000), (1024, 200, 1000), (500, 200, 1500))


class Run(NamedTuple):
    seconds: float
    megabytes: float
    printed: bytes


def run(*command: object, fresh: Path | None = None) -> Run:
    """Run and measure a command. If `fresh` is given, remove that folder first."""
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This command failed: {command}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1000, printed)


def batch(inputs: Path, out: Path, template: str, *flags: str, fresh: bool = True, program: Path = GPUCONV) -> Run:
    command = (program, "batch", inputs, "--output", out / template, "--device", "cpu", "--quiet", "--json", *flags)
    return run(*command, fresh=out if fresh else None)


def clips(table: Table, folder: Path, rounds: int) -> None:
    ffmpeg, inputs, out = imageio_ffmpeg.get_ffmpeg_exe(), folder / "clips", folder / "out"
    inputs.mkdir()
    run(ffmpeg, "-v", "error", "-r", 25, "-i", street_clip(), "-frames", 50, "-s", "1280x720", inputs / "0.mp4")
    for number in range(1, 40):
        shutil.copy(inputs / "0.mp4", inputs / f"{number}.mp4")
    convert_clip = 'mkdir -p "$2/$3" && "$0" -nostdin -v error -i "$1/$3" "$2/$3/%06d.png"'
    script = f'ls "$1" | xargs -P {usable_cores()} -n 1 sh -c \'{convert_clip}\' "$0" "$1" "$2"'
    contenders = {
        "ours": lambda: batch(inputs, out, "{name}/").seconds,
        "theirs": lambda: run("sh", "-c", script, ffmpeg, inputs, out, fresh=out).seconds,
    }
    seconds = interleaved(rounds, contenders, warm_up=False)
    table.compare("40 two-second 720p clips to PNG", seconds["ours"], seconds["theirs"], "FFmpeg", 4)


def photos(table: Table, folder: Path, rounds: int, baseline: Path | None = None) -> None:
    sources = [Image.fromarray(rgb) for rgb in pictures(DEVELOPMENT | HELD_OUT).values() if min(rgb.shape[:2]) >= 720]
    flags = ("--resize", "256x256", "--fit", "inside")
    for side, size_count, count in PHOTOS:
        inputs = folder / f"photos{side}"
        inputs.mkdir()
        for number in range(count):
            variant = number % size_count
            size = (side, side * 3 // 4 - variant // 2)[:: -1 if variant % 2 else 1]
            if number < 200:
                sources[number % len(sources)].resize(size).save(inputs / f"{number}.jpg", quality=90)
            else:
                shutil.copy(inputs / f"{number % 200}.jpg", inputs / f"{number}.jpg")
        # Each run has a new folder. After many files have been removed, some file systems create files slowly.
        folders = (folder / f"{side}-{number}" for number in itertools.count())
        runs = {
            "ours": lambda out, i=inputs: batch(i, out, "{name}.jpg", *flags),
            "theirs": lambda out, i=inputs: run(sys.executable, "-c", POOL, i, out, usable_cores()),
        }
        if baseline:
            runs["baseline"] = lambda out, i=inputs: batch(i, out, "{name}.jpg", *flags, program=baseline)
        contenders = {name: lambda start=start, new=folders: start(next(new)).seconds for name, start in runs.items()}
        seconds = interleaved(rounds, contenders)
        our_picture, their_picture = (np.asarray(Image.open(folder / f"{side}-{n}/0.jpg"), float) for n in (0, 1))
        assert np.abs(our_picture - their_picture).mean() < 1.5, "gpuconv and Pillow made different pictures."
        work = f"{count:,} JPEG photos of {side} pixels, in {size_count} sizes, to 256-pixel JPEGs"
        table.compare(work, seconds["ours"], seconds["theirs"], "Pillow", 1)
        if baseline:
            table.compare(work, seconds["ours"], seconds["baseline"], "the baseline")


def many(table: Table, folder: Path, rounds: int) -> None:
    Image.new("RGB", (8, 8), "teal").save(folder / "tiny.png")
    tiny, inputs, out, seconds_per_input = (folder / "tiny.png").read_bytes(), folder / "many", folder / "out", []
    inputs.mkdir()
    for count in (10_000, 100_000):
        for number in range(count):
            (inputs / f"{number}.png").write_bytes(tiny)
        first, again = batch(inputs, out, "{name}.png"), batch(inputs, out, "{name}.png", fresh=False)
        assert json.loads(first.printed)["converted"] == json.loads(again.printed)["skipped"] == count
        seconds_per_input.append(first.seconds / count)
        measured = f"{first.seconds:.1f} s; {1000 * seconds_per_input[-1]:.2f} ms per input; {first.megabytes:.0f} MB"
        table.row(
            f"{count:,} tiny PNGs",
            measured,
            "time in proportion; under 500 MB",
            first.megabytes < 500 and seconds_per_input[-1] < 1.3 * seconds_per_input[0],
        )
        rate = count / again.seconds
        table.row(
            "A second run, which skips every input",
            f"{again.seconds:.2f} s; {rate:,.0f} inputs a second",
            "5,000",
            rate >= 5000,
        )


def main() -> None:
    parts = {part.__name__: part for part in (clips, photos, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="Run only this part of the benchmark.")
    parser.add_argument("--rounds", type=int, default=3, help="Run each compared command this many times.")
    parser.add_argument("--baseline", type=Path, help="Also time this `gpuconv` program on the photos.")
    arguments = parser.parse_args()
    parts["photos"] = partial(photos, baseline=arguments.baseline)
    table = Table(f"Batches, on {usable_cores()} cores of {processor()}")
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](table, Path(folder), arguments.rounds)
    sys.exit(table.missed)


if __name__ == "__main__":
    main()
