"""The self-test: seeded noise through each case."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from gpuconv.backends.base import Backend, convert_frames
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.engine.report import Progress
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.options.table import Options, flag
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.planning.spec import build_spec
from gpuconv.sources.layers import still_layers
from gpuconv.verification.cases import Case, cases, noise
from gpuconv.verification.compare import TOLERANCE, Findings, examine
from gpuconv.verification.results import Check

FRAMES = 2


def run_selftest(
    backend: Backend, threads: int, progress: Callable[[Progress], None] | None, *, against_cpu: bool
) -> tuple[Findings, list[Check]]:
    """The findings pool the planes that are held to the 8-bit limit, and any that fail: the rest have other units."""
    random = np.random.default_rng(0)
    overall, checks, all_cases = Findings(), list[Check](), cases()
    planned = [_planned(case, backend.name) for case in all_cases]
    if isinstance(backend, CudaBackend):
        backend.prepare(plan for _, plan in planned)
    for case, (frame_format, plan) in zip(all_cases, planned, strict=True):
        frames = noise(frame_format, FRAMES, random)
        results = convert_frames(backend, plan, frames, threads)
        findings = Findings()
        for index, (source, result) in enumerate(zip(frames, results, strict=True), FRAMES * len(checks)):
            frame = ConvertedFrame(FrameInfo(index, Fraction(0), frame_format), plan, source, result)
            findings.add(examine(frame, against_cpu=against_cpu))
        tallies = findings.tallies
        pooled = {
            name if tally.tolerance == TOLERANCE else f"{name} of {plan.spec.result.format.title}": tally
            for name, tally in tallies.items()
            if tally.tolerance == TOLERANCE or tally.beyond
        }
        overall.add(replace(findings, tallies=pooled))
        worst = max(tallies.values(), key=lambda tally: tally.max_error / tally.tolerance)
        checks.append(Check(_name(case), not findings.causes(), worst.max_error, worst.tolerance))
        if progress:
            progress(Progress(FRAMES * len(checks), FRAMES * len(all_cases)))
    return overall, checks


def _planned(case: Case, device: str) -> tuple[FrameFormat, FramePlan]:
    options = Options.parse(case | {"device": device})
    assert options.in_format and options.in_size
    frame_format = raw_frame_format(options.in_format, options.in_size, options)
    return frame_format, build_plan(build_spec(frame_format, options, still_layers(options, lambda _: None)))


def _name(case: Case) -> str:
    def typed(value: object) -> str:
        return "" if value is True else f" {value}" if isinstance(value, str | int | float) else " NOISE"

    return " ".join(flag(key) + typed(value) for key, value in case.items() if value is not None and value is not False)
