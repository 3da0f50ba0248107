"""PNG. The pixel data is inflated and checked here, and libpng gets a whole file that holds nothing else.

Given the file itself, imagecodecs would read past a cut, and Pillow would take missing rows for black ones.
"""

import io
import logging
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

import imagecodecs
from isal import isal_zlib

from gpuconv.filetypes.orientation import orientation_of
from gpuconv.model.hdr import HdrMetadata
from gpuconv.sources.stills.decoded import Decoded, ImageReader, colour_tags

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PALETTE = 3
_CHANNELS = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}  # by colour type
# The first column and row of each pass of an interlaced picture, and the steps between them.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_FILTER_TYPES = 5
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_XMP, _EXIF_AS_TEXT = b"XML:com.adobe.xmp", b"Raw profile type exif"
_MOST_METADATA = 64 * 2**20  # bytes of one chunk, once inflated
_PIECE = 2**20

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # or its remarks on healthy files are printed


class PngReader(ImageReader):
    def open(self) -> None:
        self._chunks: dict[bytes, bytes] = {}  # the first of each type; text by its keyword
        self._broken = set[bytes]()  # the types of those with a wrong checksum
        pieces = []
        for kind, content, is_broken in _chunks(self.file.part(0)):
            if is_broken:
                self._broken.add(kind)
            if kind == b"IDAT":
                pieces.append(content)
            elif kind in _TEXTS and not is_broken:
                self._take_text(kind, bytes(content))
            elif not is_broken or kind in (b"IHDR", b"PLTE", b"tRNS", b"IEND"):
                self._chunks.setdefault(kind, bytes(content))
        self._deflated = b"".join(pieces)
        self.check_size(*struct.unpack_from(">II", self._chunks.get(b"IHDR", b"")))

    def decode(self, page: int) -> Decoded:
        chunks, passes = self._chunks, self._passes()
        rows, damage = self._inflated(sum(count * length for count, length in passes))
        if not rows:
            raise EOFError(damage)
        if damage:
            rows = _completed(rows, passes)
        depth, colour_type = chunks[b"IHDR"][8:10]
        kept = [b"IHDR", b"PLTE", b"tRNS"] if colour_type == _PALETTE else [b"IHDR", b"tRNS"]
        if self._broken.intersection(kept[1:]):
            damage = damage or "its palette or transparency has a wrong checksum"
        if colour_type == _PALETTE and b"tRNS" in chunks:
            chunks[b"tRNS"] = chunks[b"tRNS"][: len(chunks.get(b"PLTE", b"")) // 3]  # or libpng ignores all of it
        whole = _stored({kind: chunks[kind] for kind in kept if kind in chunks}, rows)
        del rows
        try:
            samples = imagecodecs.png_decode(whole)
        except (RuntimeError, UnicodeDecodeError):  # imagecodecs takes libpng's message from a stale pointer
            raise ValueError("its header, its palette or the filter of a row is invalid") from None
        if not damage:
            self._report_flaws()

        codes = chunks.get(b"cICP", b"")
        most, mean = (int.from_bytes(chunks.get(b"cLLI", b"")[at : at + 4]) // 10_000 for at in (0, 4))
        profile, exif = self._profile(), self._exif()
        tags = (
            colour_tags(profile, codes[0], codes[1], HdrMetadata(most, mean))
            if len(codes) == 4
            else colour_tags(profile)
        )
        return Decoded(samples, max(depth, 8), tags, orientation_of(exif, chunks.get(_XMP)), exif, damage)

    def _passes(self) -> list[tuple[int, int]]:
        """Return the number of rows in each, and the bytes in a row with its filter type."""
        width, height, depth, colour_type, _, _, interlaced = struct.unpack(">II5B", self._chunks[b"IHDR"])
        if colour_type not in _CHANNELS or depth > 16:
            raise ValueError("its header is invalid")
        return [
            (
                len(range(top, height, down)),
                1 + (len(range(left, width, across)) * _CHANNELS[colour_type] * depth + 7) // 8,
            )
            for left, top, across, down in (_ADAM7 if interlaced else [(0, 0, 1, 1)])
            if left < width
        ]

    def _inflated(self, length: int) -> tuple[bytes, str | None]:
        """Return the filtered rows, and any damage. Adler-32 has the last word, since it is a sum of the pixels."""
        stream, inflater = memoryview(self._deflated)[2:], isal_zlib.decompressobj(-15)
        try:
            rows = inflater.decompress(stream, length + 1)
        except isal_zlib.error:  # type: ignore[misc]  # its stub declares an instance
            return _inflated_start(stream, length), "its pixel data is corrupt"
        if len(rows) < length:
            return rows, "its pixel data ends early"
        if inflater.eof and len(inflater.unused_data) >= 4:
            is_right = isal_zlib.adler32(rows) == int.from_bytes(inflater.unused_data[:4])
        else:
            is_right = b"IDAT" not in self._broken
        if len(rows) > length and b"IHDR" in self._broken:
            return rows[:length], "its header has a wrong checksum"
        return rows[:length], None if is_right else "its pixel data has a wrong checksum"

    def _take_text(self, kind: bytes, content: bytes) -> None:
        keyword, _, text = content.partition(b"\0")
        if keyword in (_XMP, _EXIF_AS_TEXT) and keyword not in self._chunks:
            if kind == b"zTXt":
                text = _inflated_metadata(text[1:])
            elif kind == b"iTXt" and text.startswith(b"\1"):
                text = _inflated_metadata(text[2:].split(b"\0", 2)[-1])
            self._chunks[keyword] = text

    def _exif(self) -> bytes | None:
        """ImageMagick used to write it as three lines of heading and then hexadecimal."""
        with suppress(ValueError):
            text = self._chunks.get(_EXIF_AS_TEXT, b"").split(b"\n", 3)[-1]
            return self._chunks.get(b"eXIf") or bytes.fromhex(text.decode()) or None
        return None

    def _profile(self) -> bytes | None:
        if b"iCCP" not in self._chunks:
            return None
        profile = _inflated_metadata(self._chunks[b"iCCP"].partition(b"\0")[2][1:])
        if not profile:
            self.flawed(f"its colour profile is corrupt or over {_MOST_METADATA // 2**20} MiB, and is left out")
        return profile or None

    def _report_flaws(self) -> None:
        if self._broken:
            where = "its metadata has" if min(self._broken)[:1].islower() else "a chunk has"
            self.flawed(f"{where} a wrong checksum ({b', '.join(sorted(self._broken)).decode()})")
        elif b"IEND" not in self._chunks:
            self.flawed("its end marker is missing")


def _chunks(png: bytes) -> Iterator[tuple[bytes, memoryview, bool]]:
    """Yield each one's type and content, and whether its checksum is wrong. Only pixel data is given if it is cut."""
    view, start, has_pixels = memoryview(png), len(_SIGNATURE), False
    previous = start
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
            previous = start = match.start() - 4  # the length of some metadata is wrong
        else:
            return


def _inflated_metadata(stream: bytes) -> bytes:
    """Return nothing if it is corrupt or too long."""
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        content = inflater.decompress(stream, _MOST_METADATA)
        return content if inflater.eof else b""
    return b""


def _inflated_start(stream: memoryview, length: int) -> bytes:
    """Return what comes before the corruption. The library drops the output of a call that fails."""
    inflater, rows = zlib.decompressobj(-15), bytearray()
    with suppress(zlib.error):
        for start in range(0, len(stream), 64):
            if len(rows) < length:
                rows += inflater.decompress(stream[start : start + 64], length - len(rows))
    return bytes(rows)


def _completed(rows: bytes, passes: list[tuple[int, int]]) -> bytes:
    """Return damaged rows at their full length, with filter types that libpng accepts."""
    whole, start = bytearray(rows.ljust(sum(count * length for count, length in passes), b"\0")), 0
    for count, length in passes:
        types = slice(start, start + count * length, length)
        whole[types] = whole[types].translate(bytes(range(_FILTER_TYPES)).ljust(256, b"\0"))
        start = types.stop
    return bytes(whole)


def _stored(chunks: dict[bytes, bytes], rows: bytes) -> bytes:
    """Return a PNG of these chunks and these rows, which are not compressed."""
    file, packer = io.BytesIO(), zlib.compressobj(0)

    def write(kind: bytes, content: bytes) -> None:
        checksum = isal_zlib.crc32(content, isal_zlib.crc32(kind))
        file.writelines((len(content).to_bytes(4), kind, content, checksum.to_bytes(4)))

    file.write(_SIGNATURE)
    for kind, content in chunks.items():
        write(kind, content)
    for start in range(0, len(rows), _PIECE):
        write(b"IDAT", packer.compress(memoryview(rows)[start : start + _PIECE]))
    write(b"IDAT", packer.flush())
    write(b"IEND", b"")
    return file.getvalue()
