"""When frames are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

# For frames that carry no times.
DEFAULT_FPS = 25


@dataclass(frozen=True)
class Clock:
    """A steady rate or, with `edges`, any. A video's frames bear their own times, and take only the rate from here."""

    rate: Fraction  # frames a second, nominally
    tick: Fraction  # every time is a whole number of these
    guessed: bool = False
    edges: Sequence[tuple[int, int]] = ()  # when each frame starts and ends, in ticks

    @classmethod
    def steady(cls, rate: Fraction | None) -> "Clock":
        return cls(rate, 1 / rate) if rate else cls(Fraction(DEFAULT_FPS), Fraction(1, DEFAULT_FPS), guessed=True)

    def time(self, index: int) -> Fraction:
        return (self.edges[index][0] - self.edges[0][0]) * self.tick if self.edges else index / self.rate

    def duration(self, index: int) -> Fraction:
        start, end = self.edges[index] if self.edges else (0, 0)
        return (end - start) * self.tick or 1 / self.rate


def timing_json(clock: Clock, frames: int | None) -> dict[str, Any]:
    """For `probe`. Rounding to a container's tick does not make a rate variable."""
    duration = clock.time(frames - 1) + clock.duration(frames - 1) if frames else None
    gaps = [end - start for start, end in clock.edges[:-1]] or [0]
    variable = max(gaps) - min(gaps) > (1 if clock.tick * clock.rate < Fraction(1, 4) else 0)
    return {
        "frames": frames,
        "frames_exact": frames is not None,
        "duration": duration and round(float(duration), 6),
        "frame_rate": float(frames / duration if variable and frames and duration else clock.rate),
        "frame_rate_guessed": clock.guessed,
        "variable_rate": variable,
    }
