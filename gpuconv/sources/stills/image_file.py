"""An open image file, and what its headers say about its frames.

This module uses no image library, because every file of a sequence is examined before the first frame is read.
"""

import io
import os
import struct
from collections.abc import Iterator
from itertools import islice

from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.jpeg.segments import Marker, following_pictures, frame_header, read_segments

# A truncated file is padded with zeros by at most this multiple of its length, in case its header is absurd.
MAX_PADDING_FACTOR = 64
_MAX_PNG_CHUNKS = 10_000  # how many are searched for the one that marks an animation
_APNG_FRAME_CHUNK_BYTES = 38  # Every frame has such a chunk, so this limits how many frames a file can hold.
MAX_JPEG_BYTES = 16 * 2**20  # No frame of a Motion JPEG stream is expected to be longer.
_QUICK_JPEG_BYTES = 2**17
_LOSSLESS_JPEG = 0xC3  # a start-of-frame marker
_MAX_TIFF_TAGS = 4096
_GIF_HEADER_BYTES = 13
_GIF_IMAGE, _GIF_EXTENSION, _GIF_TRAILER = b",", b"!", b";"  # the first byte of each kind of block


class ImageFile(GuardedFile):
    """An open image file. `kind` is the name of its signature, such as "PNG"."""

    def __init__(self, name: str, file: io.FileIO, identity: os.stat_result, kind: str) -> None:
        super().__init__(name, file, identity)
        self.kind = kind

    def needs_ffmpeg(self) -> bool:
        """Return whether it is an animated PNG or GIF, a stream of JPEGs, or a lossless or high-depth JPEG."""
        if self.kind == "GIF":
            return self.count_frames() > 1 and not self.is_gif_that_ffmpeg_misreads()
        if self.kind != "JPEG":
            return self.kind == "PNG" and self.count_frames() > 1
        data = self.read_at(0, MAX_JPEG_BYTES)
        segments = read_segments(data)
        frame = frame_header(segments)
        if not frame or frame.marker == _LOSSLESS_JPEG or frame.precision in (12, 16):
            return bool(frame)
        # A photo may be followed by a preview, the other view of a stereo pair, or a gain map. These are not frames.
        # Either a Multi-Picture Format segment announces them, or they are smaller than the photo.
        following = next(following_pictures(data, segments), None)
        is_multi_picture = any(part.marker == Marker.APP2 and part.content.startswith(b"MPF\0") for part in segments)
        return bool(following and following[:4] == frame[:4] and not is_multi_picture)

    def is_gif_that_ffmpeg_misreads(self) -> bool:
        """Return whether FFmpeg would lose some frames of this GIF.

        FFmpeg takes all the images before the first extension block for one frame, and GIF87a has no such blocks.
        """
        return self.read_at(first_gif_block(self), 1) == _GIF_IMAGE and self.count_frames() > 1

    def count_frames(self, *, quickly: bool = True) -> int:
        """Count the frames of a PNG, a GIF or a JPEG. Counting `quickly` gives 1 if the first JPEG is over 128 KiB."""
        if self.kind == "PNG":
            return self._count_png_frames()
        if self.kind == "GIF":
            return max(1, len(gif_delays(self.read_at(0))))
        data = self.read_at(0, _QUICK_JPEG_BYTES if quickly else -1)
        segments = read_segments(data)
        if not any(following_pictures(data, segments)) or not self.needs_ffmpeg():
            return 1
        return 1 + sum(1 for _ in following_pictures(self.read_at(0) if quickly else data, segments))

    def may_have_pages(self) -> bool:
        """Return whether it is a TIFF, WebP or AVIF file that may have several frames. Only its reader counts them."""
        if self.kind == "TIFF":
            return len(list(islice(self.tiff_directories(), 2))) > 1
        if self.kind == "WebP":
            return (head := self.read_at(12, 9)).startswith(b"VP8X") and bool(head[-1] & 2)  # the animation flag
        return self.kind == "AVIF" and any(brand in self.read_at(8, 56) for brand in (b"avis", b"msf1"))

    def tiff_directories(self) -> Iterator[int | None]:
        """Yield the offset of each page's directory, and then None if their chain is broken. A loop just ends it."""
        head = self.read_at(0, 16)
        byte_order, is_bigtiff = "<" if head.startswith(b"II") else ">", b"+" in head[2:4]
        count_field, link_field = (struct.Struct(byte_order + code) for code in ("QQ" if is_bigtiff else "HI"))
        (offset,), visited = link_field.unpack_from(head, link_field.size), {0}
        while offset not in visited:
            visited.add(offset)
            (tags,) = count_field.unpack(self.read_at(offset, count_field.size).ljust(count_field.size, b"\0"))
            end = offset + count_field.size + tags * (20 if is_bigtiff else 12)
            if not 0 < tags <= _MAX_TIFF_TAGS or end > self.length:
                yield None
                return
            yield offset
            (offset,) = link_field.unpack(self.read_at(end, link_field.size).ljust(link_field.size, b"\0"))

    def _count_png_frames(self) -> int:
        start = 8
        for _ in range(_MAX_PNG_CHUNKS):
            head = self.read_at(start, 12)
            if len(head) < 12 or head[4:8] == b"IDAT":
                break
            if head[4:8] == b"acTL":
                return max(1, min(int.from_bytes(head[8:]), self.length // _APNG_FRAME_CHUNK_BYTES))
            start += 12 + int.from_bytes(head[:4])
        return 1


def first_gif_block(file: GuardedFile) -> int:
    """Return the offset of the block that follows a GIF's header and its palette."""
    return _GIF_HEADER_BYTES + _gif_palette_bytes(file.read_at(10, 1))


def gif_delays(data: bytes) -> list[int]:
    """Return how long each frame of a GIF is shown, in hundredths of a second."""
    delays, delay, offset = list[int](), 0, _GIF_HEADER_BYTES + _gif_palette_bytes(data[10:11])
    while offset < len(data) and (block := data[offset : offset + 1]) != _GIF_TRAILER:
        offset += 1
        if block == _GIF_IMAGE:
            delays.append(delay)
            delay, offset = 0, offset + 9 + _gif_palette_bytes(data[offset + 8 : offset + 9])
        elif block == _GIF_EXTENSION and data[offset : offset + 1] == b"\xf9":  # the graphic control extension
            delay = int.from_bytes(data[offset + 3 : offset + 5], "little")
        if block in (_GIF_IMAGE, _GIF_EXTENSION):  # Any other byte between blocks is ignored.
            offset += 1
            while offset < len(data) and data[offset]:  # Each sub-block starts with its length.
                offset += 1 + data[offset]
            offset += 1
    return delays


def _gif_palette_bytes(flags: bytes) -> int:
    return 3 * 2 ** (flags[0] % 8 + 1) if flags and flags[0] & 0x80 else 0
