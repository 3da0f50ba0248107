"""Reads a video's packets without decoding them, to learn what the decoder's log does not tell.

Taking the packets out of the container needs another run of FFmpeg. To avoid that cost, a caller that looks for a byte
pattern first searches the file itself with `UnreadBytes`, and asks for the packets only if the pattern is there.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import BinaryIO, NamedTuple

from gpuconv.sources.video.command import DecodeRequest, stream_arguments
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile, read_at

# These are FFmpeg's packet flags. A discarded packet is decoded but not shown, for example because of an edit list.
KEYFRAME, CORRUPT, DISCARDED = 1, 2, 4
# This is a line of FFmpeg's `framecrc` format: stream, DTS, PTS, duration, size, checksum and flags.
_FRAMECRC = re.compile(r"^0, +-?\d+, +(-?\d{1,19}), +(-?\d{1,19}), +(\d{1,10}), 0x\w+(?:, F=0x(\w+))?", re.MULTILINE)
_BLOCK_BYTES = 2**20
_OVERLAP_BYTES = 512

PacketEntry = tuple[int, int, int, int]  # The parts are the PTS, the duration, the size in bytes and the flags.


class Packet(NamedTuple):
    """The coded bytes of one frame."""

    pts: int
    flags: int
    data: bytes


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
    entries: deque[PacketEntry] = deque()
    received = bytearray()

    def whole_packets() -> Iterator[Packet]:
        while entries and entries[0][2] <= len(received):
            pts, _, size, flags = entries.popleft()
            yield Packet(pts, flags, bytes(received[:size]))
            del received[:size]

    framing = f"{codec}_mp4toannexb" if codec in ("h264", "hevc") else "null"
    copying = ("-c", "copy", "-copytb", "1", "-flush_packets", "1")
    arguments = [
        *stream_arguments(request, "quiet"),
        *(*copying, "-bsf:v", framing, "-f", "rawvideo", "pipe:1"),
        # A second output lists the packets on standard error. Its DTS is replaced by one that always rises, because
        # FFmpeg would otherwise repair both the DTS and the PTS.
        *("-map", f"0:V:{request.stream}", *copying, "-bsf:v", f"{framing},setts=pts=PTS:dts=N-{2**40}"),
        *("-f", "framecrc", "pipe:2"),
    ]
    with closing(output_of(arguments, file, lambda line: entries.extend(_parse_entries(line)))) as pieces:
        for piece in pieces:
            received += piece
            yield from whole_packets()
    yield from whole_packets()


def _parse_entries(text: str) -> Iterator[PacketEntry]:
    """Parse lines of `framecrc`. FFmpeg leaves out the flags if the keyframe flag is the only one."""
    for pts, duration, size, flags in _FRAMECRC.findall(text):
        yield int(pts), int(duration), int(size), int(flags, 16) if flags else KEYFRAME
