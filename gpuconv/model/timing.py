"""When frames are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

# For frames that carry no times.
DEFAULT_FPS = 25


@dataclass(frozen=True)
class Timing:
    """A steady rate or, with `edges`, any. A video's frames bear their own times, and take only the rate from here."""

    rate: Fraction  # frames a second, nominally
    time_base: Fraction  # every time is a whole number of these
    guessed: bool = False
    edges: Sequence[tuple[int, int]] = ()  # when each frame starts and ends, in ticks

    @classmethod
    def steady(cls, rate: Fraction | None) -> "Timing":
        return cls(rate, 1 / rate) if rate else cls(Fraction(DEFAULT_FPS), Fraction(1, DEFAULT_FPS), guessed=True)

    def time(self, index: int) -> Fraction:
        return (self.edges[index][0] - self.edges[0][0]) * self.time_base if self.edges else index / self.rate

    def duration(self, index: int) -> Fraction:
        start, end = self.edges[index] if self.edges else (0, 0)
        return (end - start) * self.time_base or 1 / self.rate


def timing_json(timing: Timing, frames: int | None) -> dict[str, Any]:
    """For `probe`. Rounding to a container's tick does not make a rate variable."""
    duration = timing.time(frames - 1) + timing.duration(frames - 1) if frames else None
    gaps = [end - start for start, end in timing.edges[:-1]] or [0]
    variable = max(gaps) - min(gaps) > (1 if timing.time_base * timing.rate < Fraction(1, 4) else 0)
    return {
        "frames": frames,
        "frames_exact": frames is not None,
        "duration": duration and round(float(duration), 6),
        "frame_rate": float(frames / duration if variable and frames and duration else timing.rate),
        "frame_rate_guessed": timing.guessed,
        "variable_rate": variable,
    }
