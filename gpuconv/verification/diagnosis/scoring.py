"""How well a recipe imitates, and whether the evidence is enough to name one of its faults."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.recipe import Recipe

_FLOOR = 0.004  # the mean cost that is as good as none
_LEAST_KNOWN = 0.15  # of a component's samples
_UNKNOWN = 15.0  # the score of a component that has fewer: as if it were far off
_SIGNIFICANT = 5.0  # standard errors


class Score(NamedTuple):
    """The logarithm of the error: lower is better. Differences are ratios, at whatever size the error has."""

    value: float
    exact: bool


def excess(imitation: Imitation, recipe: Recipe) -> Iterator[Values]:
    """The square of each error beyond rounding, in quarters of the finest step that counts."""
    for number, errors in enumerate(imitation.evidence(recipe)):
        yield np.square(np.maximum(np.abs(errors) - imitation.slack(recipe, number), 0) * (4 / imitation.scene.grain))


def score(imitation: Imitation, recipe: Recipe) -> Score:
    """Squares notice a few wild samples and lead out of gross errors; their logarithms see past such samples."""
    total, exact, counted = 0.0, True, 0
    for squares, right in zip(excess(imitation, recipe), imitation.usable, strict=True):
        known = squares[~np.isnan(squares)]
        if not right:
            continue
        counted += 1
        if len(known) < _LEAST_KNOWN * right:
            total, exact = total + _UNKNOWN, False
            continue
        plain, robust = float(known.sum()) / len(known), float(np.log1p(known).sum()) / len(known)
        total += math.log(robust + _FLOOR) + math.log(plain + _FLOOR) / 2 + (1 - len(known) / right) / 4
        exact &= plain < _FLOOR
    return Score(total / max(counted, 1), exact)


def is_evident(imitation: Imitation, allowed: Recipe, otherwise: Recipe, *, least_share: float = 0.04) -> bool:
    """Whether the error that `otherwise` leaves has the shape that `allowed` predicts, in some component.

    That a fault lessens the error is not enough: a wrong one often does. It must remove most of it, or, amid noise,
    be there at just the strength that it predicts.
    """
    errors = zip(imitation.evidence(allowed), imitation.evidence(otherwise), strict=True)
    squares = zip(excess(imitation, allowed), excess(imitation, otherwise), strict=True)
    for (after, before), (left, was) in zip(errors, squares, strict=True):
        known = ~np.isnan(after + before)
        effect, before, left, was = (one[known].astype(np.float64) for one in (before - after, before, left, was))
        gains = np.log1p(was) - np.log1p(left)
        if gains.sum() < _SIGNIFICANT or was.sum() <= left.sum():
            continue
        share = max(1 - left.sum() / was.sum(), gains.sum() / np.log1p(was).sum())
        significant = gains.sum() > _SIGNIFICANT * math.sqrt(gains @ gains)
        strength = before @ effect / max(effect @ effect, 1e-9)
        if share >= 0.9 or (
            significant and (share >= max(0.6, least_share) or (share >= least_share and 0.8 < strength < 1.25))
        ):
            return True
    return False
