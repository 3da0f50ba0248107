"""What one process keeps from input to input: plans, devices with their kernels, and buffers."""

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

_MOST_KEPT = 1024


class Kept:
    """The latest so many things that any thread has made. Unlike the library's caches, it ends with the batch."""

    def __init__(self) -> None:
        self._made: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def once(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        with self._lock:
            made: Cached | None = self._made.get(key)
        if made is None:
            made = make()
            with self._lock:
                self._made[key] = made
                if len(self._made) > _MOST_KEPT:
                    self._made.popitem(last=False)
        return made


class KeptMeans(JobContext):
    """For one thread. It stands in for the device, to hand an input the lanes of the one before if they suit."""

    drops_inapplicable = True

    def __init__(self, kept: Kept, devices: DevicePool) -> None:
        self._kept, self._devices = kept, devices
        self._device: Backend | None = None
        self._shape: tuple[object, ...] = ()
        self._free: list[BufferSlot] = []
        self._lent: list[BufferSlot] = []

    def once(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        return self._kept.once(key, make)

    def backend(
        self, device: str | None, work: Workload, cores: int, warn: Callable[[str], None]
    ) -> tuple[Backend, list[str]]:
        self._device = self._devices.take(work, cores, self._shape[0] if self._shape else None)
        return self._device, []

    def pipeline(self, job: Job, sink: Sink[Any], threads: int) -> Pipeline:
        """With a core to each input, more threads would only pass the frames around."""
        serial = job.source.total == 1 or (threads == 1 and job.backend.name == "cpu")
        return (SerialPipeline if serial else Pipeline)(job.reader, self._slot, sink, threads)

    def end_input(self, *, whole: bool) -> None:
        """After a failure, a lane may still be in use."""
        self._free += self._lent if whole else []
        self._lent = []
        if self._device:
            self._devices.give_back(self._device)
            self._device = None

    def _slot(self, plan: FramePlan, frames: int, threads: int) -> BufferSlot:
        assert self._device
        if self._shape != (shape := (self._device, plan, frames, threads)):
            self._shape, self._free, self._lent = shape, [], []
        self._lent.append(self._free.pop() if self._free else self._device.buffer_slot(plan, frames, threads))
        return self._lent[-1]
