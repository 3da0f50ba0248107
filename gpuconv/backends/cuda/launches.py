"""One pass on one card: its tables in device memory, and the kernel and grid that suit its operands."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.backends.binding import Places, runs
from gpuconv.backends.cuda.chroma_downsampling import window_weights
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.source import (
    COPIERS,
    HALVING_WIDTH,
    KERNELS,
    PATCH,
    PATCH_THREADS,
    RUN,
    STAGED_THREADS,
    WARP_PIXELS,
    WARP_THREADS,
    Access,
    launch_type,
)
from gpuconv.backends.cuda.stage import OutputTile, can_skip_stage, plan_stage
from gpuconv.backends.cuda.tiles import Tile, covering, plan_tile
from gpuconv.model.geometry import UNROTATED, Size
from gpuconv.planning.passes import Pass, Role, Sampler, Warp
from gpuconv.planning.spec import aligned

PATCH_WIDTHS = {Sampler.DIRECT: PATCH, Sampler.HALVING: HALVING_WIDTH}

# The widths of a block, in threads.
WIDE_BLOCK = 32
MEDIUM_BLOCK = 16
NARROW_BLOCK = 8

Kernels: TypeAlias = Mapping[str, Any]


class Launch(NamedTuple):
    """One launch of a kernel. Every kernel takes a single struct, by value."""

    kernel: Any
    grid: tuple[int, ...]
    block: tuple[int, ...]
    argument: NDArray[np.void]
    shared_bytes: int = 0


class CudaPass:
    def __init__(self, gpu: Gpu, kernels: Kernels, one: Pass, allow_shared: bool) -> None:
        self._pass, self._kernels = one, kernels
        self.tile = plan_tile(one, allow_shared) if one.sampling.sampler is Sampler.SEPARABLE else None
        self._launch = np.zeros(1, launch_type(abi.real_type(one.structure)))
        self._launch["pass"], self._launch["numbers"] = abi.pack_arguments(one), abi.pack_numbers(one)
        self._launch["transposed"] = one.sampling.orientation.transposed
        if tile := self.tile:
            self._launch["spans"], self._launch["pitch"] = tile.spans, tile.pitch
            self._launch["tile_columns"], self._launch["tile_rows"] = tile.columns, tile.rows
        if tables := abi.tap_tables(one):
            self._upload_tables(gpu, tables)

    def _upload_tables(self, gpu: Gpu, pairs: Sequence[tuple[NDArray[np.int32], NDArray[np.floating]]]) -> None:
        # The weights go tap by tap, so that the threads of a warp read neighbouring ones.
        tables = [table.T.tobytes() for pair in pairs for table in pair]
        if self._pass.sampling.sampler is Sampler.HALVING:
            taps = (axis.taps for grid in self._pass.sampling.grids for axis in (grid.x, grid.y) if axis.taps)
            tables[1::2] = (window_weights(one).tobytes() for one in taps)
        tables = [table.ljust(aligned(len(table)), b"\0") for table in tables]
        self._tables = gpu.copy_of(np.frombuffer(b"".join(tables), np.uint8))
        addresses = self._tables.ptr + np.cumsum([0, *map(len, tables[:-1])]).reshape(abi.GRIDS, 2, 2)
        for number, name in enumerate("xy"):
            axes = self._launch["pass"]["grids"][0][name]
            axes["start"], axes["weights"] = addresses[:, number].T

    def launches(
        self, places: Places, bases: NDArray[np.int64], frames: int, workspace: int, warp: Warp | None
    ) -> list[Launch]:
        """Return the launches that run this pass, in order. Nothing is queued."""
        sampling, tile, launch = self._pass.sampling, self.tile, self._launch.copy()
        channels = places[..., 1:]
        channels[..., 0] += bases[places[..., 0]]
        for role, operand in enumerate(self._pass.operands):
            channels[role, len(operand.parts) :] = 0
        launch["pass"]["channels"] = np.ascontiguousarray(channels).view(abi.CHANNEL)[..., 0]
        access = [self._access(role, found) for role, found in zip(Role, channels.tolist(), strict=True)]
        launch["access"] = access
        if warp and sampling.warp:
            launch["pass"]["warp"] = abi.pack_warp(warp, sampling.grids)

        if sampling.sampler in PATCH_WIDTHS:
            return [self._patch_launch(launch, access, frames)]
        if tile is None:
            return [self._warp_launch(launch, frames)]
        if not tile.shared:
            return list(self._band_launches(launch, tile, workspace))
        grid = self._grid(Size(tile.columns, tile.rows), frames)
        return [Launch(self._kernels["tiled"], grid, tile.block, launch, max(tile.bytes, _use(tile.stage, launch)))]

    def _access(self, role: Role, channels: list[list[int]]) -> Access:
        """Judge how one role lies. The result counts as packed if it is so along its own rows, however it is turned."""
        sampling, planes, is_aligned = self._pass.sampling, dict[int, tuple[int, ...]](), True
        transposed, (mirrored, _) = sampling.orientation if role is Role.RESULT else UNROTATED
        for slot, (address, column, row, frame) in zip(
            self._pass.operands[role].layout.channels, channels, strict=False
        ):
            run, origin = PATCH_WIDTHS.get(sampling.sampler, 1), 0
            if sampling.sampler is Sampler.HALVING:
                run >>= slot.grid
            elif role is Role.SOURCE:
                axis = sampling.grids[slot.grid].x
                run, origin = RUN if self.tile else PATCH >> axis.upsampling.shift, axis.origin
            if transposed:
                column, row = row, column
            plane = address - slot.offset, row, frame
            step = -slot.step if mirrored else slot.step
            if column != step or abs(row) >= 2**31 or planes.setdefault(slot.plane, plane) != plane:
                return Access.STRIDED
            is_aligned &= math.gcd(*plane, origin * slot.step) % math.gcd(16, run * slot.step) == 0
        return Access.ALIGNED if is_aligned and not (transposed or mirrored) else Access.PACKED

    def _grid(self, pixels: Size, frames: int) -> tuple[int, ...]:
        """Return the blocks that cover the frames, if each makes so many pixels."""
        width, height = self._pass.sampling.size
        return covering(width, pixels.width), covering(height, pixels.height), frames

    def _patch_launch(self, launch: NDArray[np.void], access: Sequence[Access], frames: int) -> Launch:
        sampling = self._pass.sampling
        (width, height), patch = sampling.size, PATCH_WIDTHS[sampling.sampler]
        name = KERNELS[sampling.sampler][0]
        inputs = (access[role] for role in (Role.SOURCE, Role.SECOND, Role.SHARES))
        is_whole = min(inputs) is Access.ALIGNED and width % patch == 0 and height % PATCH == 0
        is_staged = not is_whole or access[Role.RESULT] is not Access.ALIGNED
        if not is_staged:
            name += "_whole"
        elif is_whole and sampling.sampler is Sampler.DIRECT:
            name += "_staged"

        across, threads = self._staging_block() if is_staged else (WIDE_BLOCK, PATCH_THREADS)
        across = min(across, covering(width, COPIERS * patch) * COPIERS)
        block = across, min(threads // across, covering(height, PATCH))
        pixels = Size(block[0] * patch, block[1] * PATCH)
        stage = plan_stage(self._pass.result.layout, sampling.orientation, pixels) if is_staged else None
        return Launch(self._kernels[name], self._grid(pixels, frames), block, launch, _use(stage, launch))

    def _staging_block(self) -> tuple[int, int]:
        """Return the width and the size, in threads, of a block that stages patches."""
        sampling, slots = self._pass.sampling, self._pass.result.layout.channels
        if sampling.sampler is Sampler.HALVING:
            return MEDIUM_BLOCK, PATCH_THREADS  # Fewer warps then meet the ends of a row, where loads are slow.
        # A narrow block has fewer bank conflicts when it stages columns, or pixels of more than a word.
        if not sampling.orientation.transposed:
            return WIDE_BLOCK if slots[0].step <= 4 else NARROW_BLOCK, PATCH_THREADS
        # A tall one gives a transposed result long rows, if its pixels are small enough for shared memory.
        pixel_bytes = sum({slot.plane: slot.step for slot in slots}.values())
        return NARROW_BLOCK, STAGED_THREADS if pixel_bytes <= 4 else PATCH_THREADS

    def _warp_launch(self, launch: NDArray[np.void], frames: int) -> Launch:
        one, block = self._pass, (MEDIUM_BLOCK, WARP_THREADS // MEDIUM_BLOCK)
        name = "projective" if launch["pass"]["warp"]["projective"] else "affine"
        pixels = Size(block[0] * WARP_PIXELS, block[1])
        stage = None if can_skip_stage(one) else plan_stage(one.result.layout, one.sampling.orientation, pixels)
        return Launch(self._kernels[name], self._grid(pixels, frames), block, launch, _use(stage, launch))

    def _band_launches(self, launch: NDArray[np.void], tile: Tile, workspace: int) -> Iterator[Launch]:
        (width, height), staged_bytes = self._pass.sampling.size, _use(tile.stage, launch)
        launch["tile"] = workspace
        for top, rows in runs(height, tile.rows):
            launch["first_row"], launch["tile_rows"] = top, rows
            for name, threads, shared_bytes in (("columns", max(tile.spans) // RUN, 0), ("rows", width, staged_bytes)):
                grid = covering(threads, tile.block[0]), covering(rows, tile.block[1])
                yield Launch(self._kernels[name], grid, tile.block, launch.copy(), shared_bytes)


def _use(stage: OutputTile | None, launch: NDArray[np.void]) -> int:
    """Put a stage, if there is one, in a kernel's argument. Return the bytes of shared memory up to its end."""
    if stage is None:
        return 0
    launch["staged"] = True
    launch["stage"][0, : len(stage.places)] = list(stage.places)
    return stage.end
