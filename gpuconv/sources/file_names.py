"""Reads what a file's name says: its type and, for raw frames, their format and size, as in `cam_1920x1080.NV12`."""

import os
import re
import shlex
from pathlib import PurePath
from typing import NamedTuple

from gpuconv.model.format_names import BAYER_ORDERS, MISLEADING_NAMES
from gpuconv.model.formats import find_format
from gpuconv.model.geometry import Size

# The image files that a folder's sequence is made of.
STILL_EXTENSIONS = (
    "png", "apng", "jpg", "jpeg", "jpe", "jfif", "mpo", "webp", "tif", "tiff", "bmp", "gif", "avif", "avifs", "heic",
    "heif", "hif", "tga",
)  # fmt: skip
# Video streams that have no signature, or that may start anywhere. Their names often give the format and the size of
# the raw frames that they were encoded from, so such a name does not make them raw.
STREAM_EXTENSIONS = ("264", "h264", "265", "h265", "hevc", "263", "h263", "obu", "dv", "rm", "ts", "m2v")
_VIDEOS = (
    "3g2 3gp asf avi divx f4v flv ivf m2t m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf nut ogv qt rmvb vob "
    "webm wmv y4m"
)
_RARE_STILLS = "dpx exr hdr j2k jp2 pam pbm pfm pgm pnm ppm qoi"
# The image files that cannot be a part of a sequence.
OTHER_STILL_EXTENSIONS = frozenset((*_RARE_STILLS.split(), "dds", "jxl", "pcx", "psd", "ras", "sgi"))
# The images and videos that gpuconv reads without being told their format and size.
DESCRIBED_EXTENSIONS = frozenset((*STILL_EXTENSIONS, *STREAM_EXTENSIONS, *_VIDEOS.split(), *_RARE_STILLS.split()))
# If a file with one of these extensions cannot be read, it is not taken for raw frames.
MEDIA_EXTENSIONS = DESCRIBED_EXTENSIONS | {"npy", "jxl", "mp3", "m4a", "mka", "ogg", "wav"}

_SIZE = re.compile(r"(?<![0-9])([1-9][0-9]{0,9})[xX\N{MULTIPLICATION SIGN}]([1-9][0-9]{0,9})(?![0-9])")

# Pixel formats that gpuconv does not read. It must still know their names, or it would read `dump_y410.yuv` as I420.
_UNSUPPORTED_FORMAT = re.compile(
    r"nv[0-9]{2}[a-z]*|i(411|[024]1[26])|p41[026]|y(21[26]|410)|gr[ae]y[0-9]+p?|(bgra?|argb|abgr|rgba?|gbrp)[0-9]+"
    r"|s?(rggb|bggr|grbg|gbrg)[0-9]+p?|yuv[aj]?4(00|1[01]|22|4[04])[a-z0-9]*|yuv[aj]420p[0-9]*|(yuv)?420(sp|p1[0-9])"
)
# --in-format takes these in V4L2's sense, but other programs put them in file names with other meanings.
_AMBIGUOUS_FORMAT = re.compile(r"rgbp|rg16|[ax]?(rgb|bgr)[ax]?32")
_BAYER_DEPTH = re.compile(r"raw(8|1[0246])|(8|1[0246])(?:b|bits?)")
# These words do not name one format, but they rule out 8-bit 4:2:0.
_HIGH_DEPTH = re.compile(r"(1[0246])(b|bits?|[lb]e(32|40)?)")
_OTHER_SUBSAMPLING = re.compile(r"p?4(22|44)(p[0-9]*([lb]e)?)?")


class NameClues(NamedTuple):
    """What a file's name says about raw frames in it."""

    formats: tuple[str, ...]  # the pixel formats that it mentions; more than one is a contradiction
    sizes: tuple[Size, ...]
    bare_yuv: bool  # whether it ends in .yuv and mentions no format
    raw_extension: bool  # whether its extension is .yuv, .raw, .bin or the name of a pixel format


def extension_of(path: str) -> str:
    """Return the extension in lower case, without the dot."""
    return os.path.splitext(path)[1][1:].lower()


def as_argument(name: str) -> str:
    """Return a file name in a form that a command does not take for an option."""
    return f"./{name}" if name.startswith("-") else name


def probe_hint(name: str) -> str:
    """Return the sentence that points the user to `gpuconv probe`."""
    return f"To work out the layout from the content, run: gpuconv probe {shlex.quote(as_argument(name))}"


def names_a_size(name: str) -> bool:
    """Return whether `read_name` would find any size."""
    return bool(_SIZE.search(os.path.basename(name)))


def read_name(name: str) -> NameClues:
    """Find the pixel formats and the sizes in the last part of a path. The names of folders are ignored."""
    file_name, extension = PurePath(name).name, extension_of(name)
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", _SIZE.sub(" ", file_name))  # This splits "camNV12" in two.
    words = re.findall("[a-z0-9]+", re.sub("[-_ ]bit", "bit", spaced.lower()))

    formats = [extension] if _names_a_format(extension) else [word for word in words if _names_a_format(word)]
    formats = [known for word in formats if (known := _table_name(word, words))]
    if extension == "yuv" and not formats:
        formats = [word for word in words if _OTHER_SUBSAMPLING.fullmatch(word)]
    if formats or extension == "yuv":
        formats = [word for word in words if _gives_another_depth(word, formats)] or formats
    sizes = [Size(int(width), int(height)) for width, height in _SIZE.findall(file_name)]
    return NameClues(
        tuple(dict.fromkeys(formats)),
        tuple(dict.fromkeys(sizes)),
        bare_yuv=extension == "yuv" and not formats,
        raw_extension=extension in ("yuv", "raw", "bin") or _names_a_format(extension),
    )


def _names_a_format(word: str) -> bool:
    """Return whether a word is the name of a pixel format, even of one that gpuconv does not read."""
    if word == "yuv420":  # It is V4L2's name for I420, but other programs use it for NV12 too.
        return False
    if word in MISLEADING_NAMES or word in BAYER_ORDERS:
        return True
    is_big_endian = word.endswith("be") and find_format(word.removesuffix("be") + "le")
    return bool(find_format(word) or is_big_endian or _UNSUPPORTED_FORMAT.fullmatch(re.sub("[lb]e$", "", word)))


def _table_name(word: str, words: list[str]) -> str | None:
    """Return the format that one of a name's words stands for, or None if the word says too little.

    For a format that is not supported or not certain, the result is not a name in the table.
    """
    if word in BAYER_ORDERS:
        # The order does not give the depth. And 10 to 14 bits may be packed, or lie at either end of a word.
        depths = {match[1] or match[2] for match in map(_BAYER_DEPTH.fullmatch, words) if match}
        depth = depths.pop() if len(depths) == 1 else None
        return f"bayer_{word}{depth}" if depth in ("8", "16") else None
    if _AMBIGUOUS_FORMAT.fullmatch(word):
        return f"{word} (an ambiguous name)"
    return known.name if (known := find_format(word)) else word


def _gives_another_depth(word: str, formats: list[str]) -> bool:
    """Return whether a word such as "10bit" gives a depth or a packing that contradicts these formats."""
    match = _HIGH_DEPTH.fullmatch(word)
    depths = {format.depth for format in map(find_format, formats) if format}
    return bool(match and (depths != {int(match[1])} or match[2] not in ("b", "bit", "bits", "le")))
