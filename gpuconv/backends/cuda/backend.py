"""The CUDA backend: compiles and checks kernels, and makes the programs and lanes that run them."""

import threading
from weakref import WeakKeyDictionary

from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.halving import joined
from gpuconv.backends.cuda.lane import CudaLane
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.cuda.source import KERNELS, NVRTC_OPTIONS, kernel_source
from gpuconv.backends.cuda.trial import try_kernels
from gpuconv.planning.passes import FramePlan, Plan, Structure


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
