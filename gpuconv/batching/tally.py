"""Adds up the outcomes of a batch's inputs, and issues their warnings."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping

from gpuconv.batching.results import Failure, PlannedAction
from gpuconv.batching.tasks import Outcome
from gpuconv.batching.template import Output
from gpuconv.errors import ConversionWarning
from gpuconv.options.table import flag

_MAX_ISSUED_WARNINGS = 50  # The report still lists all the warnings.
_PLANNED_ACTIONS = {"converted": "convert", "skipped": "skip", "failed": "fail"}


class Tally:
    """The totals of a batch so far. Only the thread that called `batch` uses it."""

    def __init__(self, root: str, *, explains: bool) -> None:
        self._root = root
        self.counts = Counter[str]()  # The number of inputs with each status.
        self.devices = Counter[str]()
        self.stages: dict[str, float] = defaultdict(float)
        self.frames = self.bytes = 0
        self.failed: list[Failure] = []
        self.done: list[tuple[str, Output]] = []  # Each input that was converted or skipped, with its output.
        self.plan: list[PlannedAction] | None = [] if explains else None
        self.warnings: dict[str, None] = {}  # This is used as an ordered set.
        self._inputs_by_note: dict[str, list[str]] = defaultdict(list)
        # These options have applied to none of the converted inputs so far. It is None before the first conversion.
        self._inapplicable: Mapping[str, str] | None = None
        # This matches the working folder, where it is the start of a path in a message.
        self._working_folder = re.compile(rf"""(?<![^\s'"(]){re.escape(os.getcwd())}/""")

    def add(self, input: str, output: Output | None, outcome: Outcome) -> None:
        """Count the outcome of one input, and issue its warnings."""
        self.counts[outcome.status] += 1
        if outcome.status == "failed":
            self.failed.append(Failure(input, self._shorten_paths(outcome.detail, input)))
        elif output:
            self.done.append((input, output))
        if self.plan is not None:
            action, reason = _PLANNED_ACTIONS[outcome.status], self._shorten_paths(outcome.detail, input)
            self.plan.append(PlannedAction(input, output and self._root + output.name, action, reason))
        for message in (self._shorten_paths(message, input) for message in outcome.warnings):
            self.warn(message if input in message else f"{input}: {message}")
        for message in outcome.device_warnings:
            self.warn(message)
        for note in outcome.notes:
            self._inputs_by_note[note].append(input)
        if outcome.device:
            self.devices[outcome.device] += 1
            self.frames, self.bytes = self.frames + outcome.frames, self.bytes + outcome.bytes
            for stage, seconds in outcome.stages.items():
                self.stages[stage] += seconds
            so_far = outcome.inapplicable if self._inapplicable is None else self._inapplicable
            self._inapplicable = {name: reason for name, reason in so_far.items() if name in outcome.inapplicable}

    @property
    def notes(self) -> list[str]:
        """The notes for the report. All the inputs that have the same note share one line."""
        lines = []
        for note, inputs in self._inputs_by_note.items():
            others = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
            lines.append(f"{min(inputs)}{others}: {note}")
        return sorted(lines)

    def warn(self, message: str) -> None:
        """Add a warning to the report, unless it is a repeat. Issue it too, unless there have been too many."""
        if message not in self.warnings:
            self.warnings[message] = None
            if len(self.warnings) <= _MAX_ISSUED_WARNINGS:
                warnings.warn(message, ConversionWarning, stacklevel=2)

    def finish(self) -> None:
        """Issue the warnings that depend on all the outcomes."""
        if self._inapplicable and not self.counts["skipped"]:  # An option may have applied to a skipped input.
            for name, reason in self._inapplicable.items():
                self.warn(f"{flag(name)} applied to none of the inputs. {self._shorten_paths(reason, '')}")
        if (more := len(self.warnings) - _MAX_ISSUED_WARNINGS) > 0:
            message = f"There are {more:,} more warnings. All are listed by --json, and in the report in Python."
            warnings.warn(message, ConversionWarning, stacklevel=2)

    def _shorten_paths(self, message: str, input: str) -> str:
        """Remove the working folder from the absolute paths in a worker's message, if the user gave a relative path."""
        return message if os.path.isabs(input) else self._working_folder.sub("", message)
