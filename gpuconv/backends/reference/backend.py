"""The reference as a backend, for `--device reference`."""

import time
from dataclasses import dataclass

import numpy as np

from gpuconv.backends.base import HostSlot, StageSeconds, host_buffers
from gpuconv.backends.reference.output import evaluate
from gpuconv.backends.reference.packing import pack
from gpuconv.backends.reference.samples import component_view, stored
from gpuconv.model.buffers import Bytes
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import Spec


def convert_frame(spec: Spec, source: Bytes, result: Bytes) -> None:
    """Evaluate one frame, and round it into `result`."""
    frame_format, format = spec.result, spec.result.format
    if format.packing:
        planes = {part.name: np.empty(format.samples(part, frame_format.size)[::-1]) for part in format.components}
        for band in evaluate(spec, source):
            planes[band.component.name][band.rows] = stored(band.exact, "uint16")
        return pack(planes, frame_format, result)
    for band in evaluate(spec, source):
        samples, words = stored(band.exact, format.dtype), component_view(result, frame_format, band.component)
        words[band.rows] = samples << format.shift if format.shift else samples
    if spec.repacks and format.shift:  # Repacking keeps even the unused low bits of each word.
        for source_part, part in zip(spec.source.format.components, format.components, strict=True):
            component_view(result, frame_format, part)[:] = component_view(source, spec.source, source_part)
    luma = format.components[0]
    if format.is_subsampled and luma.step > format.sample_bytes and frame_format.size.width % 2:
        # A packed row of odd width, such as YUYV's, ends in a spare luma sample. It repeats the last real one.
        words = result.view(format.dtype).reshape(frame_format.size.height, -1)
        lumas = words[:, luma.offset // format.sample_bytes :: luma.step // format.sample_bytes]
        lumas[:, -1] = lumas[:, -2]


@dataclass
class ReferenceSlot(HostSlot):
    """A buffer slot that the reference converts."""

    spec: Spec
    source: Bytes
    result: Bytes

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        started = time.thread_time()
        for source, result in zip(self.source[:frames], self.result, strict=False):
            convert_frame(self.spec, source, result)
        return {"kernel": time.thread_time() - started}


class ReferenceBackend:
    """Converts frames in float64. It reads only the Spec of a plan, and never its passes."""

    name = "reference"
    detail = "float64"

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> ReferenceSlot:
        return ReferenceSlot(plan.spec, *host_buffers(plan, frames))
