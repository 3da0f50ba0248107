"""Narrows a dump down to a few pixel formats, from the width of its samples and the way that they are interleaved."""

import numpy as np

from gpuconv.guessing.dump import COMMON_PERIOD, CodeValues, Dump, Samples, distance, spread
from gpuconv.guessing.padding import NOISE_THRESHOLD, lines_before_noise
from gpuconv.model.formats import FORMATS, PixelFormat

_SAMPLED_ROWS = 192
_TOP_ROWS = 24
_MIN_LOW_BYTE_SHARE = 0.15
_MIN_TEN_BIT_SHARE = 0.7
_NEARLY_ALL = 0.9  # a share that leaves room for padding
_PERIOD_DIP = 0.85  # a lag is a period if the difference there is below this share of the difference at one lag less
_UNEVEN_RATIO = 1.3
_MIN_UNEVEN_SHARE = 0.65
_NOISY_ROW_THRESHOLD = 45
_MAX_CHROMA_DEVIATION = 10
_MIN_PACKED_SHARE = 0.8  # of the rows; in NV24, two thirds of them are interleaved


def likely_formats(dump: Dump, stride: int) -> list[PixelFormat]:
    """Return the formats that the content allows. Of two that differ only in channel order, the commoner is listed."""
    rows = dump.rows("uint8", 0, stride, dump.loaded // stride, stride)
    rows = rows[spread(len(rows), _SAMPLED_ROWS), : _bytes_before_noise(rows[:_TOP_ROWS])]
    if rows.shape[1] > 2 * COMMON_PERIOD:  # leave out the rows that are flat or noise
        varies = (rows[:, COMMON_PERIOD:] != rows[:, :-COMMON_PERIOD]).any(axis=1)
        odd = rows[:, 1::2].astype(np.float32)
        roughness = np.min([np.abs(odd[:, lag:] - odd[:, :-lag]).mean(axis=1) for lag in (1, 2, 3, 4)], axis=0)
        useful = varies & (roughness < _NOISY_ROW_THRESHOLD)
        rows = rows[useful] if useful.any() else rows
    values = _without_constant_padding(rows).astype(np.float32)
    names = _16_bit_names(values) if stride % 2 == 0 and _has_16_bit_samples(values) else _8_bit_names(values)
    if (values[:, 1:] == values[:, :-1]).mean() > _NEARLY_ALL:  # a test pattern's flat areas hide the sample width
        names = f"{_8_bit_names(values)} {names}"
    return [FORMATS[name] for name in dict.fromkeys(names.split())]


def _bytes_before_noise(rows: Samples) -> int:
    """Return the bytes of a row that come before any random padding.

    The low bytes of 16-bit samples look random too, so only the odd bytes are examined.
    """
    return max(2 * lines_before_noise(rows[:, 1::2].T.astype(np.float32)), min(rows.shape[1], 8))


def _without_constant_padding(rows: Samples) -> Samples:
    varied = np.flatnonzero((rows != rows[0, -1]).mean(axis=0) > 1 - _NEARLY_ALL)
    return rows[:, : max(8, varied[-1] + 1)] if varied.size else rows


def _low_and_high_bytes(rows: CodeValues) -> tuple[CodeValues, CodeValues]:
    return rows[:, 0:-1:2], rows[:, 1::2]


def _is_ten_bits(low: CodeValues, high: CodeValues) -> bool:
    """Return whether the samples use only their low 10 bits.

    Only the left half of each row is examined, because that half is never padding, even in a chroma plane.
    """
    low, high = (half[:, : half.shape[1] // 2] for half in (low, high))
    small = high < 4
    return bool(small.mean() > _MIN_TEN_BIT_SHARE and (low[small] >= 4).mean() > _MIN_LOW_BYTE_SHARE)


def _has_16_bit_samples(rows: CodeValues) -> bool:
    """Return whether the even bytes behave as the low bytes of 16-bit samples.

    A low byte is zero, or is a copy of the high byte, or jumps about wherever the high byte changes.
    """
    low, high = _low_and_high_bytes(rows)
    if _is_ten_bits(low, high):
        return True
    changed = high[:, 1:] != high[:, :-1]
    opaque = max((low[:, 0::2] == 255).mean(), (high[:, 1::2] == 255).mean()) > _NEARLY_ALL > (rows == 255).mean() + 0.4
    if opaque or not changed.any():
        return False
    next_low, next_high = low[:, 1:][changed], high[:, 1:][changed]
    neutral = (next_low == 128).mean() > _NEARLY_ALL**2  # as the chroma of grey UYVY is
    if ((next_low % 64 == 0).mean() > _NEARLY_ALL and not neutral) or (next_low == next_high).mean() > _NEARLY_ALL:
        return True
    low_jump, high_jump = (min(_jump(half, high, lag) for lag in (1, 2, 3, 4)) for half in (low, high))
    # The high bytes of grey form one smooth picture, but the odd bytes of YUYV alternate between U and V.
    smooth = distance(high[:, 1:], high[:, :-1]) < _PERIOD_DIP * distance(high[:, 2:], high[:, :-2])
    grey = smooth and high.std() > _MAX_CHROMA_DEVIATION
    return low_jump > 2 * high_jump and (low_jump > NOISE_THRESHOLD or grey)


def _jump(half: CodeValues, high: CodeValues, lag: int) -> float:
    """Return the mean difference in `half` at this lag, where the high bytes differ."""
    changed = high[:, lag:] != high[:, :-lag]
    return distance(half[:, lag:][changed], half[:, :-lag][changed])


def _16_bit_names(rows: CodeValues) -> str:
    low, high = _low_and_high_bytes(rows)
    if (period := _period(high + low / np.float32(256))) > 1:
        return "rgb48" if period == 3 else "rgba64"
    if _is_ten_bits(low, high):
        return "i010 i210 i410 gray16"
    return "p010 gray16" if (low % 64 == 0).mean() > _NEARLY_ALL**2 else "p016 gray16"


def _8_bit_names(rows: CodeValues) -> str:
    if (period := _period(rows)) == 4:
        return _four_byte_name(rows)
    return "rgb" if period == 3 else "i420 nv12 i422 nv16 i444 nv24 gray"


def _period(rows: CodeValues) -> int:
    """Return the number of samples after which the channels repeat: 1, 3 or 4.

    In RGB that is nearly grey no lag stands out, but every third difference is larger, because it is between pixels.
    """
    if rows.shape[1] < 8:
        return 1
    differences = {lag: np.abs(rows[:, lag:] - rows[:, :-lag]) for lag in (1, 2, 3, 4)}
    if (differences[4].mean(axis=1) < _PERIOD_DIP * differences[3].mean(axis=1)).mean() > _MIN_PACKED_SHARE:
        return 4
    phases = differences[1].mean(axis=0)[: differences[1].shape[1] // 3 * 3].reshape(-1, 3)
    uneven = (phases[:, 2] > phases[:, :2].max(axis=1)).sum() > _MIN_UNEVEN_SHARE * phases.any(axis=1).sum()
    uneven &= phases[:, 2].sum() > _UNEVEN_RATIO * phases[:, :2].mean(axis=1).sum()
    return 3 if uneven or differences[3].mean() < differences[2].mean() else 1


def _four_byte_name(rows: CodeValues) -> str:
    """Choose among the formats that repeat every four bytes: rgba, argb, yuyv and uyvy."""
    channels = [rows[:, index : rows.shape[1] // 4 * 4 : 4] for index in range(4)]
    detail = [distance(channel[:, 1:], channel[:, :-1]) for channel in channels]
    constant = {index: max((channels[index] == value).mean() for value in (0, 255)) for index in (3, 0)}
    if max(constant.values()) > _NEARLY_ALL:
        return "rgba" if constant[3] >= constant[0] else "argb"
    # The two lumas of a pair are as similar as any neighbours. So are U and V in a grey picture, but they vary less.
    if lumas := [i for i in (0, 1) if distance(channels[i], channels[i + 2]) <= _UNEVEN_RATIO * detail[i]]:
        return "uyvy" if max(lumas, key=lambda index: detail[index]) else "yuyv"
    slopes = [np.diff(channel) for channel in channels]
    return "rgba" if distance(slopes[0], slopes[1]) <= distance(slopes[3], slopes[2]) else "argb"
