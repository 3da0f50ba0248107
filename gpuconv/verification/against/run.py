"""Runs `verify --against`: it measures the output under test, diagnoses its worst frame and builds the report."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from gpuconv.engine.job import open_job
from gpuconv.engine.public_calls import WarningQueue
from gpuconv.engine.report import Progress
from gpuconv.errors import UsageError
from gpuconv.filetypes.contact_sheet import ContactSheet
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.planning import describe
from gpuconv.planning.explain import plan_text
from gpuconv.system.unnamed_file import UnnamedFile
from gpuconv.verification.against.diff import write_diff
from gpuconv.verification.against.headerless import FITS
from gpuconv.verification.against.measuring import Comparison, compare
from gpuconv.verification.against.output_under_test import open_output_under_test
from gpuconv.verification.diagnosis import Diagnosis, diagnose, observe
from gpuconv.verification.results import Cause, Observation, Psnr, Verification

_LENGTH_FIX = "Check the size, the pixel format and the padding of what the program writes."
_REMAINDERS = {
    "rounding": "only rounding",
    "fixed point": "nearly all as small as the error of fixed-point arithmetic",
    "noise": "noise with no structure",
    "compression": "fine detail, as lossy compression leaves it",
}


def verify_against(
    input: str | UnnamedFile,
    against: str,
    tolerance: float,
    min_psnr: float | None,
    diff: str | None,
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Verification:
    """Check that the file `against` is `input` converted with `options`.

    No sample may be off by more than `tolerance` 8-bit steps, and no frame may have a PSNR below `min_psnr`.
    """
    started, output_warnings = time.perf_counter(), WarningQueue()
    if input == against == "-":
        raise UsageError("The input and --against cannot both be standard input. Name a file for one of them.")
    with (
        open_output_under_test(against, options, output_warnings.add, takes_video=bool(min_psnr)) as output,
        open_job(input, replace(options, device="reference"), output.target) as job,
    ):
        is_picture = not job.spec.result.format.is_numbers
        if not is_picture and (flag := "--diff" if diff else "--min-psnr" if min_psnr else None):
            raise UsageError(f"{flag} is for pictures, and the result is plain numbers. Leave it out.")
        inputs = job.reader.identities | output.identities
        sheet = ContactSheet("diff", diff, inputs, overwrite=options.overwrite) if diff else None
        comparison = Comparison() if options.explain else compare(job, output, tolerance, progress)
        job.warnings.add(*output_warnings.messages)
        job.warnings.issue()

    worst, planes = comparison.worst, comparison.findings.planes()
    spec = worst.spec if worst else job.spec  # It follows the file's tags, and the job's does not.
    differs = any(plane.differing for plane in planes)
    can_diagnose = is_picture and not spec.result.format.packing  # The fault model does not pack bits.
    diagnosis = diagnose(worst.test_frame, lossy=output.lossy) if worst and differs and can_diagnose else None
    if sheet and worst:
        write_diff(sheet, worst.test_frame, worst.index)
    notes = describe.notes(spec, job.options) + (diagnosis.tolerated if diagnosis and not min_psnr else [])
    if output.lossy and diagnosis and diagnosis.remainder != "rounding" and not min_psnr:
        notes.append(f"{output.name} may have lossy compression, which adds noise. Use --min-psnr, or a PNG file.")
    if any(math.isinf(plane.max_error) for plane in planes):
        notes.append(f"{output.name} has samples that are NaN or infinity.")
    mismatches, causes = comparison.mismatches, diagnosis.causes if diagnosis else []
    if output.target.type.kind not in ("raw", "array"):  # The other kinds cannot hold every format.
        causes = [replace(cause, flags=[]) if "--format" in cause.flags else cause for cause in causes]
    psnr = Psnr(comparison.min_psnr, comparison.findings.psnr) if worst else None
    samples_pass = not comparison.findings.causes() and comparison.min_psnr >= (min_psnr or -math.inf)
    passed = comparison.frames > 0 and samples_pass and not mismatches
    observations = observe(worst.test_frame) if worst and is_picture and not (samples_pass or causes) else []
    if not (diagnosis.remainder if diagnosis else samples_pass):  # Nothing confirms the guesses, so only facts remain.
        for number, cause in enumerate(mismatches):
            fact, _, guess = cause.message.partition(FITS)
            mismatches[number] = Cause("length", fact, _LENGTH_FIX) if guess else replace(cause, flags=[])
            observations += [Observation("length", f"The file was read as {guess}")] if guess else []
    return Verification(
        passed=passed,
        input=str(input),
        frames=comparison.frames,
        device=job.backend.name,
        device_detail=job.backend.detail,
        tolerance=max((plane.tolerance for plane in planes), default=tolerance),
        planes=planes,
        causes=mismatches + causes,
        checks=[],
        seconds=time.perf_counter() - started,
        source_summary=describe.source_text(job.spec),
        plan=plan_text(job.plan),
        notes=notes,
        warnings=job.warnings.messages,
        against=against,
        against_summary=describe.result_text(spec),
        diff=diff if worst else None,
        diagnosed_frame=worst.index if worst and diagnosis else None,
        error=diagnosis.error if diagnosis else None,
        remaining=diagnosis.remaining if diagnosis else None,
        observations=observations,
        psnr=psnr,
        min_psnr=min_psnr,
        conclusion=None if options.explain else _outcome(comparison, tolerance, min_psnr) + _remark(diagnosis),
    )


def _outcome(comparison: Comparison, tolerance: float, min_psnr: float | None) -> str:
    """Say whether the file passed."""
    if not comparison.worst:
        return "Failed."
    failing = sum(plane.beyond for plane in comparison.findings.statistics.values())
    samples = f"{counted(failing, 'sample')} {'is' if failing == 1 else 'are'} not" if failing else "every sample is"
    within = f"within {tolerance:g} step{'' if tolerance == 1 else 's'} of the correct value"
    finding = f"{samples} {'exactly right' if comparison.worst.spec.copies_numbers else within}."
    if min_psnr:
        failing = comparison.min_psnr < min_psnr
        finding = f"the worst frame has a PSNR of {comparison.min_psnr:.2f} dB, which is {'' if failing else 'not '}"
        finding += f"below {min_psnr:g} dB. The average is {comparison.findings.psnr:.2f} dB."
    if comparison.mismatches and not failing:
        return f"Failed: the file is not what the options describe. Apart from that, {finding}"
    return f"{'Failed' if failing else 'Passed'}: {finding}"


def _remark(diagnosis: Diagnosis | None) -> str:
    """Say how much of the error the causes explain, and what the rest is."""
    if not (diagnosis and diagnosis.remaining):
        return ""
    if not diagnosis.remainder:
        return " No known fault explains the difference."
    before, after, kind = diagnosis.error, diagnosis.remaining, _REMAINDERS[diagnosis.remainder]
    where = " away from the picture's edges" if diagnosis.remainder != "rounding" or after.max_error > 0.6 else ""
    if not diagnosis.causes:
        return "" if before.max_error <= 0.6 else f" No known fault was found. The difference{where} is {kind}."
    causes = "this cause is" if len(diagnosis.causes) == 1 else "these causes are"
    fall = f"the RMS error falls from {before.rms_error:.2f} to {after.rms_error:.2f} steps"
    return f" When {causes} taken into account, {fall}. What remains{where} is {kind}."
