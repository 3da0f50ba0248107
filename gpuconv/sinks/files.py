"""Sinks that make one file or stream: raw frames back to back, y4m, one array, or a single image."""

import struct
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpuconv.errors import UsageError
from gpuconv.filetypes import y4m
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, Payload, Sink, SinkInput
from gpuconv.sinks.losses import AlphaWatch
from gpuconv.system.atomic import FileIdentities, OutputFile, resolve_links


class FileSink(Sink[Payload]):
    """The base of the sinks that write one file. The file gets its name only when it is complete."""

    def __init__(self, path: Path | None, inputs: FileIdentities, overwrite: bool) -> None:
        self._path = path
        self._file = OutputFile(path and resolve_links(path), overwrite=overwrite)
        self._file.check(inputs)

    def finish(self) -> None:
        self._file.commit(self.announce)

    def close(self) -> None:
        self._file.close()


class RawSink(FileSink[None]):
    """Writes frames one after another, with no header and no padding."""

    def encode(self, frame: ConvertedFrame) -> None:
        return None

    def write(self, frame: ConvertedFrame, payload: None) -> None:
        self.bytes_written += self._file.write([frame.result.data])
        self._stored(frame)


class Y4mSink(RawSink):
    """Writes a y4m stream: a header, and then each frame after a marker."""

    def __init__(self, path: Path | None, reader: SinkInput, overwrite: bool) -> None:
        super().__init__(path, reader.identities, overwrite)
        self._source, self._frames, self._start = reader.source, 0, Fraction(0)
        self._alpha = AlphaWatch(reader.source, "add --format yuva444p")

    def encode(self, frame: ConvertedFrame) -> None:
        self._alpha.look_at(frame)

    def write(self, frame: ConvertedFrame, payload: None) -> None:
        source, result = self._source, frame.spec.result
        rate = source.selected_rate
        if not self._frames:
            self._start = frame.info.time
            header = y4m.header(result.format, result.size, frame.spec.result_colour.values, rate)
            self.bytes_written += self._file.write([header])
            self._warn_of_lost_tracks()
        if abs((frame.info.time - self._start) * rate - self._frames) >= 1:
            source.warn(
                f"The frames of {source.name} are not evenly spaced in time, and y4m has no times, only a frame rate. "
                "To keep the times, write .mkv or .mp4."
            )
        self._frames += 1
        self.bytes_written += self._file.write([y4m.MARKER, frame.result.data])
        self._stored(frame)

    def _warn_of_lost_tracks(self) -> None:
        """Warn of the tracks that a y4m file lacks. A pipe gets no warning, because --like can add them later."""
        source = self._source
        if not self._file.place or not (tracks := source.other_tracks()):
            return
        for kind, words in ("audio", "audio"), ("subtitle", "subtitles"):
            if tracks.info.wanted_streams(kind, source.options):
                source.warn(
                    f"The output lacks the {words} of {tracks.name}, because y4m holds only frames. "
                    f"Write .mkv to keep the {words}, or add --no-{words} to turn this warning off."
                )


class ArraySink(RawSink):
    """Writes a `.npy` file. That is raw frames after a header, which is filled in when their number is known."""

    HEADER_BYTES = 128  # enough for any shape, and a multiple of the 64 that the format asks for
    _frame_format: FrameFormat | None = None
    _frames = 0

    def write(self, frame: ConvertedFrame, payload: None) -> None:
        if not self._frame_format:
            self._frame_format = frame.spec.result
            self.bytes_written += self._file.write([bytes(self.HEADER_BYTES)])
        self.repeated += frame.info.repeats - 1
        for _ in range(frame.info.repeats):
            super().write(frame, payload)
            self._frames += 1

    def finish(self) -> None:
        assert self._frame_format
        format = self._frame_format.format
        shape = (self._frames, *format.shape(self._frame_format.size))
        text = repr({"descr": np.dtype(format.dtype).str, "fortran_order": False, "shape": shape})
        magic = np.lib.format.magic(1, 0)
        length = self.HEADER_BYTES - len(magic) - 2
        self._file.rewrite_start(magic + struct.pack("<H", length) + f"{text:{length - 1}}\n".encode())
        super().finish()


class ImageSink(FileSink[Pieces]):
    """Writes one image. It keeps the encoded frame until the end, when it is known to be the only one."""

    def __init__(self, path: Path, encoder: Encoder, inputs: FileIdentities, options: Options) -> None:
        super().__init__(path, inputs, options.overwrite)
        self._encoder, self._start = encoder, options.start
        self._held: list[bytes] | None = None

    @property
    def wants_png(self) -> bool:
        return self._encoder.wants_png

    def encode(self, frame: ConvertedFrame) -> Pieces:
        return self._encoder.encode(frame)

    def write(self, frame: ConvertedFrame, payload: Pieces) -> None:
        if self._held:
            assert self._path
            choice = "Choose one with --frame N or --times T"
            if self._start is not None:
                choice = f"Use --times {float(self._start):.15g} in place of --start to get the frame at that time"
            raise UsageError(
                f"{self._path} can hold one image, but more than one frame is selected. {choice}, "
                f"or write them all to a folder or a pattern such as "
                f"{self._path.with_suffix('')}_%06d{self._path.suffix}."
            )
        self._held = [bytes(piece) for piece in payload]
        self._stored(frame)

    def finish(self) -> None:
        self.bytes_written = self._file.write(self._held or ())
        super().finish()
