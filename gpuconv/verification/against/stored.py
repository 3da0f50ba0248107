"""The samples of a raw file or a `.npy` file, read as they are needed.

They are not mapped into memory, because the process would die if the program under test wrote the file again.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.sources.guarded_file import GuardedFile


@dataclass
class StoredArray:
    file: GuardedFile
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def flat(self, start: int, stop: int) -> NDArray[Any]:
        """Return these samples, counted in C order."""
        return self._reordered[start:stop] if self.fortran_order else self._read(start, min(stop, self.size))

    @cached_property
    def _reordered(self) -> NDArray[Any]:
        return self._read(0, self.size).reshape(self.shape, order="F").ravel()

    def _read(self, start: int, stop: int) -> NDArray[Any]:
        size = self.dtype.itemsize
        return np.frombuffer(self.file.read_at(self.offset + start * size, max(0, stop - start) * size), self.dtype)
