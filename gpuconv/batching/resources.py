"""What the inputs of a batch share or reuse: plans, devices with their kernels, and buffer slots."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from gpuconv.backends.base import Backend, BufferSlot
from gpuconv.backends.choice import DevicePool
from gpuconv.backends.costs import Workload
from gpuconv.engine.job import Cached, Job, JobContext
from gpuconv.engine.pipeline import Pipeline, SerialPipeline
from gpuconv.planning.passes import FramePlan
from gpuconv.sinks.base import Sink

_MAX_CACHED_VALUES = 1024


class BatchCache:
    """A thread-safe cache of the newest values, such as plans. Unlike gpuconv's other caches, it ends with a batch."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def once(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        """Return the value that is cached under `key`. If there is none, cache and return `make()`."""
        with self._lock:
            value: Cached | None = self._values.get(key)
        if value is None:
            value = make()
            with self._lock:
                self._values[key] = value
                if len(self._values) > _MAX_CACHED_VALUES:
                    self._values.popitem(last=False)
        return value


class BatchContext(JobContext):
    """The context for all the jobs of one thread. A job reuses the buffer slots of the job before it, if they fit."""

    drops_inapplicable = True

    def __init__(self, cache: BatchCache, devices: DevicePool) -> None:
        self._cache, self._devices = cache, devices
        self._backend: Backend | None = None  # The current job's backend.
        self._slots_key: tuple[object, ...] = ()  # The backend and the arguments that the slots were made with.
        self._free_slots: list[BufferSlot] = []
        self._used_slots: list[BufferSlot] = []

    def once(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        return self._cache.once(key, make)

    def backend(
        self, device: str | None, work: Workload, cores: int, warn: Callable[[str], None]
    ) -> tuple[Backend, list[str]]:
        self._backend = self._devices.take(work, cores, self._slots_key[0] if self._slots_key else None)
        return self._backend, []

    def pipeline(self, job: Job, sink: Sink[Any], threads: int) -> Pipeline:
        """Return the job's pipeline. It has no threads of its own if they would only pass the frames around.

        That is so for a single frame, and for an input that has only one core and runs on the CPU.
        """
        serial = job.source.total == 1 or (threads == 1 and job.backend.name == "cpu")
        return (SerialPipeline if serial else Pipeline)(job.reader, self._buffer_slot, sink, threads)

    def end_job(self, *, succeeded: bool) -> None:
        """Give the job's backend back. The slots of a failed job are not reused, because they may still be in use."""
        if succeeded:
            self._free_slots += self._used_slots
        self._used_slots = []
        if self._backend:
            self._devices.give_back(self._backend)
            self._backend = None

    def _buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> BufferSlot:
        assert self._backend
        if self._slots_key != (key := (self._backend, plan, frames, threads)):
            self._slots_key, self._free_slots, self._used_slots = key, [], []
        slot = self._free_slots.pop() if self._free_slots else self._backend.buffer_slot(plan, frames, threads)
        self._used_slots.append(slot)
        return slot
