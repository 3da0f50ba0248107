"""Compares a file's length with the lengths that its container declares, and tells whether the video is affected."""

import os
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video.mp4 import Movie

_HEAD_BYTES = 64 * 1024
_SEGMENT, _CLUSTER, _CUES = 0x18538067, 0x1F43B675, 0x1C53BB6B
_SMALLEST_CLUSTER = 16  # bytes, with a time and one frame
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MXF_KEY = bytes.fromhex("060e2b34")
_MXF_HEADER = _MXF_KEY + bytes.fromhex("020501010d0102010102")
_LONGEST_TAIL = 2**25  # bytes that are searched for the last picture or cluster
_ZEROS = bytes(4)
_DV_HEADER = b"\x1f\x07\0"
_DURATION_SLACK = 0.5  # seconds by which a fragmented file's header may differ from its fragments


class Ending(NamedTuple):
    missing: int = 0  # how many bytes the file is short by, at least
    has_all_video: bool = False  # whether the container shows that none of them is video
    junk_from: int | None = None  # where bytes start that FFmpeg would wrongly take for more video
    is_chained: bool = False  # whether more Ogg streams follow the end of the first ones


def ending_of(file: BinaryIO, length: int, container: str, contents: ContainerInfo) -> Ending:
    file.seek(0)
    ending = _ENDINGS[container](file, length, contents) if container in _ENDINGS else Ending()
    return ending._replace(missing=max(0, ending.missing))


def media_range(file: BinaryIO, length: int, container: str) -> range:
    """Return the part of the file that is left without its header and, in MP4, its index."""
    if container == "mov":
        return Movie(file, length).media
    file.seek(0)
    mark = {"matroska": _CLUSTER.to_bytes(4), "avi": b"movi"}.get(container, b"")
    return range(max(0, file.read(_HEAD_BYTES).find(mark)), length)


def _mp4(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    movie = Movie(file, length)
    samples_end, seconds = movie.samples_end(contents.chosen.id), movie.declared_seconds()
    if seconds and contents.duration and contents.duration < seconds - _DURATION_SLACK:
        return Ending(max(1, movie.declared_end() - length))
    return Ending(max(movie.declared_end(), samples_end or 0) - length, bool(samples_end and samples_end <= length))


def _avi(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """A long file is several RIFF chunks. One that was written to a pipe declares the greatest size."""
    start = 0
    while start + 8 <= length:
        start += start % 2
        kind, size = _riff_chunk(file, start)
        if kind != b"RIFF" or size == 2**32 - 1:
            break
        start += 8 + size
    return Ending(start - length, start > length and _has_all_chunks(file, length, contents.chosen.index))


def _has_all_chunks(file: BinaryIO, length: int, stream: int) -> bool:
    """Whether a stream of an AVI file has as many whole chunks as its header says."""
    start, declared, found = 0, [], 0
    while start + 8 <= length:
        kind, size = _riff_chunk(file, start)
        if kind == b"strh":
            declared.append(int.from_bytes(file.read(36)[32:], "little"))
        found += kind in (b"%02ddc" % stream, b"%02ddb" % stream) and start + 8 + size <= length
        start += 12 if kind in (b"RIFF", b"LIST") else 8 + size + size % 2
    return stream < len(declared) and 0 < declared[stream] <= found


def _riff_chunk(file: BinaryIO, start: int) -> tuple[bytes, int]:
    file.seek(start)
    return struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))


