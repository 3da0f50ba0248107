"""What an image file's headers say of its frames. This loads no library, since every file of a sequence is asked."""

import os
import struct
from collections.abc import Iterator
from itertools import islice

from gpuconv.sources.stills.jpeg_segments import following_pictures, frame_header, read_segments
from gpuconv.sources.stills.pinned import PinnedFile

_MOST_CHUNKS = 10_000
# No frame of a Motion JPEG stream is expected to be longer.
_JPEG_BYTES = 16 * 2**20
_QUICK_JPEG_BYTES = 2**17
_MOST_TIFF_TAGS = 4096
_GIF_HEADER_BYTES = 13


def is_for_ffmpeg(file: PinnedFile, kind: str) -> bool:
    """Whether it is an animated PNG or GIF, a stream of JPEGs, or a JPEG that is lossless or deep."""
    if kind == "GIF":
        return count_frames(file, kind) > 1 and not ffmpeg_loses_frames(file)
    if kind != "JPEG":
        return kind == "PNG" and count_frames(file, kind) > 1
    data = file.part(0, _JPEG_BYTES)
    segments = read_segments(data)
    frame = frame_header(segments)
    if not frame or frame.marker == 0xC3 or frame.precision in (12, 16):
        return bool(frame)
    # A photo may be followed by its preview, its other eye or its gain map. It then says so, or they are smaller.
    following = next(following_pictures(data, segments), None)
    has_parts = any(segment.marker == 0xE2 and segment.content.startswith(b"MPF\0") for segment in segments)
    return bool(following and following[:4] == frame[:4] and not has_parts)


def ffmpeg_loses_frames(gif: PinnedFile) -> bool:
    """FFmpeg takes all the pictures of a GIF for one, until an extension block comes. GIF87a has none."""
    return gif.part(_GIF_HEADER_BYTES + _palette_bytes(gif.part(10, 1)), 1) == b"," and count_frames(gif, "GIF") > 1


def count_frames(file: PinnedFile, kind: str, *, quickly: bool = True) -> int:
    """Count those of a PNG, a GIF or a JPEG. Counting `quickly` takes a JPEG of over 128 KiB for a single picture."""
    if kind == "PNG":
        return _png_frames(file)
    if kind == "GIF":
        return max(1, len(gif_delays(file.part(0))))
    data = file.part(0, _QUICK_JPEG_BYTES if quickly else -1)
    segments = read_segments(data)
    if not any(following_pictures(data, segments)) or not is_for_ffmpeg(file, kind):
        return 1
    return 1 + sum(1 for _ in following_pictures(file.part(0) if quickly else data, segments))


def may_have_pages(file: PinnedFile, kind: str) -> bool:
    """Whether a TIFF, WebP or AVIF file must be opened by its reader to count its frames."""
    if kind == "TIFF":
        return len(list(islice(tiff_directories(file), 2))) > 1
    if kind == "WebP":
        return (head := file.part(12, 9)).startswith(b"VP8X") and bool(head[-1] & 2)
    return kind == "AVIF" and any(brand in file.part(8, 56) for brand in (b"avis", b"msf1"))


def tiff_directories(file: PinnedFile) -> Iterator[int | None]:
    """Yield the offset of each page's directory, and then None if their chain is broken. A loop just ends it."""
    head = file.part(0, 16)
    order, is_big = "<" if head.startswith(b"II") else ">", b"+" in head[2:4]
    count_field, link_field = (struct.Struct(order + code) for code in ("QQ" if is_big else "HI"))
    (offset,), seen = link_field.unpack_from(head, link_field.size), {0}
    while offset not in seen:
        seen.add(offset)
        (count,) = count_field.unpack(file.part(offset, count_field.size).ljust(count_field.size, b"\0"))
        end = offset + count_field.size + count * (20 if is_big else 12)
        if not 0 < count <= _MOST_TIFF_TAGS or end > file.seek(0, os.SEEK_END):
            yield None
            return
        yield offset
        (offset,) = link_field.unpack(file.part(end, link_field.size).ljust(link_field.size, b"\0"))


def gif_delays(data: bytes) -> list[int]:
    """Return for how long each frame is shown, in hundredths of a second."""
    delays, delay, at = list[int](), 0, _GIF_HEADER_BYTES + _palette_bytes(data[10:11])
    while at < len(data) and (kind := data[at : at + 1]) != b";":
        at += 1
        if kind == b",":
            delays.append(delay)
            delay, at = 0, at + 9 + _palette_bytes(data[at + 8 : at + 9])
        elif kind == b"!" and data[at : at + 1] == b"\xf9":
            delay = int.from_bytes(data[at + 3 : at + 5], "little")
        if kind in b",!":  # any other byte between blocks is passed over
            at += 1
            while at < len(data) and data[at]:
                at += 1 + data[at]
            at += 1
    return delays


def _png_frames(file: PinnedFile) -> int:
    start = 8
    for _ in range(_MOST_CHUNKS):
        head = file.part(start, 12)
        if len(head) < 12 or head[4:8] == b"IDAT":
            break
        if head[4:8] == b"acTL":  # no frame is shorter than its control chunk
            return max(1, min(int.from_bytes(head[8:]), file.seek(0, os.SEEK_END) // 38))
        start += 12 + int.from_bytes(head[:4])
    return 1


def _palette_bytes(flags: bytes) -> int:
    return 3 * 2 ** (flags[0] % 8 + 1) if flags and flags[0] & 0x80 else 0
