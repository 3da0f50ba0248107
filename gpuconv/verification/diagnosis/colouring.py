"""The imitation's second stage, as 4x4 matrices on (first, second, third, 1) in steps, with chroma less 128."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.colour import Colour, ColourProperty, quantisations, yuv_to_rgb
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.spec import Spec
from gpuconv.verification.diagnosis.memory import Values, codes_per_step
from gpuconv.verification.diagnosis.recipe import Colouring

Affine: TypeAlias = NDArray[np.float64]

NEUTRAL = 128
# PAL's U and V, whose numbers are much copied: BT.601's colour differences, scaled to these peaks instead of 0.5.
ANALOGUE = "analogue"
_ANALOGUE_PEAKS = (0.436, 0.615)

_SAME = np.eye(4)
_SWAPS = {"yuv": _SAME[[0, 2, 1, 3]], "rgb": _SAME[[2, 1, 0, 3]]}


def halves(spec: Spec, colouring: Colouring) -> tuple[Affine, Affine]:
    """From the input to RGB in 0..255, and from there to the output, whose chroma has its 128."""
    given, made = spec.source.format.model, spec.result.format.model
    where, times = colouring.again or ("", 0)

    def again(place: str, model: str) -> Affine:
        if where != place:
            return _SAME
        return np.linalg.matrix_power(_expansion(("limited", "limited"), 8, 1, model), times)

    in_matrix = colouring.in_matrix or spec.colour.values.matrix
    decoding = _decoding(spec.source, spec.colour, in_matrix, colouring.in_ranges) @ again("in", given)
    if colouring.in_swapped:
        decoding = decoding @ _SWAPS[given]
    if colouring.rgb_swapped:
        decoding = _SWAPS["rgb"] @ decoding

    out_matrix = colouring.out_matrix or spec.result_colour.values.matrix
    if made == "gray":  # of YUV it is the luma
        out_matrix = out_matrix or (None if spec.tone else in_matrix)
        encoding = np.linalg.inv(_to_rgb(out_matrix or "bt601"))
    else:
        encoding = np.linalg.inv(_decoding(spec.result, spec.result_colour, out_matrix, colouring.out_ranges))
    encoding = again("out", made) @ encoding @ again("rgb", "rgb")
    if colouring.out_swapped:
        encoding = _SWAPS[made] @ encoding
    encoding[1:3, 3] += NEUTRAL * (made == "yuv")
    return decoding, encoding


def folded(spec: Spec, colouring: Colouring) -> Affine:
    """A row for each of the output's colour components."""
    if colouring.rows:
        return np.array(colouring.rows)
    decoding, encoding = halves(spec, colouring)
    return (encoding @ decoding)[: 1 if spec.result.format.model == "gray" else 3]


def cuts(rows: Affine | Values, colouring: Colouring) -> Affine:
    """How many times each row's value is cut off, which loses half a code on average."""
    if colouring.truncates == "terms":
        return np.asarray(np.sum(np.abs(rows[:, :3]) > 0.02, axis=1), np.float64)
    return np.full(len(rows), float(bool(colouring.truncates)))


def _decoding(frame_format: FrameFormat, colour: Colour, matrix: str | None, ranges: tuple[str, str] | None) -> Affine:
    format = frame_format.format
    if format.model == "rgb":
        return _SAME
    ranges = ranges or (colour.values.range or "full",) * 2
    unit = 1 if format.is_float else codes_per_step(frame_format)
    return _to_rgb(matrix or "bt601") @ _expansion(ranges, format.depth, unit, "yuv")


@lru_cache
def _to_rgb(matrix: str) -> Affine:
    colour = Colour(ColourProperty("bt601" if matrix == ANALOGUE else matrix, "flag"), ColourProperty("full", "flag"))
    affine = _SAME.copy()
    affine[:3, :3] = np.array(yuv_to_rgb(colour, 8, 255))[:, :3]
    if matrix == ANALOGUE:
        affine[:, 1:3] *= 0.5 / np.array(_ANALOGUE_PEAKS)
    return affine


@lru_cache
def _expansion(ranges: tuple[str, str], depth: int, unit: float, model: str) -> Affine:
    """From these ranges to the whole of 0..255. RGB has that of luma in each channel."""
    luma, chroma = (
        quantisations(Colour(range=ColourProperty(name, "flag")), depth)[n] for n, name in enumerate(ranges)
    )
    affine = _SAME.copy()
    for n in range(3):
        zero, span = (0, chroma.span) if n and model == "yuv" else luma
        affine[n, n], affine[n, 3] = 255 * unit / span, -255 * zero / span
    return affine
