"""The sources for one image file and for a sequence of image files."""

import io
import os
import stat
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from gpuconv.errors import InputError
from gpuconv.filetypes.signatures import identify_file
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameInfo
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options
from gpuconv.sources.base import IndexedSource, Warn
from gpuconv.sources.guarded_file import LostFrameError, is_unchanged
from gpuconv.sources.stills.image_file import ImageFile
from gpuconv.sources.stills.listing import list_sequence, pattern_of
from gpuconv.sources.stills.reader import ImageReader, Page, errors_as_damage, open_reader

# Browsers show a frame of an animation for so many seconds if its duration is zero.
_DEFAULT_DURATION = Fraction(1, 10)


class ImageSource(IndexedSource):
    """A source whose frames are the pages of image files. A page is decoded when it is described."""

    _reader: ImageReader | None = None  # of the file that is open
    _page: Page | None = None  # the frame that was just described
    _good_frames = 0
    _skipped_any = False  # whether --keep-going has skipped a lost frame
    _decoder_seconds = 0.0

    def read_into(self, buffer: memoryview) -> bool:
        assert self._page
        self._page.pack(buffer)
        self._page = None
        return True

    def read_numbers(self, buffer: memoryview, format: PixelFormat) -> bool:
        assert self._page
        self._page.pack_numbers(buffer, format)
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
            with reader.file.file:
                for video in reader.videos:
                    video.close()
                    self._decoder_seconds += video.decoder_seconds()

    def decoder_seconds(self) -> float:
        return self._decoder_seconds

    def nothing_selected(self, total: int, last: Fraction | None = None) -> InputError:
        if self._skipped_any:
            return InputError(f"No selected frame of {self.name} can be read, so --keep-going cannot help.")
        return super().nothing_selected(total, last)

    def _prepare(self, index: int, repeats: int) -> FrameInfo | None:
        follows = f"It follows {counted(self._good_frames, 'good frame')}"
        try:
            reader, page_index = self._locate(index)
            self._page = page = reader.read_page(page_index)
        except LostFrameError as error:
            if self.total == 1:
                raise error.for_whole_input() from error
            self.damaged(f"{error} {follows}.")
            self._skipped_any = True
            return None
        self.was_damaged |= any(video.was_damaged for video in reader.videos)
        if page.damage:
            self._report_damage(reader, page.damage, f"{follows}, and only a part of it is there")
        self._good_frames += 1
        return self.frame_info(index, page.frame_format, repeats, page.exif if self.options.keep_exif else None)

    def _report_lost_pages(self) -> None:
        """Report any pages that are missing at the end of the open file. Call this when they would be needed."""
        if (reader := self._reader) and (reason := reader.lost_pages):
            reader.lost_pages = None
            self._report_damage(reader, reason, f"Frames are lost after {counted(reader.pages, 'good frame')}")

    def _report_damage(self, reader: ImageReader, reason: str, extent: str) -> None:
        self.damaged(f"{reader.name} is a damaged {reader.file.kind} file ({reason}). {extent}.")

    @abstractmethod
    def _locate(self, index: int) -> tuple[ImageReader, int]:
        """Return the reader of the file that holds a frame, and the index of the frame's page in that file."""


class StillSource(ImageSource):
    """One image file. Most have one frame, but each page of a TIFF or of an animated WebP or AVIF is a frame."""

    kind = "image"

    def __init__(self, file: ImageFile, options: Options, warn: Warn) -> None:
        super().__init__(file.name, file.identity, options, warn)
        try:
            self._reader = reader = open_reader(file, options, warn)
        except LostFrameError as error:
            raise error.for_whole_input() from error
        self.total, self._container = reader.pages, file.kind.lower()
        if reader.durations:
            self.refuse_timing_options()
            default_duration = max(1, round(_DEFAULT_DURATION / reader.time_base))
            durations = [duration or default_duration for duration in reader.durations]
            edges = list(pairwise(accumulate(durations, initial=0)))
            self.kind, self.timed = "video", True
            self.timing = Timing(len(edges) / (sum(durations) * reader.time_base), reader.time_base, edges=edges)

    def start(self) -> None:
        if self.selection.needs_total or self.options.like:  # Both depend on the number of frames.
            self._report_lost_pages()

    def details(self) -> dict[str, Any]:
        timing = super().details() if self.total != 1 else {"frames": 1, "frames_exact": True}
        return timing | {"container": self._container}

    def _go_to(self, index: int) -> bool:
        if not (exists := super()._go_to(index)):
            self._report_lost_pages()
        return exists

    def _locate(self, index: int) -> tuple[ImageReader, int]:
        assert self._reader
        return self._reader, index


