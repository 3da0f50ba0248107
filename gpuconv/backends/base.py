"""What the pipeline asks of a backend."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Protocol, TypeAlias

import numpy as np

from gpuconv.model.buffers import Bytes
from gpuconv.planning.passes import FramePlan

StageSeconds: TypeAlias = dict[str, float]  # busy time, by stage


class BufferSlot(Protocol):
    """Buffers for one batch, of shape (frames, bytes a frame), and the means to convert one into the other.

    One thread uses a lane at a time. Different lanes run side by side.
    """

    source: Bytes
    result: Bytes

    @property
    def png_chunks(self) -> Mapping[int, memoryview]:
        """The IDAT chunks of the frames that the last run encoded, by number. `result` lacks those frames' pixels."""

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        """Convert the first `frames` frames, and wait for the result.

        `png` says that they are wanted only as fast PNG, so the lane may encode any of them.
        """


class HostSlot:
    """The base of lanes whose results are in the host's memory already, where the sink encodes them."""

    png_chunks: Mapping[int, memoryview] = MappingProxyType({})


class Backend(Protocol):
    @property
    def name(self) -> str:
        """As `--device` spells it."""

    @property
    def detail(self) -> str:
        """The instruction set, or the card."""

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> BufferSlot: ...


def host_buffers(plan: FramePlan, frames: int) -> tuple[Bytes, Bytes]:
    spec = plan.spec
    return np.empty((frames, spec.input_bytes), np.uint8), np.empty((frames, spec.result.layout.frame_bytes), np.uint8)


def convert_frames(backend: Backend, plan: FramePlan, source: Bytes, threads: int = 1) -> Bytes:
    """Convert one batch, in a lane of its own."""
    slot = backend.buffer_slot(plan, len(source), threads)
    slot.source[:] = source
    slot.run(len(source))
    return slot.result
