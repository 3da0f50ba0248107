"""The fault model's second stage: the colour conversion, as 4x4 affine matrices.

A matrix multiplies a column of three components and a 1, in 8-bit steps. Chroma goes in with 128 subtracted.
"""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.colour import Colour, ColourProperty, quantisations, yuv_to_rgb
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.memory import Values, codes_per_step
from gpuconv.verification.diagnosis.settings import NO_FAULTS, ColourFaults

Affine: TypeAlias = NDArray[np.float64]

NEUTRAL_CHROMA = 128
# People often copy the coefficients of analogue YUV (PAL), which is the matrix "analogue" here. Its U and V are
# BT.601's colour differences, scaled to these peaks instead of 0.5.
_ANALOGUE_PEAKS = (0.436, 0.615)

# The order of a matrix's rows or columns after U is swapped with V, or R with B.
SWAPPED_ORDER = {"yuv": [0, 2, 1, 3], "rgb": [2, 1, 0, 3]}
_IDENTITY = np.eye(4)


def decoding_and_encoding(spec: Spec, faults: ColourFaults = NO_FAULTS.colour) -> tuple[Affine, Affine]:
    """Return the matrix from the input to RGB in 0..255, and the matrix from there to the output.

    The output's chroma includes its offset of 128.
    """
    in_model, out_model = spec.source.format.model, spec.result.format.model

    def extra_range(place: str, model: str) -> Affine:
        if not faults.extra_range_change or faults.extra_range_change[0] != place:
            return _IDENTITY
        return np.linalg.matrix_power(_expansion(("limited", "limited"), 8, 1, model), faults.extra_range_change[1])

    def offsets(place: str) -> Affine:
        affine = _IDENTITY.copy()
        affine[:3, 3] = faults.offsets[1] if faults.offsets and faults.offsets[0] == place else 0
        return affine

    in_matrix = faults.in_matrix or spec.colour.values.matrix
    decoding = _decoding(spec.source, spec.colour, in_matrix, faults.in_ranges) @ extra_range("in", in_model)
    decoding = decoding @ offsets("in")
    if faults.in_swapped:
        decoding = decoding[:, SWAPPED_ORDER[in_model]]
    if faults.rgb_swapped:
        decoding = decoding[SWAPPED_ORDER["rgb"]]

    out_matrix = faults.out_matrix or spec.result_colour.values.matrix
    if out_model == "gray":  # Grey from YUV is the input's luma, so it uses the input's matrix.
        encoding = np.linalg.inv(_to_rgb(out_matrix or (None if spec.conversion else in_matrix)))
    else:
        encoding = np.linalg.inv(_decoding(spec.result, spec.result_colour, out_matrix, faults.out_ranges))
    encoding = offsets("out") @ extra_range("out", out_model) @ encoding @ extra_range("rgb", "rgb")
    if faults.out_swapped:
        encoding = encoding[SWAPPED_ORDER[out_model]]
    if out_model == "yuv":
        encoding[1:3, 3] += NEUTRAL_CHROMA
    return decoding, encoding


def combined_matrix(spec: Spec, faults: ColourFaults) -> Affine:
    """Return the matrix from the input to the output, with one row for each output component other than alpha."""
    if faults.fitted_matrix:
        return np.array(faults.fitted_matrix)
    decoding, encoding = decoding_and_encoding(spec, faults)
    return (encoding @ decoding)[: 1 if spec.result.format.model == "gray" else 3]


def truncation_counts(matrix: Affine | Values, faults: ColourFaults) -> Affine:
    """Return how many times the value of each row is truncated. Each time loses half a code on average."""
    if faults.truncates == "terms":
        return np.asarray(np.sum(np.abs(matrix[:, :3]) > 0.02, axis=1), np.float64)
    return np.array({None: (0, 0, 0), "sums": (1, 1, 1), "chroma": (0, 1, 1)}[faults.truncates][: len(matrix)], float)


def _decoding(frame_format: FrameFormat, colour: Colour, matrix: str | None, ranges: tuple[str, str] | None) -> Affine:
    """Return the matrix from a frame's components to RGB. Without `ranges`, luma and chroma have that of `colour`."""
    format = frame_format.format
    if format.model == "rgb":
        return _IDENTITY
    ranges = ranges or (colour.values.range or "full",) * 2
    unit = 1 if format.is_float else codes_per_step(frame_format)
    return _to_rgb(matrix) @ _expansion(ranges, format.depth, unit, "yuv")


@lru_cache
def _to_rgb(matrix: str | None) -> Affine:
    """Return the matrix from full-range YUV to RGB. The default is BT.601."""
    name = matrix if matrix and matrix != "analogue" else "bt601"
    colour, affine = Colour(ColourProperty(name, "flag"), ColourProperty("full", "flag")), _IDENTITY.copy()
    affine[:3, :3] = np.array(yuv_to_rgb(colour, 8, 255))[:, :3]
    if matrix == "analogue":
        affine[:, 1:3] *= 0.5 / np.array(_ANALOGUE_PEAKS)
    return affine


@lru_cache
def _expansion(ranges: tuple[str, str], depth: int, unit: float, model: str) -> Affine:
    """Return the matrix that expands these ranges of luma and chroma to 0..255. R, G and B use the range of luma."""
    luma, chroma = (quantisations(Colour(range=ColourProperty(ranges[i], "flag")), depth)[i] for i in (0, 1))
    affine = _IDENTITY.copy()
    for index in range(3):
        zero, span = (0, chroma.span) if index and model == "yuv" else luma
        affine[index, index], affine[index, 3] = 255 * unit / span, -255 * zero / span
    return affine
