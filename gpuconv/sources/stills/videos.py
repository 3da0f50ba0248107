"""Image files whose frames FFmpeg decodes, read page by page like any other."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.sources.detect import open_video
from gpuconv.sources.stills.decoded import ImageReader
from gpuconv.sources.stills.headers import count_frames


@dataclass
class VideoFrame:
    frame_format: FrameFormat
    data: NDArray[np.uint8]
    exif: bytes | None = None
    damage: str | None = None  # the video's source reports its own

    def pack(self, buffer: memoryview) -> None:
        buffer[:] = self.data.data


class VideoFrames:
    """One stream of a file, read forwards."""

    def __init__(self, reader: ImageReader, stream: int = 0) -> None:
        options = Options(keep_going=reader.options.keep_going, threads=reader.options.threads, stream=stream)
        self._source = open_video(reader.name, reader.image.file, reader.kind, options, reader.warn)
        reader.videos.append(self._source)
        self._source.start()

    def next_frame(self) -> VideoFrame | None:
        if header := self._source.next_frame_info():
            self._index = header.index
            frame = VideoFrame(
                replace(header.frame_format, still=True), np.empty(header.frame_format.layout.frame_bytes, np.uint8)
            )
            return frame if self._source.read_into(frame.data.data) else None
        return None

    def frame(self, index: int) -> VideoFrame:
        while frame := self.next_frame():
            if self._index == index:
                return frame
        raise EOFError("FFmpeg finds fewer frames than it should have")


class VideoReader(ImageReader):
    """For a file in a sequence that would be a video on its own, so that it gives the same frames in both."""

    _frames: VideoFrames | None = None

    def open(self) -> None:
        self.pages = count_frames(self.file, self.kind, quickly=False)

    def decode(self, page: int) -> VideoFrame:
        self._frames = self._frames or VideoFrames(self)
        frame = self._frames.frame(page)
        # Going on to the end also makes the source report any damage there.
        if page == self.pages - 1 and self._frames.next_frame():
            self.lost_pages = "it has more frames than its headers show"
        return frame
