"""3x3 matrices as nine numbers, row by row. A converter may take a new one in each call, so they avoid NumPy."""

import math
from typing import TypeAlias

from gpuconv.model.geometry import Orientation, Size

Matrix: TypeAlias = tuple[float, ...]

# A determinant this small beside its own terms is rounding noise.
_SINGULAR = 1e-12


def scaling(x_scale: float, y_scale: float, x_shift: float = 0.0, y_shift: float = 0.0) -> Matrix:
    return x_scale, 0.0, x_shift, 0.0, y_scale, y_shift, 0.0, 0.0, 1.0


CENTRES_TO_EDGES = scaling(1.0, 1.0, 0.5, 0.5)
EDGES_TO_CENTRES = scaling(1.0, 1.0, -0.5, -0.5)


def chain(first: Matrix, *rest: Matrix) -> Matrix:
    """What does them all, in this order."""
    for then in rest:
        first = tuple(
            then[r] * first[c] + then[r + 1] * first[3 + c] + then[r + 2] * first[6 + c]
            for r in (0, 3, 6)
            for c in (0, 1, 2)
        )
    return first


def inverse(matrix: Matrix) -> Matrix | None:
    """None if it is singular, or its inverse is too large for floats."""
    a, b, c, d, e, f, g, h, i = matrix
    terms = (a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h)
    determinant = sum(terms)
    if not abs(determinant) > _SINGULAR * sum(map(abs, terms)):
        return None
    cofactors = (
        *(e * i - f * h, c * h - b * i, b * f - c * e),
        *(f * g - d * i, a * i - c * g, c * d - a * f),
        *(d * h - e * g, b * g - a * h, a * e - b * d),
    )
    result = tuple(cofactor / determinant for cofactor in cofactors)
    return result if all(map(math.isfinite, result)) else None


def turning(orientation: Orientation, size: Size) -> Matrix:
    """From a picture of this size to the oriented one, with pixel edges at whole numbers."""
    (across, down), (width, height) = orientation.flips, orientation.apply(size)
    mirror = scaling(-1.0 if across else 1.0, -1.0 if down else 1.0, float(across * width), float(down * height))
    return chain((0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0), mirror) if orientation.transposed else mirror


def facing(matrix: Matrix, output: Size) -> Matrix:
    """An output-to-source matrix whose denominator is positive at the output's centre, and 1 if it is constant."""
    g, h, i = matrix[6:]
    at_centre = g * (output.width - 1) / 2 + h * (output.height - 1) / 2 + i
    divisor = math.copysign(1, at_centre or 1) if g or h else i
    return tuple(number / divisor for number in matrix)
