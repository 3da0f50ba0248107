"""Finds where each PNG or JPEG file starts and ends in a pipe. It never waits for a byte after a file's end."""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

from gpuconv.errors import InputError
from gpuconv.filetypes.signatures import identify_head
from gpuconv.sources.jpeg.segments import JPEG_END, JPEG_SIGNATURE, MARKER_PATTERN, Marker
from gpuconv.sources.stream import ByteStream

MAX_PICTURE_BYTES = 2**30
_PNG_SIGNATURE, _PNG_END = b"\x89PNG\r\n\x1a\n", b"IEND\xaeB`\x82"
_SIGNATURE = re.compile(re.escape(_PNG_SIGNATURE) + b"|" + re.escape(JPEG_SIGNATURE))
_PADDING = b"\0\xff\r\n"
_PART_HEADER = re.compile(rb"--[ -~\t\r\n]*")  # the boundary and the header of one part of multipart JPEG
_MPF_LABEL, _MPF_ENTRIES_TAG = b"MPF\0", 0xB002


class PipedPicture(NamedTuple):
    """One image file of a pipe, and what came before it. `data` is empty at the end of the pipe."""

    kind: str  # the name of its signature
    data: bytes
    skipped: bytes  # the bytes before it that belong to no picture, without padding or a part's header

    @property
    def follows_a_loss(self) -> bool:
        """Whether the skipped bytes are the remains of a picture, or an image of another type."""
        skipped, signature = self.skipped, identify_head(self.skipped)
        is_cut_off = _PNG_SIGNATURE.startswith(skipped) or skipped == b"\xd8"
        is_image = signature and (signature.still or signature.name == "GIF")
        return bool(skipped and (is_cut_off or is_image or skipped.endswith((JPEG_END, _PNG_END))))


class PictureSplitter:
    """Reads one picture at a time. `head` holds the bytes that were already read from the stream."""

    def __init__(self, stream: ByteStream, head: bytes) -> None:
        self._stream, self._buffer = stream, bytearray(head)
        self._offset = 0  # of the buffer's first byte in the pipe
        # A photo may announce a preview or a gain map, which is not a frame. This maps its offset to its length.
        self._attached: dict[int, int] = {}

    @property
    def unread(self) -> bytes:
        """The bytes that have been taken from the pipe, and are not yet part of a returned picture."""
        return bytes(self._buffer)

    def starts_with_animation(self) -> bool:
        """Return whether the next picture is an animated PNG."""
        start = len(_PNG_SIGNATURE)
        while self._buffer.startswith(_PNG_SIGNATURE) and (kind := self._png_chunk_type(start)):
            if kind in (b"acTL", b"IDAT"):
                return kind == b"acTL"
            start += 12 + int.from_bytes(self._buffer[start : start + 4])
        return False

    def next_picture(self) -> PipedPicture:
        """Return the next picture. If the pipe ends inside it, return the part that is there."""
        while True:
            skipped = self._take(self._next_start()).strip(_PADDING)
            if _PART_HEADER.fullmatch(skipped):
                skipped = b""
            attached_bytes = self._attached.pop(self._offset, 0)
            if self._buffer.startswith(_PNG_SIGNATURE):
                return PipedPicture("PNG", self._take(self._png_end()), skipped)
            data = self._take(self._jpeg_end())
            if not 0 < len(data) <= attached_bytes:
                return PipedPicture("JPEG", data, skipped)

    def _next_start(self) -> int:
        """Return where the next picture starts in the buffer, or the buffer's length if there is none."""
        start = 0
        while match := self._search(_SIGNATURE, start):
            # Other data, such as the video after a motion photo, may hold JPEG's short signature by chance.
            start = match.start()
            if match[0] == _PNG_SIGNATURE or not start or self._is_followed_by_marker(start + 2):
                return start
            start += 1
        return len(self._buffer)

    def _is_followed_by_marker(self, segment: int) -> bool:
        if not self._has(segment + 4):
            return True
        end = segment + 2 + int.from_bytes(self._buffer[segment + 2 : segment + 4])
        return self._buffer[segment + 1] >= 0xC0 and self._has(end + 2) and self._buffer[end] == 0xFF

    def _png_chunk_type(self, start: int) -> bytes | None:
        kind = bytes(self._buffer[start + 4 : start + 8]) if self._has(start + 8) else b""
        return kind if kind.isalpha() else None

    def _png_end(self) -> int:
        start = end = len(_PNG_SIGNATURE)
        while kind := self._png_chunk_type(end):
            start, end = end, end + 12 + int.from_bytes(self._buffer[end : end + 4])
            if kind == b"IEND":
                self._has(end)
                return end
        # The chain of chunks is broken, so the picture reaches up to the next one.
        match = self._search(re.compile(re.escape(_PNG_SIGNATURE)), start)
        return match.start() if match else len(self._buffer)

    def _jpeg_end(self) -> int:
        end = 2
        while match := self._search(MARKER_PATTERN, end):
            marker, start = self._buffer[match.end() - 1], match.end()
            if marker == Marker.END_OF_IMAGE:
                return start
            if marker == Marker.START_OF_IMAGE:
                return match.start()
            self._has(start + 2)
            end = start + int.from_bytes(self._buffer[start : start + 2])
            if marker == Marker.APP2 and self._has(end) and self._buffer.startswith(_MPF_LABEL, start + 2):
                index_start = start + 2 + len(_MPF_LABEL)
                for offset, length in _multi_picture_entries(bytes(self._buffer[index_start:end])):
                    self._attached[self._offset + index_start + offset] = length
        return len(self._buffer)

    def _search(self, pattern: re.Pattern[bytes], start: int) -> re.Match[bytes] | None:
        """Search from `start`, and read on until there is a match. Return None if the pipe ends first."""
        while not (match := pattern.search(self._buffer, start)):
            start = max(start, len(self._buffer) - len(_PNG_SIGNATURE))
            if not self._has(len(self._buffer) + 1):
                return None
        return match

    def _has(self, length: int) -> bool:
        """Read until the buffer has this length. Return False if the pipe ends first."""
        while len(self._buffer) < length:
            if len(self._buffer) > MAX_PICTURE_BYTES:
                raise InputError(
                    f"{self._stream.name} has no complete picture in {MAX_PICTURE_BYTES:,} bytes, which is the limit "
                    "for a pipe. Name the file instead."
                )
            if (received := self._stream.receive()) == b"":
                return False
            self._buffer += received or b""
        return True

    def _take(self, length: int) -> bytes:
        data = bytes(self._buffer[:length])
        del self._buffer[:length]
        self._offset += len(data)
        self._attached = {offset: size for offset, size in self._attached.items() if offset >= self._offset}
        return data


def _multi_picture_entries(index: bytes) -> list[tuple[int, int]]:
    """Return the offset and the length of each further picture that a Multi-Picture Format index (CIPA DC-007) lists.

    The index has the structure of a TIFF file, and the offsets count from its start.
    """
    order = "<" if index.startswith(b"II") else ">"
    with suppress(struct.error):
        (directory,) = struct.unpack_from(f"{order}I", index, 4)
        for number in range(struct.unpack_from(f"{order}H", index, directory)[0]):
            tag, _, count, start = struct.unpack_from(f"{order}HHII", index, directory + 2 + 12 * number)
            if tag == _MPF_ENTRIES_TAG:
                entries = struct.iter_unpack(f"{order}4xII4x", index[start : start + count])
                return [(offset, length) for length, offset in entries if offset]
    return []
