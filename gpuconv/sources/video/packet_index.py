"""Learns the frame times, the keyframes and the frame rate from the list of packets, without decoding."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.model.selection import Selection
from gpuconv.model.timing import Timing
from gpuconv.sources.video.command import DecodeRequest, Seek
from gpuconv.sources.video.log.errors import PACKET_LIST_ERROR
from gpuconv.sources.video.log.frames import DecoderLog
from gpuconv.sources.video.packets import CORRUPT, DISCARDED, KEYFRAME, PacketEntry, list_packets
from gpuconv.system.video_file import VideoFile

# With these containers and codecs, each packet is one frame and carries that frame's time. With others, a packet may
# be a field, a hidden frame or a repeated frame.
_INDEXED_CONTAINERS = ("mov", "matroska")
_INDEXED_CODECS = ("h264", "hevc", "av1", "vp9", "prores", "dnxhd", "mjpeg", "ffv1", "png", "rawvideo")
# No frame is stored more than this many packets away from its place in the display order.
_MAX_REORDERING = 64

# This many packets are enough to average out the jitter of a screen recording or a browser recording.
_PACKETS_FOR_RATE = 300
# A higher rate is measured even if the container confirms it, because remuxing can write a wrong rate into the header.
_MAX_TRUSTED_RATE = 61
_RATE_TOLERANCE = 1.1  # Two rates count as equal if their ratio is no greater than this.
_PAUSE_FACTOR = 3  # A gap that is this many times longer than usual is a pause, and does not lower the rate.
_NO_PTS = -(2**63)
_BROADCAST_RATES = [Fraction(1000 * whole, 1001) for whole in (24, 30, 60, 120)]


@dataclass(frozen=True)
class Timeline:
    """The times of the frames of a stream, or of its first part, in display order."""

    pts: list[int]
    time_base: Fraction
    last_duration: Fraction  # This is in seconds.
    keyframes: list[int]  # These are frame indices. The list is empty if seeking is not possible.

    def __len__(self) -> int:
        return len(self.pts)

    def time(self, index: int) -> Fraction:
        """Return the seconds from frame 0 to this frame."""
        return (self.pts[index] - self.pts[0]) * self.time_base

    def timing(self, rate: Fraction, indices: Iterable[int] | None = None) -> Timing:
        """Return the timing of all frames, or only of those in `indices`. Each frame lasts until the next one."""
        starts = self.pts if indices is None else [self.pts[index] for index in indices]
        last_duration = round(self.last_duration / self.time_base)
        if starts[-1] != self.pts[-1] and len(starts) > 1:
            last_duration = starts[-1] - starts[-2]
        return Timing(rate, self.time_base, edges=list(pairwise([*starts, starts[-1] + last_duration])))

    def keyframe_for(self, index: int) -> int:
        """Return the index of the last keyframe at or before this frame, or 0 if there is none."""
        count = bisect_right(self.keyframes, index)
        return self.keyframes[count - 1] if count else 0

    def seek_to(self, index: int, container: str) -> Seek:
        """Return the seek to the keyframe from which this frame can be decoded."""
        keyframe = self.keyframe_for(index)
        # In Matroska, FFmpeg seeks a little too early. The keyframe's own time would find the previous keyframe.
        target = index if container == "matroska" else keyframe
        return Seek(keyframe, self.pts[keyframe], self.pts[target] * self.time_base, self.pts[0])


def packets_are_frames(info: ContainerInfo) -> bool:
    """Return whether each packet of this container and codec is normally one frame."""
    return info.container in _INDEXED_CONTAINERS and info.chosen.codec in _INDEXED_CODECS


def timeline_of_packets(
    file: VideoFile, request: DecodeRequest, time_base: Fraction, first_pts: int, selection: Selection
) -> Timeline | None:
    """Return the timeline up to a little past the selection, or None at any sign that packets and frames differ."""
    errors: set[str] = set()
    times: list[int] = []
    keyframe_times: list[int] = []
    last_packet, packets_past_end = (first_pts, 0), 0
    end, stop = first_pts + float(selection.end / time_base) if selection.end else math.inf, selection.stop or math.inf
    with closing(list_packets(file, request, lambda line: errors.update(PACKET_LIST_ERROR.findall(line)))) as packets:
        for pts, duration, _, flags in packets:
            if flags & KEYFRAME:
                keyframe_times.append(pts)
            if flags & CORRUPT or not keyframe_times:
                return None
            if not flags & DISCARDED:
                times.append(pts)
                last_packet = max(last_packet, (pts, duration))
                packets_past_end += pts > end or len(times) > stop
            if packets_past_end > _MAX_REORDERING:
                break
    times.sort()
    indices = {pts: index for index, pts in enumerate(times)}
    if errors or times[:1] != [first_pts] or len(indices) < len(times):
        return None
    keyframes = sorted(indices[pts] for pts in keyframe_times if pts in indices)
    return Timeline(times, time_base, last_packet[1] * time_base, keyframes)


def starts_on_a_keyframe(file: VideoFile, request: DecodeRequest) -> bool:
    """Return whether the first packet is a keyframe. A stream without packets also gives True."""
    return all(flags & KEYFRAME for *_, flags in _first_packets(file, request, 1))


def real_frame_rate(file: VideoFile, request: DecodeRequest, log: DecoderLog, reported: Fraction) -> Fraction:
    """Return the `reported` frame rate, unless it is doubtful and the first packets show a lower rate.

    The rate that FFmpeg reports is sometimes only the unit of the timestamps. The result is never above `reported`,
    because a packet may hold a single field, or a frame that is not shown.
    """
    average = log.container_info.chosen.average_rate
    if log.frame_rate and average and log.frame_rate <= min(_MAX_TRUSTED_RATE, _RATE_TOLERANCE * average):
        return reported
    packets = _first_packets(file, request, _PACKETS_FOR_RATE)
    times = sorted({pts for pts, *_ in packets})
    gaps = sorted(later - earlier for earlier, later in pairwise(times))
    gaps = gaps or [duration for _, duration, *_ in packets[:1] if duration > 0]
    if _NO_PTS in times or not gaps:
        return reported
    upper_quartile = gaps[3 * (len(gaps) - 1) // 4]
    usual_gaps = [gap for gap in gaps if gap <= _PAUSE_FACTOR * upper_quartile]
    rate = len(usual_gaps) / (sum(usual_gaps) * log.time_base)
    if rate * _RATE_TOLERANCE >= reported:
        return reported
    nearest = min([Fraction(round(rate)), *_BROADCAST_RATES], key=lambda standard: abs(standard - rate))
    return nearest if abs(nearest - rate) < rate / 100 else rate.limit_denominator(1000) or rate


def _first_packets(file: VideoFile, request: DecodeRequest, count: int) -> list[PacketEntry]:
    with closing(list_packets(file, request)) as packets:
        return list(islice(packets, count))
