"""Finds a cut in an MP4 or MOV file. FFmpeg says nothing of one that falls between two packets."""

import os
import struct
from pathlib import Path

_ESSENTIAL = (b"mdat", b"moov", b"moof")  # some cameras append data of their own, which is no box at all


def missing_bytes(path: Path) -> int:
    """How far the last top-level box runs past the end of the file."""
    with path.open("rb") as file:
        length = file.seek(0, os.SEEK_END)
        start = 0
        while start + 8 <= length:
            file.seek(start)
            size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\xff"))
            size = long_size if size == 1 else size
            if size < 8:  # 0 means "to the end of the file"
                break
            if start + size > length and kind in _ESSENTIAL:
                return int(start + size - length)
            start += size
    return 0
