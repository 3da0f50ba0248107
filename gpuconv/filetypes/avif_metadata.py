"""Adds properties and EXIF to an AVIF still that libavif has written. imagecodecs has no arguments for them.

The boxes are those of ISO 23008-12. An item is a coded picture or a piece of metadata. libavif gives the colours the
item number 1, and any alpha the number 2. It writes the smallest version of each box, and one extent for each item.
"""

import struct
from collections.abc import Iterator

_COLOUR_ITEM = 1
_VERSION_0 = bytes(4)  # The content of many boxes starts with a version and flags.
_ESSENTIAL = 0x80  # This flag marks a property that a reader must not ignore.
_LOCATION = struct.Struct(">3H2I")  # an item, its data reference, its number of extents, its offset and its length


def box(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(content), kind) + content


def with_metadata(file: bytes, properties: list[bytes], transforms: list[bytes], exif: bytes | None) -> bytes:
    """Return the file with more property boxes, and with EXIF.

    `properties` describe the colours. `transforms` rotate or mirror both the colours and the alpha.
    """
    if not (properties or transforms or exif):
        return file
    top = dict(_boxes(file))
    meta, data = dict(_boxes(top[b"meta"][4:])), top[b"mdat"]
    locations = [(item, offset, length) for item, _, _, offset, length in _LOCATION.iter_unpack(meta[b"iloc"][8:])]
    meta[b"iprp"] = _with_properties(dict(_boxes(meta[b"iprp"])), properties, transforms)
    if exif:
        item, payload = len(locations) + 1, bytes(4) + exif.removeprefix(b"Exif\0\0")
        entry = box(b"infe", struct.pack(">B3x2H", 2, item, 0) + b"Exif" + b"Exif\0")
        meta[b"iinf"] = _VERSION_0 + struct.pack(">H", item) + meta[b"iinf"][6:] + entry
        meta[b"iref"] = meta.get(b"iref", _VERSION_0) + box(b"cdsc", struct.pack(">3H", item, 1, _COLOUR_ITEM))
        locations.append((item, len(file), len(payload)))
        data += payload

    def meta_content(growth: int) -> bytes:
        """Return the content of the meta box, if the data after it has moved by `growth` bytes."""
        rows = b"".join(_LOCATION.pack(item, 0, 1, offset + growth, length) for item, offset, length in locations)
        return _VERSION_0 + _joined(meta | {b"iloc": meta[b"iloc"][:6] + struct.pack(">H", len(locations)) + rows})

    return _joined(top | {b"meta": meta_content(len(meta_content(0)) - len(top[b"meta"])), b"mdat": data})


def _with_properties(boxes: dict[bytes, bytes], properties: list[bytes], transforms: list[bytes]) -> bytes:
    """Return the content of the iprp box. Its ipco box lists the properties, and its ipma box gives them to items."""
    first = len(list(_boxes(boxes[b"ipco"]))) + 1
    for_colours = bytes(range(first, first + len(properties)))
    for_all = bytes(_ESSENTIAL | first + len(properties) + number for number in range(len(transforms)))
    table, rows = boxes[b"ipma"][:8], boxes[b"ipma"][8:]
    while rows:
        item, count = struct.unpack_from(">HB", rows)
        indices = rows[3 : 3 + count] + (for_colours if item == _COLOUR_ITEM else b"") + for_all
        table, rows = table + struct.pack(">HB", item, len(indices)) + indices, rows[3 + count :]
    return _joined({b"ipco": b"".join([boxes[b"ipco"], *properties, *transforms]), b"ipma": table})


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the content of each box."""
    while data:
        length, kind = struct.unpack_from(">I4s", data)
        yield kind, data[8:length]
        data = data[length:]


def _joined(boxes: dict[bytes, bytes]) -> bytes:
    return b"".join(box(kind, content) for kind, content in boxes.items())
