"""The progress and the report that a conversion gives to its caller."""

from dataclasses import asdict, dataclass
from typing import Any

STAGES = ("decode", "upload", "kernel", "download", "encode", "write")


@dataclass(frozen=True)
class Progress:
    """How far a conversion has come."""

    frames: int
    total: int | None  # None if it is unknown. For a video it is an estimate.


@dataclass(frozen=True, kw_only=True)
class Report:
    """The outcome of `convert`. Its fields are the keys of `--json`."""

    input: str
    output: str
    frames: int
    bytes: int
    device: str  # "cpu", "cuda:N" or "reference"
    device_detail: str  # the CPU's instruction set, or the GPU's name
    seconds: float
    stages: dict[str, float]  # the CPU or GPU seconds of each stage, summed over threads
    source: dict[str, Any]
    settings: dict[str, Any]
    transform: list[list[float]]  # maps the upright source to the output; pixel edges are at whole numbers
    source_summary: str
    output_summary: str
    plan: str  # as --explain prints it
    notes: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
