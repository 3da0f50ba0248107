"""Tells whether the pictures of an HEVC stream are whole, which FFmpeg's decoder does not check."""

from contextlib import closing

from gpuconv.sources.video.command import Request, stream_arguments
from gpuconv.sources.video.packets import coded_packets
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

_START_CODE = b"\0\0\1"
_SLICES, _PARAMETER_SETS = range(32), range(32, 35)  # types of unit
_FILLING = bytes(range(77, 205))  # any bytes that hold no start code


class Pictures:
    """Is given a stream's packets in turn, and examines the latest."""

    def __init__(self) -> None:
        self._parameter_sets: dict[bytes, None] = {}  # in the order in which each was last sent
        self._packet = b""
        self._is_padded = False

    def add(self, packet: bytes) -> None:
        self._packet = packet
        for unit in _units(packet, _PARAMETER_SETS):
            self._parameter_sets[unit] = self._parameter_sets.pop(unit, None)

    def is_spoiled_by(self, zeros: bytes) -> bool:
        """The standard allows no three zero bytes in a row inside a unit, but an encoder may pad with them after it."""
        slices = _units(self._packet, _SLICES)
        if any(zeros in unit.rstrip(b"\0") for unit in slices):
            return True
        if self._is_padded or not (slices and slices[-1].endswith(zeros)):
            return False
        self._is_padded = not self.is_cut()
        return not self._is_padded

    def is_cut(self) -> bool:
        """The decoder reads on past the end of a cut slice, so that bytes which are added there change the pixels.

        Reading a slice needs its parameter sets, but not the pictures that it refers to.
        """
        stream = b"".join(_START_CODE + unit for unit in self._parameter_sets) + self._packet
        return _checksum(stream) != _checksum(stream.rstrip(b"\0") + _FILLING)


def ends_inside_a_picture(file: VideoFile, request: Request) -> bool:
    pictures = Pictures()
    with closing(coded_packets(file, request, "hevc")) as packets:
        for packet in packets:
            pictures.add(packet.data)
    return pictures.is_cut()


def _checksum(stream: bytes) -> bytes:
    arguments = ["-threads", "1", "-flags2", "showall", *stream_arguments(Request(demuxer="hevc"), "quiet")]
    with closing(VideoFile.holding(stream)) as file:
        return b"".join(output_of([*arguments, "-f", "crc", "pipe:1"], file))


def _units(packet: bytes, types: range) -> list[bytes]:
    return [unit for unit in packet.split(_START_CODE)[1:] if unit and unit[0] >> 1 in types]
