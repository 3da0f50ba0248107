"""Code that the benchmarks share. A benchmark prints a Markdown table, and exits with 1 if it misses a target."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gpuconv.model.geometry import Size

NOT_RUN = 77  # the exit status of a benchmark that this machine cannot run
FULL_HD = Size(1920, 1080)
GPUCONV = Path(sysconfig.get_path("scripts")) / "gpuconv"
RATIOS_FOLDER = Path(__file__).parents[1] / "build" / "ratios"


def media_file(name: str) -> Path:
    path = Path(os.environ.get("GPUCONV_TEST_MEDIA", Path(__file__).parents[2] / "shared" / "media"), name)
    if not path.is_file():
        sys.exit(f"{path} is missing. Set GPUCONV_TEST_MEDIA to the folder of public test files.")
    return path


def street_clip() -> Path:
    return media_file("video/street_1080p.264")


def ffmpeg_binary() -> str | None:
    """Return the path of the FFmpeg binary that gpuconv decodes with, or None. A GPU machine may not have one."""
    try:
        import imageio_ffmpeg

        subprocess.run([path := imageio_ffmpeg.get_ffmpeg_exe(), "-version"], capture_output=True, check=True)
    except (ImportError, RuntimeError, OSError, subprocess.CalledProcessError):
        return None
    return path


def lacks_nvdec(note: str) -> bool:
    """Return whether a note says that this machine cannot use NVDEC. Any other reason may be gpuconv's fault."""
    causes = ("no NVIDIA driver", "libnvcuvid was not found", "driver is too old", "does not support the video's codec")
    return any(cause in note for cause in causes)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()


def interleaved(
    rounds: int, contenders: Mapping[str, Callable[[], float]], *, warm_up: bool = True
) -> dict[str, list[float]]:
    """Call each contender once in every round, and return the seconds that each one reported.

    They run alternately, so that a busy moment on the machine affects all of them. The warm-up round is not returned.
    """
    results = [{name: run() for name, run in contenders.items()} for _ in range(rounds + warm_up)][warm_up:]
    return {name: [result[name] for result in results] for name in contenders}


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


class Table:
    """Prints a Markdown table, and records any missed target. With a `name`, it saves ratios for the chart."""

    def __init__(self, title: str, columns: str = "Measured", name: str = "") -> None:
        self.missed, self._name, self._ratios = False, name, dict[str, float]()
        print(f"\n{title}\n\n| Work | {columns} | Target |\n|{'---|' * (3 + columns.count('|'))}")

    def save_ratio(self, label: str, ratio: float) -> None:
        if self._name:
            self._ratios[label] = ratio
            RATIOS_FOLDER.mkdir(parents=True, exist_ok=True)
            (RATIOS_FOLDER / f"{self._name}.json").write_text(
                json.dumps({"processor": processor(), "ratios": self._ratios})
            )

    def compare(self, work: str, ours: Sequence[float], theirs: Sequence[float], peer: str, target: float = 0) -> None:
        """Print a row that compares the seconds of gpuconv's command with those of a peer's command."""
        ratio = median_ratio(theirs, ours)
        measured = (
            f"{statistics.median(ours):.2f} s; {peer} {statistics.median(theirs):.2f} s; {ratio:.2f} times as fast"
        )
        self.row(work, measured, f"{target:g}" if target else "", ratio >= target)
        if target:
            self.save_ratio(f"{work} / {peer}", ratio)

    def row(self, work: str, measured: str, target: str = "", met: bool = True) -> None:
        self.missed |= not met
        print(f"| {work} | {measured} | {target}{'' if met else ' (MISSED)'} |", flush=True)
