"""The table of the file types that gpuconv writes. Each row says what a type can hold, and how it is encoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from gpuconv.filetypes import y4m
from gpuconv.model.codecs import CONTAINERS, Container
from gpuconv.options.table import DEFAULT_QUALITY, Options

if TYPE_CHECKING:
    from gpuconv.filetypes.converted import ConvertedFrame, Pieces

Warn: TypeAlias = Callable[[str], None]
# An image encoder takes a frame, the EXIF to store if there is any, the options, and a function that issues a warning.
# It returns the file, as a list of pieces of bytes. Several threads call it at once.
ImageEncoder: TypeAlias = "Callable[[ConvertedFrame, bytes | None, Options, Warn], Pieces]"


class FileEnds(NamedTuple):
    """The first and the last 4,096 bytes of a file, and its length."""

    head: bytes
    tail: bytes
    length: int


@dataclass(frozen=True)
class OutputType:
    """One type of output file."""

    title: str  # as messages and reports name it
    kind: Literal["image", "array", "raw", "y4m", "video"]  # chooses the sink that writes it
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
    container: Container | None = None  # for a video
    # A batch finds truncated images with these two. The test gets only files that start with the signature.
    signature: bytes = b""  # the first bytes of every such image
    is_complete: Callable[[FileEnds], bool] | None = None

    def __post_init__(self) -> None:
        if self.kind == "image" and not (self.encoder and self.formats and self.signature and self.is_complete):
            raise TypeError(f"The image type {self.title} needs an encoder, formats, a signature and is_complete.")


# Each encoder imports its library only when it is called, so that the command starts quickly.


def _encode_png(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.png import encode_png

    return encode_png(frame, exif, small=options.png == "small")


def _encode_jpeg(frame: ConvertedFrame, exif: bytes | None, options: Options, warn: Warn) -> Pieces:
    from gpuconv.filetypes.jpeg import MOST_PROFILE_BYTES, encode_jpeg

    if len(frame.spec.result.tags.icc_profile or b"") > MOST_PROFILE_BYTES:
        warn("The colour profile is too large for a JPEG, and is left out. Write a PNG to keep it.")
    return [*encode_jpeg(frame.result, frame.spec.result, exif, quality=options.quality or DEFAULT_QUALITY)]


PNG = OutputType(
    "PNG",
    "image",
    ("png",),
    formats=("rgb", "rgba", "gray", "rgb48", "rgba64", "gray16"),
    colour_tags=("primaries", "transfer", "icc_profile"),
    options=("png", "keep_exif"),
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
    options=("quality", "keep_exif"),
    max_side=65_500,
    encoder=_encode_jpeg,
    signature=b"\xff\xd8",
    is_complete=lambda file: file.tail.endswith(b"\xff\xd9"),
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
Y4M = OutputType("y4m", "y4m", ("y4m",), formats=y4m.FORMAT_NAMES, colour_tags=("range", "siting"))
NPY = OutputType("NumPy", "array", ("npy",))
RAW = OutputType("raw", "raw", ("raw",))

OUTPUT_TYPES = (PNG, JPEG, *_VIDEOS, Y4M, NPY, RAW)
BY_SUFFIX = {suffix: output_type for output_type in OUTPUT_TYPES for suffix in output_type.suffixes}
