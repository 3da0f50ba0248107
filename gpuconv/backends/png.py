"""The image data of a fast PNG file, which is the same on the CPU and on a GPU.

The rows go through the Paeth filter. They are then deflated with run-length coding, in which every match is a run of
one byte.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from gpuconv import _native
from gpuconv.backends.isa import chosen_isa
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

# Rows are filtered one band at a time, so that they are still in the CPU's cache when they are deflated.
BAND_BYTES = 256 * 1024
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_MIN_BYTES_FOR_RUNS = 64 * 1024  # On a smaller picture, testing a sample would cost as much time as it saves.
_SAMPLE_PERIOD = 47  # in rows. A prime does not stay in step with lines of text, or with a codec's blocks.
_SEARCH_RATIO = 0.9  # A search for matches is worth its time if it gives less than this share of the size with runs.


class Scanlines(NamedTuple):
    """How a picture's rows are filtered, sampled and cut into bands."""

    width: int
    height: int
    pixel_bytes: int
    sample_bytes: int
    band_bytes: int = BAND_BYTES

    @classmethod
    def of(cls, frame_format: FrameFormat) -> Self:
        """Return the scanlines of a packed picture that has one of PNG's pixel formats."""
        pixel_bytes = frame_format.layout.frame_bytes // frame_format.size.pixels
        return cls(*frame_format.size, pixel_bytes, frame_format.format.sample_bytes)

    @property
    def line_bytes(self) -> int:
        """The length of a filtered row, which starts with the filter's number."""
        return self.width * self.pixel_bytes + 1

    @property
    def band_rows(self) -> int:
        """The number of rows in a full band."""
        return min(self.height, self.band_bytes // self.line_bytes + 1)

    @property
    def sample_rows(self) -> range:
        """The rows from which `prefers_runs` judges the picture."""
        return range(min(_SAMPLE_PERIOD, self.height) // 2, self.height, _SAMPLE_PERIOD)

    @property
    def may_use_runs(self) -> bool:
        """Whether run-length coding is an option. A small picture is always searched for matches."""
        return self.width * self.height * self.pixel_bytes >= _MIN_BYTES_FOR_RUNS

    def image(self, pixels: Bytes) -> Bytes:
        """Return a frame as (rows, columns, bytes), with 16-bit samples in PNG's byte order."""
        if self.sample_bytes == 2:
            pixels = pixels.view(np.uint16).byteswap().view(np.uint8)
        return pixels.reshape(self.height, self.width, self.pixel_bytes)

    def bands(self, image: Bytes) -> Iterator[Bytes]:
        """Yield the filtered rows of each band. Each band overwrites the one before."""
        isa, band = chosen_isa(), np.empty((self.band_rows, self.line_bytes), np.uint8)
        for top in range(0, self.height, len(band)):
            lines = band[: self.height - top]
            _native.paeth_filter(isa, image, top, lines)
            yield lines

    def sample(self, image: Bytes) -> Bytes:
        """Return the filtered `sample_rows`."""
        isa, sample = chosen_isa(), np.empty((len(self.sample_rows), self.line_bytes), np.uint8)
        for index, top in enumerate(self.sample_rows):
            _native.paeth_filter(isa, image, top, sample[index : index + 1])
        return sample


def prefers_runs(sample: Bytes) -> bool:
    """Return whether run-length coding compresses these rows well. Text and patterns need a search for matches."""
    from isal import isal_zlib

    return len(isal_zlib.compress(sample.data, 1)) >= _SEARCH_RATIO * len(_native.deflate_runs(chosen_isa(), sample))


def chunk(kind: bytes, data: bytes) -> bytes:
    """Return a PNG chunk, with its length and its CRC."""
    from isal import isal_zlib

    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return b"".join((struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)))


def chunks_of_runs(scanlines: Scanlines, image: Bytes) -> Iterator[bytes]:
    """Yield a run-length coded IDAT chunk for each band, and then one that ends the stream."""
    from isal import isal_zlib

    isa, start, checksum = chosen_isa(), _ZLIB_HEADER, isal_zlib.adler32(b"")
    for lines in scanlines.bands(image):
        checksum = isal_zlib.adler32(lines.data, checksum)
        yield chunk(b"IDAT", start + _native.deflate_runs(isa, lines))
        start = b""
    yield chunk(b"IDAT", _LAST_BLOCK + checksum.to_bytes(4))


def fill_in_crcs(chunks: memoryview) -> None:
    """Write the CRC of each chunk, in a buffer of consecutive chunks that are otherwise complete."""
    from isal import isal_zlib

    start = 0
    while start < len(chunks):
        end = start + 8 + int.from_bytes(chunks[start : start + 4])
        chunks[end : end + 4] = isal_zlib.crc32(chunks[start + 4 : end]).to_bytes(4)
        start = end + 4
