"""The interface of a runner, which runs the tasks of a batch somewhere, and the runner that uses threads.

The other runners are in `processes.py` and `cluster.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.engine.report import Progress
from gpuconv.system.host import usable_cores, usable_memory

_TASKS_PER_JOB = 24  # For each of --jobs, this many tasks are submitted in advance.
_BYTES_PER_JOB = 512 * 2**20  # A 1080p job takes a third of this.


def default_jobs() -> int:
    """Return how many inputs run at once without `--jobs`: one for each core, if memory allows."""
    return max(1, min(usable_cores(), usable_memory() // _BYTES_PER_JOB))


class Runner(ABC):
    """Hands tasks to workers, and reports their outcomes."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The number of tasks that should be submitted and unfinished at any time."""

    @abstractmethod
    def submit(self, task: Task, on_done: Callable[[Outcome], None]) -> None:
        """Queue a task. When it has finished, `on_done` is called once, from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Stop the workers, and drop all unfinished tasks."""

    def threads_for(self, share: float, waiting: int) -> int:
        """Return the number of threads for an input that has this share of the work of the `waiting` inputs."""
        return 1

    def progress(self) -> Mapping[str, Progress]:
        """Return the progress of each running task by its output's key, as far as this runner knows it."""
        return {}


class LocalRunner(Runner):
    """The base class of the runners that convert `jobs` inputs at once on this machine."""

    def __init__(self, jobs: int | None) -> None:
        self._jobs, self._cores = jobs or default_jobs(), usable_cores()

    @property
    def capacity(self) -> int:
        return _TASKS_PER_JOB * self._jobs

    def threads_for(self, share: float, waiting: int) -> int:
        """Give a long input among short ones more threads, so that it does not finish alone on one core."""
        return max(1, self._cores // min(self._jobs, waiting), round(self._cores * share))


class ThreadRunner(LocalRunner):
    """Runs tasks on threads of this process, so a crash ends the whole batch.

    It is used only where worker processes cannot be started, such as in a frozen application.
    """

    def __init__(self, settings: BatchSettings, jobs: int | None) -> None:
        from gpuconv.batching.worker import Worker

        super().__init__(jobs)
        self._worker = Worker(settings)
        self._pool = ThreadPoolExecutor(self._jobs, "gpuconv-job")

    def submit(self, task: Task, on_done: Callable[[Outcome], None]) -> None:
        def run() -> None:
            if not self._worker.stopped:
                on_done(outcome := self._worker.run(task))
                if outcome.status == "fatal":
                    self._worker.stop()

        self._pool.submit(run)

    def close(self) -> None:
        self._worker.stop()
        self._pool.shutdown(cancel_futures=True)

    def progress(self) -> Mapping[str, Progress]:
        return self._worker.progress.copy()
