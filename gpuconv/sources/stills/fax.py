"""The fax codes of TIFF: CCITT's run lengths, Group 3 and Group 4."""

import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

RUN_LENGTHS, GROUP_3, GROUP_4 = FAX_CODES = (2, 3, 4)
_FILL_BITS = 4  # among Group 3's options


def decode_fax(data: bytes, compression: int, options: int, rows: int, width: int) -> tuple[NDArray[Any], bool]:
    """Return the bits of one strip or tile, and whether all its rows are there.

    libtiff decodes it, as in most viewers, but conceals bad codes. imagecodecs' own decoder stops at the first, and so
    counts the good rows. It would never stop at the end of the data, so zeros are added, which are a bad code.
    """
    tags = {256: width, 257: rows, 258: 1, 259: compression, 262: 0, 273: 8, 278: rows, 279: len(data), 292: options}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    file = b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + directory + bytes(4)
    ended = data + bytes(4)
    if compression == GROUP_3:
        good = imagecodecs.ccittfax3_decode(ended, 0, width, t4options=options | _FILL_BITS)
    else:
        good = (imagecodecs.ccittfax4_decode if compression == GROUP_4 else imagecodecs.ccittrle_decode)(
            ended, 0, width
        )
    bits = np.zeros((rows, width), np.bool_)
    if len(good) < rows:
        bits[: len(good)] = good
        if compression != GROUP_3:  # only that can find its way again after a bad code
            return bits, False
    return imagecodecs.tiff_decode(file, out=bits), len(good) >= rows
