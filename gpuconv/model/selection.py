"""The rules that select frames from a source.

Where a video's frames cannot be listed before they are decoded, FFmpeg must know which of them to send. For that,
`sources/video/expressions.py` repeats the rules for a slice, a span of time and `fps`. The two must agree.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Self

# Containers round timestamps to their time base. If that is at most this many seconds, a frame that is within half a
# unit of a requested time counts as being at that time.
ROUNDING_TIME_BASE = 0.001001
# Manifests round times to microseconds, so about one microsecond of slack is always allowed. No real clock counts in
# units of 2^-20 seconds, so a timestamp never falls exactly on the boundary.
MIN_SLACK = 2.0**-20

TimeOf = Callable[[int], Fraction]  # It gives the time of a frame from its index.


@dataclass(frozen=True)
class Selection:
    """The frames that the user asks for.

    The candidates are a slice of frame indices (`start`, `stop` and `step`, as in Python), a list of `indices`, the
    frames that are showing at some `times`, or a range of seconds (`begin` and `end`). `keyframes` keeps only some of
    the candidates. Either `fps` or `count` can then select fewer frames from among them, and `limit` comes last.
    """

    start: int = 0
    stop: int | None = None
    step: int = 1
    begin: Fraction = Fraction(0)
    end: Fraction | None = None
    indices: tuple[int, ...] | None = None  # They are sorted, and have no repeats. Set them through `listing`.
    times: tuple[Fraction, ...] | None = None  # They are sorted. A source replaces them by indices.
    keyframes: bool = False
    # Time is divided into intervals of 1 / fps seconds, and the first candidate in each interval is selected.
    fps: Fraction | None = None
    count: int | None = None  # So many evenly spaced frames are selected. This works only after `resolved`.
    limit: int | None = None
    # The time at which the first interval of `fps` starts. The default is `begin`, or the first candidate's time.
    fps_origin: float | None = None

    def __str__(self) -> str:
        if self.indices is not None:  # A single number without a comma would be a number of frames.
            return ",".join(map(str, self.indices)) + ("," if len(self.indices) == 1 else "")
        return f"{self.start}:{'' if self.stop is None else self.stop}" + (f":{self.step}" if self.step > 1 else "")

    def listing(self, indices: Iterable[int]) -> Self:
        """Return this selection with these frames as its candidates. `start` and `stop` then enclose them."""
        listed = tuple(sorted(set(indices)))
        start, stop = (listed[0], listed[-1] + 1) if listed else (0, 0)
        return replace(self, start=start, stop=None if start < 0 else stop, step=1, indices=listed, times=None)

    @property
    def by_time(self) -> bool:
        """Whether the selection depends on the frames' timestamps."""
        return bool(self.begin or self.end or self.fps or self.times)

    @property
    def counts_from_end(self) -> bool:
        return self.start < 0 or (self.stop or 0) < 0

    @property
    def needs_total(self) -> bool:
        """Whether no frame can be selected until the number of frames is known."""
        return bool(self.count) or self.counts_from_end

    @property
    def has_end(self) -> bool:
        """Whether the user has said where the selection ends. Otherwise it goes on as long as the source does."""
        return self.stop is not None or bool(self.end or self.indices or self.times or self.limit)

    @property
    def candidates(self) -> Sequence[int]:
        """The indices in the list, or in the slice, which must have an end."""
        assert self.stop is not None
        return range(self.start, self.stop, self.step) if self.indices is None else self.indices

    def candidate_from(self, index: int) -> int | None:
        """Return the first index of the list or the slice that is at least `index`, or None if there is none."""
        if self.indices is not None:
            position = bisect_left(self.indices, index)
            return self.indices[position] if position < len(self.indices) else None
        index = max(index, self.start)
        index += (self.start - index) % self.step
        return index if self.stop is None or index < self.stop else None

    def resolved(self, total: int, time: TimeOf, time_base: Fraction, keyframes: Sequence[int] = ()) -> Self:
        """Return the same selection as a slice or a list that lies within a source of `total` frames."""
        slack = _slack(time_base)

        def first_frame_at(seconds: Fraction) -> int:
            return bisect_left(range(total), float(seconds), key=lambda index: float(time(index)) + slack)

        if self.times:
            settled = self.listing(frames_at(self.times, total, time, time_base))
        elif self.indices is not None:
            settled = self.listing(index % total for index in self.indices if -total <= index < total)
        else:
            start, stop, _ = slice(self.start, self.stop).indices(total)
            settled = replace(self, start=start, stop=stop if self.end is None else min(stop, first_frame_at(self.end)))
        starts_at_a_frame = settled.start > 0
        settled = replace(settled, start=max(settled.start, first_frame_at(self.begin)), begin=Fraction(0), end=None)
        if self.keyframes:
            among = (index for index in keyframes if settled.candidate_from(index) == index)
            settled = replace(settled.listing(among), keyframes=False)
        has_own_origin = starts_at_a_frame and settled.candidates
        return replace(settled, fps_origin=float(time(settled.start)) - slack if has_own_origin else float(self.begin))

    def picks(self, time: TimeOf, time_base: Fraction) -> list[int]:
        """Return the indices of the selected frames. The selection must be `resolved`."""
        selector, picked = FrameSelector(self, time_base), []
        for index in self.candidates:
            if selector.take(index, time(index) if self.fps else Fraction(0)):
                picked.append(index)
            if selector.finished:
                break
        return picked

    def ends_within(self, frames: int, time: TimeOf, time_base: Fraction, keyframes: Sequence[int] = ()) -> bool:
        """Return whether the first `frames` frames of a longer source are enough to resolve the selection."""
        if self.counts_from_end:
            return False
        last_time = self.times[-1] if self.times else self.end
        if (self.stop is not None and self.stop <= frames) or (last_time is not None and last_time < time(frames - 1)):
            return True
        if not self.limit or self.count or self.times or self.indices:  # Each listed frame must be known to exist.
            return False
        return len(self.resolved(frames, time, time_base, keyframes).picks(time, time_base)) == self.limit

    def share(self, rate: Fraction) -> Fraction:
        """Estimate which fraction of the frames between the first and the last selected frame is selected."""
        share = Fraction(1, self.step)
        if self.indices and len(self.indices) > 1:
            share = Fraction(len(self.indices) - 1, self.indices[-1] - self.indices[0])
        if self.count and self.stop is not None and self.candidates:
            return share * Fraction(self.count, max(self.count, len(self.candidates)))
        return min(share, self.fps / rate) if self.fps else share

    def estimate(self, total: int | None, rate: Fraction) -> int | None:
        """Estimate how many of a source's `total` frames are selected.

        The result is exact for a slice or a list. If `total` is None, it is an upper bound, or None if there is none.
        """
        bounds = [bound for bound in (self.count, self.limit) if bound]
        ends = [end for end in (total, self.end and math.ceil(self.end * rate)) if end is not None]
        if total is None and self.stop is not None and not self.counts_from_end:
            ends.append(self.stop)
        if listed := self.indices or self.times:
            bounds.append(len(listed))
        elif ends:
            frames = range(int(min(ends)))[self.start : self.stop]
            if self.by_time:
                span = max(0, frames.stop - max(frames.start, math.ceil(self.begin * rate)))
                bounds.append(math.ceil(span * replace(self, count=None).share(rate)))
            else:
                bounds.append(len(frames[:: self.step]))
        return min(bounds, default=None)


