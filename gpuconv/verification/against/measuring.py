"""Pairs each frame of the output under test with an input frame, and measures it against the reference."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from gpuconv.backends.reference import evaluate, values_of
from gpuconv.engine.job import Job
from gpuconv.engine.report import Progress
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameInfo
from gpuconv.model.text import counted
from gpuconv.planning.colour_management import OutputNeeds
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.system.host import usable_cores
from gpuconv.verification.against.headerless import NoFrameError
from gpuconv.verification.against.output_under_test import OutputUnderTest
from gpuconv.verification.against.plain_frames import with_plain_formats
from gpuconv.verification.compare import TOLERANCE, Findings, input_range, limits, measure
from gpuconv.verification.diagnosis import TestFrame
from gpuconv.verification.results import Cause

_MAX_PIXELS_IN_FLIGHT = 2**25  # limits the number of threads, and so the memory, for large frames


@dataclass(frozen=True)
class MeasuredFrame:
    """One frame under test, with its errors. `index` is the index of its input frame."""

    index: int
    spec: Spec
    test_frame: TestFrame
    findings: Findings

    @property
    def severity(self) -> tuple[bool, float]:
        """A key that orders frames from best to worst: whether the frame fails, and then its PSNR."""
        return bool(self.findings.causes()), -self.findings.psnr


@dataclass
class Comparison:
    """The errors of all frames so far. Only the worst frame is kept, for the diagnosis."""

    findings: Findings = field(default_factory=Findings)
    frames: int = 0
    worst: MeasuredFrame | None = None
    min_psnr: float = math.inf
    mismatches: list[Cause] = field(default_factory=list)  # each of these fails the file, whatever its samples are

    def add_frame(self, frame: MeasuredFrame) -> None:
        """Add a frame's errors to the totals."""
        self.frames += 1
        self.findings.add(frame.findings)
        self.min_psnr = min(self.min_psnr, frame.findings.psnr)
        if not self.worst or frame.severity > self.worst.severity:
            self.worst = frame

    def add_mismatches(self, *mismatches: Cause) -> None:
        """Record mismatches. Only the first with each id is kept."""
        self.mismatches += [new for new in mismatches if all(new.id != old.id for old in self.mismatches)]


