"""Turns one pass into kernel launches. It chooses the kernel, the grid and the blocks to suit the operands."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends import abi
from gpuconv.backends.binding import Places, split_range
from gpuconv.backends.cuda import source
from gpuconv.backends.cuda.chroma_downsampling import window_weights
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.source import COPIERS, PATCH, PATCH_THREADS, PATCH_WIDTHS, RUN, Access
from gpuconv.backends.cuda.tiles import OutputTile, SumTile, can_skip_stage, covering, plan_stage, plan_tile
from gpuconv.model.geometry import UNROTATED, Size
from gpuconv.planning.passes import Pass, Role, Sampler, Warp
from gpuconv.planning.spec import aligned

# These are the widths that a block may have, in threads.
WIDE_BLOCK = 32
MEDIUM_BLOCK = 16
NARROW_BLOCK = 8

Kernels: TypeAlias = Mapping[str, Any]  # compiled kernels, by name


class Launch(NamedTuple):
    """One launch of a kernel. Every kernel takes a single struct, by value."""

    kernel: Any
    grid: tuple[int, ...]
    block: tuple[int, ...]
    argument: NDArray[np.void]
    shared_bytes: int = 0


class CudaPass:
    """One pass on one card, with its tap tables in device memory. `allow_shared` lets its sums use shared memory."""

    def __init__(self, gpu: Gpu, kernels: Kernels, pass_: Pass, allow_shared: bool) -> None:
        self._pass, self._kernels = pass_, kernels
        self.tile = plan_tile(pass_, allow_shared) if pass_.sampling.sampler is Sampler.SEPARABLE else None
        self._launch = np.zeros(1, source.launch_type(abi.real_type(pass_.structure)))
        self._launch["pass"], self._launch["numbers"] = abi.pack_arguments(pass_), abi.pack_numbers(pass_)
        self._launch["transposed"] = pass_.sampling.orientation.transposed
        if tile := self.tile:
            self._launch["spans"], self._launch["pitch"] = tile.spans, tile.pitch
            self._launch["tile_columns"], self._launch["tile_rows"] = tile.columns, tile.rows
        if tables := abi.tap_tables(pass_):
            self._upload_tables(gpu, tables)

    def _upload_tables(self, gpu: Gpu, pairs: Sequence[tuple[NDArray[np.int32], NDArray[np.floating]]]) -> None:
        # The weights are stored as [tap][output], so that neighbouring threads read neighbouring addresses.
        tables = [table.T.tobytes() for pair in pairs for table in pair]
        if self._pass.sampling.sampler is Sampler.RGB_TO_YUV420:
            taps = (axis.taps for grid in self._pass.sampling.grids for axis in (grid.x, grid.y) if axis.taps)
            tables[1::2] = (window_weights(axis_taps).tobytes() for axis_taps in taps)
        tables = [table.ljust(aligned(len(table)), b"\0") for table in tables]
        self._tables = gpu.copy_of(np.frombuffer(b"".join(tables), np.uint8))
        addresses = self._tables.ptr + np.cumsum([0, *map(len, tables[:-1])]).reshape(abi.GRIDS, 2, 2)
        for number, name in enumerate("xy"):
            axes = self._launch["pass"]["grids"][0][name]
            axes["start"], axes["weights"] = addresses[:, number].T

    def launches(
        self, places: Places, bases: NDArray[np.int64], frames: int, workspace: int, warp: Warp | None
    ) -> list[Launch]:
        """Return the launches that run this pass, in order. Nothing is queued.

        `bases` has the address of each array, and `workspace` is the address for a tile in global memory.
        """
        sampling, tile, launch = self._pass.sampling, self.tile, self._launch.copy()
        channels = places[..., 1:]
        channels[..., 0] += bases[places[..., 0]]
        for role, operand in enumerate(self._pass.operands):
            channels[role, len(operand.parts) :] = 0
        launch["pass"]["channels"] = np.ascontiguousarray(channels).view(abi.CHANNEL)[..., 0]
        access = [self._access(role, fields) for role, fields in zip(Role, channels.tolist(), strict=True)]
        launch["access"] = access
        if warp and sampling.warp:
            launch["pass"]["warp"] = abi.pack_warp(warp, sampling.grids)

        if sampling.sampler in PATCH_WIDTHS:
            return [self._patch_launch(launch, access, frames)]
        if sampling.sampler is Sampler.PACK:
            block = Size(WIDE_BLOCK, PATCH_THREADS // WIDE_BLOCK)
            return [Launch(self._kernels["pack"], self._grid(block, frames), tuple(block), launch)]
        if tile is None:
            return [self._warp_launch(launch, frames)]
        if not tile.shared:
            return list(self._band_launches(launch, tile, workspace))
        grid = self._grid(Size(tile.columns, tile.rows), frames)
        shared_bytes = max(tile.bytes, _set_stage(tile.stage, launch))
        return [Launch(self._kernels["tiled"], grid, tile.block, launch, shared_bytes)]

    def _access(self, role: Role, places: list[list[int]]) -> Access:
        """Return how one role lies in memory. The result is packed if its own rows are, however it is rotated."""
        sampling, planes, is_aligned = self._pass.sampling, dict[int, tuple[int, ...]](), True
        transposed, (mirrored, _) = sampling.orientation if role is Role.RESULT else UNROTATED
        layout = self._pass.operands[role].layout
        for channel, (address, column, row, frame) in zip(layout.channels, places, strict=False):
            run, origin = PATCH_WIDTHS.get(sampling.sampler, 1), 0
            if sampling.sampler is Sampler.RGB_TO_YUV420:
                run >>= channel.grid
            elif role is Role.SOURCE:
                axis = sampling.grids[channel.grid].x
                run, origin = RUN if self.tile else PATCH >> axis.upsampling.shift, axis.origin
            if transposed:
                column, row = row, column
            plane = address - channel.offset, row, frame
            stride = -channel.step if mirrored else channel.step
            if column != stride or abs(row) >= 2**31 or planes.setdefault(channel.plane, plane) != plane:
                return Access.STRIDED
            is_aligned &= math.gcd(*plane, origin * channel.step) % math.gcd(16, run * channel.step) == 0
        return Access.ALIGNED if is_aligned and not (transposed or mirrored) else Access.PACKED

    def _grid(self, pixels: Size, frames: int) -> tuple[int, ...]:
        """Return the grid of blocks that covers the frames, if each block computes `pixels`."""
        width, height = self._pass.sampling.size
        return covering(width, pixels.width), covering(height, pixels.height), frames

    def _patch_launch(self, launch: NDArray[np.void], access: Sequence[Access], frames: int) -> Launch:
        """Return the launch of a sampler that converts patches. Whole, aligned patches get a faster kernel."""
        sampling = self._pass.sampling
        (width, height), patch = sampling.size, PATCH_WIDTHS[sampling.sampler]
        name = source.KERNELS[sampling.sampler][0]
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
        return Launch(self._kernels[name], self._grid(pixels, frames), block, launch, _set_stage(stage, launch))

    def _staging_block(self) -> tuple[int, int]:
        """Return the width and the size, in threads, of a block that stages patches."""
        sampling, channels = self._pass.sampling, self._pass.result.layout.channels
        if sampling.sampler is Sampler.RGB_TO_YUV420:
            return MEDIUM_BLOCK, PATCH_THREADS  # Fewer CUDA warps then meet the ends of a row, where loads are slow.
        # A narrow block has fewer bank conflicts when it stages columns, or pixels of more than a word.
        if not sampling.orientation.transposed:
            return WIDE_BLOCK if channels[0].step <= 4 else NARROW_BLOCK, PATCH_THREADS
        # A tall block gives a transposed result long rows, if its pixels are small enough for shared memory.
        pixel_bytes = sum({channel.plane: channel.step for channel in channels}.values())
        return NARROW_BLOCK, source.STAGED_THREADS if pixel_bytes <= 4 else PATCH_THREADS

    def _warp_launch(self, launch: NDArray[np.void], frames: int) -> Launch:
        """Return the launch of the warp sampler."""
        pass_, block = self._pass, (MEDIUM_BLOCK, source.WARP_THREADS // MEDIUM_BLOCK)
        name = "projective" if launch["pass"]["warp"]["projective"] else "affine"
        pixels = Size(block[0] * source.WARP_PIXELS, block[1])
        stage = None if can_skip_stage(pass_) else plan_stage(pass_.result.layout, pass_.sampling.orientation, pixels)
        return Launch(self._kernels[name], self._grid(pixels, frames), block, launch, _set_stage(stage, launch))

    def _band_launches(self, launch: NDArray[np.void], tile: SumTile, workspace: int) -> Iterator[Launch]:
        """Yield two launches for each band of rows: one fills a tile in global memory, and the other reads it."""
        (width, height), staged_bytes = self._pass.sampling.size, _set_stage(tile.stage, launch)
        launch["tile"] = workspace
        for top, rows in split_range(height, tile.rows):
            launch["first_row"], launch["tile_rows"] = top, rows
            for name, threads, shared_bytes in (("columns", max(tile.spans) // RUN, 0), ("rows", width, staged_bytes)):
                grid = covering(threads, tile.block[0]), covering(rows, tile.block[1])
                yield Launch(self._kernels[name], grid, tile.block, launch.copy(), shared_bytes)


def _set_stage(stage: OutputTile | None, launch: NDArray[np.void]) -> int:
    """Put an output tile, if there is any, in a kernel's argument. Return the bytes of shared memory up to its end."""
    if stage is None:
        return 0
    launch["staged"] = True
    launch["stage"][0, : len(stage.places)] = list(stage.places)
    return stage.end
