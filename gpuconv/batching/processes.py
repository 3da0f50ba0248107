"""Runs tasks in worker processes, so that a crash in native code fails only the input that caused it.

Each worker process has a process pool to itself, because a whole pool breaks when any of its processes dies. In the
main process, one thread hands tasks to each worker. `process_worker.py` has the code that runs in the workers.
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
from gpuconv.batching.resources import MemoryBudget
from gpuconv.batching.runners import LocalRunner
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.engine.report import Progress
from gpuconv.errors import DeviceError

# A worker may have a few small inputs in its queue, so that it does not have to wait for the next one.
_SMALL_BYTES, _MAX_QUEUED = 2**20, 3


def can_start_workers() -> bool:
    """Return whether this process can start worker processes.

    A daemonic process may not have children. loky also needs open standard streams, and named semaphores.
    """
    try:
        for descriptor in range(3):
            os.fstat(descriptor)
        sys.stdout.flush()
        sys.stderr.flush()
        with _terminal_signals_blocked():
            LokyContext().Lock()
    except (AttributeError, ImportError, OSError, ValueError):
        return False
    return not multiprocessing.current_process().daemon


@contextmanager
def _terminal_signals_blocked() -> Iterator[None]:
    """Block SIGINT and SIGHUP, so that any child process that is started in the block inherits them as blocked.

    A terminal sends these signals to every process of a process group, but only the main process should handle them.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Submitted(NamedTuple):
    task: Task
    on_done: Callable[[Outcome], None]


class _WorkerProcess:
    """The main process's handle on one worker process. That process starts at the first `call`."""

    def __init__(self, settings: BatchSettings, number: int, memory: MemoryBudget) -> None:
        # Unlike the standard library's ways of starting a process, loky's neither forks nor imports `__main__`.
        context = LokyContext()
        context.Process = partial(context.Process, env={"OPENBLAS_NUM_THREADS": "1"})
        self._pipe, self._child_pipe = context.Pipe()
        # Both of these calls start a helper process. The second also unblocks SIGINT, so it must come last.
        with _terminal_signals_blocked():
            self._pool = ProcessPoolExecutor(1, context, process_worker.start, (settings, number, self._child_pipe))
            multiprocessing.resource_tracker.ensure_running()
        self._memory, self._send_lock = memory, threading.Lock()
        self._listener = threading.Thread(target=self._listen, name="gpuconv-listener", daemon=True)
        self.progress: Mapping[str, Progress] = {}
        self.has_finished_a_task = False

    def call(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        """Queue a call of a function in the worker process."""
        if self._child_pipe.closed:  # The process has been started.
            return self._pool.submit(function, *arguments)
        try:
            with _terminal_signals_blocked():
                return self._pool.submit(function, *arguments)
        finally:
            self._child_pipe.close()
            self._listener.start()

    def send(self, message: str) -> None:
        """Send a message through the pipe. Do nothing if the process has ended."""
        with self._send_lock, suppress(OSError):
            self._pipe.send(message)

    def close(self) -> None:
        """Cancel the queued calls, and wait for the process to end."""
        self._pool.shutdown(cancel_futures=True)
        self._child_pipe.close()
        if self._listener.ident:
            self._listener.join()
        with self._send_lock:
            self._pipe.close()

    def _listen(self) -> None:
        """Handle the worker's messages, which `process_worker.py` lists. If the worker dies, free its memory."""
        with ExitStack() as reservation, suppress(EOFError, OSError):
            while True:
                message = self._pipe.recv()
                if isinstance(message, dict):
                    self.progress = message
                elif message:
                    reservation.enter_context(self._memory.reserve(message))
                    self.send(process_worker.MEMORY_GRANTED)
                else:
                    reservation.close()


class ProcessRunner(LocalRunner):
    """Runs tasks in worker processes, and replaces any that crash. Making one fails if the device is unusable."""

    def __init__(self, settings: BatchSettings, jobs: int | None) -> None:
        super().__init__(jobs)
        self._settings, self._memory = settings, MemoryBudget()
        self._waiting, self._changed, self._stopped = deque[_Submitted](), threading.Condition(), False
        self._workers: dict[int, _WorkerProcess] = {}
        self._assigned: set[str] = set()  # The output keys of the unfinished tasks that have been given to a worker.
        self._threads: list[threading.Thread] = []
        chosen_isa()  # This raises an error if GPUCONV_CPU_ISA is invalid.
        if parse_device(settings.options.device).kind == "cuda" and not settings.options.explain:
            max_workers = MAX_WORKERS_PER_CARD * self._count_cards()
            self._jobs = jobs or min(self._jobs, max_workers)

    def submit(self, task: Task, on_done: Callable[[Outcome], None]) -> None:
        with self._changed:
            self._waiting.append(_Submitted(task, on_done))
            self._changed.notify()
        if (number := len(self._threads)) < self._jobs:
            self._threads.append(threading.Thread(target=self._serve, args=(number,), name="gpuconv-job", daemon=True))
            self._threads[-1].start()

    def progress(self) -> Mapping[str, Progress]:
        workers = self._workers.copy().values()
        return {key: value for worker in workers for key, value in worker.progress.items() if key in self._assigned}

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

    def _worker(self, number: int) -> _WorkerProcess:
        if number not in self._workers:
            self._workers[number] = _WorkerProcess(self._settings, number, self._memory)
        return self._workers[number]

    def _fill_queue(self, queue: deque[_Submitted]) -> None:
        """Move waiting tasks to a worker's queue. This blocks only while that queue is empty.

        The queue gets more than one task only if all are small, and if enough are left for the other workers.
        """
        with self._changed:
            self._changed.wait_for(lambda: queue or self._waiting or self._stopped)
            while self._waiting and not self._stopped:
                are_small = all(item.task.input_bytes < _SMALL_BYTES for item in (*queue, self._waiting[0]))
                if queue and not (are_small and len(queue) < _MAX_QUEUED and len(self._waiting) > self._jobs):
                    break
                queue.append(self._waiting.popleft())
                self._assigned.add(queue[-1].task.output.key)

    def _serve(self, number: int) -> None:
        """Hand tasks to one worker process and report their outcomes, until the runner is stopped."""
        queue, futures = deque[_Submitted](), deque[Future[Outcome]]()
        while True:
            self._fill_queue(queue)
            if self._stopped:
                if number in self._workers:
                    self._workers[number].close()  # Each thread closes its own worker, so that all end in parallel.
                    del self._workers[number]
                return
            try:
                worker = self._worker(number)
                futures.extend(worker.call(process_worker.run, item.task) for item in list(queue)[len(futures) :])
                outcome = futures.popleft().result()
                worker.has_finished_a_task = True
            except BrokenProcessPool:
                futures.clear()
                self._workers.pop(number).close()
                # An earlier input may have corrupted the worker's memory, so a new worker tries this input again.
                if worker.has_finished_a_task:
                    continue
                outcome = Outcome(
                    "failed",
                    f"The process that was converting {queue[0].task.name} crashed, or was killed for lack of "
                    "memory. Try gpuconv convert on that file alone, and report it if that crashes too.",
                )
            except Exception as error:
                outcome = Outcome("fatal", f"A worker process cannot run ({error}).")
            task, on_done = queue.popleft()
            self._assigned.discard(task.output.key)
            if outcome.status == "fatal":
                self._stop()
            on_done(outcome)
