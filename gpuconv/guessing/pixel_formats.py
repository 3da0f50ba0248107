"""Narrows a dump down to a few pixel formats, from the width of its samples and the way that they are interleaved."""

from itertools import product

import numpy as np

from gpuconv.guessing.dump import COMMON_PERIOD, CodeValues, Dump, Samples, distance, spread
from gpuconv.guessing.padding import NOISE_THRESHOLD, lines_before_noise
from gpuconv.model.formats import FORMATS, PixelFormat

_SAMPLED_ROWS = 192
_TOP_ROWS = 24
_BAND_ROWS, _MAX_BANDS = 10, 16
_SAMPLED_BYTES, _MIN_MOSAIC_STRIDE = 1200, 48
_MIN_MOSAIC_RATIO, _MAX_GREEN_RATIO = 2.2, 2.5
_MIN_LOW_BYTE_SHARE = 0.15
_MIN_TEN_BIT_SHARE = 0.7
_NEARLY_ALL = 0.9  # a share that leaves room for padding
_PERIOD_DIP = 0.85  # a lag is a period if the difference there is below this share of the difference at one lag less
_MAX_PACKED_COST = 0.95
_UNEVEN_RATIO = 1.3
_MIN_UNEVEN_SHARE = 0.65
_NOISY_ROW_THRESHOLD = 45
_MAX_CHROMA_DEVIATION = 10
_MIN_PACKED_SHARE = 0.8  # of the rows; in NV24, two thirds of them are interleaved


