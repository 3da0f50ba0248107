"""A colour-managed viewer on an sRGB screen. It uses Pillow's LittleCMS and FFmpeg's zscale, and not gpuconv."""

import io
import re

import numpy as np
from PIL import Image, ImageCms

from tests.support.ffmpeg import description, ffmpeg

_SRGB = ImageCms.createProfile("sRGB")
_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm")


def to_srgb(image, profile):
    """Convert a Pillow image to an sRGB array, relative colorimetric, without LittleCMS's approximations."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.NOOPTIMIZE
    return np.asarray(ImageCms.profileToProfile(image, source, _SRGB, intent, "RGB", flags=flags))


def shown(path):
    """Return the first picture of a file as the viewer shows it, as integers of the shape (height, width, 3)."""
    if path.suffix == ".npy":
        array = np.load(path)
        return np.broadcast_to(array.reshape(-1, *array.shape[-3:])[0], (*array.shape[-3:-1], 3)).astype(int)
    if path.suffix in _VIDEO_SUFFIXES:
        return _video_frame(path)
    with Image.open(path) as image:
        profile = image.info.get("icc_profile")
        if image.mode == "I;16":
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        image = image.convert("L" if profile and profile[16:20] == b"GRAY" else "RGB")
        return (to_srgb(image, profile) if profile else np.asarray(image.convert("RGB"))).astype(int)


def _video_frame(path):
    """Like a browser, this shows the curves of SDR video as sRGB's curve."""
    text = description(path)
    width, height = map(int, re.search(r", (\d+)x(\d+)", text).groups())
    curve = "linear" if "/linear" in text else "iec61966-2-1"
    filters = f"setparams=color_trc={curve},zscale=p=bt709:t=iec61966-2-1:d=none:agamma=0,format=gbrpf32le"
    planes = np.frombuffer(ffmpeg("-i", path, "-frames:v", 1, "-vf", filters, "-f", "rawvideo", "-"), "<f4")
    return np.rint(255 * planes.reshape(3, height, width)[[2, 0, 1]].transpose(1, 2, 0).clip(0, 1)).astype(int)
