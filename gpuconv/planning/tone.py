"""Builds the steps that tone-map HDR to SDR.

A power function rounds differently on a GPU than on a CPU. So the kernels evaluate polynomials instead, and this module
fits those to the functions in the standards. To make a function easy to fit, it is first brought close to a straight
line with squares or square roots, which round in the same way on all devices.

Linear light is measured in units of SDR white, so 1.0 is 203 nits.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.colour import luma_weights
from gpuconv.model.hdr import BT709, HLG_PEAK, PRIMARIES, SDR_WHITE, ToneMap
from gpuconv.planning import steps
from gpuconv.planning.passes import Step, StepKind

Floats: TypeAlias = NDArray[np.float64]
Function: TypeAlias = Callable[[Floats], Floats]

_POLYNOMIAL_TERMS = 8  # This must equal the number of terms in `kernels/common/tone.h`.
_NODES = 64  # The number of Chebyshev nodes at which a function is fitted.
_D65 = (0.3127, 0.3290)
# The constants of PQ, from SMPTE ST 2084.
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_PQ_PEAK = 10_000 / SDR_WHITE
# The constants of HLG, from ITU-R BT.2100.
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073
# Where the linear part of the sRGB transfer function ends, and its slope.
_SRGB_TOE, _SRGB_SLOPE = 0.0031308, 12.92


@lru_cache(maxsize=16)
def tone_steps(tone: ToneMap, white: float) -> tuple[Step, ...]:
    """Return the steps that convert HDR R, G and B to sRGB. Both the input and the output are in 0..white."""
    linear_steps = _pq_steps(white) if tone.transfer == "pq" else _hlg_steps(white)
    if tone.peak > SDR_WHITE:
        linear_steps.append(_roll_off_step(tone.peak / SDR_WHITE))
    if tone.primaries != BT709:
        rows = np.linalg.solve(_rgb_to_xyz(BT709), _rgb_to_xyz(tone.primaries)).round(12)
        linear_steps.append(steps.matrix(tuple((red, green, blue, 0.0) for red, green, blue in rows.tolist())))
    # This polynomial takes the square root of linear light.
    srgb = _fit(lambda root: white * (1.055 * root ** (2 / 2.4) - 0.055), _SRGB_TOE**0.5, 1, np.ones_like)
    return (*linear_steps, Step(StepKind.SRGB, 3, (*srgb, _SRGB_TOE, _SRGB_SLOPE * white, white)))


def _fit(function: Function, low: float, high: float, weight: Function) -> tuple[float, ...]:
    """Fit a polynomial to a function on low..high, by weighted least squares. The fit is exact at `high`.

    Return the centre of the interval, followed by the coefficients of the powers of the distance from that centre.
    """
    centre, radius = (low + high) / 2, (high - low) / 2
    nodes = np.cos(np.pi * (np.arange(_NODES) + 0.5) / _NODES)
    x, at_high = centre + radius * nodes, float(function(np.array(high)))
    # Each basis function is a power minus 1, so it is zero at `high`.
    basis = np.vander(nodes, _POLYNOMIAL_TERMS, increasing=True)[:, 1:] - 1
    scale = float(np.abs(function(x)).max())
    solution = np.linalg.lstsq(basis * weight(x)[:, None], (function(x) - at_high) * weight(x) / scale, rcond=None)[0]
    solution = solution.round(7) * scale  # The last digits differ between machines, and must not reach the kernel.
    return (centre, at_high - float(solution.sum()), *(solution / radius ** np.arange(1, _POLYNOMIAL_TERMS)).tolist())


def _pq_to_light(signal: Floats) -> Floats:
    root = signal ** (1 / _M2)
    return np.asarray(_PQ_PEAK * (np.maximum(root - _C1, 0) / (_C2 - _C3 * root)) ** (1 / _M1))


def _light_to_pq(light: Floats | float) -> Floats:
    root = (np.asarray(light) / _PQ_PEAK) ** _M1
    return np.asarray(((_C1 + _C2 * root) / (1 + _C3 * root)) ** _M2)


def _pq_steps(white: float) -> list[Step]:
    """Return the step from PQ to display light. The kernel computes `polynomial(signal) ** 4 * signal ** 2`."""

    def flattened(signal: Floats) -> Floats:
        return np.asarray((_pq_to_light(signal) / signal**2) ** 0.25)

    # The weight makes the error equal in linear light, because bright channels may cancel when the primaries change.
    polynomial = _fit(flattened, 0, 1, lambda signal: _pq_to_light(signal) / flattened(signal))
    return [Step(StepKind.PQ, 3, (*polynomial, 1 / white))]


def _hlg_steps(white: float) -> list[Step]:
    """Return the steps from HLG to scene light, and from there to display light.

    Only the upper half of HLG needs a polynomial. Up to a signal of 0.5, scene light is `signal ** 2 / 3`.
    """

    def scene_light(signal: Floats) -> Floats:
        return np.asarray((np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12)

    upper_half = _fit(scene_light, 0.5, 1, lambda signal: 1 / scene_light(signal))
    # This polynomial takes the fourth root of the scene's luminance.
    gain = _fit(lambda root: HLG_PEAK / SDR_WHITE * root**0.8, 0, 1, np.square)
    to_scene_light = Step(StepKind.HLG, 3, (*upper_half, 1 / white, 0.5, 1 / 3))
    return [to_scene_light, Step(StepKind.GAMMA, 3, (*gain, *luma_weights("bt2020")))]


def _roll_off_step(peak: float) -> Step:
    """Return the step that compresses the highlights, so that `peak` becomes SDR white.

    It uses the Hermite curve of ITU-R BT.2390, on PQ values. The knee is at 2m - 1, where m is SDR white as a fraction
    of the peak. With that knee, the curve has no cubic term. The polynomial takes the fourth root of linear light.
    """
    top = _light_to_pq(peak)
    knee = 2 * _light_to_pq(1.0) - top

    def compressed(root: Floats) -> Floats:
        signal = _light_to_pq(root**4)
        return _pq_to_light(signal - np.maximum(signal - knee, 0) ** 2 / (2 * (top - knee)))

    start = min(float(_pq_to_light(knee)), 0.999)  # A narrower interval would give coefficients too large for float32.
    polynomial = _fit(compressed, start**0.25, peak**0.25, lambda root: 1 / compressed(root))
    return Step(StepKind.ROLL_OFF, 3, (*polynomial, start, peak))


def _rgb_to_xyz(primaries: int) -> Floats:
    """Return the matrix from linear RGB with these primaries and a D65 white point to CIE XYZ."""
    x, y = np.transpose([*PRIMARIES[primaries], _D65])
    columns = np.array([x / y, np.ones(4), (1 - x - y) / y])
    return np.asarray(columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3]))
