"""Compares a file's length with the lengths that its container declares, and tells whether video is missing.

There is one function for each container. `_CHECKS` lists them under the name of FFmpeg's demuxer.
"""

import struct
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video.damage import chunks
from gpuconv.sources.video.damage.bitstream import is_jpeg_damaged
from gpuconv.sources.video.damage.chunks import HEAD_BYTES, MATROSKA_CLUSTER, little_endian_at
from gpuconv.sources.video.mp4_index import Mp4Index
from gpuconv.system.video_file import read_at

_MATROSKA_SEGMENT, _MATROSKA_CUES = 0x18538067, 0x1C53BB6B
_MIN_CLUSTER_BYTES = 16  # This is the size of a cluster that has only a time and one frame.
_MXF_KEY = bytes.fromhex("060e2b34")
_MXF_HEADER = _MXF_KEY + bytes.fromhex("020501010d0102010102")
_MXF_FOOTER = _MXF_HEADER[:13] + b"\4"
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_DV_HEADER = b"\x1f\x07\0"
_TAIL_BYTES = 2**25  # The last picture or cluster is looked for in this many bytes at the end of the file.
_ZEROS = bytes(4)
_DURATION_TOLERANCE = 0.5  # The header of a fragmented MP4 file may differ from its fragments by this many seconds.


class FileEnding(NamedTuple):
    """How a file ends, compared with what its container declares."""

    missing_bytes: int = 0  # The file is too short by at least this many bytes.
    has_all_video: bool = False  # True if the container proves that none of the missing bytes is video.
    junk_start: int | None = None  # From here on there are bytes that FFmpeg would mistake for more video.
    is_chained: bool = False  # True if more Ogg streams follow the end of the first ones.

    @property
    def may_lack_video(self) -> bool:
        """Whether the end of the video may be missing."""
        return bool(self.missing_bytes and not self.has_all_video)


def ending_of(file: BinaryIO, length: int, container: str, info: ContainerInfo) -> FileEnding:
    """Examine the end of a file. A container for which there is no check counts as complete."""
    file.seek(0)
    ending = _CHECKS[container](file, length, info) if container in _CHECKS else FileEnding()
    return ending._replace(missing_bytes=max(0, ending.missing_bytes))


