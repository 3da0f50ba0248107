"""A folder or a pattern of image files as one source, with every frame of each file."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuconv.errors import InputError
from gpuconv.filetypes.signatures import identify_file
from gpuconv.model.patterns import Pattern
from gpuconv.options.table import Options
from gpuconv.sources.numbering import numbering_of
from gpuconv.sources.stills import headers
from gpuconv.sources.stills.decoded import ImageReader
from gpuconv.sources.stills.listing import list_sequence
from gpuconv.sources.stills.pinned import ImageFile, LostFrameError, is_unchanged
from gpuconv.sources.stills.readers import decoding, open_reader
from gpuconv.sources.stills.source import ImageSource


class SequenceSource(ImageSource):
    """Each file's frames are counted from its headers at the start. Only one file is open at a time."""

    kind = "sequence"
    total: int

    def __init__(self, name: str, pattern: Pattern | None, options: Options, warn: Callable[[str], None]) -> None:
        self._paths, self._pattern = list_sequence(name, pattern, warn), pattern
        super().__init__(name, self._paths[0].parent.stat(), options, warn)
        self._listed = [_identity(path) for path in self._paths]
        self.identities = [identity for identity in self._listed if identity]
        self._counts = [self._count(number) for number in range(len(self._paths))]
        self.total = sum(self._counts)
        self._number = self._first = 0  # the file at hand, and the index of its first frame

    def start(self) -> None:
        one_each = self.total == len(self._paths)
        self.take_like(numbering_of(self._paths, self._pattern) if self.options.like and one_each else None)

    def _reach(self, index: int) -> bool:
        while self._number < len(self._paths) and index >= self._first + self._counts[self._number]:
            self._report_lost_pages()
            self.close()
            self._number, self._first = self._number + 1, self._first + self._counts[self._number]
        return index < self.total

    def _locate(self, index: int) -> tuple[ImageReader, int]:
        if not self._reader:
            with self._opened(self._number) as (image, stack):
                by_ffmpeg = headers.is_for_ffmpeg(image.pinned, image.kind)
                self._reader = open_reader(image, self.options, self.warn, by_ffmpeg=by_ffmpeg)
                stack.pop_all()
            self._recount(self._reader)
        return self._reader, index - self._first

    def _recount(self, reader: ImageReader) -> None:
        """Large JPEGs back to back, and a TIFF stack with one directory, show their frames only now."""
        if (more := reader.pages - self._counts[self._number]) > 0:
            self._counts[self._number], self.total = reader.pages, self.total + more
            if self.selection.count:
                self.warn(f"{reader.name} has {reader.pages:,} frames, which --count took for one.")

    def _count(self, number: int) -> int:
        """A file that cannot be read counts as one frame, and is reported if that frame is selected."""
        with suppress(InputError), self._opened(number) as (image, _):
            if image.kind in ("PNG", "GIF", "JPEG"):
                return headers.count_frames(image.pinned, image.kind)
            if headers.may_have_pages(image.pinned, image.kind):
                return open_reader(image, self.options, lambda _: None).pages
        return 1

    @contextmanager
    def _opened(self, number: int) -> Iterator[tuple[ImageFile, ExitStack]]:
        """The file is closed afterwards, unless the stack is emptied."""
        name, listed = str(self._paths[number]), self._listed[number]
        if not listed or not stat.S_ISREG(listed.st_mode):
            raise LostFrameError(f"{name} is missing, or is no file.")
        with ExitStack() as stack:
            try:
                file = stack.enter_context(io.FileIO(name))
                signature = identify_file(name, file)
            except OSError as error:
                raise LostFrameError(f"{name} cannot be read: {error.strerror}.") from None
            if not is_unchanged(listed, os.fstat(file.fileno())):
                raise LostFrameError(f"{name} was replaced or changed while the sequence was being read.")
            if not signature or not (signature.still or signature.name == "GIF"):
                raise LostFrameError(f"{name} is no image that gpuconv reads.")
            with decoding(name, signature.name):
                yield ImageFile.of(name, signature.name, file, listed), stack


def _identity(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.stat()
    return None
