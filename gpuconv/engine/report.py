"""What a run tells its caller, while it goes and when it is done."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    frames: int
    total: int | None  # None when unknown; for a video, an estimate


@dataclass(frozen=True, kw_only=True)
class Report:
    """The outcome of `convert`. Its fields are the keys of `--json`."""

    input: str
    output: str
    frames: int
    bytes: int
    device: str  # "cpu", "cuda:N" or "reference"
    device_detail: str  # the instruction set, or the card
    seconds: float
    stages: dict[str, float]  # busy seconds, summed over threads
    source: dict[str, Any]
    settings: dict[str, Any]
    transform: list[list[float]]  # from the upright source to the output, with pixel edges at whole numbers
    source_summary: str
    output_summary: str
    plan: str  # as --explain prints it
    notes: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
