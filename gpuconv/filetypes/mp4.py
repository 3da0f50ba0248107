"""Corrects, in place, two marks that FFmpeg does not write as it is told in MP4 and QuickTime files."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from gpuconv.filetypes.streams import StreamInfo

_ENABLED = 1  # the flag of a track header that stands for "default"
_NO_LANGUAGE = 0x7FFF  # in QuickTime


def mark_tracks(path: Path, streams: Sequence[StreamInfo]) -> None:
    """`streams` are the sources of the file's first tracks, in order.

    FFmpeg enables the first subtitle track if none is the default, so that players would show it unasked. In QuickTime
    it writes only the languages that have a Macintosh code, which leaves out such common names as "deu" and "fre".
    """
    with path.open("r+b") as file:
        (movie,) = _boxes(file, (0, file.seek(0, os.SEEK_END)), b"moov")
        for track, stream in zip(list(_boxes(file, movie, b"trak")), streams, strict=False):
            if stream.kind == "subtitle" and "default" not in stream.dispositions:
                ((header, _),) = _boxes(file, track, b"tkhd")
                _write(file, header + 3, bytes([_read(file, header + 3, 1)[0] & ~_ENABLED]))
            if stream.language and re.fullmatch("[a-z]{3}", stream.language):
                (media,) = _boxes(file, track, b"mdia")
                ((_, end),) = _boxes(file, media, b"mdhd")
                if int.from_bytes(_read(file, end - 4, 2)) == _NO_LANGUAGE:
                    first, second, third = (ord(letter) - 0x60 for letter in stream.language)
                    _write(file, end - 4, (first << 10 | second << 5 | third).to_bytes(2))


def _boxes(file: BinaryIO, within: tuple[int, int], kind: bytes) -> Iterator[tuple[int, int]]:
    """Where the content of each box of this kind starts and ends."""
    start, end = within
    while start < end:
        size, name, long_size = struct.unpack(">I4sQ", _read(file, start, 16).ljust(16))
        head, size = (16, long_size) if size == 1 else (8, size or end - start)
        if name == kind:
            yield start + head, start + size
        start += size


def _read(file: BinaryIO, position: int, length: int) -> bytes:
    file.seek(position)
    return file.read(length)


def _write(file: BinaryIO, position: int, content: bytes) -> None:
    file.seek(position)
    file.write(content)