def _matroska(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """An index that follows the clusters shows that they are all there."""
    start = file.read(256).find(_SEGMENT.to_bytes(4))
    _, start, end = _ebml_element(file, start) if start >= 0 else (0, 0, None)
    if end is None:
        return Ending(junk_from=_padding_of_live_matroska(file, length))
    if end <= length:
        return Ending()
    seen: list[int] = []
    following: int | None = start
    while following is not None and following < length:
        kind, _, following = _ebml_element(file, following)
        seen.append(kind)
    is_indexed = _CLUSTER in seen and _CUES in seen and seen[::-1].index(_CUES) < seen[::-1].index(_CLUSTER)
    return Ending(end - length, is_indexed or (following == length and end - length <= _SMALLEST_CLUSTER))


def _padding_of_live_matroska(file: BinaryIO, length: int) -> int | None:
    """Return where zeros start that follow the last element. Zeros that reach into it have replaced its data."""
    file.seek(max(0, length - len(_ZEROS)))
    if file.read(len(_ZEROS)) != _ZEROS:
        return None
    start = file.seek(max(0, length - _LONGEST_TAIL))
    tail = file.read(length - start).rstrip(b"\0")
    used, cluster = start + len(tail), tail.rfind(_CLUSTER.to_bytes(4))
    position = start + cluster if cluster >= 0 else length
    while position < used:
        kind, content, end = _ebml_element(file, position)
        position = content if kind == _CLUSTER else end or length
    return position if position < min(length, used + len(_ZEROS)) else None


def _ebml_element(file: BinaryIO, start: int) -> tuple[int, int, int | None]:
    """Return its ID, where its content starts, and where it ends, which a live recording leaves unknown.

    An ID or a size has one byte more than it has leading zero bits.
    """
    file.seek(start)
    header = file.read(12).ljust(18, b"\0")
    id_width = 9 - header[0].bit_length()
    width = 9 - header[id_width].bit_length()
    unknown, content = 2 ** (7 * width) - 1, start + id_width + width
    size = int.from_bytes(header[id_width : id_width + width]) & unknown
    return int.from_bytes(header[:id_width]), content, None if width > 8 or size == unknown else content + size


def _asf(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """A broadcast has no size. Otherwise the header is followed by the data, and then by any index."""
    head = file.read(_HEAD_BYTES)
    properties = head.partition(ASF_PROPERTIES)[2]
    if len(properties) < 76 or properties[72] & 1:
        return Ending()
    data = min(length, int.from_bytes(head[16:24], "little"))
    file.seek(data + 16)
    data_size = int.from_bytes(file.read(8), "little")
    return Ending(int.from_bytes(properties[24:32], "little") - length, 0 < data_size <= length - data)


def _flv(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """Its metadata may have the size, as a double. Tools that rewrite a file often leave that stale, so the tags must
    bear it out: a whole file ends in the length of its last tag."""

    def ends_at(end: int) -> bool:
        file.seek(max(0, end - 4))
        last = int.from_bytes(file.read(4))
        file.seek(max(0, end - 4 - last))
        return last >= 11 and int.from_bytes(file.read(4)[1:]) == last - 11

    declared = file.read(_HEAD_BYTES).partition(b"\0\x08filesize\0")[2][:8]
    size = struct.unpack(">d", declared)[0] if len(declared) == 8 else 0
    if not 0 < size < 2**63 or ends_at(length):
        return Ending()
    if size > length:
        return Ending(int(size) - length)
    file.seek(int(size))
    tag = file.read(11)
    is_tag = tag[:1] in (b"\x08", b"\x09", b"\x12") and not any(tag[8:])
    return Ending(junk_from=int(size)) if ends_at(int(size)) and not is_tag else Ending()


def _ivf(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """The header's count of frames is often a duration or 0, so it serves only to tell junk from a cut frame."""
    start, frames, declared = 32, 0, int.from_bytes(file.read(28)[24:], "little")
    while start < length:
        file.seek(start)
        header = file.read(12)
        size = int.from_bytes(header[:4], "little")
        if frames == declared > 0 and not 0 < size <= length - start - 12:
            return Ending(junk_from=start)
        start, frames = start + 12 + size, frames + any(header)  # zeros are no frame
    return Ending(start - length)


def _gif(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """Healthy files may lack the trailer, so only a block that is left open counts."""
    return Ending(end_of_gif_blocks(file) - length)


def end_of_gif_blocks(file: BinaryIO) -> int:
    """Return where the chain of blocks ends, which is past the end of the file if the last block is left open."""

    def skip_palette(flags: bytes) -> None:
        file.seek(3 * 2 ** (flags[0] % 8 + 1) if flags and flags[0] & 0x80 else 0, os.SEEK_CUR)

    skip_palette(file.read(13)[10:])
    while (kind := file.read(1)) in (b"!", b","):
        if kind == b",":
            skip_palette(file.read(9)[8:])
        file.seek(1, os.SEEK_CUR)
        while (size := file.read(1)) != b"\0":
            if not size:
                return file.tell() + 1
            file.seek(size[0], os.SEEK_CUR)
    return file.tell() - len(kind)


def _apng(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """Its header counts the frames. Only the closing chunk follows the last."""
    start, declared, frames = 8, 0, 0
    while start + 8 <= length:
        file.seek(start)
        size, kind, count = struct.unpack(">I4sI", file.read(12).ljust(12, b"\0"))
        if kind == b"IEND":
            return Ending()
        declared, frames = count if kind == b"acTL" else declared, frames + (kind == b"fcTL")
        start += 12 + size
    file.seek(start)
    if start > length or frames < declared or any(file.read(4)):
        return Ending(max(1, start - length))
    return Ending(start + 12 - length, has_all_video=True, junk_from=start)


def _ogg(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """A page's flags mark the first and the last page of each stream."""
    start, serials, ended, is_chained = 0, [], set[bytes](), False
    while b"OggS".startswith((page := file.read(27))[:4] or b"?"):
        segments, flags = (page[26], page[5]) if len(page) == 27 else (0, 0)
        start = file.seek(start + 27 + segments + sum(file.read(segments)))
        if flags & 2:
            serials.append(page[14:18])
            is_chained |= bool(ended)
        if flags & 4 and start <= length:
            ended.add(page[14:18])
    is_one_link = len(serials) == len(contents.streams) > contents.chosen.index
    return Ending(start - length, is_one_link and serials[contents.chosen.index] in ended, is_chained=is_chained)


def _mjpeg(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """The last picture should have its end marker, which padding may follow. Without one, its codes are counted."""
    file.seek(max(0, length - _HEAD_BYTES))
    tail = file.read(min(length, _HEAD_BYTES))
    if tail.rfind(b"\xff\xd9") > tail.rfind(b"\xff\xd8"):
        return Ending()
    from gpuconv.sources.jpeg.picture import JpegPicture

    file.seek(max(0, length - _LONGEST_TAIL))
    before, start, rest = file.read(min(length, _LONGEST_TAIL)).rpartition(b"\xff\xd8")
    with suppress(EOFError, ValueError):
        is_thumbnail = before.rfind(b"\xff\xd8") > before.rfind(b"\xff\xd9")
        return Ending(1, bool(start) and not is_thumbnail and JpegPicture(start + rest).decode_and_check()[1] is None)
    return Ending(1)


def _mxf(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """The header gives the position of the footer, which follows all the frames, unless it was written to a pipe."""

    def value_end(key: int) -> int:
        """Go to the value of the item whose key is here. Its length is one byte, or that says how many follow."""
        file.seek(key + 16)
        size = int.from_bytes(file.read(1))
        size = int.from_bytes(file.read(size & 0x7F)) if size & 0x80 else size
        return file.tell() + size

    start = file.read(_HEAD_BYTES).find(_MXF_HEADER)
    if start < 0:
        return Ending()
    value_end(start)
    if footer := int.from_bytes(file.read(32)[24:]):
        return Ending(start + footer - length, start + footer <= length)
    while start < length:
        file.seek(start)
        key = file.read(16)
        if not _MXF_KEY.startswith(key[:4]) or key[:14] == _MXF_HEADER[:13] + b"\4":  # junk, or the footer
            break
        start = value_end(start)
    return Ending(start - length)


def _dv(file: BinaryIO, length: int, contents: ContainerInfo) -> Ending:
    """All frames have one size, and start with the same bytes. Higher rates have two or four times DV's own size."""
    head = file.read(4)
    if not head.startswith(_DV_HEADER):
        return Ending()
    size = 144_000 if head[3:] >= b"\x80" else 120_000
    for _ in range(2):
        file.seek(size)
        if (block := file.read(3))[:1] == b"\x1f" and block[:2] != _DV_HEADER[:2]:  # another channel of this frame
            size *= 2
    whole = length - length % size
    file.seek(whole)
    if whole < length and _DV_HEADER.startswith(file.read(3)):
        return Ending(whole + size - length)
    return Ending(junk_from=whole if whole < length else None)


_ENDINGS: dict[str, Callable[[BinaryIO, int, ContainerInfo], Ending]] = {
    "mov": _mp4,
    "avi": _avi,
    "matroska": _matroska,
    "asf": _asf,
    "flv": _flv,
    "ivf": _ivf,
    "gif": _gif,
    "apng": _apng,
    "ogg": _ogg,
    "mjpeg": _mjpeg,
    "mxf": _mxf,
    "dv": _dv,
}