class SequenceSource(ImageSource):
    """A folder or a pattern of image files, with every frame of each file.

    The frames of each file are counted from its headers at the start. Only one file is open at a time.
    """

    kind = "sequence"
    total: int

    def __init__(self, name: str, options: Options, warn: Warn) -> None:
        self._paths = list_sequence(name, pattern_of(name), warn)
        super().__init__(name, self._paths[0].parent.stat(), options, warn)
        self._statuses = [_status_of(path) for path in self._paths]  # as they were when the folder was listed
        self.identities = [status for status in self._statuses if status]
        self._page_counts = [self._count_pages(file_index) for file_index in range(len(self._paths))]
        self.total = sum(self._page_counts)
        self.frame_files = self._paths if self.total == len(self._paths) else ()
        self._current = self._first_frame = 0  # the index of the current file, and that of its first frame

    def _go_to(self, index: int) -> bool:
        while self._current < len(self._paths) and index >= self._first_frame + self._page_counts[self._current]:
            self._report_lost_pages()
            self.close()
            self._current, self._first_frame = self._current + 1, self._first_frame + self._page_counts[self._current]
        return index < self.total

    def _locate(self, index: int) -> tuple[ImageReader, int]:
        if not self._reader:
            with self._open(self._current) as (file, stack):
                self._reader = reader = open_reader(file, self.options, self.warn, use_ffmpeg=file.needs_ffmpeg())
                stack.pop_all()
            # The quick count misses the frames of a stream of large JPEGs, and of a TIFF stack with one directory.
            if (extra_pages := reader.pages - self._page_counts[self._current]) > 0:
                self._page_counts[self._current], self.total = reader.pages, self.total + extra_pages
                if (asked := self.options.selection).needs_total:
                    what = "--count" if asked.count else "counting from the end"
                    self.warn(f"{reader.name} has {reader.pages:,} frames, but {what} has treated it as one frame.")
        return self._reader, index - self._first_frame

    def _count_pages(self, file_index: int) -> int:
        """Count a file's frames. An unreadable file counts as one frame, and is reported if that frame is selected."""
        with suppress(InputError), self._open(file_index) as (file, _):
            if file.kind in ("PNG", "GIF", "JPEG"):
                return file.count_frames()
            if file.may_have_pages():
                return open_reader(file, self.options, lambda _: None).pages
        return 1

    @contextmanager
    def _open(self, file_index: int) -> Iterator[tuple[ImageFile, ExitStack]]:
        """Open one of the files. It is closed afterwards, unless the caller calls `pop_all` on the stack."""
        name, status = str(self._paths[file_index]), self._statuses[file_index]
        if not status or not stat.S_ISREG(status.st_mode):
            raise LostFrameError(f"{name} is missing, or is not a regular file.")
        with ExitStack() as stack:
            try:
                file = stack.enter_context(io.FileIO(name))
                signature = identify_file(name, file)
            except OSError as error:
                raise LostFrameError(f"{name} cannot be read: {error.strerror}.") from None
            if not is_unchanged(status, os.fstat(file.fileno())):
                raise LostFrameError(f"{name} was replaced or changed while the sequence was being read.")
            if not signature or not (signature.still or signature.name == "GIF"):
                raise LostFrameError(f"{name} is not an image that gpuconv can read in a sequence.")
            with errors_as_damage(image := ImageFile(name, file, status, signature.name)):
                yield image, stack


def _status_of(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.stat()
    return None
