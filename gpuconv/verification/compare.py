"""Measures converted frames against the reference and, for a GPU, against the CPU's bytes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import Floats, evaluate, stored, values_of
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.formats import Component
from gpuconv.model.text import counted
from gpuconv.planning.spec import Spec
from gpuconv.sinks.base import Sink
from gpuconv.verification.results import Cause, PlaneResult, Position

# At 8 bits: half a step for rounding, and a little for float32.
TOLERANCE = 0.52
DEEP_TOLERANCE = 1.0
# Shares of full scale.
FLOAT_TOLERANCE = 1e-5
LOOSE_TOLERANCE = 1 / 255  # after a warp or a tone map


def limits(spec: Spec, part: Component) -> tuple[float, float]:
    """Full scale and the largest error that is promised, both in the output's units."""
    format, peak = spec.result.format, spec.result.white
    if format.is_float and part in format.components:
        peak /= abs(spec.std[format.components.index(part)])
    if spec.framing.warp or spec.tone or any(layer.spec.tone for layer in spec.layers):
        return peak, peak * LOOSE_TOLERANCE
    return peak, peak * FLOAT_TOLERANCE if format.is_float else TOLERANCE if format.depth == 8 else DEEP_TOLERANCE


@dataclass
class ErrorStatistics:
    """One component's errors so far."""

    peak: float
    tolerance: float
    samples: int = 0
    differing: int = 0
    beyond: int = 0  # samples past their limit
    total: float = 0.0
    squares: float = 0.0
    max_error: float = -1.0
    worst: Position = field(default=Position(0, 0, 0))

    def add(self, other: "ErrorStatistics") -> None:
        self.tolerance = max(self.tolerance, other.tolerance)
        self.samples += other.samples
        self.differing += other.differing
        self.beyond += other.beyond
        self.total += other.total
        self.squares += other.squares
        if other.max_error > self.max_error:
            self.max_error, self.worst = other.max_error, other.worst

    def result(self, name: str) -> PlaneResult:
        psnr = 10 * (math.log10(self.peak**2 * self.samples) - math.log10(self.squares)) if self.squares else math.inf
        bias = self.total / self.samples
        return PlaneResult(name, self.samples, self.max_error, self.differing, bias, psnr, self.worst, self.tolerance)


@np.errstate(all="ignore")
def measure(
    actual: NDArray[Any],
    exact: Floats,
    peak: float,
    frame: int = 0,
    top: int = 0,
    *,
    tolerance: float = TOLERANCE,
    trust: Floats | float = 1.0,
) -> ErrorStatistics:
    """Compare rows of one component, of which the first is row `top`. A NaN is an infinite error.

    A float is also allowed its own rounding, which can be the larger part: always for float16, or with a large mean.
    """
    same = actual == stored(exact, actual.dtype)
    errors = np.where(same & np.isinf(actual), 0, actual - exact) * trust
    sizes = np.where(np.isnan(errors), math.inf, np.abs(errors))
    rounding = np.nan_to_num(np.spacing(np.abs(actual)), posinf=0) / np.float64(2) if actual.dtype.kind == "f" else 0
    y, x = np.unravel_index(sizes.argmax(), sizes.shape)
    return ErrorStatistics(
        peak=peak,
        tolerance=tolerance + float(np.max(rounding)),
        samples=errors.size,
        differing=errors.size - int(np.count_nonzero(same)),
        beyond=int(np.count_nonzero(sizes > tolerance + rounding)),
        total=float(errors.sum()),
        squares=float(np.square(errors).sum()),
        max_error=float(sizes[y, x]),
        worst=Position(frame, int(x), top + int(y)),
    )


@dataclass
class Findings:
    tallies: dict[str, ErrorStatistics] = field(default_factory=dict)
    unlike_cpu: int = 0  # bytes

    def add(self, other: "Findings") -> None:
        self.unlike_cpu += other.unlike_cpu
        for name, tally in other.tallies.items():
            self.tallies.setdefault(name, ErrorStatistics(tally.peak, tally.tolerance)).add(tally)

    def planes(self) -> list[PlaneResult]:
        return [tally.result(name) for name, tally in self.tallies.items()]

    def causes(self) -> list[Cause]:
        """Empty if all is well."""
        causes = [
            Cause(
                "inexact",
                f"{name} is {tally.max_error:.4g} from the reference in frame {tally.worst.frame}, at "
                f"x={tally.worst.x}, y={tally.worst.y}; the limit is {tally.tolerance:.3g}.",
            )
            for name, tally in self.tallies.items()
            if tally.beyond
        ]
        if self.unlike_cpu:
            causes.append(Cause("unlike-cpu", f"The GPU differs from the CPU in {counted(self.unlike_cpu, 'byte')}."))
        return causes


def examine(frame: ConvertedFrame, *, against_cpu: bool) -> Findings:
    findings, spec = Findings(), frame.spec
    for part, rows, exact, trust in evaluate(spec, frame.source):
        peak, tolerance = limits(spec, part)
        actual = values_of(frame.result, spec.result, part)[rows]
        tally = measure(actual, exact, peak, frame.index, rows.start, tolerance=tolerance, trust=trust)
        findings.add(Findings({part.name: tally}))
    if against_cpu:
        on_cpu = convert_frames(CpuBackend(), frame.plan, frame.source[None])
        findings.unlike_cpu = int(np.count_nonzero(on_cpu[0] != frame.result))
    return findings


class ComparingSink(Sink[Findings]):
    def __init__(self, *, against_cpu: bool) -> None:
        self.findings = Findings()
        self._against_cpu = against_cpu

    def encode(self, frame: ConvertedFrame) -> Findings:
        return examine(frame, against_cpu=self._against_cpu)

    def write(self, frame: ConvertedFrame, payload: Findings) -> None:
        self.findings.add(payload)
