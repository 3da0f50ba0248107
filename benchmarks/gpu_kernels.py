"""Each operation on a batch in device memory, beside a device-to-device copy: python -m benchmarks.gpu_kernels"""

import statistics
import sys
from collections.abc import Callable

import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, interleaved, median_ratio
from benchmarks.jobs import Job, all_jobs, make_input
from gpuconv.arrays.call import cuda_backend
from gpuconv.backends.cuda.driver import Gpu
from gpuconv.planning.geometry import Size

FRAMES = 48  # over 500 MB to RGBA, far more than any card's cache
ROUNDS = 10
QUEUED_AHEAD = 8  # calls that keep the card busy, so that the time is not Python's to launch
TARGETS = {"I420 to RGBA": 0.8, "NV12 to RGBA": 0.8}


def measure(gpu: Gpu, job: Job, inputs: list[np.ndarray], rounds: int) -> tuple[float, float, int]:
    """Median seconds for the batch, its share of a copy's bandwidth, and the bytes of its inputs and its result."""
    from cupy import cuda

    expected = job.call(*inputs)
    moved = sum(array.nbytes for array in (expected, *inputs))
    with gpu.current():
        stream, started, ended, spare = gpu.stream(), gpu.event(), gpu.event(), gpu.allocate(moved)

        def copy() -> None:  # reads and writes as many bytes in all
            runtime = cuda.runtime
            runtime.memcpyAsync(spare.ptr + moved // 2, spare.ptr, moved // 2, runtime.memcpyDeviceToDevice, stream.ptr)

        def timed(work: Callable[[], object]) -> float:
            for _ in range(QUEUED_AHEAD):
                work()
            started.record(stream)
            work()
            ended.record(stream)
            ended.synchronize()
            return gpu.seconds_between(started, ended)

        with stream:
            on_device = [gpu.array_of(array) for array in inputs]
            result = job.call(*on_device)
            contenders = {
                "kernel": lambda: timed(lambda: job.call(*on_device, out=result)),
                "copy": lambda: timed(copy),
            }
            times = interleaved(rounds, contenders)
            if result.get().tobytes() != expected.tobytes():
                sys.exit(f"{job.work}: the GPU's bytes are not the CPU's.")
    return statistics.median(times["kernel"]), median_ratio(times["copy"], times["kernel"]), moved


def main(size: Size = FULL_HD, frames: int = FRAMES, rounds: int = ROUNDS) -> int:
    backend = cuda_backend(0)
    noise = np.random.default_rng(0).integers(0, 256, (frames, size.pixels * 3 // 2), np.uint8)
    table = Table(f"{backend.detail}, {frames} frames of {size} in a batch")
    for job in all_jobs(size, device="auto"):
        inputs = [make_input(kind, noise, size) for kind in job.inputs]
        if not isinstance(job.call, gpuconv.Converter):  # the functions take no batch, but one tall picture
            inputs = [batch.reshape(-1, *batch.shape[2:]) for batch in inputs]
        seconds, share, moved = measure(backend.gpu, job, inputs, rounds)
        measured = f"{1e6 * seconds / frames:.1f} us a frame; {moved / seconds / 1e9:,.0f} GB/s; {share:.0%} of a copy"
        target = TARGETS.get(job.work, 0)
        table.row(job.work, measured, f"{target:.0%}" if target else "", share >= target)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
