"""The base class of the readers of image files, and the table that gives the reader for each file type."""

import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from importlib import import_module
from typing import Protocol

from gpuconv.errors import Error, InputError
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size, check_limits
from gpuconv.options.table import Options
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.guarded_file import LostFrameError
from gpuconv.sources.stills.image_file import MAX_PADDING_FACTOR, ImageFile

# The module and the class of the reader for each signature. They are given by name, so that a library is imported
# only when a file needs it.
_READERS = {
    "AVIF": ("avif", "AvifReader"),
    "BMP": ("bmp_gif", "BmpGifReader"),
    "GIF": ("bmp_gif", "BmpGifReader"),
    "HEIF": ("heif", "HeifReader"),
    "JPEG": ("jpeg", "JpegReader"),
    "PNG": ("png", "PngReader"),
    "TGA": ("tga", "TgaReader"),
    "TIFF": ("tiff", "TiffReader"),
    "WebP": ("webp", "WebPReader"),
}


class Page(Protocol):
    """One decoded frame of an image file. `DecodedImage` documents each member."""

    exif: bytes | None
    damage: str | None

    @property
    def frame_format(self) -> FrameFormat: ...

    def pack(self, buffer: memoryview) -> None: ...

    def pack_numbers(self, buffer: memoryview, format: PixelFormat) -> None: ...


class ImageReader(ABC):
    """Reads the pages of one open image file, in increasing order. A page is one frame of the file.

    A subclass reports damage that leaves no pixels by raising any exception that is not a gpuconv `Error`. Its text
    becomes the reason in the message; see `errors_as_damage`.
    """

    pages = 1
    lost_pages: str | None = None  # if pages are missing after the last one, the reason
    durations: Sequence[int] = ()  # how long each page of an animation is shown, in units of `time_base`
    time_base = Fraction(1, 1000)  # in seconds

    def __init__(self, file: ImageFile, options: Options, warn: Warn) -> None:
        self.file, self.name, self.options, self.warn = file, file.name, options, warn
        self.videos: list[Source] = []  # FFmpeg's decoders of the file; the code that closes the file closes them too
        self.open()

    @abstractmethod
    def open(self) -> None:
        """Read the header and set the attributes, without decoding any pixels."""

    @abstractmethod
    def decode(self, page: int) -> Page:
        """Decode the page with this index. Other classes call `read_page` instead."""

    def read_page(self, index: int) -> Page:
        """Decode a page. Raise LostFrameError if none of its pixels can be recovered."""
        with errors_as_damage(self.file):
            page = self.decode(index)
            if not page.frame_format.size.pixels:
                raise ValueError("it has no pixels")
        return page

    def check_size(self, width: int, height: int) -> None:
        """Refuse a size that is past gpuconv's limits. Call this before any memory is allocated for the pixels."""
        check_limits(Size(width, height), self.name, InputError)

    def warn_of_flaw(self, flaw: str) -> None:
        """Report a flaw that loses no pixels."""
        self.warn(f"{self.name} has all its pixels, but {flaw}.")


def open_reader(file: ImageFile, options: Options, warn: Warn, *, use_ffmpeg: bool = False) -> ImageReader:
    """Return the reader for a file, with its header read."""
    module, name = ("ffmpeg_reader", "FfmpegImageReader") if use_ffmpeg else _READERS[file.kind]
    reader_class: type[ImageReader] = getattr(import_module(f"gpuconv.sources.stills.{module}"), name)
    with errors_as_damage(file):
        return reader_class(file, options, warn)


@contextmanager
def errors_as_damage(file: ImageFile) -> Iterator[None]:
    """Turn an exception into LostFrameError. The libraries raise exceptions of every class for a damaged file."""
    try:
        yield
    except (Error, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        reason = "it ends early" if isinstance(cause, struct.error | IndexError) else str(cause).strip()[:200]
        is_unsupported = re.search("(?i)unsupported|not (supported|implemented)", reason)  # in a library's words
        alternative = ", or uses a feature that gpuconv cannot decode" if is_unsupported else ""
        raise LostFrameError(f"{file.name} is a damaged {file.kind} file{alternative} ({reason}).") from error


def pad_truncated(data: bytes, missing: int) -> bytes:
    """Add the missing bytes as zeros, so that a library decodes the part that is there. An absurd count is capped."""
    return data + bytes(min(missing, MAX_PADDING_FACTOR * len(data)))
