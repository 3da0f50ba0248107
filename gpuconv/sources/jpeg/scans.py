"""Reads a JPEG's Huffman codes (ITU-T T.81, annexes F and G), to learn whether they code each block exactly once.

libjpeg reports only its first warning about a file. It also warns of "extraneous bytes" in two different cases: for
harmless padding, and for damage that made it finish the picture too soon. This slow check decides such cases. It
computes no pixels. An MCU is a minimum coded unit: the blocks of all a scan's components for one area of the picture.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from gpuconv.sources.jpeg.segments import JpegFrameHeader, JpegSegment, Marker, read_segments

_ZERO_RUN = bytes(32)
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_AC = 0x10  # the flag that marks an AC table in the ID of a Huffman table
_BLOCK_SIDE = 8


class _InvalidCodesError(Exception):
    """The data holds codes that no encoder would write."""


def scans_are_whole(frame: JpegFrameHeader, segments: list[JpegSegment]) -> bool:
    """Return whether every scan codes each of its blocks exactly once."""
    nonzero = defaultdict[int, defaultdict[int, int]](lambda: defaultdict(int))
    try:
        for scan, tables, interval in _scans(segments):
            _ScanChecker(frame, scan, tables, nonzero[scan.content[1]]).check(interval)
    except (_InvalidCodesError, LookupError, ValueError, ZeroDivisionError):
        return False
    return True


def may_have_zeroed_bytes(frame: JpegFrameHeader, segments: list[JpegSegment]) -> bool:
    """Return whether a scan has a suspicious run of zeros. This is much faster than `scans_are_whole`.

    libjpeg gives no warning if the zeros happen to code as many blocks as the bytes that they replaced.
    """
    if all(_ZERO_RUN not in segment.coded for segment in segments):
        return False
    # A progressive scan of AC coefficients has a short code for a flat area, so long runs of zeros are rare there.
    return any(
        _ZERO_RUN in scan.coded and (scan.content[-3] > 0 or _zeros_are_damage(frame, scan, tables))
        for scan, tables, _ in _scans(segments)
    )


def _zeros_are_damage(frame: JpegFrameHeader, scan: JpegSegment, tables: dict[int, bytes]) -> bool:
    """Return whether a run of zeros in this scan must be damage.

    With some tables, zeros code a flat area. With most, they code blocks whose 63 AC coefficients are all the same,
    which no real picture has.
    """
    first_symbols = (tables.get(_AC | selector & 15, b"")[16:17] for selector in scan.content[2:-3:2])
    return not frame.progressive and any(int.from_bytes(symbol) & 15 for symbol in first_symbols)


def _scans(segments: list[JpegSegment]) -> Iterator[tuple[JpegSegment, dict[int, bytes], int]]:
    """Yield each scan with the Huffman tables and the restart interval that apply to it."""
    tables, interval = dict[int, bytes](), 0
    for segment in (*_standard_tables(), *segments):
        content = segment.content
        while segment.marker == Marker.HUFFMAN_TABLES and content:
            end = 17 + sum(content[1:17])
            tables[content[0]], content = content[1:end], content[end:]
        if segment.marker == Marker.RESTART_INTERVAL:
            interval = int.from_bytes(content)
        elif segment.marker == Marker.START_OF_SCAN:
            yield segment, tables, interval


@cache
def _standard_tables() -> list[JpegSegment]:
    """Return the standard Huffman tables, which Motion JPEG frames leave out. libjpeg writes them by default."""
    import simplejpeg

    segments = read_segments(simplejpeg.encode_jpeg(np.zeros((1, 1, 3), np.uint8)))
    return [segment for segment in segments if segment.marker == Marker.HUFFMAN_TABLES]


@lru_cache(maxsize=8)
def _lookup_table(table: bytes) -> list[tuple[int, int, int]]:
    """Return a list that maps the next 16 bits to the code's length, and to the run and the size in its symbol.

    The bits of an invalid code give an index past the end of the list.
    """
    lengths = [length for length, count in enumerate(table[:16], 1) for _ in range(count)]
    entries: list[tuple[int, int, int]] = []
    for length, symbol in zip(lengths, table[16:], strict=False):
        entries += [(length, symbol >> 4, symbol & 15)] * min(2 ** (16 - length), 2**16 - len(entries))
    return entries


class _ScanChecker:
    """Reads the codes of one scan.

    `nonzero` has a mask for each block of the scan's first component. The mask has a bit for each coefficient that
    earlier scans made nonzero.
    """

    def __init__(
        self, frame: JpegFrameHeader, scan: JpegSegment, tables: dict[int, bytes], nonzero: dict[int, int]
    ) -> None:
        self._coded, self._nonzero, self._progressive = scan.coded, nonzero, frame.progressive
        self._first, self._last, approximation = scan.content[-3:]  # The first two are indices of coefficients.
        self._is_refining, self._zeros_are_damage = approximation > 15, _zeros_are_damage(frame, scan, tables)
        components = dict(zip(scan.content[1:-3:2], scan.content[2:-3:2], strict=False))
        # If a scan has only one component, each MCU is one block.
        sampling = frame.sampling[scan.content[1]] if len(components) == 1 else None
        self._mcu_count = 1
        for axis, pixels in enumerate((frame.width, frame.height)):
            max_factor = max(factors[axis] for factors in frame.sampling.values())
            self._mcu_count *= -(-pixels * (sampling[axis] if sampling else 1) // (_BLOCK_SIDE * max_factor))
        # This holds the DC table and the AC table of each block in an MCU.
        self._blocks = [
            (_lookup_table(tables.get(selector >> 4, b"")), _lookup_table(tables.get(_AC | selector & 15, b"")))
            for component, selector in components.items()
            for _ in range(1 if sampling else frame.sampling[component][0] * frame.sampling[component][1])
        ]
        if not self._blocks or not self._first <= self._last < 64:
            raise _InvalidCodesError

    def check(self, interval: int) -> None:
        """Raise an error unless the scan is whole. `interval` is the number of MCUs between restart markers, or 0."""
        parts, interval = _RESTART.split(self._coded), interval or self._mcu_count
        for number, start in enumerate(range(0, self._mcu_count, interval)):
            if number and parts[2 * number - 1][0] % 8 != (number - 1) % 8:
                raise _InvalidCodesError
            data = parts[2 * number].rstrip(b"\xff").replace(b"\xff\0", b"\xff")
            self._check_interval(data, range(start, min(start + interval, self._mcu_count)))

    def _check_interval(self, data: bytes, mcus: range) -> None:
        padded = data + bytes(4)
        # Word n holds the 32 bits that start at byte n.
        self._words = np.ndarray(len(data) + 1, ">u4", padded, strides=(1,)).astype(np.uint32).data
        # The position counts bits. The end-of-band run counts the blocks that have no more codes in this scan.
        self._position = self._end_of_band_run = 0
        for mcu in mcus:
            self._read_mcu(mcu)
        used = -(-self._position // 8)
        if used > len(data) or self._end_of_band_run or (self._zeros_are_damage and _ZERO_RUN in data[:used]):
            raise _InvalidCodesError
        # Bytes that are left over are harmless only if the picture's data ended properly before them.
        if used < len(data) and (not self._at_padding() or data[:used].endswith(b"\0\0") or self._codes_more(data)):
            raise _InvalidCodesError

    def _at_padding(self) -> bool:
        """Return whether the rest of the current byte is ones, with which an encoder ends its data."""
        count = -self._position % 8
        return self._peek(count) == (1 << count) - 1

    def _codes_more(self, data: bytes) -> bool:
        """Return whether the rest of the data codes more MCUs, and then ends properly."""
        if data.endswith(b"\0\0"):
            return False
        try:
            while self._position <= 8 * len(data) - 8 or not self._at_padding():
                self._end_of_band_run = 0
                self._nonzero.pop(-1, None)
                self._read_mcu(-1)
        except (_InvalidCodesError, IndexError):
            return False
        return self._position <= 8 * len(data)

    def _peek(self, count: int) -> int:
        return self._words[self._position >> 3] >> (32 - count - (self._position & 7)) & ((1 << count) - 1)

    def _read_symbol(self, table: list[tuple[int, int, int]]) -> tuple[int, int]:
        position = self._position
        length, run, size = table[self._words[position >> 3] >> (16 - (position & 7)) & 0xFFFF]
        self._position = position + length
        return run, size

    def _read_mcu(self, mcu: int) -> None:
        for dc, ac in self._blocks:
            if not self._first:
                size = 1 if self._is_refining else self._read_symbol(dc)[1]
                self._position += size
            if self._last:
                nonzero = self._read_band(ac, self._nonzero[mcu] if self._progressive else 0)
                if self._progressive:
                    self._nonzero[mcu] = nonzero

    def _read_band(self, table: list[tuple[int, int, int]], nonzero: int) -> int:
        """Read the AC coefficients of one block, and return its new mask of nonzero coefficients.

        In a refining scan, each coefficient that is already nonzero takes one bit.
        """
        index, last, known = self._first or 1, self._last, nonzero if self._is_refining else 0
        while index <= last and not self._end_of_band_run:
            run, size = self._read_symbol(table)
            if not size and run < 15:
                run = run if self._progressive else 0
                self._end_of_band_run = 2**run + self._peek(run)
                self._position += run
                break
            while known >> index and index <= last and (run or known >> index & 1):
                if known >> index & 1:
                    self._position += 1
                else:
                    run -= 1
                index += 1
            index += run
            if size:
                if index > last:
                    raise _InvalidCodesError
                self._position += size
                nonzero |= 1 << index
            index += 1
        if self._end_of_band_run:
            self._end_of_band_run -= 1
            self._position += (known % 2 ** (last + 1) >> index).bit_count()
        return nonzero
