"""An `ImageReader` for the image files whose frames FFmpeg decodes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.sources.stills.ffmpeg_source import open_with_ffmpeg
from gpuconv.sources.stills.reader import ImageReader


@dataclass
class FfmpegPage:
    """A `Page` that FFmpeg has decoded."""

    frame_format: FrameFormat
    data: NDArray[np.uint8]
    exif: bytes | None = None
    damage: str | None = None  # It stays None, because the video source reports damage itself.

    def pack(self, buffer: memoryview) -> None:
        buffer[:] = self.data.data

    def pack_numbers(self, buffer: memoryview, format: PixelFormat) -> None:
        self.pack(buffer)


class FfmpegPages:
    """The frames of the video in a reader's file. They can only be read forwards."""

    def __init__(self, reader: ImageReader) -> None:
        options = Options(keep_going=reader.options.keep_going, threads=reader.options.threads)
        self._source = open_with_ffmpeg(reader.name, reader.file.file, reader.file.kind, options, reader.warn)
        reader.videos.append(self._source)
        self._source.start()

    def read_next(self) -> FfmpegPage | None:
        """Decode the next frame. Return None after the last one."""
        if not (info := self._source.next_frame_info()):
            return None
        self._index, data = info.index, np.empty(info.frame_format.layout.frame_bytes, np.uint8)
        return FfmpegPage(replace(info.frame_format, still=True), data) if self._source.read_into(data.data) else None

    def read(self, index: int) -> FfmpegPage:
        """Decode up to the frame with this index, and return it."""
        while page := self.read_next():
            if self._index == index:
                return page
        raise EOFError("FFmpeg finds fewer frames than its headers show")


class FfmpegImageReader(ImageReader):
    """Reads a file of a sequence that would be a video on its own, so that it gives the same frames in both cases."""

    _decoder: FfmpegPages | None = None

    def open(self) -> None:
        self.pages = self.file.count_frames(quickly=False)

    def decode(self, page: int) -> FfmpegPage:
        self._decoder = self._decoder or FfmpegPages(self)
        decoded = self._decoder.read(page)
        # Reading past the last page also makes the video source report any damage at the end of the file.
        if page == self.pages - 1 and self._decoder.read_next():
            self.lost_pages = "it has more frames than its headers show"
        return decoded
