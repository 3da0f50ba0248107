"""The CUDA backend: compiles and checks kernels, and gives each lane pinned buffers and a stream of its own.

Lanes run side by side, so one's upload overlaps another's kernel and a third's download.
"""

import threading
from itertools import pairwise
from weakref import WeakKeyDictionary

from gpuconv.backends.base import Seconds
from gpuconv.backends.binding import batch_buffers
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.halving import joined
from gpuconv.backends.cuda.program import CudaProgram, Kernels
from gpuconv.backends.cuda.source import KERNELS, NVRTC_OPTIONS, kernel_source
from gpuconv.backends.cuda.trial import try_kernels
from gpuconv.planning.passes import FramePlan, Plan, Structure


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


class CudaBackend:
    def __init__(self, index: int = 0) -> None:
        self.gpu = Gpu(index)
        self.name = f"cuda:{index}"
        self.detail = self.gpu.card.name
        self._kernels: dict[Structure, Kernels] = {}
        self._programs: WeakKeyDictionary[Plan, CudaProgram] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def program(self, plan: Plan) -> CudaProgram:
        """It lives as long as the plan does. Each new kernel is checked before it touches a user's frame."""
        with self.gpu.current(), self._lock:
            if plan not in self._programs:
                for one in joined(plan.passes):
                    if one.structure not in self._kernels:
                        names = KERNELS[one.sampling.sampler]
                        kernels = self.gpu.compile(kernel_source(one.structure), NVRTC_OPTIONS, names)
                        try_kernels(self.gpu, kernels, one)
                        self._kernels[one.structure] = kernels
                self._programs[plan] = CudaProgram(self.gpu, self._kernels, plan)
            return self._programs[plan]

    def lane(self, plan: FramePlan, frames: int, threads: int) -> CudaLane:
        program = self.program(plan)
        with self.gpu.current():
            return CudaLane(self.gpu, program, plan, frames)
