"""FFmpeg's scaler, through PyAV, on flat I420 frames."""

import numpy as np

from gpuconv.model.geometry import Size


class ToRgb:
    """It keeps its context, and neither frame is copied. PyAV cannot fill `out`, so it gives its own array."""

    def __init__(self, size: Size, made: Size) -> None:
        self._size, self._made, self._reformatter = size, made, None

    def __call__(self, frame: np.ndarray, out: np.ndarray) -> np.ndarray:
        import av

        self._reformatter = self._reformatter or av.video.reformatter.VideoReformatter()
        given = av.VideoFrame.from_numpy_buffer(frame.reshape(-1, self._size.width), "yuv420p")
        made = self._reformatter.reformat(given, *self._made, "rgb24", interpolation="BICUBIC", threads=1)
        plane, (width, height) = made.planes[0], self._made
        return np.ndarray((height, width, 3), np.uint8, plane, 0, (plane.line_size, 3, 1))
