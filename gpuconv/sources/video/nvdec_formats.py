"""Says which streams NVDEC decodes exactly, and converts software frames to NVDEC's layout.

NVDEC delivers NV12 and P010, where a software decoder delivers I420 and I010.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuconv.filetypes.streams import StreamInfo
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.sources.video.log.frames import LoggedFrame

# This maps FFmpeg's name for a software decoder's pixel format to its name for the same frames from NVDEC.
SEMI_PLANAR = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}
# The standards of these codecs define every decoded bit. The standards of MPEG-2, MPEG-4 and JPEG do not.
_EXACT_PROFILES = {
    "h264": ("Constrained Baseline", "Baseline", "Main", "High", "High 10"),
    "hevc": ("Main", "Main 10"),
    "vp8": ("",),
    "vp9": ("Profile 0", "Profile 2"),
    "av1": ("Main",),
}


def why_unsuitable(stream: StreamInfo, first: LoggedFrame) -> str | None:
    """Return why NVDEC might not give exactly the software decoder's pixels, or None if it should."""
    if stream.codec not in _EXACT_PROFILES:
        return f"the codec is {stream.codec}, and only H.264, HEVC, VP8, VP9 and AV1 are exact on NVDEC"
    if stream.has_alpha:
        return "the video has an alpha channel"
    if first.format not in SEMI_PLANAR:
        return f"the pixel format is {first.format}, and NVDEC is used only for 4:2:0 of 8 or 10 bits"
    if stream.profile not in _EXACT_PROFILES[stream.codec]:
        return f"NVDEC is not used for the {stream.profile or 'unknown'} profile of {stream.codec}"
    if first.scan != "P":
        return "the video is interlaced"
    if first.size.width % 2 or first.size.height % 2:  # FFmpeg rounds the chroma height down when it downloads a frame.
        return "the frames have an odd width or height"
    return None


def semi_planar(planar: FrameFormat) -> FrameFormat:
    """Return the format of the same 4:2:0 frame with its chroma planes interleaved."""
    format = FORMATS["nv12" if planar.format.depth == 8 else "p010"]
    return replace(planar, format=format, layout=format.layout(planar.size), planar_format=planar.format)


def read_interleaved(read_into: Callable[[memoryview], bool], buffer: memoryview, planar_name: str) -> bool:
    """Read a planar frame of even width and height, and store it as NVDEC would. Return False if it is incomplete."""
    format = FORMATS[SEMI_PLANAR[planar_name].removesuffix("le")]
    samples = np.frombuffer(buffer, format.dtype)
    luma, pairs = np.split(samples, [len(samples) * 2 // 3])
    chroma = np.empty((2, len(pairs) // 2), format.dtype)
    if not (read_into(luma.data.cast("B")) and read_into(chroma.data.cast("B"))):
        return False
    pairs[0::2], pairs[1::2] = chroma
    if format.shift:
        samples <<= format.shift
    return True
