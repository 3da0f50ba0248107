"""From the two files to a `Verification`."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuconv.backends.reference import values_of
from gpuconv.engine.job import open_job
from gpuconv.engine.public_calls import WarningQueue
from gpuconv.engine.report import Progress
from gpuconv.errors import UsageError
from gpuconv.filetypes.contact_sheet import ContactSheet
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.planning.describe import result_text, source_text
from gpuconv.planning.explain import plan_text
from gpuconv.verification.against.diff import write_diff
from gpuconv.verification.against.measuring import Comparison, compare
from gpuconv.verification.against.theirs import open_theirs
from gpuconv.verification.diagnosis import Diagnosis, TestFrame, diagnose
from gpuconv.verification.results import Verification

_ROUNDING = 0.6  # steps; a fitted matrix is not known much better
_FIXED_POINT = 1.6


def verify_against(
    input: str | os.PathLike[str],
    against: str,
    steps: float,
    diff: str | None,
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Verification:
    started, gathered = time.perf_counter(), WarningQueue()
    if input == against == "-":
        raise UsageError("The input and --against cannot both be standard input. Name a file for one of them.")
    with (
        open_theirs(against, gathered.add) as theirs,
        open_job(input, replace(options, device="reference"), theirs.target) as job,
    ):
        inputs = job.reader.identities | theirs.identities
        sheet = ContactSheet("diff", diff, inputs, overwrite=options.overwrite) if diff else None
        comparison = Comparison() if options.explain else compare(job, theirs, steps, progress)
        for message in gathered.messages:
            job.warnings.add(message)
        job.warnings.issue()

    worst, planes = comparison.worst, comparison.findings.planes()
    diagnosis = diagnose(worst.scene) if worst and any(plane.differing for plane in planes) else None
    if sheet and worst:
        write_diff(sheet, worst.scene, worst.index)
    notes = job.notes + (diagnosis.tolerated if diagnosis else [])
    notes += [f"{theirs.name} is compressed with loss, which adds noise. A PNG would be exact."] * theirs.lossy
    if worst and worst.scene.frame_format.format.is_float and (count := _not_finite(worst.scene)):
        notes.append(f"Frame {worst.index} of {theirs.name} has {counted(count, 'value')} of NaN or infinity.")
    causes = diagnosis.causes if diagnosis else []
    if theirs.target.type.kind not in ("raw", "array"):  # which alone hold any format
        causes = [replace(cause, flags=[]) if "--format" in cause.flags else cause for cause in causes]
    passed = comparison.frames > 0 and not (comparison.misfits or comparison.findings.causes())
    return Verification(
        passed=passed,
        input=os.fspath(input),
        frames=comparison.frames,
        device=job.backend.name,
        device_detail=job.backend.detail,
        tolerance=max((plane.tolerance for plane in planes), default=steps),
        planes=planes,
        causes=comparison.misfits + causes,
        checks=[],
        seconds=time.perf_counter() - started,
        source_summary=source_text(job.spec),
        plan=plan_text(job.plan),
        notes=notes,
        warnings=job.warnings.messages,
        against=against,
        against_summary=result_text(worst.scene.spec if worst else job.spec),
        diff=diff if worst else None,
        diagnosed_frame=worst.index if worst and diagnosis else None,
        error=diagnosis.error if diagnosis else None,
        remaining=diagnosis.remaining if diagnosis else None,
        conclusion=None if options.explain else _conclusion(comparison, diagnosis, steps, passed),
    )


def _not_finite(scene: TestFrame) -> int:
    return sum(
        int(np.sum(~np.isfinite(values_of(scene.result, scene.frame_format, part)))) for part in scene.components
    )


def _conclusion(comparison: Comparison, diagnosis: Diagnosis | None, steps: float, passed: bool) -> str:
    within = f"within {steps:g} step{'' if steps == 1 else 's'} of the right value"
    verdict = f"Passed: every sample is {within}." if passed else "Failed."
    if not comparison.frames:
        return verdict
    if beyond := sum(tally.beyond for tally in comparison.findings.statistics.values()):
        verdict = f"Failed: {counted(beyond, 'sample')} {'is' if beyond == 1 else 'are'} not {within}."
    elif not passed:
        verdict = f"Failed, though read that way every sample is {within}."
    if not (diagnosis and diagnosis.remaining and diagnosis.remaining_inside):
        return verdict
    before, left, inside = diagnosis.error, diagnosis.remaining, diagnosis.remaining_inside
    remark = ""
    if inside.max_error <= _ROUNDING < left.max_error:
        remark = " All of that is at the picture's edges, which converters extend in different ways."
    elif left.max_error <= _FIXED_POINT:
        remark = " Fixed-point arithmetic, or rounding more than once, leaves about as much."
    if not diagnosis.causes:
        if before.max_error <= _ROUNDING and not beyond:
            return verdict
        return f"{verdict} No known fault explains the difference.{remark}"
    rest = (
        " That is only rounding."
        if left.max_error <= _ROUNDING * diagnosis.quantum
        else remark or " No known fault explains the rest."
    )
    return (
        f"{verdict} With {'this cause' if len(diagnosis.causes) == 1 else 'these causes'} allowed for, the error "
        f"falls from {before.rms_error:.2f} to {left.rms_error:.2f} steps RMS, and from {before.max_error:.2f} to "
        f"{left.max_error:.2f} at worst.{rest}"
    )
