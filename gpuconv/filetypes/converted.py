"""A converted frame, as encoders and sinks receive it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameInfo
from gpuconv.model.geometry import Box
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import Spec

# The bytes of a file, as pieces that are written one after another. A piece may be a view of a frame's buffer.
Pieces: TypeAlias = list[bytes | memoryview]


class Cell(NamedTuple):
    """One frame of a contact sheet, and where it lies on the sheet."""

    info: FrameInfo
    box: Box


@dataclass(frozen=True)
class ConvertedFrame:
    """One frame's pixels before and after conversion. Both buffers are reused as soon as the frame is written."""

    info: FrameInfo
    plan: FramePlan
    source: Bytes
    result: Bytes
    # If the sink's `wants_png` is set, the backend may deliver the PNG's IDAT chunks here instead of filling `result`.
    png_chunks: memoryview | None = None
    # If `result` is a contact sheet, these are its frames. `info` then describes the first of them.
    cells: tuple[Cell, ...] = ()

    @property
    def index(self) -> int:
        return self.info.index

    @property
    def spec(self) -> Spec:
        return self.plan.spec

    def samples(self) -> NDArray[Any]:
        """Return an RGB or grey result with the shape (rows, columns, channels). The channels are in the order RGBA."""
        format = self.spec.result.format
        samples = self.result.view(format.dtype).reshape(self.spec.result.shape)
        samples = np.moveaxis(samples, 0, 2) if format.tensor_layout == "chw" else samples
        order = [format.in_memory_order.index(component) for component in format.components]
        return np.ascontiguousarray(samples if order == sorted(order) else samples[..., order])
