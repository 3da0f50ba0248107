"""The one rule that decides which device does the work, and the change to the CPU when a GPU fails under `auto`.

`_open_gpus` is the rule. Its callers differ in what a GPU would save them, and in which cards they may use:

    caller                 time that a GPU would save     cards
    `choose_backend`       on one job                     the first
    `DevicePool`           on a batch's inputs so far     all of them, or one for each worker process
    `backend_for_arrays`   none                           the one that holds the arrays, or else the first
"""

from __future__ import annotations

import itertools
import math
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from gpuconv.backends.base import Backend, BufferSlot, StageSeconds
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.costs import Workload, repays_starting
from gpuconv.backends.cpu import CpuBackend, CpuSlot
from gpuconv.backends.cuda import driver
from gpuconv.backends.request import MAX_WORKERS_PER_CARD, DeviceRequest, parse_device
from gpuconv.errors import DeviceError, UsageError
from gpuconv.options.table import parse_value
from gpuconv.planning.passes import FramePlan

if TYPE_CHECKING:  # These two backends are imported only when they are chosen, so that the CPU starts sooner.
    from gpuconv.backends.cuda.backend import CudaBackend
    from gpuconv.backends.reference import ReferenceBackend


def _open_card(index: int) -> CudaBackend:
    from gpuconv.backends.cuda.backend import open_card

    return open_card(index)


def _open_gpus(
    request: DeviceRequest, seconds_saved: float | None = None, cards: Callable[[], list[int]] = lambda: [0]
) -> list[CudaBackend]:
    """Open the GPUs that should do the work. An empty list means that the work stays on the host.

    `auto` needs `seconds_saved` to choose a GPU. `cards` lists the GPUs to use if the request names none. It is a
    function because counting the cards starts CUDA.
    """
    if request.kind == "cuda":
        return [open_cuda(card) for card in (cards() if request.card is None else [request.card])]
    if seconds_saved is not None and repays_starting(seconds_saved):
        return [_open_card(card) for card in cards()]
    return []


def _depends_on_work(request: DeviceRequest) -> bool:
    """Return whether the choice needs an estimate of the work. With no NVIDIA driver, `auto` is always the CPU."""
    return request.kind == "auto" and driver.driver_version() > 0


def _host_backend(request: DeviceRequest) -> CpuBackend | ReferenceBackend:
    if request.kind != "reference":
        return CpuBackend()
    from gpuconv.backends.reference import ReferenceBackend

    return ReferenceBackend()


def _backend_without_estimate(request: DeviceRequest) -> CpuBackend | CudaBackend | ReferenceBackend:
    return gpus[0] if (gpus := _open_gpus(request)) else _host_backend(request)


def open_cuda(index: int) -> CudaBackend:
    """Open a GPU that the user asked for. If that fails, the error names the device and suggests the CPU."""
    try:
        return _open_card(index)
    except DeviceError as error:
        name = f"cuda:{index}" if index else "cuda"
        raise DeviceError(f"--device {name} is unusable. {error} Or use --device cpu, for the same bytes.") from error


def backend_for_arrays(
    device: str | None, card: int | None = None, name: str = ""
) -> CpuBackend | CudaBackend | ReferenceBackend:
    """Return the backend for a reader or a call on arrays. If the arrays are on a GPU, `card` is its index.

    For host arrays `auto` is the CPU, because the copies to a GPU and back cost more than they save. Arrays on a GPU
    stay there, whatever GPUCONV_DEVICE says. `name` is how an error refers to them.
    """
    if card is not None:
        if parse_device(device) not in (("auto", None), ("cuda", None), ("cuda", card)):
            raise UsageError(f"{name} is on cuda:{card}, but device is {device!r}. Move the array, or omit device.")
        return open_cuda(card)
    if device is None and (default := os.environ.get("GPUCONV_DEVICE")):
        device = parse_value("device", default, "GPUCONV_DEVICE")
    return _backend_without_estimate(parse_device(device))


def choose_backend(
    device: str | None, work: Workload | None, cores: int, warn: Callable[[str], None], *, fall_back: bool = True
) -> tuple[Backend, list[str]]:
    """Return the backend for one job, and notes on the choice. With no `work`, `auto` takes the GPU if it is usable.

    With `fall_back`, a GPU that `auto` chose is replaced by the CPU if it fails, and `warn` is told why.
    """
    request = parse_device(device)
    if not _depends_on_work(request):
        return _backend_without_estimate(request), []
    seconds_saved = work.seconds_saved(cores) if work else math.inf
    try:
        if gpus := _open_gpus(request, seconds_saved):
            return FallbackBackend(gpus[0], warn) if fall_back else gpus[0], []
    except DeviceError as error:
        return CpuBackend(), [f"This job runs on the CPU. {error}"]
    why = "too small to be worth starting CUDA" if seconds_saved > 0 else "too simple to be worth copying to the GPU"
    return CpuBackend(), [f"This job is {why}, so it runs on the CPU, with the same bytes."]


