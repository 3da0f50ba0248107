"""The names and the bytes of a tar archive that WebDataset can read.

WebDataset groups the members into samples by their key, which is the name up to the first dot after the last slash.
"""

import os
import re
import tarfile
from collections.abc import Iterable, Iterator

from gpuconv.filetypes.target import Archive
from gpuconv.model.patterns import Pattern

# WebDataset skips a name of the form __x__, and Hugging Face's loader skips a name without a dot. Under any other name,
# the manifest would be a sample that has no image.
MANIFEST_MEMBER = "__manifest__"

# These would make WebDataset skip a sample, would lead out of the folder in which the archive is unpacked, or are not
# text. `%` is included, so that two different names never become the same.
_UNSAFE = re.compile(r"^_(?=_)|(?<![^/])\.(?=\.?(?:/|\Z))|[%\x00-\x1f\x7f\udc80-\udcff]")


def member_pattern(archive: Archive) -> Pattern:
    """Return the names of an archive's images. Unsafe characters in its folder's name are written as %XX."""
    folder = _UNSAFE.sub(lambda match: f"%{os.fsencode(match[0]).hex().upper()}", archive.folder)
    return Pattern(f"{folder}/", suffix=f".{archive.image_suffix}")


def member(name: str, length: int, content: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """Yield a member in pieces. Its header has no time and no owner, so the same content gives the same bytes."""
    header = tarfile.TarInfo(name)
    header.size = length
    yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
    yield from content
    yield bytes(-length % tarfile.BLOCKSIZE)


def ending(length: int) -> bytes:
    """Return the end of an archive whose members take `length` bytes: two empty blocks, and the rest of a record."""
    blocks = 2 * tarfile.BLOCKSIZE
    return bytes(blocks + -(length + blocks) % tarfile.RECORDSIZE)
