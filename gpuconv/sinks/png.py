"""A fast PNG encoder: Paeth rows from the extension, deflated by ISA-L.

There is no gAMA or cHRM chunk, which would make a frame look darker than its video.
"""

import struct

import numpy as np

from gpuconv import _native
from gpuconv.backends.base import Bytes
from gpuconv.backends.cpu import chosen_isa
from gpuconv.planning.picture import Picture

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {"gray": 0, "gray16": 0, "rgb": 2, "rgb48": 2, "rgba": 6, "rgba64": 6}
# Rows are filtered and deflated a band at a time, so that they are still in cache for the second step.
BAND_BYTES = 256 * 1024


def encode_png(pixels: Bytes, picture: Picture) -> list[bytes]:
    """The file, in pieces. `pixels` is one packed frame."""
    from isal import isal_zlib

    pieces = [SIGNATURE]

    def add_chunk(kind: bytes, data: bytes) -> None:
        checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
        pieces.append(b"".join((struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum))))

    width, height = picture.size
    add_chunk(
        b"IHDR",
        struct.pack(">IIBBBBB", width, height, picture.format.depth, COLOUR_TYPES[picture.format.name], 0, 0, 0),
    )
    if picture.tags.wide_gamut:
        add_chunk(b"cICP", bytes([*picture.tags.wide_gamut, 0, 1]))  # no matrix, full range
    if picture.tags.icc_profile:
        add_chunk(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(picture.tags.icc_profile))

    if picture.format.depth == 16:
        pixels = pixels.view(np.uint16).byteswap().view(np.uint8)
    image = pixels.reshape(height, width, -1)
    line_bytes = image[0].nbytes + 1
    band = np.empty((min(height, BAND_BYTES // line_bytes + 1), line_bytes), np.uint8)
    deflater, isa = isal_zlib.compressobj(level=1), chosen_isa()
    for top in range(0, height, len(band)):
        lines = band[: height - top]
        _native.paeth_filter(isa, image, top, lines)
        deflated = deflater.compress(lines.data)
        if top + len(lines) == height:
            deflated += deflater.flush()
        if deflated:
            add_chunk(b"IDAT", deflated)
    add_chunk(b"IEND", b"")
    return pieces
