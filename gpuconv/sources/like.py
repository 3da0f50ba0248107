"""`--like`: a video's times and other tracks, for frames that have none.

Frames are paired with the video's only where something says which ones they are: their count, their manifest, the
numbers in their names, or `--start`. With `--like`, `--start` and `--end` are times in the video.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from gpuconv.errors import FrameCountError, UsageError
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.selection import Selection
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_source
from gpuconv.sources.numbering import Numbering
from gpuconv.sources.video.packet_index import Timeline
from gpuconv.sources.video.source import VideoSource

_SAME_TIME = 0.002  # seconds; a copy of a video in another container has its times rounded


class Like:
    """Pairs a source's frames with the video's, or raises FrameCountError. A pipe is checked by `check_count`."""

    def __init__(self, source: Source, name: str, numbering: Numbering | None) -> None:
        self._source, self._name, self._given = source, name, source.options
        self.options = source.options  # with --start and --end counted from the source's first frame
        self.failure: FrameCountError | None = None  # once the frames have turned out not to match
        self._tracks: OtherTracks | None = None
        self._is_matched = True
        options = Options(keep_going=source.options.keep_going, threads=source.options.threads)
        with closing(open_source(name, options, source.warn)) as video:
            video.start()
            if not video.timed:
                raise UsageError(f"--like takes a video, and {name} has no times. Give the rate with --in-fps.")
            if isinstance(video, VideoSource):
                self._timeline = video.timeline()
            elif edges := video.timing.edges:  # an animation
                last = video.timing.duration(len(edges) - 1)
                self._timeline = Timeline([start for start, _ in edges], video.timing.time_base, last, [])
            self.identity, self.timing = video.identity, video.timing
            if isinstance(video, VideoSource) or video.timing.edges:  # y4m has only a rate, which suits any frames
                self._pair(numbering)
                if tracks := video.other_tracks():
                    self._tracks = replace(tracks, file=tracks.file.duplicate())

    def close(self) -> None:
        if self._tracks:
            self._tracks.file.close()

    def other_tracks(self) -> OtherTracks | None:
        """As far as the frames have been read."""
        if not self._tracks:
            return None
        total = self._source.total
        outlasts = total is None or self._indices[min(total, len(self._indices)) - 1] < len(self._timeline) - 1
        origin = self._tracks.origin + self._timeline.time(self._indices[0])
        return replace(self._tracks, origin=origin, outlasts=outlasts, is_matched=self._is_matched and not self.failure)

    def check_count(self, count: int | None) -> None:
        """Check the number of consecutive frames. None stands for more than the clock has times for."""
        first, stop, frames = self._span.start, self._span.stop, len(self._timeline)
        start, end = self._given.start, self._given.end
        name, video = self._source.name, self._name
        if count is None or first + count > frames:
            problem = f"{name} has {'more frames' if count is None else counted(count, 'frame')}, and {video}"
            problem += f" has only {frames - first:,}{' from --start on' if first else ''}."
            remedy = "Give the rate with --in-fps instead."
            if first:
                remedy = "Here --start says where the frames begin. To take a part of them, use --frames."
        elif first + count == frames or (first + count == stop if end else start is not None):
            self._is_matched = True
            return
        elif start is None:
            problem = (
                f"{name} has {counted(count, 'frame')}, and {video} has {frames:,}, so it is not known which they are."
            )
            remedy = "Say where they begin with --start, such as --start 0. Or give the rate with --in-fps instead."
        else:
            problem = (
                f"{name} has {counted(count, 'frame')}, and {video} has {len(self._span):,} from --start to --end."
            )
            remedy = "Check --start and --end. If the frames are consecutive, leave out --end."
        self.failure = FrameCountError(f"{problem} {remedy}")
        raise self.failure

    def _pair(self, numbering: Numbering | None) -> None:
        timeline, given = self._timeline, self._given
        span = Selection(begin=given.start or Fraction(0), end=given.end)
        self._span = span.resolved(len(timeline), timeline.time, timeline.time_base).candidates
        if not self._span:
            raise UsageError(f"{self._name} has no frame between --start and --end. Check the times.")
        self._indices = indices = self._choose_indices(numbering)

        share = Fraction(len(indices) - 1, indices[-1] - indices[0]) if len(indices) > 1 else 1
        self.timing = timeline.timing(self.timing.rate * share, indices)
        offset = timeline.time(indices[0])
        if self._span.stop <= indices[0]:
            raise UsageError(f"{self._source.name} begins at {float(offset):g} s of {self._name}, after --end.")
        start = given.start and max(given.start - offset, Fraction(0))
        self.options = replace(given, start=start, end=given.end and given.end - offset)

    def _choose_indices(self, numbering: Numbering | None) -> Sequence[int]:
        """Which frame of the video each frame is. For a pipe, these are all that it could hold."""
        total, first, frames = self._source.total, self._span.start, len(self._timeline)
        if total is None:
            self._is_matched = self._given.start is not None
            return range(first, frames)
        if total == frames:
            return range(frames)
        if numbering and len(numbering.numbers) == total and (indices := self._numbered(numbering)):
            return indices
        self.check_count(total)
        return range(first, first + total)

    def _numbered(self, numbering: Numbering) -> list[int] | None:
        """Return None if the numbers say no more than that the frames are consecutive."""
        numbers, start, first, frames = numbering.numbers, self._given.start, self._span.start, len(self._timeline)
        gaps = [later - earlier for earlier, later in pairwise(numbers)]
        step = min(gaps, default=1)
        if step < 1 or numbers[-1] - numbers[0] >= frames:
            return None
        is_ours = self._is_from_the_video(numbering) if numbers[-1] < frames else False
        if is_ours:
            return numbers
        # Programs count from 0 or 1 wherever they start, so such numbers are the video's only if they cover all of it.
        if numbers[0] == 1 and numbers[-1] == frames:
            return [number - 1 for number in numbers]
        if numbers[0] == 0 and numbers[-1] < frames <= numbers[-1] + (step + 1 if step > 1 else 1):
            return numbers
        if numbers[0] > 1 and is_ours is None:
            if start is None or first == numbers[0]:
                return numbers
            raise UsageError(
                f"The numbers of {self._source.name} say that it begins at {float(self._timeline.time(numbers[0])):g} "
                f"s of {self._name}, and --start says {float(start):g} s. Leave out --start, and select with --frames. "
                "If the numbers are not the video's, number the files from 0."
            )
        if start is None or max(gaps, default=1) == 1:
            return None
        if first + numbers[-1] - numbers[0] >= frames:
            raise FrameCountError(
                f"From --start, the numbers of {self._source.name} run past the end of {self._name}. Check the time."
            )
        return [first + number - numbers[0] for number in numbers]

    def _is_from_the_video(self, numbering: Numbering) -> bool | None:
        """Whether the manifest's indices count this video's frames. None if there is no telling."""
        if numbering.source is None or numbering.times is None:
            return None
        times = (float(self._timeline.time(number)) for number in numbering.numbers)
        if not numbering.source or any(abs(a - b) > _SAME_TIME for a, b in zip(times, numbering.times, strict=True)):
            return False
        if os.path.exists(numbering.source):
            return os.path.getsize(numbering.source) == self.identity.st_size  # the same file, or a copy
        return os.path.basename(numbering.source) == os.path.basename(self._name) or None
