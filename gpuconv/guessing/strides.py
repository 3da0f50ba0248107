"""Finds the stride of a dump. A row resembles the row below it, so the stride is a peak of the autocorrelation."""

import math

import numpy as np
from numpy.typing import NDArray

from gpuconv.guessing.dump import COMMON_PERIOD, Dump, Samples, spread

_MIN_STRIDE = 8
_MAX_STRIDE = 1 << 16
_WINDOW_BYTES = 3 * _MAX_STRIDE
_MAX_WINDOWS = 8
_PIXEL_BYTES = (1, 2, 3, 4, 5, 6, 8, 16)  # or the bytes of a block of pixels
_MIN_EDGE_SHARE = 5e-4  # a window is flat if a smaller share of its bytes differ from their neighbours
_NOISE_DEVIATION = 1.35  # the standard deviation of the peak heights that noise gives
_MIN_ROWS = 8
_MIN_ROW_PEAK_SHARE = 0.15  # the height of a peak for rows, relative to the peak for frames
_GRADIENT_EVIDENCE = -1.0
_MAX_PEAKS = 4
_SAMPLED_ROWS = 64
_RARE_SHARE = 0.1
_MIN_PEAK_SHARE = 0.1  # relative to the highest peak


def likely_strides(dump: Dump) -> dict[int, float]:
    """Return the likely strides, each with its evidence: 0 for the likeliest, and less for the others.

    The result is empty for noise and for a flat picture.
    """
    size = min(dump.loaded, _WINDOW_BYTES)
    lags = min(size // 3, _MAX_STRIDE)
    if lags <= _MIN_STRIDE:
        return {}
    starts = np.linspace(0, dump.loaded - size, min(_MAX_WINDOWS, -(-dump.loaded // size))).astype(int)
    heights = sum(_peak_heights(dump.bytes[start : start + size], lags) for start in starts) / np.sqrt(len(starts))
    heights[:_MIN_STRIDE] = 0
    min_height = _NOISE_DEVIATION * (math.sqrt(2 * math.log(lags)) + 1)  # above the highest of this many random peaks
    if heights.max() < min_height:
        return {}
    top = int(heights.argmax())
    peaks = [*np.argsort(-heights)[:_MAX_PEAKS].tolist(), *_related_lags(top, dump.length)]
    # Small frames that resemble each other give a higher peak than their rows do, so look for rows inside the top lag.
    row_peak = int(heights[: top // _MIN_ROWS + 1].argmax())
    if heights[row_peak] > max(min_height, _MIN_ROW_PEAK_SHARE * heights[top]):
        peaks += _related_lags(row_peak, dump.length)
    shares = {lag: heights[lag] / heights[top] for lag in peaks if _MIN_STRIDE <= lag < lags}
    strides = {lag: math.log(share) for lag, share in shares.items() if share > _MIN_PEAK_SHARE}
    # In a plain gradient or a very smooth picture, the signs show little, but the values themselves may.
    window = dump.bytes[: size * 2 // 3]
    smooth = np.argsort(-_prominence(window - window.mean(), lags)[_MIN_STRIDE:]) + _MIN_STRIDE
    fallbacks = [int(smooth[0]), *smooth[(2 * dump.length % smooth == 0) & (smooth > 2 * COMMON_PERIOD)][:1].tolist()]
    return dict.fromkeys(fallbacks, _GRADIENT_EVIDENCE) | strides


def _related_lags(peak: int, length: int) -> list[int]:
    """Return the strides that could cause a peak.

    A peak may come from a chroma plane or from a repeating texture, and slanting edges can move it a little.
    """
    near = range(max(1, peak - COMMON_PERIOD), peak + COMMON_PERIOD + 1)
    fractions = [round(peak / count) for count in (2, 3, 4, 5)]
    return [peak, peak - 1, 2 * peak, 2 * peak - 1, *fractions, *(lag for lag in near if length % lag == 0)]


def spans_several_rows(dump: Dump, stride: int) -> bool:
    """Return whether a fraction of the stride matches better nearly everywhere, and not just in the chroma planes."""
    rows = dump.rows("uint8", 0, stride, dump.loaded // stride - 1, 2 * stride)
    rows = rows[spread(len(rows), _SAMPLED_ROWS)].astype(np.int16)
    lags = (stride // count for count in (1, 2, 3, 4, 5) if stride % count == 0)
    whole, *fractions = (np.abs(rows[:, lag : lag + stride] - rows[:, :stride]).sum(axis=1) for lag in lags)
    return any((fraction > whole).sum() < _RARE_SHARE * (fraction < whole).sum() for fraction in fractions)


def _peak_heights(window: Samples, lags: int) -> NDArray[np.float64]:
    """Return how far the autocorrelation of the slopes between neighbouring pixels stands out at each lag.

    Only the signs of the slopes count, so that neither a few hard edges nor random padding hides a smooth picture.
    """
    values = window.astype(np.int16)
    lag = min(_PIXEL_BYTES, key=lambda lag: np.abs(values[lag:] - values[:-lag]).mean(dtype=np.float32))
    signs = np.sign(values[lag:] - values[:-lag]).astype(np.float32)
    edges = np.count_nonzero(signs)
    if edges <= max(_MIN_EDGE_SHARE * signs.size, COMMON_PERIOD):
        return np.zeros(lags)
    return _prominence(signs, lags) * (math.sqrt(signs.size) / int(edges))


def _prominence(values: Samples, lags: int) -> NDArray[np.float64]:
    """Return how far the autocorrelation at each lag rises above the autocorrelation a little to either side."""
    length = 1 << (values.size + lags - 1).bit_length()
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(values, length)) ** 2, length)
    before, after = np.roll(autocorrelation, COMMON_PERIOD), np.roll(autocorrelation, -COMMON_PERIOD)
    near_zero = slice(COMMON_PERIOD + _MIN_STRIDE)  # these lags must not be compared with the peak at lag 0
    before[near_zero] = after[near_zero]
    return np.asarray((autocorrelation - (before + after) / 2)[:lags])
