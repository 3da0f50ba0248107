"""A lane on a card: pinned buffers and a stream of its own.

Lanes run side by side, so one's upload overlaps another's kernel and a third's download.
"""

from itertools import pairwise

from gpuconv.backends.base import Seconds
from gpuconv.backends.binding import batch_buffers
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.planning.passes import FramePlan


class CudaLane:
    def __init__(self, gpu: Gpu, program: CudaProgram, plan: FramePlan, frames: int) -> None:
        self._gpu, self._program, self._buffers = gpu, program, batch_buffers(plan.spec)
        self.source = gpu.pinned(frames, plan.spec.input_bytes)
        self.result = gpu.pinned(frames, plan.spec.result.layout.frame_bytes)
        self._source, self._result = gpu.allocate(self.source.nbytes), gpu.allocate(self.result.nbytes)
        self._workspace = gpu.allocate(program.workspace_bytes(frames))
        self._stream = gpu.stream()
        self._events = [gpu.event() for _ in range(4)]

    def run(self, frames: int) -> Seconds:
        gpu, stream = self._gpu, self._stream
        started, uploaded, converted, downloaded = self._events
        with gpu.current():
            started.record(stream)
            gpu.upload(self.source[:frames], self._source.ptr, stream)
            uploaded.record(stream)
            with gpu.queueing_on(stream):
                self._program.launch(self._buffers, [self._result.ptr, self._source.ptr], frames, self._workspace.ptr)
            converted.record(stream)
            gpu.download(self._result.ptr, self.result[:frames], stream)
            downloaded.record(stream)
            downloaded.synchronize()
            stages = zip(("upload", "kernel", "download"), pairwise(self._events), strict=True)
            return {stage: gpu.seconds_between(*events) for stage, events in stages}
