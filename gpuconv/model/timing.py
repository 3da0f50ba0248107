"""The frame rate of a source, and the times at which its frames are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

# The frame rate that is assumed if the input gives none.
DEFAULT_FPS = 25


@dataclass(frozen=True)
class Timing:
    """A constant frame rate or, if `edges` is given, a start and an end for every frame.

    Decoded video frames carry their own timestamps, so a video source takes only the rate from here.
    """

    rate: Fraction  # The nominal number of frames per second.
    time_base: Fraction  # Every timestamp is a whole multiple of this many seconds.
    guessed: bool = False  # Whether the rate is the default, because the input gives none.
    edges: Sequence[tuple[int, int]] = ()  # The start and the end of each frame, in units of the time base.

    @classmethod
    def steady(cls, rate: Fraction | None) -> "Timing":
        """Return the timing of a constant frame rate. For None, the default rate is used."""
        return cls(rate, 1 / rate) if rate else cls(Fraction(DEFAULT_FPS), Fraction(1, DEFAULT_FPS), guessed=True)

    def time(self, index: int) -> Fraction:
        """Return the seconds from the start of the first frame to the start of this one."""
        return (self.edges[index][0] - self.edges[0][0]) * self.time_base if self.edges else index / self.rate

    def duration(self, index: int) -> Fraction:
        """Return for how many seconds a frame is shown. If that is unknown or zero, the nominal rate gives it."""
        start, end = self.edges[index] if self.edges else (0, 0)
        return (end - start) * self.time_base or 1 / self.rate


def timing_json(timing: Timing, frames: int | None) -> dict[str, Any]:
    """Return the fields about timing that `probe` reports. `frames` is the number of frames, if it is known.

    A rate does not count as variable only because the container rounds timestamps to its time base.
    """
    duration = timing.time(frames - 1) + timing.duration(frames - 1) if frames else None
    durations = [end - start for start, end in timing.edges[:-1]] or [0]
    variable = max(durations) - min(durations) > (1 if timing.time_base * timing.rate < Fraction(1, 4) else 0)
    return {
        "frames": frames,
        "frames_exact": frames is not None,
        "duration": duration and round(float(duration), 6),
        "frame_rate": float(frames / duration if variable and frames and duration else timing.rate),
        "frame_rate_guessed": timing.guessed,
        "variable_rate": variable,
    }
