"""The CUDA backend. It compiles and checks kernels, and creates the programs and buffer slots that run them."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from weakref import WeakKeyDictionary

from gpuconv.backends.base import StageSeconds
from gpuconv.backends.binding import group_buffers
from gpuconv.backends.cuda.chroma_downsampling import join_yuv420_passes
from gpuconv.backends.cuda.driver import refuse_forked_child
from gpuconv.backends.cuda.first_use import check_kernels
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.backends.cuda.launches import Kernels
from gpuconv.backends.cuda.png import PngEncoder, compile_png_kernels
from gpuconv.backends.cuda.program import CudaProgram
from gpuconv.backends.cuda.source import KERNELS, NVRTC_OPTIONS, kernel_source
from gpuconv.backends.png import Scanlines, fill_in_crcs, prefers_runs
from gpuconv.planning.passes import FramePlan, Pass, Plan, Structure
from gpuconv.planning.spec import aligned
from gpuconv.system.host import usable_cores

MAX_CACHED_PROGRAMS = 32  # Beyond this number, a new program reuses the device memory of the oldest.


class CudaBackend:
    """Runs plans on one card. Thread-safe."""

    def __init__(self, index: int = 0) -> None:
        self.gpu = Gpu(index)
        self.name = f"cuda:{index}"
        self.detail = self.gpu.card.name
        self._kernels: dict[Structure, Kernels] = {}
        self._programs: WeakKeyDictionary[Plan, CudaProgram] = WeakKeyDictionary()
        self._programs_lock = threading.Lock()
        self._compiling: dict[Structure, threading.Lock] = {}
        self._png_kernels: Kernels = {}
        self._compiling_png = threading.Lock()

    def prepare(self, plans: Iterable[Plan]) -> None:
        """Compile and check the kernels of many plans on all cores, so that their programs are quick to create."""
        passes = {pass_.structure: pass_ for plan in plans for pass_ in join_yuv420_passes(plan.passes)}
        with ThreadPoolExecutor(usable_cores(), "gpuconv-compiler") as pool:
            list(pool.map(self._compile, passes.values()))

    def program(self, plan: Plan) -> CudaProgram:
        """Return the plan's program. The latest ones are kept for as long as their plans live."""
        if program := self._programs.get(plan):
            return program
        for pass_ in join_yuv420_passes(plan.passes):
            self._compile(pass_)
        with self.gpu.current():
            program = CudaProgram(self.gpu, self._kernels, plan)
        with self._programs_lock:
            for oldest in list(self._programs)[: 1 - MAX_CACHED_PROGRAMS]:
                del self._programs[oldest]
            return self._programs.setdefault(plan, program)

    def buffer_slot(self, plan: FramePlan, frames: int, threads: int) -> "CudaSlot":
        return CudaSlot(self, plan, frames)

    def png_kernels(self) -> Kernels:
        """Return the kernels that encode PNG, which are compiled and checked once."""
        with self.gpu.current(), self._compiling_png:
            self._png_kernels = self._png_kernels or compile_png_kernels(self.gpu)
            return self._png_kernels

    def _compile(self, pass_: Pass) -> None:
        """Compile a pass's kernels once, and check them before they touch a user's frame.

        CuPy releases the GIL while NVRTC runs, so threads that need different kernels compile at the same time.
        """
        structure = pass_.structure
        if structure in self._kernels:
            return
        with self.gpu.current(), self._compiling.setdefault(structure, threading.Lock()):
            if structure not in self._kernels:
                kernels = self.gpu.compile(kernel_source(structure), NVRTC_OPTIONS, KERNELS[structure.sampler])
                check_kernels(self.gpu, kernels, pass_)
                self._kernels[structure] = kernels


class CudaSlot:
    """A buffer slot on a card, with pinned buffers and a stream of its own.

    Slots run at the same time, so one slot's upload overlaps the kernel of a second and the download of a third.
    """

    def __init__(self, backend: CudaBackend, plan: FramePlan, frames: int) -> None:
        gpu, program = backend.gpu, backend.program(plan)
        self._gpu, self._program, self._buffers = gpu, program, group_buffers(plan.spec)
        self._png_kernels, self._scanlines = backend.png_kernels, Scanlines.of(plan.spec.result)
        self._encoder: PngEncoder | None = None
        self.png_chunks: dict[int, memoryview] = {}
        with gpu.current():
            self.source = gpu.pinned(frames, plan.spec.input_bytes)
            self.result = gpu.pinned(frames, plan.spec.result.layout.frame_bytes)
            self._source, self._result = gpu.allocate(self.source.nbytes), gpu.allocate(aligned(self.result.nbytes))
            self._workspace = gpu.allocate(program.workspace_bytes(frames))
            self._stream = gpu.stream()
            self._events = [gpu.event() for _ in range(5)]  # These mark the start and the end of up to four stages.

    def run(self, frames: int, *, png: bool = False) -> StageSeconds:
        self.png_chunks = {}
        with self._gpu.current():
            if png and self._scanlines.may_use_runs:
                return self._run_to_png(frames)
            self._convert(frames)
            self._gpu.download(self._result.ptr, self.result[:frames], self._stream)
            return self._wait("upload", "kernel", "download")

    def _convert(self, frames: int) -> None:
        """Queue the upload and the kernels."""
        gpu, stream = self._gpu, self._stream
        started, uploaded, converted, *_ = self._events
        started.record(stream)
        gpu.upload(self.source[:frames], self._source.ptr, stream)
        uploaded.record(stream)
        with gpu.queueing_on(stream):
            self._program.launch(self._buffers, [self._result.ptr, self._source.ptr], frames, self._workspace.ptr)
        converted.record(stream)

    def _wait(self, *stages: str) -> StageSeconds:
        """Wait for the stream, and return each stage's time. An event must already mark the start of each stage."""
        events = self._events[: len(stages) + 1]
        events[-1].record(self._stream)
        events[-1].synchronize()
        return {stage: self._gpu.seconds_between(*pair) for stage, pair in zip(stages, pairwise(events), strict=True)}

    def _run_to_png(self, frames: int) -> StageSeconds:
        """Convert and encode the frames. Download each as IDAT chunks if run-length coding suits it, or else as pixels.

        Every frame is deflated before that choice is made, so that no launch has to wait for the host.
        """
        gpu, stream = self._gpu, self._stream
        encoder = self._encoder or PngEncoder(gpu, self._png_kernels(), self._scanlines, len(self.result))
        self._encoder = encoder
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
        for frame_chunks in chunks.values():
            fill_in_crcs(frame_chunks)
        seconds["encode"] += time.thread_time() - started
        self.png_chunks = chunks
        return seconds


_opened: dict[int, CudaBackend] = {}


def open_card(index: int) -> CudaBackend:
    """Return the process's backend for a card. Jobs share it, so that they reuse its checked kernels and its memory."""
    refuse_forked_child()
    return _opened.get(index) or _opened.setdefault(index, CudaBackend(index))