def _mp4(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an MP4 file against its box sizes, its sample table, and the duration that it declares for fragments."""
    index = Mp4Index(file, length)
    samples_end, seconds = index.samples_end(info.chosen.id), index.declared_seconds()
    if seconds and info.duration and info.duration < seconds - _DURATION_TOLERANCE:
        return FileEnding(max(1, index.declared_end() - length))
    return FileEnding(max(index.declared_end(), samples_end or 0) - length, bool(samples_end and samples_end <= length))


def _avi(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an AVI file. A long file has several RIFF chunks, and one written to a pipe declares the greatest size."""
    start = 0
    while start + 8 <= length:
        start += start % 2
        kind, size, _ = chunks.riff_chunk(file, start)
        if kind != b"RIFF" or size == 2**32 - 1:
            break
        start += 8 + size
    return FileEnding(start - length, start > length and _has_all_avi_frames(file, length, info.chosen.index))


def _has_all_avi_frames(file: BinaryIO, length: int, stream: int) -> bool:
    """Return whether a stream has as many complete chunks as its stream header (`strh`) declares."""
    start, declared, frames = 0, [], 0
    while start + 8 <= length:
        kind, size, next_start = chunks.riff_chunk(file, start)
        if kind == b"strh":
            declared.append(little_endian_at(file, start + 40, 4))
        frames += kind in chunks.avi_video_chunks(stream) and start + 8 + size <= length
        start = next_start
    return stream < len(declared) and 0 < declared[stream] <= frames


def _matroska(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check a Matroska file. If its index (the cues) comes after the clusters, then all clusters are there."""
    start = file.read(256).find(_MATROSKA_SEGMENT.to_bytes(4))
    _, start, end = chunks.ebml_element(file, start) if start >= 0 else (0, 0, None)
    if end is None:
        return FileEnding(junk_start=_padding_of_live_matroska(file, length))
    if end <= length:
        return FileEnding()
    has_clusters = is_indexed = False
    position: int | None = start
    while position is not None and position < length:
        kind, _, position = chunks.ebml_element(file, position)
        has_clusters |= kind == MATROSKA_CLUSTER
        if kind in (MATROSKA_CLUSTER, _MATROSKA_CUES):
            is_indexed = has_clusters and kind == _MATROSKA_CUES
    return FileEnding(end - length, is_indexed or (position == length and end - length <= _MIN_CLUSTER_BYTES))


def _padding_of_live_matroska(file: BinaryIO, length: int) -> int | None:
    """Return where the zeros after the last element start. Zeros that reach into that element are damage instead."""
    if read_at(file, max(0, length - len(_ZEROS)), len(_ZEROS)) != _ZEROS:
        return None
    start = max(0, length - _TAIL_BYTES)
    tail = read_at(file, start, length - start).rstrip(b"\0")
    data_end, cluster = start + len(tail), tail.rfind(MATROSKA_CLUSTER.to_bytes(4))
    position = start + cluster if cluster >= 0 else length
    while position < data_end:
        kind, content, end = chunks.ebml_element(file, position)
        position = content if kind == MATROSKA_CLUSTER else end or length
    return position if position < min(length, data_end + len(_ZEROS)) else None


def _asf(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an ASF file, which has a header, the data, and then perhaps an index. A broadcast declares no size."""
    properties, data_start, data_size = chunks.asf_layout(file, length)
    if len(properties) < 76 or properties[72] & 1:
        return FileEnding()
    return FileEnding(int.from_bytes(properties[24:32], "little") - length, 0 < data_size <= length - data_start)


def _flv(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an FLV file against the size that its metadata may give, as a double.

    Tools that rewrite a file often leave an old size there. So the tags must confirm it: every tag is followed by its
    own length, and a complete file ends with the length of its last tag.
    """

    def tag_ends_at(end: int) -> bool:
        tag_bytes = int.from_bytes(read_at(file, max(0, end - 4), 4))
        header = read_at(file, max(0, end - 4 - tag_bytes), 4)
        return int.from_bytes(header[1:]) == tag_bytes - 11  # The header has 11 bytes, and gives the size of the rest.

    declared = file.read(HEAD_BYTES).partition(b"\0\x08filesize\0")[2][:8]
    size = struct.unpack(">d", declared)[0] if len(declared) == 8 else 0
    if not 0 < size < 2**63 or tag_ends_at(length):
        return FileEnding()
    if size > length:
        return FileEnding(int(size) - length)
    tag = read_at(file, int(size), 11)
    is_tag = tag[:1] in (b"\x08", b"\x09", b"\x12") and not any(tag[8:])
    return FileEnding(junk_start=int(size) if tag_ends_at(int(size)) and not is_tag else None)


def _ivf(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an IVF file by following its frames.

    The frame count in the header is often 0, or is really a duration. So it is used only to tell junk from a truncated
    frame.
    """
    start, frames, declared = 32, 0, little_endian_at(file, 24, 4)
    while start < length:
        header = read_at(file, start, 12)
        size = int.from_bytes(header[:4], "little")
        if frames == declared > 0 and not 0 < size <= length - start - 12:
            return FileEnding(junk_start=start)
        start, frames = start + 12 + size, frames + any(header)  # A header of zeros is not a frame.
    return FileEnding(start - length)


def _gif(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check a GIF file. Healthy files may lack the trailer, so only an incomplete block counts."""
    return FileEnding(chunks.end_of_gif_blocks(file) - length)


def _apng(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an animated PNG file. Its header counts the frames, and only the closing chunk follows the last frame."""
    start, declared, frames = 8, 0, 0
    while start + 8 <= length:
        size, kind, count = struct.unpack(">I4sI", read_at(file, start, 12).ljust(12, b"\0"))
        if kind == b"IEND":
            return FileEnding()
        declared = count if kind == b"acTL" else declared
        frames += kind == b"fcTL"
        start += 12 + size
    if start > length or frames < declared or any(read_at(file, start, 4)):
        return FileEnding(max(1, start - length))
    return FileEnding(start + 12 - length, has_all_video=True, junk_start=start)


def _ogg(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an Ogg file by following its pages. Flag 2 marks the first page of a stream, and flag 4 the last page."""
    start, serials, ended, is_chained = 0, [], set[bytes](), False
    while (page := file.read(27)) and b"OggS".startswith(page[:4]):
        segments, flags = (page[26], page[5]) if len(page) == 27 else (0, 0)
        start = file.seek(start + 27 + segments + sum(file.read(segments)))
        if flags & 2:
            serials.append(page[14:18])
            is_chained |= bool(ended)
        if flags & 4 and start <= length:
            ended.add(page[14:18])
    is_single_link = len(serials) == len(info.streams) > info.chosen.index
    return FileEnding(start - length, is_single_link and serials[info.chosen.index] in ended, is_chained=is_chained)


def _mjpeg(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check Motion JPEG. The last picture should have its end marker, and padding may follow that.

    If the marker is missing, the picture's own codes show whether it is complete.
    """
    tail = read_at(file, max(0, length - HEAD_BYTES), min(length, HEAD_BYTES))
    if tail.rfind(_JPEG_END) > tail.rfind(_JPEG_START):
        return FileEnding()
    before, marker, rest = read_at(file, max(0, length - _TAIL_BYTES), min(length, _TAIL_BYTES)).rpartition(_JPEG_START)
    is_thumbnail = before.rfind(_JPEG_START) > before.rfind(_JPEG_END)
    return FileEnding(1, bool(marker) and not is_thumbnail and not is_jpeg_damaged(marker + rest, if_unreadable=True))


def _mxf(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check an MXF file. Its header gives the position of the footer, which comes after all frames.

    A file that was written to a pipe lacks that position, so its items are followed one by one.
    """

    def value_end(key_start: int) -> int:
        """Move to the value of the item whose key starts here, and return where that value ends.

        The value's length is one byte. If its top bit is set, it instead says how many bytes of length follow.
        """
        size = int.from_bytes(read_at(file, key_start + 16, 1))
        size = int.from_bytes(file.read(size & 0x7F)) if size & 0x80 else size
        return file.tell() + size

    start = file.read(HEAD_BYTES).find(_MXF_HEADER)
    if start < 0:
        return FileEnding()
    value_end(start)
    if footer := int.from_bytes(file.read(32)[24:]):
        return FileEnding(start + footer - length, start + footer <= length)
    while start < length and (key := read_at(file, start, 14)) != _MXF_FOOTER and _MXF_KEY.startswith(key[:4]):
        start = value_end(start)
    return FileEnding(start - length)


def _dv(file: BinaryIO, length: int, info: ContainerInfo) -> FileEnding:
    """Check a DV file. All its frames have the same size, and start with the same bytes.

    The variants with higher bit rates have two or four channels, which make a frame two or four times as large.
    """
    head = file.read(4)
    if not head.startswith(_DV_HEADER):
        return FileEnding()
    size = 144_000 if head[3:] >= b"\x80" else 120_000
    for _ in range(2):
        block = read_at(file, size, 2)
        if block[:1] == b"\x1f" and block != _DV_HEADER[:2]:  # This is another channel of the same frame.
            size *= 2
    frames_end = length - length % size
    if frames_end < length and _DV_HEADER.startswith(read_at(file, frames_end, 3)):
        return FileEnding(frames_end + size - length)
    return FileEnding(junk_start=frames_end if frames_end < length else None)


_CHECKS: dict[str, Callable[[BinaryIO, int, ContainerInfo], FileEnding]] = {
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
