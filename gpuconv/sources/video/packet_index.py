"""The times of a video's frames, and what its first packets say about its frame rate and its start."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise

from gpuconv.model.timing import Timing
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.log.frames import DecoderLog
from gpuconv.sources.video.packets import KEYFRAME, PacketEntry, list_packets
from gpuconv.system.video_file import VideoFile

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

    pts: Sequence[int]
    time_base: Fraction
    last_duration: Fraction  # This is in seconds.
    keyframes: list[int]  # These are frame indices.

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
