"""How many bytes lie between a sample and the one below it: the lags at which the file resembles itself."""

import math

import numpy as np
from numpy.typing import NDArray

from gpuconv.guessing.dump import COMMON_PERIOD, Dump, Samples, gap, spread

_LEAST_STRIDE = 8
_MOST_STRIDE = 1 << 16
_WINDOW_BYTES = 3 * _MOST_STRIDE
_WINDOWS = 8
_PIXEL_BYTES = (1, 2, 3, 4, 6, 8)
_LEAST_EDGES = 5e-4  # the share of a window's bytes that differ from their neighbours, below which it is flat
_NOISE_SPREAD = 1.35  # the standard deviation of the heights that noise gives
_LEAST_ROWS = 8
_FRAME_SHARE = 0.15
_BY_LEVELS = -1.0
_PEAKS = 4
_ROWS = 64
_RARELY = 0.1
_LEAST_SHARE = 0.1  # of the highest peak


def likely_strides(dump: Dump) -> dict[int, float]:
    """Each with its evidence, which is 0 for the likeliest and less for the others. Noise and flatness have none."""
    size = min(dump.held, _WINDOW_BYTES)
    lags = min(size // 3, _MOST_STRIDE)
    if lags <= _LEAST_STRIDE:
        return {}
    starts = np.linspace(0, dump.held - size, min(_WINDOWS, -(-dump.held // size))).astype(int)
    heights = sum(_peaks(dump.bytes[start : start + size], lags) for start in starts) / np.sqrt(len(starts))
    heights[:_LEAST_STRIDE] = 0
    least = _NOISE_SPREAD * (math.sqrt(2 * math.log(lags)) + 1)  # above the highest of so many random ones
    if heights.max() < least:
        return {}
    top = int(heights.argmax())
    peaks = [*np.argsort(-heights)[:_PEAKS].tolist(), *_relatives(top, dump.length)]
    # Small frames that are alike outdo their own rows.
    within = int(heights[: top // _LEAST_ROWS + 1].argmax())
    if heights[within] > max(least, _FRAME_SHARE * heights[top]):
        peaks += _relatives(within, dump.length)
    shares = {lag: heights[lag] / heights[top] for lag in peaks if lag < lags}
    found = {lag: math.log(share) for lag, share in shares.items() if share > _LEAST_SHARE}
    return {_by_levels(dump.bytes[: size * 2 // 3], lags): _BY_LEVELS} | found


def dividing_strides(dump: Dump) -> dict[int, float]:
    """For a picture too smooth to have a clear peak: the lags that the length allows, where the levels match best."""
    lags = np.arange(2 * COMMON_PERIOD, min(dump.held // _LEAST_ROWS, _MOST_STRIDE))
    places = np.linspace(0, dump.held // 2, _WINDOW_BYTES // 8).astype(np.intp)
    here = dump.bytes[places].astype(np.float32)

    def dip(lag: int) -> float:
        on, *aside = (gap(here, dump.bytes[places + lag + by * COMMON_PERIOD].astype(np.float32)) for by in (0, -1, 1))
        return math.log((sum(aside) / 2 + 0.05) / (on + 0.05))

    dips = {lag: dip(lag) for lag in lags[2 * dump.length % lags == 0].tolist()}
    best = sorted(dips, key=lambda lag: -dips[lag])[:_PEAKS]
    return {lag: dips[lag] - dips[best[0]] for lag in best if dips[lag] > _LEAST_SHARE}


def _relatives(peak: int, length: int) -> list[int]:
    """A peak may be that of a chroma plane or of a repeating texture, or be pulled aside by slanting edges."""
    near = range(max(1, peak - COMMON_PERIOD), peak + COMMON_PERIOD + 1)
    parts = [round(peak / count) for count in (2, 3, 4)]
    return [peak, peak - 1, 2 * peak, 2 * peak - 1, *parts, *(lag for lag in near if length % lag == 0)]


def _by_levels(window: Samples, lags: int) -> int:
    """In a plain gradient every slope has one sign, and only the levels themselves show where rows end."""
    return _LEAST_STRIDE + int(_prominence(window - window.mean(), lags)[_LEAST_STRIDE:].argmax())


def spans_rows(dump: Dump, stride: int) -> bool:
    """Whether a part of the stride is the better one nearly everywhere. In chroma planes alone, it may be."""
    rows = dump.rows("uint8", 0, stride, dump.held // stride - 1, 2 * stride)
    rows = rows[spread(len(rows), _ROWS)].astype(np.int16)

    def gaps(lag: int) -> Samples:
        found: Samples = np.abs(rows[:, lag : lag + stride] - rows[:, :stride]).sum(axis=1)
        return found

    whole = gaps(stride)
    parts = (gaps(stride // count) for count in (2, 3, 4, 5) if stride % count == 0)
    return any((part > whole).sum() < _RARELY * (part < whole).sum() for part in parts)


def _peaks(window: Samples, lags: int) -> NDArray[np.float64]:
    """How far the autocorrelation of the slopes stands out at each lag.

    Only their signs count, so that neither a few hard edges nor random padding drowns a smooth picture.
    """
    wide = window.astype(np.int16)
    slopes = min((wide[step:] - wide[:-step] for step in _PIXEL_BYTES), key=lambda found: np.abs(found).mean())
    signs = np.sign(slopes).astype(np.float64)
    edges = np.count_nonzero(signs)
    if edges <= max(_LEAST_EDGES * signs.size, COMMON_PERIOD):
        return np.zeros(lags)
    return _prominence(signs, lags) * (math.sqrt(signs.size) / int(edges))


def _prominence(values: Samples, lags: int) -> NDArray[np.float64]:
    """Of the autocorrelation at each lag, over that a little to either side."""
    length = 1 << (values.size + lags).bit_length()
    shares_plan_with = np.fft.irfft(np.abs(np.fft.rfft(values, length)) ** 2, length)
    before, after = np.roll(shares_plan_with, COMMON_PERIOD), np.roll(shares_plan_with, -COMMON_PERIOD)
    near = slice(COMMON_PERIOD + _LEAST_STRIDE)  # of the peak at no lag, which is no fair measure
    before[near] = after[near]
    found: NDArray[np.float64] = (shares_plan_with - (before + after) / 2)[:lags]
    return found
