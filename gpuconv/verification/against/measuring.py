"""Each frame of theirs against the reference."""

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
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.system.host import usable_cores
from gpuconv.verification.against.lengths import NoFrameError
from gpuconv.verification.against.theirs import Theirs
from gpuconv.verification.compare import TOLERANCE, Findings, limits, measure
from gpuconv.verification.diagnosis import TestFrame
from gpuconv.verification.results import Cause

_MOST_PIXELS_IN_FLIGHT = 2**25


@dataclass(frozen=True)
class Measured:
    index: int
    scene: TestFrame
    findings: Findings

    @property
    def badness(self) -> tuple[bool, float]:
        tallies = self.findings.statistics.values()
        squares = sum(tally.squares / tally.peak**2 / tally.samples for tally in tallies if tally.differing)
        return any(tally.beyond for tally in tallies), math.inf if math.isnan(squares) else squares


@dataclass
class Comparison:
    findings: Findings = field(default_factory=Findings)
    frames: int = 0
    worst: Measured | None = None
    misfits: list[Cause] = field(default_factory=list)  # each fails the file, whatever its samples are

    def add(self, frame: Measured) -> None:
        self.frames += 1
        self.findings.add(frame.findings)
        if not self.worst or frame.badness > self.worst.badness:
            self.worst = frame

    def note(self, misfits: list[Cause]) -> None:
        self.misfits += [new for new in misfits if all(new.id != old.id for old in self.misfits)]


def compare(job: Job, theirs: Theirs, steps: float, progress: Callable[[Progress], None] | None) -> Comparison:
    comparison, pending = Comparison(), deque[Future[Measured]]()
    pixels = job.spec.source.size.pixels + job.spec.result.size.pixels
    threads = min(job.options.threads or usable_cores(), max(1, _MOST_PIXELS_IN_FLIGHT // pixels))

    def settle(leave: int) -> None:
        while len(pending) > leave:
            comparison.add(pending.popleft().result())
        job.warnings.issue()
        if progress:
            progress(Progress(comparison.frames, job.source.expected))

    repeats = theirs.target.type.kind == "array" and job.options.count
    settle(0)
    with ThreadPoolExecutor(threads) as pool:
        for paired, (header, spec, source) in enumerate(_inputs(job, theirs)):
            try:
                found = theirs.next(spec, source, repeats or job.source.expected)
            except NoFrameError as error:
                comparison.note([error.cause])
                break
            if not found:
                settle(0)
                comparison.note(
                    [
                        _count_misfit(
                            job, theirs, paired, ran_out=True, shares_plan_with=not comparison.findings.causes()
                        )
                    ]
                )
                break
            comparison.note(found.misfits)
            if found.changes:
                spec = build_spec(
                    header.frame_format, replace(job.options, **found.changes), header.layers, job.negotiation.needs
                )
            frame_format = replace(spec.result, layout=found.frame_format.layout)
            scene = TestFrame(spec, source, job.source.kind == "raw", found.data, frame_format, [])
            pending.append(pool.submit(_measured, header.index, scene, steps))
            settle(threads - 1)
        else:
            settle(0)
            if not comparison.frames:
                raise job.source.nothing_selected(job.first.index)
            if (theirs.frames or 0) > comparison.frames:
                comparison.note([_count_misfit(job, theirs, comparison.frames, ran_out=False)])
        settle(0)
    return comparison


def _inputs(job: Job, theirs: Theirs) -> Iterator[tuple[FrameInfo, Spec, Bytes]]:
    for header, plan in job.planned_frames():
        spec = plan.spec
        source = np.zeros(spec.input_bytes, np.uint8)
        if not job.reader.read_into(source.data, spec):
            return
        yield from [(header, spec, source)] * (header.repeats if theirs.target.type.kind == "array" else 1)


def _count_misfit(job: Job, theirs: Theirs, paired: int, *, ran_out: bool, shares_plan_with: bool = False) -> Cause:
    """Unless its frames are `shares_plan_with`, they may be others than the first."""
    if not ran_out:
        message = f"{theirs.name} holds {counted(theirs.frames or 0, 'frame')}, and should hold {paired:,}."
        return Cause("length", message, "Write each selected frame once. An old file may have been appended to.")
    flags = ["--frames", str(paired)] if shares_plan_with and paired and not job.options.given_in("Selection") else []
    message = f"{theirs.name} holds {counted(paired, 'frame')}, and more of the input's are selected."
    return Cause("length", message, "Write them all, or say which it holds with --frame, --frames or --fps.", flags)


def _measured(index: int, scene: TestFrame, steps: float) -> Measured:
    """It also fills in the scene's expected planes."""
    findings, spec, format = Findings(), scene.spec, scene.frame_format.format
    scene.expected.extend(
        np.empty(format.samples(part, spec.result.size)[::-1], np.float32) for part in scene.components
    )
    found = {part: values_of(scene.result, scene.frame_format, part) for part in (*scene.components, *format.padding)}
    for part, rows, exact, trust in evaluate(spec, scene.source):
        peak, limit = _limits(spec, part, steps)
        tally = measure(found[part][rows], exact, peak, index, rows.start, tolerance=limit, trust=trust)
        findings.add(Findings({part.name: tally}))
        if part in scene.components:
            with np.errstate(over="ignore"):
                scene.expected[scene.components.index(part)][rows] = exact
    return Measured(index, scene, findings)


def _limits(spec: Spec, part: Component, steps: float) -> tuple[float, float]:
    """An integer may be so many steps from the right integer, which is itself half a step from the exact value."""
    peak, promised = limits(spec, part)
    allowed = steps * peak / 255
    return peak, max(promised, allowed, 0 if spec.result.format.is_float else math.floor(allowed) + TOLERANCE)
