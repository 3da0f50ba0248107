"""Encodes PNG files, either quickly or with a small size.

The quick encoder applies the Paeth filter to every row. It then compresses with the extension's run-length deflate, or
with ISA-L if the image suits that better. The encoder for a small size tries four filters, and uses libdeflate.

No gAMA or cHRM chunk is written, because viewers would then show a frame darker than players show its video.
"""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from gpuconv import _native
from gpuconv.backends.isa import chosen_isa
from gpuconv.backends.png import Scanlines, chunk, chunks_of_runs, prefers_runs
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The pixel formats that PNG can hold, and PNG's colour type for each.
COLOUR_TYPES = {"gray": 0, "gray16": 0, "rgb": 2, "rgb48": 2, "index": 3, "rgba": 6, "rgba64": 6}
_NO_FILTER, _SUB, _UP, _PAETH = 0, 1, 2, 4  # These are PNG's filter types.
_TRIAL_LEVEL, _FINAL_LEVEL = 2, 9  # libdeflate's levels for comparing the filters, and for the file itself.
_MAX_CHUNK_BYTES = 2**30


def encode_png(frame: ConvertedFrame, exif: bytes | None, *, small: bool) -> Pieces:
    """Return a PNG file in pieces. With `small`, encoding takes longer and gives a smaller file."""
    frame_format = frame.spec.result
    image_data = [frame.png_chunks] if frame.png_chunks else _image_chunks(frame.result, frame_format, small)
    return [SIGNATURE, *_header_chunks(frame_format, exif), *image_data, chunk(b"IEND", b"")]


def _header_chunks(frame_format: FrameFormat, exif: bytes | None) -> Iterator[bytes]:
    """Yield the chunks that come before the image data."""
    from isal import isal_zlib

    format, tags = frame_format.format, frame_format.tags
    yield chunk(b"IHDR", struct.pack(">IIBBBBB", *frame_format.size, format.depth, COLOUR_TYPES[format.name], 0, 0, 0))
    if tags.primaries and tags.transfer:
        yield chunk(b"cICP", bytes([tags.primaries, tags.transfer, 0, 1]))  # 0 is RGB, and 1 is full range.
    if tags.icc_profile:
        yield chunk(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(tags.icc_profile))
    if tags.hdr.max_cll:
        yield chunk(b"cLLI", struct.pack(">II", 10_000 * tags.hdr.max_cll, 10_000 * tags.hdr.max_fall))
    if palette := frame_format.palette:
        yield chunk(b"PLTE", palette.colours)
        if palette.alphas:
            yield chunk(b"tRNS", palette.alphas)
    if exif:
        yield chunk(b"eXIf", exif.removeprefix(b"Exif\0\0"))


def _image_chunks(pixels: Bytes, frame_format: FrameFormat, small: bool) -> Iterable[bytes]:
    """Compress the pixels, and return the IDAT chunks."""
    scanlines = Scanlines.of(frame_format)
    image = scanlines.image(pixels)
    if not small and scanlines.may_use_runs and prefers_runs(scanlines.sample(image)):
        return chunks_of_runs(scanlines, image)
    deflated = _deflate_small(image) if small else _deflate_with_matches(scanlines.bands(image))
    return (chunk(b"IDAT", piece) for piece in deflated if piece)


def _deflate_with_matches(bands: Iterable[Bytes]) -> Iterator[bytes]:
    """Compress bands of filtered rows with ISA-L, which also finds repeated strings, and not only runs of one byte."""
    from isal import isal_zlib

    deflater = isal_zlib.compressobj(level=1)
    yield from (deflater.compress(lines.data) for lines in bands)
    yield deflater.flush()


def _deflate_small(image: Bytes) -> Iterator[bytes]:
    """Compress with the filter that does best in a quick trial. Photographs and drawings suit different filters."""
    from imagecodecs import deflate_encode

    candidates = (_filtered(image, filter_type) for filter_type in (_PAETH, _NO_FILTER, _SUB, _UP))
    best = min(candidates, key=lambda lines: len(deflate_encode(lines, level=_TRIAL_LEVEL)))
    deflated = bytes(deflate_encode(best, level=_FINAL_LEVEL))
    return (deflated[start : start + _MAX_CHUNK_BYTES] for start in range(0, len(deflated), _MAX_CHUNK_BYTES))


def _filtered(image: Bytes, filter_type: int) -> Bytes:
    """Return the image's rows after one of PNG's filters. Each row starts with a byte for the filter type."""
    rows, pixel_bytes = image.reshape(len(image), -1), image.shape[2]
    lines = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    lines[:, 0], lines[:, 1:] = filter_type, rows
    if filter_type == _PAETH:
        _native.paeth_filter(chosen_isa(), image, 0, lines)
    elif filter_type == _SUB:
        lines[:, 1 + pixel_bytes :] -= rows[:, :-pixel_bytes]
    elif filter_type == _UP:
        lines[1:, 1:] -= rows[:-1]
    return lines
