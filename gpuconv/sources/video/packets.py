"""Reads a video's packets without decoding them, to learn what the decoder's log does not tell.

Taking the packets out of the container needs another run of FFmpeg. To avoid that cost, a caller that looks for a byte
pattern first searches the file itself with `UnreadBytes`, and asks for the packets only if the pattern is there.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import dropwhile
from typing import BinaryIO, NamedTuple

from gpuconv.sources.video.command import DecodeRequest, stream_arguments
from gpuconv.sources.video.log.errors import PACKET_LIST_ERROR
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile, read_at

# These are FFmpeg's packet flags. A discarded packet is decoded but not shown, for example because of an edit list.
KEYFRAME, CORRUPT, DISCARDED = 1, 2, 4
# This is a line of FFmpeg's `framecrc` format: stream, DTS, PTS, duration, size, checksum and flags.
_FRAMECRC = re.compile(r"^0, +-?\d+, +(-?\d{1,19}), +(-?\d{1,19}), +(\d{1,10}), 0x\w+(?:, F=0x(\w+))?", re.MULTILINE)
_CONFIGURATION = re.compile(r"#extradata 0[:,] +(\d{1,10}),")
_BLOCK_BYTES = 2**20
_OVERLAP_BYTES = 512

PacketEntry = tuple[int, int, int, int]  # The parts are the PTS, the duration, the size in bytes and the flags.


class Packet(NamedTuple):
    """The coded bytes of one frame."""

    pts: int
    flags: int
    data: bytes


class StoredPacket(NamedTuple):
    """A packet whose bytes are read only on demand."""

    pts: int
    duration: int
    size: int
    flags: int
    read: Callable[[int, int], bytes]  # It takes a position in the packet, and a number of bytes.


class UnreadBytes:
    """Reads a part of a file once from start to end, and never goes further than the decoder has read."""

    def __init__(self, file: BinaryIO, part: range) -> None:
        self._file, self._stop = file, part.stop
        self.start = self.position = part.start

    def up_to(self, position: int) -> Iterator[bytes]:
        """Yield the new bytes before `position`. The blocks overlap, so a short pattern is never split between two."""
        while (count := min(_BLOCK_BYTES, min(position, self._stop) - self.position)) > 0:
            block = read_at(self._file, self.position, min(count + _OVERLAP_BYTES, self._stop - self.position))
            self.position += count
            yield block


def list_packets(
    file: VideoFile, request: DecodeRequest, on_line: Callable[[str], None] = lambda _: None
) -> Generator[PacketEntry, None, None]:
    """Yield an entry for every packet, in the stored order. FFmpeg's warnings and errors go to `on_line`."""
    copying = ("-c", "copy", "-copyinkf", "-copytb", "1", "-flush_packets", "0", "-f", "framecrc", "pipe:1")
    rest = b""
    with closing(output_of([*stream_arguments(request, "warning"), *copying], file, on_line)) as pieces:
        for piece in pieces:
            lines, _, rest = (rest + piece).rpartition(b"\n")
            yield from _parse_entries(lines.decode(errors="replace"))


def read_packets(file: VideoFile, request: DecodeRequest, codec: str) -> Generator[Packet, None, None]:
    """Yield the packets in the stored order, from the first keyframe or the seek. H.264 and HEVC get start codes."""
    framing, seek = f"{codec}_mp4toannexb" if codec in ("h264", "hevc") else "null", request.seek
    with closing(_copy_packets(file, request, framing, "quiet")) as packets:
        for (pts, _, _, flags), data in dropwhile(lambda packet: seek and packet[0][0] != seek.pts, packets):
            yield Packet(pts, flags, data)


class PacketCopy:
    """A run of FFmpeg that gives every packet as it is stored. The attributes describe the packets so far."""

    def __init__(self, file: VideoFile, request: DecodeRequest, *, with_bytes: bool, with_configuration: bool) -> None:
        self.configuration = b""  # This is the record that the container has for the decoder, such as `avcC`.
        self.has_errors = self.has_side_data = False
        self._file, self._request = file, request
        self._with_bytes, self._with_configuration = with_bytes, with_configuration
        self._configuration_bytes = 0

    def packets(self) -> Generator[StoredPacket, None, None]:
        if not self._with_bytes:
            with closing(list_packets(self._file, self._request, self._on_line)) as entries:
                yield from (StoredPacket(*entry, partial(_part_of, b"")) for entry in entries)
            return
        framing = "dump_extra" if self._with_configuration else "null"  # It puts the record before each keyframe.
        with closing(_copy_packets(self._file, self._request, framing, "warning", self._on_line)) as packets:
            for (pts, duration, _, flags), data in packets:
                if self._with_configuration and flags & KEYFRAME:
                    self.configuration = self.configuration or data[: self._configuration_bytes]
                    data = data.removeprefix(self.configuration)
                yield StoredPacket(pts, duration, len(data), flags, partial(_part_of, data))

    def _on_line(self, line: str) -> None:
        if line.startswith("0,"):
            self.has_side_data |= ", S=" in line
        elif match := _CONFIGURATION.match(line):
            self._configuration_bytes = int(match[1])
        else:
            self.has_errors |= bool(PACKET_LIST_ERROR.search(line))


def _part_of(data: bytes, position: int, count: int) -> bytes:
    return data[position : position + count]


def _copy_packets(
    file: VideoFile, request: DecodeRequest, framing: str, log_level: str, on_line: Callable[[str], None] | None = None
) -> Generator[tuple[PacketEntry, bytes], None, None]:
    """Yield each packet after the bitstream filter `framing`. With `on_line`, those before the first keyframe too."""
    entries: deque[PacketEntry] = deque()
    received = bytearray()

    def read_line(line: str) -> None:
        entries.extend(_parse_entries(line))
        if on_line:
            on_line(line)

    def whole_packets() -> Iterator[tuple[PacketEntry, bytes]]:
        while entries and (size := entries[0][2]) <= len(received):
            yield entries.popleft(), bytes(received[:size])
            del received[:size]

    copying = ("-c", "copy", *(("-copyinkf",) if on_line else ()), "-copytb", "1", "-flush_packets", "1")
    # The DTS is replaced by one that always rises, because FFmpeg would otherwise repair both the DTS and the PTS.
    filters = ("-bsf:v", f"{framing},setts=pts=PTS:dts=N-{2**40}")
    arguments = [
        *stream_arguments(request, log_level),
        *(*copying, "-bsf:v", framing, "-f", "rawvideo", "pipe:1"),
        # A second output lists the packets on standard error.
        *("-map", f"0:V:{request.stream}", *copying, *filters, "-f", "framecrc", "pipe:2"),
    ]
    with closing(output_of(arguments, file, read_line)) as pieces:
        for piece in pieces:
            received += piece
            yield from whole_packets()
    yield from whole_packets()
    if on_line and (entries or received):
        on_line("[error] The list of packets does not match their bytes.")


def _parse_entries(text: str) -> Iterator[PacketEntry]:
    """Parse lines of `framecrc`. FFmpeg leaves out the flags if the keyframe flag is the only one."""
    for pts, duration, size, flags in _FRAMECRC.findall(text):
        yield int(pts), int(duration), int(size), int(flags, 16) if flags else KEYFRAME
