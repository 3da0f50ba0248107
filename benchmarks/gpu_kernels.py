"""Compares each CUDA kernel with a memory copy and with PyTorch: python -m benchmarks.gpu_kernels"""

import argparse
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, interleaved, median_ratio
from benchmarks.jobs import HEAT_MAPS, Job, all_jobs, awkward_jobs, make_input
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.model.geometry import Size

FRAMES = 48  # A conversion to RGBA then moves over 500 MB, which is far more than any GPU's cache.
DISTINCT = 2  # A batch repeats this many different frames, so the CPU has to convert only these for the check.
ROUNDS = 7
QUEUED_AHEAD = 12  # These copies keep the GPU busy, so that the timing does not include Python's launch time.
SHARE_OF_COPY_SPEED = dict.fromkeys(("I420 to RGBA", "NV12 to RGBA", "RGB to I420", "`blend_linear`, RGB"), 0.8)
TIMES_PYTORCH = {
    "NV12 to a 224x224 tensor": 3,
    f"`resize`, {HEAT_MAPS} float channels, enlarged 8 times": 1,
    "RGB, affine warp, bilinear": 1,
}
# These are the shares of the memory bandwidth that CV-CUDA's own baselines reach on an H100 PCIe.
CV_CUDA = {
    "NV12 to RGB": 0.49,
    "RGBA to NV12": 0.73,
    "I420 to RGB, blended by a mask": 0.69,
    "RGB, half size, bicubic": 0.12,
}
MAX_MEAN_DIFFERENCE = 0.02  # between a peer's picture and ours, as a share of the range of our values


def repeated(gpu: Gpu, distinct: np.ndarray, frames: int, tall: bool) -> Any:
    """Return a device array that repeats the `distinct` frames. If `tall`, they are joined into one picture."""
    from cupy import cuda

    shape = (frames * distinct.shape[1], *distinct.shape[2:]) if tall else (frames, *distinct.shape[1:])
    batch, once, runtime = gpu.empty(shape, distinct.dtype.name), gpu.array_of(distinct), cuda.runtime
    for address in range(batch.data.ptr, batch.data.ptr + batch.nbytes, once.nbytes):
        runtime.memcpyAsync(
            address, once.data.ptr, once.nbytes, runtime.memcpyDeviceToDevice, cuda.get_current_stream().ptr
        )
    return batch


def measure(
    gpu: Gpu, job: Job, inputs: list[np.ndarray], frames: int, rounds: int, peer: Callable[..., Any] | None
) -> tuple[dict[str, list[float]], int]:
    """Return the seconds of the kernel, of a copy and of any peer, and the bytes of the inputs and the result."""
    from cupy import cuda

    tall = not isinstance(job.call, gpuconv.Converter)  # The array functions take no batch axis.
    host_inputs = [batch.reshape(-1, *batch.shape[2:]) if tall else batch for batch in inputs]
    expected = job.call(*host_inputs)
    moved = sum(array.nbytes for array in (expected, *inputs)) * frames // DISTINCT
    with gpu.current():
        stream, started, ended = gpu.stream(), gpu.event(), gpu.event()

        def copy() -> None:  # It reads and writes as many bytes in total as the job does.
            runtime, address, half = cuda.runtime, spare.data.ptr, moved // 512 * 256
            runtime.memcpyAsync(address + half, address, half, runtime.memcpyDeviceToDevice, stream.ptr)

        def timed(work: Callable[[], object]) -> float:
            for _ in range(QUEUED_AHEAD):
                copy()
            started.record(stream)
            work()
            ended.record(stream)
            ended.synchronize()
            return gpu.seconds_between(started, ended)

        spare = gpu.empty((moved,), "uint8")
        on_device = [repeated(gpu, batch, frames, tall) for batch in inputs]
        result = job.call(*on_device)
        gpu.wait()
        with stream:
            work = {"kernel": lambda: job.call(*on_device, out=result), "copy": copy}
            try:
                work |= {"peer": in_pytorch(peer, host_inputs[0], expected, frames, stream.ptr)} if peer else {}
            except RuntimeError as error:
                print(f"{job.work}: PyTorch failed: {error}", file=sys.stderr)
            times = interleaved(rounds, {name: partial(timed, call) for name, call in work.items()})
            length = len(expected) // DISTINCT
            for end in (slice(length), slice(-length, None)):  # the first frame and the last
                if result[end].get().tobytes() != expected[end].tobytes():
                    sys.exit(f"{job.work}: the GPU's bytes differ from the CPU's.")
    return times, moved


