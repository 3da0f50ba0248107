"""Converts host arrays on a GPU: it uploads them, runs a program, and downloads the result.

The frames go in pieces, so that one piece's upload overlaps another's download, and they need not all fit on the card.
Only copies from and to pinned memory can overlap, so the pieces of pageable arrays are staged in pinned buffers.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.binding import Buffers, split_range
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.planning.passes import Warp
from gpuconv.system.host import usable_cores

PIECE_BYTES = 16 * 2**20  # Copying this much takes longer than Python takes to queue a launch.
STREAMS = 2  # for each thread
MAX_THREADS = 6  # Several threads stage the pieces, because one core copies memory far more slowly than the bus.
STAGING_BYTES = 256 * 2**20  # All threads together use at most this much pinned memory, unless one needs more.


class _Piece(NamedTuple):
    """Some consecutive frames of the caller's arrays."""

    frames: int
    arrays: list[NDArray[Any]]  # the result and then the inputs


def convert_host_arrays(
    gpu: Gpu,
    program: CudaProgram,
    buffers: Buffers,
    arrays: Sequence[NDArray[Any]],
    frames: int,
    has_frame_axis: bool,
    warp: Warp | None,
    threads: int | None,
) -> None:
    """Run a program on `arrays`, which are the result and then the inputs, all in C order. Wait for the result.

    With `has_frame_axis`, the first axis of each array counts the frames. Without it, the arrays go in one piece.
    """
    length = max(1, PIECE_BYTES * frames // sum(array.nbytes for array in arrays)) if has_frame_axis else frames
    pieces = [
        _Piece(count, [array[first : first + count] if has_frame_axis else array for array in arrays])
        for first, count in split_range(frames, length)
    ]
    # A single piece has nothing to overlap with, and the driver stages it without copying all of it at once.
    staged = [len(pieces) > 1 and gpu.is_pageable(array) for array in arrays]

    def send(share: list[_Piece]) -> None:
        with gpu.current():
            slots = [_TransferSlot(gpu, program, pieces[0], staged) for _ in share[:STREAMS]]
            for piece, slot in zip(share, cycle(slots)):
                slot.start(piece, buffers, warp)
            for slot in slots:
                slot.finish()

    workers = 1
    if staging := sum(array.nbytes for array, stage in zip(pieces[0].arrays, staged, strict=True) if stage):
        limit = min(MAX_THREADS, len(pieces) // STREAMS, STAGING_BYTES // (STREAMS * staging))
        workers = min(threads or usable_cores(), limit)
    if workers <= 1:
        return send(pieces)
    with ThreadPoolExecutor(workers, "gpuconv-copier") as pool:
        list(pool.map(send, [pieces[first::workers] for first in range(workers)]))


class _TransferSlot:
    """A stream, with the memory to transfer and convert one piece at a time."""

    def __init__(self, gpu: Gpu, program: CudaProgram, largest: _Piece, staged: Sequence[bool]) -> None:
        self._gpu, self._program, self._stream = gpu, program, gpu.stream()
        self._memories = [gpu.allocate(array.nbytes) for array in largest.arrays]
        self._workspace = gpu.allocate(program.workspace_bytes(largest.frames))
        self._staging = [
            gpu.pinned(1, array.nbytes).view(array.dtype).reshape(array.shape) if stage else None
            for array, stage in zip(largest.arrays, staged, strict=True)
        ]
        self._result: NDArray[Any] | None = None  # the caller's result array for the latest piece

    def start(self, piece: _Piece, buffers: Buffers, warp: Warp | None) -> None:
        """Queue the upload, the conversion and the download of a piece."""
        gpu, stream = self._gpu, self._stream
        if any(staging is not None for staging in self._staging):
            self.finish()  # The pinned buffers must be free. The stream's order is enough to protect device memory.
        hosts = [
            array if staging is None else staging[: len(array)]
            for array, staging in zip(piece.arrays, self._staging, strict=True)
        ]
        for array, host, memory in zip(piece.arrays[1:], hosts[1:], self._memories[1:], strict=True):
            if host is not array:
                np.copyto(host, array)
            gpu.upload(host, memory.ptr, stream)
        addresses = [memory.ptr for memory in self._memories]
        with gpu.queueing_on(stream):
            self._program.launch(buffers, addresses, piece.frames, self._workspace.ptr, warp)
        gpu.download(addresses[0], hosts[0], stream)
        self._result = piece.arrays[0]

    def finish(self) -> None:
        """Wait for the latest piece, and copy its result to the caller's array if it was staged."""
        result, self._result = self._result, None
        if result is not None:
            self._stream.synchronize()
            if (staging := self._staging[0]) is not None:
                np.copyto(result, staging[: len(result)])
