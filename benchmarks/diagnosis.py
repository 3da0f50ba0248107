"""Measures how often `verify --against` names the faults that were planted in an output, and how long it takes.

It also measures how often a fault that is not in the diagnosis's list gets a false cause.

Usage: python -m benchmarks.diagnosis [--develop] [--cases N] [--pictures N] [--seed N]. With --develop, it uses the
pictures and the faults that the thresholds are tuned on. It then lists each wrong diagnosis.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, processor
from benchmarks.pictures import DEVELOPMENT, HELD_OUT, pictures
from benchmarks.unlisted import judging
from tests.support import faulty
from tests.support.faulty import Array, Faults, YuvLayout

SIZES = ((640, 360), (640, 480), (426, 240), (500, 282), (854, 480), (352, 288), (360, 640))
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# A fault counts as planted only if it changes at least this share of the samples. Some pictures do not show a fault.
MIN_CHANGED_SHARE = 0.001
# These are the faults that any kernel can have, each with its variants.
COMMON_FAULTS = {
    "flipped": ["down", "across"],
    "unwritten": [8, 16, 32],
    "rb-swapped": [True],
    "shifted": [(1, 0), (0, 1), (1, 1), (-1, -1), (0.5, 0.5), (-0.5, 0), (2, 0)],
    "no-clamp": [True],
}
OPENCV_FILTERS = [("opencv", name) for name in (cv2.INTER_LINEAR, cv2.INTER_CUBIC)]
FILTERS = [
    *OPENCV_FILTERS,
    *(("opencv", name) for name in (cv2.INTER_AREA, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST_EXACT)),
    *(("pillow", name) for name in ("bilinear", "lanczos")),
    ("ffmpeg", "bicubic"),
]


class Task(NamedTuple):
    """A conversion in which faults can be planted."""

    name: str
    input: Array
    options: dict[str, Any]
    convert: Callable[[Faults], Array]
    variants: dict[str, list[Any]]  # the variants of each fault that this conversion can have
    fixed_point: Callable[[], Array] | None = None


def _buffer(rng: random.Random, rgb: Array, padded: bool) -> YuvLayout:
    height, width, _ = rgb.shape
    pitch, rows = ((width // 64 + 1) * 64, (height // 16 + 1) * 16) if padded else (width, height)
    format = rng.choice(["i420", "i420", "nv12", "nv12", "p010"])
    return YuvLayout(format, width, height, pitch, rows, rng.choice(["bt601", "bt709"]), rng.random() < 0.25)


def _colour_faults(buffer: YuvLayout, places: list[tuple[int, int]]) -> dict[str, list[Any]]:
    return COMMON_FAULTS | {
        "matrix": [name for name in faulty.LUMA_WEIGHTS if name != buffer.matrix],
        "range": ["other"] + ["twice"] * (not buffer.full_range),
        "coefficients": [(*place, factor) for place in places for factor in (0.8, 1.13, 1.4, -1)],
        "uv-swapped": [True],
        "offset": [True],
        "layout": [True],
        "chroma-sampling": ["repeated", "centred"],
    }


def to_rgb_task(rng: random.Random, rgb: Array) -> Task:
    buffer = _buffer(rng, rgb, padded=rng.random() < 0.3)
    order, floats = rng.choice(["rgb", "bgr", "rgba", "bgra"]), rng.random() < 0.3
    tight = faulty.to_yuv(rgb, buffer, {})
    luma, chroma = np.split(tight, [buffer.width * buffer.height])
    planes = [
        luma.reshape(buffer.height, -1),
        *chroma.reshape(2 if buffer.format == "i420" else 1, buffer.height // 2, -1),
    ]
    frame = np.concatenate(
        [
            np.pad(
                plane,
                [
                    (0, side * stored // whole - side)
                    for side, stored, whole in zip(plane.shape, (buffer.rows, buffer.pitch), rgb.shape, strict=False)
                ],
            ).ravel()
            for plane in planes
        ]
    )
    options = {
        "in_format": buffer.format,
        "in_size": (buffer.width, buffer.height),
        "in_stride": buffer.pitch * frame.itemsize,
        "in_rows": buffer.rows,
        "in_matrix": buffer.matrix,
        "in_range": "full" if buffer.full_range else "limited",
        "format": order,
        "white": 255 if floats else None,
    }
    is_padded = buffer.pitch > buffer.width
    variants = _colour_faults(buffer, [(0, 2), (1, 1), (1, 2), (2, 1)]) | {
        "chroma-rows": [True],
        "chroma-index": ["x", "y"] + ["no pixel stride"] * (buffer.format != "i420"),
        "signed": ["all", "chroma"],
        "stride": (["ignored", "rows ignored"] if is_padded else [("pitch", 32), ("pitch", 256), "rows imagined"])
        + ["output in pixels"],
        "truncation": [True] * (not floats),
        "scale": ["colour"] * floats + ["alpha"] * (len(order) == 4) + ["bits"] * (buffer.format == "p010"),
    }
    plain = order == "rgb" and not (floats or buffer.full_range or buffer.format == "p010")
    fixed = partial(faulty.fixed_point_to_rgb, frame, buffer) if plain else None
    return Task("YUV to RGB", frame, options, partial(faulty.to_rgb, frame, buffer, order, floats), variants, fixed)


def _from_rgb(rgb: Array) -> dict[str, Any]:
    return {"in_format": "rgb", "in_size": rgb.shape[1::-1]}


def to_yuv_task(rng: random.Random, rgb: Array) -> Task:
    buffer = _buffer(rng, rgb, padded=False)
    options = {
        "format": buffer.format,
        "out_matrix": buffer.matrix,
        "out_range": "full" if buffer.full_range else "limited",
    }
    variants = _colour_faults(buffer, [(0, 0), (0, 2), (1, 1), (2, 1), (2, 2)]) | {
        "signed": [True],
        "stride": [("pitch", 4), ("pitch", 64)],
        "truncation": [True],
        "scale": [True] * (buffer.format == "p010"),
    }
    return Task("RGB to YUV", rgb, _from_rgb(rgb) | options, partial(faulty.to_yuv, rgb, buffer), variants)


def resize_task(rng: random.Random, rgb: Array) -> Task:
    height, width, _ = rgb.shape
    size = rng.choice(
        [(224, 224), (width * 2 // 5, height * 2 // 5), (width // 2, height // 2), (width * 4 // 3, height * 4 // 3)]
    )
    options = _from_rgb(rgb) | {"resize": size}
    variants = COMMON_FAULTS | {"filter": FILTERS, "layout": [True]}
    base: Faults = {}
    if rng.random() < 0.25:  # This conversion is meant to match OpenCV.
        base, options["no_antialias"] = {"filter": rng.choice(OPENCV_FILTERS)}, True
        options["filter"] = "bilinear" if base["filter"][1] == cv2.INTER_LINEAR else "bicubic-opencv"
        variants |= {
            "shifted": ["corners"],
            "ratio": ["integer", "x for both"],
            "filter": [choice for choice in OPENCV_FILTERS if choice != base["filter"]],
        }
    if rng.random() < 0.5:
        return Task(
            "resize",
            rgb,
            options,
            lambda faults: faulty.to_thumbnail(rgb, size, {**base, **faults}),
            variants | {"truncation": [True]},
        )
    options |= {"layout": "chw", "mean": tuple(MEAN), "std": tuple(STD)}
    return Task(
        "tensor",
        rgb,
        options,
        lambda faults: faulty.to_tensor(rgb, size, MEAN, STD, {**base, **faults}),
        variants | {"scale": [True], "normalisation": ["reversed", "no deviation"]},
    )


def warp_task(rng: random.Random, rgb: Array) -> Task:
    height, width, _ = rgb.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-30, 30), rng.uniform(0.7, 1.4))
    options = _from_rgb(rgb) | {"warp": matrix.tolist(), "filter": "bilinear"}
    variants = {id: COMMON_FAULTS[id] for id in ("flipped", "unwritten", "rb-swapped")}
    variants |= {"warp": ["not inverted", "transposed"], "truncation": [True]}
    return Task("warp", rgb, options, partial(faulty.warped, rgb, matrix), variants)


@cache
def _pictures(develop: bool) -> list[tuple[str, Array]]:
    return list(pictures(DEVELOPMENT if develop else HELD_OUT).items())


def _picture(rng: random.Random, develop: bool, size: tuple[int, int]) -> tuple[str, Array]:
    """Return a picture's name, and a crop resized to `size`. The crop is as large as fits, or down to half that."""
    name, whole = rng.choice(_pictures(develop))
    scale = min(whole.shape[1] / size[0], whole.shape[0] / size[1])
    scale = rng.choice([scale, max(scale / 2, min(scale, 1))])
    width, height = int(size[0] * scale), int(size[1] * scale)
    left, top = rng.randint(0, whole.shape[1] - width), rng.randint(0, whole.shape[0] - height)
    part = whole[top : top + height, left : left + width]
    return name, cv2.resize(part, size, interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC)


