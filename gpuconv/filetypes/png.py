"""PNG. The fast way is Paeth rows, deflated as runs by the extension or else by ISA-L; the small way uses libdeflate.

There is no gAMA or cHRM chunk, which would make a frame look darker than its video.
"""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from gpuconv import _native
from gpuconv.backends.cpu import chosen_isa
from gpuconv.backends.png import Scanlines, chunk, chunks_of_runs, prefers_runs
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat
from gpuconv.model.hdr import BT709, HDR_TRANSFERS, WIDE_PRIMARIES

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {"gray": 0, "gray16": 0, "rgb": 2, "rgb48": 2, "rgba": 6, "rgba64": 6}
TRIAL_LEVEL, SMALL_LEVEL = 2, 9  # libdeflate's
_MOST_CHUNK_BYTES = 2**30


def encode_png(frame: ConvertedFrame, exif: bytes | None, *, small: bool) -> Pieces:
    frame_format = frame.spec.result
    image_data = [frame.png_chunks] if frame.png_chunks else _image_chunks(frame.result, frame_format, small)
    return [SIGNATURE, *_header_chunks(frame_format, exif), *image_data, chunk(b"IEND", b"")]


def _header_chunks(frame_format: FrameFormat, exif: bytes | None) -> Iterator[bytes]:
    from isal import isal_zlib

    format, tags = frame_format.format, frame_format.tags
    yield chunk(b"IHDR", struct.pack(">IIBBBBB", *frame_format.size, format.depth, COLOUR_TYPES[format.name], 0, 0, 0))
    if tags.primaries and (tags.primaries in WIDE_PRIMARIES or tags.transfer in HDR_TRANSFERS.values()):
        yield chunk(b"cICP", bytes([tags.primaries, tags.transfer or BT709, 0, 1]))  # no matrix, full range
    if tags.icc_profile:
        yield chunk(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(tags.icc_profile))
    if tags.hdr.max_cll:
        yield chunk(b"cLLI", struct.pack(">II", *(10_000 * nits for nits in tags.hdr[:2])))
    if exif:
        yield chunk(b"eXIf", exif.removeprefix(b"Exif\0\0"))


def _image_chunks(pixels: Bytes, frame_format: FrameFormat, small: bool) -> Iterable[bytes]:
    scanlines = Scanlines.of(frame_format)
    image = scanlines.image(pixels)
    if not small and scanlines.may_use_runs and prefers_runs(scanlines.sample(image)):
        return chunks_of_runs(scanlines, image)
    deflated = _deflate_small(image) if small else _deflate_with_matches(scanlines.bands(image))
    return (chunk(b"IDAT", piece) for piece in deflated if piece)


def _deflate_with_matches(bands: Iterable[Bytes]) -> Iterator[bytes]:
    from isal import isal_zlib

    deflater = isal_zlib.compressobj(level=1)
    yield from (deflater.compress(lines.data) for lines in bands)
    yield deflater.flush()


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
