"""Measures the error of converted frames against the reference. A GPU's frames must also equal the CPU's."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import Floats, evaluate, stored, values_of
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.text import counted
from gpuconv.planning.spec import Spec
from gpuconv.sinks.base import Sink
from gpuconv.verification.results import Cause, PlaneResult, Position

# These two are in codes. At 8 bits, half a code is for rounding, and the rest is for float32 arithmetic.
TOLERANCE = 0.52
DEEP_TOLERANCE = 1.0  # For more than 8 bits.
# These two are fractions of full scale.
FLOAT_TOLERANCE = 1e-5
LOOSE_TOLERANCE = 1 / 255  # For any output after a warp or a change of colour space.


class InputRange(NamedTuple):
    """What the values of a frame and its layers do to the accuracy. Only those that are never clamped count."""

    largest: float = 1.0  # the largest finite magnitude; for pictures it is in units of white, and is at least 1
    spreads_nan: bool = False  # whether NaN or infinity is resampled. How far it spreads is not promised.


def input_range(spec: Spec, frame: Bytes) -> InputRange:
    """Look at the input of one frame."""
    ranges = [
        input_range(layer.spec, layer.still.frame if layer.still else frame[layer.offset :])
        for layer in spec.layers
        if layer.role in ("blend", "overlay")
    ]
    is_numbers = spec.source.format.is_numbers
    for part in () if spec.clamps else spec.source.format.components:
        sizes = np.abs(values_of(frame, spec.source, part), dtype=np.float64)
        is_finite, mixes = np.isfinite(sizes), spec.framing.resamples and spec.filter != "nearest"
        largest = float(sizes.max(initial=0, where=is_finite)) / (1 if is_numbers else spec.source.white)
        ranges.append(InputRange(largest, mixes and not is_finite.all()))
    largest = max((each.largest for each in ranges), default=0)
    return InputRange((largest or 1) if is_numbers else max(largest, 1), any(each.spreads_nan for each in ranges))


def limits(spec: Spec, component: Component, largest: float = 1.0) -> tuple[float, float]:
    """Return a component's full scale, and the largest error that gpuconv promises. Both are in output units.

    `largest` is that of the `InputRange`.
    """
    format, peak = spec.result.format, spec.result.white * largest
    if format.is_numbers:
        rounding = 0 if format.is_float else TOLERANCE if format.depth == 8 else DEEP_TOLERANCE
        share = LOOSE_TOLERANCE if spec.framing.warp else FLOAT_TOLERANCE if format.is_float else 0
        return largest, 0 if spec.copies_numbers else max(rounding, share * largest)
    if format.is_float and component in format.components:
        peak /= abs(spec.std[format.components.index(component)])
    is_loose = spec.framing.warp or spec.conversion or any(layer.spec.conversion for layer in spec.layers)
    if (bits := format.depth_of(component)) < format.depth:  # It is an 8-bit result that is rounded once more.
        return 2**bits - 1, 0.5 + (2**bits - 1) * (LOOSE_TOLERANCE if is_loose else TOLERANCE / 255)
    if is_loose:
        return peak, peak * LOOSE_TOLERANCE
    return peak, peak * FLOAT_TOLERANCE if format.is_float else TOLERANCE if format.depth == 8 else DEEP_TOLERANCE


@dataclass
class ErrorStatistics:
    """The errors of one component, summed over the samples that have been measured so far."""

    peak: float  # Full scale, for the PSNR.
    tolerance: float
    samples: int = 0
    differing: int = 0  # The number of samples that differ from the rounded reference.
    beyond: int = 0  # The number of samples whose error is beyond the tolerance.
    total: float = 0.0  # The sum of the errors.
    squares: float = 0.0  # The sum of their squares.
    max_error: float = -1.0
    worst: Position = field(default=Position(0, 0, 0))

    def add(self, other: "ErrorStatistics") -> None:
        """Include the samples of `other`."""
        self.tolerance = max(self.tolerance, other.tolerance)
        self.samples += other.samples
        self.differing += other.differing
        self.beyond += other.beyond
        self.total += other.total
        self.squares += other.squares
        if other.max_error > self.max_error:
            self.max_error, self.worst = other.max_error, other.worst

    def result(self, name: str) -> PlaneResult:
        """Return the figures that `verify` reports for a plane of this name."""
        psnr = (
            10 * (2 * math.log10(self.peak) + math.log10(self.samples) - math.log10(self.squares))
            if self.squares
            else math.inf
        )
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
    spreads_nan: bool = False,
) -> ErrorStatistics:
    """Measure some rows of one component, starting at row `top` of frame `frame`.

    A NaN is an infinite error, unless the reference has one too. With `spreads_nan`, only finite samples are compared.

    Each error is multiplied by the reference's `trust` in that sample. A float sample may also be off by the rounding
    of its own type. That is more than the tolerance for float16, and for float32 with a large --mean.
    """
    same = actual == stored(exact, actual.dtype)
    errors = np.subtract(actual, exact, dtype=np.float64) * trust
    if actual.dtype.kind == "f":
        same |= np.isnan(actual) & np.isnan(exact)
        is_excused = ~(np.isfinite(actual) & np.isfinite(exact)) & (same | spreads_nan)
        errors = np.where(is_excused, 0, errors)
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
    """The errors of every component, over any number of frames."""

    statistics: dict[str, ErrorStatistics] = field(default_factory=dict)  # By the component's name.
    bytes_unlike_cpu: int = 0

    def add(self, other: "Findings") -> None:
        """Include the samples of `other`."""
        self.bytes_unlike_cpu += other.bytes_unlike_cpu
        for name, errors in other.statistics.items():
            self.statistics.setdefault(name, ErrorStatistics(errors.peak, errors.tolerance)).add(errors)

    @property
    def psnr(self) -> float:
        """The PSNR of all components together. It is minus infinity if a sample is NaN or infinite."""
        squares = sum(errors.squares / errors.peak / errors.peak for errors in self.statistics.values())
        samples = sum(errors.samples for name, errors in self.statistics.items() if name != "0")  # "0" is padding.
        if not math.isfinite(squares):
            return -math.inf
        return 10 * math.log10(samples / squares) if squares > 1e-24 * samples else math.inf  # Less is float64's own.

    def planes(self) -> list[PlaneResult]:
        """Return the figures that `verify` reports for each plane."""
        return [errors.result(name) for name, errors in self.statistics.items()]

    def causes(self) -> list[Cause]:
        """Return the reasons why the check fails. The list is empty if it passes."""
        causes = [
            Cause(
                "inexact",
                f"{name} is off by {errors.max_error:.4g} in frame {errors.worst.frame}, at x={errors.worst.x}, "
                f"y={errors.worst.y}. It may differ from the reference by at most {errors.tolerance:.3g}.",
            )
            for name, errors in self.statistics.items()
            if errors.beyond
        ]
        if self.bytes_unlike_cpu:
            message = f"The GPU's output differs from the CPU's in {counted(self.bytes_unlike_cpu, 'byte')}."
            causes.append(Cause("unlike-cpu", message))
        return causes


def measure_frame(frame: ConvertedFrame, *, against_cpu: bool) -> Findings:
    """Measure every component of a frame. With `against_cpu`, also convert it on the CPU and compare the bytes."""
    findings, spec = Findings(), frame.spec
    largest, spreads_nan = input_range(spec, frame.source)
    for component, rows, exact, trust in evaluate(spec, frame.source):
        peak, tolerance = limits(spec, component, largest)
        actual = values_of(frame.result, spec.result, component)[rows]
        errors = measure(
            actual, exact, peak, frame.index, rows.start, tolerance=tolerance, trust=trust, spreads_nan=spreads_nan
        )
        findings.add(Findings({component.name: errors}))
    if against_cpu:
        on_cpu = convert_frames(CpuBackend(), frame.plan, frame.source[None])
        findings.bytes_unlike_cpu = int(np.count_nonzero(on_cpu[0] != frame.result))
    return findings


class ComparingSink(Sink[Findings]):
    """A sink that writes nothing. It measures each frame, and collects the errors in `findings`."""

    def __init__(self, *, against_cpu: bool) -> None:
        self.findings = Findings()
        self._against_cpu = against_cpu

    def encode(self, frame: ConvertedFrame) -> Findings:
        return measure_frame(frame, against_cpu=self._against_cpu)

    def write(self, frame: ConvertedFrame, payload: Findings) -> None:
        self.findings.add(payload)
