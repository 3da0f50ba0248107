"""The result of `verify`, and its parts."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Position:
    """Where a sample is. `x` and `y` count samples of its own plane."""

    frame: int
    x: int
    y: int


@dataclass(frozen=True)
class PlaneResult:
    """The errors of one output component, measured against the unrounded reference in the output's units."""

    name: str
    samples: int
    max_error: float
    differing: int  # The number of samples that differ from the rounded reference.
    bias: float  # The mean error.
    psnr: float  # In dB. It is infinite if there is no error at all.
    worst: Position
    tolerance: float = 0.52  # The largest error that passes.


@dataclass(frozen=True)
class Cause:
    """One reason why the output differs from the reference. Programs should match `id`, and not `message`."""

    id: str
    message: str
    fix: str | None = None
    flags: list[str] = field(default_factory=list)  # The flags that make gpuconv give the same result.


@dataclass(frozen=True)
class Observation:
    """A measurement that says where an error is, but not why. Programs should match `id`, and not `message`."""

    id: str
    message: str


@dataclass(frozen=True)
class Psnr:
    """The PSNR of all planes together, in dB. Every sample has the same weight, as in FFmpeg's `psnr` filter."""

    min: float  # That of the worst frame.
    average: float  # That of the mean squared error of all frames.


@dataclass(frozen=True)
class ErrorSize:
    """The size of the error over all planes of one frame, in 8-bit steps."""

    max_error: float
    rms_error: float


@dataclass(frozen=True)
class Check:
    """The outcome of one case of the self-test."""

    name: str
    passed: bool
    max_error: float  # The error of the plane that is nearest to its tolerance, or furthest past it.
    tolerance: float = 0.52


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The outcome of `verify`. Its fields are the keys of `--json`."""

    passed: bool
    input: str | None  # It is None for the self-test.
    frames: int
    device: str
    device_detail: str
    tolerance: float  # The largest tolerance of any plane.
    planes: list[PlaneResult]
    causes: list[Cause]  # Why the check failed. With `against`, this includes faults that stay within the tolerance.
    checks: list[Check]
    seconds: float
    source_summary: str | None
    plan: str | None
    notes: list[str]
    warnings: list[str]
    # The remaining fields are set only with `against`.
    against: str | None = None
    against_summary: str | None = None
    diff: str | None = None
    diagnosed_frame: int | None = None  # The index of the worst frame, if any frame differs.
    error: ErrorSize | None = None  # The error of that frame.
    remaining: ErrorSize | None = None  # The part of that error which the causes do not explain.
    observations: list[Observation] = field(default_factory=list)  # Where the error is, if no cause explains it.
    psnr: Psnr | None = None
    min_psnr: float | None = None  # The lowest PSNR of a frame that passes. If it is set, `tolerance` is infinite.
    conclusion: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the fields as a dictionary for JSON. JSON has no infinity and no NaN, so those become None."""

        def finite(value: object) -> object:
            return None if isinstance(value, float) and not math.isfinite(value) else value

        return asdict(self, dict_factory=lambda members: {key: finite(value) for key, value in members})
