"""NV12 and P010, in which NVDEC delivers the frames that a software decoder gives as I420 and I010."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat

# FFmpeg's names for what a software decoder gives, and for the same frames from NVDEC.
SEMI_PLANAR = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}


def semi_planar(frame_format: FrameFormat) -> FrameFormat:
    """Describe the same 4:2:0 frame with its chroma planes interleaved."""
    format = FORMATS["nv12" if frame_format.format.depth == 8 else "p010"]
    return replace(
        frame_format, format=format, layout=format.layout(frame_format.size), planar_format=frame_format.format
    )


def read_interleaved(read_into: Callable[[memoryview], bool], buffer: memoryview, planar_name: str) -> bool:
    """Read a planar frame with even sides, and store it as NVDEC would have. Return False if it was cut short."""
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
