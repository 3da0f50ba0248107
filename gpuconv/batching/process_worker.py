"""What runs in a worker process of this machine.

Over its pipe it sends the progress of its task as a dict, the bytes of memory that it wants as a number, and 0 when it
has freed them. It receives GO_ON when it may take that memory, and STOP. If the pipe closes, the batch has been killed.
"""

import atexit
import gc
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from multiprocessing.connection import Connection

from gpuconv.backends.choice import DevicePool
from gpuconv.backends.cuda.driver import find_cards
from gpuconv.backends.request import parse_device
from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.batching.workshop import Workshop
from gpuconv.engine.report import Progress
from gpuconv.errors import Error

GO_ON, STOP = "go on", "stop"
_REPORT_SECONDS = 0.1
_FREE_BYTES = 32 * 2**20  # so much of its frames a worker may hold without asking


class _Process:
    def __init__(self, order: Order, number: int, pipe: Connection) -> None:
        self.order, self._number, self._pipe = order, number, pipe
        self._sending, self._allowed = threading.Lock(), threading.Semaphore(0)
        self.stopped = False

    @cached_property
    def workshop(self) -> Workshop:
        options = self.order.options
        return Workshop(
            self.order, DevicePool("cpu" if options.explain else options.device, self._number), self._taking
        )

    def listen(self) -> None:
        reported: dict[str, Progress] = {}
        with suppress(EOFError, OSError):
            while True:
                workshop: Workshop | None = vars(self).get("workshop")
                if self._pipe.poll(_REPORT_SECONDS):
                    if self._pipe.recv() == GO_ON:
                        self._allowed.release()
                    else:
                        self.stopped = True
                elif workshop and (frames := workshop.frames.copy()) != reported:
                    self._send(reported := frames)
                if workshop and self.stopped:
                    workshop.stop()
        os._exit(1)  # as if it had been killed with the batch; the next one settles what it leaves

    @contextmanager
    def _taking(self, size: int) -> Iterator[None]:
        if size <= _FREE_BYTES:
            yield
            return
        self._send(size)
        self._allowed.acquire()
        try:
            yield
        finally:
            self._send(0)

    def _send(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)


_process: _Process


def start(order: Order, number: int, pipe: Connection) -> None:
    global _process
    warnings.simplefilter("ignore")  # gpuconv's own go back with each outcome, and a library prints nothing
    atexit.register(gc.freeze)  # a last search for cycles would only delay the end of the batch
    _process = _Process(order, number, pipe)
    threading.Thread(target=_process.listen, daemon=True).start()


def count_cards() -> int:
    """Open this worker's card, and return how many the batch may use."""
    assert _process.workshop
    return len(find_cards()) if parse_device(_process.order.options.device) == ("cuda", None) else 1


def perform(task: Task) -> Outcome:
    try:
        workshop = _process.workshop
    except Error as error:
        return Outcome("fatal", str(error))
    if _process.stopped:
        workshop.stop()
    return workshop.perform(task)
