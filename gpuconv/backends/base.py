"""The interface that every backend gives to the pipeline."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Protocol, TypeAlias

import numpy as np

from gpuconv.model.buffers import Bytes
from gpuconv.planning.passes import FramePlan

StageSeconds: TypeAlias = dict[str, float]  # the time for which each stage was busy, by the stage's name


class BufferSlot(Protocol):
    """The buffers for one group of frames, and the means to convert `source` into `result`.

    Both have the shape (frames, bytes per frame). Only one thread may use a slot at a time, but different slots can
    run at the same time.
    """

    source: Bytes
    result: Bytes

    @property
    def png_chunks(self) -> Mapping[int, memoryview]:
        """The IDAT chunks of each frame that the last run encoded, by its index. `result` lacks that frame's pixels."""

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        """Convert the first `frames` frames, and wait for the result.

        With `png`, the frames are needed only as fast PNG, so the slot may encode any of them.
        """


class HostSlot:
    """The base of buffer slots that convert in host memory. They leave all PNG encoding to the sink."""

    png_chunks: Mapping[int, memoryview] = MappingProxyType({})


class Backend(Protocol):
    """A device that can run plans."""

    @property
    def name(self) -> str:
        """The device's name, as `--device` spells it."""

    @property
    def detail(self) -> str:
        """The CPU's instruction set, or the card's model."""

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> BufferSlot:
        """Return a new slot that converts up to `frames` frames at a time. The CPU uses `threads` threads for it."""


def host_buffers(plan: FramePlan, frames: int) -> tuple[Bytes, Bytes]:
    """Allocate the `source` and the `result` of a buffer slot."""
    spec = plan.spec
    return np.empty((frames, spec.input_bytes), np.uint8), np.empty((frames, spec.result.layout.frame_bytes), np.uint8)


def convert_frames(backend: Backend, plan: FramePlan, source: Bytes, threads: int = 1) -> Bytes:
    """Convert one group of frames in a new buffer slot, and return the result."""
    slot = backend.buffer_slot(plan, len(source), threads)
    slot.source[:] = source
    slot.run(len(source))
    return slot.result
