"""The marker segments of a JPEG file (ITU-T T.81, annex B)."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

HUFFMAN_TABLES, START_OF_IMAGE, END_OF_IMAGE, START_OF_SCAN, RESTART_INTERVAL = 0xC4, 0xD8, 0xD9, 0xDA, 0xDD
FRAME_STARTS = frozenset(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}

# Any marker but a restart, which belongs to the coded data.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_NEXT_PICTURE = re.compile(rb"[\0\xff\r\n]*+(?<=\xff)\xd8\xff")


class Segment(NamedTuple):
    marker: int
    content: bytes
    coded: bytes = b""  # the entropy-coded data that follows a scan's header
    end: int = 0  # in the file

    def pieces(self) -> tuple[bytes, ...]:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.content) + 2), self.content, self.coded


class FrameHeader(NamedTuple):
    marker: int
    precision: int
    height: int
    width: int
    sampling: dict[int, tuple[int, int]]  # by component: its blocks across and down in one minimum coded unit

    @property
    def progressive(self) -> bool:
        return self.marker & 3 == 2

    @property
    def lossless(self) -> bool:
        return self.marker & 3 == 3

    @property
    def arithmetic(self) -> bool:
        return self.marker > 0xC8


def read_segments(data: bytes, start: int = 0) -> list[Segment]:
    """Return those of the picture at `start`, with its end marker if it has one. Bytes between them are skipped."""
    segments, match = list[Segment](), _MARKER.search(data, start + 2)
    while match and (marker := data[match.end() - 1]) != START_OF_IMAGE:
        if marker == END_OF_IMAGE:
            return [*segments, Segment(marker, b"", end=match.end())]
        start = match.end()
        end = start + int.from_bytes(data[start : start + 2])
        match = _MARKER.search(data, end)
        coded = data[end : match.start() if match else None].rstrip(b"\xff") if marker == START_OF_SCAN else b""
        segments.append(Segment(marker, data[start + 2 : end], coded, end + len(coded)))
    return segments


def frame_header(segments: list[Segment]) -> FrameHeader | None:
    for marker, content, _, _ in segments:
        if marker in FRAME_STARTS and len(content) >= 9:
            precision, height, width = struct.unpack_from(">BHH", content)
            sampling = {content[at]: divmod(content[at + 1], 16) for at in range(6, len(content) - 2, 3)}
            return FrameHeader(marker, precision, height, width, sampling)
    return None


def following_pictures(data: bytes, segments: list[Segment]) -> Iterator[FrameHeader | None]:
    """Yield the header of each picture that directly follows the one with these segments."""
    while segments and (match := _NEXT_PICTURE.match(data, segments[-1].end)):
        segments = read_segments(data, match.end() - 3)
        yield frame_header(segments)
