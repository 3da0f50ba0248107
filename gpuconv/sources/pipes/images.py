"""The source for PNG and JPEG files that follow each other in a pipe, which includes Motion JPEG."""

import os
from typing import Any

from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.sources.base import Warn
from gpuconv.sources.pipes.splitting import PictureSplitter
from gpuconv.sources.stills.image_file import ImageFile
from gpuconv.sources.stills.reader import ImageReader, errors_as_damage, open_reader
from gpuconv.sources.stills.source import ImageSource
from gpuconv.sources.stream import ByteStream
from gpuconv.system.unnamed_file import file_in_memory


class PipedImagesSource(ImageSource):
    """Gives the same frames as a folder of the same files. Only one file is in memory at a time."""

    kind = "sequence"
    live = True

    def __init__(self, stream: ByteStream, splitter: PictureSplitter, options: Options, warn: Warn) -> None:
        super().__init__(stream.name, os.fstat(stream.file.fileno()), options, warn)
        self._stream, self._splitter = stream, splitter
        self._file: ImageFile | None = None
        self._frames = range(0)  # the indices of the current file's frames

    def interrupt(self) -> None:
        self._stream.interrupt()

    def close(self) -> None:
        self._close_file()
        self._stream.file.close()

    def details(self) -> dict[str, Any]:
        assert self._file
        container = self._file.kind.lower()
        if self._go_to(1):
            return super().details()
        self.kind = "image"
        return {"frames": 1, "frames_exact": True, "container": container}

    def _go_to(self, index: int) -> bool:
        while self.total is None and index >= self._frames.stop:
            self._report_lost_pages()
            self._close_file()
            self._receive_file()
        return index < self._frames.stop

    def _locate(self, index: int) -> tuple[ImageReader, int]:
        assert self._file
        if not self._reader:
            with errors_as_damage(self._file):
                use_ffmpeg = self._file.needs_ffmpeg()
            self._reader = open_reader(self._file, self.options, self.warn, use_ffmpeg=use_ffmpeg)
        return self._reader, index - self._frames.start

    def _receive_file(self) -> None:
        """Make the next file the current one. At the end of the pipe, set `total`."""
        picture, first = self._splitter.next_picture(), self._frames.stop
        if picture.follows_a_loss:
            self.damaged(
                f"{self.name} is damaged after {counted(first, 'frame')} (the next image is incomplete, or is neither "
                "PNG nor JPEG)."
            )
        elif picture.skipped:
            self.warn(f"{self.name} has bytes that belong to no PNG or JPEG picture. They are skipped.")
        if not picture.data:
            self.total = first
            return
        file = file_in_memory(self.name, [picture.data]).open()
        self._file = ImageFile(self.name, file, os.fstat(file.fileno()), picture.kind)
        self._frames = range(first, first + (self._file.count_frames() if picture.kind == "PNG" else 1))

    def _close_file(self) -> None:
        super().close()
        if self._file:
            self._file.file.close()
