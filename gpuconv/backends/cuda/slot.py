"""A lane on a card: pinned buffers and a stream of its own.

Lanes run side by side, so one's upload overlaps another's kernel and a third's download.
"""

import time
from collections.abc import Callable
from itertools import pairwise

from gpuconv.backends.base import StageSeconds
from gpuconv.backends.binding import batch_buffers
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.png import PngEncoder
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.png import Scanlines, fill_in_crcs, prefers_runs
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import aligned


class CudaSlot:
    def __init__(
        self, gpu: Gpu, program: CudaProgram, png_kernels: Callable[[], Kernels], plan: FramePlan, frames: int
    ) -> None:
        self._gpu, self._program, self._buffers = gpu, program, batch_buffers(plan.spec)
        self.source = gpu.pinned(frames, plan.spec.input_bytes)
        self.result = gpu.pinned(frames, plan.spec.result.layout.frame_bytes)
        self.png_chunks: dict[int, memoryview] = {}
        self._source, self._result = gpu.allocate(self.source.nbytes), gpu.allocate(aligned(self.result.nbytes))
        self._workspace = gpu.allocate(program.workspace_bytes(frames))
        self._stream = gpu.stream()
        self._events = [gpu.event() for _ in range(5)]
        self._png_kernels, self._scanlines = png_kernels, Scanlines.of(plan.spec.result)
        self._encoder: PngEncoder | None = None

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        self.png_chunks = {}
        with self._gpu.current():
            if png and self._scanlines.may_use_runs:
                return self._run_to_png(frames)
            self._convert(frames)
            self._gpu.download(self._result.ptr, self.result[:frames], self._stream)
            return self._wait("upload", "kernel", "download")

    def _convert(self, frames: int) -> None:
        gpu, stream = self._gpu, self._stream
        started, uploaded, converted, *_ = self._events
        started.record(stream)
        gpu.upload(self.source[:frames], self._source.ptr, stream)
        uploaded.record(stream)
        with gpu.queueing_on(stream):
            self._program.launch(self._buffers, [self._result.ptr, self._source.ptr], frames, self._workspace.ptr)
        converted.record(stream)

    def _wait(self, *stages: str) -> StageSeconds:
        """Wait for all that is queued. The events before that mark the start of each stage."""
        events = self._events[: len(stages) + 1]
        events[-1].record(self._stream)
        events[-1].synchronize()
        return {stage: self._gpu.seconds_between(*pair) for stage, pair in zip(stages, pairwise(events), strict=True)}

    def _run_to_png(self, frames: int) -> StageSeconds:
        """Deflate every frame before knowing whether runs suit it, so that no launch waits for the host."""
        gpu, stream = self._gpu, self._stream
        encoder = self._encoder = self._encoder or PngEncoder(
            gpu, self._png_kernels(), self._scanlines, len(self.result)
        )
        self._convert(frames)
        with gpu.queueing_on(stream):
            encoder.encode(self._result.ptr, frames)
        self._events[3].record(stream)
        encoder.download_samples(frames, stream)
        seconds = self._wait("upload", "kernel", "encode", "download")

        started = time.thread_time()
        choices = [prefers_runs(sample) for sample in encoder.samples[:frames]]
        seconds["encode"] += time.thread_time() - started

        self._events[0].record(stream)
        chunks = {}
        for frame, (buffer, as_runs) in enumerate(zip(self.result, choices, strict=False)):
            if as_runs:
                chunks[frame] = encoder.download_chunks(frame, buffer, stream)
            else:
                gpu.download(self._result.ptr + frame * buffer.nbytes, buffer, stream)
        seconds["download"] += self._wait("download")["download"]

        started = time.thread_time()
        for one in chunks.values():
            fill_in_crcs(one)
        seconds["encode"] += time.thread_time() - started
        self.png_chunks = chunks
        return seconds
