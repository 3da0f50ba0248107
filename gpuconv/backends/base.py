"""What the pipeline asks of a backend."""

from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.planning.formats import FrameLayout
from gpuconv.planning.plan import Plan

Bytes: TypeAlias = NDArray[np.uint8]
Seconds: TypeAlias = dict[str, float]  # busy time, by stage


class Lane(Protocol):
    """Buffers for one batch, of shape (frames, bytes a frame), and the means to convert one into the other.

    One thread uses a lane at a time. Different lanes run side by side.
    """

    source: Bytes
    result: Bytes

    def run(self, frames: int) -> Seconds:
        """Convert the first `frames` frames, and wait for the result."""


class Backend(Protocol):
    @property
    def name(self) -> str:
        """As `--device` spells it."""

    @property
    def detail(self) -> str:
        """The instruction set, or the card."""

    def lane(self, plan: Plan, frames: int, threads: int) -> Lane: ...


def host_buffers(plan: Plan, frames: int) -> tuple[Bytes, Bytes]:
    source, result = (
        np.empty((frames, side.layout.frame_bytes), np.uint8) for side in (plan.spec.source, plan.spec.result)
    )
    return source, result


def plane_views(frames: Bytes, layout: FrameLayout) -> list[Bytes]:
    """Each plane of a contiguous batch as (frames, rows, bytes of a row). NumPy checks that it fits."""
    return [
        np.ndarray(
            (len(frames), plane.rows, plane.row_bytes),
            np.uint8,
            frames,
            plane.offset,
            (layout.frame_bytes, plane.stride, 1),
        )
        for plane in layout.planes
    ]


def convert_frames(backend: Backend, plan: Plan, source: Bytes, threads: int = 1) -> Bytes:
    """Convert one batch, in a lane of its own."""
    lane = backend.lane(plan, len(source), threads)
    lane.source[:] = source
    lane.run(len(source))
    return lane.result
