"""Measures how well the fault model matches the converter, and whether there is enough evidence to name a fault.

Both use the *excess* of each sample: the square of the part of its error that rounding does not explain.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.settings import NO_FAULTS, FaultSettings, StorageFaults

_NEGLIGIBLE_EXCESS = 0.004  # A mean excess below this counts as none.
_MIN_KNOWN_SHARE = 0.06  # At least this share of a component's samples must be known.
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
        if index < 3 and (settings.storage.out_format or settings.storage.out_padding):
            total += _flatness_penalty(model, settings.storage, index)
    return Score(total / max(sum(map(bool, model.trusted_counts)), 1), exact)


def _excess(model: FaultModel, settings: FaultSettings, index: int, errors: Values) -> Values:
    """Square each error beyond rounding. The unit of error is a quarter of the smallest difference that counts."""
    beyond_rounding = np.maximum(np.abs(errors) - model.rounding_error(settings, index), 0)
    return np.square(beyond_rounding * (4 / model.frame.finest_error))


def _flatness_penalty(model: FaultModel, storage: StorageFaults, index: int) -> float:
    """Return a penalty for a layout that reads only flat parts of the output, because those are easy to match."""
    right_layout = replace(storage, out_format=None, out_padding=None)
    spread, usual_spread = (float(np.nanstd(model.actual(index, faults))) + 1 for faults in (storage, right_layout))
    return 3 * max(0.0, math.log(usual_spread / spread / 2))


def _log_error(excess: Values) -> float:
    """Combine two measures of the excess into one logarithm.

    The plain mean notices a few outliers, and guides the search while the error is gross. The mean of the logarithms
    shows whether the other samples match in spite of such outliers.
    """
    plain, robust = float(excess.sum()) / len(excess), float(np.log1p(excess).sum()) / len(excess)
    return math.log(robust + _NEGLIGIBLE_EXCESS) + math.log(plain + _NEGLIGIBLE_EXCESS) / 2


def is_evident(model: FaultModel, suspect: FaultSettings, baseline: FaultSettings, min_share: float = 0.04) -> bool:
    """Return whether, in some component, the error that `baseline` leaves has the shape that `suspect` predicts.

    It is not enough that a fault reduces the error, because a wrong fault often does. It must remove most of the
    excess. In a noisy picture it may remove as little as `min_share`, if it shows at the strength that it predicts.
    """
    for index, (after, before) in enumerate(zip(model.evidence(suspect), model.evidence(baseline), strict=True)):
        excess_after, excess_before = _excess(model, suspect, index, after), _excess(model, baseline, index, before)
        known = ~np.isnan(after + before)
        share, significant = _share_removed(excess_after[known], excess_before[known])
        if share >= 0.9 or (significant and share >= max(0.6, min_share)):
            return True
        if not known.any():
            continue
        # Clamping gives noise a bias that would look like a fault, so leave out the samples near black and white.
        noise_reach, values = 3 * float(after[known].std()) + 0.5, model.actual(index, suspect.storage) - after
        known &= (values > noise_reach) & (values < model.frame.peak - noise_reach)
        share, significant = _share_removed(excess_after[known], excess_before[known])
        effect = (before - after)[known].astype(np.float64)
        if significant and share >= min_share and 0.8 < before[known] @ effect / (effect @ effect + 1e-9) < 1.25:
            return True
    return False


def _share_removed(after: Values, before: Values) -> tuple[float, bool]:
    """Return the share of the excess that has gone, and whether that is more than chance would give."""
    gains = np.log1p(before, dtype=np.float64) - np.log1p(after)
    if gains.sum() < _SIGNIFICANT or before.sum() <= after.sum():
        return 0.0, False
    share = max(1 - after.sum() / before.sum(), gains.sum() / np.log1p(before).sum())
    return float(share), bool(gains.sum() > _SIGNIFICANT * math.sqrt(gains @ gains))
