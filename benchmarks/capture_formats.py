"""Compares the packed and Bayer formats with libyuv, swscale and OpenCV, for one 1080p frame on one thread.

A ratio is the peer's time divided by gpuconv's time. A time is the thread's processor time in the fastest of many short
rounds, so that other work on the machine has little effect. The last table has the error of demosaicing on photographs.
"""

import argparse
import ctypes
import sys
import time
from collections.abc import Callable
from functools import partial

import av
import cv2
import numpy as np

import gpuconv
from benchmarks.common import FULL_HD, Table, interleaved, media_file, processor, street_clip
from gpuconv.backends.cpu import CpuBackend
from gpuconv.model.formats import FORMATS
from tests.support import libyuv

Call = Callable[[np.ndarray, np.ndarray], object]

FRAMES = 8  # The calls cycle through this many inputs and outputs, so that no frame stays in the cache.
ROUNDS = 25
MAX_MEAN_DIFFERENCE = 5  # in 8-bit steps; the peers truncate, and 5 bits have steps of 8
PHOTOGRAPHS = ("still/exif_1.jpg", "still/photo.heic", "still/rgb16.tiff", "video/street_1080p.264")

# Each row has the input, the output, and libyuv's function if it has one. swscale has all but v210.
PACKED = (
    ("bgrx", "rgb", "ARGBToRAW"),
    ("rgb", "bgrx", "RAWToARGB"),
    ("i420", "bgrx", "I420ToARGB"),
    ("bgrx", "i420", "ARGBToI420"),
    ("rgb565", "bgra", "RGB565ToARGB"),
    ("rgb565", "rgb", None),
    ("bgra", "rgb565", "ARGBToRGB565"),
    ("rgb", "rgb565", None),
    ("rgb565", "i420", "RGB565ToI420"),
    ("i420", "rgb565", "I420ToRGB565"),
    ("x2rgb10", "bgra", "AR30ToARGB"),
    ("x2rgb10", "rgb48", None),
    ("bgra", "x2rgb10", "ARGBToAR30"),
    ("i010", "x2rgb10", "I010ToAR30"),
    ("y210", "i210", None),
    ("i210", "y210", None),
    ("y210", "rgb", None),
    ("v210", "i210", None),
    ("i210", "v210", None),
    ("v210", "rgb", None),
)
FFMPEG_NAMES = {"rgb": "rgb24", "bgrx": "bgr0", "i420": "yuv420p", "i010": "yuv420p10le", "i210": "yuv422p10le"}


def converter(in_format: str, format: str, **options: object) -> gpuconv.Converter:
    """Return a converter that does what libyuv does: it has the BT.601 matrix, and repeats or averages chroma."""
    if FORMATS[in_format].is_subsampled != FORMATS[format].is_subsampled:
        options["chroma_filter"] = "nearest" if FORMATS[in_format].model == "yuv" else "area"
    for side, name in (("in", in_format), ("out", format)):
        if FORMATS[name].model == "yuv":
            options[f"{side}_matrix"] = "bt601"
    return gpuconv.Converter(in_format=in_format, in_size=FULL_HD, format=format, device="cpu", threads=1, **options)


