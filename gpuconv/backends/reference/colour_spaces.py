"""Converts between colour spaces, and tone-maps HDR, with the formulas as the standards write them."""

from collections.abc import Sequence

import numpy as np

from gpuconv.backends.reference.samples import Floats
from gpuconv.model.colour_space import SRGB, ColourSpace, Conversion, Primaries, Transfer
from gpuconv.planning.colour_management import colour_in

_WHITE_NITS = 203
_M1, _M2 = 0.1593017578125, 78.84375
_C1, _C2, _C3 = 0.8359375, 18.8515625, 18.6875
_HLG_A = 0.17883277
_HLG_B, _HLG_C = 1 - 4 * _HLG_A, 0.5 - _HLG_A * np.log(4 * _HLG_A)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def converted(rgb: Floats, conversion: Conversion, *, clamps: bool = True) -> Floats:
    """Convert R, G and B, which lie along the first axis, and have 1 for full scale.

    Without `clamps`, linear values may lie outside 0..1. A transfer function always clips.
    """
    source, result, peak = conversion
    assert source.primaries and source.transfer and result.primaries and result.transfer
    nits = _WHITE_NITS * rgb if source.is_linear else _nits(source.transfer, np.clip(np.nan_to_num(rgb), 0, 1))
    if peak and peak > _WHITE_NITS:
        brightest = nits.max(axis=0)
        rolled = _rolled_off(np.minimum(brightest, peak), peak)
        nits = nits * np.divide(rolled, brightest, out=np.ones_like(rolled), where=brightest > 0)
    if source.primaries != result.primaries:
        nits = np.tensordot(np.linalg.inv(_to_cones(result.primaries)) @ _to_cones(source.primaries), nits, 1)
    if result.is_linear and not clamps:
        return nits / _WHITE_NITS
    return _signal(result.transfer, np.maximum(np.nan_to_num(nits), 0))


def colour_in_space(codes: Sequence[int], space: ColourSpace) -> Floats:
    """Return an 8-bit sRGB colour, with or without alpha, as RGBA from 0 to 1 in another space."""
    # Only LittleCMS can apply a profile, so the reference takes such a colour from the planner.
    rgba: Floats = np.array([*(colour_in(space, tuple(codes)) if space.profile else codes), 255][:4]) / 255
    if space != SRGB and not space.profile:
        rgba[:3] = converted(rgba[:3], Conversion(SRGB, space))
    return rgba


def _nits(transfer: Transfer, signal: Floats) -> Floats:
    if transfer.kind in ("pq", "hlg"):
        return pq_nits(signal) if transfer.kind == "pq" else hlg_nits(signal)
    if transfer.kind == "power":
        return np.asarray(_WHITE_NITS * transfer.gain * signal**transfer.gamma)
    return _WHITE_NITS * np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _signal(transfer: Transfer, nits: Floats) -> Floats:
    if transfer.kind == "pq":
        return pq_signal(np.minimum(nits, 10_000))
    if transfer.kind == "hlg":
        display = np.minimum(nits / 1000, 1)
        scene = np.minimum(display / np.maximum(_luminance(display), 1e-300) ** (1 - 1 / 1.2), 1)
        upper = _HLG_A * np.log(np.maximum(12 * scene, 1) - _HLG_B) + _HLG_C
        return np.asarray(np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper))
    linear = np.minimum(nits / _WHITE_NITS / transfer.gain, 1)
    if transfer.kind == "power":
        return np.asarray(linear ** (1 / transfer.gamma))
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _luminance(rgb: Floats) -> Floats:
    return np.asarray(0.2627 * rgb[0] + 0.6780 * rgb[1] + 0.0593 * rgb[2])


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
    scene = np.where(rgb <= 0.5, rgb**2 / 3, (np.exp((rgb - _HLG_C) / _HLG_A) + _HLG_B) / 12)
    return np.asarray(1000 * _luminance(scene) ** 0.2 * scene)


def _rolled_off(nits: Floats, peak: float) -> Floats:
    """Compress the highlights with the Hermite curve of BT.2390, so that `peak` becomes SDR white."""
    signal, target = pq_signal(nits) / pq_signal(peak), pq_signal(_WHITE_NITS) / pq_signal(peak)
    knee = max(0.0, float(2 * target - 1))
    t = (signal - knee) / (1 - knee)
    curve = (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 * t**2 - 2 * t**3) * target
    return pq_nits(np.where(signal > knee, curve, signal) * pq_signal(peak))


def _to_cones(primaries: Primaries) -> Floats:
    """Return the matrix from linear RGB to Bradford's cone responses, which are scaled so that white is 1, 1, 1."""
    x, y = np.transpose(primaries)
    cones = _BRADFORD @ np.array([x, y, 1 - x - y])
    relative = cones[:, :3] / cones[:, 3:]
    return np.asarray(relative @ np.diag(np.linalg.inv(relative) @ np.ones(3)))
