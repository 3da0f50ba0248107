"""Counts the instructions and registers of the most used CUDA kernels: python -m benchmarks.sass

It reads the machine code that NVRTC generates, so it needs no GPU.
"""

import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import files
from types import SimpleNamespace
from typing import Any

import numpy as np
from cupy.cuda import nvrtc

from gpuconv.backends.binding import INPUT, RESULT, Buffers, Place, Storage, group_buffers
from gpuconv.backends.cpu import convert_still
from gpuconv.backends.cuda import png, source
from gpuconv.backends.cuda.chroma_downsampling import join_yuv420_passes
from gpuconv.backends.cuda.launches import CudaPass, Launch
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.arrays import blend_linear_plan, resize_plan
from gpuconv.planning.passes import Pass, Plan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.planning.spec import build_spec
from gpuconv.system.host import usable_cores

ARCHITECTURE = "sm_90"
SIZE = Size(1920, 1080)

Job = tuple[Plan, Buffers]


def converting(in_format: str, size: Size = SIZE, **keywords: object) -> Job:
    options = Options.parse({"in_format": in_format, "in_size": size, **keywords})
    assert options.in_format
    plan = build_plan(build_spec(raw_frame_format(options.in_format, size, options), options, {}))
    return plan, group_buffers(plan.spec)


def on_arrays(plan: Plan) -> Job:
    """Return the job of an array function, with every operand packed in aligned rows."""
    (pass_,), places = plan.passes, dict[str, tuple[Place, ...]]()
    for operand in pass_.operands:
        for (name, _), slot in zip(operand.parts, operand.layout.channels, strict=True):
            places[name] = (*places.get(name, ()), Place(RESULT, slot.offset, slot.step, 2**20))
    return plan, tuple(places.items())


def hot_jobs() -> dict[str, Job]:
    tensor = {"resize": "224x224", "layout": "chw", "mean": 0.45, "std": 0.225}
    return {
        "I420 to RGBA": converting("i420", format="rgba"),
        "NV12 to RGBA": converting("nv12", format="rgba"),
        "NV12 to RGB": converting("nv12"),
        "NV12 to RGB, rotated": converting("nv12", rotate=90),
        "NV12 to RGB, mirrored": converting("nv12", flip="h"),
        "PQ P010 to RGB, tone-mapped and rotated": converting("p010", in_transfer="pq", rotate=90),
        "854x480 I420 to RGB": converting("i420", Size(854, 480)),
        "1366x768 NV12 to RGB": converting("nv12", Size(1366, 768)),
        "RGB to I420": converting("rgb", format="i420"),
        "1366x768 RGB to I420": converting("rgb", Size(1366, 768), format="i420"),
        "RGBA to NV12": converting("rgba", format="nv12"),
        "`blend_linear`, RGB": on_arrays(blend_linear_plan("uint8", SIZE, 3)),
        "NV12 to a 224x224 tensor": converting("nv12", **tensor),
        "NV12 to RGB, half size and rotated": converting("nv12", resize="50%", rotate=90),
        "RGB, half size, bicubic": converting("rgb", resize="50%"),
        "`resize`, 57 float channels": on_arrays(
            resize_plan("float32", Size(82, 46), Size(656, 368), "bicubic", False, 57)
        ),
        "RGB, affine warp, bilinear": converting("rgb", warp="1,0.2,0,-0.2,1,0", filter="bilinear"),
    }


def launch_of(plan: Plan, buffers: Buffers) -> tuple[Pass, Launch]:
    """Return a job's only pass, and the launch that the backend chooses for it, with a name in place of the kernel."""
    (pass_,) = passes = join_yuv420_passes(plan.passes)
    fake_gpu: Any = SimpleNamespace(copy_of=lambda tables: SimpleNamespace(ptr=0))
    names = {name: name for name in source.KERNELS[pass_.sampling.sampler]}
    (places,) = Storage(replace(plan, passes=passes), convert_still).locate(buffers)
    (launch,) = CudaPass(fake_gpu, names, pass_, True).launches(places, np.zeros(INPUT + 1, np.int64), 1, 0, None)
    return pass_, launch


