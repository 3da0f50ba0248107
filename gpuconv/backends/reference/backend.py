"""The reference as a device."""

import time
from dataclasses import dataclass

from gpuconv.backends.base import Bytes, HostLane, Seconds, host_buffers
from gpuconv.backends.reference.output import evaluate
from gpuconv.backends.reference.samples import component_view, stored
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import Spec


def convert_frame(spec: Spec, source: Bytes, result: Bytes) -> None:
    picture, format = spec.result, spec.result.format
    for band in evaluate(spec, source):
        samples = stored(band.exact, format.dtype)
        component_view(result, picture, band.component)[band.rows] = (
            samples << format.shift if format.shift else samples
        )
    if spec.repacks and format.shift:  # even the unused bits are kept
        for given, made in zip(spec.source.format.components, format.components, strict=True):
            component_view(result, picture, made)[:] = component_view(source, spec.source, given)
    luma = format.components[0]
    if format.is_subsampled and luma.step > format.sample_bytes and picture.size.width % 2:
        rows, last = result.reshape(picture.size.height, -1), luma.offset + (picture.size.width - 1) * luma.step
        rows[:, last + luma.step] = rows[:, last]


@dataclass
class ReferenceLane(HostLane):
    spec: Spec
    source: Bytes
    result: Bytes

    def run(self, frames: int, *, png: bool = False) -> Seconds:
        started = time.thread_time()
        for source, result in zip(self.source[:frames], self.result, strict=False):
            convert_frame(self.spec, source, result)
        return {"kernel": time.thread_time() - started}


class ReferenceBackend:
    name = "reference"
    detail = "float64"

    def lane(self, plan: FramePlan, frames: int, threads: int) -> ReferenceLane:
        return ReferenceLane(plan.spec, *host_buffers(plan, frames))
