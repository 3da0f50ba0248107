"""What `batch` prints."""

from collections import Counter
from collections.abc import Iterator

from gpuconv.batching.results import BatchReport
from gpuconv.cli.convert_report import stage_lines
from gpuconv.cli.text import Line, duration
from gpuconv.model.text import counted


def summary_lines(report: BatchReport) -> Iterator[Line]:
    """Yield the number of inputs with each outcome, what was written, the notes and the time of each stage."""
    from rich.filesize import decimal

    counts = f"{report.converted:,} converted, {report.skipped:,} skipped, {len(report.failed):,} failed"
    unfinished = f", {report.unfinished:,} unfinished" if report.unfinished else ""
    yield Line(f"{counted(report.inputs, 'input')}: {counts}{unfinished}, in {duration(report.seconds)}")
    if report.frames:
        written, rate = f"{counted(report.frames, 'frame')}, {decimal(report.bytes)}", report.frames / report.seconds
        yield Line(f"{report.output}   {written} ({rate:,.0f} frames/s) on {', '.join(report.devices)}")
    yield from map(Line, _notes(report))
    if report.frames:
        yield from stage_lines(report)


def failure_lines(report: BatchReport) -> Iterator[Line]:
    """Yield the error of each input that failed, and why the batch stopped early if it did."""
    for failure in report.failed:
        yield Line(f"\nFailed: {failure.input}", "bold red")
        yield Line("  " + failure.error.replace("\n", "\n  "))
    if report.stopped:
        reason = "" if report.stopped in (failure.error for failure in report.failed) else f" {report.stopped}"
        yield Line(f"\nThe batch stopped early.{reason} Fix that, then run the same command to finish.", "bold red")


def plan_text(report: BatchReport) -> str:
    """Return what --explain prints: what would happen to each input, then the notes and the totals."""
    lines, counts = [], Counter(item.action for item in report.plan or [])
    for item in report.plan or []:
        output = f" -> {item.output}" if item.output else ""
        lines.append(f"{item.action:<8}{item.input}{output} ({item.reason})".replace("\n", " "))
    totals = f"{counts['convert']:,} to convert, {counts['skip']:,} to skip, {counts['fail']:,} that would fail"
    return "\n".join([*lines, *_notes(report), totals])


def _notes(report: BatchReport) -> Iterator[str]:
    yield from report.notes
    if report.passed_over:
        ignored = counted(report.passed_over, "file")
        yield f"The search ignored {ignored}. It ignores hidden files, other types of file, and earlier output."
