"""How well a recipe imitates, and whether the evidence is enough to name one of its faults."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.recipe import CORRECT, Recipe, Storing

_FLOOR = 0.004  # the mean cost that is as good as none
_LEAST_KNOWN = 0.06  # of a component's samples
_UNKNOWN = 15.0  # the score of a component that has fewer: as if it were far off
_SIGNIFICANT = 5.0  # standard errors


class Score(NamedTuple):
    """The logarithm of the error: lower is better. Differences are ratios, at whatever size the error has."""

    value: float
    exact: bool


def _excess(imitation: Imitation, recipe: Recipe, number: int, errors: Values) -> Values:
    """The square of each error beyond rounding, in quarters of the finest step that counts."""
    return np.square(np.maximum(np.abs(errors) - imitation.slack(recipe, number), 0) * (4 / imitation.scene.grain))


def score(imitation: Imitation, recipe: Recipe) -> Score:
    total, exact, counted = 0.0, True, 0
    for number, (errors, usable) in enumerate(zip(imitation.evidence(recipe), imitation.usable, strict=True)):
        if not usable:
            continue
        squares = _excess(imitation, recipe, number, errors)
        known = ~np.isnan(squares)
        counted, count = counted + 1, int(np.count_nonzero(known))
        if count < _LEAST_KNOWN * usable:
            total, exact = total + _UNKNOWN, False
            continue
        total += _level(squares[known])
        exact &= bool(squares[known].mean() < _FLOOR)
        if count < usable:  # it reads past the frame's end, and gets no credit for the errors that this hides
            plain = _excess(imitation, CORRECT, number, imitation.plain_evidence[number])
            total += (1 - count / usable) / 4 + max(0, _level(plain[~np.isnan(plain)]) - _level(plain[known]))
        if number < 3 and (recipe.storing.out_format or recipe.storing.out_padding):
            total += _flattening(imitation, recipe.storing, number)
    return Score(total / max(counted, 1), exact)


def _flattening(imitation: Imitation, storing: Storing, number: int) -> float:
    """Nor is there credit for reading the output where it is flat, and so easy to imitate."""
    as_stored = replace(storing, out_format=None, out_padding=None)
    own, usual = (float(np.nanstd(imitation.found(one, number))) + 1 for one in (storing, as_stored))
    return 3 * max(0.0, math.log(usual / own / 2))


def _level(squares: Values) -> float:
    """Squares notice a few wild samples and lead out of gross errors; their logarithms see past such samples."""
    plain, robust = float(squares.sum()) / len(squares), float(np.log1p(squares).sum()) / len(squares)
    return math.log(robust + _FLOOR) + math.log(plain + _FLOOR) / 2


def is_evident(imitation: Imitation, allowed: Recipe, otherwise: Recipe, *, least_share: float = 0.04) -> bool:
    """Whether the error that `otherwise` leaves has the shape that `allowed` predicts, in some component.

    That a fault lessens the error is not enough: a wrong one often does. It must remove most of it, or, amid noise,
    be there at just the strength that it predicts.
    """
    errors = zip(imitation.evidence(allowed), imitation.evidence(otherwise), strict=True)
    for number, (after, before) in enumerate(errors):
        left, was = _excess(imitation, allowed, number, after), _excess(imitation, otherwise, number, before)
        known = ~np.isnan(after + before)
        share, significant = _removed(left[known], was[known])
        if share >= 0.9 or (significant and share >= max(0.6, least_share)):
            return True
        if not known.any():
            continue
        # Noise that was clamped has a bias, so near black and white it would pass for a fault.
        reach, values = 3 * float(after[known].std()) + 0.5, imitation.found(allowed.storing, number) - after
        known &= (values > reach) & (values < imitation.scene.top - reach)
        share, significant = _removed(left[known], was[known])
        effect = (before - after)[known].astype(np.float64)
        if significant and share >= least_share and 0.8 < before[known] @ effect / (effect @ effect + 1e-9) < 1.25:
            return True
    return False


def _removed(left: Values, was: Values) -> tuple[float, bool]:
    """The share of the excess that has gone, and whether that is more than chance."""
    gains = np.log1p(was, dtype=np.float64) - np.log1p(left)
    if gains.sum() < _SIGNIFICANT or was.sum() <= left.sum():
        return 0.0, False
    share = max(1 - left.sum() / was.sum(), gains.sum() / np.log1p(was).sum())
    return float(share), bool(gains.sum() > _SIGNIFICANT * math.sqrt(gains @ gains))
