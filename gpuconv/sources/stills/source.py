"""One image file as a source, and what a sequence of them shares with it."""

import os
from abc import abstractmethod
from collections.abc import Callable
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

from gpuconv.errors import InputError
from gpuconv.model.frames import FrameInfo
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options
from gpuconv.sources.base import CountedSource
from gpuconv.sources.stills.decoded import ImageReader, Page
from gpuconv.sources.stills.pinned import ImageFile, LostFrameError
from gpuconv.sources.stills.readers import damage_text, open_reader, read_page

_UNTIMED_SECONDS = Fraction(1, 10)  # for which browsers show a frame that has no duration


class ImageSource(CountedSource):
    _reader: ImageReader | None = None
    _page: Page | None = None
    _good = 0
    _passed_over = False
    _seconds = 0.0

    def read_into(self, buffer: memoryview) -> bool:
        assert self._page
        self._page.pack(buffer)
        self._page = None
        return True

    def interrupt(self) -> None:
        if reader := self._reader:
            for video in reader.videos:
                video.interrupt()

    def close(self) -> None:
        """Close the file that is being read. A sequence may then open another."""
        if reader := self._reader:
            self._reader = None
            with reader.image.file:
                for video in reader.videos:
                    video.close()
                    self._seconds += video.decoder_seconds()

    def decoder_seconds(self) -> float:
        return self._seconds

    def nothing_selected(self, total: int, last: Fraction | None = None) -> InputError:
        if self._passed_over:
            return InputError(f"No selected frame of {self.name} can be read, so --keep-going cannot help.")
        return super().nothing_selected(total, last)

    def _prepare(self, index: int, repeats: int) -> FrameInfo | None:
        try:
            reader, number = self._locate(index)
            self._page = page = read_page(reader, number)
        except LostFrameError as error:
            if self.total == 1:
                raise error.hopeless() from error
            self.damaged(f"{error} It follows {counted(self._good, 'good frame')}.")
            self._passed_over = True
            return None
        self.was_damaged |= any(video.was_damaged for video in reader.videos)
        if page.damage:
            good = counted(self._good, "good frame")
            self.damaged(f"{damage_text(reader, page.damage)} It follows {good}, and a part of it is there.")
        self._good += 1
        return self.frame_info(index, page.frame_format, repeats, page.exif if self.options.keep_exif else None)

    def _report_lost_pages(self) -> None:
        """Call this when the frames after the last of the open file would be needed."""
        if (reader := self._reader) and (damage := reader.lost_pages):
            reader.lost_pages = None
            self.damaged(f"{damage_text(reader, damage)} Frames are lost after {counted(reader.pages, 'good frame')}.")

    @abstractmethod
    def _locate(self, index: int) -> tuple[ImageReader, int]:
        """Return the reader of a frame's file, and the number of its page there."""


class StillSource(ImageSource):
    """Most have one frame. The pages of a TIFF are frames too, as are those of an animated WebP or AVIF."""

    kind = "image"

    def __init__(self, image: ImageFile, options: Options, warn: Callable[[str], None]) -> None:
        super().__init__(image.name, os.fstat(image.file.fileno()), options, warn)
        try:
            self._reader = reader = open_reader(image, options, warn)
        except LostFrameError as error:
            raise error.hopeless() from error
        self.total, self._container = reader.pages, image.kind.lower()
        if reader.durations:
            self.refuse_given_times()
            durations = [
                duration or max(1, round(_UNTIMED_SECONDS / reader.time_base)) for duration in reader.durations
            ]
            edges = list(pairwise(accumulate(durations, initial=0)))
            self.kind, self.timed = "video", True
            self.timing = Timing(len(edges) / (sum(durations) * reader.time_base), reader.time_base, edges=edges)

    def start(self) -> None:
        if self.selection.count or self.options.like:  # both depend on the total
            self._report_lost_pages()
        super().start()

    def details(self) -> dict[str, Any]:
        timing = super().details() if self.total != 1 else {"frames": 1, "frames_exact": True}
        return timing | {"container": self._container}

    def _reach(self, index: int) -> bool:
        if not (exists := super()._reach(index)):
            self._report_lost_pages()
        return exists

    def _locate(self, index: int) -> tuple[ImageReader, int]:
        assert self._reader
        return self._reader, index
