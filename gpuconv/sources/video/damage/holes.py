"""Finds holes in the middle of a container. FFmpeg skips a hole, or stops at it, without any message.

A container is a chain of chunks, each of which gives its own length. There is a hole where the chain breaks although
more video follows.
"""

import re
from typing import BinaryIO

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video.damage import chunks
from gpuconv.sources.video.mp4_index import Mp4Index
from gpuconv.system.video_file import read_at

_BLOCK_BYTES, _MAX_PATTERN_BYTES = 64 * 1024, 16
_MP4_FRAGMENT_OR_INDEX = re.compile(rb"moof\0\0\0\x10mfhd|mfra....tfra", re.DOTALL)
_AVI_VALID_TYPE = re.compile(rb"[\w ]{4}")
_AVI_KNOWN_TYPE = re.compile(rb"\d\d(?:d[bc]|wb)|idx1|RIFF")
_GIF_FRAME = re.compile(rb"!\xf9\x04....\0,", re.DOTALL)
_ASF_DATA_HEADER_BYTES = 50


def first_hole(file: BinaryIO, length: int, info: ContainerInfo) -> int | None:
    """Return the position of the first hole that may have held frames of the chosen stream, or None."""
    finder = {"mov": _mp4, "avi": _avi, "asf": _asf, "ivf": _ivf, "gif": _gif}.get(info.container)
    return finder(file, length, info.chosen.index) if finder else None


def _search(file: BinaryIO, pattern: re.Pattern[bytes], start: int, end: int) -> int | None:
    """Return the position of the first match between `start` and `end`, or None."""
    for position in range(start, end, _BLOCK_BYTES):
        if match := pattern.search(read_at(file, position, min(end - position, _BLOCK_BYTES + _MAX_PATTERN_BYTES))):
            return position + match.start()
    return None


def _mp4(file: BinaryIO, length: int, stream: int) -> int | None:
    """Find a hole in fragmented MP4. Bytes after the chain are only junk, unless they hold a fragment or the index."""
    end = Mp4Index(file, length).end_of_fragments()
    return end if end and _search(file, _MP4_FRAGMENT_OR_INDEX, end, length) else None


def _avi(file: BinaryIO, length: int, stream: int) -> int | None:
    """Find a hole in an AVI file. It counts only if the stream has fewer chunks than its header (`strh`) declares.

    That number includes the empty chunks that stand for dropped frames.
    """
    start, declared, frames, media_end, hole = 0, [], 0, 0, None
    video_chunks = chunks.avi_video_chunks(stream)
    while start + 12 <= length:
        kind, size, next_start = chunks.riff_chunk(file, start)
        if not _AVI_VALID_TYPE.fullmatch(kind) or (kind not in chunks.RIFF_LISTS and start < media_end < start + size):
            next_known = _search(file, _AVI_KNOWN_TYPE, start + 1, length)
            if start < media_end and (next_known or media_end <= length):
                hole = hole or start
            next_start = next_known or length
        elif kind == b"strh":
            declared.append(chunks.little_endian_at(file, start + 40, 4))
        elif kind == b"LIST" and read_at(file, start + 8, 4) == b"movi":
            media_end = start + 8 + size
        elif kind in video_chunks and start < media_end:
            frames += 1
        start = next_start
    return hole if stream < len(declared) and frames < declared[stream] else None


def _asf(file: BinaryIO, length: int, stream: int) -> int | None:
    """Find a hole in an ASF file. All its packets have the same size, and none starts with zeros.

    A broadcast does not declare its end, so zeros there are a hole only if another packet follows them.
    """
    properties, data_start, data_size = chunks.asf_layout(file, length)
    size = int.from_bytes(properties[76:80], "little")
    if len(properties) < 84 or properties[76:80] != properties[80:84] or size <= _ASF_DATA_HEADER_BYTES:
        return None
    is_broadcast, hole = properties[72] & 1, None
    end = length if is_broadcast else min(length, data_start + data_size)
    for start in range(data_start + _ASF_DATA_HEADER_BYTES, end - size + 1, size):
        is_zeroed = not any(read_at(file, start, 8))
        hole = hole or (start if is_zeroed else None)
        if hole and not (is_broadcast and is_zeroed):
            return hole
    return None


def _ivf(file: BinaryIO, length: int, stream: int) -> int | None:
    """Find a hole in an IVF file. Zeros in place of a frame's size and time are padding only if no data follows."""
    start = 32
    while start + 12 <= length:
        if not any(header := read_at(file, start, 12)) and start > 32:
            return start if _search(file, re.compile(rb"[^\0]"), start, length) else None
        start += 12 + int.from_bytes(header[:4], "little")
    return None


def _gif(file: BinaryIO, length: int, stream: int) -> int | None:
    """Find a hole in a GIF file. There is one if the chain ends without the trailer, and another frame follows."""
    end = chunks.end_of_gif_blocks(file)
    return end if read_at(file, end, 1) != b";" and _search(file, _GIF_FRAME, end, length) else None
