"""Times PNG encoding of frames that are already on the GPU: python -m benchmarks.gpu_png"""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.common import FULL_HD, Table, processor
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.cuda.backend import CudaBackend
from gpuconv.backends.cuda.png import PngEncoder
from gpuconv.backends.png import Scanlines, chunks_of_runs, fill_in_crcs, prefers_runs
from gpuconv.model.geometry import Size
from gpuconv.system.host import usable_cores

FRAMES = 16  # 100 MB of RGB, which is more than any GPU's cache
ROUNDS = 10
FRAMES_PER_SECOND = 3000
FRAMES_PER_LAUNCH, MAX_THREADS = 4, 4  # for the rows that include the host's work


def camera_frames(size: Size, frames: int, pixel_bytes: int = 3) -> np.ndarray:
    """Return frames with smooth shapes, grain and a clipped sky. They compress about as well as camera footage."""
    random, (y, x) = np.random.default_rng(0), np.ogrid[: size.height, : size.width]
    shapes = 128 + 60 * np.sin(x / 37 + y / 91) + 50 * np.cos(y / 23 - x / 131)
    picture = shapes[..., None] + random.laplace(0, 1.6, (size.height, size.width, pixel_bytes))
    picture[: size.height // 10] = 255
    picture = picture.clip(0, 255).astype(np.uint8)
    return np.array([np.roll(picture, 17 * frame, axis=1) for frame in range(frames)])


class Encoding:
    """Some frames on the GPU, with their own encoder and stream."""

    def __init__(self, backend: CudaBackend, scanlines: Scanlines, frames: np.ndarray) -> None:
        self._gpu, self._count, kernels = backend.gpu, len(frames), backend.png_kernels()
        with self._gpu.current():
            self._encoder = PngEncoder(self._gpu, kernels, scanlines, len(frames))
            self._pixels, self._stream = self._gpu.copy_of(frames), self._gpu.stream()
            self._buffers = self._gpu.pinned(len(frames), frames[0].nbytes)
            self._started, self._ended = self._gpu.event(), self._gpu.event()
        if self.to_host()[-1] != b"".join(chunks_of_runs(scanlines, scanlines.image(frames[-1].reshape(-1)))):
            sys.exit("The GPU's PNG data differs from the CPU's.")

    def gpu_seconds(self) -> float:
        """Return the GPU's seconds per frame.

        The frames are encoded twice. The first pass keeps the GPU busy, so that Python's launch time is not included.
        """
        with self._gpu.current(), self._gpu.queueing_on(self._stream):
            for event in self._started, self._ended:
                self._encoder.encode(self._pixels.ptr, self._count)
                event.record(self._stream)
            self._ended.synchronize()
            return self._gpu.seconds_between(self._started, self._ended) / self._count

    def to_host(self) -> list[memoryview]:
        """Do what a buffer slot does for PNG: run the kernels, choose the compression, download, and add the CRCs."""
        encoder, stream = self._encoder, self._stream
        with self._gpu.current(), self._gpu.queueing_on(stream):
            encoder.encode(self._pixels.ptr, self._count)
            encoder.download_samples(self._count, stream)
            stream.synchronize()
            if not all(map(prefers_runs, encoder.samples)):
                sys.exit(
                    "gpuconv would not use run-length coding for these frames, so it would encode them on the CPU."
                )
            chunks = [encoder.download_chunks(frame, buffer, stream) for frame, buffer in enumerate(self._buffers)]
            stream.synchronize()
        for frame_chunks in chunks:
            fill_in_crcs(frame_chunks)
        return chunks


def wall_clock_seconds(works: list[Callable[[], object]], repeats: int) -> float:
    """Call each function `repeats` times in its own thread, and return the wall-clock seconds."""
    with ThreadPoolExecutor(len(works)) as pool:
        started = time.perf_counter()
        list(pool.map(lambda work: [work() for _ in range(repeats)], works))
        return time.perf_counter() - started


def main(size: Size = FULL_HD, frames: int = FRAMES, rounds: int = ROUNDS) -> int:
    backend, rgb, scanlines = open_cuda(0), camera_frames(size, frames), Scanlines(*size, 3, 1)
    threads = min(usable_cores(), MAX_THREADS)
    encodings = [Encoding(backend, scanlines, rgb[:FRAMES_PER_LAUNCH]) for _ in range(threads)]
    share = len(encodings[0].to_host()[0]) / rgb[0].nbytes
    table = Table(f"{backend.detail} and {processor()}: PNG of {size} frames, which compress to {share:.0%}")

    def row(work: str, seconds: Callable[[], float], target: int = 0) -> None:
        per_frame = statistics.median(seconds() for _ in range(rounds))
        measured = f"{1e6 * per_frame:,.0f} us per frame; {1 / per_frame:,.0f} frames a second"
        table.row(work, measured, f"{target:,}" if target else "", 1 / per_frame >= target)

    def on_threads(count: int) -> float:
        frames_per_repeat = count * len(rgb[:FRAMES_PER_LAUNCH])
        return (
            wall_clock_seconds([encoding.to_host for encoding in encodings[:count]], rounds)
            / rounds
            / frames_per_repeat
        )

    row(f"The kernels, {frames} frames per launch", Encoding(backend, scanlines, rgb).gpu_seconds, FRAMES_PER_SECOND)
    row("The kernels, one frame at a time", Encoding(backend, scanlines, rgb[:1]).gpu_seconds)
    rgb48 = Encoding(backend, Scanlines(*size, 6, 2), camera_frames(size, max(1, frames // 2), 6))
    row("The kernels, 16-bit RGB", rgb48.gpu_seconds)
    row("With the choice of compression, the download and the CRCs, on one thread", lambda: on_threads(1))
    row(f"The same on {threads} threads", lambda: on_threads(threads), FRAMES_PER_SECOND)
    row("The CPU alone, on one thread", lambda: wall_clock_seconds([lambda: [*chunks_of_runs(scanlines, rgb[0])]], 1))
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
