"""Sinks that make one file or stream: raw frames back to back, y4m, one array, or a single image."""

import struct
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpuconv import y4m
from gpuconv.errors import UsageError
from gpuconv.planning.picture import Picture
from gpuconv.sinks.atomic import Inputs, OutputFile, followed
from gpuconv.sinks.base import Converted, Encoder, Payload, Pieces, Sink
from gpuconv.sinks.losses import AlphaWatch
from gpuconv.sources.feed import Feed


class FileSink(Sink[Payload]):
    def __init__(self, path: Path | None, inputs: Inputs, overwrite: bool) -> None:
        self._path = path
        self._file = OutputFile(path and followed(path), overwrite=overwrite)
        self._file.check(inputs)

    def finish(self) -> None:
        self._file.commit(self.announce)

    def close(self) -> None:
        self._file.close()


class RawSink(FileSink[None]):
    def encode(self, frame: Converted) -> None:
        return None

    def write(self, frame: Converted, payload: None) -> None:
        self.bytes_written += self._file.write([frame.result.data])


class Y4mSink(RawSink):
    def __init__(self, path: Path | None, feed: Feed, overwrite: bool) -> None:
        super().__init__(path, feed.identities, overwrite)
        self._source, self._frames, self._start = feed.source, 0, Fraction(0)
        self._alpha = AlphaWatch(feed.source, "add --format yuva444p")

    def encode(self, frame: Converted) -> None:
        self._alpha.look_at(frame)

    def write(self, frame: Converted, payload: None) -> None:
        source, result = self._source, frame.spec.result
        rate = source.selected_rate
        if not self._frames:
            self._start = frame.header.time
            header = y4m.header(result.format, result.size, frame.spec.result_colour.values, rate)
            self.bytes_written += self._file.write([header])
        if abs((frame.header.time - self._start) * rate - self._frames) >= 1:
            source.warn(
                f"The frames of {source.name} do not keep to one rate, and y4m has no times. Write .mkv or .mp4."
            )
        self._frames += 1
        self.bytes_written += self._file.write([y4m.MARKER, frame.result.data])


class ArraySink(RawSink):
    """A `.npy` file: raw frames, after a header whose count is filled in at the end."""

    HEADER_BYTES = 128  # enough for any shape, and a multiple of the 64 that the format asks for
    _picture: Picture | None = None
    _frames = 0

    def write(self, frame: Converted, payload: None) -> None:
        if not self._picture:
            self._picture = frame.spec.result
            self.bytes_written += self._file.write([bytes(self.HEADER_BYTES)])
        self.repeated += frame.header.repeats - 1
        for _ in range(frame.header.repeats):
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


class ImageSink(FileSink[Pieces]):
    """Holds its frame until the end, when it is known to be the only one."""

    def __init__(self, path: Path, encoder: Encoder, inputs: Inputs, overwrite: bool) -> None:
        super().__init__(path, inputs, overwrite)
        self._encoder = encoder
        self._held: list[bytes] | None = None

    @property
    def wants_png(self) -> bool:
        return self._encoder.wants_png

    def encode(self, frame: Converted) -> Pieces:
        return self._encoder.encode(frame)

    def write(self, frame: Converted, payload: Pieces) -> None:
        if self._held:
            assert self._path
            raise UsageError(
                f"{self._path} can hold one image, but more than one frame is selected. Choose one with --frame N, "
                f"or write them all to a folder or a pattern such as "
                f"{self._path.with_suffix('')}_%06d{self._path.suffix}."
            )
        self._held = [bytes(piece) for piece in payload]

    def finish(self) -> None:
        self.bytes_written = self._file.write(self._held or ())
        super().finish()
