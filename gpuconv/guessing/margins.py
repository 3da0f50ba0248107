"""Where the picture ends and padding begins, among the stored rows and columns."""

import numpy as np

from gpuconv.guessing.dump import Dump, Levels, Samples, levels, spread
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size

NOISE = 55  # a mean step between neighbours that pictures stay below; random bytes have 85

_LINES = 160
_SHARP = 0.25  # the share of a line that changes at the border of padding, where a plain background only fades out
_SHARP_REPEAT = 0.04
_MOST_ENLARGED = 4
_ALIGNMENT = 8  # in rows, or in bytes
_ROW_UNITS = (16, 32, 64)
_SCREENS = ((16, 9), (4, 3))
# The evidence for cutting a margin off, against 0 for keeping it.
_CERTAIN, _LIKELY, _DOUBTFUL, _UNALIGNED, _UNSEEN = 4.0, 0.5, -2.0, -1.0, -0.5


def likely_sizes(dump: Dump, stored: FrameFormat) -> dict[Size, float]:
    """With their evidence. `stored` takes in every row and column."""
    format = stored.format
    parts = [dump.component(stored, part) for part in format.components]
    planes = parts[:1] if format.model == "yuv" else parts
    across, down = format.subsampling

    def lines(rows: slice, columns: slice) -> Levels:
        return levels(np.stack([plane[rows, columns] for plane in planes], axis=-1), format)

    def heights(width: int) -> dict[int, float]:
        filled = _filler_start([part[:, : max(1, width // across)] for part in parts], down) if is_yuv else None
        rows = lines(slice(None), spread(width, _LINES))
        ends = _ends(rows, filled, len(rows))
        return ends | _hidden_ends(rows, width) if _likeliest(ends) == len(rows) else ends

    # Each margin spoils the lines of the other, so the rows are first judged by their left half. The last of them is
    # then left out, since the file may lack its padding.
    is_yuv = format.model == "yuv"
    rough = max(_likeliest(heights(-(-stored.size.width // 2))) - 1, 1)
    columns = lines(spread(rough, _LINES), slice(None)).swapaxes(0, 1)
    filled = _filler_start([part[: max(1, rough // down - 1)].T for part in parts], across) if is_yuv else None
    widths = _ends(columns, filled, stored.layout.planes[0].stride)
    if format.is_subsampled and len(stored.layout.planes) == 1:
        # At an odd width, the last pair of a packed row has its luma twice.
        widths = {end - (end % 2 == 0 and _is_spare(columns[:end])): evidence for end, evidence in widths.items()}
    return {
        Size(width, height): widths[width] + evidence
        for height, evidence in heights(_likeliest(widths)).items()
        for width in widths
    }


def before_noise(lines: Levels) -> int:
    """How many lines come before the random ones at the end."""
    if lines.shape[1] < 2:
        return len(lines)
    steps = np.minimum(np.abs(np.diff(lines, axis=1)), 255).reshape(len(lines), -1).mean(axis=1)
    gains = np.cumsum(np.append(0, steps[::-1] - NOISE))
    return len(lines) - int(gains.argmax()) or len(lines)


def _hidden_ends(rows: Levels, width: int) -> dict[int, float]:
    """Repeats of a plain background do not show, so a usual height that aligns to the stored one is offered."""
    count = len(rows)
    heights = (width * down // across for across, down in _SCREENS if width * down % across == 0)
    return {
        height: _UNSEEN
        for height in heights
        if height < count
        and any(count == height + -height % unit for unit in _ROW_UNITS)
        and (rows[height - 1 :] == rows[-1]).all()
    }


def _is_spare(columns: Levels) -> bool:
    last = _alike(columns[::-1])
    return last == _alike(columns) + 1 < len(columns) and _border(columns, -last) > _SHARP


def _alike(lines: Levels) -> int:
    """How many lines at the start are the same."""
    return int((lines != lines[0]).any(axis=(1, 2)).argmax()) or len(lines)


def _border(lines: Levels, at: int) -> float:
    """The share of a line that differs from the one before it."""
    return float((lines[at] != lines[at - 1]).any(axis=1).mean())


def _likeliest(ends: dict[int, float]) -> int:
    return max(ends, key=lambda end: ends[end])


def _filler_start(yuv: list[Samples], subsampling: int) -> int | None:
    """The luma line at which chroma's filler starts, if there is any.

    One value in Y, U and V is what `memset` leaves, and hardly ever a picture's colour.
    """
    value = yuv[0][-1, 0]
    if any(part[-1, 0] != value for part in yuv):
        return None
    chroma = yuv[1][:, spread(yuv[1].shape[1], _LINES)]
    return subsampling * int(np.flatnonzero((chroma != value).any(axis=1)).max(initial=-1) + 1)


def _ends(lines: Levels, filled: int | None, stored: int) -> dict[int, float]:
    """`stored` is the length that may have been aligned: the rows, or the stride."""
    count, aligned = len(lines), stored % _ALIGNMENT == 0
    if (clean := before_noise(lines)) < count:
        return {clean: 0.0}
    unlike = np.flatnonzero((lines != lines[-1]).any(axis=(1, 2)))
    if not unlike.size:
        return {count: 0.0}
    start = int(unlike[-1]) + 1  # of the lines that are all alike
    border = _border(lines, start)
    # Where like lines are common, as in colour bars, a few more at the end say little.
    repeated = float((lines[1:start] == lines[: start - 1]).all(axis=(1, 2)).mean()) if start > 1 else 1.0
    if (lines[-1] != lines[-1, 0]).any():
        # Repeats of the picture's edge. Enlarging leaves a few, but as many at the start; and one alone may be chance.
        before = _alike(lines)
        end = start + (before if before <= _MOST_ENLARGED else 1)
        sharp = border > _SHARP_REPEAT + repeated and (count - end > 1 or (aligned and border > _SHARP))
        sharp &= before <= _MOST_ENLARGED or (lines[0] != lines[-1]).any()  # or it is the same background
        sharp &= count - end < max(stored & -stored, _ALIGNMENT)  # more than aligning adds is picture, such as bars
    elif filled is not None:
        # A black bar may have the filler's luma, but not its chroma.
        return {count: -_CERTAIN, min(filled, count) if filled > start + 1 else start: 0.0}
    else:
        # A letterbox has as much before the picture as after it, to within a rounding.
        before = int(unlike[0])
        background = float((lines[before:start] == lines[-1]).all(axis=2).mean())
        end, sharp = start + before, border > _SHARP + max(background, repeated)
        ends_gradient = count - end == 1 and not aligned and (lines[start - 1] == lines[start - 1, 0]).all()
        sharp &= not ends_gradient
        if before and count - end <= 2:
            return {count: 0.0}
    if end >= count:
        return {count: 0.0}
    evidence = (_LIKELY + 2 * border if sharp else _DOUBTFUL) + _UNALIGNED * (not aligned)
    return {end: min(evidence, 0.0), count: min(-evidence, 0.0)}
