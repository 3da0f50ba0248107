"""The source behind `gpuconv.Writer`. The program pushes frames into it, while a job reads them on other threads."""

import math
import os
import threading
from bisect import bisect_left
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.errors import Error, UsageError
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.model.selection import MIN_SLACK, FrameSelector
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options
from gpuconv.sources.arrays import pack_array
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.like import VideoTimes, read_like_video

NAME = "<frames>"
# Given times are rounded to about this many seconds. All common frame rates, and milliseconds, are whole multiples.
TIME_BASE = Fraction(1, 120_000)


class DiscardedError(Error):
    """Ends the job, because its output is not wanted any more."""


class PushedFrame(NamedTuple):
    """One frame from the program. The array belongs to the program again as soon as `Handover.give` returns."""

    array: NDArray[Any]
    time: Fraction | None


class Handover:
    """Passes one frame at a time from the program's thread to the job's. There is no queue, so memory stays flat."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._frame: PushedFrame | None = None
        self._has_ended = self._is_broken = False

    def give(self, frame: PushedFrame) -> bool:
        """Wait until the job has copied or skipped the frame. Return False if the job has stopped instead."""
        with self._changed:
            self._frame = frame
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._frame is None or self._is_broken)
            was_taken, self._frame = self._frame is None, None
            return was_taken

    def peek(self) -> PushedFrame | None:
        """Wait for a frame, and leave the program waiting. Return None after the last frame."""
        with self._changed:
            self._changed.wait_for(lambda: self._frame is not None or self._has_ended or self._is_broken)
            if self._is_broken:
                raise DiscardedError("The writer has stopped.")
            return self._frame

    def release(self) -> None:
        """Let the program go on."""
        with self._changed:
            self._frame = None
            self._changed.notify_all()

    def end(self) -> None:
        """Say that there are no more frames."""
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def stop(self) -> None:
        """End every wait on either side, now and later."""
        with self._changed:
            self._is_broken = True
            self._changed.notify_all()


class PushedSource(Source):
    """Frames without times. They get them from --in-fps or --like, as the raw frames of a pipe do."""

    kind = "array"
    live = True

    def __init__(self, handover: Handover, frame_format: FrameFormat, options: Options, warn: Warn) -> None:
        super().__init__(NAME, os.stat(os.devnull), options, warn)
        self.identities = []
        self._handover, self._frame_format = handover, frame_format
        self._selector: FrameSelector | None = None
        self._index, self._delivered_any = -1, False

    def next_frame_info(self) -> FrameInfo | None:
        if not self._selector:
            self._selector = self.selector()
        while not self._selector.finished and (frame := self._handover.peek()):
            self._index += 1
            info = self._describe(frame)
            if self._selector.take(info.index, info.time):
                self._delivered_any = True
                return info
            self._handover.release()
        self.skip_rest()
        if not self._delivered_any:
            raise UsageError("None of the written frames is selected. Check frames, start and end.")
        return None

    def skip_rest(self) -> None:
        """Take all the remaining frames. The output must not be finished while the program may still fail."""
        while self._handover.peek():
            self._index += 1
            self._handover.release()
        self.total = self._index + 1
        self.require_frames(self.total)
        if self.like and self.timing.edges:
            self.like.check_count(self.total)

    def read_into(self, buffer: memoryview) -> bool:
        frame = self._handover.peek()
        assert frame
        if frame.array.ndim > 1:
            pack_array(frame.array, self._frame_format.format, buffer)
        else:
            np.frombuffer(buffer, frame.array.dtype, frame.array.size)[:] = frame.array
        self._handover.release()
        return True

    def interrupt(self) -> None:
        self._handover.stop()

    def close(self) -> None:
        pass

    def _describe(self, frame: PushedFrame) -> FrameInfo:
        return self.frame_info(self._index, self._frame_format, 1)


class TimedPushedSource(PushedSource):
    """Frames that come with their times. With --like, those are times in that video, counted from its first frame."""

    timed = True

    def __init__(self, handover: Handover, frame_format: FrameFormat, options: Options, warn: Warn) -> None:
        super().__init__(handover, frame_format, options.without("like"), warn)
        self.timing = Timing(self.timing.rate, TIME_BASE)
        self._like_name, self._opened = options.like, ExitStack()
        self._video: VideoTimes | None = None
        self._previous: Fraction | None = None  # the time of the latest frame
        self._end = Fraction(0)  # where the latest frame ends

    def start(self) -> None:
        if self._like_name:
            self._video = video = read_like_video(self._like_name, self)
            if video.tracks:
                self._opened.enter_context(closing(video.tracks.file))
            self.identities.append(video.identity)
            time_base = video.timing.time_base  # It is divided, so that the video's own times stay exact.
            self.timing = Timing(video.timing.rate, time_base / math.ceil(time_base / TIME_BASE))

    def read_into(self, buffer: memoryview) -> bool:
        super().read_into(buffer)
        # The encoder needs a frame rate before its first frame, and only the second frame's time shows one.
        if self._index == 0 and not self.options.in_fps and (second := self._handover.peek()):
            assert self._previous is not None
            self.timing = replace(self.timing, rate=self._rate_between(self._previous, self._time_of(second)))
        return True

    def other_tracks(self) -> OtherTracks | None:
        if not (self._video and (tracks := self._video.tracks) and (timeline := self._video.timeline)):
            return None
        return replace(tracks, outlasts=self._end <= timeline.time(len(timeline) - 1))

    def close(self) -> None:
        self._opened.close()

    def _describe(self, frame: PushedFrame) -> FrameInfo:
        time = self._time_of(frame)
        if self._index == 1 and not self._delivered_any and not self.options.in_fps:
            assert self._previous is not None
            self.timing = replace(self.timing, rate=self._rate_between(self._previous, time))
        duration = self._duration_at(time)
        self._previous, self._end = time, time + duration
        return FrameInfo(self._index, time, self._frame_format, duration=duration)

    def _time_of(self, frame: PushedFrame) -> Fraction:
        assert frame.time is not None
        return round(frame.time / self.timing.time_base) * self.timing.time_base

    def _index_in_video(self, time: Fraction) -> int | None:
        """Return which frame of the --like video starts at this time, if any does."""
        if not (timeline := self._video and self._video.timeline):
            return None
        index = bisect_left(range(len(timeline)), time - Fraction(MIN_SLACK), key=timeline.time)
        return index if index < len(timeline) and timeline.time(index) <= time + MIN_SLACK else None

    def _rate_between(self, earlier: Fraction, later: Fraction) -> Fraction:
        first, second = self._index_in_video(earlier), self._index_in_video(later)
        if self._video and first is not None and second is not None and second > first:
            return self._video.timing.rate / (second - first)  # The video's times may be rounded, but its rate is not.
        return 1 / max(later - earlier, self.timing.time_base)

    def _duration_at(self, time: Fraction) -> Fraction:
        """Return how long a frame is shown if it is the last: as long as in the video, or else as the frame before."""
        gap = 1 / self.timing.rate if self._previous is None or self.options.in_fps else time - self._previous
        if (index := self._index_in_video(time)) is None:
            return gap
        timeline = self._video and self._video.timeline
        assert timeline
        earlier = None if self._previous is None else self._index_in_video(self._previous)
        if self._previous is not None and earlier is None:
            return gap
        following = index + (1 if earlier is None else max(1, index - earlier))
        if following < len(timeline):
            return timeline.time(following) - time
        return timeline.time(len(timeline) - 1) + (timeline.last_duration or gap) - time
