"""How often `verify --against` names the faults that were planted, and how long it takes.

python -m benchmarks.diagnosis [--develop] [--cases N] [--seed N]. With --develop it uses the pictures that thresholds
are tuned on, and lists each miss.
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
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, processor
from benchmarks.pictures import DEVELOPMENT, HELD_OUT, pictures
from tests.support import faulty
from tests.support.faulty import Array, Faults, YuvLayout

SIZES = ((640, 360), (640, 480), (426, 240), (500, 282), (854, 480), (352, 288), (360, 640))
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# A slip that changes fewer of the samples than this has not been planted: that picture does not bring it out.
LEAST_CHANGED = 0.001
# What any kernel can get wrong.
COMMON = {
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
    name: str
    input: Array
    options: dict[str, Any]
    convert: Callable[[Faults], Array]
    slips: dict[str, list[Any]]  # the ways in which it can have each fault
    fixed_point: Callable[[], Array] | None = None


def _buffer(rng: random.Random, rgb: Array, padded: bool) -> YuvLayout:
    height, width, _ = rgb.shape
    pitch, rows = ((width // 64 + 1) * 64, (height // 16 + 1) * 16) if padded else (width, height)
    format = rng.choice(["i420", "i420", "nv12", "nv12", "p010"])
    return YuvLayout(format, width, height, pitch, rows, rng.choice(["bt601", "bt709"]), rng.random() < 0.25)


def _colour_slips(buffer: YuvLayout, places: list[tuple[int, int]]) -> dict[str, list[Any]]:
    return COMMON | {
        "matrix": [name for name in faulty.LUMA_WEIGHTS if name != buffer.matrix],
        "range": ["other"] + ["twice"] * (not buffer.full_range),
        "coefficients": [(*place, factor) for place in places for factor in (0.8, 1.13, 1.4, -1)],
        "uv-swapped": [True],
        "layout": [True],
        "chroma-sampling": ["repeated", "centred"],
    }


def towards_rgb(rng: random.Random, rgb: Array) -> Task:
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
    slips = _colour_slips(buffer, [(0, 2), (1, 1), (1, 2), (2, 1)]) | {
        "chroma-rows": [True],
        "stride": ["ignored", "rows ignored"]
        if buffer.pitch > buffer.width
        else [("pitch", 32), ("pitch", 256), "rows imagined"],
        "truncation": [True] * (not floats),
        "scale": ["colour"] * floats + ["alpha"] * (len(order) == 4) + ["bits"] * (buffer.format == "p010"),
    }
    plain = order == "rgb" and not (floats or buffer.full_range or buffer.format == "p010")
    fixed = partial(faulty.fixed_point_to_rgb, frame, buffer) if plain else None
    return Task("YUV to RGB", frame, options, partial(faulty.to_rgb, frame, buffer, order, floats), slips, fixed)


def _from_rgb(rgb: Array) -> dict[str, Any]:
    return {"in_format": "rgb", "in_size": rgb.shape[1::-1]}


def towards_yuv(rng: random.Random, rgb: Array) -> Task:
    buffer = _buffer(rng, rgb, padded=False)
    options = {
        "format": buffer.format,
        "out_matrix": buffer.matrix,
        "out_range": "full" if buffer.full_range else "limited",
    }
    slips = _colour_slips(buffer, [(0, 0), (0, 2), (1, 1), (2, 1), (2, 2)]) | {
        "stride": [("pitch", 4), ("pitch", 64)],
        "truncation": [True],
        "scale": [True] * (buffer.format == "p010"),
    }
    return Task("RGB to YUV", rgb, _from_rgb(rgb) | options, partial(faulty.to_yuv, rgb, buffer), slips)


def resizing(rng: random.Random, rgb: Array) -> Task:
    height, width, _ = rgb.shape
    size = rng.choice(
        [(224, 224), (width * 2 // 5, height * 2 // 5), (width // 2, height // 2), (width * 4 // 3, height * 4 // 3)]
    )
    options = _from_rgb(rgb) | {"resize": size}
    slips = COMMON | {"filter": FILTERS, "layout": [True]}
    base: Faults = {}
    if rng.random() < 0.25:  # it is meant to match OpenCV
        base, options["no_antialias"] = {"filter": rng.choice(OPENCV_FILTERS)}, True
        options["filter"] = "bilinear" if base["filter"][1] == cv2.INTER_LINEAR else "bicubic-opencv"
        slips |= {"shifted": ["corners"], "filter": [one for one in OPENCV_FILTERS if one != base["filter"]]}
    if rng.random() < 0.5:
        return Task(
            "resize",
            rgb,
            options,
            lambda more: faulty.to_thumbnail(rgb, size, {**base, **more}),
            slips | {"truncation": [True]},
        )
    options |= {"layout": "chw", "mean": tuple(MEAN), "std": tuple(STD)}
    return Task(
        "tensor",
        rgb,
        options,
        lambda more: faulty.to_tensor(rgb, size, MEAN, STD, {**base, **more}),
        slips | {"scale": [True]},
    )


@cache
def _pictures(develop: bool) -> list[tuple[str, Array]]:
    return list(pictures(DEVELOPMENT if develop else HELD_OUT).items())


def _picture(rng: random.Random, develop: bool, size: tuple[int, int]) -> tuple[str, Array]:
    """A part of a picture, as large as fits or half of that, brought to the size."""
    name, whole = rng.choice(_pictures(develop))
    scale = min(whole.shape[1] / size[0], whole.shape[0] / size[1])
    scale = rng.choice([scale, max(scale / 2, min(scale, 1))])
    width, height = int(size[0] * scale), int(size[1] * scale)
    left, top = rng.randint(0, whole.shape[1] - width), rng.randint(0, whole.shape[0] - height)
    part = whole[top : top + height, left : left + width]
    return name, cv2.resize(part, size, interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC)


def _changes(one: Array, other: Array) -> bool:
    least = 1e-3 * np.abs(other).max() if one.dtype.kind == "f" else 0
    return bool(np.mean(np.abs(one.ravel().astype(np.float32) - other.ravel()) > least) >= LEAST_CHANGED)


def _noisy(rng: random.Random, task: Task) -> tuple[str, Array]:
    right, generator = task.convert({}), np.random.default_rng(rng.getrandbits(32))
    kind = rng.choice(["correct", "Gaussian", "uniform", "speckles", "JPEG"])
    if kind == "JPEG" and right.ndim == 3 and right.shape[2] == 3 and right.dtype == np.uint8:
        quality = [cv2.IMWRITE_JPEG_QUALITY, rng.choice([85, 95])]
        return kind, cv2.imdecode(cv2.imencode(".jpg", right, quality)[1], cv2.IMREAD_COLOR)
    if kind in ("correct", "JPEG"):
        return ("fixed point", task.fixed_point()) if task.fixed_point else ("correct", right)
    step = {"uint8": 1, "uint16": 256}.get(right.dtype.name, 1 / 255 / 0.225 if task.name == "tensor" else 1)
    if kind == "Gaussian":
        noise = generator.normal(0, rng.choice([0.5, 1, 2, 5]), right.shape)
    elif kind == "uniform":
        noise = generator.integers(-(most := rng.choice([1, 2, 8])), most + 1, right.shape)
    else:
        noise = generator.integers(-100, 101, right.shape) * (generator.random(right.shape) < 0.002)
    noisy = right + step * noise
    if right.dtype.kind == "f":
        return kind, noisy.astype(np.float32)
    unit = 64 if right.dtype == np.uint16 else 1
    return kind, (np.clip(np.rint(noisy / unit), 0, np.iinfo(right.dtype).max // unit) * unit).astype(right.dtype)


def planted(
    develop: bool, seed: str, faults: int, size: tuple[int, int] | None = None
) -> tuple[Task, Faults, Array, str]:
    """Each fault is as likely as any other."""
    rng = random.Random(seed)
    ids = sorted(
        {id for make in (towards_rgb, resizing) for id in make(rng, np.zeros((2, 2, 3), np.uint8)).slips} | {"scale"}
    )
    while True:
        chosen = rng.sample(ids, faults)
        for _ in range(12):
            name, rgb = _picture(rng, develop, size or rng.choice(SIZES))
            task = rng.choice([towards_rgb, towards_rgb, towards_yuv, resizing])(rng, rgb)
            if not faults:
                kind, made = _noisy(rng, task)
                return task, {}, made, f"{name}, {kind}"
            if all(task.slips.get(id) for id in chosen):
                slips = {id: rng.choice(task.slips[id]) for id in chosen}
                made = task.convert(slips)
                if all(_changes(made, task.convert({id: slips[id] for id in slips if id != left})) for left in slips):
                    return task, slips, made, name


def saved(task: Task, made: Array, folder: str) -> tuple[Path, Path]:
    input, theirs = Path(folder, "input.raw"), Path(folder, "theirs.raw")
    input.write_bytes(task.input.tobytes())
    theirs.write_bytes(made.tobytes())
    return input, theirs


def trial(develop: bool, faults: int, seed: str) -> tuple[set[str], set[str], str]:
    task, slips, made, name = planted(develop, seed, faults)
    with tempfile.TemporaryDirectory() as folder:
        input, theirs = saved(task, made, folder)
        result = gpuconv.verify(input, against=theirs, threads=1, **task.options)
    options = " ".join(str(value) for value in task.options.values())
    return (
        set(slips),
        {cause.id for cause in result.causes},
        f"{seed} {task.name} {slips} {name} {options} [{result.seconds:.1f} s]",
    )


def slowest_command(develop: bool, seed: int) -> tuple[float, float]:
    """The median and the most, over frames with no fault, one and two."""
    seconds = []
    for number in range(15):
        task, _, made, _ = planted(develop, f"{seed}/time/{number}", number % 3, FULL_HD)
        with tempfile.TemporaryDirectory() as folder:
            input, theirs = saved(task, made, folder)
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
    parser.add_argument("--cases", type=int, default=400, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    table = Table(f"verify --against, on {processor()}")
    rows: list[tuple[int, str, str, Callable[[set[str], set[str]], bool], Callable[[float], bool]]] = [
        (1, "One planted fault named, and nothing else", "95%", set.__eq__, lambda rate: rate >= 0.95),
        (2, "Two at once, both named", "85%", set.issubset, lambda rate: rate >= 0.85),
        (0, "No cause named for a correct or merely noisy file", "over 99%", set.__eq__, lambda rate: rate > 0.99),
    ]
    _pictures(arguments.develop)
    with ProcessPoolExecutor() as pool:
        for faults, title, target, is_right, meets in rows:
            seeds = [f"{arguments.seed}/{faults}/{number}" for number in range(arguments.cases)]
            trials = list(pool.map(partial(trial, arguments.develop, faults), seeds))
            misses = [one for one in trials if not is_right(*one[:2])]
            rate = 1 - len(misses) / len(trials)
            missed = Counter(id for wanted, named, _ in misses for id in wanted - named)
            which = "; missed " + ", ".join(f"{id} {count}" for id, count in missed.most_common()) if missed else ""
            exact = f"; nothing else in {sum(one[0] == one[1] for one in trials)}" * (faults == 2)
            table.row(
                title, f"{rate:.1%} ({len(trials) - len(misses)} of {len(trials)}{exact}{which})", target, meets(rate)
            )
            for wanted, named, about in trials if arguments.develop else ():
                if wanted != named:
                    print(f"  lacks {sorted(wanted - named)}, adds {sorted(named - wanted)}: {about}", file=sys.stderr)
    if arguments.develop:
        return
    median, most = slowest_command(arguments.develop, arguments.seed)
    table.row(
        "A 1080p frame diagnosed, from process start", f"{median:.1f} s, and {most:.1f} s at most", "5 s", most <= 5
    )
    sys.exit(table.missed)


if __name__ == "__main__":
    main()
