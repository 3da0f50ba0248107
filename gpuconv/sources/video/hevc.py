"""Tells whether the pictures of an HEVC stream are whole, which FFmpeg's decoder does not check."""

from contextlib import closing

from gpuconv.ffmpeg import output_of
from gpuconv.sources.video.command import Request, stream_arguments
from gpuconv.sources.video.file import VideoFile
from gpuconv.sources.video.packets import coded_packets

_START_CODE = b"\0\0\1"
_SLICES, _PARAMETER_SETS = range(32), range(32, 35)  # types of unit
_FILLING = bytes(range(77, 205))  # any bytes that hold no start code


def has_in_a_slice(packet: bytes, zeros: bytes) -> bool:
    """The standard allows no three zero bytes in a row inside a unit. They may only follow it."""
    return any(zeros in unit.rstrip(b"\0") for unit in _units(packet, _SLICES))


def ends_inside_a_picture(file: VideoFile, request: Request) -> bool:
    parameter_sets: dict[bytes, None] = {}  # in the order in which each was last sent
    last = b""
    with closing(coded_packets(file, request, "hevc")) as packets:
        for packet in packets:
            last = packet.data
            for unit in _units(last, _PARAMETER_SETS):
                parameter_sets[unit] = parameter_sets.pop(unit, None)
    return is_cut(b"".join(_START_CODE + unit for unit in parameter_sets) + last)


def is_cut(picture: bytes) -> bool:
    """The decoder reads on past the end of a cut slice, so that bytes which are added there change the pixels.

    Reading a slice needs its parameter sets, but not the pictures that it refers to.
    """
    return _checksum(picture) != _checksum(picture.rstrip(b"\0") + _FILLING)


def _checksum(stream: bytes) -> bytes:
    arguments = ["-threads", "1", "-flags2", "showall", *stream_arguments(Request(demuxer="hevc"), "quiet")]
    with closing(VideoFile.holding(stream)) as file:
        return b"".join(output_of([*arguments, "-f", "crc", "pipe:1"], file))


def _units(packet: bytes, types: range) -> list[bytes]:
    return [unit for unit in packet.split(_START_CODE)[1:] if unit and unit[0] >> 1 in types]
