"""PNG. The fast way is Paeth rows, deflated as runs by the extension or else by ISA-L; the small way uses libdeflate.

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
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_FEWEST_FOR_RUNS = 64 * 1024  # bytes; on fewer, the sample would cost what it saves
_SAMPLE_PERIOD = 47  # rows; a prime, so that it follows no lines of text and no codec's blocks
_WORTH_A_SEARCH = 0.9  # of the size that runs alone give


def encode_png(pixels: Bytes, picture: Picture, exif: bytes | None, *, small: bool) -> list[bytes]:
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

    isa = chosen_isa()
    if _has_matches(image, isa):
        deflater = isal_zlib.compressobj(level=1)
        yield from (deflater.compress(lines.data) for lines in _bands(image, isa))
        yield deflater.flush()
        return
    start, checksum = _ZLIB_HEADER, isal_zlib.adler32(b"")
    for lines in _bands(image, isa):
        checksum = isal_zlib.adler32(lines.data, checksum)
        yield start + _native.deflate_runs(isa, lines)
        start = b""
    yield _LAST_BLOCK + checksum.to_bytes(4)


def _has_matches(image: Bytes, isa: str) -> bool:
    """Whether a search for them repays its time, as for text and patterns, going by a sample of the rows."""
    from isal import isal_zlib

    if image.nbytes < _FEWEST_FOR_RUNS:
        return True
    tops = range(min(_SAMPLE_PERIOD, len(image)) // 2, len(image), _SAMPLE_PERIOD)
    sample = np.empty((len(tops), 1, image[0].nbytes + 1), np.uint8)
    for top, line in zip(tops, sample, strict=True):
        _native.paeth_filter(isa, image, top, line)
    return len(isal_zlib.compress(sample.data, 1)) < _WORTH_A_SEARCH * len(_native.deflate_runs(isa, sample))


def _bands(image: Bytes, isa: str) -> Iterator[Bytes]:
    """The scanlines under Paeth's filter. Each band takes the place of the one before."""
    height, line_bytes = len(image), image[0].nbytes + 1
    band = np.empty((min(height, BAND_BYTES // line_bytes + 1), line_bytes), np.uint8)
    for top in range(0, height, len(band)):
        lines = band[: height - top]
        _native.paeth_filter(isa, image, top, lines)
        yield lines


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
