"""Builds the steps that convert between colour spaces: linearise, compress the highlights, 3x3 matrix, and encode.

A library's power function rounds differently on a GPU than on a CPU. So the kernels evaluate polynomials instead, and
this module fits those to the functions in the standards. To make a function easy to fit, it is first brought close to a
straight line with squares or square roots, which round in the same way on all devices. The rarer conversions use the
kernels' own power function, which is slower but more exact.

Linear light is measured in units of SDR white, so 1.0 is 203 nits.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gpuconv.model.colour import luma_weights
from gpuconv.model.colour_space import LINEAR_TRANSFER, SRGB_TRANSFER, Conversion, Transfer
from gpuconv.model.hdr import HLG_PEAK, SDR_WHITE
from gpuconv.planning import colorimetry, steps
from gpuconv.planning.colorimetry import (
    HLG_A,
    HLG_B,
    HLG_C,
    PQ_C1,
    PQ_C2,
    PQ_C3,
    PQ_M1,
    PQ_M2,
    PQ_PEAK,
    SRGB_SLOPE,
    SRGB_TOE,
    SRGB_TOE_SIGNAL,
    Floats,
    light_to_pq,
    pq_to_light,
)
from gpuconv.planning.passes import Step, StepKind

Function: TypeAlias = Callable[[Floats], Floats]

_POLYNOMIAL_TERMS = 8  # This must equal the number of terms in `kernels/common/colour.h`.
_NODES = 64  # The number of Chebyshev nodes at which a function is fitted.
_FITTED_GAMMAS = (1.4, 3.0)  # A polynomial follows a power function with such an exponent closely enough.


@lru_cache(maxsize=16)
def conversion_steps(conversion: Conversion, white: float) -> tuple[Step, ...]:
    """Return the steps that convert R, G and B. Both the input and the output are in 0..white.

    Only a linear result can leave that range.
    """
    source, result = conversion.source, conversion.result
    assert source.primaries and source.transfer and result.primaries and result.transfer
    # Where there is no transfer function to change the units, the matrix does it.
    gain = (white if result.is_linear else 1) / (white if source.is_linear else 1)
    linear_steps = _linearise(source.transfer, white, exactly=result.transfer != SRGB_TRANSFER)
    if conversion.peak and conversion.peak > SDR_WHITE:
        linear_steps.append(_roll_off_step(conversion.peak / SDR_WHITE))
    if source.primaries != result.primaries:
        rows = gain * colorimetry.primaries_matrix(source.primaries, result.primaries)
        linear_steps.append(steps.matrix(tuple((red, green, blue, 0.0) for red, green, blue in rows.tolist())))
    else:
        linear_steps += steps.scale([gain] * 3)
    return (*linear_steps, *_encode(result.transfer, white))


def _linearise(transfer: Transfer, white: float, *, exactly: bool) -> list[Step]:
    """Return the steps from a signal to light. Steep curves magnify small errors, so light for those must be exact."""
    if transfer == LINEAR_TRANSFER:
        return []
    if transfer.kind == "pq" and exactly:
        constants = float(np.log(2)) / PQ_M2, 1 - PQ_C1, PQ_C3, 1 / PQ_M1
        return [Step(StepKind.FROM_PQ, 3, (1 / white, PQ_PEAK, *constants))]
    if transfer.kind in ("pq", "hlg"):
        return _pq_steps(white) if transfer.kind == "pq" else _hlg_steps(white)
    toe, slope = (SRGB_TOE_SIGNAL, 1 / SRGB_SLOPE) if transfer == SRGB_TRANSFER else (0.0, 0.0)
    if transfer == SRGB_TRANSFER and exactly:
        return [Step(StepKind.POWER, 3, (1 / white, toe, slope, 1 / 1.055, 0.055 / 1.055, 1.0, 2.4))]
    if transfer != SRGB_TRANSFER and (exactly or not _FITTED_GAMMAS[0] <= transfer.gamma <= _FITTED_GAMMAS[1]):
        return [Step(StepKind.POWER, 3, (1 / white, toe, slope, 1.0, 0.0, transfer.gain, transfer.gamma))]
    # The kernel computes `polynomial(sqrt(signal)) * signal`.
    polynomial = _fit(lambda root: colorimetry.to_light(transfer, root**2) / root**2, toe**0.5, 1, np.square)
    return [Step(StepKind.LINEARISE, 3, (*polynomial, 1 / white, toe, slope))]


def _encode(transfer: Transfer, white: float) -> list[Step]:
    """Return the steps that clip linear light, and convert it to a signal."""
    if transfer == LINEAR_TRANSFER:
        return []
    if transfer.kind == "pq":
        return [Step(StepKind.TO_PQ, 3, (1 / PQ_PEAK, white, PQ_M1, PQ_M2, PQ_C1, PQ_C2, PQ_C3))]
    if transfer.kind == "hlg":
        constants = 1 / colorimetry.HLG_GAMMA - 1, HLG_A * float(np.log(2)), HLG_B, HLG_C, 1 / 12
        return [Step(StepKind.TO_HLG, 3, (SDR_WHITE / HLG_PEAK, white, *luma_weights("bt2020"), *constants))]
    if transfer.kind == "power":
        return [Step(StepKind.POWER, 3, (1 / transfer.gain, 0.0, 0.0, 1.0, 0.0, white, 1 / transfer.gamma))]
    # This polynomial takes the square root of linear light.
    srgb = _fit(lambda root: white * (1.055 * root ** (2 / 2.4) - 0.055), SRGB_TOE**0.5, 1, np.ones_like)
    return [Step(StepKind.SRGB, 3, (*srgb, SRGB_TOE, SRGB_SLOPE * white, white))]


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


def _pq_steps(white: float) -> list[Step]:
    """Return the step from PQ to display light. The kernel computes `polynomial(signal) ** 4 * signal ** 2`."""

    def flattened(signal: Floats) -> Floats:
        return np.asarray((pq_to_light(signal) / signal**2) ** 0.25)

    # The weight makes the error equal in linear light, because bright channels may cancel when the primaries change.
    polynomial = _fit(flattened, 0, 1, lambda signal: pq_to_light(signal) / flattened(signal))
    return [Step(StepKind.PQ, 3, (*polynomial, 1 / white))]


def _hlg_steps(white: float) -> list[Step]:
    """Return the steps from HLG to scene light, and from there to display light.

    Only the upper half of HLG needs a polynomial. Up to a signal of 0.5, scene light is `signal ** 2 / 3`.
    """

    def scene_light(signal: Floats) -> Floats:
        return np.asarray((np.exp((signal - HLG_C) / HLG_A) + HLG_B) / 12)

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
    top = light_to_pq(peak)
    knee = 2 * light_to_pq(1.0) - top

    def compressed(root: Floats) -> Floats:
        signal = light_to_pq(root**4)
        return pq_to_light(signal - np.maximum(signal - knee, 0) ** 2 / (2 * (top - knee)))

    start = min(float(pq_to_light(knee)), 0.999)  # A narrower interval would give coefficients too large for float32.
    polynomial = _fit(compressed, start**0.25, peak**0.25, lambda root: 1 / compressed(root))
    return Step(StepKind.ROLL_OFF, 3, (*polynomial, start, peak))
