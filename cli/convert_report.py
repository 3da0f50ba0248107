"""What `convert` prints. `batch` and `verify` reuse parts of it."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuconv.cli.text import Line, aligned, duration
from gpuconv.model.text import counted

if TYPE_CHECKING:
    from gpuconv import BatchReport, Report, Verification


def summary_lines(report: "Report") -> Iterator[Line]:
    """Yield a line about the input and a line about the output, then the notes and the time of each stage."""
    from rich.filesize import decimal

    output = f"{counted(report.frames, 'frame')}, {report.output_summary}, {decimal(report.bytes)}"
    speed = f"in {duration(report.seconds)} ({report.frames / report.seconds:,.0f} frames/s)"
    device = f"on {report.device} ({report.device_detail})"
    yield from aligned((report.input, report.source_summary), (report.output, f"{output}, {speed} {device}"))
    yield from map(Line, report.notes)
    yield from stage_lines(report)


def stage_lines(report: "Report | BatchReport") -> Iterator[Line]:
    """Yield the table of how long each stage was busy, with an arrow at the slowest stage."""
    yield Line(f"\n{'stage':<9}{'busy':>9}{'per frame':>12}", "bold")
    slowest = max(report.stages, key=report.stages.__getitem__)
    arrow = "\N{LEFTWARDS ARROW}" if (sys.stderr.encoding or "utf-8").lower().startswith("utf") else "<-"
    for stage, seconds in report.stages.items():
        row = f"{stage:<9}{duration(seconds):>9}{1000 * seconds / report.frames:>9,.2f} ms"
        yield Line(f"{row}   {arrow} slowest" if stage == slowest else row)


def plan_text(report: "Report | Verification") -> str:
    """Return what --explain prints: the plan, the device and the notes."""
    notes = (f"note     {note}" for note in report.notes)
    return "\n".join([report.plan or "", f"device   {report.device} ({report.device_detail})", *notes])
