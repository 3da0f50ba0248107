"""Sinks that make one file or stream: raw frames back to back, or a single PNG."""

import os
from pathlib import Path

from gpuconv.errors import OutputError, UsageError
from gpuconv.sinks.atomic import OutputFile
from gpuconv.sinks.base import Converted, Payload, Sink
from gpuconv.sinks.png import encode_png


class _FileSink(Sink[Payload]):
    def __init__(self, path: Path | None, source: os.stat_result, overwrite: bool) -> None:
        self._path = path
        # The file that a link points to is replaced, and the link stays.
        linked = path and os.path.islink(path) and os.path.isfile(path)
        self._file = OutputFile(path.resolve() if path and linked else path, overwrite=overwrite)
        self._file.check(source)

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
                f"The picture changes from {self._size} to {size} at frame {frame.index}, and raw output has one size. "
                f"Add --resize {self._size}, or write a folder of PNGs."
            )
        self.bytes_written += self._file.write([frame.result.data])


class ImageSink(_FileSink[list[bytes]]):
    """Holds its frame until the end, when it is known to be the only one."""

    _held: list[bytes] | None = None

    def encode(self, frame: Converted) -> list[bytes]:
        return encode_png(frame.result, frame.spec.result)

    def write(self, frame: Converted, payload: list[bytes]) -> None:
        if self._held:
            assert self._path
            raise UsageError(
                f"{self._path} can hold one image, but more than one frame is selected. Choose one with --frame N, "
                f"or write them all to a folder or a pattern such as {self._path.with_suffix('')}_%06d.png."
            )
        self._held = payload

    def finish(self) -> None:
        self.bytes_written = self._file.write(self._held or ())
        super().finish()
