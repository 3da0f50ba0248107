"""What NVRTC makes of the hot CUDA kernels, read from their machine code. It needs no GPU: python -m benchmarks.sass"""

import re
import subprocess
import tempfile
from importlib.metadata import files

from cupy.cuda import nvrtc

from gpuconv.backends.cuda import source
from gpuconv.backends.cuda.halving import joined
from gpuconv.backends.cuda.launches import PATCH_WIDTHS
from gpuconv.options import Options
from gpuconv.planning.arrays import resize_plan, weigh_plan
from gpuconv.planning.geometry import Size
from gpuconv.planning.padding import raw_picture
from gpuconv.planning.passes import Plan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec

ARCHITECTURE = "sm_90"
SIZE = Size(1920, 1080)


def converting(given: str, **named: object) -> Plan:
    options = Options.parse({"in_format": given, "in_size": SIZE, **named})
    assert options.in_format
    return build_plan(build_spec(raw_picture(options.in_format, SIZE, options), options, {}))


def hot_plans() -> dict[str, Plan]:
    return {
        "I420 to RGBA": converting("i420", format="rgba"),
        "NV12 to RGBA": converting("nv12", format="rgba"),
        "NV12 to RGB": converting("nv12"),
        "RGB to I420": converting("rgb", format="i420"),
        "RGBA to NV12": converting("rgba", format="nv12"),
        "`blend_linear`, RGB": weigh_plan("uint8", SIZE, 3),
        "NV12 to a 224x224 tensor": converting("nv12", resize="224x224", layout="chw", mean=0.45, std=0.225),
        "RGB, halved, bicubic": converting("rgb", resize="50%"),
        "`resize`, 57 float channels": resize_plan("float32", Size(82, 46), Size(656, 368), "bicubic", False, 57),
        "RGB, affine warp, bilinear": converting("rgb", warp="1,0.2,0,-0.2,1,0", filter="bilinear"),
    }


def compiled(text: str, kernel: str) -> tuple[list[str], str]:
    """A kernel's opcodes, and what the assembler says of it."""
    program = nvrtc.createProgram(text, "pass.cu", [], [])
    nvrtc.compileProgram(program, [*source.NVRTC_OPTIONS, *source.ADDED_BY_CUPY, f"-arch={ARCHITECTURE}", "-Xptxas=-v"])
    disassembler = next(file for file in files("nvidia-cuda-nvdisasm") or () if file.name == "nvdisasm").locate()
    with tempfile.NamedTemporaryFile() as cubin:
        cubin.write(nvrtc.getCUBIN(program) + b"\0")  # CuPy drops the last byte, as of a string
        cubin.flush()
        listing = subprocess.run([disassembler, "-c", cubin.name], capture_output=True, text=True, check=True).stdout
    listing = listing.partition(f"\n.text.{kernel}:")[2].partition("\n.text.")[0]
    opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\d\s+)?([A-Z][\w.]*)", listing)
    log = nvrtc.getProgramLog(program).partition(f"Function properties for {kernel}\n")[2]
    return [opcode for opcode in opcodes if opcode != "NOP"], log


def widest(opcodes: list[str], name: str) -> int:
    """In bytes."""
    widths = (re.search(r"\.[US]?(8|16|64|128)\b", opcode) for opcode in opcodes if opcode.startswith(name))
    return max(int(bits[1]) // 8 if bits else 4 for bits in widths)


def main() -> None:
    print(f"\nNVRTC {'.'.join(map(str, nvrtc.getVersion()))}, {ARCHITECTURE}\n")
    print("| Work | Instructions a pixel | Registers | Spilled bytes | Widest load and store |\n|---|---|---|---|---|")
    for work, plan in hot_plans().items():
        (one,) = joined(plan.passes)
        sampler, width = one.sampling.sampler, PATCH_WIDTHS.get(one.sampling.sampler)
        # A kernel for whole patches is a straight line. The others have loops or borders.
        opcodes, log = compiled(source.kernel_source(one.structure), source.KERNELS[sampler][1 if width else 0])
        spilled, registers = re.findall(r"(\d+) (?:bytes spill stores|registers)", log)[:2]
        each = f"{len(opcodes) / (width * source.PATCH):.0f}" if width else "varies"
        print(
            f"| {work} | {each} | {registers} | {spilled} | {widest(opcodes, 'LDG')}; {widest(opcodes, 'STG')} bytes |"
        )


if __name__ == "__main__":
    main()
