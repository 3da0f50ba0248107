"""A converted frame, as encoders and sinks receive it."""

from dataclasses import dataclass
from typing import TypeAlias

from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameInfo
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import Spec

Pieces: TypeAlias = list[bytes | memoryview]  # of a file; they may lie in a frame's buffers


@dataclass(frozen=True)
class ConvertedFrame:
    """One frame, before and after. The buffers are reused once it is written."""

    info: FrameInfo
    plan: FramePlan
    source: Bytes
    result: Bytes
    png_chunks: memoryview | None = None  # its IDAT chunks, in place of `result`, for a sink that `wants_png`

    @property
    def index(self) -> int:
        return self.info.index

    @property
    def spec(self) -> Spec:
        return self.plan.spec
