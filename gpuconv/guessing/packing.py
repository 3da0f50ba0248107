"""How wide samples are and how they are interleaved, which leaves a few formats to choose from."""

import numpy as np

from gpuconv.guessing.dump import COMMON_PERIOD, Dump, Levels, Samples, gap, spread
from gpuconv.guessing.margins import NOISE, before_noise
from gpuconv.model.formats import FORMATS, PixelFormat

_ROWS = 192
_TOP_ROWS = 24
_LOW_SHARE = 0.15
_TEN_BIT_SHARE = 0.7
_MOST = 0.9  # a share that leaves room for padding
_DIP = 0.85  # of the difference at one lag less, below which a lag is a period
_UNEVEN = 1.3
_UNEVEN_SHARE = 0.65
_NOISY_ROW = 45
_CHROMA_SPREAD = 10
_PACKED_SHARE = 0.8  # of the rows; in NV24, two thirds are interleaved


def likely_formats(dump: Dump, stride: int) -> list[PixelFormat]:
    """Of two that differ only in the order of their channels, it gives the commoner."""
    rows = dump.rows("uint8", 0, stride, dump.held // stride, stride)
    rows = rows[spread(len(rows), _ROWS), : _clean_bytes(rows[:_TOP_ROWS])]
    wide = rows.astype(np.float32)
    if wide.shape[1] > 2 * COMMON_PERIOD:
        changes = np.abs(wide[:, COMMON_PERIOD:] - wide[:, :-COMMON_PERIOD])
        odd = wide[:, 1::2]
        steps = np.min([np.abs(odd[:, lag:] - odd[:, :-lag]).mean(axis=1) for lag in (1, 2, 3, 4)], axis=0)
        telling = changes.any(axis=1) & (steps < _NOISY_ROW)
        rows = rows[telling] if telling.any() else rows
    rows = _without_filler(rows)
    names = _deep_names(rows) if stride % 2 == 0 and _is_deep(rows) else _byte_names(rows.astype(np.float32))
    if (rows[:, 1:] == rows[:, :-1]).mean() > _MOST:  # a test pattern, whose flat areas hide the width of a sample
        names = f"{_byte_names(rows.astype(np.float32))} {names}"
    return [FORMATS[name] for name in dict.fromkeys(names.split())]


def _clean_bytes(rows: Samples) -> int:
    """Before any random padding. The low bytes of deep samples are random too, so only the odd ones are asked."""
    return max(2 * before_noise(rows[:, 1::2].T.astype(np.float32)), min(rows.shape[1], 8))


def _without_filler(rows: Samples) -> Samples:
    varied = np.flatnonzero((rows != rows[0, -1]).mean(axis=0) > 1 - _MOST)
    return rows[:, : max(8, varied[-1] + 1)] if varied.size else rows


def _halves(rows: Samples) -> tuple[Levels, Levels]:
    pairs = rows[:, : rows.shape[1] // 2 * 2].astype(np.float32)
    return pairs[:, 0::2], pairs[:, 1::2]


def _is_ten_bits(low: Levels, high: Levels) -> bool:
    """By the left half, which holds no padding even in a chroma plane."""
    low, high = (half[:, : half.shape[1] // 2] for half in (low, high))
    small = high < 4
    return bool(small.mean() > _TEN_BIT_SHARE and (low[small] >= 4).mean() > _LOW_SHARE)


def _is_deep(rows: Samples) -> bool:
    """A low byte is zero, or a copy of the high one, or else leaps about wherever the high one moves."""
    low, high = _halves(rows)
    if _is_ten_bits(low, high):
        return True
    moved = high[:, 1:] != high[:, :-1]
    opaque = max((low[:, 0::2] == 255).mean(), (high[:, 1::2] == 255).mean()) > _MOST > (rows == 255).mean() + 0.4
    if opaque or not moved.any():
        return False
    after_low, after_high = low[:, 1:][moved], high[:, 1:][moved]
    neutral = (after_low == 128).mean() > _MOST * _MOST  # as UYVY is, when grey
    if ((after_low % 64 == 0).mean() > _MOST and not neutral) or (after_low == after_high).mean() > _MOST:
        return True
    leaps, steps = (min(_gap_where_moved(half, high, lag) for lag in (1, 2, 3, 4)) for half in (low, high))
    # The high bytes of grey are one smooth picture, where those of YUYV would be U and V in turn.
    grey = gap(high[:, 1:], high[:, :-1]) < _DIP * gap(high[:, 2:], high[:, :-2]) and high.std() > _CHROMA_SPREAD
    return leaps > 2 * steps and (leaps > NOISE or grey)


def _gap_where_moved(half: Levels, high: Levels, lag: int) -> float:
    moved = high[:, lag:] != high[:, :-lag]
    return gap(half[:, lag:][moved], half[:, :-lag][moved])


def _deep_names(rows: Samples) -> str:
    low, high = _halves(rows)
    period = _period(high + low / np.float32(256))
    if period > 1:
        return "rgb48" if period == 3 else "rgba64"
    if _is_ten_bits(low, high):
        return "i010 i210 i410 gray16"
    return "p010 gray16" if (low % 64 == 0).mean() > _MOST * _MOST else "p016 gray16"


def _byte_names(rows: Levels) -> str:
    period = _period(rows)
    if period == 4:
        return _four_byte_name(rows)
    return "rgb" if period == 3 else "i420 nv12 i422 nv16 i444 nv24 gray"


def _period(rows: Levels) -> int:
    """In samples. Where RGB is nearly grey no lag stands out, but only every third step is between pixels."""
    if rows.shape[1] < 8:
        return 1
    steps = {lag: np.abs(rows[:, lag:] - rows[:, :-lag]) for lag in (1, 2, 3, 4)}
    if (steps[4].mean(axis=1) < _DIP * steps[3].mean(axis=1)).mean() > _PACKED_SHARE:
        return 4
    phases = steps[1].mean(axis=0)[: steps[1].shape[1] // 3 * 3].reshape(-1, 3)
    uneven = (phases[:, 2] > phases[:, :2].max(axis=1)).sum() > _UNEVEN_SHARE * phases.any(axis=1).sum()
    uneven &= phases[:, 2].sum() > _UNEVEN * phases[:, :2].mean(axis=1).sum()
    return 3 if uneven or steps[3].mean() < steps[2].mean() else 1


def _four_byte_name(rows: Levels) -> str:
    slots = [rows[:, slot : rows.shape[1] // 4 * 4 : 4] for slot in range(4)]
    busy = [gap(slot[:, 1:], slot[:, :-1]) for slot in slots]
    solid = {slot: max((slots[slot] == value).mean() for value in (0, 255)) for slot in (3, 0)}
    if max(solid.values()) > _MOST:
        return "rgba" if solid[3] >= solid[0] else "argb"
    # The two lumas of a pair are as alike as any neighbours. So are U and V in a grey picture, but they vary less.
    lumas = [slot for slot in (0, 1) if gap(slots[slot], slots[slot + 2]) <= _UNEVEN * busy[slot]]
    if lumas:
        return "uyvy" if max(lumas, key=lambda slot: busy[slot]) else "yuyv"
    slopes = [np.diff(slot) for slot in slots]
    return "rgba" if gap(slopes[0], slopes[1]) <= gap(slopes[3], slopes[2]) else "argb"