def _changes(first: Array, second: Array) -> bool:
    threshold = 1e-3 * np.abs(second).max() if first.dtype.kind == "f" else 0
    return bool(np.mean(np.abs(first.ravel().astype(np.float32) - second.ravel()) > threshold) >= MIN_CHANGED_SHARE)


def _noisy(rng: random.Random, task: Task) -> tuple[str, Array]:
    correct, generator = task.convert({}), np.random.default_rng(rng.getrandbits(32))
    kind = rng.choice(["correct", "Gaussian", "uniform", "speckles", "JPEG"])
    if kind == "JPEG" and correct.ndim == 3 and correct.shape[2] == 3 and correct.dtype == np.uint8:
        quality = [cv2.IMWRITE_JPEG_QUALITY, rng.choice([85, 95])]
        return kind, cv2.imdecode(cv2.imencode(".jpg", correct, quality)[1], cv2.IMREAD_COLOR)
    if kind in ("correct", "JPEG"):
        return ("fixed point", task.fixed_point()) if task.fixed_point else ("correct", correct)
    step = {"uint8": 1, "uint16": 256}.get(correct.dtype.name, 1 / 255 / 0.225 if task.name == "tensor" else 1)
    if kind == "Gaussian":
        noise = generator.normal(0, rng.choice([0.5, 1, 2, 5]), correct.shape)
    elif kind == "uniform":
        noise = generator.integers(-(amplitude := rng.choice([1, 2, 8])), amplitude + 1, correct.shape)
    else:
        noise = generator.integers(-100, 101, correct.shape) * (generator.random(correct.shape) < 0.002)
    noisy = correct + step * noise
    if correct.dtype.kind == "f":
        return kind, noisy.astype(np.float32)
    unit = 64 if correct.dtype == np.uint16 else 1
    return kind, (np.clip(np.rint(noisy / unit), 0, np.iinfo(correct.dtype).max // unit) * unit).astype(correct.dtype)


def planted(
    develop: bool, seed: str, faults: int, size: tuple[int, int] | None = None
) -> tuple[Task, Faults, Array, str]:
    """Return a random task, the faults planted in it, its output and a label. All faults are equally likely."""
    rng = random.Random(seed)
    ids = sorted(
        {id for make in (to_rgb_task, resize_task) for id in make(rng, np.zeros((2, 2, 3), np.uint8)).variants}
        | {"scale", "normalisation", "ratio", "warp"}
    )
    while True:
        chosen = rng.sample(ids, faults)
        for _ in range(12):
            name, rgb = _picture(rng, develop, size or rng.choice(SIZES))
            task = rng.choice([to_rgb_task, to_rgb_task, to_yuv_task, resize_task, resize_task, warp_task])(rng, rgb)
            if not faults:
                kind, output = _noisy(rng, task)
                return task, {}, output, f"{name}, {kind}"
            if all(task.variants.get(id) for id in chosen):
                variants = {id: rng.choice(task.variants[id]) for id in chosen}
                if "ratio" in variants and "shifted" in variants:  # The test converter cannot do both.
                    break
                output = task.convert(variants)
                if all(
                    _changes(output, task.convert({id: variants[id] for id in variants if id != omitted}))
                    for omitted in variants
                ):
                    return task, variants, output, name


def save_files(task: Task, output: Array, folder: str) -> tuple[Path, Path]:
    input, theirs = Path(folder, "input.raw"), Path(folder, "theirs.raw")
    input.write_bytes(task.input.tobytes())
    theirs.write_bytes(output.tobytes())
    return input, theirs


def run_case(develop: bool, faults: int, seed: str) -> tuple[set[str], set[str], str]:
    task, variants, output, name = planted(develop, seed, faults)
    with tempfile.TemporaryDirectory() as folder:
        input, theirs = save_files(task, output, folder)
        result = gpuconv.verify(input, against=theirs, threads=1, **task.options)
    options = " ".join(str(value) for value in task.options.values())
    return (
        set(variants),
        {cause.id for cause in result.causes},
        f"{seed} {task.name} {variants} {name} {options} [{result.seconds:.1f} s]",
    )


def unlisted_case(set_name: str, number: int, picture: int) -> judging.Outcome:
    _, rgb = _picture(random.Random(f"{set_name}/{number}/{picture}"), set_name == "develop", judging.SIZE)
    return judging.judge(set_name, number, rgb, describes_methods=picture % 2 == 0)


def unlisted_row(table: Table, pool: ProcessPoolExecutor, set_name: str, pictures: int) -> None:
    """Print the rate of false causes for one set of unlisted faults, and list each false cause."""
    faults = len(import_module(f"benchmarks.unlisted.{set_name}").BUGS)
    cases = zip(*product([set_name], range(faults), range(pictures)), strict=True)
    outcomes = [outcome for outcome in pool.map(unlisted_case, *cases) if outcome.kind != "hidden"]
    counts = Counter(outcome.kind for outcome in outcomes)
    rate = counts["false"] / len(outcomes)
    others = ", ".join(f"{kind} {counts[kind]}" for kind in ("explained", "located", "silent"))
    measured = f"{rate:.1%} ({counts['false']} of {len(outcomes)}; {others})"
    table.row(f"A false cause is named for {faults} unlisted faults ({set_name})", measured, "under 2%", rate < 0.02)
    for outcome in outcomes:
        if outcome.kind == "false":
            print(f"  {outcome.description}", file=sys.stderr)


def command_seconds(develop: bool, seed: int) -> tuple[float, float]:
    """Return the median and the longest time of a diagnosis, for 1080p frames that have zero, one or two faults."""
    seconds = []
    for number in range(15):
        task, _, output, _ = planted(develop, f"{seed}/time/{number}", number % 3, FULL_HD)
        with tempfile.TemporaryDirectory() as folder:
            input, theirs = save_files(task, output, folder)
            code = (
                f"import gpuconv; gpuconv.verify({str(input)!r}, against={str(theirs)!r}, **{_plain(task.options)!r})"
            )
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], check=True)
            seconds.append(time.perf_counter() - started)
    return float(np.median(seconds)), max(seconds)


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(value).tolist() if isinstance(value, tuple) else value for name, value in options.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--cases", type=int, default=200, help="Run this many cases for each row of listed faults.")
    parser.add_argument("--pictures", type=int, default=4, help="Run each unlisted fault on this many pictures.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    table = Table(f"verify --against, on {processor()}")
    rows: list[tuple[int, str, str, Callable[[set[str], set[str]], bool], Callable[[float], bool]]] = [
        (1, "One fault is planted, and only that fault is named", "95%", set.__eq__, lambda rate: rate >= 0.95),
        (2, "Two faults are planted, and both are named", "85%", set.issubset, lambda rate: rate >= 0.85),
        (
            0,
            "No cause is named for a file that is correct, or only noisy",
            "over 99%",
            set.__eq__,
            lambda rate: rate > 0.99,
        ),
    ]
    _pictures(arguments.develop)
    with ProcessPoolExecutor() as pool:
        for set_name in (["develop"] if arguments.develop else judging.TRUE_CAUSES) if arguments.pictures else ():
            unlisted_row(table, pool, set_name, arguments.pictures)
        for faults, title, target, is_right, meets in rows if arguments.cases else ():
            seeds = [f"{arguments.seed}/{faults}/{number}" for number in range(arguments.cases)]
            results = list(pool.map(partial(run_case, arguments.develop, faults), seeds))
            misses = [result for result in results if not is_right(*result[:2])]
            rate = 1 - len(misses) / len(results)
            missed = Counter(id for wanted, named, _ in misses for id in wanted - named)
            missed_text = (
                "; missed " + ", ".join(f"{id} {count}" for id, count in missed.most_common()) if missed else ""
            )
            exact = f"; no extra cause in {sum(result[0] == result[1] for result in results)}" * (faults == 2)
            table.row(
                title,
                f"{rate:.1%} ({len(results) - len(misses)} of {len(results)}{exact}{missed_text})",
                target,
                meets(rate),
            )
            for wanted, named, description in results if arguments.develop else ():
                if wanted != named:
                    print(
                        f"  not named {sorted(wanted - named)}, wrongly named {sorted(named - wanted)}: {description}",
                        file=sys.stderr,
                    )
    if arguments.develop:
        return
    median, longest = command_seconds(arguments.develop, arguments.seed)
    table.row(
        "Time to diagnose a 1080p frame, from the start of the process",
        f"median {median:.1f} s, at most {longest:.1f} s",
        "5 s",
        longest <= 5,
    )
    sys.exit(table.missed)


if __name__ == "__main__":
    main()
