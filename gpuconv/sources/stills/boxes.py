"""The boxes of an AVIF or HEIF file (ISO 14496-12 and 23008-12), as far as their libraries do not tell of them."""

import io
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpuconv.model.geometry import Size

_TOP_LEVEL = (b"ftyp", b"meta", b"moov", b"mdat")
_CHILDREN_FROM = {b"meta": 4, b"iref": 4}  # bytes of version and flags


class HeifBox(NamedTuple):
    kind: bytes
    start: int
    content: int  # where it starts
    end: int  # as it is declared


def boxes(data: bytes, start: int, end: int) -> Iterator[HeifBox]:
    while start + 8 <= min(end, len(data)):
        length, kind = struct.unpack_from(">I4s", data, start)
        header = 16 if length == 1 else 8
        length = int.from_bytes(data[start + 8 : start + 16]) if length == 1 else length or end - start
        if length < header:
            return
        yield HeifBox(kind, start, start + header, start + length)
        start += length


def find(data: bytes, *path: bytes) -> Iterator[bytes]:
    """Yield the content of each box that has these nested types. `data` is a file, or the content of a box."""
    for box in boxes(data, 0, len(data)):
        if box.kind == path[0]:
            content = data[box.content : box.end]
            yield from find(content[_CHILDREN_FROM.get(box.kind, 0) :], *path[1:]) if path[1:] else [content]


def first(data: bytes, *path: bytes) -> bytes:
    return next(find(data, *path), b"")


def missing_bytes(data: bytes) -> int:
    """Return how far the last box that matters claims to reach past the end of the file."""
    return max(0, _last_box(data).end - len(data))


def with_true_length(data: bytes) -> bytes:
    """Make the last box that matters end where the file does.

    Pictures are found by offsets and lengths of their own, so the libraries still notice any lost bytes.
    """
    last = _last_box(data)
    if last.end == len(data) or (last.end < len(data) and last.kind != b"mdat"):
        return data[: last.end]
    start, size = (last.start, 4) if last.content - last.start == 8 else (last.start + 8, 8)
    return data[:start] + (len(data) - last.start).to_bytes(size) + data[start + size :]


def _last_box(data: bytes) -> HeifBox:
    return [box for box in boxes(data, 0, len(data)) if box.kind in _TOP_LEVEL][-1]


def without_metadata(data: bytes) -> bytes:
    """Give the EXIF and XMP items a type that no library knows, since a broken one makes them refuse the picture."""
    entries = first(data, b"meta", b"iinf")
    return data.replace(entries, re.sub(rb"(?s)(infe(?:\x02.{7}|\x03.{9}))(?:Exif|mime)", rb"\1skip", entries), 1)


def properties(data: bytes, kind: bytes) -> Iterator[bytes]:
    return find(data, b"meta", b"iprp", b"ipco", kind)


def declared_sizes(data: bytes) -> list[Size]:
    return [Size(*struct.unpack_from(">II", content, 4)) for content in properties(data, b"ispe")]


def items_of_type(data: bytes, kind: bytes) -> set[int]:
    table = first(data, b"meta", b"iinf")
    entries = find(table[8 if any(table[:1]) else 6 :], b"infe")
    sized = ((entry, 4 if entry[0] == 3 else 2) for entry in entries)
    return {int.from_bytes(entry[4 : 4 + size]) for entry, size in sized if entry[6 + size : 10 + size] == kind}


def primary_items(data: bytes) -> set[int]:
    """Return the primary picture, those that belong to it such as its alpha, and the tiles that these are made of."""
    size = 4 if any(first(data, b"meta", b"iref")[:1]) else 2

    def references(kind: bytes) -> Iterator[tuple[int, list[int]]]:
        for entry in find(data, b"meta", b"iref", kind):
            targets = [int.from_bytes(entry[at : at + size]) for at in range(size + 2, len(entry), size)]
            yield int.from_bytes(entry[:size]), targets

    primary = int.from_bytes(first(data, b"meta", b"pitm")[4:])
    items = {primary, *(item for item, targets in references(b"auxl") if primary in targets)}
    return items | {tile for item, tiles in references(b"dimg") if item in items for tile in tiles}


def extents(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the item, the start and the end of each range of the file that holds an item's data."""
    table = io.BytesIO(first(data, b"meta", b"iloc"))

    def read(size: int) -> int:
        if len(field := table.read(size)) < size:
            raise EOFError("its table of pictures ends early")
        return int.from_bytes(field)

    version = read(4) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(read(1), 16), divmod(read(1), 16)
    item_size = 4 if version == 2 else 2
    for _ in range(read(item_size)):
        item, method, _, base = read(item_size), read(2 if version else 0) & 15, read(2), read(base_size)
        for _ in range(read(2)):
            _, offset, length = read(index_size if version else 0), read(offset_size), read(length_size)
            if not method:
                yield item, base + offset, base + offset + length
