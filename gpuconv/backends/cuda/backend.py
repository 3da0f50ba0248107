"""The CUDA backend: compiles and checks kernels, and gives each lane pinned buffers and a stream of its own.

Lanes run side by side, so one's upload overlaps another's kernel and a third's download.
"""

import threading
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpuconv.backends.base import Seconds, convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.cuda.source import KERNELS, NVRTC_OPTIONS, kernel_source
from gpuconv.errors import DeviceError
from gpuconv.planning.geometry import Size
from gpuconv.planning.picture import Picture
from gpuconv.planning.plan import Plan, Sampler, Structure, build_plan
from gpuconv.planning.spec import Spec

# (source, resized) for the check on first use. Odd sizes take the narrow loads and stores, even ones the wide.
TRIAL_SIZES = ((Size(37, 23), Size(35, 11)), (Size(40, 22), Size(44, 19)))
TRIAL_FRAMES = 2


class CudaLane:
    def __init__(self, gpu: Gpu, program: CudaProgram, plan: Plan, frames: int) -> None:
        self._gpu, self._program = gpu, program
        self.source = gpu.pinned(frames, plan.spec.source.layout.frame_bytes)
        self.result = gpu.pinned(frames, plan.spec.result.layout.frame_bytes)
        self._source, self._result = gpu.allocate(self.source.nbytes), gpu.allocate(self.result.nbytes)
        self._workspace = gpu.allocate(program.workspace_bytes)
        self._stream = gpu.stream()
        self._events = [gpu.event() for _ in range(4)]

    def run(self, frames: int) -> Seconds:
        gpu, stream = self._gpu, self._stream
        started, uploaded, converted, downloaded = self._events
        with gpu.current():
            started.record(stream)
            gpu.upload(self.source[:frames], self._source.ptr, stream)
            uploaded.record(stream)
            self._program.launch(self._source.ptr, self._result.ptr, frames, self._workspace.ptr, stream)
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
        self._kernels: dict[Structure, dict[str, Any]] = {}
        self._latest: tuple[Plan, CudaProgram] | None = None
        self._lock = threading.Lock()

    def program(self, plan: Plan) -> CudaProgram:
        with self._lock, self.gpu.current():
            if self._latest is None or self._latest[0] is not plan:
                self._latest = plan, CudaProgram(self.gpu, self._checked_kernels(plan), plan)
            return self._latest[1]

    def lane(self, plan: Plan, frames: int, threads: int) -> CudaLane:
        program = self.program(plan)
        with self.gpu.current():
            return CudaLane(self.gpu, program, plan, frames)

    def _checked_kernels(self, plan: Plan) -> dict[str, Any]:
        structure = plan.passes[0].structure
        if structure not in self._kernels:
            kernels = self.gpu.compile(kernel_source(structure), NVRTC_OPTIONS, KERNELS[structure.sampler])
            for sizes in TRIAL_SIZES:
                self._try(kernels, build_plan(_shrunk(plan.spec, *sizes)))
            self._kernels[structure] = kernels
        return self._kernels[structure]

    def _try(self, kernels: dict[str, Any], plan: Plan) -> None:
        """Hold each newly compiled kernel to the CPU's bytes, before it touches a user's frame."""
        noise = np.random.default_rng(0).integers(0, 256, (TRIAL_FRAMES, plan.spec.source.layout.frame_bytes), np.uint8)
        expected = convert_frames(CpuBackend(), plan, noise)
        for allow_shared in (True, False) if plan.passes[0].structure.sampler is Sampler.SEPARABLE else (True,):
            lane = CudaLane(self.gpu, CudaProgram(self.gpu, kernels, plan, allow_shared), plan, TRIAL_FRAMES)
            lane.source[:] = noise
            lane.run(TRIAL_FRAMES)
            if wrong := np.count_nonzero(lane.result != expected):
                raise DeviceError(
                    f"A kernel failed its first-use check on {self.detail}: {wrong:,} of {expected.size:,} bytes "
                    "differ from the CPU's. Please report this, with the output of `gpuconv devices`."
                )


def _shrunk(spec: Spec, source: Size, resized: Size) -> Spec:
    """The same structure at a tiny size, with a blend that leaves the picture showing."""
    return replace(
        spec,
        source=Picture.packed(spec.source.format, source),
        upright=source,
        blend=spec.blend and replace(spec.blend, alpha=0.3),
        result=Picture.packed(spec.result.format, resized if spec.resizes else source),
    )
