"""Sampling planes at the points of a warp."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.backends.reference.resampling import Spacing, in_stored
from gpuconv.backends.reference.samples import Floats
from gpuconv.planning.framing import Framing

_FARTHEST = 2.0**30
_ON_HORIZON = 2.0**-40  # of its terms: so small a denominator is zero, but for rounding
# A point this near a cell's edge is on it, and so in the later cell. One a little farther off may be in either.
_ON_EDGE, _NEAR_EDGE = 1e-8, 1e-5


class Points:
    """Where some rows of the output lie in the stored picture, with pixel centres at whole numbers."""

    def __init__(self, framing: Framing, rows: ArrayLike, columns: ArrayLike | None = None) -> None:
        assert framing.warp
        self._framing = framing
        x, y = np.meshgrid(np.arange(framing.size.width) if columns is None else np.asarray(columns), np.asarray(rows))
        *turned, denominator = (a * x + b * y + c for a, b, c in np.reshape(framing.warp, (3, 3)))
        self._ahead = denominator > _ON_HORIZON * (abs(framing.warp[7]) * y + abs(framing.warp[8]))
        at = dict(
            in_stored(framing, axis, turned[axis] / np.where(self._ahead, denominator, 1) + 0.5) for axis in (0, 1)
        )
        self._at = [np.clip(at[axis] - 0.5, -_FARTHEST, _FARTHEST) for axis in (0, 1)]

    def coverage(self, filter: str) -> Floats:
        covered = self._ahead.astype(np.float64)
        for at, length in zip(self._at, self._framing.stored, strict=True) if self._framing.border == "fill" else ():
            if filter == "nearest":
                covered *= (_cell(at) >= 0) & (_cell(at) < length)
            else:
                covered *= np.clip(np.minimum(at + 1, length - at), 0, 1)
        return np.asarray(covered)

    def undecided(self) -> NDArray[np.bool_]:
        """Where `nearest` may take either neighbour."""
        x, y = (_cell(at) != _cell(at + _NEAR_EDGE) for at in self._at)
        return np.asarray(x | y)

    def sample(self, plane: NDArray[Any], spacing: Spacing, filter: str) -> Floats:
        across, down = (self._taps(axis, plane.shape[1 - axis], spacing, filter) for axis in (0, 1))
        return np.asarray(sum(wx * wy * plane[y, x] for y, wy in down for x, wx in across))

    def _taps(self, axis: int, length: int, spacing: Spacing, filter: str) -> list[tuple[NDArray[np.int64], Floats]]:
        u = (self._at[axis] + 0.5 - float(spacing.first(axis, filter))) / spacing.subsampling[axis]
        if filter == "nearest":
            taps = [(_cell(u), np.ones_like(u))]
        else:
            indices = [np.floor(u) + offset for offset in ((0, 1) if filter == "bilinear" else (-1, 0, 1, 2))]
            taps = [(index, _curve(filter, np.abs(index - u))) for index in indices]
        return [(_folded(index.astype(np.int64), length, self._framing.border), weight) for index, weight in taps]


def _cell(at: Floats) -> Floats:
    return np.floor(at + (0.5 + _ON_EDGE))


def _curve(filter: str, x: Floats) -> Floats:
    if filter == "bilinear":
        return 1 - x
    a = -0.75 if filter == "bicubic-opencv" else -0.5
    return np.where(x <= 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * x**3 - 5 * a * x**2 + 8 * a * x - 4 * a)


def _folded(index: NDArray[np.int64], length: int, border: str) -> NDArray[np.int64]:
    if border == "repeat":
        return index % length
    if border == "mirror":
        return np.minimum(index % (2 * length), (-1 - index) % (2 * length))
    return np.clip(index, 0, length - 1)
