"""The table of the file types that gpuconv writes. Each row says what a type can hold, and how it is encoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from gpuconv.filetypes import y4m
from gpuconv.model.codecs import CONTAINERS, Container
from gpuconv.options.table import DEFAULT_QUALITY, Options

if TYPE_CHECKING:
    from gpuconv.filetypes.animation import AnimationEncoder
    from gpuconv.filetypes.converted import ConvertedFrame, Pieces
    from gpuconv.model.frames import FrameFormat

Warn: TypeAlias = Callable[[str], None]
# An image encoder takes a frame, the EXIF to store if there is any, the options, and a function that issues a warning.
# It returns the file, as a list of pieces of bytes. Several threads call it at once.
ImageEncoder: TypeAlias = "Callable[[ConvertedFrame, bytes | None, Options, Warn], Pieces]"
# This makes the encoder of one animation, from the format of its frames, any EXIF, and the options.
NewAnimation: TypeAlias = "Callable[[FrameFormat, bytes | None, Options], AnimationEncoder]"


class FileEnds(NamedTuple):
    """The first and the last 4,096 bytes of a file, its length and its path."""

    head: bytes
    tail: bytes
    length: int
    path: str | Path


@dataclass(frozen=True)
class OutputType:
    """One type of output file."""

    title: str  # as messages and reports name it
    kind: Literal["image", "array", "raw", "y4m", "video", "archive"]  # chooses the sink that writes it
    suffixes: tuple[str, ...]  # in lower case, without the dot; messages suggest the first
    # The pixel formats that it holds. Raw files and arrays hold any, and a video holds those of its codec.
    formats: tuple[str, ...] = ()
    # The colour descriptions that it stores, out of "matrix", "range", "siting", "icc_profile", and the H.273 codes
    # "primaries" and "transfer". Colours that these cannot describe are converted to sRGB.
    colour_tags: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # the options of the group "Encoding" that apply to it
    max_side: int | None = None  # in pixels, if that is less than gpuconv's own limit
    holds_palette: bool = False  # whether it also holds the format `index`, with the frame's palette
    encoder: ImageEncoder | None = None  # for an image
    animation_encoder: NewAnimation | None = None  # for an image type that can hold several frames
    # Whether an image keeps the depth of arrays and of HDR by default, and not only that of stills. The `formats` of
    # each number of channels must then be in the order of their depth.
    keeps_depth: bool = False
    holds_floats: bool = False  # whether an image holds its 8-bit formats as floats too
    stores_grey_as_rgb: bool = False
    container: Container | None = None  # for a video
    # A batch finds truncated images with these two. The test gets only files that start with the signature.
    signature: bytes = b""  # the first bytes of every such image
    is_complete: Callable[[FileEnds], bool] | None = None

    def __reduce__(self) -> tuple[Callable[[str], OutputType], tuple[str]]:
        """Pickle a row by its suffix. A batch sends rows to its workers, and a row's functions may have no names."""
        return _by_suffix, (self.suffixes[0],)

    def __post_init__(self) -> None:
        if self.kind == "image" and not (self.encoder and self.formats and self.signature and self.is_complete):
            raise TypeError(f"The image type {self.title} needs an encoder, formats, a signature and is_complete.")


# Each encoder imports its library only when it is called, so that the command starts quickly.


