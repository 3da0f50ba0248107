"""`gpuconv.convert`, which converts one input to one output."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from gpuconv.engine.job import open_job
from gpuconv.engine.public_calls import check_arguments
from gpuconv.engine.report import Progress, Report
from gpuconv.filetypes.negotiation import check_result, notes_on_losses
from gpuconv.filetypes.output_types import TAR
from gpuconv.filetypes.target import parse_target
from gpuconv.model.codecs import CODECS
from gpuconv.options.table import Options
from gpuconv.planning.describe import reading_json, result_text, settings_json, source_json, source_text
from gpuconv.sinks.lock import lock_output, remove_dead_partials


def convert(
    input: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    progress: Callable[[Progress], None] | None = None,
    **options: object,
) -> Report:
    """Convert between video, images, arrays and raw frames, as `gpuconv convert` does.

    The keywords are that command's flags with `_` for `-`. Each takes the flag's text or the natural
    value: `resize="640x360"` or `resize=(640, 360)`. `progress` is called from the calling thread as frames
    are written. With `explain=True` nothing is written, and the report holds the plan.

    Warns with `ConversionWarning`, and raises subclasses of `gpuconv.Error`.
    """
    started = time.perf_counter()
    check_arguments(progress, output=output)
    parsed = Options.parse(options)
    target = parse_target(output, parsed.container)
    with nullcontext() if parsed.explain else lock_output(target), open_job(input, parsed, target) as job:
        from gpuconv.planning.explain import plan_text
        from gpuconv.sinks.select import open_sink

        job.warnings.add(*check_result(target, job.negotiation, job.spec, parsed))
        job.warnings.issue()
        written = dropped = 0
        if not parsed.explain:
            sink = open_sink(target, job.negotiation, job.reader, parsed)
            job.run(sink, progress)
            written, dropped = sink.bytes_written, sink.dropped
            if parsed.overwrite:
                remove_dead_partials(target)
        job.warnings.issue()
    codec, count = job.negotiation.codec, parsed.count or 0
    coded = replace(job.spec, result=replace(job.spec.result, size=job.negotiation.coded_size(job.spec)))
    file_type = f"{CODECS[codec].title} in {target.type.title}" if codec else target.type.title
    if target.may_be_animated and job.frames > 1 and not parsed.tile:
        file_type = f"animated {file_type}"
    if target.archive:
        file_type += f" in {TAR.title}"
    summary = result_text(coded)
    notes = notes_on_losses(target.type, job.spec, parsed.codec) + job.notes
    if 0 < job.frames + dropped < count and not parsed.tile:
        notes.append(f"There are fewer frames than --count {count}. Only a .npy array repeats them.")
    return Report(
        input=os.fspath(input),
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
