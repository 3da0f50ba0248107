"""What `verify` returns."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Position:
    frame: int
    x: int
    y: int


@dataclass(frozen=True)
class PlaneResult:
    """One output component against the unrounded reference, in the output's units."""

    name: str
    samples: int
    max_error: float
    differing: int  # samples that are not the reference's, rounded
    bias: float  # the mean error
    psnr: float  # dB; infinite with no error at all
    worst: Position
    tolerance: float = 0.52  # the largest error that passes


@dataclass(frozen=True)
class Cause:
    id: str
    message: str
    fix: str | None = None
    flags: list[str] = field(default_factory=list)  # with which gpuconv gives the same result


@dataclass(frozen=True)
class ErrorSize:
    """Over all planes of one frame, in 8-bit steps."""

    max_error: float
    rms_error: float


@dataclass(frozen=True)
class Check:
    """One case of the self-test."""

    name: str
    passed: bool
    max_error: float  # of the plane that is nearest its limit, or furthest past it
    tolerance: float = 0.52


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The outcome of `verify`. Its fields are the keys of `--json`."""

    passed: bool
    input: str | None  # None for the self-test
    frames: int
    device: str
    device_detail: str
    tolerance: float  # the widest of the planes'
    planes: list[PlaneResult]
    causes: list[Cause]  # why it failed; with `against`, also a fault that stays within the tolerance
    checks: list[Check]
    seconds: float
    source_summary: str | None
    plan: str | None
    notes: list[str]
    warnings: list[str]
    # The rest are for `against`.
    against: str | None = None
    against_summary: str | None = None
    diff: str | None = None
    diagnosed_frame: int | None = None  # the worst, if any differs
    error: ErrorSize | None = None  # of that frame,
    remaining: ErrorSize | None = None  # and once the causes are allowed for
    conclusion: str | None = None

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity and no NaN, so those become null."""

        def finite(members: list[tuple[str, Any]]) -> dict[str, Any]:
            return {
                key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in members
            }

        return asdict(self, dict_factory=finite)
