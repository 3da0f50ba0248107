"""A video's real frame rate, where the one that FFmpeg reports may be only the unit of its timestamps."""

from fractions import Fraction
from itertools import pairwise

# Enough packets to average out the jitter of a screen or browser recording.
SAMPLE_PACKETS = 300
# A higher rate is checked even if the container agrees, since a remux writes a wrong rate into the header.
_HIGHEST_TRUSTED = 61
_AGREEMENT = 1.1  # the ratio within which two rates count as the same
_PAUSE = 3  # a gap of so many usual ones is a pause, and does not lower the rate
_NO_TIME = -(2**63)
_BROADCAST_RATES = [Fraction(1000 * whole, 1001) for whole in (24, 30, 60, 120)]


def is_doubtful(reported: Fraction | None, average: float | None) -> bool:
    """Whether to measure the rate. `average` is the one that the container gives, if any."""
    return not (reported and average and reported <= min(_HIGHEST_TRUSTED, _AGREEMENT * average))


def real_rate(reported: Fraction, packets: list[tuple[int, int]], time_base: Fraction) -> Fraction:
    """Return the usual rate of these packets, each a time and a duration in ticks, unless they bear out `reported`.

    The result is never above `reported`, because a packet may hold one field, or a frame that is not shown.
    """
    if any(pts == _NO_TIME for pts, _ in packets):
        return reported
    gaps = sorted(later - earlier for earlier, later in pairwise(sorted({pts for pts, _ in packets})))
    gaps = gaps or [duration for _, duration in packets[:1] if duration > 0]
    if not gaps:
        return reported
    usual = [gap for gap in gaps if gap <= _PAUSE * gaps[3 * (len(gaps) - 1) // 4]]
    rate = len(usual) / (sum(usual) * time_base)
    if rate * _AGREEMENT >= reported:
        return reported
    nearest = min([Fraction(round(rate)), *_BROADCAST_RATES], key=lambda standard: abs(standard - rate))
    return nearest if abs(nearest - rate) < rate / 100 else rate.limit_denominator(1000) or rate
