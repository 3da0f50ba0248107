"""A picture's orientation, from metadata that may be broken. Pillow would raise or print warnings for that."""

import re
import struct
from contextlib import suppress

ORIENTATION = 0x0112
_SHORT = 3
_IN_XMP = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')


def orientation_of(exif: bytes | None, xmp: bytes | None) -> int | None:
    """Return the number in the first directory of `exif`, or else that in `xmp`."""
    tiff = exif or b""
    while tiff.startswith(b"Exif\0\0"):
        tiff = tiff[6:]
    if order := {b"II": "<", b"MM": ">"}.get(tiff[:2]):
        with suppress(struct.error):
            (start,) = struct.unpack_from(f"{order}I", tiff, 4)
            for entry in range(struct.unpack_from(f"{order}H", tiff, start)[0]):
                tag, kind = struct.unpack_from(f"{order}HH", tiff, start + 2 + 12 * entry)
                if tag == ORIENTATION:
                    value = order + ("H" if kind == _SHORT else "I")
                    return int(struct.unpack_from(value, tiff, start + 10 + 12 * entry)[0])
    match = _IN_XMP.search(xmp or b"")
    return int(match[1]) if match else None
