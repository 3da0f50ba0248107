"""The little that the decoding libraries do not tell of an image file, or tell too late."""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from gpuconv.planning.geometry import Size

_HEAD_BYTES = 2**20
_LEAST_LONG_TEXT = 1000  # bytes; deflate cannot shrink a megabyte to fewer
_MOST_CHUNKS = 10_000
_FRAME_STARTS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA
# No frame of a Motion JPEG stream is expected to be longer.
_JPEG_BYTES = 16 * 2**20


def png_chunks(file: BinaryIO) -> dict[bytes, bytes]:
    """The first bytes of each that comes before the pixels."""
    found, start = dict[bytes, bytes](), 8
    for _ in range(_MOST_CHUNKS):
        file.seek(start)
        head = file.read(24)
        if len(head) < 8 or head[4:8] == b"IDAT":
            break
        length = int.from_bytes(head[:4])
        found[head[4:8]], start = head[8 : 8 + length], start + 12 + length
    return found


def tidied_png(png: bytes) -> tuple[bytes, bool]:
    """Without the optional chunks for which Pillow would refuse it all, and whether one had a wrong checksum.

    Editors leave megabytes of history in text chunks, and Pillow stops at one.
    """
    kept, start, broken = [png[:8]], 8, False
    while start < len(png):
        chunk = png[start : start + 12 + int.from_bytes(png[start : start + 4])]
        start += len(chunk)
        if chunk[4:5].islower() and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            broken = True
        elif len(chunk) < _LEAST_LONG_TEXT or chunk[4:8] not in (b"tEXt", b"zTXt", b"iTXt"):
            kept.append(chunk)
        if chunk[4:8] == b"IEND":
            break
    return b"".join(kept), broken


def is_for_ffmpeg(file: BinaryIO, kind: str) -> bool:
    """An animated PNG, a stream of JPEGs, or a JPEG that is lossless or deep."""
    if kind == "PNG":
        return int.from_bytes(png_chunks(file).get(b"acTL", b"")[:4]) > 1
    if kind != "JPEG":
        return False
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    data = file.read(min(length, _JPEG_BYTES))
    segments = list(_jpeg_segments(data, 0))
    shape = _jpeg_shape(data, segments)
    if shape and (shape[0] == 0xC3 or shape[1] in (12, 16)):
        return True
    # A photo may be followed by its preview, its other eye or its gain map. It then says so, or they are smaller.
    if not shape or any(marker == 0xE2 and data[at : at + 4] == b"MPF\0" for marker, at in segments):
        return False
    following = re.compile(rb"\xff\xd9[\0\xff\r\n]*+(?<=\xff)\xd8\xff").search(data, segments[-1][1])
    return bool(following and _jpeg_shape(data, list(_jpeg_segments(data, following.end() - 3))) == shape)


def jpeg_ends(data: bytes) -> bool:
    """Whether an end marker follows the start of the pixels."""
    *_, (marker, start) = (0, 0), *_jpeg_segments(data, 0)
    return marker == _START_OF_SCAN and data.rfind(b"\xff\xd9") > start


def _jpeg_segments(data: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Each one's marker and where its content starts, up to the first scan."""
    at = start + 2
    for _ in range(_MOST_CHUNKS):
        if at + 4 > len(data) or data[at] != 0xFF:
            return
        yield data[at + 1], at + 4
        if data[at + 1] == _START_OF_SCAN:
            return
        at += 2 + int.from_bytes(data[at + 2 : at + 4])


def _jpeg_shape(data: bytes, segments: list[tuple[int, int]]) -> bytes:
    """The coding, precision, height and width."""
    return next(
        (bytes([marker]) + data[at : at + 5].ljust(5) for marker, at in segments if marker in _FRAME_STARTS), b""
    )


def declared_sizes(file: BinaryIO, kind: str) -> list[Size]:
    """Of the kinds whose libraries allocate, or refuse in their own words, as soon as they open a file."""
    file.seek(0)
    if kind == "WebP" and (head := file.read(30))[12:16] == b"VP8X":
        return [Size(*(int.from_bytes(head[at : at + 3], "little") + 1 for at in (24, 27)))]
    if kind in ("AVIF", "HEIF"):
        return [Size(*struct.unpack(">II", found)) for found in _properties(file, rb"\0\0\0\x14ispe\0{4}(.{8})")]
    return []


def avif_colour(file: BinaryIO) -> tuple[int, int, int]:
    """The depth, primaries and curve of the first picture, which the libraries take for the main one."""
    flags = next(iter(_properties(file, rb"av1C\x81.(.)")), b"\0")[0]
    primaries, curve = struct.unpack(">HH", next(iter(_properties(file, rb"colrnclx(.{4})")), bytes(4)))
    return 12 if flags & 0x20 else 10 if flags & 0x40 else 8, primaries, curve


def _properties(file: BinaryIO, pattern: bytes) -> list[bytes]:
    file.seek(0)
    before, _, rest = file.read(_HEAD_BYTES).partition(b"ipco")
    return re.findall(pattern, rest[: int.from_bytes(before[-4:])], re.DOTALL)
