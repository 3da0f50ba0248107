"""The mathematics of colour spaces, in float64: the matrices between primaries, and the transfer functions.

Linear light is measured in units of SDR white, so 1.0 is 203 nits.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.colour import luma_weights
from gpuconv.model.colour_space import (
    COLOUR_SPACES,
    ORDINARY_PRIMARIES,
    PRIMARIES,
    SRGB,
    SRGB_TRANSFER,
    Chromaticity,
    ColourSpace,
    Primaries,
    Transfer,
)
from gpuconv.model.hdr import HLG_PEAK, SDR_WHITE

Floats: TypeAlias = NDArray[np.float64]

# The constants of PQ, from SMPTE ST 2084.
PQ_M1, PQ_M2, PQ_C1, PQ_C2, PQ_C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
PQ_PEAK = 10_000 / SDR_WHITE
# The constants of HLG, from ITU-R BT.2100. The gamma is that of a display with a peak of HLG_PEAK.
HLG_A, HLG_B, HLG_C, HLG_GAMMA = 0.17883277, 0.28466892, 0.55991073, 1.2
# The linear part of the sRGB transfer function ends at this light and at this signal, and has this slope.
SRGB_TOE, SRGB_TOE_SIGNAL, SRGB_SLOPE = 0.0031308, 0.04045, 12.92

# Bradford's matrix gives the cone responses in which one white is adapted to another.
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# Two sets of primaries are the same if the matrix between them is this close to the identity. Files round their
# numbers, and makers of profiles differ a little in their white points.
_SAME_PRIMARIES = 0.0025
_ORDINARY_GAMMAS = (2.1, 2.3)  # With sRGB's primaries, a gamma in this range counts as sRGB.


def white_xyz(white: Chromaticity) -> Floats:
    x, y = white
    return np.array([x / y, 1, (1 - x - y) / y])


def rgb_to_xyz(primaries: Primaries) -> Floats:
    """Return the matrix from linear RGB to CIE XYZ."""
    x, y = np.transpose(primaries[:3])
    columns = np.array([x, y, 1 - x - y])
    return np.asarray(columns * np.linalg.solve(columns, white_xyz(primaries.white)))


def adaptation(source_white: Floats, result_white: Floats) -> Floats:
    """Return the matrix that adapts XYZ from one white to another, as ICC profiles do."""
    gains = (_BRADFORD @ result_white) / (_BRADFORD @ source_white)
    return np.asarray(np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD))


def primaries_matrix(source: Primaries, result: Primaries) -> Floats:
    """Return the matrix between two sets of primaries, for linear RGB. White stays white."""
    to_xyz = rgb_to_xyz(source)
    if source.white != result.white:
        to_xyz = adaptation(white_xyz(source.white), white_xyz(result.white)) @ to_xyz
    # The last digits differ between machines, and must not reach a kernel.
    return np.asarray(np.linalg.solve(rgb_to_xyz(result), to_xyz).round(12))


def are_usable(primaries: Primaries) -> bool:
    """Return whether the primaries form a real triangle with the white point inside. Files may hold any numbers."""
    x, y = np.transpose(primaries[:3])
    columns = np.array([x, y, 1 - x - y])
    if not (np.abs(primaries) < 2).all() or primaries.white[1] < 0.1 or abs(np.linalg.det(columns)) < 0.01:
        return False
    return bool((np.linalg.solve(columns, white_xyz(primaries.white)) > 0.01).all())


def standard_primaries(primaries: Primaries) -> Primaries:
    """Return the standard primaries that these numbers stand for, or the numbers themselves if there are none."""
    for code, standard in (*PRIMARIES.items(), *((0, space.primaries) for space in COLOUR_SPACES.values())):
        if standard and np.abs(primaries_matrix(primaries, standard) - np.eye(3)).max() < _SAME_PRIMARIES:
            return PRIMARIES[ORDINARY_PRIMARIES[0]] if code in ORDINARY_PRIMARIES else standard
    return primaries


def space_with_gamma(primaries: Primaries, gamma: float) -> ColourSpace:
    """Return the space with these standard primaries and this gamma, under its usual name if it has one."""
    space = ColourSpace(primaries, Transfer("power", gamma))
    if space.has_srgb_primaries and _ORDINARY_GAMMAS[0] <= gamma <= _ORDINARY_GAMMAS[1]:
        return SRGB
    for standard in COLOUR_SPACES.values():
        transfer = standard.transfer or SRGB_TRANSFER
        if standard.primaries == primaries and transfer.kind == "power" and abs(transfer.gamma - gamma) < 0.002:
            return standard
    return space


def pq_to_light(signal: Floats) -> Floats:
    root = signal ** (1 / PQ_M2)
    return np.asarray(PQ_PEAK * (np.maximum(root - PQ_C1, 0) / (PQ_C2 - PQ_C3 * root)) ** (1 / PQ_M1))


def light_to_pq(light: Floats | float) -> Floats:
    root = (np.asarray(light) / PQ_PEAK) ** PQ_M1
    return np.asarray(((PQ_C1 + PQ_C2 * root) / (1 + PQ_C3 * root)) ** PQ_M2)


def to_light(transfer: Transfer, signal: Floats) -> Floats:
    """Return the linear light of an SDR signal in 0..1."""
    if transfer.kind == "power":
        return np.asarray(transfer.gain * signal**transfer.gamma)
    return np.where(signal <= SRGB_TOE_SIGNAL, signal / SRGB_SLOPE, ((signal + 0.055) / 1.055) ** 2.4)


def to_signal(transfer: Transfer, light: Floats) -> Floats:
    """Return the signal for linear light in 0..1. For HLG, `light` must be the R, G and B of one colour."""
    if transfer.kind == "power":
        return np.asarray((light / transfer.gain) ** (1 / transfer.gamma))
    if transfer.kind == "pq":
        return light_to_pq(light)
    if transfer.kind == "hlg":
        light = light * SDR_WHITE / HLG_PEAK
        scene = light * max(float(light @ luma_weights("bt2020")), 1e-20) ** (1 / HLG_GAMMA - 1)
        upper = HLG_A * np.log(np.maximum(12 * scene, 1) - HLG_B) + HLG_C
        return np.asarray(np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper))
    return np.where(light <= SRGB_TOE, light * SRGB_SLOPE, 1.055 * light ** (1 / 2.4) - 0.055)