def libyuv_call(name: str, in_format: str, format: str) -> Call:
    def planes(frame: np.ndarray, format: str) -> list[object]:
        row, start = FORMATS[format], frame.ctypes.data
        unit = 1 if row.packing else row.sample_bytes
        places = ((start + plane.offset, plane.stride // unit) for plane in row.layout(FULL_HD).planes)
        return [value for address, stride in places for value in (ctypes.c_void_p(address), stride)]

    return lambda frame, out: libyuv.library()[name](*planes(frame, in_format), *planes(out, format), *FULL_HD)


def swscale_call(in_format: str, format: str, frames: np.ndarray) -> Callable[[int], av.VideoFrame]:
    """Return a function that converts the frame with an index. PyAV has its own copies, and allocates the result."""
    in_name, name = (
        FFMPEG_NAMES.get(name, name + "le" * (FORMATS[name].sample_bytes > 1)) for name in (in_format, format)
    )
    copies, reformatter = [av.VideoFrame(*FULL_HD, in_name) for _ in frames], av.video.reformatter.VideoReformatter()
    for copy, frame in zip(copies, frames, strict=True):
        for plane, place in zip(copy.planes, FORMATS[in_format].layout(FULL_HD).planes, strict=True):
            plane.update(frame.view(np.uint8).ravel()[place.offset : place.end])
    return lambda index: reformatter.reformat(copies[index], format=name, threads=1)


def milliseconds(call: Callable[[int], object]) -> float:
    started = time.thread_time()
    for index in range(FRAMES):
        call(index)
    return 1000 * (time.thread_time() - started) / FRAMES


def time_row(
    table: Table, in_format: str, format: str, frames: np.ndarray, peers: dict[str, Call], target: float
) -> None:
    ours, work = converter(in_format, format), f"`{in_format}` to `{format}`"
    outputs, to_rgb = ours(frames), converter(format, "rgb")
    for name, peer in peers.items():
        peer(frames[0], theirs := np.zeros_like(outputs[0]))
        if np.abs(to_rgb(theirs).astype(int) - to_rgb(outputs[0])).mean() > MAX_MEAN_DIFFERENCE:
            sys.exit(f"{work}: {name} makes a different picture.")
    calls = {
        name: lambda index, call=call: call(frames[index], outputs[index])
        for name, call in ({"ours": ours} | peers).items()
    }
    if "v210" not in (in_format, format) and not FORMATS[in_format].is_input_only:
        calls["swscale"] = swscale_call(in_format, format, frames)
    rounds = interleaved(ROUNDS, {name: partial(milliseconds, call) for name, call in calls.items()})
    times = {name: min(values) for name, values in rounds.items()}
    own = times.pop("ours")
    cells = [f"{own:.2f} ms", *(f"`{name}` {took:.2f} ms ({took / own:.2f})" for name, took in times.items())]
    table.row(work, "; ".join(cells), f"{target:g}" * bool(times), all(took >= target * own for took in times.values()))


def mosaic_of(pictures: np.ndarray) -> np.ndarray:
    """Return what an RGGB sensor sees of RGB pictures."""
    mosaic = pictures[..., 1].copy()
    mosaic[..., ::2, ::2], mosaic[..., 1::2, 1::2] = pictures[..., ::2, ::2, 0], pictures[..., 1::2, 1::2, 2]
    return mosaic


def demosaicing_errors() -> Table:
    table = Table("PSNR of 8-bit RGGB after demosaicing", "gpuconv | OpenCV's bilinear")
    for name in PHOTOGRAPHS:
        with gpuconv.read(media_file(name), frame=0, format="rgb", dtype="uint8") as reader:
            picture = next(iter(reader)).data
        # Compression has blurred the colours, which flatters any method. Halving the size makes them sharp again.
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        mosaic = mosaic_of(picture)
        ours = gpuconv.Converter(in_format="bayer_rggb8", in_size=mosaic.shape[::-1])(mosaic)
        # OpenCV only repeats its outermost results, so the edges are left out.
        own, peer = (
            cv2.PSNR(result[2:-2, 2:-2], picture[2:-2, 2:-2])
            for result in (ours, cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB))
        )
        table.row(name, f"{own:.2f} dB | {peer:.2f} dB", "higher", own > peer)
    return table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="Time only the formats whose names contain this word.")
    word = parser.parse_args().word
    cv2.setNumThreads(1)
    with gpuconv.read(street_clip(), frames=f":{FRAMES}") as reader:
        pictures = np.stack([frame.data for frame in reader])
    table = Table(f"{processor()}, {CpuBackend().detail}, one thread; OpenCV {cv2.__version__}")
    for in_format, format, function in PACKED:
        if word in f"{in_format} {format}":
            peers = {function: libyuv_call(function, in_format, format)} if function else {}
            time_row(table, in_format, format, converter("rgb", in_format)(pictures), peers, 1)
    mosaic = mosaic_of(pictures)
    packed = np.zeros((*mosaic.shape[:2], FULL_HD.width // 4, 5), np.uint8)
    packed[..., :4] = mosaic.reshape(*packed.shape[:3], 4)
    bilinear = {"cvtColor": lambda frame, out: cv2.cvtColor(frame, cv2.COLOR_BayerRGGB2RGB, out)}
    for in_format, format, frames, peers in (
        ("bayer_rggb8", "rgb", mosaic, bilinear),
        ("bayer_rggb16", "rgb48", mosaic * np.uint16(257), bilinear),
        ("bayer_rggb10p", "rgb", packed, {}),
        ("gray10p", "gray10", packed, {}),
    ):
        if word in in_format:
            time_row(table, in_format, format, frames, peers, 0.5)
    return table.missed | demosaicing_errors().missed


if __name__ == "__main__":
    sys.exit(main())
