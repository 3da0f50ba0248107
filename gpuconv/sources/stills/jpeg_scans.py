"""Walks a JPEG's Huffman codes (ITU-T T.81, annexes F and G), to learn whether they code each block exactly once.

libjpeg reports only its first complaint about a file, and says "extraneous bytes" both of harmless padding and of
damage after which it finished the picture too soon. This slow reading settles those cases. It computes no pixels.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from gpuconv.sources.stills.jpeg_segments import (
    HUFFMAN_TABLES,
    RESTART_INTERVAL,
    START_OF_SCAN,
    FrameHeader,
    Segment,
    read_segments,
)

_ZERO_RUN = bytes(32)
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_AC = 0x10  # in a table's number
_PIXELS_A_SIDE = 8


class _BrokenError(Exception):
    """No encoder writes these codes."""


def scans_are_whole(frame: FrameHeader, segments: list[Segment]) -> bool:
    nonzero = defaultdict[int, defaultdict[int, int]](lambda: defaultdict(int))
    try:
        for scan, tables, interval in _scans(segments):
            _Scan(frame, scan, tables, nonzero[scan.content[1]]).check(interval)
    except (_BrokenError, LookupError, ValueError, ZeroDivisionError):
        return False
    return True


def may_have_zeroed_bytes(frame: FrameHeader, segments: list[Segment]) -> bool:
    """A quick test. libjpeg makes no complaint if zeros happen to replace as many blocks as they code."""
    if all(_ZERO_RUN not in segment.coded for segment in segments):
        return False
    # A progressive scan of AC coefficients has a short code for a flat area, so zeros are rare there too.
    return any(
        _ZERO_RUN in scan.coded and (scan.content[-3] > 0 or _zeros_are_damage(frame, scan, tables))
        for scan, tables, _ in _scans(segments)
    )


def _zeros_are_damage(frame: FrameHeader, scan: Segment, tables: dict[int, bytes]) -> bool:
    """Zeros may code a flat area. With most tables they code blocks whose 63 AC coefficients are all the same."""
    first_symbols = (tables.get(_AC | selector & 15, b"")[16:17] for selector in scan.content[2:-3:2])
    return not frame.progressive and any(int.from_bytes(symbol) & 15 for symbol in first_symbols)


def _scans(segments: list[Segment]) -> Iterator[tuple[Segment, dict[int, bytes], int]]:
    """Yield each scan with the Huffman tables and the restart interval that are in force."""
    tables, interval = dict[int, bytes](), 0
    for segment in (*_standard_tables(), *segments):
        content = segment.content
        while segment.marker == HUFFMAN_TABLES and content:
            end = 17 + sum(content[1:17])
            tables[content[0]], content = content[1:end], content[end:]
        if segment.marker == RESTART_INTERVAL:
            interval = int.from_bytes(content)
        elif segment.marker == START_OF_SCAN:
            yield segment, tables, interval


@cache
def _standard_tables() -> list[Segment]:
    """Frames of Motion JPEG leave these out. They are also what libjpeg writes by default."""
    import simplejpeg

    segments = read_segments(simplejpeg.encode_jpeg(np.zeros((1, 1, 3), np.uint8)))
    return [segment for segment in segments if segment.marker == HUFFMAN_TABLES]


@lru_cache(maxsize=8)
def _lookup(table: bytes) -> list[tuple[int, int, int]]:
    """For any next 16 bits: the code's length, and its symbol's two halves. Invalid codes lie past the list's end."""
    lengths = [length for length, count in enumerate(table[:16], 1) for _ in range(count)]
    entries: list[tuple[int, int, int]] = []
    for length, symbol in zip(lengths, table[16:], strict=False):
        entries += [(length, symbol >> 4, symbol & 15)] * min(2 ** (16 - length), 2**16 - len(entries))
    return entries


