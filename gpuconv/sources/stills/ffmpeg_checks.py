"""Checks an image file before FFmpeg decodes it. FFmpeg misses some truncations, and refuses some harmless flaws."""

import io
import os
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gpuconv.errors import InputError
from gpuconv.filetypes.exif import orientation_of
from gpuconv.sources.guarded_file import GuardedFile
from gpuconv.sources.jpeg.segments import JPEG_END, JPEG_SIGNATURE
from gpuconv.sources.stills.ffmpeg_colour import DDS_FOURCC_OFFSET, PREMULTIPLIED_DDS_CODES
from gpuconv.sources.stills.image_file import MAX_JPEG_BYTES, MAX_PADDING_FACTOR

_SIGNATURE_BYTES = 12  # the longest key of `_CHECKS` fits in so many
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_UNUSED_PNG_CHUNKS = (b"cICP", b"iCCP", b"tEXt", b"zTXt", b"iTXt")  # FFmpeg does not need these.
_JPEG_2000_TAIL_BYTES = 2**20  # how far from the end of the file its end marker is searched for
_NETPBM_GAP = rb"(?:\s|#.*\n)++"  # white space and comments
_NETPBM_HEADER = re.compile(rb"P([56])%b(\d{1,9})%b(\d{1,9})%b(\d{1,5})\s" % ((_NETPBM_GAP,) * 3))
_QOI_HEADER_BYTES, _QOI_END = 14, bytes(7) + b"\1"
# The number of pixels that a QOI code stands for, by its first byte. Only a run stands for more than one.
_QOI_PIXELS = bytes(code - 0xBF if 0xC0 <= code < 0xFE else 1 for code in range(256))
_LONG_QOI_CODE = re.compile(rb"\xfe...|\xff....|[\x80-\xbf].", re.DOTALL)  # Each of these stands for one pixel.
_SUN_RUN_LENGTH = 2  # an encoding type
_EXR_TILED, _EXR_MULTIPART = 0x200, 0x1000  # flags
_EXR_HEAD_BYTES = 16 * 2**20  # how much is read for the headers and the table of offsets


class ImageCheck(NamedTuple):
    """The result of checking an image file."""

    damage: str | None = None  # the reason why pixels are lost
    good_frames: int = 0  # the number of frames before the damage
    # If FFmpeg needs a repaired copy, these are its pieces. Each is a range of the file, or new bytes.
    repaired: Sequence[range | bytes] = ()


def has_check(file: io.FileIO) -> bool:
    """Return whether the file is of a type that `check_image` checks."""
    return has_check_for(os.pread(file.fileno(), _SIGNATURE_BYTES, 0))


def has_check_for(head: bytes) -> bool:
    """Do as `has_check` does, from the first bytes of the file."""
    return head.startswith(tuple(_CHECKS))


def check_image(file: GuardedFile) -> ImageCheck:
    """Look for damage and flaws. If the file cannot be parsed here, it passes, and FFmpeg judges it."""
    head = file.read_at(0, _SIGNATURE_BYTES)
    for signature, check in _CHECKS.items():
        if head.startswith(signature):
            with suppress(struct.error, ValueError, LookupError):
                return check(file, file.length)
    return ImageCheck()


def _check_animated_png(file: GuardedFile, length: int) -> ImageCheck:
    """Check the checksums and the number of frames. The repair drops broken or unused metadata, and adds the end."""
    start, declared_frames, frames, is_flawed = 8, 0, 0, False
    kept: list[range | bytes] = [range(start)]
    corrupt_frames: list[int] = []
    while len(head := file.read_at(start, 12)) == 12 and (kind := head[4:8]).isalpha() and kind != b"IEND":
        size = int.from_bytes(head[:4])
        chunk = file.read_at(start + 4, size + 8)  # its type, its content and its checksum
        is_broken = len(chunk) == size + 8 and zlib.crc32(chunk[:-4]) != int.from_bytes(chunk[-4:])
        declared_frames = int.from_bytes(head[8:]) if kind == b"acTL" else declared_frames
        frames += kind == b"fcTL"
        is_metadata = kind[:1].islower() and kind not in (b"acTL", b"fcTL", b"fdAT", b"tRNS")
        is_unused = kind in _UNUSED_PNG_CHUNKS or (kind == b"eXIf" and not orientation_of(chunk[4:-4], None))
        if is_metadata and (is_broken or is_unused):
            is_flawed = True
        else:
            kept.append(range(start, min(start + 12 + size, length)))
            if is_broken:
                corrupt_frames.append(max(0, frames - 1))
        start += 12 + size
    if start <= length:  # The file does not end inside a chunk.
        kept.append(_PNG_END)
        is_flawed = is_flawed or file.read_at(start, len(_PNG_END) + 1) != _PNG_END
    repaired = kept if is_flawed else []
    if corrupt_frames:
        return ImageCheck("a frame has a wrong checksum", corrupt_frames[0], repaired)
    damage = f"it has {frames:,} of its {declared_frames:,} frames" if frames < declared_frames else None
    return ImageCheck(damage, frames, repaired)


