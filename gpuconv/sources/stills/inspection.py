"""What FFmpeg gets wrong about the picture files that it decodes: cuts that it misses, and flaws that it refuses."""

import os
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gpuconv.errors import InputError
from gpuconv.filetypes.orientation import orientation_of
from gpuconv.sources.stills.pinned import PinnedFile

_HEAD_BYTES = 16 * 2**20
_TAIL_BYTES = 2**20
_QOI_END = bytes(7) + b"\1"
_QOI_PIXELS = bytes(code - 0xBF if 0xC0 <= code < 0xFE else 1 for code in range(256))  # by a code's first byte
_LONG_QOI_CODE = re.compile(rb"\xfe...|\xff....|[\x80-\xbf].", re.DOTALL)  # each is one pixel
_SUN_RUN_LENGTH = 2
_END_OF_CODESTREAM = b"\xff\xd9"
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_UNUSED_CHUNKS = (b"iCCP", b"tEXt", b"zTXt", b"iTXt")
_GAP = rb"(?:\s|#.*\n)++"
_NETPBM = re.compile(rb"P([56])%b(\d{1,9})%b(\d{1,9})%b(\d{1,5})\s" % (_GAP, _GAP, _GAP))
_EXR_TILED, _EXR_MULTIPART = 0x200, 0x1000


@dataclass(frozen=True)
class Inspection:
    damage: str | None = None
    good_frames: int = 0  # before the damage
    # If FFmpeg is to get a mended copy: its pieces, each a range of the file or new bytes.
    mended: Sequence[range | bytes] = ()


def is_inspected(head: bytes) -> bool:
    return head.startswith(tuple(_INSPECTORS))


def inspect_picture(file: PinnedFile) -> Inspection:
    """A file that makes no sense here is left to FFmpeg."""
    length, head = file.seek(0, os.SEEK_END), file.part(0, 12)
    for signature, inspect in _INSPECTORS.items():
        if head.startswith(signature):
            with suppress(struct.error, ValueError, LookupError):
                return inspect(file, length)
    return Inspection()


def _animated_png(file: PinnedFile, length: int) -> Inspection:
    start, declared, frames, is_flawed = 8, 0, 0, False
    kept: list[range | bytes] = [range(start)]
    corrupt: list[int] = []
    while len(head := file.part(start, 12)) == 12 and (kind := head[4:8]).isalpha() and kind != b"IEND":
        size = int.from_bytes(head[:4])
        chunk = file.part(start + 4, size + 8)
        is_broken = len(chunk) == size + 8 and zlib.crc32(chunk[:-4]) != int.from_bytes(chunk[-4:])
        declared = int.from_bytes(head[8:]) if kind == b"acTL" else declared
        frames += kind == b"fcTL"
        is_metadata = kind[:1].islower() and kind not in (b"acTL", b"fcTL", b"fdAT", b"tRNS")
        if is_metadata and (
            is_broken or kind in _UNUSED_CHUNKS or (kind == b"eXIf" and not orientation_of(chunk[4:-4], None))
        ):
            is_flawed = True
        else:
            kept.append(range(start, min(start + 12 + size, length)))
            if is_broken:
                corrupt.append(max(0, frames - 1))
        start += 12 + size
    if start <= length:  # it is not cut inside a chunk
        kept.append(_PNG_END)
        is_flawed = is_flawed or file.part(start, len(_PNG_END) + 1) != _PNG_END
    mended = kept if is_flawed else []
    if corrupt:
        return Inspection("a frame has a wrong checksum", corrupt[0], mended)
    return Inspection(f"it has {frames:,} of its {declared:,} frames" if frames < declared else None, frames, mended)


def _jpeg(file: PinnedFile, length: int) -> Inspection:
    """Add the last picture's end marker, if nothing else is missing."""
    from gpuconv.sources.stills.jpeg import Jpeg

    if file.part(length - 2) == _END_OF_CODESTREAM:
        return Inspection()
    tail = file.part(max(0, length - _HEAD_BYTES))
    with suppress(EOFError):
        last = Jpeg(tail[tail.rindex(b"\xff\xd8\xff") :])
        if not (last.has_end or last.frame.lossless or last.damage(file.name)):
            return Inspection(mended=[range(length), _END_OF_CODESTREAM])
    return Inspection()


def _jpeg_2000(file: PinnedFile, length: int) -> Inspection:
    """FFmpeg checks the length of each tile, so it still notices if more than the end marker is missing."""
    is_unended = _END_OF_CODESTREAM not in file.part(max(0, length - _TAIL_BYTES))
    return Inspection(mended=[range(length), _END_OF_CODESTREAM] if is_unended else ())


