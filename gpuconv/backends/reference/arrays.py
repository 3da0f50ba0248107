"""The exact, unrounded results of the public array functions. Arrays have the shape (height, width, channels)."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.backends.reference.composing import weighted_blend
from gpuconv.backends.reference.resampling import Resampler
from gpuconv.backends.reference.samples import Floats
from gpuconv.model.geometry import Box, Size
from gpuconv.planning.framing import Framing


@np.errstate(all="ignore")
def resize(array: NDArray[Any], size: Size, filter: str, antialias: bool) -> Floats:
    framing = replace(Framing.whole(Size(array.shape[1], array.shape[0])), placed=Box(*size), size=size)
    resampler = Resampler(framing, filter, antialias)
    return np.dstack([resampler.of_plane(plane, range(size.height)) for plane in array.transpose(2, 0, 1)])


@np.errstate(all="ignore")
def add_weighted(a: ArrayLike, b: ArrayLike, alpha: float) -> Floats:
    return (1 - alpha) * np.asarray(a, np.float64) + alpha * np.asarray(b, np.float64)


@np.errstate(all="ignore")
def blend_linear(a: ArrayLike, b: ArrayLike, weights_a: ArrayLike, weights_b: ArrayLike) -> Floats:
    return weighted_blend(*(np.asarray(array, np.float64) for array in (a, b, weights_a, weights_b)))[0]
