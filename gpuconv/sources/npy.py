"""NumPy's `.npy` files, a frame at a time."""

import io
import math
import os
from collections.abc import Callable
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from gpuconv.errors import InputError, UsageError
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.sources.base import Source
from gpuconv.sources.raw import RawSource
from gpuconv.sources.stills.pinned import is_unchanged
from gpuconv.sources.tensors import describe_array, pack_array


class _Contents(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def read_contents(name: str, file: io.FileIO) -> _Contents:
    """Read the header, which leaves the file at the first sample."""
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        contents = _Contents(*read_header(file))
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"{name} is a damaged NumPy file ({error}). Save it again.") from error
    if min(contents.shape, default=0) < 0:
        raise InputError(f"{name} is a damaged NumPy file (its shape is {contents.shape}). Save it again.")
    return contents


def open_npy(name: str, file: io.FileIO, options: Options, warn: Callable[[str], None]) -> Source:
    contents = read_contents(name, file)
    format = options.in_format
    if not format or format.model != "yuv":
        return _ArraySource(name, file, contents, options, warn)

    # YUV has no shape of its own, so the array is only a wrapper for raw frames.
    if contents.dtype != format.dtype or contents.fortran_order:
        raise InputError(f"{name} holds {contents.dtype}, and {format.name} needs {format.dtype} in C order.")
    if not options.in_size:
        raise UsageError(f"The shape of {name} does not give the size of {format.name} frames. Add --in-size WxH.")
    return RawSource(name, file, raw_frame_format(format, options.in_size, options), options, warn)


class _ArraySource(RawSource):
    kind = "array"

    def __init__(
        self, name: str, file: io.FileIO, contents: _Contents, options: Options, warn: Callable[[str], None]
    ) -> None:
        frame_format, self._frames = describe_array(
            name, contents.shape, contents.dtype, options.in_format, options.in_white
        )
        options.refuse(
            (flag for flag in options.given_in("Raw input") if flag not in ("in_format", "in_white")),
            f"describes raw frames, and {name} has a header that describes its own. Leave it out.",
        )
        if contents.fortran_order and self._frames > 1:
            raise InputError(
                f"{name} is in Fortran order, which mixes its frames. Save numpy.ascontiguousarray of the array."
            )
        self._contents, self._file = contents, file
        self._stored_bytes = math.prod(contents.shape) // self._frames * contents.dtype.itemsize
        super().__init__(name, file, frame_format, options, warn)

    @property
    def _frame_bytes(self) -> int:
        return self._stored_bytes

    def _count(self, length: int) -> int:
        whole = min(length // self._stored_bytes, self._frames)
        if whole < self._frames:
            message = (
                f"{self.name} is cut short: its shape {self._contents.shape} takes "
                f"{self._frames * self._stored_bytes:,} bytes, and it holds {length:,}."
            )
            if not whole:
                raise InputError(f"{message} Save it again.")
            self.damaged(message)
        elif length > whole * self._stored_bytes:
            self.warn(f"{self.name} goes on past the end of its array. Only the first array in it is read.")
        return whole

    def read_into(self, buffer: memoryview) -> bool:
        shape, fortran_order, dtype = self._contents
        if dtype == self._frame_format.format.dtype and not fortran_order:
            return self._read_stored(buffer)
        stored = np.empty(self._stored_bytes, np.uint8)
        if not self._read_stored(stored.data):
            return False
        samples = stored.view(dtype)
        pack_array(samples.reshape(shape, order="F") if fortran_order else samples, self._frame_format, buffer)
        return True

    def _read_stored(self, buffer: memoryview) -> bool:
        """`numpy.save` writes over a file in place, and the rest would then be another array's."""
        if not super().read_into(buffer):
            return False
        if not is_unchanged(self.identity, os.fstat(self._file.fileno())):
            self.damaged(f"{self.name} is damaged: it was changed while it was being read.")
            return False
        return True
