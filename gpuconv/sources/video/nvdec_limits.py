"""Why NVDEC cannot decode a stream, as its description or FFmpeg's log shows. Each reason completes a note."""

import re

from gpuconv.filetypes.streams import StreamInfo
from gpuconv.sources.video.log import Described
from gpuconv.sources.video.semiplanar import SEMI_PLANAR

# The standards of these codecs define every decoded bit. Those of MPEG-2, MPEG-4 and JPEG do not.
_EXACT_PROFILES = {
    "h264": ("Constrained Baseline", "Baseline", "Main", "High", "High 10"),
    "hevc": ("Main", "Main 10"),
    "vp8": ("",),
    "vp9": ("Profile 0", "Profile 2"),
    "av1": ("Main",),
}
# What FFmpeg logs, the reason, and whether the next stream of the same kind would fail too.
_FAILURES = (
    ("Cannot load libcuda", "no NVIDIA driver was found", True),
    (
        "Cannot load libnvcuvid",
        "the driver's libnvcuvid was not found. In a container, add video to NVIDIA_DRIVER_CAPABILITIES",
        True,
    ),
    ("Cannot load cu", "the NVIDIA driver is too old for this FFmpeg", True),
    ("CUDA_ERROR_(NO|INVALID)_DEVICE", "the GPU was not found. Check nvidia-smi and CUDA_VISIBLE_DEVICES", True),
    ("lacking required capabilities", "the GPU does not support the video's codec or bit depth", True),
    (r"Video \w+ \d+ not within range|Video macroblock count", "the frame size is outside the GPU's range", True),
    ("CUDA_ERROR_OUT_OF_MEMORY", "the GPU is out of memory", False),
    (r"CUDA_ERROR_\w{1,40}", "the driver reports {}", False),
    (
        "Failed setup for format cuda|No decoder surfaces left|[Hh]ardware accelerator failed|Failed to transfer data",
        'FFmpeg reports "{}"',
        False,
    ),
)
_ANY_FAILURE = re.compile("|".join(pattern for pattern, _, _ in _FAILURES))


class NvdecError(Exception):
    """NVDEC cannot give the next frame. Callers never see this, because the software decoder takes over."""

    def __init__(self, reason: str, *, lasting: bool = False) -> None:
        super().__init__(reason)
        self.lasting = lasting  # whether it holds for every stream of the same kind


def why_unsuited(stream: StreamInfo, first: Described) -> str | None:
    """Return why NVDEC might not give this stream's exact pixels, or None if it should."""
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
    if first.size.width % 2 or first.size.height % 2:  # FFmpeg rounds the chroma's height down when it downloads
        return "the frames have an odd width or height"
    return None


def check_line(line: str) -> None:
    """Raise NvdecError if this line of the log says that the GPU or its driver failed."""
    if _ANY_FAILURE.search(line):
        for pattern, reason, lasting in _FAILURES:
            if match := re.search(pattern, line):
                raise NvdecError(reason.format(match[0]), lasting=lasting)
