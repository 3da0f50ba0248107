"""What a file's name says: its kind, and of raw frames their layout, as in `cam_1920x1080.NV12`."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath

from gpuconv.model.formats import find_format
from gpuconv.model.geometry import Size

# The stills that a folder's sequence is made of.
STILL_EXTENSIONS = (
    "png", "apng", "jpg", "jpeg", "jpe", "jfif", "mpo", "webp", "tif", "tiff", "bmp", "gif", "avif", "avifs", "heic",
    "heif", "hif", "tga",
)  # fmt: skip
# Streams that start with no signature, or may have been cut anywhere. Their names often tell of their source.
STREAM_EXTENSIONS = ("264", "h264", "265", "h265", "hevc", "263", "h263", "obu", "dv", "rm", "ts", "m2v")
_VIDEOS = (
    "3g2 3gp asf avi divx f4v flv ivf m2t m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf nut ogv qt rmvb vob "
    "webm wmv y4m"
)
_RARE_STILLS = "dpx exr j2k jp2 pam pbm pgm pnm ppm qoi"
# Pictures that a sequence cannot hold.
OTHER_STILL_EXTENSIONS = frozenset((*_RARE_STILLS.split(), "dds", "jxl", "pcx", "psd", "ras", "sgi"))
# Pictures and videos that describe themselves.
DESCRIBED_EXTENSIONS = frozenset((*STILL_EXTENSIONS, *STREAM_EXTENSIONS, *_VIDEOS.split(), *_RARE_STILLS.split()))
MEDIA_EXTENSIONS = DESCRIBED_EXTENSIONS | {"npy", "jxl", "mp3", "m4a", "mka", "ogg", "wav"}

_SIZE = re.compile(r"(?<![0-9])([1-9][0-9]{0,9})[xX\N{MULTIPLICATION SIGN}]([1-9][0-9]{0,9})(?![0-9])")

# Formats that the table lacks. Their names must be known too, or `dump_v210.yuv` would pass for I420.
_OTHER_FORMAT = re.compile(
    r"nv[0-9]{2}[a-z]*|i(411|[024]1[26])|p41[026]|y(210|410)|v210|gr[ae]y[0-9]+|(bgra?|argb|abgr|rgba?|gbrp)[0-9]+"
    r"|rgbx|bgrx|yuv[aj]?4(00|1[01]|22|4[04])[a-z0-9]*|yuv[aj]420p[0-9]*|(yuv)?420(sp|p1[0-9])"
)
# Words that name no one format, but rule out 8-bit 4:2:0.
_OTHER_DEPTH = re.compile(r"(1[0246])(b|bits?|[lb]e(32|40)?)")
_OTHER_SUBSAMPLING = re.compile(r"p?4(22|44)(p[0-9]*([lb]e)?)?")


@dataclass(frozen=True)
class NameClues:
    formats: tuple[str, ...]  # more than one is a contradiction
    sizes: tuple[Size, ...]
    bare_yuv: bool
    raw_extension: bool


def extension_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def as_argument(name: str) -> str:
    """So that a command does not take it for a flag."""
    return f"./{name}" if name.startswith("-") else name


def probe_hint(name: str) -> str:
    return f"To work out the layout from the content, run: gpuconv probe {shlex.quote(as_argument(name))}"


def is_format_word(word: str) -> bool:
    return bool(find_format(word) or _OTHER_FORMAT.fullmatch(re.sub("[lb]e$", "", word)) or _is_big_endian(word))


def _is_big_endian(word: str) -> bool:
    return word.endswith("be") and bool(find_format(word.removesuffix("be") + "le"))


def _contradicts(word: str, formats: list[str]) -> bool:
    """Whether the word gives a depth that the named formats lack."""
    depth = _OTHER_DEPTH.fullmatch(word)
    depths = {row.depth for row in map(find_format, formats) if row}
    return bool(depth and (depths != {int(depth[1])} or depth[2] not in ("b", "bit", "bits", "le")))


def read_name(name: str) -> NameClues:
    path = PurePath(name)
    extension = extension_of(name)
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", _SIZE.sub(" ", path.name))
    words = re.findall("[a-z0-9]+", re.sub("[-_ ]bit", "bit", spaced.lower()))

    formats = [extension] if is_format_word(extension) else [word for word in words if is_format_word(word)]
    formats = [found.name if (found := find_format(word)) else word for word in formats]
    if extension == "yuv" and not formats:
        formats = [word for word in words if _OTHER_SUBSAMPLING.fullmatch(word)]
    if formats or extension == "yuv":
        formats = [word for word in words if _contradicts(word, formats)] or formats
    sizes = [Size(int(width), int(height)) for width, height in _SIZE.findall(path.name)]
    return NameClues(
        tuple(dict.fromkeys(formats)),
        tuple(dict.fromkeys(sizes)),
        bare_yuv=extension == "yuv" and not formats,
        raw_extension=extension in ("yuv", "raw", "bin") or is_format_word(extension),
    )
