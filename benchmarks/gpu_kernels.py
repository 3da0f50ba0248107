"""Kernels on a batch in device memory, beside a device-to-device copy: python -m benchmarks.gpu_kernels"""

import statistics
import sys
from collections.abc import Callable

import numpy as np

from benchmarks.common import FULL_HD, Table, interleaved, median_ratio, plan_for
from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.planning.geometry import Size
from gpuconv.planning.plan import Plan

FRAMES = 64  # over 700 MB to RGBA, far more than any card's cache
ROUNDS = 20
TARGET = 0.8
JOBS: dict[str, tuple[str, dict[str, object], bool]] = {  # format, options, whether the target applies
    "I420 to RGBA": ("i420", {"format": "rgba"}, True),
    "NV12 to RGBA": ("nv12", {"format": "rgba"}, True),
    "I420 to RGBA, nearest chroma": ("i420", {"format": "rgba", "chroma_filter": "nearest"}, False),
    "NV12 to RGB": ("nv12", {}, False),
    "NV12 to half-size RGB, bicubic": ("nv12", {"resize": "50%"}, False),
    "NV12 to 224x224 RGB, bicubic": ("nv12", {"resize": "224x224"}, False),
}


def measure(backend: CudaBackend, plan: Plan, frames: int, rounds: int) -> tuple[float, float, int]:
    """Median seconds for the batch, its share of a copy's bandwidth, and the bytes that it reads and writes."""
    from cupy import cuda

    gpu, program = backend.gpu, backend.program(plan)
    source = np.random.default_rng(0).integers(0, 256, (frames, plan.spec.source.layout.frame_bytes), np.uint8)
    result = np.empty((frames, plan.spec.result.layout.frame_bytes), np.uint8)
    moved = source.nbytes + result.nbytes
    with gpu.current():
        memories = [gpu.allocate(size) for size in (source.nbytes, result.nbytes, program.workspace_bytes, moved)]
        source_at, result_at, workspace, spare = (memory.ptr for memory in memories)
        stream, started, ended = gpu.stream(), gpu.event(), gpu.event()
        gpu.upload(source, source_at, stream)

        def kernel() -> None:
            program.launch(source_at, result_at, frames, workspace, stream)

        def copy() -> None:  # reads and writes as many bytes in all
            cuda.runtime.memcpyAsync(
                spare + moved // 2, spare, moved // 2, cuda.runtime.memcpyDeviceToDevice, stream.ptr
            )

        def timed(work: Callable[[], None]) -> float:
            for _ in range(3):
                work()  # keeps the card busy, so that the time is not Python's to launch
            started.record(stream)
            work()
            ended.record(stream)
            ended.synchronize()
            return gpu.seconds_between(started, ended)

        times = interleaved(rounds, {"kernel": lambda: timed(kernel), "copy": lambda: timed(copy)})
        gpu.download(result_at, result, stream)
        stream.synchronize()
    if not np.array_equal(result, convert_frames(CpuBackend(), plan, source, threads=8)):
        sys.exit("The GPU's bytes are not the CPU's.")
    return statistics.median(times["kernel"]), median_ratio(times["copy"], times["kernel"]), moved


def main(size: Size = FULL_HD, frames: int = FRAMES, rounds: int = ROUNDS) -> int:
    backend = CudaBackend()
    table = Table(f"{backend.detail}, {frames} frames of {size} in a batch")
    for work, (format, options, has_target) in JOBS.items():
        seconds, share, moved = measure(backend, plan_for(format, size, **options), frames, rounds)
        measured = f"{1e6 * seconds / frames:.1f} us a frame; {moved / seconds / 1e9:,.0f} GB/s; {share:.0%} of a copy"
        table.row(work, measured, f"{TARGET:.0%}" if has_target else "", share >= TARGET or not has_target)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
