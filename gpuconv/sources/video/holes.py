"""Finds holes in the middle of a container, which FFmpeg skips or stops at without a message.

A container is a chain of units. It has a hole where the chain breaks although the video goes on.
"""

import re
import struct
from collections.abc import Callable
from typing import BinaryIO

from gpuconv.sources.video import cuts
from gpuconv.sources.video.mp4 import Movie

_BLOCK_BYTES, _LONGEST_MARK = 64 * 1024, 16
_FRAGMENT_OR_INDEX = re.compile(rb"moof\0\0\0\x10mfhd|mfra....tfra", re.DOTALL)
_AVI_NAME = re.compile(rb"[\w ]{4}")
_AVI_CHUNK = re.compile(rb"\d\d(?:d[bc]|wb)|idx1|RIFF")
_GIF_FRAME = re.compile(rb"!\xf9\x04....\0,", re.DOTALL)
_ASF_DATA_HEADER = 50  # bytes


def first_hole(file: BinaryIO, length: int, container: str, stream: int) -> int | None:
    """Return the position of the first hole that may have held frames of this stream."""
    file.seek(0)
    return _FINDERS[container](file, length, stream) if container in _FINDERS else None


def _search(file: BinaryIO, pattern: re.Pattern[bytes], start: int, end: int) -> int | None:
    for position in range(start, end, _BLOCK_BYTES):
        file.seek(position)
        if match := pattern.search(file.read(min(end - position, _BLOCK_BYTES + _LONGEST_MARK))):
            return position + match.start()
    return None


def _mp4(file: BinaryIO, length: int, stream: int) -> int | None:
    """What follows the chain of fragments is junk, unless it holds another fragment or their index."""
    end = Movie(file, length).end_of_fragments()
    return end if end and _search(file, _FRAGMENT_OR_INDEX, end, length) else None


def _avi(file: BinaryIO, length: int, stream: int) -> int | None:
    """The header counts a stream's chunks, with the empty ones that stand for dropped frames."""
    start, declared, found, media_end, hole = 0, [], 0, 0, None
    while start + 12 <= length:
        file.seek(start)
        kind, size, form = struct.unpack("<4sI4s", file.read(12).ljust(12, b"\0"))
        if not _AVI_NAME.fullmatch(kind) or (kind not in (b"RIFF", b"LIST") and start < media_end < start + size):
            following = _search(file, _AVI_CHUNK, start + 1, length)
            if start < media_end and (following or media_end <= length):
                hole = hole or start
            start = following or length
            continue
        if kind == b"strh":
            declared.append(int.from_bytes(file.read(32)[28:], "little"))
        elif (kind, form) == (b"LIST", b"movi"):
            media_end = start + 8 + size
        found += start < media_end and kind in (b"%02ddc" % stream, b"%02ddb" % stream)
        start += 12 if kind in (b"RIFF", b"LIST") else 8 + size + size % 2
    return hole if stream < len(declared) and found < declared[stream] else None


def _asf(file: BinaryIO, length: int, stream: int) -> int | None:
    """All packets have one size, and none starts with zeros. A broadcast declares no end, so zeros may follow it."""
    head = file.read(_BLOCK_BYTES)
    properties = head.partition(cuts.ASF_PROPERTIES)[2]
    if len(properties) < 84 or properties[76:80] != properties[80:84]:
        return None
    is_broadcast, size = properties[72] & 1, int.from_bytes(properties[76:80], "little")
    data = min(length, int.from_bytes(head[16:24], "little"))
    file.seek(data + 16)
    end = length if is_broadcast else min(length, data + int.from_bytes(file.read(8), "little"))
    hole = None
    for start in range(data + _ASF_DATA_HEADER, end - size + 1, size) if size > _ASF_DATA_HEADER else ():
        file.seek(start)
        is_zeroed = not any(file.read(8))
        hole = hole or (start if is_zeroed else None)
        if hole and not (is_broadcast and is_zeroed):
            return hole
    return None


def _ivf(file: BinaryIO, length: int, stream: int) -> int | None:
    """A frame's header has its size and its time. Zeros in place of one are padding only if nothing else follows."""
    start = 32
    while start + 12 <= length:
        file.seek(start)
        if not any(header := file.read(12)) and start > 32:
            return start if _search(file, re.compile(rb"[^\0]"), start, length) else None
        start += 12 + int.from_bytes(header[:4], "little")
    return None


def _gif(file: BinaryIO, length: int, stream: int) -> int | None:
    """What follows the chain of blocks is junk, unless the trailer is missing and another frame comes."""
    end = file.seek(cuts.end_of_gif_blocks(file))
    return end if file.read(1) != b";" and _search(file, _GIF_FRAME, end, length) else None


_FINDERS: dict[str, Callable[[BinaryIO, int, int], int | None]] = {
    "mov": _mp4,
    "avi": _avi,
    "asf": _asf,
    "ivf": _ivf,
    "gif": _gif,
}
