"""Runs tasks in worker processes, so that a crash in native code fails only the input that caused it.

In the main process, one thread hands tasks to each worker. `process_worker.py` has the code that runs in the workers.
A process pool is not used, because it breaks as a whole when one of its processes dies, and because its queues and
threads take a large share of the time of a small photo.
"""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Pipe
from typing import Any, NamedTuple

from gpuconv.backends.isa import chosen_isa
from gpuconv.backends.request import MAX_WORKERS_PER_CARD, parse_device
from gpuconv.batching.memory import MemoryBudget
from gpuconv.batching.runners import LocalRunner
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import COUNT_CARDS, MEMORY_GRANTED, STOP, Outcome, Task
from gpuconv.engine.report import Progress
from gpuconv.errors import DeviceError, Error

# A worker may have a few small inputs in its queue, so that it does not have to wait for the next one.
_SMALL_BYTES, _SMALL_FRAME_LIST, _MAX_QUEUED = 2**20, 4096, 3
# A worker neither forks nor imports the caller's `__main__`. Its arguments are two descriptors and the caller's
# `sys.path`. Imports make no garbage, so the collector stays off until they are done.
_WORKER_PROGRAM = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[3:]; "
    "from gpuconv.batching.process_worker import main; main(*map(int, sys.argv[1:3]))"
)


def can_start_workers() -> bool:
    """Return whether this process can start worker processes.

    That needs a Python interpreter. It also needs open standard streams, or a pipe would get one of their descriptors.
    """
    try:
        for descriptor in range(3):
            os.fstat(descriptor)
    except OSError:
        return False
    return bool(sys.executable) and not hasattr(sys, "frozen")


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

    @property
    def is_small(self) -> bool:
        """Whether the task is quick, and fits in the pipe. Sending it then never waits for a busy worker."""
        entry = self.task.entry
        return self.task.input_bytes < _SMALL_BYTES and not (entry and len(entry.frames) > _SMALL_FRAME_LIST)


class _CrashError(Exception):
    """A worker process has died."""


class _WorkerProcess:
    """The main process's handle on one worker process. One thread at a time may call `request`, `reply` and `close`."""

    def __init__(self, settings: BatchSettings, number: int, memory: MemoryBudget) -> None:
        (self._requests, their_requests), (self._pipe, their_pipe) = Pipe(), Pipe()
        with their_requests, their_pipe, _terminal_signals_blocked():
            descriptors = their_requests.fileno(), their_pipe.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _WORKER_PROGRAM, *map(str, (*descriptors, *sys.path))],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        self._memory, self._send_lock = memory, threading.Lock()
        self.progress: Mapping[str, Progress] = {}
        self.has_finished_a_task = False
        self._listener = threading.Thread(target=self._listen, name="gpuconv-listener", daemon=True)
        self._listener.start()
        self.request((settings, number))

    def request(self, request: object) -> None:
        """Queue a request. If the process has died, `reply` reports that, after the replies that it has sent."""
        with suppress(OSError):
            self._requests.send(request)

    def reply(self) -> Any:
        """Wait for the reply to the oldest request."""
        try:
            return self._requests.recv()
        except (EOFError, OSError):
            raise _CrashError from None

    def send(self, message: str) -> None:
        """Send a message through the pipe. Do nothing if the process has ended."""
        with self._send_lock, suppress(OSError):
            self._pipe.send(message)

    def close(self) -> None:
        """Wait for the process to end, and drop its remaining replies."""
        self.request(None)
        with suppress(_CrashError):
            while True:
                self.reply()
        self._process.wait()
        self._listener.join()
        self._requests.close()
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
                    self.send(MEMORY_GRANTED)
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
            self._worker(0).request(COUNT_CARDS)
            if isinstance(cards := self._worker(0).reply(), Error):
                raise cards
            return int(cards)
        except BaseException as error:
            self.close()
            if isinstance(error, _CrashError):
                raise DeviceError("A worker process crashed while it started CUDA. See `gpuconv devices`.") from None
            raise

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for worker in self._workers.copy().values():
            worker.send(STOP)

    def _worker(self, number: int) -> _WorkerProcess:
        if number not in self._workers:
            self._workers[number] = _WorkerProcess(self._settings, number, self._memory)
            if self._stopped:  # `_stop` has missed this worker.
                self._workers[number].send(STOP)
        return self._workers[number]

    def _fill_queue(self, queue: deque[_Submitted]) -> None:
        """Move waiting tasks to a worker's queue. This blocks only while that queue is empty.

        The queue gets more than one task only if all are small, and if enough are left for the other workers.
        """
        with self._changed:
            self._changed.wait_for(lambda: queue or self._waiting or self._stopped)
            while self._waiting and not self._stopped:
                are_small = all(item.is_small for item in (*queue, self._waiting[0]))
                if queue and not (are_small and len(queue) < _MAX_QUEUED and len(self._waiting) > self._jobs):
                    break
                queue.append(self._waiting.popleft())
                self._assigned.add(queue[-1].task.output.key)

    def _serve(self, number: int) -> None:
        """Hand tasks to one worker process and report their outcomes, until the runner is stopped."""
        queue, sent = deque[_Submitted](), 0  # The worker has been given the first `sent` tasks of the queue.
        while True:
            self._fill_queue(queue)
            if self._stopped:
                if number in self._workers:
                    self._workers[number].close()  # Each thread closes its own worker, so that all end in parallel.
                    del self._workers[number]
                return
            try:
                worker = self._worker(number)
                for item in list(queue)[sent:]:
                    worker.request(item.task)
                outcome, sent = worker.reply(), len(queue) - 1
                worker.has_finished_a_task = True
            except _CrashError:
                sent = 0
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
