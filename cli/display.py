"""Shows progress, warnings and reports on standard error. Text from the user is never read as markup."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self

from gpuconv.cli.text import Line, printable
from gpuconv.errors import ConversionWarning
from gpuconv.model.text import counted

if TYPE_CHECKING:
    import rich.console
    import rich.progress

    from gpuconv import BatchProgress, Progress

# The seconds between two lines of progress, when standard error is not a terminal that can redraw a bar.
PLAIN_INTERVAL = 5.0


class Display:
    """Shows progress and warnings inside a `with` block. `show` prints a report after the block.

    With `quiet`, it shows no progress.
    """

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._stack = ExitStack()
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", ConversionWarning)
        warnings.filterwarnings("ignore", module=r"PIL\.")  # Pillow warns about metadata that no conversion needs.
        warnings.showwarning = lambda message, *_, **__: self.show([Line(f"Warning: {message}", "yellow")])
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def show(self, lines: Iterable[Line]) -> None:
        """Print lines on standard error."""
        for text, style in lines:
            self._console.print(printable(text), style=style)

    def progress(self, progress: Progress) -> None:
        """Show how far one conversion has got."""
        total = progress.total and max(progress.total, progress.frames)
        counts = f"{progress.frames:,}/{total:,} frames" if total else counted(progress.frames, "frame")
        self._update(counts, progress.frames, progress.frames, total)

    def batch_progress(self, progress: BatchProgress) -> None:
        """Show how far a batch has got."""
        failed = f" ({progress.failed:,} failed)" if progress.failed else ""
        counts = f"{progress.inputs:,}/{progress.total:,} inputs{failed}, {counted(progress.frames, 'frame')}"
        self._update(counts, progress.frames, progress.share, 1)

    def _update(self, status: str, frames: int, done: float, total: float | None) -> None:
        """Add the speed and the remaining time to `status`, and show it. `done` and `total` have the same unit."""
        if self._quiet:
            return
        now = time.monotonic()
        if not (frames or done):  # The time before the work starts must not count towards its speed.
            self._started = now
        seconds = now - self._started
        if frames and seconds:
            status += f", {frames / seconds:,.1f} frames/s"
        if done and total:
            status += f", {timedelta(seconds=min(round(seconds * (total / done - 1)), 10**9))} left"
        if self._console.is_interactive:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=status)
        elif now - self._last_line >= PLAIN_INTERVAL:
            self._last_line = now
            self.show([Line(status)])

    @cached_property
    def _console(self) -> rich.console.Console:
        from rich.console import Console

        return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

    @cached_property
    def _bar(self) -> rich.progress.Progress:
        from rich.progress import BarColumn, Progress, TextColumn

        # Standard output may carry frames, so the bar must not redirect it.
        bar = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True, redirect_stdout=False
        )
        bar.add_task("", total=None)
        return self._stack.enter_context(bar)
