"""The main loop of a batch, which submits tasks to a runner, collects their outcomes and reports progress."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from gpuconv.batching.record import RecordIndex
from gpuconv.batching.results import BatchProgress
from gpuconv.batching.runners import Runner
from gpuconv.batching.tally import Tally
from gpuconv.batching.tasks import Outcome, Task

_INTERVAL_SECONDS = 0.1  # The time between progress reports, and between tries at an output that another batch holds.
_OVERHEAD_BYTES = 20_000  # Opening an input takes about as long as converting this many bytes of it.

_OnProgress = Callable[[BatchProgress], None]


class Dispatcher:
    """Runs a list of tasks, and never has more of them submitted than the runner's capacity.

    `threads` is the value of --threads. Without it, the runner chooses the number of threads for each task.
    """

    def __init__(
        self, tasks: list[Task], threads: int | None, index: RecordIndex, tally: Tally, progress: _OnProgress | None
    ) -> None:
        self._threads, self._index, self._tally, self._progress = threads, index, tally, progress
        self._waiting = deque(tasks)
        self._retries = deque[tuple[float, Task]]()  # Tasks whose output was locked, each with the time of its retry.
        self._submitted: dict[str, Task] = {}  # The keys are the outputs' keys.
        self._finished = deque[tuple[Task, Outcome]]()
        self._wake_up = threading.Event()
        self._total_work = self._unfinished_work = self._waiting_work = sum(map(_work, tasks))
        self.total = tally.counts.total() + len(tasks)  # This includes the inputs that needed no task.

    @property
    def unfinished(self) -> int:
        """The number of inputs that have no outcome yet."""
        return self.total - self._tally.counts.total()

    def run(self, runner: Runner) -> str | None:
        """Run all the tasks, and return None. If the batch has to stop early, return the reason."""
        reported_at = 0.0
        while self.unfinished:
            if (now := time.monotonic()) - reported_at >= _INTERVAL_SECONDS:
                reported_at = now
                self.report(runner)
            while self._retries and self._retries[0][0] <= now:
                self._waiting.append(self._retries.popleft()[1])
                self._waiting_work += _work(self._waiting[-1])
            if count := min(max(0, runner.capacity - len(self._submitted)), len(self._waiting)):
                self._index.refresh()
                for _ in range(count):
                    self._submit_next(runner)
            self._wake_up.wait(_INTERVAL_SECONDS)
            self._wake_up.clear()
            while self._finished:
                if reason := self._collect(*self._finished.popleft()):
                    return reason
        return None

    def report(self, runner: Runner | None = None) -> None:
        """Call the progress function, if there is one. With a runner, include the progress of the running tasks."""
        if not self._progress:
            return
        tally, frames, work_left = self._tally, self._tally.frames, float(self._unfinished_work)
        for key, progress in runner.progress().items() if runner else ():
            frames += progress.frames
            if progress.total and key in self._submitted:
                work_left -= _work(self._submitted[key]) * min(1, progress.frames / progress.total)
        share = 1 - work_left / self._total_work if self._total_work else 1.0
        self._progress(BatchProgress(tally.counts.total(), self.total, len(tally.failed), frames, share))

    def _submit_next(self, runner: Runner) -> None:
        task, index = self._waiting[0], self._index
        threads = self._threads or runner.threads_for(_work(task) / self._waiting_work, len(self._waiting))
        self._waiting_work -= _work(task)
        self._submitted[task.output.key] = self._waiting.popleft()
        entry = index.entry(task.output.key)
        flags = index.flags.get(entry.options) if entry else None
        updated = task._replace(entry=entry, record_length=index.length, earlier_flags=flags, threads=threads)
        runner.submit(updated, partial(self._on_done, task))

    def _on_done(self, task: Task, outcome: Outcome) -> None:
        """Queue an outcome, from any thread.

        The main loop is woken only when a quarter of the submitted tasks have finished. Waking it for each of many
        small inputs would keep taking the interpreter lock away from the threads that run them.
        """
        self._finished.append((task, outcome))
        if outcome.status == "fatal" or 4 * len(self._finished) >= len(self._submitted):
            self._wake_up.set()

    def _collect(self, task: Task, outcome: Outcome) -> str | None:
        """Count an outcome, or schedule its task for another try. If the outcome is fatal, return its message."""
        del self._submitted[task.output.key]
        if outcome.status == "busy":
            self._retries.append((time.monotonic() + _INTERVAL_SECONDS, task))
            return None
        self._unfinished_work -= _work(task)
        is_fatal = outcome.status == "fatal"
        self._tally.add(task.name, task.output, outcome._replace(status="failed") if is_fatal else outcome)
        return self._tally.failed[-1].error if is_fatal else None


def _work(task: Task) -> int:
    """Estimate the work of a task, in bytes of input."""
    return task.input_bytes + _OVERHEAD_BYTES
