"""Measures the host's overhead in calls on arrays: python -m benchmarks.gpu_calls"""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, interleaved, median_ratio
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda.gpu import Gpu
from gpuconv.model.geometry import Size

CALLS = 200  # The calls of one round must fit in the driver's queue, so that the host never waits for the GPU.
ROUNDS = 7
BATCH_FRAMES = 32
ARRAYS = 16  # The calls cycle through this many arrays. At 1080p, they do not fit in any GPU's cache.
CALL_MICROSECONDS = 40
SHARE_OF_COPY_SPEED = 0.8


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_calls(gpu: Gpu, calls: Sequence[Callable[[], object]], count: int, rounds: int) -> tuple[float, float]:
    """Make `count` calls in each round, cycling through `calls`.

    Return two times per call, in microseconds: the time on the host, and the time until the GPU has finished.
    """
    next_call, on_host, total = cycle(calls), [], []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        for _ in range(count):
            next(next_call)()
        on_host.append(time.perf_counter() - started)
        gpu.wait()
        total.append(time.perf_counter() - started)
    return 1e6 * statistics.median(on_host[1:]) / count, 1e6 * statistics.median(total[1:]) / count


def check(work: str, result: np.ndarray, expected: np.ndarray) -> None:
    if not np.array_equal(result, expected):
        sys.exit(f"{work}: the GPU's bytes differ from the CPU's.")


def device_calls(table: Table, gpu: Gpu, size: Size, frame: np.ndarray, count: int, rounds: int) -> None:
    """Time calls on single frames, with new addresses in every call. The host's time includes the driver's launch."""
    to_rgb = gpuconv.Converter(in_format="nv12", in_size=size)
    to_tensor = gpuconv.Converter(in_format="nv12", in_size=size, resize="224x224", layout="chw", dtype="float32")
    rgb = to_rgb(frame)
    frames, pictures = ([gpu.array_of(array) for _ in range(ARRAYS)] for array in (frame, rgb))

    def row(work: str, call: Callable[..., Any], inputs: list[Any], outs: list[Any], expected: np.ndarray) -> None:
        calls = [partial(call, array, out=out) for array, out in zip(inputs, outs, strict=True)]
        on_host, total = time_calls(gpu, calls, count, rounds)
        check(work, gpu.cupy.from_dlpack(calls[0]()).get(), expected)
        measured = f"{on_host:.1f} us on the host; {1e6 / total:,.0f} frames a second"
        table.row(work, measured, f"{CALL_MICROSECONDS} us", on_host < CALL_MICROSECONDS)

    none, outs = [None] * ARRAYS, [gpu.array_of(0 * rgb) for _ in range(ARRAYS)]
    halve = partial(gpuconv.resize, size="50%")
    row("NV12 to RGB", to_rgb, frames, none, rgb)
    row("NV12 to RGB, with `out`", to_rgb, frames, outs, rgb)
    row("NV12 to a 224x224 tensor", to_tensor, frames, none, to_tensor(frame))
    row("`resize`, RGB, half size", halve, pictures, none, halve(rgb))
    if torch := pytorch_for_cuda():
        tensors, outs = ([torch.from_numpy(array).cuda() for _ in range(ARRAYS)] for array in (frame, 0 * rgb))
        row("NV12 to RGB, PyTorch tensors, with `out`", to_rgb, tensors, outs, rgb)


def new_crops(table: Table, gpu: Gpu, size: Size, frame: np.ndarray, count: int, rounds: int) -> None:
    options = {"resize": "224x224", "layout": "chw", "dtype": "float32"}
    convert = gpuconv.Converter(
        in_format="nv12", in_size=size, crop=(size.width // 2, size.height // 2, 0, 0), **options
    )
    lowest, highest = [size.width // 4, size.height // 4, 0, 0], [size.width // 2, size.height // 2] * 2
    crops = [
        tuple(crop) for crop in np.random.default_rng(0).integers(lowest, highest, (count * (rounds + 1), 4)).tolist()
    ]
    on_device = gpu.array_of(frame)
    for work, used_crops in (
        ("A new crop in each call, to a 224x224 tensor", crops),
        ("The same 8 crops, repeated", crops[:8]),
    ):
        on_host, _ = time_calls(gpu, [partial(convert, on_device, crop=crop) for crop in used_crops], count, rounds)
        check(work, convert(on_device, crop=used_crops[-1]).get(), convert(frame, crop=used_crops[-1]))
        table.row(work, f"{on_host:,.0f} us on the host")


def host_transfers(table: Table, gpu: Gpu, size: Size, frames: np.ndarray, rounds: int) -> None:
    """Compare calls on host arrays with only an upload and a download of the same memory, queued together."""
    convert = partial(gpuconv.Converter, in_format="nv12", in_size=size, format="rgba")
    on_gpu, expected = convert(device="cuda"), convert(device="cpu")(frames)
    upload_stream, download_stream, device_source, device_result = (
        gpu.stream(),
        gpu.stream(),
        gpu.allocate(frames.nbytes),
        gpu.allocate(expected.nbytes),
    )

    def copies(source: np.ndarray, result: np.ndarray) -> None:
        gpu.upload(source, device_source.ptr, upload_stream)
        gpu.download(device_result.ptr, result, download_stream)
        upload_stream.synchronize()
        download_stream.synchronize()

    pinned = [gpu.pinned(1, array.nbytes).reshape(array.shape) for array in (frames, expected)]
    pinned[0][:] = frames
    for memory, (source, result), target in (
        ("pinned", pinned, SHARE_OF_COPY_SPEED),
        ("pageable", (frames, np.empty_like(expected)), 0),
    ):
        work = f"NV12 to RGBA, a batch from and to {memory} memory"
        contenders = {"copies": partial(copies, source, result), "ours": partial(on_gpu, source, out=result)}
        times = interleaved(rounds, {name: partial(seconds_of, contender) for name, contender in contenders.items()})
        check(work, result, expected)
        ours, alone = (1e6 * statistics.median(times[name]) / len(frames) for name in ("ours", "copies"))
        ratio = median_ratio(times["copies"], times["ours"])
        measured = f"{ours:,.0f} us per frame; the copies alone {alone:,.0f} us; {ratio:.2f} times as fast"
        table.row(work, measured, f"{target:g}" if target else "", ratio >= target)


def pytorch_for_cuda() -> Any:
    with suppress(ImportError):
        import torch

        if torch.cuda.is_available():
            return torch
    print("There is no PyTorch for CUDA, so the row for PyTorch is left out.", file=sys.stderr)
    return None


def main(size: Size = FULL_HD, calls: int = CALLS, batch_frames: int = BATCH_FRAMES, rounds: int = ROUNDS) -> int:
    backend = open_cuda(0)
    frames = np.random.default_rng(0).integers(0, 256, (batch_frames, size.pixels * 3 // 2), np.uint8)
    table = Table(f"{backend.detail}, calls on frames of {size}")
    with backend.gpu.current():
        host_transfers(table, backend.gpu, size, frames, rounds)
        new_crops(table, backend.gpu, size, frames[0], calls // 2, rounds)
        device_calls(table, backend.gpu, size, frames[0], calls, rounds)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
