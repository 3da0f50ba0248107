"""Measures how often `probe` finds the layout of a dump, how far its confidence can be trusted, and how long it takes.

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
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gpuconv
from benchmarks.common import GPUCONV, Table, processor
from benchmarks.pictures import DEVELOPMENT, HELD_OUT, pictures
from tests.support.dumps import CAPTURE_FORMATS, FILLS, FORMATS, KINDS, Recipe, pack, sensor_view
from tests.support.foreign_dumps import FOREIGN

LOOKS = ("plain", "plain", "plain", "letterboxed", "dark", "nearly grey")
USUAL_SIZES = ((176, 144), (320, 240), (640, 360), (640, 480), (854, 480), (1280, 720), (1920, 1080), (720, 1280))
TARGET_SECONDS = 5
UNKNOWN = "unknown layouts"
GROUPS = {
    "common formats": list(FORMATS),
    "packed formats": [name for name in CAPTURE_FORMATS if not name.startswith("bayer")],
    "Bayer": [name for name in CAPTURE_FORMATS if name.startswith("bayer")],
    "a pitch for each plane": ["i420", "yv12", "i422", "i010"],
    "bytes after the last plane": ["nv12", "i420", "nv21", "yuyv", "p010", "rgb", "nv16", "bgrx", "gray", "i422"],
    UNKNOWN: list(FOREIGN),
}
COUNTS = dict(zip(GROUPS, (520, 72, 84, 40, 60, 138), strict=True))
RIGHT_IF_CONFIDENT, FALSE_CONFIDENCE = "known layouts: right, if confident", f"{UNKNOWN}: confident"

Pictures: TypeAlias = dict[str, NDArray[np.uint8]]


class Case(NamedTuple):
    """One dump. `truth` has its kind of format, size, stride, rows and frames, if `probe` knows its layout."""

    data: bytes
    recipe: Recipe
    truth: tuple[str, tuple[int, int], int, int, int] | None
    picture: str
    look: str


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


def random_size(random: np.random.Generator) -> tuple[int, int]:
    """Return a usual size half of the time, and otherwise any size."""
    size = USUAL_SIZES[random.integers(len(USUAL_SIZES))]
    if random.integers(2):
        width = int(np.exp(random.uniform(np.log(48), np.log(1400))))
        unit = random.choice([1, 2, 2])
        size = (int(width // unit * unit), int(width * random.uniform(0.45, 1.5) // unit * unit))
    return size


def random_recipe(group: str, number: int, random: np.random.Generator) -> Recipe:
    """Return a recipe that has the group's next format. Half of the recipes are padded."""
    format, size = GROUPS[group][number % len(GROUPS[group])], random_size(random)
    if group != "common formats":
        size = (size[0] // 2 * 2, size[1] // 2 * 2)
    recipe = Recipe(format, size)
    if not random.integers(2):
        units = int(random.choice([16, 64, 128, 256])), int(random.choice([1, 16, 32, 64]))
        recipe = Recipe(format, size, *units, str(random.choice(FILLS)), bool(random.integers(5)))
    if group == "a pitch for each plane":
        unit, row_bytes = int(random.choice([32, 64, 256])), size[0] * (1 + (FORMATS[format][2] > 8))
        while -(-row_bytes // unit) % 2 == 0:  # otherwise the chroma's pitch is simply half of the luma's
            unit *= 2
        recipe = replace(recipe, stride_unit=unit, own_pitches=True)
    if group == "bytes after the last plane":
        count = 4 * int(np.exp(random.uniform(np.log(4), np.log(size[0] * size[1] / 32))))
        recipe = replace(recipe, trailing_bytes=count, fill=str(random.choice(FILLS)), last_row_padded=True)
    return recipe


def make_dumps(group: str, sources: Pictures, count: int, seed: int, max_width: int = 10**6) -> Iterator[Case]:
    """Yield the dumps of one group. Those that would be wider than `max_width` are left out."""
    random, named = np.random.default_rng(seed + 1000 * list(GROUPS).index(group)), list(sources.items())
    for number in range(count):
        recipe = random_recipe(group, number, random)
        name, picture = named[random.integers(len(named))]
        look, count = str(random.choice(LOOKS)), int(random.choice([1, 1, 1, 2, 3, 4, 6]))
        if recipe.size[0] > max_width:
            continue
        frames = make_frames(picture, recipe.size, count, look, random)
        if group == UNKNOWN:
            yield Case(b"".join(map(FOREIGN[recipe.format], frames)), recipe, None, name, look)
            continue
        if group == "Bayer" and random.integers(3):
            frames = [sensor_view(frame, random) for frame in frames]
        data, stride, rows = pack(frames, recipe, random)
        yield Case(
            data, recipe, (KINDS.get(recipe.format, recipe.format), recipe.size, stride, rows, count), name, look
        )


def is_right(candidate: gpuconv.Candidate, case: Case) -> bool:
    """Return whether the candidate reads every sample from its true place, apart from what content cannot show."""
    if not case.truth:
        return False
    kind, size, stride, rows, frames = case.truth
    if case.recipe.trailing_bytes and " " not in (FORMATS | CAPTURE_FORMATS)[case.recipe.format][0]:
        rows = candidate.rows  # After a single plane, rows of padding and other bytes are the same thing.
    found = KINDS.get(candidate.format, candidate.format), tuple(candidate.size), candidate.stride, candidate.rows
    pitches = [int(pitch) for pitch in str(candidate.options.get("in_stride", 0)).split(",")[1:]]
    unit = case.recipe.stride_unit
    true_pitches = [-(-stride // 2 // unit) * unit] * 2 if case.recipe.own_pitches else []
    return (*found, candidate.frames, pitches) == (kind, size, stride, rows, frames, true_pitches)


def outcomes(group: str, case: Case, candidates: list[gpuconv.Candidate]) -> dict[str, bool]:
    """Return what one dump adds to each row of the table."""
    right, confident = bool(candidates) and is_right(candidates[0], case), bool(candidates) and candidates[0].confident
    if group == UNKNOWN:
        return {FALSE_CONFIDENCE: confident}
    rows = {f"{group}: right": right, f"{group}: confident": confident}
    rows[f"{group}: among the candidates"] = any(is_right(candidate, case) for candidate in candidates)
    if group == "common formats":
        padding = f"padded with {case.recipe.fill}" if case.recipe.stride_unit > 1 else "not padded"
        rows |= {f"{group}: right, {padding}": right, f"{group}: right, {case.look}": right}
    return rows | ({RIGHT_IF_CONFIDENT: right} if confident else {})


def rates(table: Table, sources: Pictures, arguments: argparse.Namespace, path: Path) -> None:
    results: dict[str, list[bool]] = defaultdict(list)
    for group, count in COUNTS.items():
        for case in make_dumps(group, sources, round(count * arguments.scale), arguments.seed, arguments.max_width):
            path.write_bytes(case.data)
            candidates = gpuconv.probe(path).candidates
            for row, outcome in outcomes(group, case, candidates).items():
                results[row].append(outcome)
            if arguments.develop and candidates and not is_right(first := candidates[0], case):
                print(*case[1:], first.summary, "CONFIDENT" if first.confident else "", file=sys.stderr)
    for row, values in sorted(results.items()):
        rate = sum(values) / len(values)
        targets = {
            "common formats: right": ("95%", rate >= 0.95),
            RIGHT_IF_CONFIDENT: ("99%", rate >= 0.99),
            FALSE_CONFIDENCE: ("under 5%", rate < 0.05),
        }
        table.row(row, f"{rate:.1%} ({sum(values)} of {len(values)})", *targets.get(row, ()))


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
    parser.add_argument("--scale", type=float, default=1, help="Multiply the number of dumps by this.")
    parser.add_argument("--max-width", type=int, default=10**6, help="Leave out wider pictures, to save time.")
    parser.add_argument("--seed", type=int, default=3)
    arguments = parser.parse_args()
    table = Table(f"How often the first candidate of probe is right, and how often it is confident ({processor()})")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump.bin")
        rates(table, pictures(DEVELOPMENT if arguments.develop else HELD_OUT), arguments, path)
        if not arguments.develop:
            large_dump(table, DEVELOPMENT, path)
    sys.exit(table.missed)


if __name__ == "__main__":
    main()
