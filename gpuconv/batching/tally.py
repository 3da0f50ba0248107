"""Adds up the outcomes of a batch, in the calling thread."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping

from gpuconv.batching.orders import Outcome
from gpuconv.batching.results import Failure, Intention
from gpuconv.batching.template import Output
from gpuconv.errors import ConversionWarning
from gpuconv.options.table import flag

MOST_ISSUED = 50  # warnings; the report has them all
_INTENTIONS = {"converted": "convert", "skipped": "skip", "failed": "fail"}


class Tally:
    def __init__(self, root: str, *, explains: bool) -> None:
        self._root = root
        self.counts = Counter[str]()
        self.devices = Counter[str]()
        self.stages: dict[str, float] = defaultdict(float)
        self.frames = self.bytes = 0
        self.failed: list[Failure] = []
        self.plan: list[Intention] | None = [] if explains else None
        self.warnings: dict[str, None] = {}
        self._noted: dict[str, list[str]] = defaultdict(list)  # the inputs of each note
        self._unfitting: Mapping[str, str] | None = None  # the options that have fitted no input yet
        self._here = re.compile(rf"""(?<![^\s'"(]){re.escape(os.getcwd())}/""")  # at the start of a path

    def add(self, input: str, output: Output | None, outcome: Outcome) -> None:
        self.counts[outcome.action] += 1
        if outcome.action == "failed":
            self.failed.append(Failure(input, self.shortened(outcome.detail, input)))
        if self.plan is not None:
            reason = self.shortened(outcome.detail, input)
            self.plan.append(
                Intention(input, output and self._root + output.shown, _INTENTIONS[outcome.action], reason)
            )
        for message in (self.shortened(message, input) for message in outcome.warnings):
            self.warn(message if input in message else f"{input}: {message}")
        for message in outcome.device_warnings:
            self.warn(message)
        for note in outcome.notes:
            self._noted[note].append(input)
        if outcome.device:
            self.devices[outcome.device] += 1
            self.frames, self.bytes = self.frames + outcome.frames, self.bytes + outcome.bytes
            for stage, seconds in outcome.stages.items():
                self.stages[stage] += seconds
            before = outcome.unfitting if self._unfitting is None else self._unfitting
            self._unfitting = {name: why for name, why in before.items() if name in outcome.unfitting}

    @property
    def notes(self) -> list[str]:
        """One line for all the inputs that have the same note."""
        lines = []
        for note, inputs in self._noted.items():
            others = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
            lines.append(f"{min(inputs)}{others}: {note}")
        return sorted(lines)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings[message] = None
            if len(self.warnings) <= MOST_ISSUED:
                warnings.warn(message, ConversionWarning, stacklevel=2)

    def finish(self) -> None:
        for name, why in (self._unfitting or {}).items() if not self.counts["skipped"] else ():
            self.warn(f"{flag(name)} fitted none of the inputs. {self.shortened(why, '')}")
        if (more := len(self.warnings) - MOST_ISSUED) > 0:
            message = f"There are {more:,} more warnings. --json, or the report, has them all."
            warnings.warn(message, ConversionWarning, stacklevel=2)

    def shortened(self, message: str, input: str) -> str:
        """Workers are given absolute paths, and people may have given others."""
        return message if os.path.isabs(input) else self._here.sub("", message)
