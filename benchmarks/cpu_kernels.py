"""One 1080p frame on one thread, beside libyuv and OpenCV: python -m benchmarks.cpu_kernels [WORDS OF A ROW]"""

import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial

import cv2
import imageio_ffmpeg
import numpy as np

from benchmarks.common import FULL_HD, Table, interleaved, median_ratio, processor, street_clip
from benchmarks.jobs import Call, Job, all_jobs, make_input
from gpuconv.backends.cpu import CpuBackend

FRAMES = 16  # inputs and outputs in rotation, so that none stays in cache
MOST_OUTPUT_BYTES = 250 * 10**6
ROUNDS = 15
SLOWEST = 2  # times a peer's time
SAME_PICTURE = 1 / 255  # the mean difference, of full scale; the peers round and truncate in fixed point


def a_frame(call: Call, inputs: Sequence[np.ndarray], outputs: np.ndarray) -> float:
    started = time.perf_counter()
    for *given, out in zip(*inputs, outputs, strict=False):
        call(*given, out=out)
    return (time.perf_counter() - started) / len(outputs)


def milliseconds(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.2f} ms"


def time_job(job: Job, frames: np.ndarray, table: Table) -> None:
    inputs = [make_input(kind, np.roll(frames, number, 0), FULL_HD) for number, kind in enumerate(job.inputs)]
    first = job.call(*(batch[0] for batch in inputs))
    outputs = np.zeros((min(FRAMES, MOST_OUTPUT_BYTES // first.nbytes), *first.shape), first.dtype)
    for name, peer in job.peers.items():
        outputs[0] = 0
        a_frame(peer, inputs, outputs[:1])
        apart = np.abs(outputs[0] - first.astype(np.float32)).mean() / first.max()
        if not apart <= SAME_PICTURE:
            sys.exit(f"{job.work}: {name} makes another picture, {apart:.2%} of full scale away on average.")

    calls = {"ours": job.call, **job.peers}
    times = interleaved(ROUNDS, {name: partial(a_frame, call, inputs, outputs) for name, call in calls.items()})
    ratios = {name: median_ratio(times["ours"], times[name]) for name in job.peers}
    beside = (f"`{name}` {milliseconds(times[name])} ({ratio:.2f})" for name, ratio in ratios.items())
    target = f"{SLOWEST}" if ratios else ""
    table.row(
        job.work, "; ".join([milliseconds(times["ours"]), *beside]), target, max([0, *ratios.values()]) <= SLOWEST
    )


def main(words: str) -> int:
    cv2.setNumThreads(1)
    decode = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", str(street_clip()), "-frames:v", str(FRAMES)]
    # The clip is full range. Limited is what the peers convert.
    planes = subprocess.check_output([*decode, "-vf", "scale=out_range=tv,format=yuv420p", "-f", "rawvideo", "-"])
    frames = np.frombuffer(planes, np.uint8).reshape(FRAMES, -1)
    table = Table(f"{processor()}, {CpuBackend().detail}, one thread; OpenCV {cv2.__version__}")
    for job in all_jobs(FULL_HD, device="cpu", threads=1):
        if words in job.work:
            time_job(job, frames, table)
    return table.missed


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:])))
