"""Measures converted frames against the reference and, for a GPU, against the CPU's bytes."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import Floats, component_view, evaluate
from gpuconv.planning.plan import build_plan
from gpuconv.sinks.base import Converted, Sink
from gpuconv.verification.results import Cause, PlaneResult, Position
from gpuconv.wording import counted

# Half a step for rounding, and a little for float32.
TOLERANCE = 0.52


@dataclass
class Tally:
    """One component's errors so far."""

    peak: float
    samples: int = 0
    differing: int = 0
    total: float = 0.0
    squares: float = 0.0
    max_error: float = -1.0
    worst: Position = field(default=Position(0, 0, 0))

    def add(self, other: "Tally") -> None:
        self.samples += other.samples
        self.differing += other.differing
        self.total += other.total
        self.squares += other.squares
        if other.max_error > self.max_error:
            self.max_error, self.worst = other.max_error, other.worst

    def result(self, name: str) -> PlaneResult:
        psnr = 10 * (math.log10(self.peak**2 * self.samples) - math.log10(self.squares)) if self.squares else math.inf
        return PlaneResult(
            name, self.samples, self.max_error, self.differing, self.total / self.samples, psnr, self.worst
        )


def measure(actual: NDArray[np.number], exact: Floats, peak: float, frame: int = 0, top: int = 0) -> Tally:
    """Compare rows of one component, of which the first is row `top`. A NaN is an infinite error."""
    errors = actual - exact
    sizes = np.abs(errors)
    y, x = np.unravel_index(sizes.argmax(), sizes.shape)  # argmax stops at the first NaN
    largest = math.inf if np.isnan(sizes[y, x]) else float(sizes[y, x])
    differing = int(np.count_nonzero(actual != np.rint(exact)))
    squares = float(np.square(errors).sum())
    return Tally(
        peak, errors.size, differing, float(errors.sum()), squares, largest, Position(frame, int(x), top + int(y))
    )


@dataclass
class Findings:
    tallies: dict[str, Tally] = field(default_factory=dict)
    unlike_cpu: int = 0  # bytes

    def add(self, other: "Findings") -> None:
        self.unlike_cpu += other.unlike_cpu
        for name, tally in other.tallies.items():
            self.tallies.setdefault(name, Tally(tally.peak)).add(tally)

    def planes(self) -> list[PlaneResult]:
        return [tally.result(name) for name, tally in self.tallies.items()]

    def causes(self) -> list[Cause]:
        """Empty if all is well."""
        causes = [
            Cause(
                "inexact",
                f"{plane.name} is {plane.max_error:.3f} from the reference in frame {plane.worst.frame}, at "
                f"x={plane.worst.x}, y={plane.worst.y}; the limit is {TOLERANCE}.",
            )
            for plane in self.planes()
            if plane.max_error > TOLERANCE
        ]
        if self.unlike_cpu:
            causes.append(Cause("unlike-cpu", f"The GPU differs from the CPU in {counted(self.unlike_cpu, 'byte')}."))
        return causes


def examine(frame: Converted, *, against_cpu: bool) -> Findings:
    findings, picture = Findings(), frame.spec.result
    for rows, planes in evaluate(frame.spec, frame.source):
        tallies = {
            part.name: measure(
                component_view(frame.result, picture, part)[rows], exact, 2**part.depth - 1, frame.index, rows.start
            )
            for part, exact in zip(picture.format.components, planes, strict=True)
        }
        findings.add(Findings(tallies))
    if against_cpu:
        on_cpu = convert_frames(CpuBackend(), build_plan(frame.spec), frame.source[None])
        findings.unlike_cpu = int(np.count_nonzero(on_cpu[0] != frame.result))
    return findings


class ComparingSink(Sink[Findings]):
    def __init__(self, *, against_cpu: bool) -> None:
        self.findings = Findings()
        self._against_cpu = against_cpu

    def encode(self, frame: Converted) -> Findings:
        return examine(frame, against_cpu=self._against_cpu)

    def write(self, frame: Converted, payload: Findings) -> None:
        self.findings.add(payload)
