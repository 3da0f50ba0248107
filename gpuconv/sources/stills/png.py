"""Reads PNG files. The pixel data is inflated and checked here, and libpng then gets a clean file with only that data.

If they were given the original file, imagecodecs would read past the end of a truncated one, and Pillow would take
missing rows for black ones.
"""

import io
import logging
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from gpuconv.filetypes.exif import orientation_of
from gpuconv.model.formats import INDEX, number_format
from gpuconv.model.palette import Palette
from gpuconv.sources.stills.colour_headers import inflate_metadata, png_colour
from gpuconv.sources.stills.decoded import DecodedImage, StoredNumbers
from gpuconv.sources.stills.reader import ImageReader

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_PALETTE = 3  # a colour type
_CHANNELS = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}  # by colour type
# For each pass of an interlaced picture: its first column, its first row, and the distances between columns and rows.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_FILTER_TYPES = 5
_XMP, _EXIF_AS_TEXT = b"XML:com.adobe.xmp", b"Raw profile type exif"  # keywords of text chunks
_IDAT_BYTES = 2**20  # how much goes into each chunk of the clean file

# Without a handler, Python would print the library's remarks about valid files.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class PngReader(ImageReader):
    """Reads a PNG file that is not animated. If more PNG files follow it directly, each of them is a page."""

    def open(self) -> None:
        data = self.file.read_at(0)
        self._pictures = list(_picture_ranges(data))
        self.pages = len(self._pictures)
        if (rest := data[self._pictures[-1].stop :]) and _SIGNATURE.startswith(rest):
            self.lost_pages = "it ends inside the signature of a picture"
        self._parse(data[: self._pictures[0].stop])

    def _parse(self, png: bytes) -> None:
        self._chunks: dict[bytes, bytes] = {}  # the first chunk of each type; the key of a text chunk is its keyword
        self._broken = set[bytes]()  # the types of the chunks with a wrong checksum
        pixel_chunks = []
        for kind, content, is_broken in _read_chunks(png):
            if is_broken:
                self._broken.add(kind)
            if kind == b"IDAT":
                pixel_chunks.append(content)
            elif kind in (b"tEXt", b"zTXt", b"iTXt") and not is_broken:
                self._keep_text(kind, bytes(content))
            elif not is_broken or kind in (b"IHDR", b"PLTE", b"tRNS", b"IEND"):
                self._chunks.setdefault(kind, bytes(content))
        self._deflated = b"".join(pixel_chunks)
        self.check_size(*struct.unpack_from(">II", self._chunks.get(b"IHDR", b"")))

    def decode(self, page: int) -> DecodedImage:
        if page:
            self._parse(self.file.read_at(self._pictures[page].start, len(self._pictures[page])))
        chunks, passes = self._chunks, self._interlace_passes()
        length = sum(row_count * row_bytes for row_count, row_bytes in passes)
        rows, damage = self._inflate_rows(length)
        if not rows:
            raise EOFError(damage)
        if damage:
            rows = _with_valid_filters(rows.ljust(length, b"\0"), passes)
        depth, colour_type = chunks[b"IHDR"][8:10]
        needed = [b"IHDR", b"PLTE", b"tRNS"] if colour_type == _PALETTE else [b"IHDR", b"tRNS"]
        if self._broken.intersection(needed[1:]):
            damage = damage or "its palette or transparency has a wrong checksum"
        if colour_type == _PALETTE and b"tRNS" in chunks:
            # libpng ignores all the transparency if it has more entries than the palette.
            chunks[b"tRNS"] = chunks[b"tRNS"][: len(chunks.get(b"PLTE", b"")) // 3]
        clean_file = _uncompressed_png({kind: chunks[kind] for kind in needed if kind in chunks}, rows)
        indices = _palette_indices(chunks, rows) if colour_type == _PALETTE else None
        del rows  # This lowers the peak memory.
        try:
            samples = imagecodecs.png_decode(clean_file)
        except (RuntimeError, UnicodeDecodeError):  # The text is useless: imagecodecs reads it from a stale pointer.
            raise ValueError("its header, its palette or the filter of a row is invalid") from None
        if not damage:
            self._report_flaws()

        tags, exif = png_colour(chunks, self.warn_of_flaw), self._exif()
        numbers = indices or _stored_numbers(np.atleast_3d(samples), depth, _CHANNELS[colour_type])
        return DecodedImage(samples, max(depth, 8), tags, orientation_of(exif, chunks.get(_XMP)), exif, damage, numbers)

    def _interlace_passes(self) -> list[tuple[int, int]]:
        """Return the number of rows in each pass, and the bytes in each of its rows, including the filter type."""
        width, height, depth, colour_type, _, _, interlaced = struct.unpack(">II5B", self._chunks[b"IHDR"])
        if colour_type not in _CHANNELS or depth > 16:
            raise ValueError("its header is invalid")
        pixel_bits = _CHANNELS[colour_type] * depth
        return [
            (len(range(top, height, down)), 1 + (len(range(left, width, across)) * pixel_bits + 7) // 8)
            for left, top, across, down in (_ADAM7 if interlaced else [(0, 0, 1, 1)])
            if left < width
        ]

    def _inflate_rows(self, length: int) -> tuple[bytes, str | None]:
        """Return at most `length` bytes of filtered rows, and any damage.

        The stream's Adler-32 overrules the checksums of the chunks, because it is computed from the pixels.
        """
        stream, inflater = memoryview(self._deflated)[2:], isal_zlib.decompressobj(-15)
        try:
            rows = inflater.decompress(stream, length + 1)
        except isal_zlib.error:  # type: ignore[misc]  # Its type stub declares an instance, not a class.
            return _inflate_until_error(stream, length), "its pixel data is corrupt"
        if len(rows) < length:
            return rows, "its pixel data ends early"
        if inflater.eof and len(inflater.unused_data) >= 4:
            is_intact = isal_zlib.adler32(rows) == int.from_bytes(inflater.unused_data[:4])
        else:
            is_intact = b"IDAT" not in self._broken
        if len(rows) > length and b"IHDR" in self._broken:
            return rows[:length], "its header has a wrong checksum"
        return rows[:length], None if is_intact else "its pixel data has a wrong checksum"

    def _keep_text(self, kind: bytes, content: bytes) -> None:
        """Keep a text chunk if it holds XMP or EXIF."""
        keyword, _, text = content.partition(b"\0")
        if keyword in (_XMP, _EXIF_AS_TEXT) and keyword not in self._chunks:
            if kind == b"zTXt":
                text = inflate_metadata(text[1:])
            elif kind == b"iTXt" and text.startswith(b"\1"):
                text = inflate_metadata(text[2:].split(b"\0", 2)[-1])
            self._chunks[keyword] = text

    def _exif(self) -> bytes | None:
        """Return the EXIF. Old versions of ImageMagick write it as text: three lines of heading, then hexadecimal."""
        with suppress(ValueError):
            text = self._chunks.get(_EXIF_AS_TEXT, b"").split(b"\n", 3)[-1]
            return self._chunks.get(b"eXIf") or bytes.fromhex(text.decode()) or None
        return None

    def _report_flaws(self) -> None:
        if self._broken:
            # The type of an essential chunk starts with a capital letter, so it sorts first.
            subject = "its metadata" if min(self._broken)[:1].islower() else "a chunk"
            self.warn_of_flaw(f"{subject} has a wrong checksum ({b', '.join(sorted(self._broken)).decode()})")
        elif b"IEND" not in self._chunks:
            self.warn_of_flaw("its end marker is missing")


def _palette_indices(chunks: dict[bytes, bytes], rows: bytes) -> StoredNumbers:
    """Describe a palette picture's indices. To get them, libpng is told that the rows hold grey."""
    header = chunks[b"IHDR"]

    def read() -> NDArray[Any]:
        grey = imagecodecs.png_decode(_uncompressed_png({b"IHDR": header[:9] + b"\0" + header[10:]}, rows))
        return _unscaled(grey[..., None], header[8])

    return StoredNumbers(INDEX, read, Palette(chunks.get(b"PLTE", b""), chunks.get(b"tRNS", b""), from_png=True))


def _stored_numbers(samples: NDArray[Any], depth: int, channels: int) -> StoredNumbers | None:
    """Describe the file's own samples, if libpng has scaled them to 8 bits, or has made alpha from a tRNS chunk."""
    if depth >= 8 and samples.shape[2] == channels:
        return None
    return StoredNumbers(number_format(samples.dtype.name, channels), lambda: _unscaled(samples[..., :channels], depth))


def _unscaled(samples: NDArray[Any], depth: int) -> NDArray[Any]:
    return samples >> (8 - depth) if depth < 8 else samples


def _picture_ranges(data: bytes) -> Iterator[range]:
    """Yield the bytes of each PNG file that starts right after the end of the one before. There is at least one."""
    start = 0
    while True:
        last = _last_chunk(data, start)
        if data.startswith(_END, last):
            end = last + len(_END)
        else:  # The picture is damaged, so it reaches up to the next one.
            end = following + len(_END) if (following := data.find(_END + _SIGNATURE, last)) >= 0 else len(data)
        yield range(start, end)
        if not data.startswith(_SIGNATURE, start := end):
            return


def _last_chunk(data: bytes, start: int) -> int:
    """Return where the end marker of the PNG file at `start` is. If the chain of chunks breaks, return where."""
    last = following = start + len(_SIGNATURE)
    while data[following + 4 : following + 8].isalpha():
        last, following = following, following + 12 + int.from_bytes(data[following : following + 4])
        if data.startswith(_END, last):
            break
    return last


def _read_chunks(png: bytes) -> Iterator[tuple[bytes, memoryview, bool]]:
    """Yield each chunk's type and content, and whether its checksum is wrong. Only IDAT is yielded if truncated."""
    view, has_pixels = memoryview(png), False
    previous = start = len(_SIGNATURE)
    while True:
        length, kind = int.from_bytes(png[start : start + 4]), png[start + 4 : start + 8]
        end = start + 8 + length
        if re.fullmatch(b"[A-Za-z]{4}", kind) and (end + 4 <= len(png) or kind == b"IDAT"):
            checksum = png[end : end + 4]
            is_broken = len(checksum) == 4 and isal_zlib.crc32(view[start + 4 : end]) != int.from_bytes(checksum)
            yield kind, view[start + 8 : end], is_broken
            if kind == b"IEND":
                return
            previous, start, has_pixels = start, end + 4, has_pixels or kind == b"IDAT"
        elif not has_pixels and (match := re.compile(b"PLTE|tRNS|IDAT").search(png, previous + 8)):
            # A metadata chunk has a wrong length, so go on at the next chunk that the pixels need.
            previous = start = match.start() - 4
        else:
            return


def _inflate_until_error(stream: memoryview, length: int) -> bytes:
    """Return the rows before the corruption. zlib gets small pieces, because a call that fails returns no output."""
    inflater, rows = zlib.decompressobj(-15), bytearray()
    with suppress(zlib.error):
        for start in range(0, len(stream), 64):
            if len(rows) < length:
                rows += inflater.decompress(stream[start : start + 64], length - len(rows))
    return bytes(rows)


def _with_valid_filters(rows: bytes, passes: list[tuple[int, int]]) -> bytes:
    """Return damaged rows with each invalid filter type replaced by 0, so that libpng accepts them."""
    repaired, start = bytearray(rows), 0
    for row_count, row_bytes in passes:
        filter_types = slice(start, start + row_count * row_bytes, row_bytes)
        repaired[filter_types] = repaired[filter_types].translate(bytes(range(_FILTER_TYPES)).ljust(256, b"\0"))
        start = filter_types.stop
    return bytes(repaired)


def _uncompressed_png(chunks: dict[bytes, bytes], rows: bytes) -> bytes:
    """Return a PNG file with these chunks and these filtered rows. The rows are stored without compression."""
    file, deflater = io.BytesIO(), zlib.compressobj(0)

    def write(kind: bytes, content: bytes) -> None:
        checksum = isal_zlib.crc32(content, isal_zlib.crc32(kind))
        file.writelines((len(content).to_bytes(4), kind, content, checksum.to_bytes(4)))

    file.write(_SIGNATURE)
    for kind, content in chunks.items():
        write(kind, content)
    for start in range(0, len(rows), _IDAT_BYTES):
        write(b"IDAT", deflater.compress(memoryview(rows)[start : start + _IDAT_BYTES]))
    write(b"IDAT", deflater.flush())
    write(b"IEND", b"")
    return file.getvalue()
