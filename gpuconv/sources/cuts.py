"""Finds the cuts of which FFmpeg says nothing, from the lengths that a container declares."""

import os
import struct
from pathlib import Path

_ESSENTIAL_BOXES = (b"mdat", b"moov", b"moof")  # some cameras append data of their own, which is no box at all
_Y4M_LINE = 1024


def missing_from_mp4(path: Path) -> int:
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
            if start + size > length and kind in _ESSENTIAL_BOXES:
                return int(start + size - length)
            start += size
    return 0


def missing_from_y4m(path: Path, frame_bytes: int) -> int:
    """How far the last frame runs past the end of the file."""
    with path.open("rb") as file:
        file.readline(_Y4M_LINE)
        while file.readline(_Y4M_LINE).startswith(b"FRAME"):
            file.seek(frame_bytes, os.SEEK_CUR)
        return max(0, file.tell() - path.stat().st_size)
