"""What a short run of FFmpeg tells, with little or no decoding: times, keyframes and the display matrix."""

import math
import re
import struct
from bisect import bisect_right
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.model.geometry import Orientation
from gpuconv.model.selection import Selection
from gpuconv.model.timing import Timing
from gpuconv.sources.video.command import Request, Seek, stream_arguments
from gpuconv.system.ffmpeg import output_of
from gpuconv.system.video_file import VideoFile

# In these, a packet is a frame and bears its time. Elsewhere it may be a field, hidden, or a repeat.
_REGULAR_CONTAINERS = ("mov", "matroska")
_REGULAR_CODECS = ("h264", "hevc", "av1", "vp9", "prores", "dnxhd", "mjpeg", "ffv1", "png", "rawvideo")
_PACKET = re.compile(rb"^0, +-?\d+, +(-?\d{1,19}), +(-?\d{1,19}), +\d+, 0x\w+(?:, F=0x(\w+))?", re.MULTILINE)
_COMPLAINT = re.compile(r"\[error\]|\[fatal\]|corrupt")
_KEY, _CORRUPT, _DISCARD = 1, 2, 4
# No frame is stored further than this from its place in the display order.
_REORDERING = 64


@dataclass(frozen=True)
class Timeline:
    """The frames of a stream, or of its first part, in display order."""

    pts: list[int]
    time_base: Fraction
    last_duration: Fraction
    keyframes: list[int]  # indices; empty if the stream cannot be joined

    def __len__(self) -> int:
        return len(self.pts)

    def time(self, index: int) -> Fraction:
        return (self.pts[index] - self.pts[0]) * self.time_base

    def timing(self, rate: Fraction, indices: Iterable[int] | None = None) -> Timing:
        """Of all its frames, or of some, each of which lasts until the next."""
        starts = self.pts if indices is None else [self.pts[index] for index in indices]
        last = round(self.last_duration / self.time_base)
        if starts[-1] != self.pts[-1] and len(starts) > 1:
            last = starts[-1] - starts[-2]
        return Timing(rate, self.time_base, edges=list(pairwise([*starts, starts[-1] + last])))

    def keyframe_for(self, index: int) -> int:
        found = bisect_right(self.keyframes, index)
        return self.keyframes[found - 1] if found else 0

    def seek_to(self, index: int, container: str) -> Seek:
        """In Matroska, FFmpeg aims a little early, so the keyframe's own time would find the one before."""
        key = self.keyframe_for(index)
        return Seek(
            key, self.pts[key], self.pts[index if container == "matroska" else key] * self.time_base, self.pts[0]
        )


def is_regular(contents: ContainerInfo) -> bool:
    return contents.container in _REGULAR_CONTAINERS and contents.chosen.codec in _REGULAR_CODECS


def timeline_of_packets(
    file: VideoFile, request: Request, time_base: Fraction, first_pts: int, selection: Selection
) -> Timeline | None:
    """A little further than the selection reaches. None if anything suggests that the packets are not the frames."""
    complaints: set[str] = set()
    times: list[int] = []
    keys: list[int] = []
    last, beyond = (first_pts, 0), 0
    end, stop = first_pts + float(selection.end / time_base) if selection.end else math.inf, selection.stop or math.inf
    with closing(_packets(file, request, complaints)) as packets:
        for pts, duration, flags in packets:
            if flags & _KEY:
                keys.append(pts)
            if flags & _CORRUPT or not keys:
                return None
            if not flags & _DISCARD:  # as is what an edit list hides
                times.append(pts)
                last = max(last, (pts, duration))
                beyond += pts > end or len(times) > stop
            if beyond > _REORDERING:
                break
    times.sort()
    indices = {pts: index for index, pts in enumerate(times)}
    if complaints or times[:1] != [first_pts] or len(indices) < len(times):
        return None
    return Timeline(times, time_base, last[1] * time_base, sorted(indices[pts] for pts in keys if pts in indices))


def starts_on_a_keyframe(file: VideoFile, request: Request) -> bool:
    with closing(_packets(file, request, set())) as packets:
        return all(flags & _KEY for _, _, flags in islice(packets, 1))


def first_packets(file: VideoFile, request: Request, count: int) -> list[tuple[int, int]]:
    """The pts and the duration of each, in the stored order."""
    with closing(_packets(file, request, set())) as packets:
        return [(pts, duration) for pts, duration, _ in islice(packets, count)]


def _packets(file: VideoFile, request: Request, complaints: set[str]) -> Generator[tuple[int, int, int], None, None]:
    """The pts, duration and flags of each, in the stored order."""

    def on_line(line: str) -> None:
        complaints.update(_COMPLAINT.findall(line))

    copying = ("-c", "copy", "-copyinkf", "-copytb", "1", "-flush_packets", "0", "-f", "framecrc", "pipe:1")
    rest = b""
    with closing(output_of([*stream_arguments(request, "warning"), *copying], file, on_line)) as pieces:
        for piece in pieces:
            lines, _, rest = (rest + piece).rpartition(b"\n")
            for pts, duration, flags in _PACKET.findall(lines):
                yield int(pts), int(duration), int(flags, 16) if flags else _KEY


def display_matrix(file: VideoFile, request: Request) -> tuple[int, int, int, int] | None:
    """Its linear part. The log gives only an angle, so FFmpeg writes one tiny frame to a QuickTime file."""
    tiny = ("-vf", "scale=16:16,format=rgb24", "-c:v", "png", "-frames:v", "1")
    movie = ("-movflags", "frag_keyframe+empty_moov", "-f", "mov", "pipe:1")
    hasty = ("-threads", "1", "-skip_loop_filter", "all")
    arguments = [*hasty, *stream_arguments(request, "fatal"), *tiny, *movie]
    header = b"".join(output_of(arguments, file)).partition(b"tkhd")[2]
    start = 52 if header[:1] == b"\1" else 40
    return struct.unpack_from(">2i4x2i", header, start) if len(header) >= start + 20 else None


def orientation_of_matrix(matrix: tuple[int, int, int, int]) -> tuple[Orientation, float]:
    """The nearest of the eight, and how many degrees off it is. A stored (x, y) is shown at (ax + cy, bx + dy)."""
    a, b, c, d = matrix
    transposed = abs(b) + abs(c) > abs(a) + abs(d)
    across, down, stray = (c, b, d) if transposed else (a, d, b)
    return Orientation(transposed, (across < 0, down < 0)), math.degrees(math.atan2(abs(stray), abs(across)))
