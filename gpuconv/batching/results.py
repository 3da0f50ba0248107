"""What a batch gives to its caller: progress while it runs, and a report at the end."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class BatchProgress:
    """How far a batch has come."""

    inputs: int  # The number of inputs that have been converted or skipped, or have failed.
    total: int  # The number of all inputs.
    failed: int
    frames: int
    share: float  # The finished share of the work, from 0 to 1. It is estimated from the sizes of the inputs.


@dataclass(frozen=True)
class Failure:
    """An input that failed, with its error message."""

    input: str
    error: str


@dataclass(frozen=True)
class PlannedAction:
    """What a batch would do with one input. `--explain` prints a line for each."""

    input: str
    output: str | None
    action: str  # It is "convert", "skip" or "fail".
    reason: str


@dataclass(frozen=True, kw_only=True)
class BatchReport:
    """The result of `batch`. Its fields are the keys of `--json`."""

    output: str
    inputs: int
    converted: int
    skipped: int
    failed: list[Failure]
    unfinished: int  # The number of inputs that were left when the batch stopped early.
    stopped: str | None  # Why the batch stopped early, or None if it did not.
    passed_over: int  # The number of files and hidden folders that were found, but are not inputs.
    frames: int
    bytes: int
    seconds: float
    stages: dict[str, float]  # The busy time of each stage in seconds, summed over all inputs.
    devices: dict[str, int]  # The number of inputs that each device converted.
    plan: list[PlannedAction] | None  # It is None without `explain`.
    notes: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return asdict(self)