def compiled(text: str, kernel: str) -> tuple[str, str]:
    """Return a kernel's listing, and the assembler's log for that kernel."""
    program = nvrtc.createProgram(text, "pass.cu", [], [])
    nvrtc.compileProgram(program, [*source.NVRTC_OPTIONS, *source.ADDED_BY_CUPY, f"-arch={ARCHITECTURE}", "-Xptxas=-v"])
    disassembler = next(file for file in files("nvidia-cuda-nvdisasm") or () if file.name == "nvdisasm").locate()
    with tempfile.NamedTemporaryFile() as cubin:
        cubin.write(nvrtc.getCUBIN(program) + b"\0")  # CuPy drops the last byte, as if it ended a string.
        cubin.flush()
        listing = subprocess.run([disassembler, "-c", cubin.name], capture_output=True, text=True, check=True).stdout
    listing = listing.partition(f"\n.text.{kernel}:")[2].partition("\n.text.")[0]
    return listing, nvrtc.getProgramLog(program).partition(f"Function properties for {kernel}\n")[2]


def opcodes_of(listing: str) -> list[str]:
    opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\d\s+)?([A-Z][\w.]*)", listing)
    return [opcode for opcode in opcodes if opcode != "NOP"]


def float64_per_pixel(listing: str) -> float:
    """Count the float64 instructions per pixel.

    Only the warp sampler has any. An instruction outside its loops is shared by several pixels.
    """
    loops = [
        (start, branch.start())
        for branch in re.finditer(r"BRA\S* (?:!?U?P\d, )?`\((\S+)\)", listing)
        if 0 <= (start := listing.find(f"\n{branch[1]}:")) < branch.start()
    ]
    matches = re.finditer(r"\s(?:D(?:ADD|MUL|FMA|SETP|MNMX)\b|[A-Z0-9]+[\w.]*\.(?:F64|RCP64H)\b)", listing)
    return sum(
        1 if any(start < match.start() < end for start, end in loops) else 1 / source.WARP_PIXELS for match in matches
    )


def widest(opcodes: list[str], name: str) -> int:
    """Return the size in bytes of the widest memory access whose opcode starts with `name`."""
    widths = (re.search(r"\.[US]?(8|16|64|128)\b", opcode) for opcode in opcodes if opcode.startswith(name))
    return max(int(bits[1]) // 8 if bits else 4 for bits in widths)


def row(job: Job) -> str:
    pass_, launch = launch_of(*job)
    listing, log = compiled(source.kernel_source(pass_.structure), launch.kernel)
    opcodes, per_pixel = opcodes_of(listing), "varies"
    if launch.kernel.endswith("_whole"):  # This is straight-line code. The other kernels have loops or borders.
        per_pixel = f"{len(opcodes) / (source.PATCH_WIDTHS[pass_.sampling.sampler] * source.PATCH):.0f}"
    spilled, registers = re.findall(r"(\d+) (?:bytes spill stores|registers)", log)[:2]
    counts = f"{per_pixel} | {float64_per_pixel(listing):g} | {registers} | {spilled} | {launch.shared_bytes:,}"
    return f"`{launch.kernel}` | {counts} | {widest(opcodes, 'LDG')}; {widest(opcodes, 'STG')} bytes"


def png_row(kernel: str) -> str:
    listing, log = compiled(png.png_source(), kernel)
    spilled, registers = re.findall(r"(\d+) (?:bytes spill stores|registers)", log)[:2]
    return f"| `{kernel}` | {png.KERNELS[kernel]} | {len(opcodes_of(listing)):,} | {registers} | {spilled} |"


def main() -> None:
    print(f"\nNVRTC {'.'.join(map(str, nvrtc.getVersion()))}, {ARCHITECTURE}\n")
    columns = (
        "Instructions per pixel | Float64 instructions per pixel | Registers | Spilled bytes | Shared bytes | "
        "Widest load and store"
    )
    print(f"| Work | Kernel | {columns} |\n|{'---|' * 8}")
    jobs = hot_jobs()
    with ThreadPoolExecutor(usable_cores()) as threads:
        for work, cells in zip(jobs, threads.map(row, jobs.values()), strict=True):
            print(f"| {work} | {cells} |")
        print(f"\n| PNG kernel | One block processes a | Instructions | Registers | Spilled bytes |\n|{'---|' * 5}")
        print(*threads.map(png_row, png.KERNELS), sep="\n")


if __name__ == "__main__":
    main()
