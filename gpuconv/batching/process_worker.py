"""The code that runs in each worker process of `processes.py`.

Tasks and outcomes go through the process pool. These messages go through a separate pipe, while a task is running:

    to the main process     a dictionary      the progress of the running task
                            a number above 0  a request for this many bytes of the memory budget
                            0                 that memory has been freed
    to the worker           MEMORY_GRANTED    the requested memory may be used
                            STOP              the batch is ending

If the pipe closes, the main process has been killed.
"""

import atexit
import gc
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from gpuconv.backends.cuda.driver import find_cards
from gpuconv.backends.request import parse_device
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.batching.worker import Worker
from gpuconv.engine.report import Progress
from gpuconv.errors import Error

MEMORY_GRANTED, STOP = "memory granted", "stop"
_REPORT_SECONDS = 0.1
_UNBUDGETED_BYTES = 32 * 2**20  # A worker may hold this many bytes of frames without asking the main process.


class _ProcessState:
    """The `Worker` of this process, and this end of the pipe."""

    def __init__(self, settings: BatchSettings, number: int, pipe: Connection) -> None:
        self._settings, self._number, self._pipe = settings, number, pipe
        self._send_lock, self._memory_granted = threading.Lock(), threading.Semaphore(0)
        self._worker: Worker | None = None
        self.stopped = False

    def worker(self) -> Worker:
        """Return the worker. It is made by the first call of the pool, so that an error can go back as its result."""
        self._worker = self._worker or Worker(self._settings, self._number, self._reserve_memory)
        return self._worker

    def listen(self) -> None:
        """Handle the main process's messages, and report progress. Exit the process when the pipe closes."""
        reported: dict[str, Progress] = {}
        with suppress(EOFError, OSError):
            while True:
                if self._pipe.poll(_REPORT_SECONDS):
                    if self._pipe.recv() == MEMORY_GRANTED:
                        self._memory_granted.release()
                    else:
                        self.stopped = True
                elif self._worker and (progress := self._worker.progress.copy()) != reported:
                    self._send(reported := progress)
                if self._worker and self.stopped:
                    self._worker.stop()
        os._exit(1)  # This is like being killed together with the main process. The next batch cleans up.

    @contextmanager
    def _reserve_memory(self, size: int) -> Iterator[None]:
        if size <= _UNBUDGETED_BYTES:
            yield
            return
        self._send(size)
        self._memory_granted.acquire()
        try:
            yield
        finally:
            self._send(0)

    def _send(self, message: object) -> None:
        with self._send_lock:
            self._pipe.send(message)


_state: _ProcessState


def start(settings: BatchSettings, number: int, pipe: Connection) -> None:
    """Set up a new worker process."""
    global _state
    warnings.simplefilter("ignore")  # gpuconv's warnings go back with each outcome, and a library must print nothing.
    atexit.register(gc.freeze)  # A last garbage collection would only delay the end of the batch.
    _state = _ProcessState(settings, number, pipe)
    threading.Thread(target=_state.listen, daemon=True).start()


def count_cards() -> int:
    """Open this worker's GPU, and return how many GPUs the batch may use."""
    return len(find_cards()) if parse_device(_state.worker().settings.options.device) == ("cuda", None) else 1


def run(task: Task) -> Outcome:
    """Run one task. If the worker cannot be made, for example because its device is unusable, the batch must stop."""
    try:
        worker = _state.worker()
    except Error as error:
        return Outcome("fatal", str(error))
    if _state.stopped:
        worker.stop()
    return worker.run(task)
