from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def instruction_sets() -> list[str]:
    """The instruction sets that this processor runs, best first."""

def helper_seconds() -> float:
    """The processor time of all the threads that have helped this thread in `run`."""

def paeth_filter(isa: str, image: NDArray[np.uint8], top: int, filtered: NDArray[np.uint8]) -> None:
    """Fill `filtered` with PNG scanlines, filter byte included, from row `top` of an (h, w, c) image."""

def deflate_runs(isa: str, lines: NDArray[np.uint8]) -> bytes:
    """Deflate blocks whose only matches are runs. They end on a byte, and none is marked as the last."""

class CpuPass:
    """One pass, checked. It raises ValueError for whatever could lead a loop outside an array."""

    def __init__(
        self, isa: str, structure: bytes, arguments: bytes, numbers: bytes, tables: Sequence[tuple[bytes, bytes]]
    ) -> None: ...

def run(
    passes: Sequence[tuple[CpuPass, bytes]], arrays: list[object], frames: int, threads: int, warp: bytes | None
) -> list[str]:
    """Run independent passes, each with its places, without the GIL, and name the loop that served each."""
