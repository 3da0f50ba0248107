"""Compares the CPU kernels with libyuv, swscale and OpenCV, for one 1080p frame on one thread.

A ratio is the peer's time divided by gpuconv's time.
"""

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
from benchmarks import WITHOUT_AVX512
from benchmarks.common import FULL_HD, Table, interleaved, median_ratio, processor, street_clip
from benchmarks.jobs import Call, Job, all_jobs, make_input
from gpuconv.backends.cpu import CpuBackend
from tests.support import libyuv

FRAMES = 24  # The calls cycle through this many inputs and outputs, so that no frame stays in the cache.
MAX_OUTPUT_BYTES = 250 * 10**6
ROUNDS = 15
MIN_RATIO = 0.9  # for a job with no target of its own
# These jobs mostly write memory, so they are also compared with a copy of as many bytes.
COPY_TARGETS = {"I420 to float RGBA": 0.6, "RGB to a `chw` tensor": 0.6}
LIBYUV_UP_TO_AVX2 = 0x3FFF  # a mask of libyuv's processor flags
# A peer's picture may differ from ours by this share of full scale, as the peers round and truncate in fixed point.
MAX_MEAN_DIFFERENCE = 2 / 255
MAX_MICROSECONDS = 20


def seconds_per_frame(call: Call, inputs: Sequence[np.ndarray], outputs: np.ndarray) -> float:
    started = time.perf_counter()
    for *arguments, out in zip(*inputs, outputs, strict=False):
        call(*arguments, out=out)
    return (time.perf_counter() - started) / len(outputs)


def milliseconds(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.2f} ms"


def pictures(job: Job, arguments: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Return our picture and each peer's picture. Exit if a peer's picture is too different from ours."""
    results = {"ours": (job.as_peers or job.call)(*arguments)}
    for name, peer in job.peers.items():
        out = np.zeros_like(results["ours"])
        returned = peer(*arguments, out=out)
        results[name] = returned if job.as_peers else out
        difference = np.abs(results[name] - results["ours"].astype(np.float32)).mean() / results["ours"].max()
        if not difference <= MAX_MEAN_DIFFERENCE:
            sys.exit(
                f"{job.work}: {name} makes a different picture. The mean difference is {difference:.2%} of full scale."
            )
    return results


def error(result: np.ndarray, reference: np.ndarray) -> str:
    difference = np.abs(result.astype(np.int16) - reference)
    return f"{np.mean(difference > 0):.2%}, by {difference.max()}" if difference.any() else "none"


def time_job(job: Job, frames: np.ndarray, table: Table, variants: tuple[Job, Job] | None) -> None:
    """Time a job and print its row.

    `variants` holds the same job on two threads, and on the reference device. If it is given, the row has more columns.
    """
    inputs = [make_input(kind, np.roll(frames, number, 0), FULL_HD) for number, kind in enumerate(job.inputs)]
    arguments = [batch[0] for batch in inputs]
    results, first = pictures(job, arguments), job.call(*arguments)
    outputs = np.zeros((min(FRAMES, MAX_OUTPUT_BYTES // first.nbytes), *first.shape), first.dtype)
    calls = {"ours": job.call, **job.peers} | ({"two": variants[0].call} if variants else {})
    contenders = {name: partial(seconds_per_frame, call, inputs, outputs) for name, call in calls.items()}
    if variants or job.work in COPY_TARGETS:
        spare = np.ones((2, FRAMES, sum(array.nbytes for array in (first, *arguments)) // 2), np.uint8)
        contenders["copy"] = partial(seconds_per_frame, lambda source, out: np.copyto(out, source), spare[:1], spare[1])
    times = interleaved(ROUNDS, contenders)
    ratios = {name: median_ratio(times[name], times["ours"]) for name in job.peers}
    peer_cells = [f"`{name}` {milliseconds(times[name])} ({ratio:.2f})" for name, ratio in ratios.items()]
    if not variants:
        met = min([1, *ratios.values()]) >= MIN_RATIO
        targets = [f"{MIN_RATIO}"] if ratios else []
        if target := COPY_TARGETS.get(job.work):
            ratio = median_ratio(times["copy"], times["ours"])
            peer_cells.append(f"a memory copy {milliseconds(times['copy'])} ({ratio:.2f})")
            targets, met = [*targets, f"{target}"], met and ratio >= target
        table.row(job.work, "; ".join([milliseconds(times["ours"]), *peer_cells]), "; ".join(targets), met)
        return
    (peer, ratio), *_ = ratios.items()
    reference = (variants[1].as_peers or variants[1].call)(*arguments)
    cells = [
        milliseconds(times["ours"]),
        peer_cells[0],
        error(results["ours"], reference),
        error(results[peer], reference),
    ]
    cells += [milliseconds(times["copy"]), f"{median_ratio(times['ours'], times['two']):.1f}"]
    table.row(job.work, " | ".join(cells), f"{job.target:g}", ratio >= job.target)
    table.save_ratio(f"{job.work} / {peer}", ratio)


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
        table.row(name, f"{took:.1f} microseconds", f"under {MAX_MICROSECONDS}", took < MAX_MICROSECONDS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="Time only the rows that contain these words.")
    parser.add_argument("--headline", action="store_true", help="Time only the jobs that have their own targets.")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if WITHOUT_AVX512:
        libyuv.library().MaskCpuFlags(LIBYUV_UP_TO_AVX2)
    decode = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", str(street_clip()), "-frames:v", str(FRAMES)]
    # The clip has full range, but the peers expect limited range.
    planes = subprocess.check_output([*decode, "-vf", "scale=out_range=tv,format=yuv420p", "-f", "rawvideo", "-"])
    frames = np.frombuffer(planes, np.uint8).reshape(FRAMES, -1)
    settings = ({"device": "cpu", "threads": 1}, {"device": "cpu", "threads": 2}, {"device": "reference"})
    jobs = [
        row
        for row in zip(*(all_jobs(FULL_HD, **setting) for setting in settings), strict=True)
        if arguments.words in row[0].work
    ]

    title = f"{processor()}, {CpuBackend().detail}, one thread; OpenCV {cv2.__version__}"
    columns = "gpuconv | Peer (ratio) | gpuconv's error | Peer's error | Memory copy | Speed-up with 2 threads"
    tables = [Table(title, columns, "" if arguments.words else "kernels")]
    for job, *others in jobs:
        if job.target:
            time_job(job, frames, tables[0], (others[0], others[1]))
    tables.append(Table("A whole call on a 64x64 frame"))
    time_calls(tables[-1])
    if not arguments.headline:
        tables.append(Table("Other jobs"))
        for job, *_ in jobs:
            if not job.target:
                time_job(job, frames, tables[-1], None)
    return any(table.missed for table in tables)


if __name__ == "__main__":
    sys.exit(main())