def frames_at(
    times: Iterable[Fraction], total: int, time: Callable[[int], Fraction | float], time_base: Fraction
) -> list[int]:
    """Return the index of the frame that is showing at each time. A time after the end gives the last frame."""
    slack, start_of = _slack(time_base), cache(lambda index: float(time(index)))
    return [bisect_right(range(total), float(seconds) + slack, key=start_of) - 1 for seconds in times]


def _slack(time_base: Fraction) -> float:
    """Return by how many seconds a frame may differ from a requested time, and still count as being at that time."""
    return (float(time_base) / 2 if time_base <= ROUNDING_TIME_BASE else 0) + MIN_SLACK


class FrameSelector:
    """Applies a selection to the frames of a source.

    It must be given the frames in display order. Frames that it would not select may be left out.
    """

    def __init__(self, selection: Selection, time_base: Fraction) -> None:
        self.finished = False  # This becomes True when no later frame can be selected.
        self._selection, self._slack = selection, _slack(time_base)
        self._begin, self._end = float(selection.begin), float(selection.end or math.inf)
        self._fps_origin = selection.fps_origin
        if self._fps_origin is None and not selection.start:
            self._fps_origin = self._begin
        self._intervals_begun = self._taken = 0

    def take(self, index: int, time: Fraction, is_keyframe: bool = True) -> int:
        """Return how many times a frame is selected. That is more than 1 only if `count` exceeds the candidates."""
        repeats, limit = self._repeats(index, float(time) + self._slack, is_keyframe), self._selection.limit
        if limit:
            repeats = min(repeats, limit - self._taken)
            self._taken += repeats
            self.finished |= self._taken == limit
        return repeats

    def _repeats(self, index: int, seconds: float, is_keyframe: bool) -> int:
        selection = self._selection
        if (selection.stop is not None and index >= selection.stop) or seconds >= self._end:
            self.finished = True
            return 0
        if selection.candidate_from(index) != index or seconds < self._begin:
            return 0
        self.finished = selection.stop is not None and index + selection.step >= selection.stop
        if selection.keyframes and not is_keyframe:
            return 0
        if selection.count:
            candidate = bisect_left(selection.candidates, index)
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
