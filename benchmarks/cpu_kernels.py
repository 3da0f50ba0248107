"""One 1080p frame on one thread, beside libyuv, swscale and OpenCV. A ratio is the peer's time over ours."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial

import cv2
import imageio_ffmpeg
import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, interleaved, median_ratio, processor, street_clip
from benchmarks.jobs import Call, Job, all_jobs, make_input
from gpuconv.backends.cpu import CpuBackend

FRAMES = 24  # inputs and outputs in rotation, so that none stays in cache
MOST_OUTPUT_BYTES = 250 * 10**6
ROUNDS = 15
LEAST_RATIO = 0.5  # for a job with no target of its own
SAME_PICTURE = 2 / 255  # the mean difference, of full scale; the peers round and truncate in fixed point
MOST_MICROSECONDS = 20


def a_frame(call: Call, inputs: Sequence[np.ndarray], outputs: np.ndarray) -> float:
    started = time.perf_counter()
    for *given, out in zip(*inputs, outputs, strict=False):
        call(*given, out=out)
    return (time.perf_counter() - started) / len(outputs)


def milliseconds(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.2f} ms"


def pictures(job: Job, given: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Ours and each peer's, once they are known to be the same one."""
    made = {"ours": (job.as_peers or job.call)(*given)}
    for name, peer in job.peers.items():
        out = np.zeros_like(made["ours"])
        returned = peer(*given, out=out)
        made[name] = returned if job.as_peers else out
        apart = np.abs(made[name] - made["ours"].astype(np.float32)).mean() / made["ours"].max()
        if not apart <= SAME_PICTURE:
            sys.exit(f"{job.work}: {name} makes another picture, {apart:.2%} of full scale away on average.")
    return made


def error(made: np.ndarray, right: np.ndarray) -> str:
    apart = np.abs(made.astype(np.int16) - right)
    return f"{np.mean(apart > 0):.2%}, by {apart.max()}" if apart.any() else "none"


def time_job(job: Job, frames: np.ndarray, table: Table, closely: tuple[Job, Job] | None) -> None:
    """`closely` is the same job on two threads, and by the reference."""
    inputs = [make_input(kind, np.roll(frames, number, 0), FULL_HD) for number, kind in enumerate(job.inputs)]
    given = [batch[0] for batch in inputs]
    made, first = pictures(job, given), job.call(*given)
    outputs = np.zeros((min(FRAMES, MOST_OUTPUT_BYTES // first.nbytes), *first.shape), first.dtype)
    calls = {"ours": job.call, **job.peers} | ({"two": closely[0].call} if closely else {})
    contenders = {name: partial(a_frame, call, inputs, outputs) for name, call in calls.items()}
    if closely:
        spare = np.ones((2, FRAMES, sum(one.nbytes for one in (first, *given)) // 2), np.uint8)
        contenders["copy"] = partial(a_frame, lambda one, out: np.copyto(out, one), spare[:1], spare[1])
    times = interleaved(ROUNDS, contenders)
    ratios = {name: median_ratio(times[name], times["ours"]) for name in job.peers}
    beside = [f"`{name}` {milliseconds(times[name])} ({ratio:.2f})" for name, ratio in ratios.items()]
    if not closely:
        met = min([1, *ratios.values()]) >= LEAST_RATIO
        table.row(job.work, "; ".join([milliseconds(times["ours"]), *beside]), f"{LEAST_RATIO}" * bool(ratios), met)
        return
    (peer, ratio), *_ = ratios.items()
    right = (closely[1].as_peers or closely[1].call)(*given)
    cells = [milliseconds(times["ours"]), beside[0], error(made["ours"], right), error(made[peer], right)]
    cells += [milliseconds(times["copy"]), f"{median_ratio(times['ours'], times['two']):.1f}"]
    table.row(job.work, " | ".join(cells), f"{job.target:g}", ratio >= job.target)
    table.keep(f"{job.work} / {peer}", ratio)


def time_calls(table: Table) -> None:
    frame, weights = np.zeros((64, 64, 3), np.uint8), np.ones((64, 64), np.float32)
    to_rgb = gpuconv.Converter(in_format="i420", in_size=(64, 64))
    calls = {
        "A converter, I420 to RGB": partial(to_rgb, np.zeros(64 * 96, np.uint8), frame.copy()),
        "`add_weighted`": partial(gpuconv.add_weighted, frame, frame.copy(), 0.3, frame.copy()),
        "`blend_linear`": partial(gpuconv.blend_linear, frame, frame.copy(), weights, weights, frame.copy()),
    }

    def microseconds(call: Call) -> float:
        started = time.perf_counter()
        for _ in range(1000):
            call()
        return 1000 * (time.perf_counter() - started)

    for name, times in interleaved(ROUNDS, {name: partial(microseconds, call) for name, call in calls.items()}).items():
        took = statistics.median(times)
        table.row(name, f"{took:.1f} microseconds", f"under {MOST_MICROSECONDS}", took < MOST_MICROSECONDS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the rows that have these words")
    parser.add_argument("--headline", action="store_true", help="only the jobs that have targets of their own")
    given = parser.parse_args()
    cv2.setNumThreads(1)
    decode = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", str(street_clip()), "-frames:v", str(FRAMES)]
    # The clip is full range. Limited is what the peers convert.
    planes = subprocess.check_output([*decode, "-vf", "scale=out_range=tv,format=yuv420p", "-f", "rawvideo", "-"])
    frames = np.frombuffer(planes, np.uint8).reshape(FRAMES, -1)
    ways = ({"device": "cpu", "threads": 1}, {"device": "cpu", "threads": 2}, {"device": "reference"})
    jobs = [row for row in zip(*(all_jobs(FULL_HD, **way) for way in ways), strict=True) if given.words in row[0].work]

    title = f"{processor()}, {CpuBackend().detail}, one thread; OpenCV {cv2.__version__}"
    columns = "gpuconv | Peer (ratio) | Our samples off | The peer's | A copy | Gain of 2 threads"
    tables = [Table(title, columns, "" if given.words else "kernels")]
    for job, *others in jobs:
        if job.target:
            time_job(job, frames, tables[0], (others[0], others[1]))
    tables.append(Table("A whole call on a 64x64 frame"))
    time_calls(tables[-1])
    if not given.headline:
        tables.append(Table("Other jobs"))
        for job, *_ in jobs:
            if not job.target:
                time_job(job, frames, tables[-1], None)
    return any(table.missed for table in tables)


if __name__ == "__main__":
    sys.exit(main())
