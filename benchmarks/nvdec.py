"""Compares NVDEC with the software decoder, on a real GPU: python -m benchmarks.nvdec

It shows whether the two decoders give the same frames, and which damage each detects. It exits with 1 if frames differ.
"""

import os
import random
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import gpuconv
from benchmarks.common import NOT_RUN, Table, ffmpeg_binary, lacks_nvdec
from gpuconv.system.host import usable_cores

VIDEOS = Path(os.environ.get("GPUCONV_TEST_MEDIA", Path(__file__).parents[2] / "shared" / "media"), "video")
_H264, _HEVC = "-c:v libx264 -preset veryfast", "-c:v libx265 -preset ultrafast -x265-params log-level=none"
_VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8"
# These are kinds of stream that the public test files lack. The first clip shows whether NVDEC is available at all.
CLIPS = {
    "h264.mp4": _H264,
    "h264_baseline.mp4": f"{_H264} -profile:v baseline",
    "h264_16_references.mkv": f"{_H264} -refs 16 -bf 8",
    "h264_slices.ts": f"{_H264} -slices 4",
    "h264_grey.mp4": f"{_H264} -pix_fmt gray",
    "h264_cropped.264": f"{_H264} -bsf:v h264_metadata=crop_left=6:crop_top=4",
    "hevc.mp4": _HEVC,
    "hevc_10_bits.mp4": f"{_HEVC} -pix_fmt yuv420p10le",
    "vp8.webm": "-c:v libvpx -deadline realtime -cpu-used 8",
    "vp9.webm": _VP9,
    "vp9_10_bits.webm": f"{_VP9} -pix_fmt yuv420p10le",
}
DAMAGED = ("h264.mp4", "h264_slices.ts", "hevc.mp4", "vp9.webm")
_NO_VIDEO = (".mp3",)
_MAX_PARALLEL_RUNS = 8  # Each run on the GPU has its own CUDA context.


class Decoded(NamedTuple):
    frames: list[tuple[int, float, int]]  # the index, time and checksum of each
    note: str  # why NVDEC was not used
    failed: bool


def decode(path: Path, decoder: str) -> Decoded:
    """Decode a video. The frames stay in the video's own format, so that rounding cannot hide a difference."""
    frames, notes = [], []
    try:
        options = {"format": gpuconv.probe(path).format, "as_stored": True, "device": "cpu", "threads": 3}
        with gpuconv.read(path, decoder=decoder, **options) as reader:
            frames += [(frame.index, frame.time, zlib.crc32(frame.data)) for frame in reader]
        notes = [note for note in reader.notes if "NVDEC" in note]
    except gpuconv.InputError:
        return Decoded(frames, "", True)
    return Decoded(frames, " ".join(notes), False)


def decode_with_both(path: Path) -> tuple[Decoded, Decoded]:
    return decode(path, "software"), decode(path, "nvdec")


def make_clip(ffmpeg: str, path: Path) -> Path:
    """Encode one of `CLIPS`. The encoder uses one thread, so that it gives the same bytes on any machine."""
    picture = ("-f", "lavfi", "-i", "testsrc2=s=320x240:r=30:d=1.5,noise=c0s=8:c0f=t", "-threads", "1")
    subprocess.run([ffmpeg, "-nostdin", "-v", "error", *picture, *CLIPS[path.name].split(), path], check=True)
    return path


def damaged_copy(path: Path, seed: int) -> Path:
    """Write a damaged copy of a video. An even seed sets 500 bytes to zero, and an odd seed flips one bit.

    The damage lies well after the first frames, which gpuconv compares with those of the software decoder.
    """
    data, draw = bytearray(path.read_bytes()), random.Random(seed)
    offset = draw.randrange(len(data) // 2, len(data) * 4 // 5)
    if seed % 2:
        data[offset] ^= 1 << draw.randrange(8)
    else:
        data[offset : offset + 500] = bytes(500)
    copy = path.with_name(f"{seed}_{path.name}")
    copy.write_bytes(data)
    return copy


def frames_row(table: Table, name: str, software: Decoded, nvdec: Decoded) -> None:
    """Print whether both decoders gave the same frames.

    If the first frames differ, the software decoder takes over. Only the note then shows the difference.
    """
    equal = software.frames == nvdec.frames and not (software.failed or nvdec.failed or "differ" in nvdec.note)
    outcome = "all equal" if equal else "one decoder fails" if software.failed or nvdec.failed else "some differ"
    table.row(name, f"{nvdec.note or 'NVDEC'} | {len(software.frames)}, {outcome}", "equal", equal)


def damage_row(table: Table, name: str, results: Sequence[tuple[Decoded, Decoded]]) -> None:
    by_software, by_nvdec = (sum(result[side].failed for result in results) for side in (0, 1))
    differing = sum(not (ours.failed or theirs.failed) and ours.frames != theirs.frames for ours, theirs in results)
    table.row(f"{name}, {len(results)} damaged copies", f"{by_software} | {by_nvdec} | {differing}")


def main(clips: Sequence[str] = tuple(CLIPS), videos: Path = VIDEOS, copies: int = 6) -> int:
    if not (ffmpeg := ffmpeg_binary()):
        print("\nNVDEC is not checked, because there is no FFmpeg binary.")
        return NOT_RUN
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(min(usable_cores(), _MAX_PARALLEL_RUNS)) as pool,
        warnings.catch_warnings(action="ignore", category=gpuconv.ConversionWarning),
    ):
        first = make_clip(ffmpeg, Path(scratch, clips[0]))
        others = pool.map(lambda name: make_clip(ffmpeg, Path(scratch, name)), clips[1:])
        software, nvdec = decode_with_both(first)
        if lacks_nvdec(nvdec.note):
            print(f"\nThere is no NVDEC to check. {nvdec.note}")
            return NOT_RUN

        table = Table("NVDEC compared with the software decoder", "Decoder | Frames")
        table.row("Plain H.264 stays on NVDEC", f"{nvdec.note or 'NVDEC'} |", "it does", not nvdec.note)
        if not videos.is_dir():
            table.row("The public videos", "NOT checked: set GPUCONV_TEST_MEDIA |")
        frames_row(table, first.name, software, nvdec)
        paths = [*(path for path in sorted(videos.glob("*")) if path.suffix not in _NO_VIDEO), *others]
        notes = {first.name: nvdec.note}
        for path, results in zip(paths, pool.map(decode_with_both, paths), strict=True):
            frames_row(table, path.name, *results)
            notes[path.name] = results[1].note

        damage = Table("Damage that is detected", "By software | With NVDEC | By neither, and their frames differ")
        # Damage only the clips that NVDEC has decoded.
        originals = [Path(scratch, name) for name in DAMAGED if notes.get(name) == ""]
        started = [
            pool.map(decode_with_both, [damaged_copy(path, seed) for seed in range(copies)]) for path in originals
        ]
        for path, outcomes in zip(originals, started, strict=True):
            damage_row(damage, path.name, list(outcomes))
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
