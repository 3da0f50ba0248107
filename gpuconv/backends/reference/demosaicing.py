"""Demosaics a Bayer frame with the filters of Malvar, He and Cutler, as figure 2 of their paper draws them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.frames import FrameFormat

# The weights are in eighths.
_OWN_COLOUR = np.pad([[8.0]], 2)
_GREEN = np.array([[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]])
_FROM_ROW = np.array([[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1], [0, -1, 0, -1, 0], [0, 0, 0.5, 0, 0]])
_FROM_CORNERS = np.array(
    [[0, 0, -1.5, 0, 0], [0, 2, 0, 2, 0], [-1.5, 0, 6, 0, -1.5], [0, 2, 0, 2, 0], [0, 0, -1.5, 0, 0]]
)


def demosaiced(codes: NDArray[Any], frame_format: FrameFormat, colour: str) -> NDArray[np.float64]:
    """Return the plane of one colour, in unrounded codes, for the sensor's `codes`."""
    mosaic, white, black = frame_format.format.mosaic, frame_format.white, frame_format.black_level
    sites = {(row, column): mosaic[2 * row + column] for row in (0, 1) for column in (0, 1)}
    gains = {"R": frame_format.gains[0], "G": 1, "B": frame_format.gains[1]}
    levels = (codes.astype(np.float64) - black) * white / (white - black)
    for (row, column), site in sites.items():
        levels[row::2, column::2] *= gains[site]
    padded, plane = np.pad(np.clip(levels, 0, white), 2, mode="reflect"), np.zeros(codes.shape)
    for (row, column), site in sites.items():
        if site == colour:
            weights = _OWN_COLOUR
        elif colour == "G":
            weights = _GREEN
        elif site == "G":
            weights = _FROM_ROW if sites[row, 1 - column] == colour else _FROM_ROW.T
        else:
            weights = _FROM_CORNERS
        sums = plane[row::2, column::2]
        for y, x in zip(*np.nonzero(weights), strict=True):
            sums += weights[y, x] / 8 * padded[row + y :: 2, column + x :: 2][: sums.shape[0], : sums.shape[1]]
    return np.clip(plane, 0, white)
