"""Moves and interpolates plain numbers. Each channel is on its own, and nothing is scaled or clamped."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.reference.resampling import Resampler, Spacing
from gpuconv.backends.reference.samples import Floats
from gpuconv.backends.reference.warping import Points
from gpuconv.planning.spec import Spec


class NumberSampler:
    """Computes some rows of the output from any one channel of the source."""

    def __init__(self, spec: Spec, rows: range) -> None:
        self._spec, self._rows = spec, rows
        self._filter = spec.filter if spec.framing.resamples else "nearest"
        self._resampler = Resampler(spec.framing, self._filter, spec.antialias)
        self._points = points = Points(spec.framing, rows) if spec.framing.warp else None
        self._coverage = points.coverage(self._filter) if points else self._resampler.in_picture(rows)
        self.trust: Floats | float = (
            np.where(points.undecided(), 0.0, 1.0) if points and self._filter == "nearest" else 1.0
        )

    def values(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Return the exact values. Those that are only copied keep their type, which float64 may be unable to hold."""
        spec, coverage = self._spec, self._coverage
        if spec.copies_numbers:
            return np.where(coverage > 0, plane[self._positions], np.array(spec.fill_value, plane.dtype))
        values = np.where(coverage > 0, self._resample(plane), 0) * coverage + (1.0 - coverage) * spec.fill_value
        if spec.result.format.is_float:
            return np.asarray(values)
        limits = np.iinfo(spec.result.format.dtype)
        return np.asarray(np.clip(values, limits.min, min(limits.max, spec.result.white)))

    @cached_property
    def _positions(self) -> tuple[NDArray[np.intp], ...]:
        """The row and the column of the source sample that each output sample copies."""
        width, height = self._spec.source.size
        grids = np.broadcast_arrays(np.arange(height)[:, None], np.arange(width))
        return tuple(self._resample(grid).astype(np.intp) for grid in grids)

    def _resample(self, plane: NDArray[Any]) -> Floats:
        if self._points:
            return self._points.sample(plane, Spacing(), self._filter)
        return self._resampler.of_plane(plane, self._rows)
