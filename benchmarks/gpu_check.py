"""All that needs a real GPU, in steps that each add to one report: python -m benchmarks.gpu_check [STEP ...]"""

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
MOST_SECONDS = 8 * 60  # for each step
LAST_WORDS = 1 / 16  # of that time; an interrupted pytest still prints its failures
NEEDED = ("click", "cv2", "isal", "pytest", "rich", "xdist")
MOST_TEST_WORKERS = 12  # each has a CUDA context of its own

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


# The most telling come first.
STEPS = {
    "tests": Step(
        "The backend tests and the stored digests",
        (
            *PYTEST,
            "--numprocesses",
            str(min(usable_cores(), MOST_TEST_WORKERS)),
            "tests/backends/conformance",
            "tests/golden",
        ),
    ),
    "png": benchmark("PNG on the card", "gpu_png"),
    "commands": benchmark("The main job", "gpu_commands"),
    "nvdec": benchmark("NVDEC beside the software decoder", "nvdec"),
    "kernels": benchmark("The kernels", "gpu_kernels"),
    "calls": benchmark("Calls on arrays", "gpu_calls"),
    "costs": benchmark("The costs by which `auto` chooses", "gpu_costs"),
    "memcheck": sanitized("Memory accesses, under compute-sanitizer", "memcheck"),
    "racecheck": sanitized("Races in shared memory, under compute-sanitizer", "racecheck"),
}


class Report:
    """Each line is on the disk before the next is made, so a run that is cut off loses nothing that it printed."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path

    def add(self, text: str) -> None:
        print(text, end="", flush=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text)


def run_step(step: Step, machine: str, report: Report, most_seconds: float) -> bool:
    """Return False if it failed, or missed a target."""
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

        interrupted_at = most_seconds * (1 - LAST_WORDS)
        timers = [threading.Timer(interrupted_at, stop, [signal.SIGINT]), threading.Timer(most_seconds, stop)]
        for timer in timers:
            timer.start()
        try:
            for line in process.stdout or ():
                report.add(line if step.prints_markdown else f"    {line}")
                unsupported |= "Device not supported" in line  # compute-sanitizer's only sign of that
            process.wait()
        finally:
            for timer in timers:
                timer.cancel()
            stop()
    seconds = time.monotonic() - started
    if unsupported:
        report.add("\n**NOT run**: compute-sanitizer does not support this card or sandbox.\n")
        return True
    if process.returncode == NOT_RUN:
        report.add("\n**NOT run**.\n")
        return True
    verdict = "Passed" if process.returncode == 0 else "**CUT OFF**" if seconds >= interrupted_at else "**FAILED**"
    report.add(f"\n{verdict} after {seconds:.0f} s.\n")
    return process.returncode == 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)}; by default all")
    parser.add_argument("--report", type=Path, default=REPORT, help="the Markdown file to add to")
    parser.add_argument("--seconds", type=float, default=MOST_SECONDS, help="the time after which a step is cut off")
    given = parser.parse_args(arguments)
    if unknown := [name for name in given.steps if name not in STEPS]:
        parser.error(f"There is no step {unknown[0]}. The steps are {', '.join(STEPS)}.")
    if missing := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"These modules are missing: {', '.join(missing)}. docs/gpu.md lists what to install.")
    card = gpuconv.devices()[0]
    if not card.usable:
        sys.exit(card.detail)
    machine = f"{card.detail}; {usable_cores()} cores of {processor()}; gpuconv {gpuconv.__version__}; {date.today()}"
    report = Report(given.report)
    failed = [name for name in given.steps or STEPS if not run_step(STEPS[name], machine, report, given.seconds)]
    print(f"\nThe report is {given.report}." + (f" These steps failed: {', '.join(failed)}." if failed else ""))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
