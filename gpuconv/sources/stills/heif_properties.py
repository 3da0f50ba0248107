"""The properties of the primary picture in an AVIF or a HEIF file, such as its colour and its clean aperture.

All the properties of a file are boxes in one list. Another table associates each item with some of them.
"""

import struct
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from gpuconv.sources.colour_tags import Boxes, content_of
from gpuconv.sources.stills.heif_container import boxes_in, colour_items, find_boxes, first_box, item_extents

_ESSENTIAL = 0x8000  # This flag is added to the number of a property that a reader must understand.


def children(content: bytes) -> Boxes:
    """Return the type and the content of each box in the content of another."""
    return [(box.kind, content[box.content_start : box.end]) for box in boxes_in(content)]


def item_properties(data: bytes, items: list[int]) -> Boxes:
    """Return the properties of these items, in the same order."""
    properties, associations = children(first_box(data, b"meta", b"iprp", b"ipco")), _associations(data)
    numbers = (number & ~_ESSENTIAL for item in items for number in associations.get(item, ()))
    return [properties[number - 1] for number in numbers if 0 < number <= len(properties)]


def first_coded_picture(data: bytes) -> bytes:
    """Return the coded data of the primary picture, or of its first tile."""
    items = colour_items(data)[:2]
    return b"".join(data[start:end] for item, start, end in item_extents(data) if item == items[-1])


def clean_aperture(samples: NDArray[Any], properties: Boxes) -> NDArray[Any]:
    """Crop a picture to its `clap` box, unless that does not lie within it. The offsets count from the centre."""
    if len(content := content_of(properties, b"clap")) != 32:
        return samples
    numbers = struct.unpack(">4I iI iI", content)
    if not all(numbers[1::2]):
        return samples
    width, height, across, down = map(Fraction, numbers[::2], numbers[1::2])
    rows, columns = samples.shape[:2]
    left, top = (columns - width + 2 * across) // 2, (rows - height + 2 * down) // 2
    right, bottom = left + round(width), top + round(height)
    return samples[top:bottom, left:right] if 0 <= left < right <= columns and 0 <= top < bottom <= rows else samples


def with_property(data: bytes, kind: bytes, content: bytes, *, is_essential: bool = False) -> bytes:
    """Return a file whose primary picture and tiles have one more property. New codes replace the old ones.

    The new `meta` box goes to the end, and the old one becomes free space, so that no picture moves.
    """
    properties = [*children(first_box(data, b"meta", b"iprp", b"ipco")), (kind, content)]
    codes = {number for number, box in enumerate(properties, 1) if content_of([box], b"colr", b"nclx")}
    replaced, associations = codes if len(properties) in codes else set(), _associations(data)
    for item in colour_items(data):
        kept = (number for number in associations.get(item, ()) if number & ~_ESSENTIAL not in replaced)
        associations[item] = [*kept, len(properties) | (_ESSENTIAL if is_essential else 0)]
    rows = (struct.pack(f">IB{len(row)}H", item, len(row), *row) for item, row in sorted(associations.items()))
    table = b"\1\0\0\1" + len(associations).to_bytes(4) + b"".join(rows)  # The version and flag choose long fields.
    new_properties = _joined([(b"ipco", _joined(properties)), (b"ipma", table)])
    meta = [box if box[0] != b"iprp" else (b"iprp", new_properties) for box in children(first_box(data, b"meta")[4:])]

    file = bytearray(data)
    for box in boxes_in(data):
        if box.kind == b"meta":
            file[box.start + 4 : box.start + 8] = b"free"
        if not any(data[box.start : box.start + 4]):  # This box reached to the end, and is no longer the last.
            file[box.start : box.start + 4] = (box.end - box.start).to_bytes(4)
    return bytes(file) + _joined([(b"meta", bytes(4) + _joined(meta))])


def _associations(data: bytes) -> dict[int, list[int]]:
    """Return the numbers of each item's properties. They count from 1, and may have the flag `_ESSENTIAL`."""
    associations: dict[int, list[int]] = {}
    for table in find_boxes(data, b"meta", b"iprp", b"ipma"):
        head, is_long, position = struct.Struct(">IB" if table[0] else ">HB"), table[3] & 1, 8
        for _ in range(int.from_bytes(table[4:8])):
            item, count = head.unpack_from(table, position)
            row = struct.Struct(f">{count}{'H' if is_long else 'B'}")
            numbers = row.unpack_from(table, position + head.size)
            associations[item] = [number if is_long else (number & 0x80) << 8 | number & 0x7F for number in numbers]
            position += head.size + row.size
    return associations


def _joined(boxes: Boxes) -> bytes:
    return b"".join((8 + len(content)).to_bytes(4) + kind + content for kind, content in boxes)