def _encode_png(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.png import encode_png

    return encode_png(frame, exif, small=options.png == "small")


def _encode_jpeg(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.jpeg import MOST_PROFILE_BYTES, encode_jpeg
    from gpuconv.planning.jpeg_planes import choose_subsampling

    if len(frame.spec.result.tags.icc_profile or b"") > MOST_PROFILE_BYTES:
        warn("The colour profile is too large for a JPEG, and is left out. Write a PNG to keep it.")
    quality, subsampling = options.quality or DEFAULT_QUALITY, choose_subsampling(frame.spec.as_reported, options)
    return [*encode_jpeg(frame.result, frame.spec.result, exif, quality=quality, subsampling=subsampling)]


def _quality(options: Options) -> int | None:
    """Return the quality for a type that can also be lossless, or None for lossless."""
    return None if options.lossless else options.quality or DEFAULT_QUALITY


def _encode_webp(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.webp import encode_webp

    return [encode_webp(frame.samples(), _quality(options), frame.spec.result.tags.icc_profile, exif)]


def _animated_webp(frame_format: FrameFormat, exif: bytes | None, options: Options) -> AnimationEncoder:
    from gpuconv.filetypes.webp import AnimatedWebP

    return AnimatedWebP(frame_format, exif, _quality(options))


def _encode_avif(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.avif import encode_avif

    return [encode_avif(frame, exif, _quality(options))]


def _is_complete_avif(file: FileEnds) -> bool:
    """Return whether the boxes reach the end of the data box. Each starts with its length and its type."""
    with open(file.path, "rb") as boxes:
        end = 0
        while file.head[4:12] == b"ftypavif" and len(start := boxes.read(8)) == 8:
            end += max(8, int.from_bytes(start[:4]))
            if start[4:] == b"mdat":
                return end <= file.length
            boxes.seek(end)
    return False


def _encode_tiff(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.tiff import encode_tiff

    return [encode_tiff(frame, exif, warn)]


def _is_complete_tiff(file: FileEnds) -> bool:
    from gpuconv.filetypes.tiff import is_complete_tiff

    return is_complete_tiff(file.path, file.length)


def _encode_gif(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.gif import encode_gif

    return encode_gif(frame.samples(), frame.spec.result)


def _animated_gif(frame_format: FrameFormat, exif: bytes | None, options: Options) -> AnimationEncoder:
    from gpuconv.filetypes.gif import AnimatedGif

    return AnimatedGif(frame_format)


PNG = OutputType(
    "PNG",
    "image",
    ("png",),
    formats=("rgb", "rgba", "gray", "rgb48", "rgba64", "gray16"),
    colour_tags=("primaries", "transfer", "icc_profile"),
    options=("png", "lossless", "keep_exif"),
    holds_palette=True,
    encoder=_encode_png,
    signature=b"\x89P",
    is_complete=lambda file: file.tail.endswith(b"IEND\xaeB`\x82"),
)
JPEG = OutputType(
    "JPEG",
    "image",
    ("jpg", "jpeg"),
    formats=("rgb", "gray"),
    colour_tags=("icc_profile",),
    options=("quality", "subsampling", "keep_exif"),
    max_side=65_500,
    encoder=_encode_jpeg,
    signature=b"\xff\xd8",
    is_complete=lambda file: file.tail.endswith(b"\xff\xd9"),
)
WEBP = OutputType(
    "WebP",
    "image",
    ("webp",),
    formats=("rgb", "rgba", "gray"),
    colour_tags=("icc_profile",),
    options=("quality", "lossless", "keep_exif"),
    max_side=16_383,
    encoder=_encode_webp,
    animation_encoder=_animated_webp,
    stores_grey_as_rgb=True,
    signature=b"RIFF",
    is_complete=lambda file: file.head[8:12] == b"WEBP" and int.from_bytes(file.head[4:8], "little") + 8 <= file.length,
)
AVIF = OutputType(
    "AVIF",
    "image",
    ("avif",),
    formats=("rgb", "rgba", "gray", "gbrp10", "gbrap10", "gray10", "gbrp12", "gbrap12", "gray12"),
    colour_tags=("primaries", "transfer", "icc_profile"),
    options=("quality", "lossless", "keep_exif"),
    max_side=32_768,  # libavif, which most viewers use, refuses to read more.
    encoder=_encode_avif,
    keeps_depth=True,
    signature=b"\0\0\0",  # The length of the first box comes before its type.
    is_complete=_is_complete_avif,
)
TIFF = OutputType(
    "TIFF",
    "image",
    ("tif", "tiff"),
    formats=("rgb", "rgba", "gray", "rgb48", "rgba64", "gray16"),
    colour_tags=("icc_profile",),
    options=("lossless", "keep_exif"),
    encoder=_encode_tiff,
    keeps_depth=True,
    holds_floats=True,
    signature=b"II",
    is_complete=_is_complete_tiff,
)
GIF = OutputType(
    "GIF",
    "image",
    ("gif",),
    formats=("rgb", "rgba", "gray"),
    encoder=_encode_gif,
    animation_encoder=_animated_gif,
    stores_grey_as_rgb=True,
    signature=b"GIF8",
    is_complete=lambda file: file.tail.endswith(b"\0;"),
)
_VIDEOS = (
    OutputType(
        container.title,
        "video",
        (suffix,),
        colour_tags=("matrix", "range", "siting", "primaries", "transfer"),
        options=("codec", "crf", "no_audio", "no_subtitles", "keep_metadata"),
        container=container,
    )
    for suffix, container in CONTAINERS.items()
)
Y4M = OutputType(
    "y4m",
    "y4m",
    ("y4m",),
    formats=y4m.FORMAT_NAMES,
    colour_tags=("range", "siting"),
    options=("no_audio", "no_subtitles"),
)
NPY = OutputType("NumPy", "array", ("npy",))
RAW = OutputType("raw", "raw", ("raw",))
TAR = OutputType("tar", "archive", ("tar",))  # The row of its images says what it can hold.

OUTPUT_TYPES = (PNG, JPEG, WEBP, AVIF, TIFF, GIF, *_VIDEOS, Y4M, NPY, RAW, TAR)
BY_SUFFIX = {suffix: output_type for output_type in OUTPUT_TYPES for suffix in output_type.suffixes}


def _by_suffix(suffix: str) -> OutputType:
    return BY_SUFFIX[suffix]
