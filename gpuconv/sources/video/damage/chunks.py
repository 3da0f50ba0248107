"""Reads the chunks, elements and blocks that containers are made of. The file may be truncated or damaged."""

import os
import struct
from typing import BinaryIO

from gpuconv.sources.video.mp4_index import Mp4Index
from gpuconv.system.video_file import read_at

HEAD_BYTES = 64 * 1024  # A container's header is looked for in this many bytes at the start of the file.
MATROSKA_CLUSTER = 0x1F43B675
RIFF_LISTS = (b"RIFF", b"LIST")  # These chunks hold other chunks.
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def media_range(file: BinaryIO, length: int, container: str) -> range:
    """Return the part of the file that remains without its header and, in MP4, without its index."""
    if container == "mov":
        return Mp4Index(file, length).media
    marker = {"matroska": MATROSKA_CLUSTER.to_bytes(4), "avi": b"movi"}.get(container, b"")
    return range(max(0, read_at(file, 0, HEAD_BYTES).find(marker)), length)


def little_endian_at(file: BinaryIO, position: int, byte_count: int) -> int:
    """Read an unsigned little-endian number. Bytes past the end of the file count as 0."""
    return int.from_bytes(read_at(file, position, byte_count), "little")


def riff_chunk(file: BinaryIO, start: int) -> tuple[bytes, int, int]:
    """Return the type of a RIFF chunk, the size of its content, and where the next chunk starts.

    The next chunk after a list is the first chunk inside that list.
    """
    kind, size = struct.unpack("<4sI", read_at(file, start, 8).ljust(8, b"\0"))
    return kind, size, start + (12 if kind in RIFF_LISTS else 8 + size + size % 2)


def avi_video_chunks(stream: int) -> tuple[bytes, bytes]:
    """Return the two types of chunk that hold the frames of a stream: compressed and uncompressed."""
    return b"%02ddc" % stream, b"%02ddb" % stream


def ebml_element(file: BinaryIO, start: int) -> tuple[int, int, int | None]:
    """Return the ID of a Matroska element, where its content starts, and where it ends.

    The end is None if the size is unknown, as it is in a live recording. The width of an ID or a size, in bytes, is one
    more than the number of its leading zero bits.
    """
    header = read_at(file, start, 12).ljust(18, b"\0")
    id_width = 9 - header[0].bit_length()
    width = 9 - header[id_width].bit_length()
    unknown, content = 2 ** (7 * width) - 1, start + id_width + width
    size = int.from_bytes(header[id_width : id_width + width]) & unknown
    return int.from_bytes(header[:id_width]), content, None if width > 8 or size == unknown else content + size


def asf_layout(file: BinaryIO, length: int) -> tuple[bytes, int, int]:
    """Return the bytes from the File Properties object of an ASF file on, and the start and size of its Data object.

    In the properties, bytes 24 to 31 are the file size, and bit 0 of byte 72 marks a broadcast, whose sizes are not
    valid. Bytes 76 to 83 are the least and the greatest packet size.
    """
    properties = read_at(file, 0, HEAD_BYTES).partition(_ASF_FILE_PROPERTIES)[2]
    data_start = min(length, little_endian_at(file, 16, 8))
    return properties, data_start, little_endian_at(file, data_start + 16, 8)


def end_of_gif_blocks(file: BinaryIO) -> int:
    """Return where the chain of GIF blocks ends. That is past the end of the file if the last block is incomplete."""

    def skip_palette(flags: bytes) -> None:
        file.seek(3 * 2 ** (flags[0] % 8 + 1) if flags and flags[0] & 0x80 else 0, os.SEEK_CUR)

    skip_palette(read_at(file, 0, 13)[10:])
    while (kind := file.read(1)) in (b"!", b","):  # "!" starts an extension, and "," starts an image.
        if kind == b",":
            skip_palette(file.read(9)[8:])
        file.seek(1, os.SEEK_CUR)
        while (size := file.read(1)) != b"\0":
            if not size:
                return file.tell() + 1
            file.seek(size[0], os.SEEK_CUR)
    return file.tell() - len(kind)
