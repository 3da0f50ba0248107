"""Host arrays through a card and back.

A batch goes in pieces, so that one piece's upload overlaps another's download, and the batch need not fit the card.
Only copies from and to pinned memory can overlap, so the pieces of pageable arrays are staged in pinned buffers.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuconv.backends.binding import Buffers, runs
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.planning.passes import Warp
from gpuconv.system.host import usable_cores

PIECE_BYTES = 16 * 2**20  # the bus takes longer over so many than Python does over a launch
STREAMS = 2  # for each thread
MOST_THREADS = 6  # that stage pieces: one core copies memory at a fraction of the bus's speed
STAGING_BYTES = 256 * 2**20  # for all threads together, unless one needs more

HostArray: TypeAlias = np.ndarray[Any, Any]


class _Piece(NamedTuple):
    frames: int
    arrays: list[HostArray]  # the result and then the inputs


def round_trip(
    gpu: Gpu,
    program: CudaProgram,
    buffers: Buffers,
    arrays: Sequence[HostArray],
    frames: int,
    batched: bool,
    warp: Warp | None,
    threads: int | None,
) -> None:
    """`arrays` are the result and then the inputs, in C order. If `batched`, each has the frames on its first axis."""
    length = min(frames, max(1, PIECE_BYTES * frames // sum(array.nbytes for array in arrays))) if batched else frames
    pieces = [
        _Piece(count, [array[first : first + count] if batched else array for array in arrays])
        for first, count in runs(frames, length)
    ]
    # A single piece has nothing to overlap with, and the driver stages it without a copy of the whole.
    staged = [len(pieces) > 1 and gpu.is_pageable(array) for array in arrays]

    def send(share: list[_Piece]) -> None:
        with gpu.current():
            slots = [_Slot(gpu, program, pieces[0], staged) for _ in share[:STREAMS]]
            for piece, slot in zip(share, cycle(slots)):
                slot.start(piece, buffers, warp)
            for slot in slots:
                slot.finish()

    workers = 1
    if staging := sum(array.nbytes for array, stage in zip(pieces[0].arrays, staged, strict=True) if stage):
        most = min(MOST_THREADS, len(pieces) // STREAMS, STAGING_BYTES // (STREAMS * staging))
        workers = min(threads or usable_cores(), most)
    if workers <= 1:
        return send(pieces)
    with ThreadPoolExecutor(workers, "gpuconv-copier") as pool:
        list(pool.map(send, [pieces[first::workers] for first in range(workers)]))


class _Slot:
    """A stream, and the memory for one piece at a time."""

    def __init__(self, gpu: Gpu, program: CudaProgram, largest: _Piece, staged: Sequence[bool]) -> None:
        self._gpu, self._program, self._stream = gpu, program, gpu.stream()
        self._memories = [gpu.allocate(array.nbytes) for array in largest.arrays]
        self._workspace = gpu.allocate(program.workspace_bytes(largest.frames))
        self._staging = [
            gpu.pinned(1, array.nbytes).view(array.dtype).reshape(array.shape) if stage else None
            for array, stage in zip(largest.arrays, staged, strict=True)
        ]
        self._result: HostArray | None = None  # of the latest piece

    def start(self, piece: _Piece, buffers: Buffers, warp: Warp | None) -> None:
        gpu, stream = self._gpu, self._stream
        if any(staging is not None for staging in self._staging):  # Device memory needs only the stream's order.
            self.finish()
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
        """Wait for the latest piece, and deliver its result."""
        result, self._result = self._result, None
        if result is not None:
            self._stream.synchronize()
            if (staging := self._staging[0]) is not None:
                np.copyto(result, staging[: len(result)])