class DevicePool:
    """Shares the devices among the inputs of a batch. Thread-safe.

    `cuda` means every card. `auto` starts on the CPU, and opens the cards once they would have saved more than their
    start-up time on the inputs so far. After that it still gives the CPU to each input that a GPU would not speed up.
    """

    def __init__(self, device: str | None, worker: int | None = None) -> None:
        """`worker` is the number of this worker process, if it is one."""
        self.warnings: list[str] = []
        self._request = request = parse_device(device)
        self._cards = cache(partial(_cards_for, request, worker))
        self._lock, self._decoder_turns = threading.Lock(), itertools.count()
        self._host, self._depends_on_work, self._seconds_saved = _host_backend(request), _depends_on_work(request), 0.0
        self._use([*_open_gpus(request, cards=self._cards)])

    def take(self, work: Workload, cores: int, last: object) -> Backend:
        """Return the least busy backend, and count it as busy until `give_back`.

        `last` wins a tie, because the caller already has buffers on it.
        """
        with self._lock:
            if self._depends_on_work:
                seconds_saved = work._replace(frames=work.frames or 1).seconds_saved(cores)
                if seconds_saved <= 0:
                    return self._host
                self._seconds_saved += seconds_saved
                if self._backends == [self._host]:
                    self._try_gpus()
            backend = min(self._backends, key=lambda backend: (self._busy[backend], backend is not last))
            self._busy[backend] += 1
            return backend

    def give_back(self, backend: Backend) -> None:
        """Record that an input has finished with a backend from `take`."""
        with self._lock:
            self._busy[backend] = max(0, self._busy.get(backend, 0) - 1)

    def next_for_decoding(self) -> str:
        """Return each device's name in turn. NVDEC's frames pass through the host, so any device may convert them."""
        with self._lock:
            return self._backends[next(self._decoder_turns) % len(self._backends)].name

    def _try_gpus(self) -> None:
        try:
            if gpus := _open_gpus(self._request, self._seconds_saved, self._cards):
                self._use([FallbackBackend(gpu, self.warnings.append) for gpu in gpus])
        except DeviceError as error:
            self._depends_on_work = False
            self.warnings.append(f"The batch runs on the CPU. {error}")

    def _use(self, gpus: list[Backend]) -> None:
        backends = gpus or [self._host]
        first = os.getpid() % len(backends)  # The workers of one machine then start on different cards.
        self._backends = backends[first:] + backends[:first]
        self._busy = dict.fromkeys(backends, 0)


def _cards_for(request: DeviceRequest, worker: int | None) -> list[int]:
    """Return the cards that a batch's process may use. A worker gets one, or none if `auto` has enough on each card."""
    try:
        count = len(driver.find_cards())
    except DeviceError:
        return [0]  # Opening this card will report the cause.
    if worker is None:
        return list(range(count))
    return [] if request.kind == "auto" and worker >= MAX_WORKERS_PER_CARD * count else [worker % count]


class FallbackBackend:
    """A backend that uses a GPU until its first failure, and the CPU after that. Both give the same bytes."""

    def __init__(self, gpu: Backend, warn: Callable[[str], None]) -> None:
        self.cpu = CpuBackend()
        self.active = gpu
        self._warn = warn

    @property
    def name(self) -> str:
        return self.active.name

    @property
    def detail(self) -> str:
        return self.active.detail

    def fall_back(self, error: DeviceError) -> None:
        """Change to the CPU, and warn the first time."""
        if self.active is not self.cpu:
            self.active = self.cpu
            self._warn(f"{error} Carrying on with the CPU, which gives the same bytes.")

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> BufferSlot:
        if self.active is not self.cpu:
            try:
                return _FallbackSlot(self, self.active.buffer_slot(plan, frames, threads), plan, threads)
            except DeviceError as error:
                self.fall_back(error)
        return self.cpu.buffer_slot(plan, frames, threads)


class _FallbackSlot:
    """A buffer slot on a GPU. After a failure, the CPU converts the frames in the same buffers."""

    def __init__(self, backend: FallbackBackend, on_gpu: BufferSlot, plan: FramePlan, threads: int) -> None:
        self.source, self.result = on_gpu.source, on_gpu.result
        self._backend, self._on_gpu = backend, on_gpu
        self._on_cpu = CpuSlot(backend.cpu.program(plan), group_buffers(plan.spec), self.source, self.result, threads)
        self.png_chunks = self._on_cpu.png_chunks

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        self.png_chunks = self._on_cpu.png_chunks
        if self._backend.active is not self._backend.cpu:
            try:
                seconds = self._on_gpu.run(frames, png=png)
                self.png_chunks = self._on_gpu.png_chunks
                return seconds
            except DeviceError as error:
                self._backend.fall_back(error)
        return self._on_cpu.run(frames)
