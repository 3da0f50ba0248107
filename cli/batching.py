"""What `batch` prints."""

from collections import Counter
from collections.abc import Iterator

from gpuconv.batching.results import BatchProgress, BatchReport
from gpuconv.cli.text import Line, duration, printable, time_left
from gpuconv.model.text import counted


def status(progress: BatchProgress, seconds: float) -> str:
    text = f"{progress.inputs:,}/{progress.total:,} inputs" + f" ({progress.failed:,} failed)" * bool(progress.failed)
    text += f", {counted(progress.frames, 'frame')}"
    if progress.frames and seconds:
        text += f", {progress.frames / seconds:,.1f} frames/s"
    if progress.share > 0:
        text += f", {time_left(seconds * (1 / progress.share - 1))}"
    return text


def count_lines(report: BatchReport) -> Iterator[Line]:
    from rich.filesize import decimal

    counts = [f"{report.converted:,} converted", f"{report.skipped:,} skipped", f"{len(report.failed):,} failed"]
    counts += [f"{report.unfinished:,} left"] * bool(report.unfinished)
    yield f"{counted(report.inputs, 'input')}: {', '.join(counts)}, in {duration(report.seconds)}", None
    if report.frames:
        devices = ", ".join(report.devices)
        made = f"{counted(report.frames, 'frame')}, {decimal(report.bytes)}"
        yield f"{report.output}   {made} ({report.frames / report.seconds:,.0f} frames/s) on {devices}", None
    yield from ((note, None) for note in _notes(report))


def failure_lines(report: BatchReport) -> Iterator[Line]:
    for failure in report.failed:
        yield f"\nFailed: {failure.input}", "bold red"
        yield "  " + failure.error.replace("\n", "\n  "), None
    if report.stopped:
        why = "" if report.stopped in (failure.error for failure in report.failed) else f" {report.stopped}"
        yield f"\nThe batch stopped early.{why} Once that is mended, the same command finishes it.", "bold red"


def plan_text(report: BatchReport) -> str:
    plan = report.plan or []
    lines = [
        f"{one.action:<8}{one.input}{f' -> {one.output}' * bool(one.output)} ({one.reason})".replace("\n", " ")
        for one in plan
    ]
    counts = Counter(one.action for one in plan)
    total = f"{counts['convert']:,} to convert, {counts['skip']:,} to skip, {counts['fail']:,} that would fail"
    return printable("\n".join([*lines, *_notes(report), total]))


def _notes(report: BatchReport) -> list[str]:
    others = f"{counted(report.passed_over, 'file')} passed over: hidden, of other kinds, or earlier output."
    return report.notes + [others] * bool(report.passed_over)
