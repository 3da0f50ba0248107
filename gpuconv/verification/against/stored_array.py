"""The samples of a raw file or a `.npy` file, which are read when they are needed.

The file is not mapped into memory, because this process would crash if the program under test rewrote the file.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.sources.guarded_file import GuardedFile


class StoredArray:
    """An array in a file, from byte `offset` on. A raw file is a flat array of bytes.

    It is read in C order and in native byte order. gpuconv has no float64 formats, so wider floats are read as float32.
    """

    def __init__(
        self, file: GuardedFile, shape: tuple[int, ...], fortran_order: bool, dtype: np.dtype[Any], offset: int = 0
    ) -> None:
        self._file, self._fortran_order, self._offset = file, fortran_order, offset
        self.shape, self.size, self.stored_dtype = shape, math.prod(shape), dtype
        self.dtype = np.dtype("float32" if dtype.itemsize > 4 else dtype.name)  # of the samples that are returned
        self.length = self.size * self.dtype.itemsize  # in bytes, as they are returned

    def read_bytes(self, start: int, count: int) -> Bytes:
        """Return `count` bytes of the samples, from byte `start` on. Bytes past the end of the array are zero."""
        first, skipped = divmod(start, self.dtype.itemsize)
        stop = min(-(-(start + count) // self.dtype.itemsize), self.size)
        samples = self.read_samples(first, stop)
        with np.errstate(over="ignore"):
            data = samples.astype(self.dtype).view(np.uint8)[skipped : skipped + count]
        return np.pad(data, (0, count - len(data))) if len(data) < count else data

    def read_samples(self, start: int, stop: int) -> NDArray[Any]:
        """Return a range of the samples, in the type that the file has."""
        return self._reordered[start:stop] if self._fortran_order else self._read(start, stop)

    @cached_property
    def _reordered(self) -> NDArray[Any]:
        """All samples in C order. The frames of a Fortran array are interleaved, so it has to be read whole."""
        return self._read(0, self.size).reshape(self.shape, order="F").ravel()

    def _read(self, start: int, stop: int) -> NDArray[Any]:
        size = self.stored_dtype.itemsize
        data = self._file.read_at(self._offset + start * size, max(0, stop - start) * size)
        return np.frombuffer(data, self.stored_dtype)
