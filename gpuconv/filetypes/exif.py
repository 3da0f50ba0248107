"""A source's EXIF, brought up to date with the result."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from gpuconv.filetypes.orientation import ORIENTATION
from gpuconv.planning.spec import Spec

# What Pillow raises for it.
BROKEN_EXIF = (OSError, SyntaxError, ValueError, TypeError, AttributeError, LookupError, EOFError, struct.error)
_MOST_BYTES = 65_533  # of a JPEG's segment
_EXIF_FOLDER, _MAKER_NOTE, _WIDTH, _HEIGHT = 0x8769, 0x927C, 0xA002, 0xA003


@contextmanager
def quiet_exif() -> Iterator[None]:
    """Pillow warns of each broken tag that it skips, without naming the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
        yield


@quiet_exif()
def updated_exif(given: bytes, spec: Spec) -> bytes | None:
    """The thumbnail goes, since it shows the picture as it was. None if it is broken, or too long."""
    exif = Image.Exif()
    try:
        exif.load(given)
        if ORIENTATION in exif and spec.framing.source_orientation == spec.source.orientation:
            exif[ORIENTATION] = 1
        folder = exif.get_ifd(_EXIF_FOLDER) if _EXIF_FOLDER in exif else {}
        folder.update(
            (tag, side) for tag, side in zip((_WIDTH, _HEIGHT), spec.result.size, strict=True) if tag in folder
        )
        if len(exif.tobytes()) > _MOST_BYTES:
            folder.pop(_MAKER_NOTE, None)
        made = exif.tobytes()
    except BROKEN_EXIF:
        return None
    return made if len(made) <= _MOST_BYTES else None
