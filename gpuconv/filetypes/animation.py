"""What the encoders of animated images have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.filetypes.converted import Pieces
from gpuconv.model.buffers import Bytes

Area: TypeAlias = tuple[slice, slice]  # the rows and the columns of a rectangle


class AnimationEncoder(ABC):
    """Encodes one animation, which loops for ever. It holds only a few frames, however long the animation is."""

    ticks_per_second: ClassVar[int]  # A delay is the time for which a frame is shown, as a whole number of ticks.
    min_delay: ClassVar[int]  # Browsers show a frame with a shorter delay for a tenth of a second.
    max_delay: ClassVar[int]
    max_bytes: ClassVar[int | None] = None  # of the whole file
    is_parallel: ClassVar[bool] = False  # whether several of the tasks that `add` returns may run at once

    @abstractmethod
    def header(self, length: int) -> bytes:
        """Return the start of a file of `length` bytes. It is written first, and written again after `end`."""

    @abstractmethod
    def add(self, samples: Bytes, delay: int) -> Callable[[], Pieces]:
        """Return a task that makes the next part of the file. `samples` has rows, columns and channels."""

    @abstractmethod
    def end(self) -> Pieces:
        """Return the rest of the file. Call this when all the tasks have run."""


def area_around(mask: NDArray[Any], grid: int = 1) -> Area:
    """Return the smallest area that holds every true element, and whose edges are at multiples of `grid`.

    If no element is true, return the top left corner, because a frame cannot be empty.
    """

    def span(across: int) -> slice:
        is_used = np.asarray(mask.any(axis=across))
        first, last = np.flatnonzero(is_used)[[0, -1]].tolist() if is_used.any() else (0, 0)
        return slice(first - first % grid, min(last - last % grid + grid, len(is_used)))

    return span(across=1), span(across=0)
