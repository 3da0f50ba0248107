"""Measures how often `probe` finds the layout of an unlabelled dump, and how long it takes for a large dump.

The dumps are packed without any of gpuconv's own code. `--develop` uses the pictures that the thresholds are tuned on.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gpuconv
from benchmarks.common import GPUCONV, Table, processor
from benchmarks.pictures import DEVELOPMENT, HELD_OUT, pictures
from tests.support.dumps import FILLS, FORMATS, KINDS, Recipe, pack

LOOKS = ("plain", "plain", "plain", "letterboxed", "dark", "nearly grey")
USUAL_SIZES = ((176, 144), (320, 240), (640, 360), (640, 480), (854, 480), (1280, 720), (1920, 1080), (720, 1280))
TARGET_RATE, TARGET_SECONDS = 0.95, 5


def make_frames(
    picture: NDArray[np.uint8], size: tuple[int, int], count: int, look: str, random: np.random.Generator
) -> list[NDArray[np.floating]]:
    """Return `count` frames that show a part of the picture. They either pan across it or stand still."""
    (width, height), image = size, Image.fromarray(picture)
    bar = height // 8 * (look == "letterboxed")
    scale = min(image.width / width, image.height / (height - 2 * bar)) * random.uniform(0.75, 0.95)
    part = np.array([width, height - 2 * bar]) * scale
    slack = np.array(image.size) - part
    corner, pan = slack * random.uniform(0.2, 0.8, 2), np.minimum(slack * 0.2 / count, 4 * scale) * random.integers(2)
    frames = []
    for index in range(count):
        box = (*(corner + index * pan), *(corner + index * pan + part))
        rgb = np.asarray(image.resize((width, height - 2 * bar), Image.Resampling.BICUBIC, box), np.float32)
        if look == "dark":
            rgb = rgb * 0.15
        elif look == "nearly grey":
            rgb = 0.05 * rgb + 0.95 * rgb.mean(axis=-1, keepdims=True)
        frames.append(np.pad(rgb, ((bar, bar), (0, 0), (0, 0))))
    return frames


def recipes(count: int, random: np.random.Generator) -> Iterator[Recipe]:
    """Yield recipes that cycle through the formats. Half of them have random sizes, and half of them are padded."""
    for number in range(count):
        format = list(FORMATS)[number % len(FORMATS)]
        size = USUAL_SIZES[random.integers(len(USUAL_SIZES))]
        if random.integers(2):
            width = int(np.exp(random.uniform(np.log(48), np.log(1400))))
            unit = random.choice([1, 2, 2])
            size = (int(width // unit * unit), int(width * random.uniform(0.45, 1.5) // unit * unit))
        if random.integers(2):
            yield Recipe(format, size)
        else:
            units = int(random.choice([16, 64, 128, 256])), int(random.choice([1, 16, 32, 64]))
            yield Recipe(format, size, *units, str(random.choice(FILLS)), bool(random.integers(5)))


def rates(table: Table, files: dict[str, tuple[int, ...]], count: int, seed: int, path: Path, *, misses: bool) -> None:
    random, sources = np.random.default_rng(seed), list(pictures(files).items())
    groups: dict[str, list[bool]] = defaultdict(list)
    for recipe in recipes(count, random):
        name, picture = sources[random.integers(len(sources))]
        look, frames = str(random.choice(LOOKS)), int(random.choice([1, 1, 1, 2, 3, 4, 6]))
        data, stride, rows = pack(make_frames(picture, recipe.size, frames, look, random), recipe, random)
        path.write_bytes(data)
        candidates = [
            (
                KINDS.get(candidate.format, candidate.format),
                tuple(candidate.size),
                candidate.stride,
                candidate.rows,
                candidate.frames,
            )
            for candidate in gpuconv.probe(path).candidates
        ]
        truth = (KINDS.get(recipe.format, recipe.format), recipe.size, stride, rows, frames)
        right = candidates[:1] == [truth]
        if misses and not right:
            print(name, look, recipe.fill, truth, candidates[:1], truth in candidates, file=sys.stderr)
        padded = recipe.stride_unit > 1
        for group in ("all", f"padded: {recipe.fill}" if padded else "not padded", f"picture: {look}"):
            groups[group].append(right)
        groups["among the candidates"].append(truth in candidates)
    for group, results in sorted(groups.items()):
        rate = sum(results) / len(results)
        target = (f"{TARGET_RATE:.0%}", rate >= TARGET_RATE) if group == "all" else ()
        table.row(group, f"{rate:.1%} ({sum(results)} of {len(results)})", *target)


def large_dump(table: Table, files: dict[str, tuple[int, ...]], path: Path) -> None:
    random, recipe = np.random.default_rng(0), Recipe("nv12", (1920, 1080), 256, 32)
    data = pack(make_frames(next(iter(pictures(files).values())), recipe.size, 4, "plain", random), recipe, random)[0]
    with path.open("wb") as file:
        while file.tell() < 10**9:
            file.write(data)
    start = time.perf_counter()
    command = [str(GPUCONV), "probe", str(path), "--json"]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    seconds = time.perf_counter() - start
    right = (report["format"], tuple(report["size"])) == (recipe.format, recipe.size)
    table.row(
        "the whole command on a 1 GB dump",
        f"{seconds:.1f} s",
        f"{TARGET_SECONDS} s",
        right and seconds < TARGET_SECONDS,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--develop", action="store_true", help="Use the development pictures, and list the wrong results."
    )
    parser.add_argument("--count", type=int, default=20 * len(FORMATS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    table = Table(
        f"How often the first candidate has the right size, kind of layout, padding and frame count ({processor()})"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump.bin")
        rates(
            table,
            DEVELOPMENT if arguments.develop else HELD_OUT,
            arguments.count,
            arguments.seed,
            path,
            misses=arguments.develop,
        )
        if not arguments.develop:
            large_dump(table, DEVELOPMENT, path)
    sys.exit(table.missed)


if __name__ == "__main__":
    main()
