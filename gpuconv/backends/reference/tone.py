"""Tone-maps PQ or HLG to sRGB, with the formulas as the standards write them."""

import numpy as np

from gpuconv.backends.reference.samples import Floats
from gpuconv.model.hdr import ToneMap

_WHITE_NITS = 203
_M1, _M2 = 0.1593017578125, 78.84375
_C1, _C2, _C3 = 0.8359375, 18.8515625, 18.6875
# For each H.273 code of primaries, these are the x and then the y coordinates of red, green and blue.
_CHROMATICITIES = {
    1: ((0.64, 0.3, 0.15), (0.33, 0.6, 0.06)),
    5: ((0.64, 0.29, 0.15), (0.33, 0.6, 0.06)),
    9: ((0.708, 0.17, 0.131), (0.292, 0.797, 0.046)),
    **dict.fromkeys((6, 7), ((0.63, 0.31, 0.155), (0.34, 0.595, 0.07))),
    **dict.fromkeys((11, 12), ((0.68, 0.265, 0.15), (0.32, 0.69, 0.06))),
}


def tone_mapped(rgb: Floats, tone: ToneMap) -> Floats:
    """Return sRGB for an HDR signal. R, G and B lie along the first axis, and are from 0 to 1."""
    nits = pq_nits(rgb) if tone.transfer == "pq" else hlg_nits(rgb)
    if tone.peak > _WHITE_NITS:
        brightest = nits.max(axis=0)
        rolled = _rolled_off(np.minimum(brightest, tone.peak), tone.peak)
        nits = nits * np.divide(rolled, brightest, out=np.ones_like(rolled), where=brightest > 0)
    to_bt709 = np.linalg.inv(_to_xyz(1)) @ _to_xyz(tone.primaries)
    linear = np.clip(np.tensordot(to_bt709, nits / _WHITE_NITS, 1), 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def pq_nits(signal: Floats) -> Floats:
    """Return the luminance of a PQ signal. This is the EOTF of SMPTE ST 2084."""
    power = signal ** (1 / _M2)
    return np.asarray(10_000 * (np.maximum(power - _C1, 0) / (_C2 - _C3 * power)) ** (1 / _M1))


def pq_signal(nits: Floats | float) -> Floats:
    """Return the PQ signal of a luminance."""
    power = (np.asarray(nits) / 10_000) ** _M1
    return np.asarray(((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2)


def hlg_nits(rgb: Floats) -> Floats:
    """Return the light of an HLG signal on a display of 1,000 nits, as BT.2100 defines it."""
    a = 0.17883277
    b, c = 1 - 4 * a, 0.5 - a * np.log(4 * a)
    scene = np.where(rgb <= 0.5, rgb**2 / 3, (np.exp((rgb - c) / a) + b) / 12)
    luminance = 0.2627 * scene[0] + 0.6780 * scene[1] + 0.0593 * scene[2]
    return np.asarray(1000 * luminance**0.2 * scene)


def _rolled_off(nits: Floats, peak: float) -> Floats:
    """Compress the highlights with the Hermite curve of BT.2390, so that `peak` becomes SDR white."""
    signal, target = pq_signal(nits) / pq_signal(peak), pq_signal(_WHITE_NITS) / pq_signal(peak)
    knee = max(0.0, float(2 * target - 1))
    t = (signal - knee) / (1 - knee)
    curve = (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 * t**2 - 2 * t**3) * target
    return pq_nits(np.where(signal > knee, curve, signal) * pq_signal(peak))


def _to_xyz(primaries: int) -> Floats:
    """Return the matrix from linear RGB to CIE XYZ, with D65 as white."""
    x, y = np.array(_CHROMATICITIES[primaries])
    xyz, d65 = np.array([x, y, 1 - x - y]), np.array([0.3127, 0.3290, 0.3583]) / 0.3290
    return np.asarray(xyz @ np.diag(np.linalg.inv(xyz) @ d65))
