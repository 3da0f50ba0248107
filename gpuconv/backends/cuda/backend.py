"""The CUDA backend: compiles and checks kernels, and makes the programs and lanes that run them."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

from gpuconv.backends.cuda.chroma_downsampling import joined
from gpuconv.backends.cuda.driver import Gpu, refuse_inherited
from gpuconv.backends.cuda.first_use import try_kernels
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.png import compile_png_kernels
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.cuda.slot import CudaSlot
from gpuconv.backends.cuda.source import KERNELS, NVRTC_OPTIONS, kernel_source
from gpuconv.planning.passes import FramePlan, Pass, Plan, Structure
from gpuconv.system.host import usable_cores

KEPT_PROGRAMS = 32  # Beyond so many, a new one reuses the device memory of the oldest.


class CudaBackend:
    """Runs plans on one card. Thread-safe."""

    def __init__(self, index: int = 0) -> None:
        self.gpu = Gpu(index)
        self.name = f"cuda:{index}"
        self.detail = self.gpu.card.name
        self._kernels: dict[Structure, Kernels] = {}
        self._programs: WeakKeyDictionary[Plan, CudaProgram] = WeakKeyDictionary()
        self._adding = threading.Lock()  # to `_programs`
        self._compiling: dict[Structure, threading.Lock] = {}
        self._png_kernels: Kernels = {}
        self._compiling_png = threading.Lock()

    def prepare(self, plans: Iterable[Plan]) -> None:
        """Compile and check the kernels of many plans on all cores, so that their programs are quick to make."""
        passes = {one.structure: one for plan in plans for one in joined(plan.passes)}
        with ThreadPoolExecutor(usable_cores(), "gpuconv-compiler") as pool:
            list(pool.map(self._compile, passes.values()))

    def program(self, plan: Plan) -> CudaProgram:
        """Return the plan's program. The latest ones are kept for as long as their plans live."""
        if program := self._programs.get(plan):
            return program
        for one in joined(plan.passes):
            self._compile(one)
        with self.gpu.current():
            program = CudaProgram(self.gpu, self._kernels, plan)
        with self._adding:
            for oldest in list(self._programs)[: 1 - KEPT_PROGRAMS]:
                del self._programs[oldest]
            return self._programs.setdefault(plan, program)

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> CudaSlot:
        program = self.program(plan)
        with self.gpu.current():
            return CudaSlot(self.gpu, program, self.png_kernels, plan, frames)

    def png_kernels(self) -> Kernels:
        """Return the kernels that encode PNG, which are compiled and checked once."""
        with self.gpu.current(), self._compiling_png:
            self._png_kernels = self._png_kernels or compile_png_kernels(self.gpu)
            return self._png_kernels

    def _compile(self, one: Pass) -> None:
        """Compile a pass's kernels once, and check them before they touch a user's frame.

        CuPy releases the GIL while NVRTC runs, so threads that need different kernels compile side by side.
        """
        structure = one.structure
        if structure in self._kernels:
            return
        with self.gpu.current(), self._compiling.setdefault(structure, threading.Lock()):
            if structure not in self._kernels:
                kernels = self.gpu.compile(kernel_source(structure), NVRTC_OPTIONS, KERNELS[structure.sampler])
                try_kernels(self.gpu, kernels, one)
                self._kernels[structure] = kernels


_opened: dict[int, CudaBackend] = {}


def open_card(index: int) -> CudaBackend:
    """Return the process's backend for a card. Jobs share it, so that they reuse its checked kernels and its memory."""
    refuse_inherited()
    return _opened.get(index) or _opened.setdefault(index, CudaBackend(index))
