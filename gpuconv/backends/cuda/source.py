"""Builds the source text that NVRTC compiles for one structure. It also has the constants that the kernels share."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from gpuconv.backends import abi
from gpuconv.planning.passes import Sampler, Structure

# --fmad is off because a fused multiply-add would change the bytes wherever the CPU does not use one.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")
# CuPy adds these options. They must not be among ours too, because NVRTC 12 refuses an option that comes twice.
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")

# These are the largest numbers of threads in a block. Each launch chooses the shape of its blocks.
PATCH_THREADS = 128
STAGED_THREADS = 256  # for the direct sampler, when it stages its results
TILE_THREADS = 256
WARP_THREADS = 128

PATCH = 4  # the side of the square that a thread of the direct sampler converts
YUV420_PATCH_WIDTH = 8  # With this width, a patch of RGB_TO_YUV420 gives a whole word of each chroma plane.
RUN = 4  # the number of source columns that a thread of the separable sampler sums
WARP_PIXELS = 4  # the number of pixels that a thread of the warp sampler computes
COPIERS = 8  # the number of threads that copy one staged row to the result
PATCH_WIDTHS = dict.fromkeys((Sampler.DIRECT, Sampler.UNPACK, Sampler.DEMOSAIC), PATCH)
PATCH_WIDTHS[Sampler.RGB_TO_YUV420] = YUV420_PATCH_WIDTH

# These are the kernels of each sampler. They are in the file of kernels/cuda that is named after the sampler.
KERNELS = {
    Sampler.DIRECT: ("direct", "direct_staged", "direct_whole"),
    Sampler.SEPARABLE: ("tiled", "columns", "rows"),
    Sampler.WARP: ("affine", "projective"),
    Sampler.RGB_TO_YUV420: ("rgb_to_yuv420", "rgb_to_yuv420_whole"),
    Sampler.UNPACK: ("unpack", "unpack_whole"),
    Sampler.DEMOSAIC: ("demosaic", "demosaic_whole"),
    Sampler.PACK: ("pack",),
}

STAGING = abi.struct(origin="i4", stride="i4", pitch="i4")


class Access(IntEnum):
    """How the samples of a role lie in memory; see kernels/cuda/prelude.cuh."""

    STRIDED, PACKED, ALIGNED = range(3)


@cache
def launch_type(real: np.dtype[Any]) -> np.dtype[np.void]:
    """Return the struct `Launch` of kernels/cuda/prelude.cuh, for one type of `Real`."""
    return abi.struct(
        **{"pass": abi.ARGUMENTS},  # This name is a keyword in Python.
        access=("i4", abi.ROLES),
        staged="i4",
        transposed="i4",
        stage=(STAGING, abi.MAX_COMPONENTS),
        spans=("i4", abi.GRIDS),
        pitch="i4",
        tile_columns="i4",
        tile_rows="i4",
        first_row="i4",
        tile="u8",
        numbers=(real, (abi.MAX_STEPS, abi.STEP_NUMBERS)),
    )


def kernel_source(structure: Structure) -> str:
    """Return the whole source of the kernels for one structure."""
    defines = {
        "REAL": "double" if abi.real_type(structure) == np.float64 else "float",
        "PASS_STRUCTURE": "{" + ", ".join(map(str, np.frombuffer(abi.pack_structure(structure), np.int32))) + "}",
        "PATCH_THREADS": PATCH_THREADS,
        "STAGED_THREADS": STAGED_THREADS,
        "TILE_THREADS": TILE_THREADS,
        "WARP_THREADS": WARP_THREADS,
        "PATCH": PATCH,
        "YUV420_PATCH_WIDTH": YUV420_PATCH_WIDTH,
        "RUN": RUN,
        "WARP_PIXELS": WARP_PIXELS,
        "COPIERS": COPIERS,
    }
    names = ["common/pass.h", "cuda/prelude.cuh", "common/maths.h", "common/colour.h", "common/steps.h"]
    if structure.sampler is Sampler.WARP:
        names.append("common/warp.h")
    names += "cuda/access.cuh", "cuda/write.cuh", "cuda/apply_steps.cuh"
    if structure.sampler in PATCH_WIDTHS:
        names.append("cuda/patch.cuh")
    if structure.sampler is Sampler.DEMOSAIC:
        names.append("common/demosaic.h")
    if structure.blocks.bytes:
        names += "common/packing.h", "cuda/blocks.cuh"
    return joined_source(defines, [*names, f"cuda/{structure.sampler.name.lower()}.cu"])


def joined_source(defines: Mapping[str, object], names: Sequence[str]) -> str:
    """Return these files as one text with no #include, since CuPy's cache would not see an included file change."""
    root = files("gpuconv.kernels")
    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + "".join(
        f'#line 1 "{name}"\n{root.joinpath(name).read_text("utf-8")}' for name in names
    )
