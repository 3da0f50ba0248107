"""How often `probe` finds the layout of an unlabelled dump, and how long it takes over a large one.

The dumps are packed here, with none of gpuconv's own code. `--develop` takes the pictures that tuning may look at.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gpuconv
from benchmarks.common import GPUCONV, Table, processor
from benchmarks.pictures import DEVELOPMENT, HELD_OUT, pictures

# The channels of each plane, the chroma subsampling, and the bits.
FORMATS = {
    "i420": ("Y U V", (2, 2), 8),
    "yv12": ("Y V U", (2, 2), 8),
    "nv12": ("Y UV", (2, 2), 8),
    "nv21": ("Y VU", (2, 2), 8),
    "i422": ("Y U V", (2, 1), 8),
    "nv16": ("Y UV", (2, 1), 8),
    "i444": ("Y U V", (1, 1), 8),
    "nv24": ("Y UV", (1, 1), 8),
    "yuyv": ("YUYV", (2, 1), 8),
    "uyvy": ("UYVY", (2, 1), 8),
    "yvyu": ("YVYU", (2, 1), 8),
    "i010": ("Y U V", (2, 2), 10),
    "i210": ("Y U V", (2, 1), 10),
    "i410": ("Y U V", (1, 1), 10),
    "p010": ("Y UV", (2, 2), 10),
    "p016": ("Y UV", (2, 2), 16),
    "gray": ("L", (1, 1), 8),
    "gray16": ("L", (1, 1), 16),
    **{name: (name.upper(), (1, 1), 8) for name in ("rgb", "bgr", "rgba", "bgra", "argb", "abgr")},
    "rgb48": ("RGB", (1, 1), 16),
    "rgba64": ("RGBA", (1, 1), 16),
}
# Formats that differ only in the order of their colours are one kind of layout.
KINDS = {"yv12": "i420", "nv21": "nv12", "yvyu": "yuyv", "bgr": "rgb", "bgra": "rgba", "abgr": "argb"}
FILLS = ("zeros", "constant", "edge", "random")
LOOKS = ("plain", "plain", "plain", "letterboxed", "dark", "nearly grey")
USUAL_SIZES = ((176, 144), (320, 240), (640, 360), (640, 480), (854, 480), (1280, 720), (1920, 1080), (720, 1280))
TARGET_RATE, TARGET_SECONDS = 0.95, 5


@dataclass(frozen=True)
class Recipe:
    format: str
    size: tuple[int, int]
    stride_unit: int = 1
    row_unit: int = 1
    fill: str = "zeros"
    last_row_padded: bool = True


def channels(rgb: NDArray[np.floating], format: str) -> dict[str, NDArray[np.integer]]:
    """From RGB of 0 to 255. YUV is BT.601 in limited range."""
    planes, (across, down), bits = FORMATS[format]
    red, green, blue = np.moveaxis(rgb, -1, 0)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    if "Y" not in planes:
        found = {"R": red, "G": green, "B": blue, "A": np.full_like(luma, 255), "L": luma}
        found = {name: found[name] * ((2**bits - 1) / 255) for name in planes}
    else:
        found = {"Y": 16 + luma * (219 / 255)}
        for name, full in (("U", (blue - luma) / 1.772), ("V", (red - luma) / 1.402)):
            full = np.pad(full, ((0, -len(full) % down), (0, -full.shape[1] % across)), "edge")
            mean = sum(full[y::down, x::across] for y in range(down) for x in range(across)) / (across * down)
            found[name] = 128 + mean * (224 / 255)
        found = {name: plane * 2 ** (bits - 8) for name, plane in found.items()}
    dtype, shift = "u1" if bits == 8 else "<u2", 6 * (format == "p010")
    return {name: np.rint(plane).astype(dtype) << shift for name, plane in found.items()}


def pack(frames: list[NDArray[np.floating]], recipe: Recipe, random: np.random.Generator) -> tuple[bytes, int, int]:
    """The dump, its stride and its stored rows."""
    planes, (across, down), _ = FORMATS[recipe.format]
    rows = -(-recipe.size[1] // recipe.row_unit) * recipe.row_unit
    constant = random.choice([0x10, 0x80, 0xCD, 0xFF]) if recipe.fill == "constant" else 0
    pieces = []
    for frame in frames:
        found = channels(frame, recipe.format)
        for number, plane in enumerate(planes.split()):
            pixels = _interleaved(found, plane)
            row_bytes = pixels[0].nbytes
            if number == 0:
                stride = own_stride = -(-row_bytes // recipe.stride_unit) * recipe.stride_unit
            else:
                own_stride = -(-stride // pixels.itemsize // across) * pixels[0, 0].nbytes
            own_rows = -(-rows // down) if number else rows
            columns = -(-own_stride // pixels[0, 0].nbytes)
            stored = np.pad(pixels, ((0, own_rows - len(pixels)), (0, columns - pixels.shape[1]), (0, 0)), "edge")
            if plane.count("Y") == 2:  # the edge is the second luma of the last pair
                stored[:, pixels.shape[1] :, plane.index("Y")] = stored[:, pixels.shape[1] :, plane.rindex("Y")]
            stored = stored.reshape(own_rows, -1).view(np.uint8)[:, :own_stride]
            if recipe.fill != "edge":
                for margin in (stored[len(pixels) :], stored[:, row_bytes:]):
                    margin[:] = random.integers(0, 256, margin.shape) if recipe.fill == "random" else constant
            pieces.append(stored.tobytes())
    data = b"".join(pieces)
    return data if recipe.last_row_padded else data[: len(data) - own_stride + row_bytes], stride, rows


def _interleaved(found: dict[str, NDArray[np.integer]], plane: str) -> NDArray[np.integer]:
    if plane.count("Y") < 2:
        return np.stack([found[name] for name in plane], axis=-1)
    luma = np.pad(found["Y"], ((0, 0), (0, found["Y"].shape[1] % 2)), "edge")
    lumas = iter((luma[:, 0::2], luma[:, 1::2]))
    return np.stack([next(lumas) if name == "Y" else found[name] for name in plane], axis=-1)


def shots(
    picture: NDArray[np.uint8], size: tuple[int, int], count: int, look: str, random: np.random.Generator
) -> list[NDArray[np.floating]]:
    """Frames that pan over a part of the picture, or stand still."""
    (width, height), image = size, Image.fromarray(picture)
    bar = height // 8 * (look == "letterboxed")
    scale = min(image.width / width, image.height / (height - 2 * bar)) * random.uniform(0.75, 0.95)
    part = np.array([width, height - 2 * bar]) * scale
    room = np.array(image.size) - part
    corner, pan = room * random.uniform(0.2, 0.8, 2), np.minimum(room * 0.2 / count, 4 * scale) * random.integers(2)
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
    """Every format in turn. Half have sizes that no list holds, and half are padded."""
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
        data, stride, rows = pack(shots(picture, recipe.size, frames, look, random), recipe, random)
        path.write_bytes(data)
        found = [
            (KINDS.get(one.format, one.format), tuple(one.size), one.stride, one.rows, one.frames)
            for one in gpuconv.probe(path).candidates
        ]
        truth = (KINDS.get(recipe.format, recipe.format), recipe.size, stride, rows, frames)
        right = found[:1] == [truth]
        if misses and not right:
            print(name, look, recipe.fill, truth, found[:1], truth in found, file=sys.stderr)
        padded = recipe.stride_unit > 1
        for group in ("all", f"padded: {recipe.fill}" if padded else "not padded", f"picture: {look}"):
            groups[group].append(right)
        groups["among the candidates"].append(truth in found)
    for group, results in sorted(groups.items()):
        rate = sum(results) / len(results)
        target = (f"{TARGET_RATE:.0%}", rate >= TARGET_RATE) if group == "all" else ()
        table.row(group, f"{rate:.1%} ({sum(results)} of {len(results)})", *target)


def large_dump(table: Table, files: dict[str, tuple[int, ...]], path: Path) -> None:
    random, recipe = np.random.default_rng(0), Recipe("nv12", (1920, 1080), 256, 32)
    data = pack(shots(next(iter(pictures(files).values())), recipe.size, 4, "plain", random), recipe, random)[0]
    with path.open("wb") as file:
        while file.tell() < 10**9:
            file.write(data)
    start = time.perf_counter()
    command = [str(GPUCONV), "probe", str(path), "--json"]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    seconds = time.perf_counter() - start
    right = (found["format"], tuple(found["size"])) == (recipe.format, recipe.size)
    table.row(
        "a 1 GB dump, by the command", f"{seconds:.1f} s", f"{TARGET_SECONDS} s", right and seconds < TARGET_SECONDS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--develop", action="store_true", help="take the development pictures, and list the misses")
    parser.add_argument("--count", type=int, default=20 * len(FORMATS))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    table = Table(f"The first candidate has the size, kind of layout, padding and frames right ({processor()})")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump.bin")
        rates(table, DEVELOPMENT if given.develop else HELD_OUT, given.count, given.seed, path, misses=given.develop)
        if not given.develop:
            large_dump(table, DEVELOPMENT, path)
    sys.exit(table.missed)


if __name__ == "__main__":
    main()
