"""Counts the instructions that the portable and NEON loops execute for each pixel of a 1080p frame.

Run `make test-arm` first, on a machine that is not Arm. This runs that build under QEMU, which logs each block of
instructions when it translates the block, and again whenever it executes the block. Only the blocks of gpuconv's
extension are logged. So the counts leave out Python, the C library, and the checksums that ISA-L computes for PNG.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, NOT_RUN, Table, ffmpeg_binary, street_clip
from gpuconv import _native

ARM_PYTHON = Path(__file__).parents[1] / "build" / "arm" / "python"
TENSOR = {"resize": "224x224", "layout": "chw", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
PNG = "RGB to PNG"
# Each job has an input format and options.
JOBS: dict[str, tuple[str, dict[str, object]]] = {
    "NV12 to RGB": ("nv12", {}),
    "NV12 to a 224x224 tensor": ("nv12", TENSOR),
    PNG: ("rgb", {}),
    "I420 to RGBA, nearest chroma": ("i420", {"format": "rgba", "chroma_filter": "nearest"}),
    "I420 to float RGBA": ("i420", {"format": "rgba", "dtype": "float32"}),
    "I420 to 640x360 RGB": ("i420", {"resize": "640x360"}),
    "YUYV to RGB": ("yuyv", {}),
    "RGB to NV12": ("rgb", {"format": "nv12"}),
    "RGB to BGRA": ("rgb", {"format": "bgra"}),
    "RGB to a float16 `chw` tensor": ("rgb", {"layout": "chw", "dtype": "float16"}),
}
# Each target is half of what GCC 12 made of gpuconv when it had only the portable loops on Arm.
TARGETS = {"NV12 to RGB": 26.2, "NV12 to a 224x224 tensor": 11.2, PNG: 17.6}
ISAS = ("portable", "neon")


def extension_code() -> str:
    """Return the addresses of the extension's code in this process, as QEMU's `-dfilter` takes them."""
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    (span,) = (line[0] for line in lines if line[-1] == _native.__file__ and int(line[2], 16) == 0)
    start, end = (int(address, 16) for address in span.split("-"))
    return f"{start:#x}+{end - start:#x}"


def run_jobs(folder: Path, works: list[str]) -> None:
    """Run each job with each instruction set. This runs under QEMU, and ends each part of QEMU's log with a line."""
    print(extension_code(), flush=True)
    for work in works:
        in_format, options = JOBS[work]
        frame = np.fromfile(folder / in_format, np.uint8)
        for isa in ISAS:
            os.environ["GPUCONV_CPU_ISA"] = isa
            settings = {"in_format": in_format, "in_size": FULL_HD, "device": "cpu", "threads": 1}
            if work == PNG:
                gpuconv.convert(folder / in_format, folder / f"{isa}.png", **settings)
            else:
                gpuconv.Converter(**settings, **options)(frame)
            print("Finished", file=sys.stderr, flush=True)


def count_instructions(log: Iterable[str]) -> list[int]:
    """Return the number of instructions that were executed in each part of the log."""
    lengths, executions, totals, block = Counter[int](), Counter[str](), list[int](), None
    for line in log:
        if line.startswith("Trace"):
            executions[line] += 1
        elif line.startswith("IN:"):
            block = None
        elif line.startswith("0x"):
            if block is None:
                block = int(line.partition(":")[0], 16)
                lengths[block] = 0
            lengths[block] += 1
        elif line.startswith("Finished"):
            totals.append(sum(lengths[int(trace.split("/")[1], 16)] * count for trace, count in executions.items()))
            executions.clear()
        elif line.strip("-\n"):
            print(line, end="", file=sys.stderr)
    return totals


def write_inputs(folder: Path) -> None:
    """Write the first frame of the street clip in each input format."""
    decode = [ffmpeg_binary(), "-v", "error", "-i", street_clip(), "-frames:v", "1", "-vf", "scale=out_range=tv"]
    frame = np.frombuffer(subprocess.check_output([*decode, "-pix_fmt", "yuv420p", "-f", "rawvideo", "-"]), np.uint8)
    for name, _ in JOBS.values():
        gpuconv.Converter(in_format="i420", in_size=FULL_HD, format=name, device="cpu")(frame).tofile(folder / name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="Count only the rows that contain these words.")
    parser.add_argument("--emulated", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    works = [work for work in JOBS if arguments.words in work]
    if arguments.emulated:
        run_jobs(arguments.emulated, works)
        return 0
    if not ARM_PYTHON.exists() or "neon" in _native.instruction_sets():
        print("This needs the build that `make test-arm` makes for QEMU, on a machine that is not Arm.")
        return NOT_RUN

    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        command = [ARM_PYTHON, "-m", __spec__.name, "--emulated", folder]
        # QEMU loads the extension at the same address in every run, so a run with no jobs finds that address.
        addresses = subprocess.check_output([*command, "no job"], text=True).strip()
        logging = os.environ | {"QEMU_LOG": "in_asm,exec,nochain", "QEMU_DFILTER": addresses}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*command, arguments.words], env=logging, text=True, **pipes) as qemu:
            totals = count_instructions(qemu.stderr)
            if qemu.stdout.read().strip() != addresses or qemu.wait():
                sys.exit("The jobs failed under QEMU, or the extension was loaded at another address.")

    table = Table("Instructions for each pixel of a 1080p input, on 64-bit Arm", "Portable | NEON | Ratio")
    for work, portable, neon in zip(works, totals[::2], totals[1::2], strict=True):
        cells = f"{portable / FULL_HD.pixels:.1f} | {neon / FULL_HD.pixels:.1f} | {portable / neon:.2f}"
        target = TARGETS.get(work)
        table.row(work, cells, f"at most {target}" if target else "", not target or neon / FULL_HD.pixels <= target)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
