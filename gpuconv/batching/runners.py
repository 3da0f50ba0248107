"""What runs tasks, and what the runners on this machine share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.engine.report import Progress

_AHEAD = 24  # tasks for each job


class Runner(ABC):
    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many tasks should be in flight."""

    @abstractmethod
    def submit(self, task: Task, done: Callable[[Outcome], None]) -> None:
        """`done` is called once, from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Drop whatever is left."""

    def threads_for(self, share: float, left: int) -> int:
        """For an input that is this share of the work that is waiting, among so many inputs."""
        return 1

    def running(self) -> Mapping[str, Progress]:
        """By output, where that is known."""
        return {}


class LocalRunner(Runner):
    """Runs so many jobs at once on this machine."""

    def __init__(self, jobs: int, cores: int) -> None:
        self._jobs, self._cores = jobs, cores

    @property
    def capacity(self) -> int:
        return _AHEAD * self._jobs

    def threads_for(self, share: float, left: int) -> int:
        """So that a long input among short ones does not finish alone on one core."""
        return max(1, self._cores // min(self._jobs, left), round(self._cores * share))


class ThreadRunner(LocalRunner):
    """For a process that cannot start workers, such as a worker of another pool. A crash then ends the batch."""

    def __init__(self, order: Order, jobs: int | None, cores: int) -> None:
        from gpuconv.batching.machine import default_jobs
        from gpuconv.batching.workshop import Workshop

        super().__init__(jobs or default_jobs(), cores)
        self._workshop = Workshop.for_threads(order)
        self._pool = ThreadPoolExecutor(self._jobs, "gpuconv-job")

    def submit(self, task: Task, done: Callable[[Outcome], None]) -> None:
        def perform() -> None:
            if not self._workshop.stopped:
                done(outcome := self._workshop.perform(task))
                if outcome.action == "fatal":
                    self._workshop.stop()

        self._pool.submit(perform)

    def close(self) -> None:
        self._workshop.stop()
        self._pool.shutdown(cancel_futures=True)

    def running(self) -> Mapping[str, Progress]:
        return self._workshop.frames.copy()