def _netpbm(file: PinnedFile, length: int) -> Inspection:
    head = file.part(0, 4096)
    if match := _NETPBM.match(head):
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
    if start < length < end <= 64 * length:
        return Inspection("it ends early", mended=[range(length), bytes(end - length)])
    is_last = end < length and not re.match(rb"\s*P\d\s", file.part(end, 64))
    return Inspection(mended=[range(end)] if is_last else ())


def _qoi(file: PinnedFile, length: int) -> Inspection:
    data = file.part(0)
    if bytes(16) in data.rstrip(b"\0"):  # an encoder must write a run instead
        return Inspection("a part of its coded data is zeros")
    width, height = struct.unpack_from(">II", data, 4)
    if (end := data.rfind(_QOI_END)) > 0:
        short_codes, long_codes = _LONG_QOI_CODE.subn(b"", data[14:end])
        is_whole = long_codes + sum(short_codes.translate(_QOI_PIXELS)) >= width * height
        mended = () if data.endswith(_QOI_END) else [range(end + len(_QOI_END))]
        return Inspection(None if is_whole else "it codes too few pixels", mended=mended)
    at, pixels, coded = 14, 0, len(data.rstrip(b"\0"))
    while pixels < width * height and at < coded + 2:
        code = data[at] if at < length else 0xFF
        pixels += _QOI_PIXELS[code]
        at += {0xFE: 4, 0xFF: 5}.get(code, 2 if code >> 6 == 2 else 1)
    is_whole = pixels >= width * height and at <= length
    return Inspection(None if is_whole else "it ends early", mended=[range(min(at, length)), _QOI_END])


def _sun_raster(file: PinnedFile, length: int) -> Inspection:
    """Rows are padded to 16 bits. FFmpeg leaves the rows that are missing as they were."""
    width, height, depth, coded_bytes, kind, _, map_bytes = struct.unpack(">7I", file.part(4, 28))
    end = 32 + map_bytes + (coded_bytes if kind == _SUN_RUN_LENGTH else (width * depth + 15) // 16 * 2 * height)
    if length < end - 1:  # the last byte may be padding
        return Inspection("it ends early", mended=[range(length), bytes(end - length)] if end <= 64 * length else ())
    return Inspection()


def _exr(file: PinnedFile, length: int) -> Inspection:
    """After the headers comes a table of where each block of pixels starts. FFmpeg leaves a missing block black."""
    head = file.part(0, _HEAD_BYTES)
    flags, at = int.from_bytes(head[4:8], "little"), 8
    while head[at] or (flags & _EXR_MULTIPART and head[at + 1]):
        if not head[at]:  # the end of one part's header
            at += 1
        size_at = head.index(b"\0", head.index(b"\0", at) + 1) + 1  # past an attribute's name and type
        at = size_at + 4 + int.from_bytes(head[size_at : size_at + 4], "little")
    offsets = list(_exr_offsets(head, at + (2 if flags & _EXR_MULTIPART else 1)))
    if not any(offsets):  # its writer never filled the table in, and FFmpeg rebuilds it
        return Inspection()
    size_at = max(offsets) + (4 if flags & _EXR_MULTIPART else 0) + (16 if flags & _EXR_TILED else 4)
    has_other_blocks = flags & _EXR_MULTIPART and re.search(b"tiledimage|deepscanline|deeptile", head[:at])
    size = 0 if has_other_blocks else int.from_bytes(file.part(size_at, 4), "little")
    return Inspection("it ends early" if size_at + 4 + size > length or not all(offsets) else None)


def _exr_offsets(head: bytes, at: int) -> Iterator[int]:
    """The table ends where the first block starts."""
    end = len(head)
    while at + 8 <= end:
        offset = int.from_bytes(head[at : at + 8], "little")
        if not offset and end == len(head):
            return
        yield offset
        at, end = at + 8, min(end, offset or end)


_INSPECTORS = {
    b"\x89PNG": _animated_png,
    b"\xff\xd8\xff": _jpeg,
    b"\xff\x4f\xff\x51": _jpeg_2000,
    b"\0\0\0\x0cjP  ": _jpeg_2000,
    b"P5": _netpbm,
    b"P6": _netpbm,
    b"P7": _netpbm,
    b"qoif": _qoi,
    b"\x59\xa6\x6a\x95": _sun_raster,
    b"\x76\x2f\x31\x01": _exr,
}