class _Scan:
    """`nonzero` has a bit for each coefficient that earlier scans coded, by block of this scan's first component."""

    def __init__(self, frame: FrameHeader, scan: Segment, tables: dict[int, bytes], nonzero: dict[int, int]) -> None:
        self._coded, self._nonzero, self._progressive = scan.coded, nonzero, frame.progressive
        self._first, self._last, bits = scan.content[-3:]
        self._refines, self._zeros_are_damage = bits > 15, _zeros_are_damage(frame, scan, tables)
        components = dict(zip(scan.content[1:-3:2], scan.content[2:-3:2], strict=False))
        alone = frame.sampling[scan.content[1]] if len(components) == 1 else None
        self._units = 1
        for axis, pixels in enumerate((frame.width, frame.height)):
            most = max(factors[axis] for factors in frame.sampling.values())
            self._units *= -(-pixels * (alone[axis] if alone else 1) // (_PIXELS_A_SIDE * most))
        # The DC and the AC table of each block in a unit.
        self._blocks = [
            (_lookup(tables.get(selector >> 4, b"")), _lookup(tables.get(_AC | selector & 15, b"")))
            for component, selector in components.items()
            for _ in range(1 if alone else frame.sampling[component][0] * frame.sampling[component][1])
        ]
        if not self._blocks or not self._first <= self._last < 64:
            raise _BrokenError

    def check(self, interval: int) -> None:
        parts, interval = _RESTART.split(self._coded), interval or self._units
        for number, start in enumerate(range(0, self._units, interval)):
            if number and parts[2 * number - 1][0] % 8 != (number - 1) % 8:
                raise _BrokenError
            data = parts[2 * number].rstrip(b"\xff").replace(b"\xff\0", b"\xff")
            self._check_interval(data, range(start, min(start + interval, self._units)))

    def _check_interval(self, data: bytes, units: range) -> None:
        padded = data + bytes(4)
        self._words = np.ndarray(len(data) + 1, ">u4", padded, strides=(1,)).astype(np.uint32).data
        self._position = self._ended_blocks = 0
        for unit in units:
            self._read_unit(unit)
        used = -(-self._position // 8)
        if used > len(data) or self._ended_blocks or (self._zeros_are_damage and _ZERO_RUN in data[:used]):
            raise _BrokenError
        # Bytes that are left over are harmless only if the picture's data ended properly before them.
        if used < len(data) and (not self._at_padding() or data[:used].endswith(b"\0\0") or self._goes_on(data)):
            raise _BrokenError

    def _at_padding(self) -> bool:
        """Whether the rest of the current byte is ones, with which an encoder ends its data."""
        count = -self._position % 8
        return self._peek(count) == (1 << count) - 1

    def _goes_on(self, data: bytes) -> bool:
        """Whether the rest of the data codes more units, and then ends properly."""
        if data.endswith(b"\0\0"):
            return False
        try:
            while self._position <= 8 * len(data) - 8 or not self._at_padding():
                self._ended_blocks = 0
                self._nonzero.pop(-1, None)
                self._read_unit(-1)
        except (_BrokenError, IndexError):
            return False
        return self._position <= 8 * len(data)

    def _peek(self, count: int) -> int:
        return self._words[self._position >> 3] >> (32 - count - (self._position & 7)) & ((1 << count) - 1)

    def _read_symbol(self, table: list[tuple[int, int, int]]) -> tuple[int, int]:
        position = self._position
        length, run, size = table[self._words[position >> 3] >> (16 - (position & 7)) & 0xFFFF]
        self._position = position + length
        return run, size

    def _read_unit(self, unit: int) -> None:
        for dc, ac in self._blocks:
            if not self._first:
                size = 1 if self._refines else self._read_symbol(dc)[1]
                self._position += size
            if self._last:
                nonzero = self._read_band(ac, self._nonzero[unit] if self._progressive else 0)
                if self._progressive:
                    self._nonzero[unit] = nonzero

    def _read_band(self, table: list[tuple[int, int, int]], nonzero: int) -> int:
        """Read one block's AC coefficients. In a refining scan, each that is nonzero already takes one bit."""
        place, last, known = self._first or 1, self._last, nonzero if self._refines else 0
        while place <= last and not self._ended_blocks:
            run, size = self._read_symbol(table)
            if not size and run < 15:
                run = run if self._progressive else 0
                self._ended_blocks = 2**run + self._peek(run)
                self._position += run
                break
            while known >> place and place <= last and (run or known >> place & 1):
                if known >> place & 1:
                    self._position += 1
                else:
                    run -= 1
                place += 1
            place += run
            if size:
                if place > last:
                    raise _BrokenError
                self._position += size
                nonzero |= 1 << place
            place += 1
        if self._ended_blocks:
            self._ended_blocks -= 1
            self._position += (known % 2 ** (last + 1) >> place).bit_count()
        return nonzero
