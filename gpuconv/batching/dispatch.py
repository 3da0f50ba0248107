"""Keeps a runner fed with tasks, and a bounded number of them in flight."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.batching.record import Index
from gpuconv.batching.results import BatchProgress
from gpuconv.batching.runners import Runner
from gpuconv.batching.tally import Tally

_TICK = 0.1  # seconds between reports, and between tries at an output that another batch holds
_BYTES_AN_INPUT = 20_000  # that take as long as opening one does


class Dispatch:
    def __init__(
        self,
        order: Order,
        tasks: list[Task],
        index: Index,
        tally: Tally,
        progress: Callable[[BatchProgress], None] | None,
    ) -> None:
        self._order, self._index, self._tally, self._progress = order, index, tally, progress
        self._waiting, self._busy = deque(tasks), deque[tuple[float, Task]]()
        self._flying: dict[str, Task] = {}
        self._finished = deque[tuple[Task, Outcome]]()
        self._needed = threading.Event()
        self._work = self._work_left = self._work_waiting = sum(map(_weight, tasks))
        self.total = tally.counts.total() + len(tasks)

    @property
    def left(self) -> int:
        return self.total - self._tally.counts.total()

    def run(self, runner: Runner) -> str | None:
        """Gives the reason if it has to stop."""
        reported = 0.0
        while self.left:
            if (now := time.monotonic()) - reported >= _TICK:
                reported = now
                self.report(runner)
            while self._busy and self._busy[0][0] <= now:
                self._waiting.append(self._busy.popleft()[1])
                self._work_waiting += _weight(self._waiting[-1])
            if count := min(max(0, runner.capacity - len(self._flying)), len(self._waiting)):
                self._index.refresh()
                for _ in range(count):
                    self._submit(runner)
            self._needed.wait(_TICK)
            self._needed.clear()
            while self._finished:
                if reason := self._settle(*self._finished.popleft()):
                    return reason
        return None

    def report(self, runner: Runner | None = None) -> None:
        if not self._progress:
            return
        tally, running = self._tally, runner.running() if runner else {}
        begun = sum(
            _weight(self._flying[key]) * min(1, one.frames / one.total)
            for key, one in running.items()
            if one.total and key in self._flying
        )
        frames = tally.frames + sum(one.frames for one in running.values())
        share = 1 - (self._work_left - begun) / self._work if self._work else 1.0
        self._progress(BatchProgress(tally.counts.total(), self.total, len(tally.failed), frames, share))

    def _submit(self, runner: Runner) -> None:
        task, left = self._waiting[0], len(self._waiting)
        threads = self._order.options.threads or runner.threads_for(_weight(task) / self._work_waiting, left)
        self._work_waiting -= _weight(task)
        self._flying[task.output.key] = self._waiting.popleft()
        entry = self._index.entry(task.output.key)
        flags = self._index.flags.get(entry.options) if entry else None
        told = task._replace(entry=entry, since=self._index.length, flags=flags, threads=threads)
        runner.submit(told, partial(self._done, task))

    def _done(self, task: Task, outcome: Outcome) -> None:
        """Waking for each of many small inputs would keep the interpreter from their threads."""
        self._finished.append((task, outcome))
        if outcome.action == "fatal" or 4 * len(self._finished) >= len(self._flying):
            self._needed.set()

    def _settle(self, task: Task, outcome: Outcome) -> str | None:
        del self._flying[task.output.key]
        if outcome.action == "busy":
            self._busy.append((time.monotonic() + _TICK, task))
            return None
        self._work_left -= _weight(task)
        fatal = outcome.action == "fatal"
        self._tally.add(task.shown, task.output, outcome._replace(action="failed") if fatal else outcome)
        return self._tally.failed[-1].error if fatal else None


def _weight(task: Task) -> int:
    return task.source[0] + _BYTES_AN_INPUT
