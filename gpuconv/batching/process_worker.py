"""The code that runs in each worker process of `processes.py`.

One pipe brings the settings and the worker's number, then requests, and last None. A request is a task or COUNT_CARDS,
and its reply goes back the same way. These messages go through a second pipe, while a task is running:

    to the main process     a dictionary      the progress of the running task
                            a number above 0  a request for this many bytes of the memory budget
                            0                 that memory has been freed
    to the worker           MEMORY_GRANTED    the requested memory may be used
                            STOP              the batch is ending

If a pipe closes, the main process has been killed.
"""

import gc
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from gpuconv.backends.cuda.driver import find_cards
from gpuconv.backends.request import parse_device
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import COUNT_CARDS, MEMORY_GRANTED, Outcome, Task
from gpuconv.batching.worker import Worker
from gpuconv.engine.report import Progress
from gpuconv.errors import Error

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
        """Return the worker. It is made by the first request, so that an error can go back as the reply."""
        self._worker = self._worker or Worker(self._settings, self._number, self._reserve_memory)
        return self._worker

    def count_cards(self) -> int | Error:
        """Open this worker's GPU, and return how many GPUs the batch may use."""
        try:
            return len(find_cards()) if parse_device(self.worker().settings.options.device) == ("cuda", None) else 1
        except Error as error:
            return error

    def run(self, task: Task) -> Outcome:
        """Run one task. If the worker cannot be made, for example because its device is unusable, the batch stops."""
        try:
            worker = self.worker()
        except Error as error:
            return Outcome("fatal", str(error))
        if self.stopped:
            worker.stop()
        return worker.run(task)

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


def main(requests_descriptor: int, pipe_descriptor: int) -> NoReturn:
    """Answer requests until the batch ends."""
    gc.freeze()  # Later collections then need not look at the modules.
    gc.enable()
    warnings.simplefilter("ignore")  # gpuconv's warnings go back with each outcome, and a library must print nothing.
    requests = Connection(requests_descriptor)
    with suppress(EOFError, OSError):
        settings, number = requests.recv()
        state = _ProcessState(settings, number, Connection(pipe_descriptor))
        threading.Thread(target=state.listen, daemon=True).start()
        while request := requests.recv():
            requests.send(state.count_cards() if request == COUNT_CARDS else state.run(request))
    os._exit(0)  # All files are closed, so a normal exit would only delay the end of the batch.
