"""`gpuconv.verify`."""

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
from gpuconv.system.host import usable_cores
from gpuconv.verification.compare import TOLERANCE, ComparingSink
from gpuconv.verification.results import Check, Verification
from gpuconv.verification.selftest import FRAMES, run_selftest

_SELFTEST_OPTIONS = ("device", "threads")


def verify(
    input: str | os.PathLike[str] | None = None,
    *,
    against: str | os.PathLike[str] | None = None,
    tolerance: float | str | None = None,
    diff: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: object,
) -> Verification:
    """Convert on the chosen device, and measure the result against the float64 reference.

    It takes the options of `convert`. With no input it is a self-test over seeded noise. A GPU must also
    give the CPU's bytes. A mismatch is a result whose `passed` is false, and no exception; so is
    `explain=True`, which compares nothing.

    With `against`, that file is measured instead: what other code made of the input. It passes within `tolerance`
    8-bit steps, and `causes` says why it differs. `diff` names a picture of the difference to write.
    """
    started = time.perf_counter()
    check_arguments(progress)
    parsed = Options.parse(options)
    parsed.refuse(parsed.given_in("Encoding"), "does not apply to verify, which encodes nothing. Leave it out.")
    if diff is None:
        parsed.refuse(["overwrite"], "does not apply to verify, which writes nothing without --diff. Leave it out.")
    if against is not None:
        from gpuconv.verification.against.run import verify_against

        if input is None:
            raise UsageError("--against needs the input that its file was made from: verify INPUT --against FILE.")
        parsed.refuse(["decoder"], "does not apply to --against, which always decodes in software. Leave it out.")
        check_arguments(input=input, against=against)
        steps = parse_value("tolerance", DEFAULT_TOLERANCE if tolerance is None else tolerance)
        theirs = parse_value("against", against)
        frame_format = None if diff is None else parse_value("diff", diff)
        return verify_against(input, theirs, steps, frame_format, parsed, progress)
    for name, value in (("--tolerance", tolerance), ("--diff", diff)):
        if value is not None:
            raise UsageError(f"{name} is for checking another program's file. Add --against FILE, or leave it out.")

    checks: list[Check] = []
    summary = plan = None
    # Neither branch falls back from a failing GPU, since that would hide what is being looked for.
    if input is None:
        idle = (name for name in DECLARATIONS if name not in _SELFTEST_OPTIONS)
        parsed.refuse(idle, "does not apply to the self-test. Name an input, or leave it out.")
        gathered = WarningQueue()
        threads = parsed.threads or usable_cores()
        backend, notes = choose_backend(parsed.device, None, threads, gathered.add, fall_back=False)
        findings, checks = run_selftest(backend, threads, progress, against_cpu=backend.name.startswith("cuda"))
        frames = FRAMES * len(checks)
    else:
        with open_job(input, parsed, fall_back=False) as job:
            sink = ComparingSink(against_cpu=job.backend.name.startswith("cuda"))
            job.warnings.issue()
            if not parsed.explain:
                job.run(sink, progress)
        backend, notes, gathered, findings, frames = job.backend, job.notes, job.warnings, sink.findings, job.frames
        summary, plan = source_text(job.spec), plan_text(job.plan)

    causes, planes = findings.causes(), findings.planes()
    return Verification(
        passed=frames > 0 and not causes,
        input=None if input is None else os.fspath(input),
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
        warnings=gathered.messages,
    )
