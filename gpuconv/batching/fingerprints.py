"""Quick ways to recognise a file, and to see that it is truncated, without reading all of it.

Stamps, heads and marks are stored in the batch record, so their formats must not change.
"""

import os
import stat
import zlib
from pathlib import Path

from gpuconv.errors import InputError, unopened
from gpuconv.filetypes.output_types import OUTPUT_TYPES, FileEnds

_HEAD_LENGTHS = (1, 8, 64, 512, 4096)
_IMAGE_TYPES = [row for row in OUTPUT_TYPES if row.kind == "image"]
_END_BYTES = 4096


def file_stamp(path: str, name: str) -> tuple[int, int]:
    """Return an input's stamp, which is its size and its modification time. `name` names it in errors."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise unopened(name, error) from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{name} is not a regular file, so a batch could not resume it. Use gpuconv convert.")
    return status.st_size, status.st_mtime_ns


def head_checksums(data: bytes) -> str:
    """Return the head of some data: the CRC-32s of its first 1, 8, 64, 512 and 4,096 bytes, joined together.

    Lengths that the data does not reach are left out. So a file's head starts with the head of any truncated copy.
    """
    return "".join(f"{zlib.crc32(data[:length]):08x}" for length in _HEAD_LENGTHS if length <= len(data))


def file_head(path: str | Path) -> str:
    """Return the `head_checksums` of a file."""
    with open(path, "rb", buffering=0) as file:
        return head_checksums(file.read(_HEAD_LENGTHS[-1]))


def file_mark(path: str | Path) -> str:
    """Return a file's size and head, which tell it from another file in its place. Return "" if there is no file."""
    return f"{os.path.getsize(path)}:{file_head(path)}" if os.path.isfile(path) else ""


def _file_ends(path: str | Path) -> FileEnds:
    with open(path, "rb", buffering=0) as file:
        head, length = file.read(_END_BYTES), os.fstat(file.fileno()).st_size
        file.seek(max(0, length - _END_BYTES))
        return FileEnds(head, file.read(), length, path)


def _is_complete(file: FileEnds) -> bool:
    return any(
        file.head.startswith(row.signature) and row.is_complete and row.is_complete(file) for row in _IMAGE_TYPES
    )


def is_complete_image(path: str | Path) -> bool:
    """Return whether a file is a whole image of a type that gpuconv writes."""
    return _is_complete(_file_ends(path))


def is_truncated_image(path: str | Path) -> bool:
    """Return whether a file starts like such an image but lacks its end. An empty file counts as truncated."""
    file = _file_ends(path)
    is_image = any(row.signature.startswith(file.head[: len(row.signature)]) for row in _IMAGE_TYPES)
    return is_image and not _is_complete(file)
