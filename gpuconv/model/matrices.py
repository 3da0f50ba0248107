"""The 3x3 matrices of geometric transforms, stored as nine numbers, row by row.

A `Converter` may be given a new matrix in every call. These functions avoid NumPy, which is slow for so few numbers.
"""

import math
from typing import TypeAlias

from gpuconv.model.geometry import Orientation, Size

Matrix: TypeAlias = tuple[float, ...]

# A matrix counts as singular if its determinant is at most this fraction of its terms. That is only rounding noise.
_SINGULAR = 1e-12


def scaling(x_scale: float, y_scale: float, x_shift: float = 0.0, y_shift: float = 0.0) -> Matrix:
    """Return the matrix that scales each axis, and then shifts it."""
    return x_scale, 0.0, x_shift, 0.0, y_scale, y_shift, 0.0, 0.0, 1.0


# These convert between coordinates in which pixel centres are whole numbers, and those in which pixel edges are.
CENTRES_TO_EDGES = scaling(1.0, 1.0, 0.5, 0.5)
EDGES_TO_CENTRES = scaling(1.0, 1.0, -0.5, -0.5)


def chain(first: Matrix, *rest: Matrix) -> Matrix:
    """Return the matrix that applies all these transforms, in the order given."""
    for later in rest:
        first = tuple(
            later[r] * first[c] + later[r + 1] * first[3 + c] + later[r + 2] * first[6 + c]
            for r in (0, 3, 6)
            for c in (0, 1, 2)
        )
    return first


def inverse(matrix: Matrix) -> Matrix | None:
    """Return the inverse, or None if the matrix is singular or its inverse is too large for floats."""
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


def orienting(orientation: Orientation, size: Size) -> Matrix:
    """Return the matrix that applies an orientation to a picture of this size. Pixel edges are at whole numbers."""
    (flip_x, flip_y), (width, height) = orientation.flips, orientation.apply(size)
    mirror = scaling(-1.0 if flip_x else 1.0, -1.0 if flip_y else 1.0, float(flip_x * width), float(flip_y * height))
    return chain((0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0), mirror) if orientation.transposed else mirror


def normalised(matrix: Matrix, output: Size) -> Matrix:
    """Scale an output-to-source matrix so that its denominator is positive at the centre of the output.

    If the transform is affine, its denominator is constant, and becomes 1.
    """
    g, h, i = matrix[6:]
    at_centre = g * (output.width - 1) / 2 + h * (output.height - 1) / 2 + i
    divisor = math.copysign(1, at_centre or 1) if g or h else i
    return tuple(number / divisor for number in matrix)
