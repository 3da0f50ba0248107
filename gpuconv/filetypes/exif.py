"""Reads the orientation from EXIF and XMP metadata, and updates EXIF for an output image.

This module is imported whenever a video is opened, so it imports Pillow only on demand.
"""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpuconv.planning.spec import Spec

ORIENTATION_TAG = 0x0112
# The exceptions that Pillow raises for broken EXIF.
BROKEN_EXIF = (OSError, SyntaxError, ValueError, TypeError, AttributeError, LookupError, EOFError, struct.error)
_EXIF_DIRECTORY_TAG, _MAKER_NOTE_TAG, _SIZE_TAGS = 0x8769, 0x927C, (0xA002, 0xA003)
_SHORT_TYPE = 3  # TIFF's code for a 16-bit value
_MAX_EXIF_BYTES = 65_533  # the most that one JPEG segment holds
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')


def orientation_of(exif: bytes | None, xmp: bytes | None) -> int | None:
    """Return the orientation number from the first directory of `exif`, or else from `xmp`.

    Pillow is not used here, because it raises errors or prints warnings for broken metadata.
    """
    tiff = exif or b""
    while tiff.startswith(b"Exif\0\0"):
        tiff = tiff[6:]
    if byte_order := {b"II": "<", b"MM": ">"}.get(tiff[:2]):
        with suppress(struct.error):
            (start,) = struct.unpack_from(f"{byte_order}I", tiff, 4)
            for entry in range(struct.unpack_from(f"{byte_order}H", tiff, start)[0]):
                tag, value_type = struct.unpack_from(f"{byte_order}HH", tiff, start + 2 + 12 * entry)
                if tag == ORIENTATION_TAG:
                    value_format = byte_order + ("H" if value_type == _SHORT_TYPE else "I")
                    return int(struct.unpack_from(value_format, tiff, start + 10 + 12 * entry)[0])
    match = _XMP_ORIENTATION.search(xmp or b"")
    return int(match[1]) if match else None


@contextmanager
def quiet_exif() -> Iterator[None]:
    """Hide the warning that Pillow gives for each broken tag that it skips. The warning does not name the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
        yield


@quiet_exif()
def updated_exif(source_exif: bytes, spec: Spec) -> bytes | None:
    """Return the source's EXIF with the orientation and the size of the result, or None if it is broken or too long.

    The thumbnail is removed, because it shows the picture as it was before the conversion.
    """
    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(source_exif)
        if ORIENTATION_TAG in exif and spec.framing.source_orientation == spec.source.orientation:
            exif[ORIENTATION_TAG] = 1  # The conversion has turned the picture upright.
        tags = exif.get_ifd(_EXIF_DIRECTORY_TAG) if _EXIF_DIRECTORY_TAG in exif else {}
        tags.update((tag, side) for tag, side in zip(_SIZE_TAGS, spec.result.size, strict=True) if tag in tags)
        if len(exif.tobytes()) > _MAX_EXIF_BYTES:
            tags.pop(_MAKER_NOTE_TAG, None)
        updated = exif.tobytes()
    except BROKEN_EXIF:
        return None
    return updated if len(updated) <= _MAX_EXIF_BYTES else None
