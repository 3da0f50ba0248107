"""A converted frame, as encoders and sinks receive it."""

from dataclasses import dataclass
from typing import TypeAlias

from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameInfo
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import Spec

# The bytes of a file, as pieces that are written one after another. A piece may be a view of a frame's buffer.
Pieces: TypeAlias = list[bytes | memoryview]


@dataclass(frozen=True)
class ConvertedFrame:
    """One frame's pixels before and after conversion. Both buffers are reused as soon as the frame is written."""

    info: FrameInfo
    plan: FramePlan
    source: Bytes
    result: Bytes
    # If the sink's `wants_png` is set, the backend may deliver the PNG's IDAT chunks here instead of filling `result`.
    png_chunks: memoryview | None = None

    @property
    def index(self) -> int:
        return self.info.index

    @property
    def spec(self) -> Spec:
        return self.plan.spec
