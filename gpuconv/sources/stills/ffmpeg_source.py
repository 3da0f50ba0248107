"""Opens a file with FFmpeg. An image file gets extra checks, so that its damage means lost pixels, as for any image."""

import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from fractions import Fraction

from gpuconv.model.frames import FrameInfo
from gpuconv.options.table import Options
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.jpeg.segments import JPEG_SIGNATURE, read_segments
from gpuconv.sources.stills.ffmpeg_checks import check_image, has_check
from gpuconv.sources.stills.ffmpeg_colour import has_colour_header, read_colour_header
from gpuconv.sources.video.source import VideoSource

_COPY_BYTES = 2**20  # how much is copied at a time


def open_with_ffmpeg(name: str, file: io.FileIO, kind: str | None, options: Options, warn: Warn) -> Source:
    """Return the source for any file that FFmpeg decodes. `kind` is the name of its signature, if it has one."""
    is_image = has_check(file) or has_colour_header(file)
    return (FfmpegImageSource if is_image else VideoSource)(name, file, options, warn, kind)


class FfmpegImageSource(VideoSource):
    """An image file that FFmpeg decodes. It reports damage that FFmpeg misses, and repairs flaws that it refuses."""

    def __init__(self, name: str, file: io.FileIO, options: Options, warn: Warn, signature: str | None) -> None:
        original = GuardedFile(name, file, os.fstat(file.fileno()))
        self._check = check_image(original)
        colour = read_colour_header(original, lambda flaw: warn(f"{name} has all its pixels, but {flaw}."))
        if self._check.repaired:
            with file:
                file = _temporary_copy(original, self._check.repaired)
        super().__init__(name, file, options, warn, signature, colour)
        self.identity, self.identities = original.identity, [original.identity]
        self._jpegs = enumerate(_split_jpegs(file.fileno()) if signature == "JPEG" else ())
        self._end_index, self._end_time = 0, Fraction(0)  # where the last frame that was described ends

    def start(self) -> None:
        if self.selection.needs_total or not self._check.good_frames:
            self._report_check()
        super().start()

    def next_frame_info(self) -> FrameInfo | None:
        info = super().next_frame_info()
        reaches_damage = info.index >= self._check.good_frames if info else self._selects_more()
        if reaches_damage:
            self._report_check()
        if info:
            self._check_jpeg(info.index)
            self._end_index, self._end_time = info.index + 1, info.time + info.duration
        return info

    def _report_check(self) -> None:
        """Report any damage that `check_image` found, unless damage has been reported already."""
        if self._check.damage and not self.was_damaged:
            self._damaged_after(self._check.good_frames, self._check.damage)

    def _selects_more(self) -> bool:
        """Return whether the selection reaches past the frames that have been described."""
        selection = self.selection
        if self._selector and self._selector.finished and not selection.end:
            return False
        if selection.end is not None:
            return self._end_time < selection.end
        return selection.stop is None or self._end_index + selection.step <= selection.stop

    def _check_jpeg(self, index: int) -> None:
        """Check one picture of a stream of JPEGs. FFmpeg conceals what a scan lacks, usually without a message."""
        if data := next((data for jpeg_index, data in self._jpegs if jpeg_index == index), None):
            from gpuconv.sources.jpeg.picture import JpegPicture

            try:
                damage = JpegPicture(data).find_damage(self.name)
            except EOFError as error:
                damage = str(error)
            if damage:
                self._damaged_after(index, damage)


def _temporary_copy(file: GuardedFile, pieces: Sequence[range | bytes]) -> io.FileIO:
    """Return a temporary file that is made of these pieces. Each is a range of `file`, or new bytes."""
    with tempfile.TemporaryFile() as copy:
        for piece in pieces:
            if isinstance(piece, bytes):
                copy.write(piece)
            else:
                copy.writelines(file.read_at(at, min(_COPY_BYTES, piece.stop - at)) for at in piece[::_COPY_BYTES])
        copy.seek(0)
        return io.FileIO(os.dup(copy.fileno()))


def _split_jpegs(descriptor: int) -> Iterator[bytes]:
    """Yield each picture of a stream of JPEGs. Only a little more than one picture is in memory at a time."""
    position, window = 0, 2**16
    while data := os.pread(descriptor, window, position):
        start, reaches_end = data.find(JPEG_SIGNATURE), len(data) < window
        segments = read_segments(data, start) if start >= 0 else []
        if segments and (reaches_end or segments[-1].end + 2 < window):
            yield data[start : segments[-1].end]
            position += segments[-1].end
        elif reaches_end:
            return
        elif start:  # Move the window to the picture's start. If there is none, a signature may cross the window's end.
            position += start if start > 0 else window - 2
        else:  # The picture is longer than the window.
            window *= 2
