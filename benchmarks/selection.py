"""Compares taking a few frames of a video with FFmpeg and with PyAV: python -m benchmarks.selection"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import imageio_ffmpeg
import numpy as np

import gpuconv
from benchmarks.commands import FFMPEG, Command, timed
from benchmarks.commands import gpuconv as convert_command
from benchmarks.common import Table, interleaved, median_ratio, processor, street_clip
from gpuconv.system.host import usable_cores

RATE, MINUTE, TEN_SECONDS = 30, 1800, 300
SIZE = (224, 224)
CALLS_PER_ROUND = 12
# PyAV's RGB is about 2 steps darker than the exact result. A neighbouring frame differs by more than 10.
MAX_DIFFERENCE = 4
Load = Callable[[Path, range], np.ndarray]


def make_clip(folder: Path, size: str, gop: int, frames: int, *coding: str) -> Path:
    """Return the street clip, played forwards and backwards, as H.264 with a keyframe at a fixed interval.

    Only a few GOPs are encoded, and are then repeated.
    """
    piece, clip = folder / "piece.mp4", folder / f"{size}_{gop}.mp4"
    if not clip.exists():
        scaling = f"scale={size}:out_range=tv:out_color_matrix=bt709,format=yuv420p"
        looping = f"{scaling},split[a][b];[b]reverse[r];[a][r]concat,loop=-1:108,setpts=N/{RATE}/TB"
        encoding = ("-r", str(RATE), "-c:v", "libx264", "-g", str(gop), "-sc_threshold", "0", *coding)
        length = ("-frames:v", str(gop * max(1, 120 // gop)))
        subprocess.run([*FFMPEG, "-y", "-i", street_clip(), "-lavfi", looping, *encoding, *length, piece], check=True)
        subprocess.run(
            [*FFMPEG, "-stream_loop", "-1", "-i", piece, "-c", "copy", "-frames:v", str(frames), clip], check=True
        )
    return clip


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the processor time that some work takes, including that of its child processes."""

    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before = used()
    work()
    return used() - before


def by_read(clip: Path, frames: range) -> np.ndarray:
    return np.stack([frame.data for frame in gpuconv.read(clip, frames=frames, resize=SIZE, threads=1, device="cpu")])


def open_video(clip: Path) -> gpuconv.Video:
    return gpuconv.Video(clip, resize=SIZE, threads=1, device="cpu")


def by_pyav(clip: Path, frames: range) -> np.ndarray:
    """Seek to the keyframe before the first frame, and decode from there."""
    with av.open(clip) as container:
        stream, pictures = container.streams.video[0], []
        stream.thread_count, reformatter = 1, av.video.reformatter.VideoReformatter()
        container.seek(int(frames[0] / stream.time_base / RATE), stream=stream)
        for frame in container.decode(stream):
            if round(frame.time * RATE) in frames:
                resized = reformatter.reformat(frame, *SIZE, "rgb24", interpolation="BICUBIC", threads=1)
                pictures.append(resized.to_ndarray())
            if len(pictures) == len(frames):
                break
    return np.stack(pictures)


def compare_loading(table: Table, work: str, clip: Path, count: int, rounds: int, target: float) -> None:
    """Time the loading of `count` frames at a stride of 2, from random places in the clip."""
    draw, opened = random.Random(0), open_video(clip)
    starts = [draw.randrange(TEN_SECONDS - 2 * count) for _ in range(CALLS_PER_ROUND)]
    spans = [range(start, start + 2 * count - 1, 2) for start in starts]
    loads: dict[str, Load] = {
        "PyAV": by_pyav,
        "`read`": by_read,
        "a new `Video`": lambda clip, frames: open_video(clip)[frames],
        "an open `Video`": lambda _, frames: opened[frames],
    }
    expected = by_pyav(clip, spans[0]).astype(float)
    if any(np.abs(load(clip, spans[0]) - expected).mean() > MAX_DIFFERENCE for load in loads.values()):
        sys.exit("The contenders do not give the same pictures.")

    def seconds_per_call(load: Load) -> float:
        return cpu_seconds(lambda: [load(clip, span) for span in spans]) / len(spans)

    times = interleaved(rounds, {name: partial(seconds_per_call, load) for name, load in loads.items()}, warm_up=False)
    ratios = {name: median_ratio(times["PyAV"], seconds) for name, seconds in times.items()}
    results = [f"{name} {1000 * statistics.median(times[name]):.0f} ms ({ratios[name]:.2f})" for name in loads]
    measured = "; ".join([*results[1:], results[0].partition(" (")[0]])
    table.row(work, measured, f"{target:g}", ratios["`read`"] >= target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--cpu-time", action="store_true", help="time the commands by processor time, for a busy machine"
    )
    parser.add_argument("--clips", type=Path, help="keep the clips in this folder, and use them again")
    arguments = parser.parse_args()
    versions = f"FFmpeg {imageio_ffmpeg.get_ffmpeg_version()}; PyAV {av.__version__}"
    table = Table(f"{processor()}, {usable_cores()} cores; {versions}")
    with tempfile.TemporaryDirectory() as scratch:
        out, folder = Path(scratch, "out"), arguments.clips or Path(scratch)

        def seconds(command: Command) -> float:
            return cpu_seconds(partial(timed, command, out)) if arguments.cpu_time else timed(command, out)

        def compare(work: str, clip: Path, flags: tuple[str, str], select: str, target: float) -> None:
            ours = convert_command(clip, out / "%06d.jpg", *flags)
            selecting = ("-vf", f"select='{select}'", "-fps_mode", "passthrough", "-q:v", "2")
            theirs: Command = [*FFMPEG, "-i", clip, *selecting, out / "%06d.jpg"]
            contenders = {"ours": partial(seconds, ours), "ffmpeg": partial(seconds, theirs)}
            times = interleaved(arguments.rounds, contenders, warm_up=False)
            table.compare(work, times["ours"], times["ffmpeg"], "FFmpeg", target)

        long_gops = make_clip(folder, "1280x720", 250, MINUTE)
        short_gops = make_clip(folder, "1280x720", 29, MINUTE, "-bf", "0")
        each_second, fps = f"not(mod(n,{RATE}))", ("--fps", "1")
        compare("`--fps 1` to JPEG, a minute with B-frames and a keyframe every 250", long_gops, fps, each_second, 1.3)
        compare("The same with no B-frames, and a keyframe every 29", short_gops, fps, each_second, 1.7)
        compare("`--count 8` of that", short_gops, ("--count", "8"), f"eq(mod(n,{MINUTE // 8}),{MINUTE // 16})", 7)

        large, small = (make_clip(folder, size, 60, TEN_SECONDS) for size in ("1280x720", "456x256"))
        compare_loading(table, "One random frame to 224x224, with a keyframe every 60", large, 1, arguments.rounds, 0.8)
        compare_loading(table, "16 frames at a stride of 2", large, 16, arguments.rounds, 1)
        compare_loading(table, "The same at 456x256", small, 16, arguments.rounds, 0.45)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
