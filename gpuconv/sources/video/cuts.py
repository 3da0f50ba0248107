"""Finds the cuts of which FFmpeg says nothing, from the lengths that a container declares."""

import os
import struct
from collections.abc import Callable
from typing import BinaryIO

_ESSENTIAL_BOXES = (b"mdat", b"moov", b"moof")  # some cameras append data of their own, which is no box at all
_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_HEAD_BYTES = 64 * 1024


def missing_bytes(file: BinaryIO, container: str) -> int:
    """How far, at least, the file ends before it says that it does."""
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    return max(0, _DECLARED[container](file, length) - length) if container in _DECLARED else 0


def _mp4_end(file: BinaryIO, length: int) -> int:
    start = 0
    while start + 8 <= length:
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\xff"))
        size = long_size if size == 1 else size
        if size < 8 or (start + size > length and kind not in _ESSENTIAL_BOXES):  # 0 means "to the end of the file"
            break
        start += size
    return start


def _avi_end(file: BinaryIO, length: int) -> int:
    """A long file is several RIFF chunks. One that was written to a pipe declares the greatest size."""
    start = 0
    while start + 8 <= length:
        start += start % 2
        file.seek(start)
        kind, size = struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))
        if kind != b"RIFF" or size == 2**32 - 1:
            break
        start += 8 + size
    return start


def _matroska_end(file: BinaryIO, length: int) -> int:
    """A size has one byte more than it has leading zero bits. All ones means that it was not known."""
    before, _, rest = file.read(256).partition(_SEGMENT)
    width = 9 - rest[0].bit_length() if rest else 9
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(rest[:width]) & unknown
    return length if width > 8 or size == unknown else len(before) + len(_SEGMENT) + width + size


def _asf_end(file: BinaryIO, length: int) -> int:
    """A broadcast has no size."""
    properties = file.read(_HEAD_BYTES).partition(_ASF_PROPERTIES)[2]
    return length if len(properties) < 76 or properties[72] & 1 else int.from_bytes(properties[24:32], "little")


def _flv_end(file: BinaryIO, length: int) -> int:
    """Its metadata may have the size, as a double. Tools that rewrite a file often leave that stale, so the cut must
    show too: a whole file ends in the length of its last tag."""
    declared = file.read(_HEAD_BYTES).partition(b"\0\x08filesize\0")[2][:8]
    size = struct.unpack(">d", declared)[0] if len(declared) == 8 else 0
    file.seek(max(0, length - 4))
    last = int.from_bytes(file.read(4))
    file.seek(max(0, length - 4 - last))
    whole = last >= 11 and int.from_bytes(file.read(4)[1:]) == last - 11
    return int(size) if length < size < 2**63 and not whole else length


def _ivf_end(file: BinaryIO, length: int) -> int:
    start = 32
    while start < length:
        file.seek(start)
        start += 12 + int.from_bytes(file.read(4), "little")
    return start


def _gif_end(file: BinaryIO, length: int) -> int:
    """Healthy files may lack the trailer, so only a block that is left open counts."""

    def skip_palette(flags: bytes) -> None:
        file.seek(3 * 2 ** (flags[0] % 8 + 1) if flags and flags[0] & 0x80 else 0, os.SEEK_CUR)

    skip_palette(file.read(13)[10:])
    while (kind := file.read(1)) in (b"!", b","):
        if kind == b",":
            skip_palette(file.read(9)[8:])
        file.seek(1, os.SEEK_CUR)
        while (size := file.read(1)) != b"\0":
            if not size:
                return file.tell() + 1
            file.seek(size[0], os.SEEK_CUR)
    return length


def _ogg_end(file: BinaryIO, length: int) -> int:
    start = 0
    while b"OggS".startswith((page := file.read(27))[:4] or b"?"):
        segments = page[26] if len(page) == 27 else 0
        start = file.seek(start + 27 + segments + sum(file.read(segments)))
    return start


def _jpeg_end(file: BinaryIO, length: int) -> int:
    """The last picture must have its end marker, which padding may follow."""
    file.seek(max(0, length - _HEAD_BYTES))
    tail = file.read()
    return length if tail.rfind(b"\xff\xd9") > tail.rfind(b"\xff\xd8") else length + 1


_DECLARED: dict[str, Callable[[BinaryIO, int], int]] = {
    "mov": _mp4_end,
    "avi": _avi_end,
    "matroska": _matroska_end,
    "asf": _asf_end,
    "flv": _flv_end,
    "ivf": _ivf_end,
    "gif": _gif_end,
    "ogg": _ogg_end,
    "mjpeg": _jpeg_end,
}
