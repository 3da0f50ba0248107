"""The container of AVIF and HEIF files (ISO 14496-12 and 23008-12), and the base class of their readers.

The boxes are parsed here only for the facts that the decoding libraries do not give. `data` is a whole file, unless
a function says otherwise. An item is one coded picture, or one piece of metadata.
"""

import io
import re
import struct
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from gpuconv.sources.stills.reader import ImageReader, pad_truncated

_ESSENTIAL_BOXES = (b"ftyp", b"meta", b"moov", b"mdat")  # at the top level
_FIRST_CHILD_OFFSET = {b"meta": 4, b"iref": 4}  # These boxes start with a version and flags.


class HeifContainerReader(ImageReader):
    """Repairs a flawed or truncated file enough for a strict library to accept it. `data` is the repaired file."""

    def open(self) -> None:
        data = self.file.read_at(0)
        for declared_size in find_boxes(data, b"meta", b"iprp", b"ipco", b"ispe"):
            self.check_size(*struct.unpack_from(">II", declared_size, 4))
        missing = max(0, _last_essential_box(data).end - len(data))
        self.data, self.is_truncated = _with_corrected_length(pad_truncated(data, missing)), missing > 0
        try:
            self.parse()
        except Exception:
            if (stripped := _without_metadata(self.data)) == self.data:
                raise
            self.data = stripped
            self.parse()
            self.warn_of_flaw("its EXIF or XMP is broken, and is left out")

    @abstractmethod
    def parse(self) -> None:
        """Give `data` to the library, which raises an exception if it refuses the file."""

    def truncation_damage(self) -> str | None:
        """Return the damage, if the file ends before the data of the primary picture does."""
        if self.is_truncated and any(end > self.file.length for _, _, end in self.primary_extents()):
            return "it ends early"
        if self.is_truncated:
            self.warn_of_flaw("it is shorter than its last box says")
        return None

    def primary_extents(self) -> list[tuple[int, int, int]]:
        """Return the item, the start and the end of each range that holds the primary picture or its alpha."""
        items = _primary_items(self.data)
        return [extent for extent in item_extents(self.data) if extent[0] in items]


class HeifBox(NamedTuple):
    """The type of a box, and its offsets."""

    kind: bytes
    start: int
    content_start: int
    end: int  # as the box declares it, so it may lie past the end of the data


def boxes_in(data: bytes) -> Iterator[HeifBox]:
    """Yield the boxes that follow each other in a file, or in the content of a box."""
    start = 0
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        # A length of 1 means that a 64-bit length follows. A length of 0 means that the box reaches the end.
        header_bytes = 16 if length == 1 else 8
        length = int.from_bytes(data[start + 8 : start + 16]) if length == 1 else length or len(data) - start
        if length < header_bytes:
            return
        yield HeifBox(kind, start, start + header_bytes, start + length)
        start += length


def find_boxes(data: bytes, *path: bytes) -> Iterator[bytes]:
    """Yield the content of each box that has this path of nested types. `data` is a file, or the content of a box."""
    for box in boxes_in(data):
        if box.kind == path[0]:
            content = data[box.content_start : box.end]
            yield from find_boxes(content[_FIRST_CHILD_OFFSET.get(box.kind, 0) :], *path[1:]) if path[1:] else [content]


def first_box(data: bytes, *path: bytes) -> bytes:
    """Return the content of the first box that `find_boxes` finds, or no bytes if there is none."""
    return next(find_boxes(data, *path), b"")


def items_of_type(data: bytes, kind: bytes) -> set[int]:
    """Return the IDs of the items of one type, such as b"av01"."""
    table = first_box(data, b"meta", b"iinf")
    entries = find_boxes(table[8 if any(table[:1]) else 6 :], b"infe")
    with_id_size = ((entry, 4 if entry[0] == 3 else 2) for entry in entries)
    return {int.from_bytes(entry[4 : 4 + size]) for entry, size in with_id_size if entry[6 + size : 10 + size] == kind}


def item_extents(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the item, the start and the end of each range of the file that holds an item's data."""
    table = io.BytesIO(first_box(data, b"meta", b"iloc"))

    def read(size: int) -> int:
        if len(field := table.read(size)) < size:
            raise EOFError("its table of pictures ends early")
        return int.from_bytes(field)

    version = read(4) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(read(1), 16), divmod(read(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(read(id_size)):
        item, construction_method, _, base = read(id_size), read(2 if version else 0) & 15, read(2), read(base_size)
        for _ in range(read(2)):
            _, offset, length = read(index_size if version else 0), read(offset_size), read(length_size)
            if not construction_method:  # The offsets of the other methods do not count from the start of the file.
                yield item, base + offset, base + offset + length


def colour_items(data: bytes) -> list[int]:
    """Return the primary picture, and then any tiles that it is made of."""
    primary = int.from_bytes(first_box(data, b"meta", b"pitm")[4:])
    return [primary, *(tile for item, tiles in _references(data, b"dimg") if item == primary for tile in tiles)]


def _primary_items(data: bytes) -> set[int]:
    """Return the primary picture, its auxiliary pictures such as alpha, and the tiles that these are made of."""
    primary = colour_items(data)[0]
    items = {primary, *(item for item, targets in _references(data, b"auxl") if primary in targets)}
    return items | {tile for item, tiles in _references(data, b"dimg") if item in items for tile in tiles}


def _references(data: bytes, kind: bytes) -> Iterator[tuple[int, list[int]]]:
    """Yield each item that has references of this type, with the items that it refers to."""
    id_size = 4 if any(first_box(data, b"meta", b"iref")[:1]) else 2
    for entry in find_boxes(data, b"meta", b"iref", kind):
        targets = [int.from_bytes(entry[at : at + id_size]) for at in range(id_size + 2, len(entry), id_size)]
        yield int.from_bytes(entry[:id_size]), targets


def _last_essential_box(data: bytes) -> HeifBox:
    return [box for box in boxes_in(data) if box.kind in _ESSENTIAL_BOXES][-1]


def _with_corrected_length(data: bytes) -> bytes:
    """Return the file, changed so that it ends exactly where its last essential box does.

    Pictures have offsets and lengths of their own, so the libraries still notice any lost bytes.
    """
    last = _last_essential_box(data)
    if last.end == len(data) or (last.end < len(data) and last.kind != b"mdat"):
        return data[: last.end]
    field_start, field_size = (last.start, 4) if last.content_start - last.start == 8 else (last.start + 8, 8)
    return data[:field_start] + (len(data) - last.start).to_bytes(field_size) + data[field_start + field_size :]


def _without_metadata(data: bytes) -> bytes:
    """Give the EXIF and XMP items a type that no library knows. A broken one makes the libraries refuse the file."""
    entries = first_box(data, b"meta", b"iinf")
    return data.replace(entries, re.sub(rb"(?s)(infe(?:\x02.{7}|\x03.{9}))(?:Exif|mime)", rb"\1skip", entries), 1)
