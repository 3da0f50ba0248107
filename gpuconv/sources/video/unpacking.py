"""Rewrites the frames that gpuconv's kernels cannot take as FFmpeg gives them: floats, and premultiplied alpha.

FFmpeg's own conversions would clip floats to 0..1. NumPy is imported on demand, because other frames do not need it.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpuconv.model.colour import ColourParameters, quantisations, resolve_colour
from gpuconv.model.frames import FrameFormat
from gpuconv.sources.video.frame_format import FloatLayout, float_layout
from gpuconv.sources.video.log.frames import LoggedFrame


class Unpacking(NamedTuple):
    """How one frame is brought into `frame_format`."""

    frame_format: FrameFormat
    floats: FloatLayout | None
    is_premultiplied: bool

    @property
    def stored_bytes(self) -> int:
        """The length of the frame as FFmpeg gives it."""
        frame_format = self.frame_format
        return frame_format.size.pixels * self.floats.pixel_bytes if self.floats else frame_format.layout.frame_bytes

    def read_into(self, buffer: memoryview, read_stored: Callable[[memoryview], bool]) -> bool:
        """Read the frame with `read_stored`, and put the result in `buffer`. Return False if it is incomplete."""
        stored = memoryview(bytearray(self.stored_bytes)) if self.floats else buffer
        if not read_stored(stored):
            return False
        if self.floats:
            _pack_floats(stored, self.floats, buffer, self.frame_format)
        if self.is_premultiplied:
            _straighten_alpha(buffer, self.frame_format)
        return True


def unpacking_of(frame: LoggedFrame, frame_format: FrameFormat, *, is_premultiplied: bool) -> Unpacking | None:
    """Return what a frame needs, or None if it can be used as it is."""
    floats, is_premultiplied = float_layout(frame.format), is_premultiplied and frame_format.format.has_alpha
    return Unpacking(frame_format, floats, is_premultiplied) if floats or is_premultiplied else None


def _pack_floats(stored: memoryview, layout: FloatLayout, buffer: memoryview, frame_format: FrameFormat) -> None:
    import numpy as np

    pixels, samples = frame_format.size.pixels, np.frombuffer(stored, layout.dtype)
    channels = samples.reshape(-1, pixels) if layout.is_planar else samples.reshape(pixels, -1).T
    result = np.frombuffer(buffer, np.float32).reshape(pixels, -1)
    for channel, index in enumerate(layout.order):
        result[:, channel] = channels[index]


def _straighten_alpha(buffer: memoryview, frame_format: FrameFormat) -> None:
    """Divide the colours by their alpha, in place. Floats are not clipped, and stay as they are where alpha is zero."""
    import numpy as np

    from gpuconv.backends.reference.samples import component_view, stored

    format, white, frame = frame_format.format, frame_format.white, np.frombuffer(buffer, np.uint8)
    *colours, alpha = (component_view(frame, frame_format, component) for component in format.components)
    zeros = [16.0 * 2 ** (format.depth - 8) if frame_format.tags.range == "limited" and not format.is_float else 0] * 3
    if format.model == "yuv":
        colour = resolve_colour(format, frame_format.size, frame_format.tags, ColourParameters())
        luma, chroma = quantisations(colour, format.depth)
        zeros = [luma.zero, chroma.zero, chroma.zero]
    for component, samples, zero in zip(format.components, colours, zeros, strict=False):
        coverage = alpha / np.float32(white)
        if component.subsampled:  # A chroma sample has the mean alpha of its pixels.
            (rows, columns), (across, down) = samples.shape, format.subsampling
            padding = (0, rows * down - alpha.shape[0]), (0, columns * across - alpha.shape[1])
            coverage = np.pad(coverage, padding, "edge").reshape(rows, down, columns, across).mean(axis=(1, 3))
        with np.errstate(over="ignore", invalid="ignore"):
            straight = (samples - np.float32(zero)) / np.where(coverage > 0, coverage, 1) + zero
        samples[:] = straight if format.is_float else stored(np.minimum(straight, white), format.dtype)
