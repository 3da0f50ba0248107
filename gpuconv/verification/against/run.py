"""Runs `verify --against`: it measures the output under test, diagnoses its worst frame and builds the report."""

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
from gpuconv.system.unnamed_file import UnnamedFile
from gpuconv.verification.against.diff import write_diff
from gpuconv.verification.against.measuring import Comparison, compare
from gpuconv.verification.against.output_under_test import open_output_under_test
from gpuconv.verification.diagnosis import Diagnosis, TestFrame, diagnose
from gpuconv.verification.results import Verification

# The largest errors, on the 8-bit scale, that rounding and fixed-point arithmetic explain. The first is a little more
# than a half, because fitted coefficients are not known exactly.
_ROUNDING_ERROR = 0.6
_FIXED_POINT_ERROR = 1.6


def verify_against(
    input: str | UnnamedFile,
    against: str,
    tolerance: float,
    diff: str | None,
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Verification:
    """Check that the file `against` is `input` converted with `options`. `tolerance` is on the 8-bit scale."""
    started, output_warnings = time.perf_counter(), WarningQueue()
    if input == against == "-":
        raise UsageError("The input and --against cannot both be standard input. Name a file for one of them.")
    with (
        open_output_under_test(against, options, output_warnings.add) as output,
        open_job(input, replace(options, device="reference"), output.target) as job,
    ):
        is_picture = not job.spec.result.format.is_numbers
        if diff and not is_picture:
            raise UsageError("--diff draws pictures, and the result is plain numbers. Leave it out.")
        inputs = job.reader.identities | output.identities
        sheet = ContactSheet("diff", diff, inputs, overwrite=options.overwrite) if diff else None
        comparison = Comparison() if options.explain else compare(job, output, tolerance, progress)
        job.warnings.add(*output_warnings.messages)
        job.warnings.issue()

    worst, planes = comparison.worst, comparison.findings.planes()
    differs = any(plane.differing for plane in planes)
    can_diagnose = is_picture and not job.spec.result.format.packing  # The model of faults does not pack bits.
    diagnosis = diagnose(worst.test_frame) if worst and differs and can_diagnose else None
    if sheet and worst:
        write_diff(sheet, worst.test_frame, worst.index)
    notes = job.notes + (diagnosis.tolerated if diagnosis else [])
    if output.lossy:
        notes.append(f"{output.name} has lossy compression, which adds noise. A PNG file would be exact.")
    if worst and worst.test_frame.frame_format.format.is_float and (count := _count_not_finite(worst.test_frame)):
        notes.append(f"Frame {worst.index} of {output.name} has NaN or infinity in {counted(count, 'sample')}.")
    causes = diagnosis.causes if diagnosis else []
    if output.target.type.kind not in (
        "raw",
        "array",
    ):  # the other kinds cannot hold every format, so do not suggest one
        causes = [replace(cause, flags=[]) if "--format" in cause.flags else cause for cause in causes]
    passed = comparison.frames > 0 and not (comparison.mismatches or comparison.findings.causes())
    return Verification(
        passed=passed,
        input=str(input),
        frames=comparison.frames,
        device=job.backend.name,
        device_detail=job.backend.detail,
        tolerance=max((plane.tolerance for plane in planes), default=tolerance),
        planes=planes,
        causes=comparison.mismatches + causes,
        checks=[],
        seconds=time.perf_counter() - started,
        source_summary=source_text(job.spec),
        plan=plan_text(job.plan),
        notes=notes,
        warnings=job.warnings.messages,
        against=against,
        against_summary=result_text(worst.test_frame.spec if worst else job.spec),
        diff=diff if worst else None,
        diagnosed_frame=worst.index if worst and diagnosis else None,
        error=diagnosis.error if diagnosis else None,
        remaining=diagnosis.remaining if diagnosis else None,
        conclusion=None if options.explain else _conclusion(comparison, diagnosis, tolerance, passed),
    )


def _count_not_finite(test_frame: TestFrame) -> int:
    return sum(
        int(np.sum(~np.isfinite(values_of(test_frame.result, test_frame.frame_format, part))))
        for part in test_frame.components
    )


def _conclusion(comparison: Comparison, diagnosis: Diagnosis | None, tolerance: float, passed: bool) -> str:
    """Return the last paragraph of the report: whether the file passed, and how much the causes explain."""
    if not comparison.frames:
        return "Failed."
    within = f"within {tolerance:g} step{'' if tolerance == 1 else 's'} of the correct value"
    if comparison.worst and comparison.worst.test_frame.spec.copies_numbers:
        within = "exactly right"
    outcome = f"Passed: every sample is {within}."
    if failing := sum(plane.beyond for plane in comparison.findings.statistics.values()):
        outcome = f"Failed: {counted(failing, 'sample')} {'is' if failing == 1 else 'are'} not {within}."
    elif not passed:
        outcome = f"Failed: the file is not what the options describe. Apart from that, every sample is {within}."
    if not (diagnosis and diagnosis.remaining and diagnosis.remaining_inside):
        return outcome
    before, after, interior = diagnosis.error, diagnosis.remaining, diagnosis.remaining_inside
    remark = ""
    if interior.max_error <= _ROUNDING_ERROR < after.max_error:
        remark = " All of that error is at the picture's edges, which converters extend in different ways."
    elif after.max_error <= _FIXED_POINT_ERROR:
        remark = " Fixed-point arithmetic, or rounding more than once, gives an error of about this size."
    if not diagnosis.causes:
        only_rounding = before.max_error <= _ROUNDING_ERROR and not failing
        return outcome if only_rounding else f"{outcome} No known fault explains the difference.{remark}"
    if after.max_error <= _ROUNDING_ERROR * diagnosis.quantum:
        remark = " What remains is only rounding."
    return (
        f"{outcome} When {'this cause is' if len(diagnosis.causes) == 1 else 'these causes are'} taken into account, "
        f"the RMS error falls from {before.rms_error:.2f} to {after.rms_error:.2f} steps, and the largest error from "
        f"{before.max_error:.2f} to {after.max_error:.2f}.{remark or ' No known fault explains the rest.'}"
    )
