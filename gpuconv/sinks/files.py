"""Sinks that make one file or stream: raw frames back to back, one array, or a single image."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuconv.errors import OutputError, UsageError
from gpuconv.planning.picture import Picture
from gpuconv.sinks.atomic import OutputFile
from gpuconv.sinks.base import Converted, Encoder, Payload, Sink


class _FileSink(Sink[Payload]):
    def __init__(self, path: Path | None, inputs: Sequence[os.stat_result], overwrite: bool) -> None:
        self._path = path
        # The file that a link points to is replaced, and the link stays.
        linked = path and os.path.islink(path) and os.path.isfile(path)
        self._file = OutputFile(path.resolve() if path and linked else path, overwrite=overwrite)
        self._file.check(inputs)

    def finish(self) -> None:
        self._file.commit()

    def close(self) -> None:
        self._file.close()


class RawSink(_FileSink[None]):
    _size = None

    def encode(self, frame: Converted) -> None:
        return None

    def write(self, frame: Converted, payload: None) -> None:
        size = frame.spec.result.size
        self._size = self._size or size
        if size != self._size:
            raise OutputError(
                f"The picture changes from {self._size} to {size} at frame {frame.index}, and this output has one "
                f"size. Add --resize {self._size}, or write a folder of PNGs."
            )
        self.bytes_written += self._file.write([frame.result.data])


class ArraySink(RawSink):
    """A `.npy` file: raw frames, after a header whose count is filled in at the end."""

    HEADER_BYTES = 128  # enough for any shape, and a multiple of the 64 that the format asks for
    _picture: Picture | None = None
    _frames = 0

    def write(self, frame: Converted, payload: None) -> None:
        if not self._picture:
            self._picture = frame.spec.result
            self.bytes_written += self._file.write([bytes(self.HEADER_BYTES)])
        super().write(frame, payload)
        self._frames += 1

    def finish(self) -> None:
        assert self._picture
        format = self._picture.format
        shape = (self._frames, *format.shape(self._picture.size))
        text = repr({"descr": np.dtype(format.dtype).str, "fortran_order": False, "shape": shape})
        magic = np.lib.format.magic(1, 0)
        length = self.HEADER_BYTES - len(magic) - 2
        self._file.rewrite_start(magic + struct.pack("<H", length) + f"{text:{length - 1}}\n".encode())
        super().finish()


class ImageSink(_FileSink[list[bytes]]):
    """Holds its frame until the end, when it is known to be the only one."""

    def __init__(self, path: Path, encoder: Encoder, inputs: Sequence[os.stat_result], overwrite: bool) -> None:
        super().__init__(path, inputs, overwrite)
        self._encoder = encoder
        self._held: list[bytes] | None = None

    def encode(self, frame: Converted) -> list[bytes]:
        return self._encoder(frame.result, frame.spec.result)

    def write(self, frame: Converted, payload: list[bytes]) -> None:
        if self._held:
            assert self._path
            raise UsageError(
                f"{self._path} can hold one image, but more than one frame is selected. Choose one with --frame N, "
                f"or write them all to a folder or a pattern such as "
                f"{self._path.with_suffix('')}_%06d{self._path.suffix}."
            )
        self._held = payload

    def finish(self) -> None:
        self.bytes_written = self._file.write(self._held or ())
        super().finish()
