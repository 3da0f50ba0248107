"""Compares HDR conversion and seeking on the CPU with FFmpeg: python -m benchmarks.video"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import imageio_ffmpeg

from benchmarks.commands import FFMPEG, Command, gpuconv, peak_megabytes, timed
from benchmarks.common import Table, interleaved, media_file, processor
from gpuconv.system.host import usable_cores

# This is the usual chain of filters, with the same reference white and output transfer characteristics as gpuconv.
TONE_MAP = (
    "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=hable:desat=0,"
    "zscale=t=iec61966-2-1,format=gbrp,format=rgb24"
)


def compare(table: Table, work: str, ours: Command, theirs: Command, folder: Path, rounds: int, target: float) -> None:
    times = interleaved(rounds, {"ours": partial(timed, ours, folder), "ffmpeg": partial(timed, theirs, folder)})
    table.compare(work, times["ours"], times["ffmpeg"], "FFmpeg", target)


def main() -> int:
    table = Table(f"{processor()}, {usable_cores()} cores; FFmpeg {imageio_ffmpeg.get_ffmpeg_version()}")
    with tempfile.TemporaryDirectory() as scratch:
        out, piece, long, recoded = (Path(scratch, name) for name in ("out", "piece.mp4", "long.mp4", "recoded.mp4"))
        phone = media_file("video/phone_pq.mp4")
        tone_mapping: Command = [*FFMPEG, "-i", phone, "-fps_mode", "passthrough", "-vf", TONE_MAP]
        compare(
            table, "28 frames of 1080p PQ to PNG", gpuconv(phone, out), [*tone_mapping, out / "%06d.png"], out, 3, 5
        )
        raw = out / "a.rgb"
        compare(
            table, "The same frames to raw RGB", gpuconv(phone, raw), [*tone_mapping, "-f", "rawvideo", raw], out, 11, 1
        )

        peaks = []
        # Both sizes use the same encoder settings, because a decoder's memory depends on the reference frames.
        for size in ("1920:1080", "3840:2160"):
            encoding_flags = (
                "-vf",
                f"scale={size}",
                "-c:v",
                "libx265",
                "-preset",
                "ultrafast",
                "-x265-params",
                "log-level=none",
            )
            subprocess.run(
                [*FFMPEG, "-y", "-i", phone, "-fps_mode", "passthrough", *encoding_flags, recoded], check=True
            )
            peaks.append(peak_megabytes(gpuconv(recoded, out), out))
        small_peak, large_peak = peaks
        measured = f"{large_peak:.0f} MB at 4K; {small_peak:.0f} MB at 1080p; {large_peak / small_peak:.1f} times"
        table.row(
            "Peak memory when converting to PNG, including the decoder",
            measured,
            "at most 4 times",
            large_peak <= 4 * small_peak,
        )

        subprocess.run([*FFMPEG, "-f", "lavfi", "-i", "testsrc2=s=640x360:r=30:d=20", piece], check=True)
        subprocess.run([*FFMPEG, "-stream_loop", "29", "-i", piece, "-c", "copy", long], check=True)
        last = gpuconv(long, out / "a.png", "--frame", "17890")
        decoding: Command = [*FFMPEG, "-i", long, "-f", "null", "-"]
        compare(
            table,
            "Seeking to frame 17,890 of ten minutes of 360p; FFmpeg decodes all the frames",
            last,
            decoding,
            out,
            3,
            5,
        )
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
