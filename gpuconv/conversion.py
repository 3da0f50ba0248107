"""`gpuconv.convert`."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

from gpuconv.job import open_job
from gpuconv.options import Options
from gpuconv.planning.describe import plan_text, settings_json, source_json, source_text
from gpuconv.report import Progress, Report
from gpuconv.sinks.target import parse_target


def convert(
    input: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    progress: Callable[[Progress], None] | None = None,
    **options: object,
) -> Report:
    """Convert a video or raw frames to PNG files or raw RGB, as `gpuconv convert` does.

    The keywords are that command's flags with `_` for `-`. Each takes the flag's text or the natural
    value: `resize="640x360"` or `resize=(640, 360)`. `progress` is called from the calling thread as frames
    are written. With `explain=True` nothing is written, and the report holds the plan.

    Warns with `ConversionWarning`, and raises subclasses of `gpuconv.Error`.
    """
    started = time.perf_counter()
    parsed = Options.parse(options)
    target = parse_target(output)
    parsed = replace(parsed, format=parsed.format or target.format)
    with open_job(input, parsed) as job:
        from gpuconv.sinks.select import open_sink

        result = job.spec.result
        if target.format not in (None, result.format):
            job.warnings.add(f"{output} will hold {result.format.name}, which is not what its extension says.")
        written = 0
        if not parsed.explain:
            sink = open_sink(target, job.source, parsed.overwrite)
            job.run(sink, progress)
            written = sink.bytes_written
        job.warnings.issue()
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
        settings=settings_json(job.spec),
        transform=job.spec.transform,
        source_summary=source_text(job.spec),
        output_summary=f"{result.size} {result.format.name} {'raw' if target.kind == 'raw' else 'PNG'}",
        plan=plan_text(job.plan),
        notes=job.notes,
        warnings=job.warnings.messages,
    )