def _check_jpeg(file: GuardedFile, length: int) -> ImageCheck:
    """Add the end marker of the last picture, if nothing else is missing."""
    from gpuconv.sources.jpeg.picture import JpegPicture

    if file.read_at(length - 2) != JPEG_END:
        tail = file.read_at(max(0, length - MAX_JPEG_BYTES))
        with suppress(EOFError):
            last = JpegPicture(tail[tail.rindex(JPEG_SIGNATURE) :])
            if not (last.has_end or last.frame.lossless or last.find_damage(file.name)):
                return ImageCheck(repaired=[range(length), JPEG_END])
    return ImageCheck()


def _check_jpeg_2000(file: GuardedFile, length: int) -> ImageCheck:
    """Add a missing end marker. FFmpeg checks the length of each tile, so it still notices if more is missing."""
    has_end = JPEG_END in file.read_at(max(0, length - _JPEG_2000_TAIL_BYTES))
    return ImageCheck(repaired=() if has_end else [range(length), JPEG_END])


def _check_netpbm(file: GuardedFile, length: int) -> ImageCheck:
    """Pad a truncated PGM, PPM or PAM image with zeros, and drop any bytes after it that are not another image."""
    head = file.read_at(0, 4096)
    if match := _NETPBM_HEADER.match(head):
        width, height, channels, white = int(match[2]), int(match[3]), 3 if match[1] == b"6" else 1, int(match[4])
        start = match.end()
    else:
        start = head.index(b"ENDHDR\n") + 7
        fields = dict(re.findall(rb"([A-Z]+)\s+(\d+)", head[:start]))
        width, height, channels, white = (int(fields[name]) for name in (b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL"))
        if b"TUPLTYPE" not in head[:start]:
            raise InputError(
                f"{file.name} has no TUPLTYPE line, so the meaning and the order of its channels are unknown. "
                "Save it as PNG or PPM instead."
            )
    end = start + width * height * channels * (2 if white > 255 else 1)
    if start < length < end <= MAX_PADDING_FACTOR * length:
        return ImageCheck("it ends early", repaired=[range(length), bytes(end - length)])
    has_trailing_bytes = end < length and not re.match(rb"\s*P\d\s", file.read_at(end, 64))
    return ImageCheck(repaired=[range(end)] if has_trailing_bytes else ())


def _check_qoi(file: GuardedFile, length: int) -> ImageCheck:
    """Count the pixels that the codes stand for. The repair makes the file end with the end marker."""
    data = file.read_at(0)
    if bytes(16) in data.rstrip(b"\0"):  # Zeros repeat one pixel, and an encoder must write a run for that.
        return ImageCheck("a part of its coded data is zeros")
    width, height = struct.unpack_from(">II", data, 4)
    if (end := data.rfind(_QOI_END)) > 0:
        short_codes, long_code_count = _LONG_QOI_CODE.subn(b"", data[_QOI_HEADER_BYTES:end])
        is_whole = long_code_count + sum(short_codes.translate(_QOI_PIXELS)) >= width * height
        repaired = () if data.endswith(_QOI_END) else [range(end + len(_QOI_END))]
        return ImageCheck(None if is_whole else "its coded data has too few pixels", repaired=repaired)
    # There is no end marker, so the end of the last pixel can be found only by reading code after code.
    offset, pixels, nonzero_end = _QOI_HEADER_BYTES, 0, len(data.rstrip(b"\0"))
    while pixels < width * height and offset < nonzero_end + 2:
        code = data[offset] if offset < length else 0xFF
        pixels += _QOI_PIXELS[code]
        offset += {0xFE: 4, 0xFF: 5}.get(code, 2 if code >> 6 == 2 else 1)
    is_whole = pixels >= width * height and offset <= length
    return ImageCheck(None if is_whole else "it ends early", repaired=[range(min(offset, length)), _QOI_END])


def _check_sun_raster(file: GuardedFile, length: int) -> ImageCheck:
    """Pad a truncated image with zeros. FFmpeg would leave the memory of the missing rows as it was."""
    width, height, depth, coded_bytes, encoding, _, palette_bytes = struct.unpack(">7I", file.read_at(4, 28))
    row_bytes = (width * depth + 15) // 16 * 2  # Rows are padded to 16 bits.
    end = 32 + palette_bytes + (coded_bytes if encoding == _SUN_RUN_LENGTH else row_bytes * height)
    if length >= end - 1:  # The last byte may be padding.
        return ImageCheck()
    can_pad = end <= MAX_PADDING_FACTOR * length
    return ImageCheck("it ends early", repaired=[range(length), bytes(end - length)] if can_pad else ())


def _check_dds(file: GuardedFile, length: int) -> ImageCheck:
    """Hide from FFmpeg that the alpha is premultiplied."""
    code = PREMULTIPLIED_DDS_CODES.get(file.read_at(DDS_FOURCC_OFFSET, 4))
    return ImageCheck(repaired=[range(DDS_FOURCC_OFFSET), code, range(DDS_FOURCC_OFFSET + 4, length)] if code else ())


def _check_exr(file: GuardedFile, length: int) -> ImageCheck:
    """Check that every block of pixels lies within the file. FFmpeg would leave a missing block black.

    The headers are followed by a table with the offset of each block.
    """
    head = file.read_at(0, _EXR_HEAD_BYTES)
    flags, position = int.from_bytes(head[4:8], "little"), 8
    is_multipart = flags & _EXR_MULTIPART
    while head[position] or (is_multipart and head[position + 1]):
        if not head[position]:  # This ends the header of one part.
            position += 1
        size_field = head.index(b"\0", head.index(b"\0", position) + 1) + 1  # It follows an attribute's name and type.
        position = size_field + 4 + int.from_bytes(head[size_field : size_field + 4], "little")
    offsets = list(_exr_offsets(head, position + (2 if is_multipart else 1)))
    if not any(offsets):  # The writer never filled the table in, and FFmpeg rebuilds it.
        return ImageCheck()
    size_field = max(offsets) + (4 if is_multipart else 0) + (16 if flags & _EXR_TILED else 4)
    has_other_block_types = is_multipart and re.search(b"tiledimage|deepscanline|deeptile", head[:position])
    last_size = 0 if has_other_block_types else int.from_bytes(file.read_at(size_field, 4), "little")
    return ImageCheck("it ends early" if size_field + 4 + last_size > length or not all(offsets) else None)


def _exr_offsets(head: bytes, position: int) -> Iterator[int]:
    """Yield the offsets in the table at `position`. The table ends where the first block starts."""
    end = len(head)
    while position + 8 <= end:
        offset = int.from_bytes(head[position : position + 8], "little")
        if not offset and end == len(head):
            return
        yield offset
        position, end = position + 8, min(end, offset or end)


# The check for each file type, by the bytes that its files start with.
_CHECKS = {
    b"\x89PNG": _check_animated_png,
    JPEG_SIGNATURE: _check_jpeg,
    **dict.fromkeys((b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "), _check_jpeg_2000),
    **dict.fromkeys((b"P5", b"P6", b"P7"), _check_netpbm),
    b"DDS ": _check_dds,
    b"qoif": _check_qoi,
    b"\x59\xa6\x6a\x95": _check_sun_raster,
    b"\x76\x2f\x31\x01": _check_exr,
}
