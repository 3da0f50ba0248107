"""Which frames of a source are wanted. sources/video/command.py says the same to FFmpeg."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

# Containers round times to their tick. Up to this size, a frame within half a tick of a time counts as at it.
ROUNDING_TIME_BASE = 0.001001
# So does one within a microsecond, to which manifests round. No clock counts in such a unit, so nothing ties.
MIN_SLACK = 2.0**-20


@dataclass(frozen=True)
class Selection:
    """Source indices as a Python slice, or a span of seconds; and within that, a rate or a count."""

    start: int = 0
    stop: int | None = None
    step: int = 1
    begin: Fraction = Fraction(0)
    end: Fraction | None = None
    fps: Fraction | None = None
    count: int | None = None  # it needs `settled`
    first_tick: float | None = None  # of `fps`; by default the span's beginning, or the slice's first frame
    floor: int = 0  # the frames before this one have been delivered

    def __str__(self) -> str:
        return f"{self.start}:{'' if self.stop is None else self.stop}" + (f":{self.step}" if self.step > 1 else "")

    @property
    def by_time(self) -> bool:
        return bool(self.begin or self.end or self.fps)

    @property
    def candidates(self) -> range:
        assert self.stop is not None
        return range(self.start, self.stop, self.step)

    def settled(self, total: int, time: Callable[[int], Fraction], time_base: Fraction) -> Self:
        """The same frames, as a slice that lies within the source."""
        slack = slack_of(time_base)

        def first_at(seconds: Fraction) -> int:
            return bisect_left(range(total), float(seconds), key=lambda index: float(time(index)) + slack)

        start = max(self.start, first_at(self.begin))
        stop = min(total if self.stop is None else self.stop, total if self.end is None else first_at(self.end))
        first_tick = float(time(start)) - slack if 0 < self.start < stop else float(self.begin)
        return replace(self, start=start, stop=stop, begin=Fraction(0), end=None, first_tick=first_tick)

    def share(self, rate: Fraction) -> Fraction:
        """Roughly what part of the frames between the first and the last is selected."""
        share = Fraction(1, self.step)
        if self.count and self.stop is not None and self.candidates:
            return share * Fraction(self.count, max(self.count, len(self.candidates)))
        return min(share, self.fps / rate) if self.fps else share

    def estimate(self, total: int | None, rate: Fraction) -> int | None:
        """Roughly how many of `total` frames are selected. It is exact for a slice. With no total, at most."""
        ends = [end for end in (self.stop, total, self.end and math.ceil(self.end * rate)) if end is not None]
        if not ends:
            return self.count
        if not self.by_time:
            frames = len(range(self.start, int(min(ends)), self.step))
            return min(frames, self.count or frames)
        span = max(0, int(min(ends)) - max(self.start, math.ceil(self.begin * rate)))
        frames = math.ceil(span * replace(self, count=None).share(rate))
        return min(frames, self.count or frames)


def slack_of(time_base: Fraction) -> float:
    return (float(time_base) / 2 if time_base <= ROUNDING_TIME_BASE else 0) + MIN_SLACK


class FrameSelector:
    """Is shown frames in order, and says which are selected."""

    def __init__(self, selection: Selection, time_base: Fraction) -> None:
        self.finished = False  # whether nothing is selected after the frame last shown
        self._selection, self._slack = selection, slack_of(time_base)
        self._first_tick = selection.first_tick
        if self._first_tick is None and not selection.start:
            self._first_tick = float(selection.begin)
        self._ticks_served = 0

    def take(self, index: int, time: Fraction) -> int:
        """How many times the frame is selected. Only a count above the frames' own gives more than 1."""
        selection, seconds = self._selection, float(time) + self._slack
        if (selection.stop is not None and index >= selection.stop) or (selection.end and seconds >= selection.end):
            self.finished = True
            return 0
        place, skipped = divmod(index - selection.start, selection.step)
        if place < 0 or skipped or index < selection.floor or seconds < selection.begin:
            return 0
        self.finished = selection.stop is not None and index + selection.step >= selection.stop
        if selection.count:
            self.finished = self._picks_before(place + 1) == selection.count
            return self._picks_before(place + 1) - self._picks_before(place)
        if not selection.fps:
            return 1
        if self._first_tick is None:
            self._first_tick = seconds - 2 * self._slack  # both ends of a span are rounded
        served = self._ticks_served
        self._ticks_served = math.floor((seconds - self._first_tick) * float(selection.fps)) + 1
        return int(self._ticks_served > served)

    def _picks_before(self, place: int) -> int:
        """Pick i is candidate floor((i + 0.5) * total / count)."""
        total = len(self._selection.candidates)
        return (2 * place * (self._selection.count or 0) + total - 1) // (2 * total)