def bayer_formats(dump: Dump, strides: dict[int, float]) -> dict[int, list[PixelFormat]]:
    """Return a stride and its Bayer format, if the content is a mosaic. Its order is RGGB or GRBG.

    `strides` has the strides to try, each with a weight for its score.
    """
    scores = {(0, ""): _MIN_MOSAIC_RATIO}
    for stride in (stride for stride in strides if stride >= _MIN_MOSAIC_STRIDE):
        rows = dump.rows("uint8", 0, stride, dump.loaded // stride // _BAND_ROWS * _BAND_ROWS, stride)
        bands = rows.reshape(-1, _BAND_ROWS, stride)[spread(len(rows) // _BAND_ROWS, _MAX_BANDS)]
        rows = np.concatenate(bands[..., : min(stride // 8 * 4, _SAMPLED_BYTES)])
        readings = {"8": rows, str(sensor_depth(4 * np.quantile(rows.view("<u2"), 0.7))): rows.view("<u2")}
        readings |= {f"{bits}p": np.delete(rows, np.s_[size - 1 :: size], 1) for bits, size in ((10, 5), (12, 3))}
        for (depth, samples), (first, order) in product(readings.items(), enumerate(("grbg", "rggb"))):
            scores[stride, f"bayer_{order}{depth}"] = strides[stride] * _mosaic_score(samples[:, first:])
    stride, name = max(scores, key=lambda key: scores[key])
    return {stride: [FORMATS[name]]} if name else {}


def _mosaic_score(rows: Samples) -> float:
    """Return how many times more the neighbours in a 2x2 cell differ than its two greens, if green comes first."""
    bands = rows[:, : (rows.shape[1] - 2) // 8 * 8 + 2].astype(np.float32)
    bands = bands.reshape(len(rows) // _BAND_ROWS, _BAND_ROWS, -1)
    greens = bands[:, ::2, ::2], bands[:, 1::2, 1::2]
    if distance(*greens) >= _MAX_GREEN_RATIO * min(distance(green[:, 1:], green[:, :-1]) for green in greens):
        return 0.0  # The rows do not belong together, as happens at half of a true stride.
    detail = np.diff(bands, 2, axis=1)[..., 1:-1] + np.diff(bands, 2, axis=2)[:, 1:-1]
    (a, b), (c, d) = detail.reshape(len(bands), 4, 2, -1, 4, 2).mean(axis=(1, 4)).transpose(1, 3, 0, 2)
    sides = np.minimum(abs(a - b) + abs(c - d), abs(a - c) + abs(b - d)).mean(axis=1)
    return float(np.median(sides / (2 * abs(a - d).mean(axis=1) + 0.1)))


def sensor_depth(code: float) -> int:
    """Return the fewest bits that hold this code, among those that sensors use in a 16-bit word."""
    return next((depth for depth in (10, 12, 14) if code < 2**depth), 16)


def likely_formats(dump: Dump, stride: int) -> list[PixelFormat]:
    """Return the formats that the content allows. Of two that differ only in channel order, the commoner is listed."""
    rows = dump.rows("uint8", 0, stride, dump.loaded // stride, stride)
    if packed := _packed_name(rows):
        return [FORMATS[packed]]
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


def _packed_name(rows: Samples) -> str | None:
    """Return the format whose samples share bytes, if the rows have one. Only their left half is examined."""
    step, length = spread(len(rows) - 1, _SAMPLED_ROWS // 2).step, min(rows.shape[1] // 8 * 4, _SAMPLED_BYTES)
    above, below = (np.ascontiguousarray(part[::step, :length]) for part in (rows[:-1], rows[1:]))
    if length < 32:
        return None

    def cost(dtype: str, *widths: int) -> float:
        """Return roughly the bits that the differences between rows take, if words are split into such fields."""
        first, second = (_fields(part.view(dtype), widths) for part in (above, below))
        return float(np.log2(1 + 4 * np.abs(first - second)).sum())

    # The low bits of MIPI are like noise, or are all zero. Bytes of any other format never stand out in every five.
    steps = np.abs(above.astype(np.float32) - below).mean(axis=0)[: length // 15 * 15]
    five, three = (steps.reshape(-1, period).mean(axis=0) for period in (5, 3))
    if five[4] > 2 * five[:4].max() or five[4] < five[:4].min() / 4:
        return "gray10p"
    if three[2] > 2 * three[:2].max() + 5:
        return "gray12p"
    plain = _MAX_PACKED_COST * min(cost("u1", 8), cost("<u2", 16), cost("<u2", 6, 10))
    if cost("<u4", 10, 10, 10, 2) < plain:
        return "v210" if _period(_fields(above.view("<u4"), (10, 10, 10))) == 4 else "x2rgb10"
    return "rgb565" if cost("<u2", 5, 6, 5) < plain else None


def _fields(words: Samples, widths: tuple[int, ...]) -> CodeValues:
    """Return rows in which each word is replaced by its fields, which have these numbers of bits, lowest first."""
    starts, masks = np.array([np.cumsum([0, *widths[:-1]]), 2 ** np.array(widths) - 1], words.dtype)
    return np.asarray(words[..., None] >> starts & masks, np.float32).reshape(len(words), -1)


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
    # One byte in four is constant if it is opaque alpha, or is unused. The byte that is two places away is then not.
    for (half, place), fill in product(((low, 0), (high, 1)), (0, 255)):
        if (half[:, place::2] == fill).mean() > max(_NEARLY_ALL, (half == fill).mean() + 0.05):
            return False
    changed = high[:, 1:] != high[:, :-1]
    if _is_ten_bits(low, high) or not changed.any():
        return _is_ten_bits(low, high)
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
        return "rgb48" if period == 3 else "y210" if _four_byte_name(high) == "yuyv" else "rgba64"
    if _is_ten_bits(low, high):
        return "i010 i210 i410 gray10"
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
    """Choose among the formats that repeat every four bytes: rgba, argb, rgbx, xrgb, yuyv and uyvy."""
    channels = [rows[:, index : rows.shape[1] // 4 * 4 : 4] for index in range(4)]
    detail = [distance(channel[:, 1:], channel[:, :-1]) for channel in channels]
    constant = {index: max((channels[index] == value).mean() for value in (0, 255)) for index in (3, 0)}
    if max(constant.values()) > _NEARLY_ALL:
        index = max(constant, key=lambda index: constant[index])
        return (("argb", "rgba") if np.median(channels[index]) else ("xrgb", "rgbx"))[index > 0]
    # The two lumas of a pair are as similar as any neighbours. So are U and V in a grey picture, but they vary less.
    if lumas := [i for i in (0, 1) if distance(channels[i], channels[i + 2]) <= _UNEVEN_RATIO * detail[i]]:
        return "uyvy" if max(lumas, key=lambda index: detail[index]) else "yuyv"
    slopes = [np.diff(channel) for channel in channels]
    return "rgba" if distance(slopes[0], slopes[1]) <= distance(slopes[3], slopes[2]) else "argb"
