"""What the host adds to the kernels in calls on arrays: python -m benchmarks.gpu_calls"""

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

CALLS = 200  # in a round; few enough that they fit the driver's queue, so that the host never waits for the card
ROUNDS = 7
BATCH_FRAMES = 32
ARRAYS = 16  # that the calls take in turn: of 1080p, they are more than any card's cache
CALL_MICROSECONDS = 40
OF_PINNED_COPIES = 0.8


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def each_call(gpu: Gpu, calls: Sequence[Callable[[], object]], count: int, rounds: int) -> tuple[float, float]:
    """Make so many of these calls in turn. Return a call's microseconds on the host, and until the card is done."""
    turns, on_host, in_all = cycle(calls), [], []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        for _ in range(count):
            next(turns)()
        on_host.append(time.perf_counter() - started)
        gpu.wait()
        in_all.append(time.perf_counter() - started)
    return 1e6 * statistics.median(on_host[1:]) / count, 1e6 * statistics.median(in_all[1:]) / count


def check(work: str, result: np.ndarray, expected: np.ndarray) -> None:
    if not np.array_equal(result, expected):
        sys.exit(f"{work}: the GPU's bytes are not the CPU's.")


def device_calls(table: Table, gpu: Gpu, size: Size, frame: np.ndarray, count: int, rounds: int) -> None:
    """One frame at a time, with new addresses in every call. The host's time includes the driver's launch."""
    to_rgb = gpuconv.Converter(in_format="nv12", in_size=size)
    to_tensor = gpuconv.Converter(in_format="nv12", in_size=size, resize="224x224", layout="chw", dtype="float32")
    rgb = to_rgb(frame)
    frames, pictures = ([gpu.array_of(array) for _ in range(ARRAYS)] for array in (frame, rgb))

    def row(work: str, call: Callable[..., Any], given: list[Any], outs: list[Any], expected: np.ndarray) -> None:
        calls = [partial(call, one, out=out) for one, out in zip(given, outs, strict=True)]
        on_host, in_all = each_call(gpu, calls, count, rounds)
        check(work, gpu.cupy.from_dlpack(calls[0]()).get(), expected)
        measured = f"{on_host:.1f} us on the host; {1e6 / in_all:,.0f} frames a second"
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
    least, most = [size.width // 4, size.height // 4, 0, 0], [size.width // 2, size.height // 2] * 2
    crops = [tuple(crop) for crop in np.random.default_rng(0).integers(least, most, (count * (rounds + 1), 4)).tolist()]
    on_card = gpu.array_of(frame)
    for work, some in (
        ("A new crop in each call, to a 224x224 tensor", crops),
        ("The same 8 crops in turn", crops[:8]),
    ):
        on_host, _ = each_call(gpu, [partial(convert, on_card, crop=crop) for crop in some], count, rounds)
        check(work, convert(on_card, crop=some[-1]).get(), convert(frame, crop=some[-1]))
        table.row(work, f"{on_host:,.0f} us on the host")


def round_trips(table: Table, gpu: Gpu, size: Size, frames: np.ndarray, rounds: int) -> None:
    """Each is compared with the upload and the download alone, both queued at once on the same memory."""
    convert = partial(gpuconv.Converter, in_format="nv12", in_size=size, format="rgba")
    on_gpu, expected = convert(device="cuda"), convert(device="cpu")(frames)
    up, down, there, back = gpu.stream(), gpu.stream(), gpu.allocate(frames.nbytes), gpu.allocate(expected.nbytes)

    def copies(source: np.ndarray, result: np.ndarray) -> None:
        gpu.upload(source, there.ptr, up)
        gpu.download(back.ptr, result, down)
        up.synchronize()
        down.synchronize()

    pinned = [gpu.pinned(1, array.nbytes).reshape(array.shape) for array in (frames, expected)]
    pinned[0][:] = frames
    for memory, (source, result), target in (
        ("pinned", pinned, OF_PINNED_COPIES),
        ("pageable", (frames, np.empty_like(expected)), 0),
    ):
        work = f"NV12 to RGBA, a batch from and to {memory} memory"
        contenders = {"copies": partial(copies, source, result), "ours": partial(on_gpu, source, out=result)}
        times = interleaved(rounds, {name: partial(seconds_of, one) for name, one in contenders.items()})
        check(work, result, expected)
        ours, alone = (1e6 * statistics.median(times[name]) / len(frames) for name in ("ours", "copies"))
        ratio = median_ratio(times["copies"], times["ours"])
        measured = f"{ours:,.0f} us a frame; the copies alone {alone:,.0f} us; {ratio:.2f} times as fast"
        table.row(work, measured, f"{target:g}" if target else "", ratio >= target)


def pytorch_for_cuda() -> Any:
    with suppress(ImportError):
        import torch

        if torch.cuda.is_available():
            return torch
    print("There is no PyTorch for CUDA, so its row is left out.", file=sys.stderr)
    return None


def main(size: Size = FULL_HD, calls: int = CALLS, batch_frames: int = BATCH_FRAMES, rounds: int = ROUNDS) -> int:
    backend = open_cuda(0)
    frames = np.random.default_rng(0).integers(0, 256, (batch_frames, size.pixels * 3 // 2), np.uint8)
    table = Table(f"{backend.detail}, calls on frames of {size}")
    with backend.gpu.current():
        round_trips(table, backend.gpu, size, frames, rounds)
        new_crops(table, backend.gpu, size, frames[0], calls // 2, rounds)
        device_calls(table, backend.gpu, size, frames[0], calls, rounds)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
