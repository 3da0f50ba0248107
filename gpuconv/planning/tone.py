"""The steps of a tone map.

A power function rounds differently on a GPU, so kernels evaluate polynomials, which are fitted here to the standards'
curves. Each curve is first brought near a straight line by squares or square roots, which round alike everywhere.
Light is in units of SDR's white.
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
Curve: TypeAlias = Callable[[Floats], Floats]

CURVE_TERMS = 8  # as in kernels/common/tone.h
_NODES = 64
_D65 = (0.3127, 0.3290)
# SMPTE ST 2084.
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_PQ_PEAK = 10_000 / SDR_WHITE
# BT.2100.
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073
_SRGB_TOE, _SRGB_SLOPE = 0.0031308, 12.92


@lru_cache(maxsize=16)
def tone_steps(tone: ToneMap, white: float) -> tuple[Step, ...]:
    """From HDR's R, G and B to sRGB's, both in 0..white."""
    found = _pq(white) if tone.transfer == "pq" else _hlg(white)
    if tone.peak > SDR_WHITE:
        found.append(_roll_off(tone.peak / SDR_WHITE))
    if tone.primaries != BT709:
        rows = np.linalg.solve(_to_xyz(BT709), _to_xyz(tone.primaries)).round(12)
        found.append(steps.matrix(tuple((red, green, blue, 0.0) for red, green, blue in rows.tolist())))
    curve = _fit(lambda root: white * (1.055 * root ** (2 / 2.4) - 0.055), _SRGB_TOE**0.5, 1, np.ones_like)
    return (*found, Step(StepKind.SRGB, 3, (*curve, _SRGB_TOE, _SRGB_SLOPE * white, white)))


def _fit(curve: Curve, low: float, high: float, weight: Curve) -> tuple[float, ...]:
    """A centre, and the coefficients of the powers of the distance from it. The curve's top end is met exactly."""
    centre, reach = (low + high) / 2, (high - low) / 2
    nodes = np.cos(np.pi * (np.arange(_NODES) + 0.5) / _NODES)
    at, top = centre + reach * nodes, float(curve(np.array(high)))
    # Each power less 1 is zero at the top.
    powers = np.vander(nodes, CURVE_TERMS, increasing=True)[:, 1:] - 1
    scale = float(np.abs(curve(at)).max())
    found = np.linalg.lstsq(powers * weight(at)[:, None], (curve(at) - top) * weight(at) / scale, rcond=None)[0]
    found = found.round(7) * scale  # so that another machine's last digits do not reach the kernel
    return (centre, top - float(found.sum()), *(found / reach ** np.arange(1, CURVE_TERMS)).tolist())


def _light_of_pq(signal: Floats) -> Floats:
    root = signal ** (1 / _M2)
    return np.asarray(_PQ_PEAK * (np.maximum(root - _C1, 0) / (_C2 - _C3 * root)) ** (1 / _M1))


def _pq_of_light(light: Floats | float) -> Floats:
    root = (np.asarray(light) / _PQ_PEAK) ** _M1
    return np.asarray(((_C1 + _C2 * root) / (1 + _C3 * root)) ** _M2)


def _pq(white: float) -> list[Step]:
    def curve(signal: Floats) -> Floats:
        return np.asarray((_light_of_pq(signal) / signal**2) ** 0.25)

    # The weight evens out the error in light, since bright channels may cancel in the change of primaries.
    fitted = _fit(curve, 0, 1, lambda signal: _light_of_pq(signal) / curve(signal))
    return [Step(StepKind.PQ, 3, (*fitted, 1 / white))]


def _hlg(white: float) -> list[Step]:
    def scene(signal: Floats) -> Floats:
        return np.asarray((np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12)

    gain = _fit(lambda root: HLG_PEAK / SDR_WHITE * root**0.8, 0, 1, np.square)  # of the fourth root of luminance
    return [
        Step(StepKind.HLG, 3, (*_fit(scene, 0.5, 1, lambda signal: 1 / scene(signal)), 1 / white, 0.5, 1 / 3)),
        Step(StepKind.GAMMA, 3, (*gain, *luma_weights("bt2020"))),
    ]


def _roll_off(peak: float) -> Step:
    """With the knee at 2m - 1, the cubic term of BT.2390's Hermite curve vanishes."""
    top = _pq_of_light(peak)
    knee = 2 * _pq_of_light(1.0) - top

    def rolled(root: Floats) -> Floats:
        signal = _pq_of_light(root**4)
        return _light_of_pq(signal - np.maximum(signal - knee, 0) ** 2 / (2 * (top - knee)))

    start = min(float(_light_of_pq(knee)), 0.999)  # a narrower span would give coefficients past float32's range
    return Step(
        StepKind.ROLL_OFF, 3, (*_fit(rolled, start**0.25, peak**0.25, lambda root: 1 / rolled(root)), start, peak)
    )


def _to_xyz(primaries: int) -> Floats:
    x, y = np.transpose([*PRIMARIES[primaries], _D65])
    columns = np.array([x / y, np.ones(4), (1 - x - y) / y])
    return np.asarray(columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3]))
