"""PNG. The fast way is Paeth rows from the extension, deflated by ISA-L; the small way uses libdeflate.

There is no gAMA or cHRM chunk, which would make a frame look darker than its video.
"""

import struct
from collections.abc import Iterator

import numpy as np

from gpuconv import _native
from gpuconv.backends.base import Bytes
from gpuconv.backends.cpu import chosen_isa
from gpuconv.planning.light import BT709, HDR_CURVES, WIDE_PRIMARIES
from gpuconv.planning.picture import Picture

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {"gray": 0, "gray16": 0, "rgb": 2, "rgb48": 2, "rgba": 6, "rgba64": 6}
# Rows are filtered and deflated a band at a time, so that they are still in cache for the second step.
BAND_BYTES = 256 * 1024
TRIAL_LEVEL, SMALL_LEVEL = 2, 9  # libdeflate's
_MOST_CHUNK_BYTES = 2**30


def encode_png(pixels: Bytes, picture: Picture, exif: bytes | None = None, *, small: bool = False) -> list[bytes]:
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
    primaries, curve = picture.tags.primaries, picture.tags.curve
    if primaries and (primaries in WIDE_PRIMARIES or curve in HDR_CURVES.values()):
        add_chunk(b"cICP", bytes([primaries, curve or BT709, 0, 1]))  # no matrix, full range
    if picture.tags.icc_profile:
        add_chunk(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(picture.tags.icc_profile))

    if picture.tags.light.max_cll:
        add_chunk(b"cLLI", struct.pack(">II", *(10_000 * nits for nits in picture.tags.light[:2])))
    if exif:
        add_chunk(b"eXIf", exif.removeprefix(b"Exif\0\0"))

    if picture.format.depth == 16:
        pixels = pixels.view(np.uint16).byteswap().view(np.uint8)
    for deflated in (_deflate_small if small else _deflate_fast)(pixels.reshape(height, width, -1)):
        if deflated:
            add_chunk(b"IDAT", deflated)
    add_chunk(b"IEND", b"")
    return pieces


def _deflate_fast(image: Bytes) -> Iterator[bytes]:
    from isal import isal_zlib

    height, line_bytes = len(image), image[0].nbytes + 1
    band = np.empty((min(height, BAND_BYTES // line_bytes + 1), line_bytes), np.uint8)
    deflater, isa = isal_zlib.compressobj(level=1), chosen_isa()
    for top in range(0, height, len(band)):
        lines = band[: height - top]
        _native.paeth_filter(isa, image, top, lines)
        yield deflater.compress(lines.data) + (deflater.flush() if top + len(lines) == height else b"")


def _deflate_small(image: Bytes) -> Iterator[bytes]:
    """Under whichever filter does best in a quick trial. Photographs like one, and drawings and screens another."""
    from imagecodecs import deflate_encode

    best = min(_filterings(image), key=lambda lines: len(deflate_encode(lines, level=TRIAL_LEVEL)))
    deflated = bytes(deflate_encode(best, level=SMALL_LEVEL))
    return (deflated[start : start + _MOST_CHUNK_BYTES] for start in range(0, len(deflated), _MOST_CHUNK_BYTES))


def _filterings(image: Bytes) -> Iterator[Bytes]:
    """The scanlines under Paeth's filter, none, Sub and Up."""
    rows, step = image.reshape(len(image), -1), image.shape[2]
    for kind in (4, 0, 1, 2):
        lines = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
        lines[:, 0], lines[:, 1:] = kind, rows
        if kind == 4:
            _native.paeth_filter(chosen_isa(), image, 0, lines)
        elif kind == 1:
            lines[:, 1 + step :] -= rows[:, :-step]
        elif kind == 2:
            lines[1:, 1:] -= rows[:-1]
        yield lines
