"""Reads the colour description of an image file that FFmpeg decodes, where FFmpeg misses it or gets it wrong."""

import io
import os
import re
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from gpuconv.errors import InputError
from gpuconv.model.colour import ColourTags
from gpuconv.sources.colour_tags import LINEAR_LIGHT, chromaticities, colour_tags
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.jpeg.segments import JPEG_SIGNATURE, Marker, labelled_contents, read_segments
from gpuconv.sources.stills.colour_headers import PNG_COLOUR_CHUNKS, gif_colour, jpeg_colour, jpeg_profile, png_colour
from gpuconv.sources.stills.heif_container import find_boxes
from gpuconv.sources.stills.image_file import MAX_JPEG_BYTES
from gpuconv.sources.video.colour import HeaderColour

_WarnOfFlaw: TypeAlias = Callable[[str], None]

_SIGNATURE_BYTES = 12  # the longest key of `_READERS` fits in so many
_HEADER_BYTES = 4 * 2**20  # how much of a file is searched for its description
_DPX_TRANSFER_OFFSET = 801  # The bits of a sample follow two bytes later.
_DPX_LINEAR = 2
_DPX_LOG_CURVES = {1: "printing density", 3: "logarithmic", 13: "Academy printing density (ADX)"}
_JPEG_2000_PROFILE_METHODS = (b"\2", b"\3")  # a restricted profile, and any profile
_RADIANCE_PRIMARIES = re.compile(rb"^PRIMARIES=((?:[ \t]*-?[\d.]+){8})", re.MULTILINE)
DDS_FOURCC_OFFSET = 84
# FFmpeg decodes these two codes wrongly. It is given the codes that differ from them only by having straight alpha.
PREMULTIPLIED_DDS_CODES = {b"DXT2": b"DXT3", b"DXT4": b"DXT5"}
_DDS_PREMULTIPLIED_FLAG, _DX10_PREMULTIPLIED = 0x8000, 2


def has_colour_header(file: io.FileIO) -> bool:
    """Return whether the file is of a type that `read_colour_header` reads."""
    return os.pread(file.fileno(), _SIGNATURE_BYTES, 0).startswith(tuple(_READERS))


def read_colour_header(file: GuardedFile, warn_of_flaw: _WarnOfFlaw) -> HeaderColour:
    """Return what the header says. If it cannot be parsed here, FFmpeg's description counts."""
    head = file.read_at(0, _SIGNATURE_BYTES)
    for signature, read in _READERS.items():
        if head.startswith(signature):
            with suppress(struct.error, ValueError, LookupError):
                return read(file, warn_of_flaw)
    return HeaderColour()


def _animated_png(file: GuardedFile, warn_of_flaw: _WarnOfFlaw) -> HeaderColour:
    chunks, start = dict[bytes, bytes](), 8
    while (kind := (head := file.read_at(start, 8))[4:]).isalpha() and kind != b"IDAT":
        length = int.from_bytes(head[:4])
        if kind in (b"IHDR", *PNG_COLOUR_CHUNKS):
            content, checksum = file.read(length), file.read(4)
            if kind == b"IHDR" or zlib.crc32(kind + content) == int.from_bytes(checksum):
                chunks.setdefault(kind, content)
        start += 12 + length
    return HeaderColour(png_colour(chunks, warn_of_flaw))


def _jpeg(file: GuardedFile, warn_of_flaw: _WarnOfFlaw) -> HeaderColour:
    """All the pictures of a stream get the description of the first."""
    segments = read_segments(file.read_at(0, MAX_JPEG_BYTES))
    exif = b"".join(labelled_contents(segments, Marker.APP1, b"Exif\0\0"))
    return HeaderColour(jpeg_colour(jpeg_profile(segments, warn_of_flaw), exif))


def _gif(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    return HeaderColour(gif_colour(file))


def _jpeg_2000(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    for content in find_boxes(file.read_at(0, _HEADER_BYTES), b"jp2h", b"colr"):
        if content[:1] in _JPEG_2000_PROFILE_METHODS:
            return HeaderColour(colour_tags(content[3:]))
    return HeaderColour()


def _exr(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    """OpenEXR is always linear light with premultiplied alpha. An attribute is a name, a type, a size and a value."""
    head, position = file.read_at(0, _HEADER_BYTES), 8
    while head[position : position + 1].strip(b"\0"):
        start = head.index(b"\0", head.index(b"\0", position) + 1) + 5
        if head[position : start - 4] == b"chromaticities\0chromaticities\0":
            numbers = [round(number, 6) for number in struct.unpack_from("<8f", head, start)]
            return HeaderColour(_linear_light(numbers), is_premultiplied=True)
        position = start + int.from_bytes(head[start - 4 : start], "little")
    return HeaderColour(LINEAR_LIGHT, is_premultiplied=True)


def _radiance(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    match = _RADIANCE_PRIMARIES.search(file.read_at(0, 2**16).partition(b"\n\n")[0])
    with suppress(ValueError):
        if match and len(numbers := list(map(float, match[1].split()))) == 8:
            return HeaderColour(_linear_light(numbers))
    return HeaderColour(LINEAR_LIGHT)


def _linear_light(numbers: list[float]) -> ColourTags:
    """Return the tags for linear light with these x and y of red, green, blue and white."""
    return ColourTags(chromaticities=chromaticities(red_green_blue=numbers[:6], white=numbers[6:]), gamma=1.0)


def _dpx(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    """Many programs write "linear" for integers that are merely not logarithmic. So it counts only for floats."""
    transfer, _colorimetry, depth = file.read_at(_DPX_TRANSFER_OFFSET, 3)
    if transfer in _DPX_LOG_CURVES:
        return HeaderColour(ColourTags(unusable_transfer=_DPX_LOG_CURVES[transfer]))
    if transfer == _DPX_LINEAR:
        return HeaderColour(LINEAR_LIGHT if depth == 32 else ColourTags())
    return HeaderColour()


def _cineon(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    raise InputError(
        f"{file.name} is a Cineon file of printing density, which gpuconv cannot read. "
        "Convert it with the look-up table of its film stock first."
    )


def _dds(file: GuardedFile, _: _WarnOfFlaw) -> HeaderColour:
    flags, code = struct.unpack("<I4s", file.read_at(DDS_FOURCC_OFFSET - 4, 8))
    if code == b"DX10":  # A second header follows, and ends with the alpha mode.
        return HeaderColour(is_premultiplied=file.read_at(144, 1)[0] & 7 == _DX10_PREMULTIPLIED)
    return HeaderColour(is_premultiplied=code in PREMULTIPLIED_DDS_CODES or bool(flags & _DDS_PREMULTIPLIED_FLAG))


# The reader for each file type, by the bytes that its files start with.
_READERS = {
    b"\x89PNG": _animated_png,
    JPEG_SIGNATURE: _jpeg,
    b"GIF8": _gif,
    b"\0\0\0\x0cjP  ": _jpeg_2000,
    b"\x76\x2f\x31\x01": _exr,
    **dict.fromkeys((b"#?RADIANCE", b"#?RGBE"), _radiance),
    **dict.fromkeys((b"SDPX", b"XPDS"), _dpx),
    **dict.fromkeys((b"\x80\x2a\x5f\xd7", b"\xd7\x5f\x2a\x80"), _cineon),
    b"DDS ": _dds,
}