def compare(
    job: Job, output: OutputUnderTest, tolerance: float, progress: Callable[[Progress], None] | None
) -> Comparison:
    """Measure every frame of `output`, on several threads. `tolerance` is on the 8-bit scale."""
    comparison, pending = Comparison(), deque[Future[MeasuredFrame]]()
    pixels = job.spec.source.size.pixels + job.spec.result.size.pixels
    threads = min(job.options.threads or usable_cores(), max(1, _MAX_PIXELS_IN_FLIGHT // pixels))

    def collect(max_pending: int = 0) -> None:
        """Wait until at most `max_pending` frames are being measured, and report the progress."""
        while len(pending) > max_pending:
            comparison.add_frame(pending.popleft().result())
        job.warnings.issue()
        if progress:
            progress(Progress(comparison.frames, job.source.expected))

    count = job.options.count and min(job.options.count, job.options.limit or job.options.count)
    array_count = output.target.type.kind == "array" and count  # An array repeats frames to hold exactly so many.
    collect()
    with ThreadPoolExecutor(threads) as pool:
        for info, needs, spec, source in _input_frames(job, output):
            try:
                frame = output.next_frame(spec, source, array_count or job.source.expected)
            except NoFrameError as error:
                comparison.add_mismatches(error.args[0])
                break
            if not frame:
                collect()
                comparison.add_mismatches(_too_few_frames(job, output, comparison))
                break
            comparison.add_mismatches(*frame.mismatches)
            if frame.changes:
                spec = build_spec(info.frame_format, replace(job.options, **frame.changes), info.layers, needs)
            frame_format = replace(spec.result, layout=frame.frame_format.layout)
            test_frame = TestFrame(spec, source, job.source.kind == "raw", frame.data, frame_format, [])
            pending.append(pool.submit(_measure_frame, info.index, test_frame, tolerance))
            collect(threads - 1)
        else:
            collect()
            if not comparison.frames:
                raise job.source.nothing_selected(job.first.index)
            if (frames := output.count_frames()) > comparison.frames:
                message = f"{output.name} holds {frames:,} frames, but should hold {comparison.frames:,}."
                fix = "Write each selected frame once. Check that the program did not append to an old file."
                comparison.add_mismatches(Cause("length", message, fix))
        collect()
    return comparison


def _input_frames(job: Job, output: OutputUnderTest) -> Iterator[tuple[FrameInfo, OutputNeeds, Spec, Bytes]]:
    """Yield each selected input frame with its Spec. For an array, `--count` may repeat a frame."""
    for info, plan in job.planned_frames():
        needs = output.needs(plan.spec, usual := job.negotiation.needs)
        spec = plan.spec if needs == usual else build_spec(info.frame_format, job.options, info.layers, needs)
        source = np.zeros(spec.input_bytes, np.uint8)
        if not job.reader.read_into(source.data, spec):
            return
        yield from [(info, needs, spec, source)] * (info.repeats if output.target.type.kind == "array" else 1)


def _too_few_frames(job: Job, output: OutputUnderTest, comparison: Comparison) -> Cause:
    """Return the mismatch for an output that ends before the selected input frames do.

    `--frames N` is suggested only if the N frames passed. Otherwise they may not be the first N frames of the input.
    """
    count = comparison.frames
    are_first = count and not comparison.findings.causes() and not job.options.given_in("Selection")
    message = f"{output.name} holds {counted(count, 'frame')}, but more input frames than that are selected."
    fix = "Write all of them, or tell verify which frames the file holds with --frame, --frames or --fps."
    return Cause("length", message, fix, ["--frames", str(count)] if are_first else [])


def _measure_frame(index: int, test_frame: TestFrame, tolerance: float) -> MeasuredFrame:
    """Measure one frame against the reference, and store the reference's planes in `test_frame.expected`."""
    findings, spec, format = Findings(), test_frame.spec, test_frame.format
    parts = (*format.components, *format.padding)
    actual = {part: values_of(test_frame.result, test_frame.frame_format, part) for part in parts}
    test_frame.expected.extend(np.empty(actual[part].shape, np.float32) for part in format.components)
    largest, spreads_nan = input_range(spec, test_frame.source)
    for part, rows, exact, trust in evaluate(spec, test_frame.source):
        if part == format.filler:  # Another program may put anything there.
            continue
        peak, limit = _peak_and_limit(spec, part, tolerance, largest)
        errors = measure(
            actual[part][rows], exact, peak, index, rows.start, tolerance=limit, trust=trust, spreads_nan=spreads_nan
        )
        findings.add(Findings({part.name: errors}))
        if part in test_frame.components:
            with np.errstate(over="ignore"):
                test_frame.expected[test_frame.components.index(part)][rows] = exact
    return MeasuredFrame(index, spec, with_plain_formats(test_frame), findings)


def _peak_and_limit(spec: Spec, part: Component, tolerance: float, largest: float) -> tuple[float, float]:
    """Return full scale and the largest error that passes, both in the output's units.

    An integer sample may be `tolerance` away from the correctly rounded value, which can itself be a half away from the
    exact value. The limit is never tighter than the accuracy that gpuconv promises for its own output.
    """
    peak, promised = limits(spec, part, largest)
    if spec.copies_numbers:  # The next index is not nearly right.
        return peak, promised
    is_count = spec.result.format.is_numbers and not spec.result.format.is_float
    allowed = tolerance if is_count else tolerance * peak / 255
    return peak, max(promised, allowed, 0 if spec.result.format.is_float else float(np.floor(allowed)) + TOLERANCE)
