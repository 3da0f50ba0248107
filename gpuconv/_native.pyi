from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Axis: TypeAlias = tuple[int, NDArray[np.int32], NDArray[np.float32]]

def instruction_sets() -> list[str]:
    """The instruction sets that this processor runs, best first."""

def paeth_filter(isa: str, image: NDArray[np.uint8], top: int, filtered: NDArray[np.uint8]) -> None:
    """Fill `filtered` with PNG scanlines, filter byte included, from row `top` of an (h, w, c) image."""

class Pass:
    def __init__(
        self, isa: str, structure: bytes, values: bytes, width: int, height: int, grids: Sequence[tuple[_Axis, _Axis]]
    ) -> None: ...
    @property
    def path(self) -> str:
        """The loop that runs: direct, separable or fused."""
    def run(self, source: Sequence[NDArray[np.uint8]], result: Sequence[NDArray[np.uint8]], threads: int) -> None:
        """Convert planes of shape (frames, rows, bytes of a row), without the GIL."""
