"""Corrects the "default" flag and the language of tracks in an MP4 or QuickTime file that FFmpeg has written."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from gpuconv.filetypes.streams import StreamInfo

_ENABLED = 1  # In a track header, this flag marks the default track.
_NO_LANGUAGE = 0x7FFF  # This is QuickTime's code for an unspecified language.


def mark_tracks(path: Path, streams: Sequence[StreamInfo]) -> None:
    """Correct the file in place. `streams` are the source streams of the file's first tracks, in the same order.

    If no subtitle track is the default, FFmpeg enables the first one, and players then show it without being asked.
    In QuickTime, FFmpeg writes only the languages that have a Macintosh code. That omits "deu", "fre" and many others.
    """
    with path.open("r+b") as file:
        (movie,) = boxes(file, (0, file.seek(0, os.SEEK_END)), b"moov")
        for track, stream in zip(list(boxes(file, movie, b"trak")), streams, strict=False):
            if stream.kind == "subtitle" and "default" not in stream.dispositions:
                ((header, _),) = boxes(file, track, b"tkhd")
                flags_at = header + 3  # This is the last of the three bytes of flags, which follow the version.
                _write(file, flags_at, bytes([_read(file, flags_at, 1)[0] & ~_ENABLED]))
            if stream.language and re.fullmatch("[a-z]{3}", stream.language):
                (media,) = boxes(file, track, b"mdia")
                ((_, end),) = boxes(file, media, b"mdhd")
                # The language starts four bytes before the end of the media header, with five bits for each letter.
                if int.from_bytes(_read(file, end - 4, 2)) == _NO_LANGUAGE:
                    first, second, third = (ord(letter) - 0x60 for letter in stream.language)
                    _write(file, end - 4, (first << 10 | second << 5 | third).to_bytes(2))


def boxes(file: BinaryIO, within: tuple[int, int], kind: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of the content of each box of one kind, within a range of the file."""
    start, end = within
    while start < end:
        size, name, long_size = struct.unpack(">I4sQ", _read(file, start, 16).ljust(16))
        header_size, size = (16, long_size) if size == 1 else (8, size or end - start)
        if name == kind:
            yield start + header_size, start + size
        start += size


def _read(file: BinaryIO, position: int, length: int) -> bytes:
    file.seek(position)
    return file.read(length)


def _write(file: BinaryIO, position: int, content: bytes) -> None:
    file.seek(position)
    file.write(content)
