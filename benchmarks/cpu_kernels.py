"""One 1080p frame on one thread, beside OpenCV: python -m benchmarks.cpu_kernels"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import cv2
import imageio_ffmpeg
import numpy as np

from benchmarks.common import FULL_HD, Table, interleaved, median_ratio, plan_for, processor, street_clip
from gpuconv.backends.cpu import CpuBackend

FRAMES = 16  # buffers in rotation, some 180 MB, so that none stays in cache
ROUNDS = 25
OTHER_JOBS: dict[str, dict[str, object]] = {
    "I420 to RGBA, bilinear chroma": {"format": "rgba"},
    "I420 to RGB, bilinear chroma": {},
    "I420 to RGB, mixed with a colour": {"blend": "#ff8000"},
    "I420 to 640x360 RGB, bicubic": {"resize": "640x360"},
    "I420 to 224x224 RGB, bicubic": {"resize": "224x224"},
}


def a_frame(convert: Callable[[int], object]) -> float:
    started = time.perf_counter()
    for frame in range(FRAMES):
        convert(frame)
    return (time.perf_counter() - started) / FRAMES


def milliseconds(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.2f} ms"


def main() -> int:
    cv2.setNumThreads(1)
    backend = CpuBackend()
    decode = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", str(street_clip()), "-frames:v", str(FRAMES)]
    # The clip is full range. Limited is what OpenCV converts.
    planes = subprocess.check_output([*decode, "-vf", "scale=out_range=tv,format=yuv420p", "-f", "rawvideo", "-"])
    source = np.frombuffer(planes, np.uint8).reshape(FRAMES, -1).copy()

    def ours(**options: object) -> tuple[Callable[[int], None], np.ndarray]:
        plan = plan_for("i420", in_matrix="bt601", **options)
        program, result = backend.program(plan), np.zeros((FRAMES, plan.spec.result.layout.frame_bytes), np.uint8)
        return lambda i: program.run(source[i : i + 1], result[i : i + 1], 1), result

    to_rgba, result = ours(format="rgba", chroma_filter="nearest")
    theirs = np.zeros((FRAMES, FULL_HD.height, FULL_HD.width, 4), np.uint8)

    def opencv(i: int) -> None:
        cv2.cvtColor(source[i].reshape(-1, FULL_HD.width), cv2.COLOR_YUV2RGBA_I420, theirs[i])

    times = interleaved(ROUNDS, {"ours": partial(a_frame, to_rgba), "opencv": partial(a_frame, opencv)})
    apart = int(cv2.absdiff(result, theirs.reshape(result.shape)).max())
    if apart > 2:
        sys.exit(f"The two sides do not make the same picture: they differ by up to {apart}.")

    table = Table(f"{processor()}, {backend.detail}, one thread; OpenCV {cv2.__version__}")
    ratio = median_ratio(times["opencv"], times["ours"])
    measured = f"{milliseconds(times['ours'])}; `cvtColor` {milliseconds(times['opencv'])}; {ratio:.2f} times as fast"
    table.row("I420 to RGBA, nearest chroma", measured, "faster than OpenCV", ratio > 1)
    for work, options in OTHER_JOBS.items():
        table.row(work, milliseconds(interleaved(ROUNDS, {work: partial(a_frame, ours(**options)[0])})[work]))
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
