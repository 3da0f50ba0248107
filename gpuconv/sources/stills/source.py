"""One image file as a source, and a sequence of them."""

import io
import os
import re
import struct
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

from gpuconv.errors import Error, InputError
from gpuconv.options import Options
from gpuconv.patterns import Pattern
from gpuconv.sources.base import CountedSource, Header
from gpuconv.sources.clock import Clock
from gpuconv.sources.numbering import numbering_of
from gpuconv.sources.signatures import HEAD_BYTES, identify
from gpuconv.sources.stills.decoded import Decoded, Reader
from gpuconv.sources.stills.listing import list_sequence
from gpuconv.wording import counted


class _UnreadableError(InputError):
    """Damage that leaves no pixels."""

    def hopeless(self) -> InputError:
        return InputError(f"{self} It has 0 good frames, so --keep-going cannot help. Copy or save it again.")


class _ImageSource(CountedSource):
    _decoded: Decoded | None = None
    _good = 0
    _passed_over = False

    def read_into(self, buffer: memoryview) -> bool:
        assert self._decoded
        self._decoded.pack(buffer)
        self._decoded = None
        return True

    def nothing_selected(self, total: int, last: Fraction | None = None) -> InputError:
        if self._passed_over:
            return InputError(f"No selected frame of {self.name} can be read, so --keep-going cannot help.")
        return super().nothing_selected(total, last)

    def _prepare(self, index: int, repeats: int) -> Header | None:
        try:
            self._decoded = decoded = self._decode(index)
        except _UnreadableError as error:
            if self.total == 1:
                raise error.hopeless() from error
            self.damaged(f"{error} It follows {counted(self._good, 'good frame')}.")
            self._passed_over = True
            return None
        if decoded.damage:
            self.damaged(f"{decoded.damage} It follows {counted(self._good, 'good frame')}, and a part of it is there.")
        self._good += 1
        return self.header_for(index, decoded.picture, repeats, decoded.exif if self.options.keep_exif else None)

    @abstractmethod
    def _decode(self, index: int) -> Decoded: ...


class StillSource(_ImageSource):
    """Most have one frame. The pages of a TIFF are frames too, as are those of an animated WebP or AVIF."""

    kind = "image"

    def __init__(self, name: str, file: io.FileIO, kind: str, options: Options, warn: Callable[[str], None]) -> None:
        super().__init__(name, os.fstat(file.fileno()), options, warn)
        self._file = io.BufferedReader(file)
        try:
            with _decoding(name, kind):
                self._reader = _reader(name, self._file, kind)
                milliseconds = self._reader.milliseconds()
        except _UnreadableError as error:
            raise error.hopeless() from error
        self.total = self._reader.pages
        if milliseconds:
            self.refuse_given_times()
            edges = list(pairwise(accumulate(milliseconds, initial=0)))
            self.kind, self.timed = "video", True
            self.clock = Clock(Fraction(1000 * len(edges), sum(milliseconds)), Fraction(1, 1000), edges=edges)

    def close(self) -> None:
        self._file.close()

    def details(self) -> dict[str, Any]:
        timing = super().details() if self.total != 1 else {"frames": 1, "frames_exact": True}
        return timing | {"container": self._reader.kind.lower()}

    def _decode(self, index: int) -> Decoded:
        return _page(self._reader, index)


class SequenceSource(_ImageSource):
    kind = "sequence"

    def __init__(self, name: str, pattern: Pattern | None, options: Options, warn: Callable[[str], None]) -> None:
        self._paths, self._pattern = list_sequence(name, pattern), pattern
        super().__init__(name, self._paths[0].parent.stat(), options, warn)
        self.identities = [path.stat() for path in self._paths if path.exists()]
        self.total = len(self._paths)

    def start(self) -> None:
        self.take_like(numbering_of(self._paths, self._pattern) if self.options.like else None)

    def close(self) -> None:
        """Each file is closed as soon as it is decoded."""

    def _decode(self, index: int) -> Decoded:
        path = self._paths[index]
        if not path.is_file():
            raise _UnreadableError(f"{path} is missing, or is no file.")
        with _decoding(str(path), "image"), path.open("rb") as file:
            signature = identify(file.read(HEAD_BYTES))
            if not signature or not (signature.still or signature.name == "GIF"):
                raise _UnreadableError(f"{path} is no image that gpuconv reads.")
            with _decoding(str(path), signature.name):
                return _page(_reader(str(path), file, signature.name), 0)


def _reader(name: str, file: BinaryIO, kind: str) -> Reader:
    """Each library is imported only for a file that needs it."""
    if kind == "TIFF":
        from gpuconv.sources.stills.tiff import TiffReader

        return TiffReader(name, file, kind)
    if kind == "HEIF":
        from gpuconv.sources.stills.heif import HeifReader

        return HeifReader(name, file, kind)
    from gpuconv.sources.stills.pillow import PillowReader

    return PillowReader(name, file, kind)


def _page(reader: Reader, page: int) -> Decoded:
    with _decoding(reader.name, reader.kind):
        decoded = reader.decode(page)
        if not decoded.picture.size.pixels:
            raise ValueError("it has no pixels")
    decoded.damage = decoded.damage and f"{reader.name} is a damaged {reader.kind} file ({decoded.damage})."
    return decoded


@contextmanager
def _decoding(name: str, kind: str) -> Iterator[None]:
    """Four libraries meet damage with exceptions of every class."""
    try:
        yield
    except (Error, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        why = "it ends early" if isinstance(cause, struct.error | IndexError) else str(cause).strip()[:200]
        rare = ", or a rare kind of one" * bool(re.search("(?i)unsupported|not (supported|implemented)", why))
        raise _UnreadableError(f"{name} is a damaged {kind} file{rare} ({why}).") from error
