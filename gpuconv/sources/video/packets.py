"""A video's coded bytes, for what the decoder's log does not tell.

Taking them out of the container needs another run of FFmpeg. So callers first search the file's own bytes, as far as
the decoder has read them, and ask for the packets only if that finds something.
"""

import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import BinaryIO, NamedTuple

from gpuconv.filetypes.demuxers import seek_arguments
from gpuconv.sources.video.command import Request, stream_arguments
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

_LISTED = re.compile(r"0, +-?\d+, +(-?\d{1,19}), +-?\d+, +(\d{1,10}), 0x\w+(?:, F=0x(\w+))?")
_KEY, _DISCARD = 1, 4
_BLOCK_BYTES = 2**20
_OVERLAP = 512


class Packet(NamedTuple):
    pts: int
    is_key: bool
    is_shown: bool  # an edit list may hide it
    data: bytes


class UnreadBytes:
    """Hands out a part of a file once, in step with a reader that is further on."""

    def __init__(self, file: BinaryIO, part: range) -> None:
        self._file, self._stop = file, part.stop
        self.start = self.position = part.start

    def up_to(self, position: int) -> Iterator[bytes]:
        """Yield blocks that overlap, so that nothing short is missed where two of them meet."""
        while (count := min(_BLOCK_BYTES, min(position, self._stop) - self.position)) > 0:
            self._file.seek(self.position)
            block = self._file.read(min(count + _OVERLAP, self._stop - self.position))
            self.position += count
            yield block


def coded_packets(file: VideoFile, request: Request, codec: str) -> Generator[Packet, None, None]:
    """Yield them in the stored order, from the first keyframe or the seek. H.264 and HEVC are given start codes."""
    listed: deque[tuple[int, int, int]] = deque()
    received = bytearray()

    def on_line(line: str) -> None:
        if match := _LISTED.match(line):
            listed.append((int(match[1]), int(match[2]), int(match[3], 16) if match[3] else _KEY))

    def whole_packets() -> Iterator[Packet]:
        while listed and listed[0][1] <= len(received):
            pts, size, flags = listed.popleft()
            yield Packet(pts, bool(flags & _KEY), not flags & _DISCARD, bytes(received[:size]))
            del received[:size]

    framing = f"{codec}_mp4toannexb" if codec in ("h264", "hevc") else "null"
    copying = ("-c", "copy", "-copytb", "1", "-flush_packets", "1")
    arguments = [
        *(seek_arguments(request.seek.seconds) if request.seek else ()),
        *stream_arguments(request, "quiet"),
        *(*copying, "-bsf:v", framing, "-f", "rawvideo", "pipe:1"),
        # The list goes where the log would. Its decoding times are made to rise, or FFmpeg would mend both times.
        *("-map", f"0:V:{request.stream}", *copying, "-bsf:v", f"{framing},setts=pts=PTS:dts=N-{2**40}"),
        *("-f", "framecrc", "pipe:2"),
    ]
    with closing(output_of(arguments, file, on_line)) as pieces:
        for piece in pieces:
            received += piece
            yield from whole_packets()
    yield from whole_packets()
