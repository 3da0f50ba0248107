"""What a batch tells its caller, while it goes and when it is done."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class BatchProgress:
    inputs: int  # that are converted, skipped or failed
    total: int
    failed: int
    frames: int
    share: float  # of the work that there was to do, by the inputs' sizes


@dataclass(frozen=True)
class Failure:
    input: str
    error: str


@dataclass(frozen=True)
class Intention:
    """A line of `--explain`."""

    input: str
    output: str | None
    action: str  # convert, skip or fail
    reason: str


@dataclass(frozen=True, kw_only=True)
class BatchReport:
    """The outcome of `batch`. Its fields are the keys of `--json`."""

    output: str
    inputs: int
    converted: int
    skipped: int
    failed: list[Failure]
    unfinished: int  # inputs that were left when it stopped
    stopped: str | None  # why, if it did
    passed_over: int  # files and hidden folders that are no inputs
    frames: int
    bytes: int
    seconds: float
    stages: dict[str, float]  # busy seconds, summed over inputs
    devices: dict[str, int]  # how many inputs each converted
    plan: list[Intention] | None  # with `explain`
    notes: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
