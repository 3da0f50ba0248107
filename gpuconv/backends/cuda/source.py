"""The text that NVRTC compiles for one structure, and the constants that kernels and launches share."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from gpuconv.backends import abi
from gpuconv.planning.passes import Sampler, Structure

# Contraction is off because a fused multiply-add that the CPU does not make changes the bytes.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")  # NVRTC 12 refuses an option that comes twice

# The most threads in a block. A launch chooses its shape.
PATCH_THREADS = 128
STAGED_THREADS = 256  # of the direct sampler, when it stages its results
TILE_THREADS = 256
WARP_THREADS = 128
PATCH = 4  # the side of the square that a thread of the direct sampler converts
HALVING_WIDTH = 8  # of the halving sampler's patch, which gives a whole word of each chroma plane
RUN = 4  # the source columns that a thread of the separable sampler sums
WARP_PIXELS = 4  # that a thread of the warp sampler makes
COPIERS = 8  # the threads that copy one staged row to the result

KERNELS = {
    Sampler.DIRECT: ("direct", "direct_staged", "direct_whole"),
    Sampler.SEPARABLE: ("tiled", "columns", "rows"),
    Sampler.WARP: ("affine", "projective"),
    Sampler.HALVING: ("rgb_to_yuv420", "rgb_to_yuv420_whole"),
}
_SAMPLER_FILES = {
    Sampler.DIRECT: "cuda/direct.cu",
    Sampler.SEPARABLE: "cuda/separable.cu",
    Sampler.WARP: "cuda/warp.cu",
    Sampler.HALVING: "cuda/rgb_to_yuv420.cu",
}

STAGING = abi.struct(origin="i4", stride="i4", pitch="i4")


class Access(IntEnum):
    """How the samples of a role lie in memory; see kernels/cuda/prelude.cuh."""

    STRIDED, PACKED, ALIGNED = range(3)


@cache
def launch_type(real: np.dtype[Any]) -> np.dtype[np.void]:
    """`Launch` in kernels/cuda/prelude.cuh. The C++ member `pass` cannot be a keyword argument."""
    return abi.struct(
        **{"pass": abi.ARGUMENTS},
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
    defines = {
        "REAL": "double" if abi.real_type(structure) == np.float64 else "float",
        "PASS_STRUCTURE": "{" + ", ".join(map(str, np.frombuffer(abi.pack_structure(structure), np.int32))) + "}",
        "PATCH_THREADS": PATCH_THREADS,
        "STAGED_THREADS": STAGED_THREADS,
        "TILE_THREADS": TILE_THREADS,
        "WARP_THREADS": WARP_THREADS,
        "PATCH": PATCH,
        "YUV420_PATCH_WIDTH": HALVING_WIDTH,
        "RUN": RUN,
        "WARP_PIXELS": WARP_PIXELS,
        "COPIERS": COPIERS,
    }
    names = [
        *("common/pass.h", "cuda/prelude.cuh", "common/maths.h", "common/tone.h", "common/steps.h"),
        *["common/warp.h"] * (structure.sampler is Sampler.WARP),
        *("cuda/access.cuh", "cuda/write.cuh", "cuda/apply_steps.cuh"),
        *["cuda/patch.cuh"] * (structure.sampler in (Sampler.DIRECT, Sampler.HALVING)),
        _SAMPLER_FILES[structure.sampler],
    ]
    return joined_source(defines, names)


def joined_source(defines: Mapping[str, object], names: Sequence[str]) -> str:
    """Return these files as one text with no #include, since CuPy's cache would not see an included file change."""
    root = files("gpuconv.kernels")
    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + "".join(
        f'#line 1 "{name}"\n{root.joinpath(name).read_text("utf-8")}' for name in names
    )
