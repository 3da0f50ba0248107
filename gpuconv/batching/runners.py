"""What runs tasks, and the one that does so on threads of this process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.report import Progress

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
    def __init__(self, order: Order, jobs: int, cores: int) -> None:
        from gpuconv.batching.workshop import Workshop

        self._workshop, self._jobs, self._cores = Workshop(order), jobs, cores
        self._pool = ThreadPoolExecutor(jobs, "gpuconv-job")

    @property
    def capacity(self) -> int:
        return _AHEAD * self._jobs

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

    def threads_for(self, share: float, left: int) -> int:
        """So that a long input among short ones does not finish alone on one core."""
        return max(1, self._cores // min(self._jobs, left), round(self._cores * share))

    def running(self) -> Mapping[str, Progress]:
        return self._workshop.frames.copy()
