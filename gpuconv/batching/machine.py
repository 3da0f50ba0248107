"""This machine's memory and GPUs, shared among the inputs that run at once."""

import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuconv.backends.base import Backend
from gpuconv.backends.choice import FallbackBackend, open_backend, open_cuda
from gpuconv.backends.costs import Workload, repays_starting
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda import driver
from gpuconv.errors import DeviceError
from gpuconv.system.host import usable_cores, usable_memory

_BYTES_A_JOB = 512 * 2**20  # of the machine's; one of 1080p takes a third of this
# Each has a CUDA context of some hundreds of megabytes, and the card runs one context's kernels at a time.
WORKERS_A_CARD = 4


def frame_memory() -> int:
    """The bytes that the frames of all running inputs may take."""
    return usable_memory() // 3


def default_jobs() -> int:
    return max(1, min(usable_cores(), usable_memory() // _BYTES_A_JOB))


class Room:
    """Makes inputs with large frames take turns. One alone always gets in."""

    def __init__(self, size: int) -> None:
        self._size, self._taken = size, 0
        self._changed = threading.Condition()

    @contextmanager
    def taking(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken or self._taken + size <= self._size)
            self._taken += size
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._changed.notify_all()


class Devices:
    """Shares out the devices. `cuda` is every card.

    `auto` is too, once the inputs so far would have repaid starting the cards, and then for the inputs that gain.
    """

    def __init__(self, device: str | None, worker: int | None = None) -> None:
        """A numbered `worker` process uses only one of the cards. With `auto`, only the first few workers use any."""
        self._worker = worker
        self.warnings: list[str] = []
        self._lock, self._turns = threading.Lock(), itertools.count()
        self._cpu = CpuBackend()
        self._chooses = device in (None, "auto") and driver.driver_version() > 0
        self._seconds_saved = 0.0
        if device in (None, "auto"):
            backends: list[Backend] = [self._cpu]
        elif device == "cuda":
            backends = list(map(open_cuda, self._cards()))
        else:
            backends = [open_backend(device)]
        self._use(backends)

    def take(self, work: Workload, cores: int, last: object) -> Backend:
        """The least busy one, to be given back. Of equals it is the `last`, on which the caller has buffers."""
        with self._lock:
            if self._chooses:
                saved = work._replace(frames=work.frames or 1).seconds_saved(cores)
                if saved <= 0:
                    return self._cpu
                self._seconds_saved += saved
                if self._backends == [self._cpu] and repays_starting(self._seconds_saved):
                    self._start_cuda()
            backend = min(self._backends, key=lambda one: (self._busy[one], one is not last))
            self._busy[backend] += 1
            return backend

    def next_for_decoding(self) -> str:
        """Each device in turn. A frame from NVDEC passes through host memory, so any other device may convert it."""
        with self._lock:
            return self._backends[next(self._turns) % len(self._backends)].name

    def give_back(self, backend: Backend) -> None:
        with self._lock:
            self._busy[backend] = max(0, self._busy.get(backend, 0) - 1)

    def _cards(self) -> list[int]:
        try:
            count = len(driver.find_cards())
        except DeviceError:
            return [0]  # opening it gives the cause
        if self._worker is None:
            return list(range(count))
        return [] if self._chooses and self._worker >= WORKERS_A_CARD * count else [self._worker % count]

    def _start_cuda(self) -> None:
        try:
            if cards := self._cards():
                self._use([FallbackBackend(open_cuda(card), self.warnings.append) for card in cards])
            self._chooses = bool(cards)
        except DeviceError as error:
            self._chooses = False
            self.warnings.append(f"The batch runs on the CPU. {error}")

    def _use(self, backends: list[Backend]) -> None:
        first = os.getpid() % len(backends)  # so that the workers of one machine start on different cards
        self._backends = backends[first:] + backends[:first]
        self._busy = dict.fromkeys(backends, 0)
