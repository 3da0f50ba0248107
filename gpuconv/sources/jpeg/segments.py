"""Splits a JPEG file into its marker segments (ITU-T T.81, annex B)."""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

JPEG_SIGNATURE, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"

# This matches any marker except a restart marker, which is a part of the coded data.
MARKER_PATTERN = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
# This matches the start of a picture, with any padding before it.
_NEXT_PICTURE = re.compile(rb"[\0\xff\r\n]*+(?<=\xff)\xd8\xff")


class Marker:
    """The byte that follows 0xFF in each marker that gpuconv looks at."""

    HUFFMAN_TABLES, START_OF_IMAGE, END_OF_IMAGE, START_OF_SCAN, RESTART_INTERVAL = 0xC4, 0xD8, 0xD9, 0xDA, 0xDD
    APP0, APP1, APP2 = 0xE0, 0xE1, 0xE2  # JFIF; EXIF or XMP; an ICC profile or Multi-Picture Format
    FRAME_STARTS = frozenset(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}  # one for each coding process
    # The last three are the tables of arithmetic coding, the quantisation tables, and Adobe's colour transform.
    CODING_PARAMETERS = (HUFFMAN_TABLES, RESTART_INTERVAL, 0xCC, 0xDB, 0xEE)


class JpegSegment(NamedTuple):
    """One marker, and the bytes that belong to it."""

    marker: int
    content: bytes  # without the length field
    coded: bytes = b""  # the entropy-coded data that follows a scan's header
    end: int = 0  # the offset in the file just past the segment


class JpegFrameHeader(NamedTuple):
    """The content of a start-of-frame segment. Its `marker` gives the coding process."""

    marker: int
    precision: int  # the bits of a sample
    height: int
    width: int
    sampling: dict[int, tuple[int, int]]  # for each component, its blocks across and down in one minimum coded unit

    @property
    def progressive(self) -> bool:
        return self.marker & 3 == 2

    @property
    def lossless(self) -> bool:
        return self.marker & 3 == 3

    @property
    def arithmetic(self) -> bool:
        return self.marker > 0xC8


def read_segments(data: bytes, start: int = 0) -> list[JpegSegment]:
    """Return the segments of the picture at `start`, with its end marker if it has one. Stray bytes are skipped."""
    segments, match = list[JpegSegment](), MARKER_PATTERN.search(data, start + 2)
    while match and (marker := data[match.end() - 1]) != Marker.START_OF_IMAGE:
        if marker == Marker.END_OF_IMAGE:
            return [*segments, JpegSegment(marker, b"", end=match.end())]
        start = match.end()
        end = start + int.from_bytes(data[start : start + 2])
        match = MARKER_PATTERN.search(data, end)
        coded = data[end : match.start() if match else None].rstrip(b"\xff") if marker == Marker.START_OF_SCAN else b""
        segments.append(JpegSegment(marker, data[start + 2 : end], coded, end + len(coded)))
    return segments


def join_segments(segments: list[JpegSegment]) -> bytes:
    """Return a JPEG file that has these segments between its start marker and its end marker."""
    pieces = [b"\xff\xd8"]
    for marker, content, coded, _ in segments:
        pieces += struct.pack(">BBH", 0xFF, marker, len(content) + 2), content, coded
    return b"".join([*pieces, JPEG_END])


def labelled_contents(segments: Sequence[JpegSegment], marker: int, label: bytes) -> list[bytes]:
    """Return what follows the label, in each segment that has this marker and starts with this label."""
    contents = (segment.content for segment in segments if segment.marker == marker)
    return [content[len(label) :] for content in contents if content.startswith(label)]


def frame_header(segments: list[JpegSegment]) -> JpegFrameHeader | None:
    """Parse the first start-of-frame segment, if there is one."""
    for marker, content, _, _ in segments:
        if marker in Marker.FRAME_STARTS and len(content) >= 9:
            sampling = {content[at]: divmod(content[at + 1], 16) for at in range(6, len(content) - 2, 3)}
            precision, height, width = struct.unpack_from(">BHH", content)
            return JpegFrameHeader(marker, precision, height, width, sampling)
    return None


def following_pictures(data: bytes, segments: list[JpegSegment]) -> Iterator[JpegFrameHeader | None]:
    """Yield the header of each picture that directly follows the picture with these segments."""
    while segments and (match := _NEXT_PICTURE.match(data, segments[-1].end)):
        segments = read_segments(data, match.end() - 3)
        yield frame_header(segments)
