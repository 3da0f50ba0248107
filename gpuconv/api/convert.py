"""`gpuconv.convert`, which converts one input to one output."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from gpuconv.engine.job import open_job
from gpuconv.engine.public_calls import WarningQueue, check_arguments
from gpuconv.engine.report import Progress, Report
from gpuconv.filetypes.negotiation import check_result, notes_on_losses
from gpuconv.filetypes.output_types import TAR
from gpuconv.filetypes.target import Target, parse_target
from gpuconv.model.codecs import CODECS
from gpuconv.options.table import Options
from gpuconv.planning.describe import reading_json, result_text, settings_json, source_json, source_text
from gpuconv.sinks.lock import lock_output, remove_dead_partials
from gpuconv.sources.base import Source
from gpuconv.sources.memory import Input, resolve_input
from gpuconv.system.unnamed_file import UnnamedFile


def convert(
    input: Input,
    output: str | os.PathLike[str],
    *,
    progress: Callable[[Progress], None] | None = None,
    **options: object,
) -> Report:
    """Convert between video, images, arrays and raw frames, as `gpuconv convert` does.

    `input` is a path, the bytes of a file, or a binary file object.

    The keywords are that command's flags with `_` for `-`. Each takes the flag's text or the natural
    value: `resize="640x360"` or `resize=(640, 360)`. `progress` is called from the calling thread as frames
    are written. With `explain=True` nothing is written, and the report holds the plan.

    Warns with `ConversionWarning`, and raises subclasses of `gpuconv.Error`.
    """
    check_arguments(progress, output=output)
    parsed = Options.parse(options)
    target = parse_target(output, parsed.container)
    return run_conversion(resolve_input(input), output, target, parsed, progress)


def run_conversion(
    input: str | UnnamedFile | Source,
    output: str | os.PathLike[str],
    target: Target,
    parsed: Options,
    progress: Callable[[Progress], None] | None = None,
    *,
    warnings: WarningQueue | None = None,
    before_commit: Callable[[Path], None] | None = None,
) -> Report:
    """Lock the output, run the job, and make the report.

    With `before_commit`, a run that fails leaves no output at all. That function is called just before the output gets
    its name, and can still fail the run.
    """
    started = time.perf_counter()
    lock = nullcontext() if parsed.explain else lock_output(target)
    with lock, open_job(input, parsed, target, warnings=warnings) as job:
        from gpuconv.planning.explain import plan_text
        from gpuconv.sinks.select import open_sink

        job.warnings.add(*check_result(target, job.negotiation, job.spec, parsed))
        job.warnings.issue()
        written = dropped = 0
        if not parsed.explain:
            sink = open_sink(target, job.negotiation, job.reader, parsed)
            sink.all_or_nothing, sink.announce = bool(before_commit), before_commit
            job.run(sink, progress)
            written, dropped = sink.bytes_written, sink.dropped
            if parsed.overwrite:
                remove_dead_partials(target)
        job.warnings.issue()
    codec, count = job.negotiation.codec, 0 if parsed.dedupe else parsed.count or 0
    coded = replace(job.spec, result=replace(job.spec.result, size=job.negotiation.coded_size(job.spec)))
    file_type = f"{CODECS[codec].title} in {target.type.title}" if codec else target.type.title
    if target.may_be_animated and job.frames > 1 and not parsed.tile:
        file_type = f"animated {file_type}"
    if target.archive:
        file_type += f" in {TAR.title}"
    summary = result_text(coded)
    notes = notes_on_losses(target.type, job.spec, parsed.codec) + job.notes
    if 0 < job.frames + dropped < min(count, parsed.limit or count) and not parsed.tile:
        notes.append(f"There are fewer frames than --count {count}. Only a .npy array repeats them.")
    return Report(
        input=input.name if isinstance(input, Source) else str(input),
        output=os.fspath(output),
        frames=job.frames,
        bytes=written,
        device=job.backend.name,
        device_detail=job.backend.detail,
        seconds=time.perf_counter() - started,
        stages=job.stages,
        source={"kind": job.source.kind} | source_json(job.spec),
        settings=settings_json(coded) | reading_json(parsed) | {"codec": codec, "crf": job.negotiation.crf},
        transform=job.spec.transform,
        source_summary=source_text(job.spec),
        output_summary=f"{summary}, {file_type}" if "," in summary else f"{summary} {file_type}",
        plan=plan_text(job.plan),
        notes=notes,
        warnings=job.warnings.messages,
    )