def in_pytorch(
    steps: Callable[..., Any], host_inputs: np.ndarray, expected: np.ndarray, frames: int, stream: int
) -> Callable[[], Any]:
    """Check that PyTorch's `steps` make the same picture as ours, and return a call that queues them on our stream."""
    import torch

    tensor, ours = torch.from_numpy(host_inputs).cuda(), torch.cuda.ExternalStream(stream)
    difference = np.abs(steps(tensor).cpu().numpy().astype(np.float32) - expected).mean()
    if not difference <= MAX_MEAN_DIFFERENCE * np.ptp(expected):
        raise RuntimeError(f"its picture differs from gpuconv's by {difference:.3g} on average")
    batch = torch.cat([tensor] * (frames // DISTINCT))
    torch.cuda.synchronize()

    def queue() -> None:
        with torch.cuda.stream(ours):
            steps(batch)

    return queue


def pytorch_peers(size: Size) -> Mapping[str, Callable[..., Any]]:
    with suppress(ImportError):
        from benchmarks import pytorch

        if pytorch.torch.cuda.is_available():
            return pytorch.peers(size, "cuda")
    print("There is no PyTorch for CUDA, so its targets are not checked.")
    return {}


def main(size: Size = FULL_HD, frames: int = FRAMES, rounds: int = ROUNDS, words: Sequence[str] = ()) -> int:
    """Time the rows that have any of `words`, or all of them. The rows with targets come first."""
    jobs = [*awkward_jobs(size), *all_jobs(size, device="auto")]
    jobs = [job for job in jobs if not words or any(word in job.work for word in words)]
    if not jobs:
        sys.exit(f"No row has any of these words: {', '.join(words)}.")
    jobs.sort(key=lambda job: job.work not in SHARE_OF_COPY_SPEED | TIMES_PYTORCH | CV_CUDA)
    backend = open_cuda(0)
    plans = [job.call._plan for job in jobs if isinstance(job.call, gpuconv.Converter)]
    with ThreadPoolExecutor(1) as background:  # Compile meanwhile, as PyTorch takes seconds to start.
        compiling = background.submit(backend.prepare, plans)
        peers = pytorch_peers(size) if any(job.work in TIMES_PYTORCH for job in jobs) else {}
        compiling.result()

    @cache
    def input_of(kind: str, size: Size) -> np.ndarray:
        frame_bytes = gpuconv.Converter(in_format="i420", in_size=size, format="i420").shape
        return make_input(kind, np.random.default_rng(0).integers(0, 256, (DISTINCT, *frame_bytes), np.uint8), size)

    table = Table(f"{backend.detail}, {frames} frames of {size} in a batch, or as many pixels in smaller frames")
    for job in jobs:
        own_size = job.size or size
        count = max(1, frames * size.pixels // own_size.pixels // DISTINCT) * DISTINCT
        inputs = [input_of(kind, own_size) for kind in job.inputs]
        times, moved = measure(backend.gpu, job, inputs, count, rounds, peers.get(job.work))
        seconds, share = statistics.median(times["kernel"]), median_ratio(times["copy"], times["kernel"])
        measured = f"{1e6 * seconds / count:.1f} us per frame; {moved / seconds / 1e9:,.0f} GB/s; {share:.0%} of a copy"
        if "peer" in times:
            ratio, times_as_fast = median_ratio(times["peer"], times["kernel"]), TIMES_PYTORCH[job.work]
            table.row(job.work, f"{measured}; {ratio:.2f} times PyTorch", f"{times_as_fast}", ratio >= times_as_fast)
        elif job.work in peers:
            table.row(job.work, f"{measured}; PyTorch failed", f"{TIMES_PYTORCH[job.work]}", met=False)
        elif target := SHARE_OF_COPY_SPEED.get(job.work):
            table.row(job.work, measured, f"{target:.0%}", share >= target)
        else:
            table.row(job.work, measured + (f" (CV-CUDA: {CV_CUDA[job.work]:.0%})" if job.work in CV_CUDA else ""))
    return table.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Time only the rows that contain any of these words.")
    sys.exit(main(words=parser.parse_args().words))
