"""Keeps a runner fed with tasks, and a bounded number of them in flight."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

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
        shown_root: str,
        tasks: list[Task],
        index: Index,
        tally: Tally,
        progress: Callable[[BatchProgress], None] | None,
    ) -> None:
        self._order, self._shown_root, self._index, self._tally, self._progress = (
            order,
            shown_root,
            index,
            tally,
            progress,
        )
        self._waiting, self._busy = deque(tasks), deque[tuple[float, Task]]()
        self._flying: dict[str, Task] = {}
        self._finished: SimpleQueue[tuple[Task, Outcome]] = SimpleQueue()
        self._work = self._work_left = sum(map(_weight, tasks))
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
            room = runner.capacity - len(self._flying)
            while self._busy and self._busy[0][0] <= now:
                self._waiting.append(self._busy.popleft()[1])
            if room > 0 and self._waiting:
                self._index.refresh()
                for _ in range(min(room, len(self._waiting))):
                    self._submit(runner, self._waiting.popleft())
            with suppress(Empty):
                task, outcome = self._finished.get(timeout=_TICK)
                del self._flying[task.output.key]
                if outcome.action == "busy":
                    self._busy.append((time.monotonic() + _TICK, task))
                    continue
                self._work_left -= _weight(task)
                fatal = outcome.action == "fatal"
                shown = self._shown_root + task.output.shown
                self._tally.add(task.shown, shown, outcome._replace(action="failed") if fatal else outcome)
                if fatal:
                    return self._tally.failed[-1].error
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

    def _submit(self, runner: Runner, task: Task) -> None:
        entry = self._index.entry(task.output.key)
        threads = self._order.options.threads or runner.threads_for(_weight(task) / self._work_left, self.left)
        flags = entry and self._index.flags.get(entry.options)
        self._flying[task.output.key] = task
        runner.submit(
            task._replace(entry=entry, since=self._index.length, flags=flags, threads=threads),
            partial(self._done, task),
        )

    def _done(self, task: Task, outcome: Outcome) -> None:
        self._finished.put((task, outcome))


def _weight(task: Task) -> int:
    return task.source[0] + _BYTES_AN_INPUT
