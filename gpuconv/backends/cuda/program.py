"""A plan on one card: its fixed pictures and workspace, and its passes in order."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuconv.backends.binding import Buffers, Storage, from_frame, runs
from gpuconv.backends.cpu import convert_still
from gpuconv.backends.cuda.chroma_downsampling import joined
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.launches import CudaPass, Kernels, Launch
from gpuconv.planning.passes import Plan, Structure, Warp

MAX_GRID_DEPTH = 65_535
WORKSPACE_BYTES = 256 * 2**20  # for temporaries, unless one frame's take more
KEPT_LAYOUTS = 64

ALIGNMENT = 16  # Launches depend on an address's remainder by this, and otherwise only pass the address on.
# So they are planned for made-up addresses: array n starts near (n + 1) * _SPACING, which is more than any offset.
_SPACING = 2**56


class _Template(NamedTuple):
    """A launch that suits any arrays of one layout and alignment, once their addresses are filled in."""

    launch: Launch
    words: "array[int]"  # its argument
    addresses: list[tuple[int, int, int]]  # for each: its word, the array that it points into, and its offset there
    opaque: np.dtype[np.void]


class CudaProgram:
    """Safe to launch from several threads, each with a stream and a workspace of its own."""

    def __init__(self, gpu: Gpu, kernels: Mapping[Structure, Kernels], plan: Plan, allow_shared: bool = True) -> None:
        plan = replace(plan, passes=joined(plan.passes))
        self._storage = Storage(plan, convert_still)
        self._locate = lru_cache(maxsize=8)(self._storage.locate)
        self._fixed = gpu.copy_of(self._storage.fixed)
        self._passes = [CudaPass(gpu, kernels[one.structure], one, allow_shared) for one in plan.passes]
        self._tile_bytes = max(one.tile.bytes if one.tile and not one.tile.shared else 0 for one in self._passes)
        self._templates: dict[tuple[object, ...], list[_Template]] = {}

    def workspace_bytes(self, frames: int) -> int:
        frame_bytes = self._storage.frame_bytes
        return (frame_bytes and self._run_length(frames) * frame_bytes) + self._tile_bytes

    def launch(
        self, buffers: Buffers, addresses: Sequence[int], frames: int, workspace: int, warp: Warp | None = None
    ) -> None:
        """Queue the work on the current stream. `addresses` are the result's and then the inputs'.

        Nothing here can check them: whoever makes `buffers` makes them from the arrays' own shapes and strides.
        The program and the workspace must live until the work is done.
        """
        bases = workspace, self._fixed.ptr, *addresses
        remainders = tuple([base % ALIGNMENT for base in bases])
        key = buffers, frames, remainders, warp
        if (templates := self._templates.get(key)) is None:
            if len(self._templates) >= KEPT_LAYOUTS:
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
        """Like `launch`, on a stream that nothing here will wait for. It takes care of the workspace and lifetimes."""
        size = self.workspace_bytes(frames)
        workspace = gpu.empty((size,), np.uint8) if size else None
        self.launch(buffers, addresses, frames, 0 if workspace is None else workspace.data.ptr, warp)
        stream = gpu.current_stream()
        if not gpu.keep(self, stream) and size:  # a CUDA graph is being captured, and will use the workspace again
            gpu.keep(workspace, stream)

    def _plan_launches(
        self, buffers: Buffers, frames: int, remainders: Sequence[int], warp: Warp | None
    ) -> list[_Template]:
        bases = [(number + 1) * _SPACING + remainder for number, remainder in enumerate(remainders)]
        length, located = self._run_length(frames), self._locate(buffers)
        tile = bases[0] + length * self._storage.frame_bytes
        return [
            _template(launch, bases)
            for first, count in runs(frames, length)
            for one, places in zip(self._passes, located, strict=True)
            for launch in one.launches(from_frame(places, first), np.array(bases, np.int64), count, tile, warp)
        ]

    def _run_length(self, frames: int) -> int:
        return 1 if self._tile_bytes else self._storage.frames_within(WORKSPACE_BYTES, min(frames, MAX_GRID_DEPTH))


def _template(launch: Launch, bases: Sequence[int]) -> _Template:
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
    """Return which 8-byte words of a kernel's argument can point into the arrays of a run."""
    marked = np.zeros(1, argument_type)
    marked["pass"]["channels"]["data"] = marked["tile"] = 1
    return [int(index) for index in np.flatnonzero(marked.view(np.uint64))]
