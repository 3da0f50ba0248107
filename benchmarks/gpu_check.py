"""Runs the tests and benchmarks that need a real GPU: python -m benchmarks.gpu_check [STEP ...]

Each step adds its output to one report.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import gpuconv
from benchmarks.common import NOT_RUN, processor
from gpuconv.system.host import usable_cores

REPORT = Path(__file__).parents[1] / "build" / "gpu-check.md"
MAX_SECONDS = 8 * 60  # for each step
GRACE_SHARE = 1 / 16  # A step is interrupted this share of the time early, so that pytest can print its failures.
REQUIRED_MODULES = ("click", "cv2", "isal", "pytest", "rich", "xdist")
MAX_TEST_WORKERS = 12  # Each worker has its own CUDA context.

PYTEST = (sys.executable, "-m", "pytest", "--gpu", "--quiet")


class Step(NamedTuple):
    title: str
    command: tuple[str, ...]
    prints_markdown: bool = False
    environment: tuple[tuple[str, str], ...] = ()


def benchmark(title: str, module: str) -> Step:
    return Step(title, (sys.executable, "-m", f"benchmarks.{module}"), prints_markdown=True)


def sanitized(title: str, tool: str) -> Step:
    tests = (
        "tests/backends/conformance/test_cuda.py::test_the_self_test_passes",
        "tests/backends/conformance/test_cuda_png.py",
    )
    command = (
        "compute-sanitizer",
        "--tool",
        tool,
        "--error-exitcode",
        "1",
        "--report-api-errors",
        "no",
        *PYTEST,
        *tests,
    )
    return Step(title, command, environment=(("GPUCONV_CUDA_POOL", "0"),))  # A pooled block would hide an overrun.


# The most informative steps come first.
STEPS = {
    "tests": Step(
        "The backend tests and the stored digests",
        (
            *PYTEST,
            "--numprocesses",
            str(min(usable_cores(), MAX_TEST_WORKERS)),
            "tests/backends/conformance",
            "tests/golden",
        ),
    ),
    "png": benchmark("PNG encoding on the GPU", "gpu_png"),
    "commands": benchmark("Video to PNG, as a whole command", "gpu_commands"),
    "nvdec": benchmark("NVDEC compared with the software decoder", "nvdec"),
    "kernels": benchmark("The kernels", "gpu_kernels"),
    "calls": benchmark("Calls on arrays", "gpu_calls"),
    "costs": benchmark("The costs that `auto` uses to choose a device", "gpu_costs"),
    "memcheck": sanitized("Memory accesses, under compute-sanitizer", "memcheck"),
    "racecheck": sanitized("Races in shared memory, under compute-sanitizer", "racecheck"),
}


class Report:
    """A report file. Each line is written immediately, so a run that is killed loses nothing that it printed."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path

    def add(self, text: str) -> None:
        print(text, end="", flush=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text)


def run_step(step: Step, machine: str, report: Report, max_seconds: float) -> bool:
    """Run a step and add its output to the report. Return False if the step failed or missed a target."""
    report.add(f"\n## {step.title}\n\n{machine}\n\n")
    if not shutil.which(step.command[0]):
        report.add(f"**NOT run**: {step.command[0]} is not installed.\n")
        return True
    started, unsupported = time.monotonic(), False
    with subprocess.Popen(
        step.command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | {"PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"} | dict(step.environment),
        process_group=0,
    ) as process:

        def stop(number: int = signal.SIGKILL) -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

        interrupted_at = max_seconds * (1 - GRACE_SHARE)
        timers = [threading.Timer(interrupted_at, stop, [signal.SIGINT]), threading.Timer(max_seconds, stop)]
        for timer in timers:
            timer.start()
        try:
            for line in process.stdout or ():
                report.add(line if step.prints_markdown else f"    {line}")
                unsupported |= "Device not supported" in line  # compute-sanitizer gives no other sign of this.
            process.wait()
        finally:
            for timer in timers:
                timer.cancel()
            stop()
    seconds = time.monotonic() - started
    if unsupported:
        report.add("\n**NOT run**: compute-sanitizer does not support this GPU or sandbox.\n")
        return True
    if process.returncode == NOT_RUN:
        report.add("\n**NOT run**.\n")
        return True
    outcome = "Passed" if process.returncode == 0 else "**TIMED OUT**" if seconds >= interrupted_at else "**FAILED**"
    report.add(f"\n{outcome} after {seconds:.0f} s.\n")
    return process.returncode == 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"Any of {', '.join(STEPS)}. Default: all steps.")
    parser.add_argument("--report", type=Path, default=REPORT, help="Add the results to this Markdown file.")
    parser.add_argument("--seconds", type=float, default=MAX_SECONDS, help="Stop a step after this many seconds.")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.steps if name not in STEPS]:
        parser.error(f"There is no step {unknown[0]}. The steps are {', '.join(STEPS)}.")
    if missing := [name for name in REQUIRED_MODULES if not find_spec(name)]:
        sys.exit(f"These modules are missing: {', '.join(missing)}. docs/gpu.md lists what to install.")
    gpu = gpuconv.devices()[0]
    if not gpu.usable:
        sys.exit(gpu.detail)
    machine = f"{gpu.detail}; {usable_cores()} cores of {processor()}; gpuconv {gpuconv.__version__}; {date.today()}"
    report = Report(options.report)
    failed = [name for name in options.steps or STEPS if not run_step(STEPS[name], machine, report, options.seconds)]
    print(f"\nThe report is {options.report}." + (f" These steps failed: {', '.join(failed)}." if failed else ""))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
