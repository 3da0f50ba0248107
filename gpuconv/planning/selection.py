"""Which frames of a source are wanted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    """Source indices, as a Python slice."""

    start: int = 0
    stop: int | None = None
    step: int = 1

    def __contains__(self, index: int) -> bool:
        return (
            index >= self.start and (self.stop is None or index < self.stop) and (index - self.start) % self.step == 0
        )

    def __str__(self) -> str:
        return f"{self.start}:{'' if self.stop is None else self.stop}" + (f":{self.step}" if self.step > 1 else "")

    def count(self, total: int | None) -> int | None:
        """How many of `total` frames are selected. With no total, how many at most."""
        ends = [end for end in (self.stop, total) if end is not None]
        return len(range(self.start, min(ends), self.step)) if ends else None

    def ends_at(self, index: int) -> bool:
        """Whether nothing is selected after the selected frame `index`."""
        return self.stop is not None and index + self.step >= self.stop
