"""Measures how well the fault model matches the converter, and whether there is enough evidence to name a fault.

Both use the *excess* of each sample: the square of the part of its error that rounding does not explain.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings

_NEGLIGIBLE_EXCESS = 0.004  # A mean excess below this counts as none.
_MIN_KNOWN_SHARE = 0.03  # At least this share of a component's samples must be known.
_UNKNOWN_SCORE = 15.0  # A component with fewer known samples gets this score, as if it were far off.
_SIGNIFICANT = 5.0  # An improvement of so many standard errors is not chance.


class Score(NamedTuple):
    """How far the model is from the converter's output."""

    # A logarithm of the error, so lower is better. The same difference means the same ratio, at any size of error.
    value: float
    exact: bool  # Whether only rounding errors remain.


def score(model: FaultModel, settings: FaultSettings) -> Score:
    """Score the model with these settings, as the mean over the components that have any evidence."""
    total, exact = 0.0, True
    for index, (errors, trusted) in enumerate(zip(model.evidence(settings), model.trusted_counts, strict=True)):
        if not trusted:
            continue
        excess = _excess(model, settings, index, errors)
        known = ~np.isnan(excess)
        count = int(np.count_nonzero(known))
        if count < _MIN_KNOWN_SHARE * trusted:
            total, exact = total + _UNKNOWN_SCORE, False
            continue
        total += _log_error(excess[known])
        exact &= bool(excess[known].mean() < _NEGLIGIBLE_EXCESS)
        if count < trusted:  # The model reads past the frame's end. It gets no credit for the errors that this hides.
            plain = _excess(model, NO_FAULTS, index, model.evidence_without_faults[index])
            total += (1 - count / trusted) / 4 + max(0, _log_error(plain[~np.isnan(plain)]) - _log_error(plain[known]))
    return Score(total / max(sum(map(bool, model.trusted_counts)), 1), exact)


def _excess(model: FaultModel, settings: FaultSettings, index: int, errors: Values) -> Values:
    """Square each error beyond rounding. The unit of error is a quarter of the smallest difference that counts."""
    beyond_rounding = np.maximum(np.abs(errors) - model.rounding_error(settings, index), 0)
    return np.square(beyond_rounding * (4 / model.frame.finest_error))


def _log_error(excess: Values) -> float:
    """Combine two measures of the excess into one logarithm.

    The plain mean notices a few outliers, and guides the search while the error is gross. The mean of the logarithms
    shows whether the other samples match in spite of such outliers.
    """
    plain, robust = float(excess.sum()) / len(excess), float(np.log1p(excess).sum()) / len(excess)
    return math.log(robust + _NEGLIGIBLE_EXCESS) + math.log(plain + _NEGLIGIBLE_EXCESS) / 2


def is_evident(model: FaultModel, suspect: FaultSettings, baseline: FaultSettings, min_share: float = 0.2) -> bool:
    """Return whether, in some component, `suspect` removes at least this share of the excess that `baseline` leaves.

    It must also lower the error of all components together.
    """
    pairs = list(zip(model.evidence(suspect), model.evidence(baseline), strict=True))
    helps = sum(np.nansum(np.square(before) - np.square(after)) for after, before in pairs) > 0
    for index, (after, before) in enumerate(pairs if helps else ()):
        known = ~np.isnan(after + before)
        excess_after, excess_before = _excess(model, suspect, index, after), _excess(model, baseline, index, before)
        share, significant = _share_removed(excess_after[known], excess_before[known])
        if share >= 0.9 or (significant and share >= min_share):
            return True
    return False


def _share_removed(after: Values, before: Values) -> tuple[float, bool]:
    """Return the share of the excess that has gone, and whether that is more than chance would give."""
    gains = np.log1p(before, dtype=np.float64) - np.log1p(after)
    if gains.sum() < _SIGNIFICANT or before.sum() <= after.sum():
        return 0.0, False
    share = max(1 - after.sum() / before.sum(), gains.sum() / np.log1p(before).sum())
    return float(share), bool(gains.sum() > _SIGNIFICANT * math.sqrt(gains @ gains))
