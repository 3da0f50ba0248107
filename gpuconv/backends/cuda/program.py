"""A plan that is ready to run on one card, with a cache of its launches."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuconv.backends.binding import Buffers, Storage, from_frame, split_range
from gpuconv.backends.cpu import convert_still
from gpuconv.backends.cuda.chroma_downsampling import join_yuv420_passes
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.launches import CudaPass, Kernels, Launch
from gpuconv.planning.passes import Plan, Structure, Warp

MAX_GRID_DEPTH = 65_535  # CUDA's limit for the third axis of a grid, which counts the frames
WORKSPACE_BYTES = 256 * 2**20  # The temporary pictures take at most this, unless one frame needs more.
MAX_CACHED_LAYOUTS = 64

# The choice of launches depends only on the remainder of each address by ALIGNMENT. So they are planned once, for
# invented addresses with the same remainders. Array n starts near (n + 1) * _SPACING, which is more than any offset.
ALIGNMENT = 16
_SPACING = 2**56


class _Template(NamedTuple):
    """A launch that suits any arrays of one layout and alignment, once their addresses are filled in."""

    launch: Launch
    words: "array[int]"  # the launch's argument, as 8-byte words
    addresses: list[tuple[int, int, int]]  # for each address: its word, the array it points into, and the offset
    opaque: np.dtype[np.void]


class CudaProgram:
    """A plan on one card. Several threads may launch it, if each has its own stream and workspace."""

    def __init__(self, gpu: Gpu, kernels: Mapping[Structure, Kernels], plan: Plan, allow_shared: bool = True) -> None:
        plan = replace(plan, passes=join_yuv420_passes(plan.passes))
        self._storage = Storage(plan, convert_still)
        self._locate = lru_cache(maxsize=8)(self._storage.locate)
        self._fixed = gpu.copy_of(self._storage.fixed)
        self._passes = [CudaPass(gpu, kernels[pass_.structure], pass_, allow_shared) for pass_ in plan.passes]
        tiles = (pass_.tile for pass_ in self._passes)
        self._tile_bytes = max(tile.bytes if tile and not tile.shared else 0 for tile in tiles)  # in global memory
        self._templates: dict[tuple[object, ...], list[_Template]] = {}

    def workspace_bytes(self, frames: int) -> int:
        """Return the size of the workspace that `launch` needs for this many frames."""
        frame_bytes = self._storage.frame_bytes
        return (frame_bytes and self._group_frames(frames) * frame_bytes) + self._tile_bytes

    def launch(
        self, buffers: Buffers, addresses: Sequence[int], frames: int, workspace: int, warp: Warp | None = None
    ) -> None:
        """Queue the work on the current stream. `addresses` are the result's and then the inputs'.

        Nothing here can check the bounds, so `buffers` must come from the arrays' own shapes and strides. The program
        and the workspace must stay alive until the work is done.
        """
        bases = workspace, self._fixed.ptr, *addresses
        remainders = tuple([base % ALIGNMENT for base in bases])
        key = buffers, frames, remainders, warp
        if (templates := self._templates.get(key)) is None:
            if len(self._templates) >= MAX_CACHED_LAYOUTS:
                self._templates.clear()
            templates = self._templates[key] = self._plan_launches(*key)
        for launch, words, places, opaque in templates:
            words = words[:]
            for index, number, offset in places:
                words[index] = bases[number] + offset
            launch.kernel(launch.grid, launch.block, (np.frombuffer(words, opaque),), shared_mem=launch.shared_bytes)

    def launch_for_caller(
        self, gpu: Gpu, buffers: Buffers, addresses: Sequence[int], frames: int, warp: Warp | None = None
    ) -> None:
        """Do as `launch` does, on the caller's stream. This allocates the workspace, and keeps what the work needs."""
        size = self.workspace_bytes(frames)
        workspace = gpu.empty((size,), np.uint8) if size else None
        self.launch(buffers, addresses, frames, 0 if workspace is None else workspace.data.ptr, warp)
        stream = gpu.current_stream()
        if not gpu.keep(self, stream) and size:  # A CUDA graph is being captured, and will reuse the workspace.
            gpu.keep(workspace, stream)

    def _plan_launches(
        self, buffers: Buffers, frames: int, remainders: Sequence[int], warp: Warp | None
    ) -> list[_Template]:
        bases = [(number + 1) * _SPACING + remainder for number, remainder in enumerate(remainders)]
        length, located = self._group_frames(frames), self._locate(buffers)
        tile = bases[0] + length * self._storage.frame_bytes
        return [
            _template(launch, bases)
            for first, count in split_range(frames, length)
            for pass_, places in zip(self._passes, located, strict=True)
            for launch in pass_.launches(from_frame(places, first), np.array(bases, np.int64), count, tile, warp)
        ]

    def _group_frames(self, frames: int) -> int:
        """Return how many frames one launch takes. A tile in global memory has space for only one."""
        return 1 if self._tile_bytes else self._storage.frames_within(WORKSPACE_BYTES, min(frames, MAX_GRID_DEPTH))


def _template(launch: Launch, bases: Sequence[int]) -> _Template:
    """Find the invented addresses in a launch's argument, and record which array each points into."""
    words, addresses = array("Q", launch.argument.tobytes()), []
    for index in _address_words(launch.argument.dtype):
        if words[index]:
            number = (words[index] + _SPACING // 2) // _SPACING - 1
            addresses.append((index, number, words[index] - bases[number]))
    return _Template(launch, words, addresses, opaque_type(launch.argument.dtype))


@cache
def opaque_type(argument_type: np.dtype[Any]) -> np.dtype[np.void]:
    """Return a type of the same size with no fields. CuPy would spend 45 microseconds a launch on reading them."""
    return np.dtype(f"V{argument_type.itemsize}", metadata={"struct": argument_type})


@cache
def _address_words(argument_type: np.dtype[Any]) -> list[int]:
    """Return which 8-byte words of a kernel's argument can point into the arrays."""
    marked = np.zeros(1, argument_type)
    marked["pass"]["channels"]["data"] = marked["tile"] = 1
    return [int(index) for index in np.flatnonzero(marked.view(np.uint64))]
