"""Implements `--like`, which gives frames without timestamps the times and the other tracks of a video.

The frames are paired with the video's only if something says which of its frames they are: their count, their
manifest, the numbers in their file names, or `--start`. With `--like`, `--start`, `--end` and `--times` are times
in the video.
"""

import json
import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from gpuconv.errors import FrameCountError, InputError, UsageError
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.selection import Selection, frames_at
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options
from gpuconv.sources.base import Source
from gpuconv.sources.detect import open_source
from gpuconv.sources.raw import STANDARD_INPUT
from gpuconv.sources.stills.listing import pattern_of
from gpuconv.sources.video.packet_index import Timeline
from gpuconv.sources.video.source import VideoSource

# Times that differ by at most so many seconds are the same. Copying a video to another container rounds its times.
_TIME_TOLERANCE = 0.002


class _Numbering(NamedTuple):
    """What the files of a sequence say about the video frames that they were made from."""

    numbers: list[int]  # one for each file
    times: list[float] | None = None  # from the manifest
    video_path: str | None = None  # from the manifest; it is empty if the frames did not come from a video file


class VideoTimes(NamedTuple):
    """What --like takes from a video."""

    identity: os.stat_result
    timing: Timing
    timeline: Timeline | None  # None if the video has only a frame rate
    tracks: OtherTracks | None  # The caller must close their file.


def read_like_video(name: str, source: Source) -> VideoTimes:
    """Read the times and the other tracks of the video `name`, for the frames of `source`."""
    options = Options(keep_going=source.options.keep_going, threads=source.options.threads)
    with closing(open_source(name, options, source.warn)) as video:
        video.start()
        if not video.timed:
            raise UsageError(f"--like takes a video, but {name} has no times. Give the rate with --in-fps.")
        timeline = None
        if isinstance(video, VideoSource):
            timeline = video.timeline()
        elif edges := video.timing.edges:  # It is an animated image.
            last_duration = video.timing.duration(len(edges) - 1)
            timeline = Timeline([start for start, _ in edges], video.timing.time_base, last_duration, [])
        tracks = video.other_tracks()
        return VideoTimes(
            video.identity, video.timing, timeline, tracks and replace(tracks, file=tracks.file.duplicate())
        )


