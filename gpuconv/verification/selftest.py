"""The self-test, which converts seeded noise with the options of each case and measures the errors."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from gpuconv.backends.base import Backend, convert_frames
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.engine.report import Progress
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.options.table import Options, as_flags
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.planning.spec import build_spec
from gpuconv.sources.layers import still_layers
from gpuconv.verification.cases import Case, cases, noise
from gpuconv.verification.compare import TOLERANCE, Findings, measure_frame
from gpuconv.verification.results import Check

FRAMES_PER_CASE = 2


def run_selftest(
    backend: Backend, threads: int, progress: Callable[[Progress], None] | None, *, against_cpu: bool
) -> tuple[Findings, list[Check]]:
    """Run every case on a backend. Returns the errors over all cases, and the outcome of each case.

    The overall errors combine the planes that have the 8-bit tolerance. The other planes have other units, so such a
    plane is included only if it fails, and then under a name of its own.
    """
    random = np.random.default_rng(0)
    overall, checks, all_cases = Findings(), list[Check](), cases()
    planned = [_plan_case(case, backend.name) for case in all_cases]
    if isinstance(backend, CudaBackend):
        backend.prepare(plan for _, plan in planned)
    for case, (frame_format, plan) in zip(all_cases, planned, strict=True):
        frames = noise(frame_format, FRAMES_PER_CASE, random)
        results = convert_frames(backend, plan, frames, threads)
        findings = Findings()
        for index, (source, result) in enumerate(zip(frames, results, strict=True), FRAMES_PER_CASE * len(checks)):
            frame = ConvertedFrame(FrameInfo(index, Fraction(0), frame_format), plan, source, result)
            findings.add(measure_frame(frame, against_cpu=against_cpu))
        for name, errors in findings.statistics.items():
            if errors.tolerance == TOLERANCE:
                overall.add(Findings({name: errors}))
            elif errors.beyond:
                overall.add(Findings({f"{name} of {plan.spec.result.format.title}": errors}))
        overall.bytes_unlike_cpu += findings.bytes_unlike_cpu
        worst = max(findings.statistics.values(), key=lambda errors: errors.max_error / errors.tolerance)
        checks.append(Check(_command_line(case), not findings.causes(), worst.max_error, worst.tolerance))
        if progress:
            progress(Progress(FRAMES_PER_CASE * len(checks), FRAMES_PER_CASE * len(all_cases)))
    return overall, checks


def _plan_case(case: Case, device: str) -> tuple[FrameFormat, FramePlan]:
    """Return the format of a case's input, and the plan that converts it."""
    options = Options.parse(case | {"device": device})
    assert options.in_format and options.in_size
    frame_format = raw_frame_format(options.in_format, options.in_size, options)
    return frame_format, build_plan(build_spec(frame_format, options, still_layers(options, lambda _: None)))


def _command_line(case: Case) -> str:
    """Return a case's options as flags. A picture is shown as NOISE."""
    shown = {name: "NOISE" if isinstance(value, np.ndarray | tuple) else value for name, value in case.items()}
    return " ".join(as_flags(shown))
