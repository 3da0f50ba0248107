"""Measures the costs that `--device auto` uses to choose a device: python -m benchmarks.gpu_costs"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import FULL_HD, Table, interleaved, processor
from benchmarks.gpu_png import camera_frames
from gpuconv.backends.base import Backend, BufferSlot, convert_frames
from gpuconv.backends.choice import open_cuda
from gpuconv.backends.costs import COSTS, Costs
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.png import Scanlines, chunks_of_runs
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.planning.spec import build_spec

ROUNDS = 5
REPEATS = 20  # Each timing repeats the work, because the clock for a thread's CPU time may be coarse.
EXTRA_STEPS = {
    "warp": {"warp": "1,0.2,0,-0.2,1,0", "filter": "bilinear"},
    "tone_map": {"in_transfer": "pq"},
    "layer": {"blend": "#ff8000"},
}


def plan_for(size: Size, in_format: str, **keywords: object) -> FramePlan:
    options = Options.parse({"in_format": in_format, "in_size": size, **keywords})
    assert options.in_format
    return build_plan(build_spec(raw_frame_format(options.in_format, size, options), options, {}))


def processor_seconds(work: Callable[[], object]) -> float:
    started = time.thread_time()
    for _ in range(REPEATS):
        work()
    return (time.thread_time() - started) / REPEATS


def start_seconds(frame: np.ndarray, size: Size, rounds: int) -> float:
    """Return how much longer a whole command for one frame takes with CUDA, once its kernels have been compiled."""

    def timed(device: str) -> float:
        command = [sys.executable, "-m", "gpuconv", "convert", source, source.with_suffix(".png"), "--overwrite"]
        started = time.perf_counter()
        subprocess.run([*command, "--device", device, "--quiet"], check=True)
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, f"frame_{size}.i420")
        frame.tofile(source)
        times = interleaved(rounds, {device: partial(timed, device) for device in ("cpu", "cuda")})
    return statistics.median(times["cuda"]) - statistics.median(times["cpu"])


def measure(size: Size, rounds: int) -> Costs:
    rgb, scanlines = camera_frames(size, 1), Scanlines(*size, 3, 1)
    i420 = convert_frames(CpuBackend(), plan_for(size, "rgb", format="i420"), rgb.reshape(1, -1))

    def slot(backend: Backend, **options: object) -> BufferSlot:
        buffer_slot = backend.buffer_slot(plan_for(size, "i420", **options), 1, 1)
        buffer_slot.source[:] = i420
        return buffer_slot

    gpu_slot = slot(open_cuda(0))
    works = {name: partial(slot(CpuBackend(), **options).run, 1) for name, options in EXTRA_STEPS.items()} | {
        "convert": partial(slot(CpuBackend()).run, 1),
        "png": lambda: [*chunks_of_runs(scanlines, rgb[0])],
        "host": partial(gpu_slot.run, 1),
        "host_png": partial(gpu_slot.run, 1, png=True),
    }
    contenders = {name: partial(processor_seconds, work) for name, work in works.items()}
    times = interleaved(rounds, contenders | {"bus": lambda: gpu_slot.run(1)["download"]})
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    return Costs(
        **{name: (medians[name] - medians["convert"]) / size.pixels for name in EXTRA_STEPS},
        convert=medians["convert"] / (2 * size.pixels),
        png=medians["png"] / rgb.nbytes,
        start=start_seconds(i420, size, rounds),
        host=medians["host"] / (i420.nbytes + rgb.nbytes),
        host_png=(medians["host_png"] - medians["host"]) / rgb.nbytes,
        bus=medians["bus"] / rgb.nbytes,
    )


def main(size: Size = FULL_HD, rounds: int = ROUNDS) -> int:
    table = Table(
        f"{open_cuda(0).detail} and {processor()}: the costs in seconds, measured at {size}", "Measured | In use"
    )
    for name, measured, in_use in zip(Costs._fields, measure(size, rounds), COSTS, strict=True):
        table.row(f"`{name}`", f"{measured:.2g} | {in_use:.2g}")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
