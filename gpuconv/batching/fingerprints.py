"""Quick ways to recognise a file, and to see that it is truncated, without reading all of it.

Stamps, heads and marks are stored in the batch record, so their formats must not change.
"""

import os
import stat
import zlib
from pathlib import Path

from gpuconv.errors import InputError, unopened
from gpuconv.filetypes.output_types import OUTPUT_TYPES

_HEAD_LENGTHS = (1, 8, 64, 512, 4096)
# For each type of image, this maps the first two bytes of a file to the bytes that a complete file ends with.
_IMAGE_ENDS = dict(row.first_and_last_bytes for row in OUTPUT_TYPES if row.first_and_last_bytes)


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


def is_complete_image(path: str | Path) -> bool:
    """Return whether a file both starts and ends like an image of a type that gpuconv writes."""
    with open(path, "rb", buffering=0) as file:
        start = file.read(2)
        file.seek(max(0, os.fstat(file.fileno()).st_size - 8))
        return start in _IMAGE_ENDS and file.read().endswith(_IMAGE_ENDS[start])


def is_truncated_image(path: str | Path) -> bool:
    """Return whether a file starts like such an image but lacks its end. An empty file counts as truncated."""
    with open(path, "rb", buffering=0) as file:
        start = file.read(2)
    return any(signature.startswith(start) for signature in _IMAGE_ENDS) and not is_complete_image(path)