class LikeVideo:
    """The video of --like, with its frames paired to those of a source.

    The constructor raises FrameCountError if they cannot be paired. The frames of a pipe can be counted only at its
    end, so such a source calls `check_count` itself.
    """

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._source = name, source
        self._start, self._end = source.options.start, source.options.end  # as given, so times in the video
        self.options = source.options  # `_pair` makes its --start and --end count from the source's first frame
        self.count_error: FrameCountError | None = None  # set once it is known that the frames do not match
        self._is_matched = True  # whether it is known which of the video's frames the source has
        self.identity, self.timing, timeline, self._tracks = read_like_video(name, source)
        if timeline:  # A y4m file has only a frame rate, which suits any number of frames, so it needs no pairing.
            self._timeline = timeline
            try:
                self._pair()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Close the video's file. Its other tracks cannot be read afterwards."""
        if self._tracks:
            self._tracks.file.close()

    def other_tracks(self) -> OtherTracks | None:
        """Return the video's audio and other tracks, aligned with the source's frames that have been read so far."""
        if not self._tracks:
            return None
        total = self._source.total
        outlasts = total is None or self._indices[min(total, len(self._indices)) - 1] < len(self._timeline) - 1
        origin = self._tracks.origin + self._timeline.time(self._indices[0])
        is_matched = self._is_matched and not self.count_error
        return replace(self._tracks, origin=origin, outlasts=outlasts, is_matched=is_matched)

    def check_count(self, count: int | None) -> None:
        """Raise FrameCountError unless it is known where `count` consecutive frames lie in the video.

        A `count` of None means more frames than the video has times for.
        """
        first, frames = self._span.start, len(self._timeline)
        amount = "more frames" if count is None else counted(count, "frame")
        if count is None or first + count > frames:
            problem = f"only {frames - first:,}{' from --start on' if first else ''}"
            remedy = "Give the rate with --in-fps instead."
            if first:
                remedy = "With --like, --start says where the frames begin. To take a part of them, use --frames."
        elif first + count == frames or (first + count == self._span.stop if self._end else self._start is not None):
            self._is_matched = True
            return
        elif self._start is None:
            problem = f"{frames:,}, so it is not known which of the video's frames they are"
            remedy = "Say where they begin with --start, such as --start 0. Or give the rate with --in-fps instead."
        else:
            problem = f"{len(self._span):,} from --start to --end"
            remedy = "Check --start and --end. If the frames are consecutive, leave out --end."
        message = f"{self._source.name} has {amount}, and {self._name} has {problem}. {remedy}"
        self.count_error = FrameCountError(message)
        raise self.count_error

    def _pair(self) -> None:
        """Find the video's frame for each frame of the source, and set `timing` and `options` to match."""
        timeline = self._timeline
        selection = Selection(begin=self._start or Fraction(0), end=self._end)
        # These are the indices of the video's frames from --start to --end.
        span = selection.resolved(len(timeline), timeline.time, timeline.time_base)
        self._span = range(span.start, span.stop or 0)
        if not self._span:
            raise UsageError(f"{self._name} has no frame between --start and --end. Check the times.")
        self._indices = indices = self._choose_indices()

        density = Fraction(len(indices) - 1, indices[-1] - indices[0]) if len(indices) > 1 else 1
        self.timing = timeline.timing(self.timing.rate * density, indices)
        offset = timeline.time(indices[0])
        if self._span.stop <= indices[0]:
            raise UsageError(f"{self._source.name} begins at {float(offset):g} s of {self._name}, after --end.")
        start = self._start and max(self._start - offset, Fraction(0))
        times = self.options.times
        if times and frames_at(times[:1], len(timeline), timeline.time, timeline.time_base)[0] < indices[0]:
            raise InputError(
                f"{self._source.name} has no frame at {float(times[0]):g} s, because it begins at {float(offset):g} s "
                f"of {self._name}. Choose a later time."
            )
        times = times and tuple(max(time - offset, Fraction(0)) for time in times)
        self.options = replace(self.options, start=start, end=self._end and self._end - offset, times=times)

    def _choose_indices(self) -> Sequence[int]:
        """Return the index in the video of each frame of the source. For a pipe, return all that it could hold."""
        total, first, frames = self._source.total, self._span.start, len(self._timeline)
        if total is None:
            self._is_matched = self._start is not None
            return range(first, frames)
        if total == frames:
            return range(frames)
        if (numbering := _read_numbering(self._source)) and (indices := self._indices_from(numbering)):
            return indices
        self.check_count(total)
        return range(first, first + total)

    def _indices_from(self, numbering: _Numbering) -> list[int] | None:
        """Return the indices that the files' numbers give, or None if the numbers do not place the frames."""
        numbers, start, first, frames = numbering.numbers, self._start, self._span.start, len(self._timeline)
        gaps = [later - earlier for earlier, later in pairwise(numbers)]
        smallest_gap = min(gaps, default=1)
        if smallest_gap < 1 or numbers[-1] - numbers[0] >= frames:
            return None
        is_from_video = self._is_from_this_video(numbering) if numbers[-1] < frames else False
        if is_from_video:
            return numbers
        # Programs number their files from 0 or 1 wherever in the video they start. So such numbers are taken for the
        # video's indices only if they reach its end.
        if numbers[0] == 1 and numbers[-1] == frames:
            return [number - 1 for number in numbers]
        if numbers[0] == 0 and numbers[-1] < frames <= numbers[-1] + (smallest_gap + 1 if smallest_gap > 1 else 1):
            return numbers
        if numbers[0] > 1 and is_from_video is None:
            if start is None or first == numbers[0]:
                return numbers
            raise UsageError(
                f"The numbers of {self._source.name} say that it begins at {float(self._timeline.time(numbers[0])):g} "
                f"s of {self._name}, and --start says {float(start):g} s. Leave out --start, and select with --frames. "
                "If the numbers are not frame numbers of that video, number the files from 0."
            )
        if start is None or max(gaps, default=1) == 1:
            return None
        if first + numbers[-1] - numbers[0] >= frames:
            raise FrameCountError(
                f"From --start, the numbers of {self._source.name} run past the end of {self._name}. Check the time."
            )
        return [first + number - numbers[0] for number in numbers]

    def _is_from_this_video(self, numbering: _Numbering) -> bool | None:
        """Return whether the manifest's indices count this video's frames, or None if that cannot be known."""
        path = numbering.video_path
        if path is None or numbering.times is None:
            return None
        times = (float(self._timeline.time(number)) for number in numbering.numbers)
        if not path or any(abs(a - b) > _TIME_TOLERANCE for a, b in zip(times, numbering.times, strict=True)):
            return False
        if os.path.exists(path):
            return os.path.getsize(path) == self.identity.st_size  # It is the same file, or a copy.
        return True if os.path.basename(path) == os.path.basename(self._name) else None


def _read_numbering(source: Source) -> _Numbering | None:
    """Return the indices in a sequence's manifest, or else the last number in each file name."""
    if not (paths := source.frame_files):
        return None
    pattern = pattern_of(source.name)
    with suppress(OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        manifest = json.loads(paths[0].with_name(f"{pattern.prefix if pattern else ''}manifest.json").read_bytes())
        frames_by_file = {frame["file"]: frame for frame in manifest["frames"]}
        frames, origin = [frames_by_file[path.name] for path in paths], manifest["source"]
        is_video_file = origin["kind"] == "video" and origin["path"] != STANDARD_INPUT
        numbers, times = [abs(int(frame["index"])) for frame in frames], [float(frame["time"]) for frame in frames]
        return _Numbering(numbers, times, os.fspath(origin["path"]) if is_video_file else "")
    digit_runs = [[pattern.digits_in(path.name)] if pattern else re.findall("[0-9]+", path.stem) for path in paths]
    return _Numbering([int(runs[-1]) for runs in digit_runs]) if all(digit_runs) else None
