"""Samples planes at the points to which a warp maps the output pixels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.backends.reference.resampling import Spacing, cubic_pieces, in_stored
from gpuconv.backends.reference.samples import Floats
from gpuconv.planning.framing import Framing

_FARTHEST = 2.0**30
_ON_HORIZON = 2.0**-40  # A denominator below this fraction of its terms is a rounding error, and counts as zero.
# A point within the first distance of the edge between two pixels is on that edge, and belongs to the later pixel.
# A point within the second distance may belong to either.
_ON_EDGE, _NEAR_EDGE = 1e-8, 1e-5


class Points:
    """Where some rows of the output lie in the stored picture, with pixel centres at whole numbers."""

    def __init__(self, framing: Framing, rows: ArrayLike, columns: ArrayLike | None = None) -> None:
        assert framing.warp
        self._framing = framing
        x, y = np.meshgrid(np.arange(framing.size.width) if columns is None else np.asarray(columns), np.asarray(rows))
        *rotated, denominator = (a * x + b * y + c for a, b, c in np.reshape(framing.warp, (3, 3)))
        self._before_horizon = denominator > _ON_HORIZON * (abs(framing.warp[7]) * y + abs(framing.warp[8]))
        denominator = np.where(self._before_horizon, denominator, 1)
        at = dict(in_stored(framing, axis, rotated[axis] / denominator + 0.5) for axis in (0, 1))
        self._at = [np.clip(at[axis] - 0.5, -_FARTHEST, _FARTHEST) for axis in (0, 1)]

    def coverage(self, filter: str) -> Floats:
        """Return how much of each output pixel the picture covers, from 0 to 1. The fill colour takes the rest."""
        covered = self._before_horizon.astype(np.float64)
        for at, length in zip(self._at, self._framing.stored, strict=True) if self._framing.border == "fill" else ():
            if filter == "nearest":
                covered *= (_nearest(at) >= 0) & (_nearest(at) < length)
            else:
                covered *= np.clip(np.minimum(at + 1, length - at), 0, 1)
        return np.asarray(covered)

    def undecided(self) -> NDArray[np.bool_]:
        """Return which points are so close to an edge that the filter `nearest` may take either neighbour."""
        x, y = (_nearest(at) != _nearest(at + _NEAR_EDGE) for at in self._at)
        return np.asarray(x | y)

    def sample(self, plane: NDArray[Any], spacing: Spacing, filter: str) -> Floats:
        """Return the plane's value at each point."""
        across, down = (self._taps(axis, plane.shape[1 - axis], spacing, filter) for axis in (0, 1))
        return np.asarray(sum(wx * wy * plane[y, x] for y, wy in down for x, wx in across))

    def _taps(self, axis: int, length: int, spacing: Spacing, filter: str) -> list[tuple[NDArray[np.int64], Floats]]:
        u = (self._at[axis] + 0.5 - float(spacing.first(axis, filter))) / spacing.subsampling[axis]
        if filter == "nearest":
            taps = [(_nearest(u), np.ones_like(u))]
        else:
            indices = [np.floor(u) + offset for offset in ((0, 1) if filter == "bilinear" else (-1, 0, 1, 2))]
            taps = [(index, _filter_weight(filter, np.abs(index - u))) for index in indices]
        return [(_apply_border(index.astype(np.int64), length, self._framing.border), weight) for index, weight in taps]


def _nearest(at: Floats) -> Floats:
    return np.floor(at + (0.5 + _ON_EDGE))


def _filter_weight(filter: str, x: Floats) -> Floats:
    return 1 - x if filter == "bilinear" else np.where(x <= 1, *cubic_pieces(filter, x))


def _apply_border(index: NDArray[np.int64], length: int, border: str) -> NDArray[np.int64]:
    """Map indices that may lie outside a plane to indices inside it."""
    if border == "repeat":
        return index % length
    if border == "mirror":
        return np.minimum(index % (2 * length), (-1 - index) % (2 * length))
    return np.clip(index, 0, length - 1)
