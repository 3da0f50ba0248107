"""What one process keeps from input to input: plans, devices with their kernels, and buffers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gpuconv.backends.base import Backend, Lane
from gpuconv.batching.machine import Devices
from gpuconv.job import Job, Means
from gpuconv.pipeline import Pipeline, SerialPipeline
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Spec
from gpuconv.sinks.base import Sink

_PLANS = 256


def planner() -> Callable[[Spec], FramePlan]:
    """Unlike the library's own cache, this may hold a still's pixels, since it ends with the batch."""
    return lru_cache(maxsize=_PLANS)(build_plan)


class KeptMeans(Means):
    """For one thread. It stands in for the device, to hand an input the lanes of the one before if they suit."""

    def __init__(self, plan: Callable[[Spec], FramePlan], devices: Devices) -> None:
        self._plan, self._devices = plan, devices
        self._device: Backend | None = None
        self._shape: tuple[object, ...] = ()
        self._free: list[Lane] = []
        self._lent: list[Lane] = []

    def plan(self, spec: Spec) -> FramePlan:
        return self._plan(spec)

    def backend(
        self, device: str | None, pixels: float | None, warn: Callable[[str], None]
    ) -> tuple[Backend, list[str]]:
        self._device = self._devices.take(pixels, self._shape[0] if self._shape else None)
        return self._device, []

    def pipeline(self, job: Job, sink: Sink[Any], threads: int) -> Pipeline:
        """With a core to each input, more threads would only pass the frames around."""
        serial = job.source.total == 1 or (threads == 1 and job.backend.name == "cpu")
        return (SerialPipeline if serial else Pipeline)(job.feed, job.plan_for, self._lane, sink, threads)

    def end_input(self, *, whole: bool) -> None:
        """After a failure, a lane may still be in use."""
        self._free += self._lent if whole else []
        self._lent = []
        if self._device:
            self._devices.give_back(self._device)
            self._device = None

    def _lane(self, plan: FramePlan, frames: int, threads: int) -> Lane:
        assert self._device
        if self._shape != (shape := (self._device, plan, frames, threads)):
            self._shape, self._free, self._lent = shape, [], []
        self._lent.append(self._free.pop() if self._free else self._device.lane(plan, frames, threads))
        return self._lent[-1]
