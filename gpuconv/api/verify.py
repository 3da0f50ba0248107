"""`gpuconv.verify`, which checks a device, or another program's output, against the reference."""

import math
import os
import time
from collections.abc import Callable

from gpuconv.backends.choice import choose_backend
from gpuconv.engine.job import open_job
from gpuconv.engine.public_calls import WarningQueue, check_arguments
from gpuconv.engine.report import Progress
from gpuconv.errors import UsageError
from gpuconv.options.table import DECLARATIONS, DEFAULT_TOLERANCE, Options, parse_value
from gpuconv.planning.describe import source_text
from gpuconv.planning.explain import plan_text
from gpuconv.sources.memory import Input, resolve_input
from gpuconv.system.host import usable_cores
from gpuconv.verification.compare import TOLERANCE, ComparingSink
from gpuconv.verification.results import Check, Verification
from gpuconv.verification.selftest import FRAMES_PER_CASE, run_selftest

_SELFTEST_OPTIONS = ("device", "threads")


def verify(
    input: Input | None = None,
    *,
    against: str | os.PathLike[str] | None = None,
    tolerance: float | str | None = None,
    min_psnr: float | str | None = None,
    diff: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: object,
) -> Verification:
    """Convert on the chosen device, and measure the result against the float64 reference.

    It takes the options of `convert`. Without an input, it runs a self-test on seeded noise. To pass, a GPU must also
    give the same bytes as the CPU. A mismatch raises no exception: the result's `passed` is False. It is also False
    with `explain=True`, which compares nothing.

    With `against`, it measures that file instead, which is the output that another program made from the input. The
    file passes if every sample is within `tolerance` 8-bit steps. With `min_psnr`, it passes instead if every frame has
    that PSNR in dB, and it may be encoded video. The result's `causes` say why it differs, or else its `observations`
    say where. If `diff` is a path, a picture of the difference is written there.
    """
    started = time.perf_counter()
    check_arguments(progress)
    parsed = Options.parse(options)
    parsed.refuse(parsed.given_in("Encoding"), "does not apply to verify, which encodes nothing. Leave it out.")
    if diff is None:
        parsed.refuse(["overwrite"], "does not apply to verify, which writes no file without --diff. Leave it out.")
    if against is not None:
        from gpuconv.verification.against.run import verify_against

        if input is None:
            raise UsageError("--against needs the input that FILE was made from. Use: verify INPUT --against FILE")
        parsed.refuse(["decoder"], "does not apply to --against, which always decodes in software. Leave it out.")
        check_arguments(against=against)
        if min_psnr is not None and tolerance is not None:
            raise UsageError("--min-psnr takes the place of --tolerance. Give one of them.")
        decibels = None if min_psnr is None else parse_value("min_psnr", min_psnr)
        steps = parse_value("tolerance", DEFAULT_TOLERANCE if tolerance is None else tolerance)
        against_path = parse_value("against", against)
        diff_path = None if diff is None else parse_value("diff", diff)
        steps = math.inf if decibels else steps
        return verify_against(resolve_input(input), against_path, steps, decibels, diff_path, parsed, progress)
    for name, value in (("--tolerance", tolerance), ("--min-psnr", min_psnr), ("--diff", diff)):
        if value is not None:
            raise UsageError(f"{name} applies only to another program's output. Add --against FILE, or leave it out.")

    checks: list[Check] = []
    summary = plan = None
    # Neither branch falls back to the CPU if the GPU fails, because that would hide the fault that verify looks for.
    if input is None:
        inapplicable = (name for name in DECLARATIONS if name not in _SELFTEST_OPTIONS)
        parsed.refuse(inapplicable, "does not apply to the self-test. Name an input, or leave it out.")
        warnings = WarningQueue()
        threads = parsed.threads or usable_cores()
        backend, notes = choose_backend(parsed.device, None, threads, warnings.add, fall_back=False)
        findings, checks = run_selftest(backend, threads, progress, against_cpu=backend.name.startswith("cuda"))
        frames = FRAMES_PER_CASE * len(checks)
    else:
        input = resolve_input(input)
        with open_job(input, parsed, fall_back=False) as job:
            sink = ComparingSink(against_cpu=job.backend.name.startswith("cuda"))
            job.warnings.issue()
            if not parsed.explain:
                job.run(sink, progress)
        backend, notes, warnings, findings, frames = job.backend, job.notes, job.warnings, sink.findings, job.frames
        summary, plan = source_text(job.spec), plan_text(job.plan)

    causes, planes = findings.causes(), findings.planes()
    return Verification(
        passed=frames > 0 and not causes,
        input=None if input is None else str(input),
        frames=frames,
        device=backend.name,
        device_detail=backend.detail,
        tolerance=max((plane.tolerance for plane in planes), default=TOLERANCE),
        planes=planes,
        causes=causes,
        checks=checks,
        seconds=time.perf_counter() - started,
        source_summary=summary,
        plan=plan,
        notes=notes,
        warnings=warnings.messages,
    )
