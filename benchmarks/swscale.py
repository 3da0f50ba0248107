"""Calls FFmpeg's scaler through PyAV, on flat I420 frames."""

import numpy as np

from gpuconv.model.geometry import Size


class ToRgb:
    """Resizes I420 frames to RGB. It reuses swscale's context, and copies neither the input nor the result.

    PyAV cannot fill `out`, so a call returns a view of PyAV's own frame.
    """

    def __init__(self, size: Size, out_size: Size) -> None:
        self._size, self._out_size, self._reformatter = size, out_size, None

    def __call__(self, frame: np.ndarray, out: np.ndarray) -> np.ndarray:
        import av

        self._reformatter = self._reformatter or av.video.reformatter.VideoReformatter()
        source = av.VideoFrame.from_numpy_buffer(frame.reshape(-1, self._size.width), "yuv420p")
        result = self._reformatter.reformat(source, *self._out_size, "rgb24", interpolation="BICUBIC", threads=1)
        plane, (width, height) = result.planes[0], self._out_size
        return np.ndarray((height, width, 3), np.uint8, plane, 0, (plane.line_size, 3, 1))
