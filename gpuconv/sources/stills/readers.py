"""Which reader serves which kind of image file, and what their failures mean."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from gpuconv.errors import Error
from gpuconv.options.table import Options
from gpuconv.sources.stills.decoded import ImageReader, Page
from gpuconv.sources.stills.pinned import ImageFile, LostFrameError

# By module and class, so that each library is imported only for a file that needs it.
_READERS = {
    "AVIF": ("avif", "AvifReader"),
    "BMP": ("pillow", "PillowReader"),
    "GIF": ("pillow", "PillowReader"),
    "HEIF": ("heif", "HeifReader"),
    "JPEG": ("jpeg", "JpegReader"),
    "PNG": ("png", "PngReader"),
    "TGA": ("tga", "TgaReader"),
    "TIFF": ("tiff", "TiffReader"),
    "WebP": ("webp", "WebPReader"),
}


def open_reader(
    image: ImageFile, options: Options, warn: Callable[[str], None], *, by_ffmpeg: bool = False
) -> ImageReader:
    module, name = ("videos", "VideoReader") if by_ffmpeg else _READERS[image.kind]
    reader_class: type[ImageReader] = getattr(import_module(f"gpuconv.sources.stills.{module}"), name)
    with decoding(image.name, image.kind):
        return reader_class(image, options, warn)


def read_page(reader: ImageReader, number: int) -> Page:
    with decoding(reader.name, reader.kind):
        page = reader.decode(number)
        if not page.frame_format.size.pixels:
            raise ValueError("it has no pixels")
    return page


def damage_text(reader: ImageReader, damage: str) -> str:
    return f"{reader.name} is a damaged {reader.kind} file ({damage})."


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """The libraries meet damage with exceptions of every class."""
    try:
        yield
    except (Error, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = error.__cause__ or error
        why = "it ends early" if isinstance(cause, struct.error | IndexError) else str(cause).strip()[:200]
        rare = ", or a rare kind of one" if re.search("(?i)unsupported|not (supported|implemented)", why) else ""
        raise LostFrameError(f"{name} is a damaged {kind} file{rare} ({why}).") from error
