"""Reads raw frames, which follow each other with no header, from a file or a pipe."""

import io
import os

from gpuconv.errors import InputError
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import count_frames, length_mismatch_text, short_frame_bytes
from gpuconv.sources.base import Warn
from gpuconv.sources.file_names import probe_hint
from gpuconv.sources.stream import ByteStreamSource

STANDARD_INPUT = "standard input"


class LengthMismatchError(InputError):
    """The input is shorter than one frame of the given format and size."""

    finding = ""  # the message without the sentence that points to `probe`


def is_named_file(name: str) -> bool:
    """Return whether the input is a regular file that a command can name. A pipe or a file in memory is not."""
    return name not in ("-", STANDARD_INPUT) and os.path.isfile(name)


def refuse_skipping_all(name: str, offset: int, length: int) -> None:
    """Raise InputError if --in-offset leaves nothing to read. `length` is the number of bytes after the offset."""
    if offset and length <= 0:
        raise InputError(f"--in-offset {offset} skips all {length + offset:,} bytes of {name}. Give a smaller offset.")


class RawSource(ByteStreamSource):
    """Raw frames of one format. `stored_bytes` is a frame's length in the input, if that differs from its format's."""

    kind = "raw"
    fits = True  # whether the length of the input is a whole number of frames

    def __init__(
        self, name: str, file: io.FileIO, frame_format: FrameFormat, options: Options, warn: Warn, stored_bytes: int = 0
    ) -> None:
        super().__init__(name, file, options, warn)
        self._frame_format, self._stored_bytes = frame_format, stored_bytes or frame_format.layout.frame_bytes
        self._offset = options.in_offset or 0
        self._data_start = self._stream.position + self._offset  # Standard input may be a file that is partly read.
        self._first_byte = bytearray(1)  # of a pipe's next frame; see `_go_to`
        self._short_bytes = short_frame_bytes(frame_format)
        if self._short_bytes and options.in_frame_bytes == self._short_bytes:
            self._stored_bytes = self._short_bytes
        if not self.live:
            self.total = self._frames_in(self.identity.st_size - self._data_start)

    def decoder_notes(self) -> list[str]:
        note = "Each frame lacks its last chroma byte, as a buffer from Android does. Its neighbour is repeated."
        return [note] if self._lacks_last_byte else []

    @property
    def _lacks_last_byte(self) -> bool:
        return self._stored_bytes == self._short_bytes

    def read_into(self, buffer: memoryview) -> bool:
        # The last frame may lack the padding at its end, so that padding is skipped on the way to the next frame.
        buffer = buffer[: len(buffer) - self._frame_format.layout.frame_bytes + self._frame_format.layout.extent]
        if self.live:
            buffer[:1] = self._first_byte
        is_whole = self._stream.fill(buffer[1 if self.live else 0 : -1 if self._lacks_last_byte else None])
        if not is_whole and self.live:
            length = self._stream.position - self._data_start
            self.total = self._frames_in(length)
            is_whole = self._lacks_last_byte and length == self._short_bytes
        elif not is_whole:
            self.damaged(f"{self.name} became shorter while it was being read.")
        if self._lacks_last_byte:
            buffer[-1] = buffer[-3]
        return is_whole

    def _go_to(self, index: int) -> bool:
        if self.total is not None:
            return index < self.total
        # The only way to learn whether a pipe has another frame is to read its first byte.
        start = self._data_start + index * self._stored_bytes
        if self._stream.go_to(start) and self._stream.fill(memoryview(self._first_byte)):
            return True
        self.total = self._frames_in(self._stream.position - self._data_start)
        return False

    def _prepare(self, index: int, repeats: int) -> FrameInfo:
        if not self.live:
            self._stream.go_to(self._data_start + index * self._stored_bytes)
        return self.frame_info(index, self._frame_format, repeats)

    def _frames_in(self, length: int) -> int:
        """Return the number of frames, given the input's whole length after the offset. Leftover bytes are damage."""
        refuse_skipping_all(self.name, self._offset, length)
        frames, self.fits = count_frames(self._frame_format.layout, length)
        # The length of a pipe comes too late to say where its second frame started.
        if (short := self._short_bytes) and not (self.fits or length % short or (self.live and length > short)):
            self._stored_bytes = self._stored_bytes if self.options.in_frame_bytes else short
        if self._lacks_last_byte:
            frames, self.fits = length // self._stored_bytes, length % self._stored_bytes == 0
        if not self.fits:
            subject = f"{self.name}, after its offset," if self._offset else self.name
            finding = length_mismatch_text(subject, length, self._frame_format)
            hint = f"\n{probe_hint(self.name)}" if is_named_file(self.name) else ""
            if not frames:
                error = LengthMismatchError(finding + hint)
                error.finding = finding
                raise error
            self.damaged(finding if self.options.keep_going else finding + hint)
        return frames
