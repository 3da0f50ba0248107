"""Runs tasks in worker processes, so that a crash in native code costs only the input that caused it.

Each worker is a pool of one, because a pool breaks as a whole when any of its processes dies. A thread here feeds it.
Beside the pool's own queues, a pipe carries what cannot wait for the end of a task: see process_worker.py.
"""

import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from loky.backend.context import LokyContext

from gpuconv.backends.choice import MAX_WORKERS_PER_CARD
from gpuconv.backends.cpu import chosen_isa
from gpuconv.backends.request import parse_device
from gpuconv.batching import process_worker
from gpuconv.batching.machine import MemoryBudget, default_jobs
from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.batching.runners import LocalRunner
from gpuconv.engine.report import Progress
from gpuconv.errors import DeviceError

# A small input may wait in a busy worker's queue, so that the worker need not wait for it.
_SMALL_BYTES, _MOST_QUEUED = 2**20, 3


def can_start_workers() -> bool:
    """A daemonic process may have no children. loky also needs the standard streams, and named semaphores."""
    try:
        for descriptor in range(3):
            os.fstat(descriptor)
        sys.stdout.flush()
        sys.stderr.flush()
        with _hiding_the_terminal():
            LokyContext().Lock()
    except (AttributeError, ImportError, OSError, ValueError):
        return False
    return not multiprocessing.current_process().daemon


@contextmanager
def _hiding_the_terminal() -> Iterator[None]:
    """A terminal signals every process of its group. That is this one's to handle, and a child inherits this mask."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Submitted(NamedTuple):
    task: Task
    done: Callable[[Outcome], None]


class _Worker:
    """One process, which starts with its first call."""

    def __init__(self, order: Order, number: int, room: MemoryBudget) -> None:
        # Unlike the standard library's ways of starting a process, loky's neither forks nor imports `__main__`.
        context = LokyContext()
        context.Process = partial(context.Process, env={"OPENBLAS_NUM_THREADS": "1"})
        self._pipe, self._their_pipe = context.Pipe()
        with _hiding_the_terminal():  # these start helper processes, and the second then unblocks Ctrl-C
            self._pool = ProcessPoolExecutor(1, context, process_worker.start, (order, number, self._their_pipe))
            multiprocessing.resource_tracker.ensure_running()
        self._room, self._sending = room, threading.Lock()
        self._listener = threading.Thread(target=self._listen, name="gpuconv-listener", daemon=True)
        self.running: Mapping[str, Progress] = {}
        self.has_converted = False

    def call(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        if self._their_pipe.closed:
            return self._pool.submit(function, *arguments)
        try:
            with _hiding_the_terminal():
                return self._pool.submit(function, *arguments)
        finally:
            self._their_pipe.close()
            self._listener.start()

    def send(self, message: str) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send(message)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._their_pipe.close()
        if self._listener.ident:
            self._listener.join()
        with self._sending:
            self._pipe.close()

    def _listen(self) -> None:
        with ExitStack() as taken, suppress(EOFError, OSError):
            while True:
                message = self._pipe.recv()
                if isinstance(message, dict):
                    self.running = message
                elif message:
                    taken.enter_context(self._room.reserve(message))
                    self.send(process_worker.GO_ON)
                else:
                    taken.close()


class ProcessRunner(LocalRunner):
    def __init__(self, order: Order, jobs: int | None, cores: int) -> None:
        """An unusable device is an error here, before anything is written."""
        super().__init__(jobs or default_jobs(), cores)
        self._order, self._room = order, MemoryBudget()
        self._waiting, self._changed, self._stopped = deque[_Submitted](), threading.Condition(), False
        self._workers: dict[int, _Worker] = {}
        self._flying: set[str] = set()
        self._threads: list[threading.Thread] = []
        chosen_isa()
        if parse_device(order.options.device).kind == "cuda" and not order.options.explain:
            most = MAX_WORKERS_PER_CARD * self._count_cards()
            self._jobs = jobs or min(self._jobs, most)

    def submit(self, task: Task, done: Callable[[Outcome], None]) -> None:
        with self._changed:
            self._waiting.append(_Submitted(task, done))
            self._changed.notify()
        if (number := len(self._threads)) < self._jobs:
            self._threads.append(threading.Thread(target=self._serve, args=(number,), name="gpuconv-job", daemon=True))
            self._threads[-1].start()

    def running(self) -> Mapping[str, Progress]:
        workers = self._workers.copy().values()
        return {key: frames for worker in workers for key, frames in worker.running.items() if key in self._flying}

    def close(self) -> None:
        self._stop()
        for thread in self._threads:
            thread.join()
        while self._workers:
            self._workers.popitem()[1].close()

    def _count_cards(self) -> int:
        try:
            return int(self._worker(0).call(process_worker.count_cards).result())
        except BaseException as error:
            self.close()
            if isinstance(error, BrokenProcessPool):
                raise DeviceError("A worker process crashed while it started CUDA. See `gpuconv devices`.") from error
            raise

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for worker in self._workers.copy().values():
            worker.send(process_worker.STOP)

    def _worker(self, number: int) -> _Worker:
        if number not in self._workers:
            self._workers[number] = _Worker(self._order, number, self._room)
        return self._workers[number]

    def _take(self, queued: deque[_Submitted]) -> bool:
        """Add a task to a worker's queue. Only a worker that has none waits for one."""
        with self._changed:
            self._changed.wait_for(lambda: queued or self._waiting or self._stopped)
            if self._stopped or not self._waiting:
                return False
            are_small = all(one.task.source[0] < _SMALL_BYTES for one in (*queued, self._waiting[0]))
            if queued and not (are_small and len(queued) < _MOST_QUEUED and len(self._waiting) > self._jobs):
                return False
            queued.append(self._waiting.popleft())
            self._flying.add(queued[-1].task.output.key)
            return True

    def _serve(self, number: int) -> None:
        queued, futures = deque[_Submitted](), deque[Future[Outcome]]()
        while True:
            while self._take(queued):
                pass
            if self._stopped:
                if idle := self._workers.get(number):
                    idle.close()  # here, so that all end side by side
                    del self._workers[number]
                return
            try:
                worker = self._worker(number)
                futures.extend(worker.call(process_worker.perform, one.task) for one in list(queued)[len(futures) :])
                outcome = futures.popleft().result()
                worker.has_converted = True
            except BrokenProcessPool:
                futures.clear()
                self._workers.pop(number).close()
                if worker.has_converted:  # an earlier input may have spoiled its memory, so a new worker tries
                    continue
                outcome = Outcome(
                    "failed",
                    f"The process that was converting {queued[0].task.shown} crashed, or was killed for lack of "
                    "memory. Try gpuconv convert on that file alone, and report it if that crashes too.",
                )
            except Exception as error:
                outcome = Outcome("fatal", f"A worker process cannot run ({error}).")
            task, done = queued.popleft()
            self._flying.discard(task.output.key)
            if outcome.action == "fatal":
                self._stop()
            done(outcome)
