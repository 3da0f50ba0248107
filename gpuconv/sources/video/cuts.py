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
    """How far the file ends before it says that it does."""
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


_DECLARED: dict[str, Callable[[BinaryIO, int], int]] = {
    "mov": _mp4_end,
    "avi": _avi_end,
    "matroska": _matroska_end,
    "asf": _asf_end,
}
