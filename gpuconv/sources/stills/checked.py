"""A picture file that FFmpeg decodes, judged by the same rule as any other image: damage is lost pixels."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from gpuconv.model.frames import FrameInfo
from gpuconv.options.table import Options
from gpuconv.sources.stills.inspection import inspect_picture
from gpuconv.sources.stills.jpeg_segments import read_segments
from gpuconv.sources.stills.pinned import PinnedFile
from gpuconv.sources.video.source import VideoSource

_PIECE = 2**20


class PictureVideoSource(VideoSource):
    def __init__(
        self, name: str, file: io.FileIO, options: Options, warn: Callable[[str], None], signature: str | None
    ) -> None:
        identity = os.fstat(file.fileno())
        pinned = PinnedFile(name, file, identity)
        self._inspection = inspect_picture(pinned)
        if self._inspection.mended:
            with file:
                file = _copy_of(pinned, self._inspection.mended)
        super().__init__(name, file, options, warn, signature)
        self.identity, self.identities = identity, [identity]
        self._jpegs = enumerate(_jpegs(file.fileno()) if signature == "JPEG" else ())
        self._frames, self._end_time = 0, Fraction(0)

    def start(self) -> None:
        if self.selection.count or not self._inspection.good_frames:
            self._report_damage()
        super().start()

    def next_frame_info(self) -> FrameInfo | None:
        header = super().next_frame_info()
        reaches_damage = header.index >= self._inspection.good_frames if header else self._wants_more()
        if reaches_damage:
            self._report_damage()
        if header:
            self._check_jpeg(header.index)
            self._frames, self._end_time = header.index + 1, header.time + header.duration
        return header

    def _report_damage(self) -> None:
        if self._inspection.damage and not self.was_damaged:
            self._damaged_after(self._inspection.good_frames, self._inspection.damage)

    def _wants_more(self) -> bool:
        """Whether the selection reaches past the frames that have come."""
        selection = self.selection
        if selection.end is not None:
            return self._end_time < selection.end
        return selection.stop is None or self._frames + selection.step <= selection.stop

    def _check_jpeg(self, index: int) -> None:
        """FFmpeg's decoder makes up what a scan lacks, mostly without a word."""
        if data := next((data for number, data in self._jpegs if number == index), None):
            from gpuconv.sources.stills.jpeg import Jpeg

            try:
                damage = Jpeg(data).damage(self.name)
            except EOFError as error:
                damage = str(error)
            if damage:
                self._damaged_after(index, damage)


def _copy_of(file: PinnedFile, pieces: Sequence[range | bytes]) -> io.FileIO:
    with tempfile.TemporaryFile() as copy:
        for piece in pieces:
            if isinstance(piece, bytes):
                copy.write(piece)
            else:
                copy.writelines(file.part(start, min(_PIECE, piece.stop - start)) for start in piece[::_PIECE])
        copy.seek(0)
        return io.FileIO(os.dup(copy.fileno()))


def _jpegs(descriptor: int) -> Iterator[bytes]:
    """Yield each picture of a stream of JPEGs. Only a little more than one is in memory at a time."""
    position, size = 0, 2**16
    while data := os.pread(descriptor, size, position):
        start, is_last = data.find(b"\xff\xd8\xff"), len(data) < size
        segments = read_segments(data, start) if start >= 0 else []
        if segments and (is_last or segments[-1].end + 2 < size):
            yield data[start : segments[-1].end]
            position += segments[-1].end
        elif is_last:
            return
        elif start:
            position += start if start > 0 else size - 2
        else:
            size *= 2
