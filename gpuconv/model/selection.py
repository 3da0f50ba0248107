"""The rules that select frames from a source.

`sources/video` has a second copy of these rules, in FFmpeg's expression language. The two must agree.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

# Containers round timestamps to their time base. If that is at most this many seconds, a frame that is within half a
# unit of a requested time counts as being at that time.
ROUNDING_TIME_BASE = 0.001001
# Manifests round times to microseconds, so about one microsecond of slack is always allowed. No real clock counts in
# units of 2^-20 seconds, so a timestamp never falls exactly on the boundary.
MIN_SLACK = 2.0**-20


@dataclass(frozen=True)
class Selection:
    """The frames that the user asks for.

    The candidates are a slice of frame indices (`start`, `stop` and `step`, as in Python), or a range of seconds
    (`begin` and `end`). Either `fps` or `count` can then select fewer frames from among the candidates.
    """

    start: int = 0
    stop: int | None = None
    step: int = 1
    begin: Fraction = Fraction(0)
    end: Fraction | None = None
    # Time is divided into intervals of 1 / fps seconds, and the first candidate in each interval is selected.
    fps: Fraction | None = None
    count: int | None = None  # So many evenly spaced frames are selected. This works only after `resolved`.
    # The time at which the first interval of `fps` starts. The default is `begin`, or the first frame of the slice.
    fps_origin: float | None = None
    floor: int = 0  # The frames before this index were delivered already, and are not selected again.

    def __str__(self) -> str:
        return f"{self.start}:{'' if self.stop is None else self.stop}" + (f":{self.step}" if self.step > 1 else "")

    @property
    def by_time(self) -> bool:
        """Whether the selection depends on the frames' timestamps."""
        return bool(self.begin or self.end or self.fps)

    @property
    def candidates(self) -> range:
        """The indices in the slice, which must have an end."""
        assert self.stop is not None
        return range(self.start, self.stop, self.step)

    def resolved(self, total: int, time: Callable[[int], Fraction], time_base: Fraction) -> Self:
        """Return the same selection as a slice that lies within a source of `total` frames.

        `time` gives the time of a frame from its index.
        """
        slack = _slack(time_base)

        def first_frame_at(seconds: Fraction) -> int:
            return bisect_left(range(total), float(seconds), key=lambda index: float(time(index)) + slack)

        start = max(self.start, first_frame_at(self.begin))
        stop = min(total if self.stop is None else self.stop, total if self.end is None else first_frame_at(self.end))
        fps_origin = float(time(start)) - slack if 0 < self.start < stop else float(self.begin)
        return replace(self, start=start, stop=stop, begin=Fraction(0), end=None, fps_origin=fps_origin)

    def share(self, rate: Fraction) -> Fraction:
        """Estimate which fraction of the frames between the first and the last selected frame is selected."""
        share = Fraction(1, self.step)
        if self.count and self.stop is not None and self.candidates:
            return share * Fraction(self.count, max(self.count, len(self.candidates)))
        return min(share, self.fps / rate) if self.fps else share

    def estimate(self, total: int | None, rate: Fraction) -> int | None:
        """Estimate how many of a source's `total` frames are selected.

        The result is exact for a slice. If `total` is None, it is an upper bound, or None if there is no bound.
        """
        ends = [end for end in (self.stop, total, self.end and math.ceil(self.end * rate)) if end is not None]
        if not ends:
            return self.count
        if self.by_time:
            span = max(0, int(min(ends)) - max(self.start, math.ceil(self.begin * rate)))
            frames = math.ceil(span * replace(self, count=None).share(rate))
        else:
            frames = len(range(self.start, int(min(ends)), self.step))
        return min(frames, self.count or frames)


def _slack(time_base: Fraction) -> float:
    """Return by how many seconds a frame may come before a requested time, and still count as being at that time."""
    return (float(time_base) / 2 if time_base <= ROUNDING_TIME_BASE else 0) + MIN_SLACK


class FrameSelector:
    """Applies a selection to the frames of a source. It must be given the frames in display order."""

    def __init__(self, selection: Selection, time_base: Fraction) -> None:
        self.finished = False  # This becomes True when no later frame can be selected.
        self._selection, self._slack = selection, _slack(time_base)
        self._fps_origin = selection.fps_origin
        if self._fps_origin is None and not selection.start:
            self._fps_origin = float(selection.begin)
        self._intervals_begun = 0

    def take(self, index: int, time: Fraction) -> int:
        """Return how many times a frame is selected. That is more than 1 only if `count` exceeds the candidates."""
        selection, seconds = self._selection, float(time) + self._slack
        if (selection.stop is not None and index >= selection.stop) or (selection.end and seconds >= selection.end):
            self.finished = True
            return 0
        candidate, remainder = divmod(index - selection.start, selection.step)
        if candidate < 0 or remainder or index < selection.floor or seconds < selection.begin:
            return 0
        self.finished = selection.stop is not None and index + selection.step >= selection.stop
        if selection.count:
            self.finished = self._picks_before(candidate + 1) == selection.count
            return self._picks_before(candidate + 1) - self._picks_before(candidate)
        if not selection.fps:
            return 1
        if self._fps_origin is None:
            self._fps_origin = seconds - 2 * self._slack  # Both this timestamp and each later one are rounded.
        previous = self._intervals_begun
        self._intervals_begun = math.floor((seconds - self._fps_origin) * float(selection.fps)) + 1
        return int(self._intervals_begun > previous)

    def _picks_before(self, candidate: int) -> int:
        """Return how many of the `count` picks come before the candidate with this number.

        Pick i is candidate number floor((i + 0.5) * total / count).
        """
        total = len(self._selection.candidates)
        return (2 * candidate * (self._selection.count or 0) + total - 1) // (2 * total)
