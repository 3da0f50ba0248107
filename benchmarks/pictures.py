"""Real pictures, for the benchmarks that count how often `verify --against` and `probe` are right.

Thresholds are tuned on DEVELOPMENT. The documented rates come from HELD_OUT. The two sets have no scene in common.
"""

import warnings

import numpy as np
from numpy.typing import NDArray

import gpuconv
from benchmarks.common import media_file

# Each entry is a file, and the indices of the frames that are taken from it.
DEVELOPMENT = {
    "video/street_1080p.264": (0, 40),
    "video/rotated_0.mov": (0,),
    "video/hevc.ts": (20,),
    "video/av1.mkv": (60,),
    "raw/photo_320x240.rgb": (0,),
    "still/exif_1.jpg": (0,),
    "still/cmyk_as_rgb.jpg": (0,),
}
HELD_OUT = {
    "video/phone_4k_rotated.mp4": (9,),
    "video/phone_hlg_rotated.mp4": (40,),
    "video/phone_pq.mp4": (14,),
    "video/variable_rate.mp4": (3,),
    "video/late_start_anamorphic.mp4": (60,),
    "video/odd_size.webm": (15,),
    "video/size_change.h264": (20,),
    "video/many_streams.mp4": (30, 280),
    "raw/photo_1280x720.p010": (0,),
    "still/photo.heic": (0,),
}


def pictures(files: dict[str, tuple[int, ...]]) -> dict[str, NDArray[np.uint8]]:
    """Return the frames at their own sizes, as RGB arrays of shape (height, width, 3). The keys are "file:index"."""
    arrays = {}
    with warnings.catch_warnings(action="ignore", category=gpuconv.ConversionWarning):
        for name, frames in files.items():
            for index in frames:
                with gpuconv.read(media_file(name), frame=index, device="cpu") as reader:
                    arrays[f"{name}:{index}"] = next(iter(reader)).data
    return arrays
