"""Host arrays through a card and back, copied straight from and to the caller's memory, which may be pinned."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from gpuconv.backends.binding import Buffers, runs
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.planning.passes import Warp

PIECE_BYTES = 16 * 2**20  # the bus takes longer over so many than Python does over a launch
STREAMS = 2


def round_trip(
    gpu: Gpu,
    program: CudaProgram,
    buffers: Buffers,
    arrays: Sequence[np.ndarray[Any, Any]],
    frames: int,
    batched: bool,
    warp: Warp | None,
) -> None:
    """`arrays` are the result and then the inputs, in C order. If `batched`, each has the frames on its first axis.

    A batch then goes in pieces, so that one's upload overlaps another's download, and it need not fit the card.
    """
    length = min(frames, max(1, PIECE_BYTES * frames // sum(array.nbytes for array in arrays))) if batched else frames
    pieces = [
        (count, [array[first : first + count] if batched else array for array in arrays])
        for first, count in runs(frames, length)
    ]
    sizes = [*(array.nbytes for array in pieces[0][1]), program.workspace_bytes(length)]
    lanes = [(gpu.stream(), [gpu.empty((size,), "uint8") for size in sizes]) for _ in pieces[:STREAMS]]
    gpu.wait()  # the pool hands memory on in the order of the current stream alone
    try:
        for (count, hosts), (stream, memories) in zip(pieces, cycle(lanes)):
            *addresses, workspace = (memory.data.ptr for memory in memories)
            for host, address in zip(hosts[1:], addresses[1:], strict=True):
                gpu.upload(host, address, stream)
            with gpu.queueing_on(stream):
                program.launch(buffers, addresses, count, workspace, warp)
            gpu.download(addresses[0], hosts[0], stream)
    finally:
        for stream, _ in lanes:
            stream.synchronize()
