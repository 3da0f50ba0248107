"""Progress, warnings and summaries, all on standard error. Users' text is never read as markup."""

from __future__ import annotations

import time
import warnings
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from gpuconv.cli.text import duration, printable, time_left
from gpuconv.errors import ConversionWarning
from gpuconv.model.text import counted

if TYPE_CHECKING:
    import rich.console
    import rich.progress

    from gpuconv import BatchProgress, BatchReport, Progress, Report, Verification

# Between two lines of progress, where there is no terminal to redraw.
PLAIN_INTERVAL = 5.0


class Display:
    """Shows progress and warnings inside a `with` block, and a result after it."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._stack = ExitStack()
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", ConversionWarning)
        warnings.filterwarnings("ignore", module=r"PIL\.")  # of metadata that no conversion needs
        warnings.showwarning = lambda message, *_, **__: self._say(f"Warning: {message}", "yellow")
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def progress(self, progress: Progress) -> None:
        if self._quiet:
            return
        now = time.monotonic()
        if progress.frames == 0:
            self._started = now
        total = progress.total and max(progress.total, progress.frames)
        status = f"{progress.frames:,}/{total:,} frames" if total else counted(progress.frames, "frame")
        if progress.frames and now > self._started:
            rate = progress.frames / (now - self._started)
            status += f", {rate:,.1f} frames/s"
            if total:
                status += f", {time_left((total - progress.frames) / rate)}"
        self._show(status, progress.frames, total)

    def batch_progress(self, progress: BatchProgress) -> None:
        from gpuconv.cli.batching import status

        if not (progress.share or progress.frames):
            self._started = time.monotonic()
        if not self._quiet:
            self._show(status(progress, time.monotonic() - self._started), progress.share, 1)

    def _show(self, status: str, done: float, total: float | None) -> None:
        if self._console.is_interactive:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=status)
        elif (now := time.monotonic()) - self._last_line >= PLAIN_INTERVAL:
            self._last_line = now
            self._say(status)

    def summary(self, report: Report) -> None:
        if self._quiet:
            return
        from rich.filesize import decimal

        self._say_pairs(
            (report.input, report.source_summary),
            (
                report.output,
                f"{counted(report.frames, 'frame')}, {report.output_summary}, {decimal(report.bytes)}, in "
                f"{duration(report.seconds)} ({report.frames / report.seconds:,.0f} frames/s) "
                f"on {report.device} ({report.device_detail})",
            ),
        )
        for note in report.notes:
            self._say(note)
        self._say_stages(report)

    def batch_summary(self, report: BatchReport) -> None:
        from gpuconv.cli.batching import count_lines, failure_lines

        if not self._quiet:
            for text, style in count_lines(report):
                self._say(text, style)
            if report.frames:
                self._say_stages(report)
        for text, style in failure_lines(report):
            self._say(text, style)

    def _say_stages(self, report: Report | BatchReport) -> None:
        self._say(f"\n{'stage':<9}{'busy':>9}{'per frame':>12}", "bold")
        slowest = max(report.stages, key=report.stages.__getitem__)
        arrow = "\N{LEFTWARDS ARROW}" if self._console.encoding.startswith("utf") else "<-"
        for stage, seconds in report.stages.items():
            line = f"{stage:<9}{duration(seconds):>9}{1000 * seconds / report.frames:>9,.2f} ms"
            self._say(line + (f"   {arrow} slowest" if stage == slowest else ""))

    def verdict(self, result: Verification) -> None:
        from gpuconv.cli.verdict import cause_lines, heading_pairs, plane_lines

        if not self._quiet:
            self._say_pairs(*heading_pairs(result))
            for note in result.notes:
                self._say(note)
            for text, style in plane_lines(result):
                self._say(text, style)
        for text, style in cause_lines(result, quiet=self._quiet):
            self._say(text, style)

    @cached_property
    def _console(self) -> rich.console.Console:
        from rich.console import Console

        return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

    @cached_property
    def _bar(self) -> rich.progress.Progress:
        from rich.progress import BarColumn, Progress, TextColumn

        # Standard output may be carrying frames, so the bar must leave it alone.
        bar = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True, redirect_stdout=False
        )
        bar.add_task("", total=None)
        return self._stack.enter_context(bar)

    def _say(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style)

    def _say_pairs(self, *pairs: tuple[str, str]) -> None:
        width = max(len(name) for name, _ in pairs)
        for name, text in pairs:
            self._say(f"{name:<{width}}   {text}")
