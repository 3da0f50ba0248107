"""Finds where the picture ends and the padding begins. A "line" here is either a stored row or a stored column."""

import numpy as np

from gpuconv.guessing.dump import ALL, CodeValues, Dump, Samples, code_values, spread
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size

NOISE_THRESHOLD = 55  # the mean difference between neighbours is below this in a picture, and is 85 in random bytes

_SAMPLED_LINES = 160
# The share of a line that changes where padding begins. A plain background fades out, and changes less.
_SHARP_BORDER = 0.25
_SHARP_REPEAT_BORDER = 0.04  # the same, for padding that repeats the picture's edge
_MAX_ENLARGED_LINES = 4  # how many equal lines enlarging a picture can leave at its edge
_ALIGNMENT = 8  # in rows, or in bytes
_ROW_ALIGNMENTS = (16, 32, 64)
_SCREEN_ASPECTS = ((16, 9), (4, 3))
# The evidence that some lines are padding, where 0 is the evidence that they are picture.
_CERTAIN, _LIKELY, _DOUBTFUL, _UNALIGNED, _INVISIBLE = 4.0, 0.5, -2.0, -1.0, -0.5


def likely_sizes(dump: Dump, stored: FrameFormat) -> dict[Size, float]:
    """Return the likely sizes of the picture, each with its evidence. The size of `stored` includes all padding."""
    format, is_yuv = stored.format, stored.format.model == "yuv"
    yuv = [dump.component(stored, part) for part in format.components] if is_yuv and format.is_plain else []
    across, down = format.subsampling

    def lines(rows: slice, columns: slice) -> CodeValues:
        planes = [dump.component(stored, part, rows, columns) for part in format.components[: 1 if is_yuv else 4]]
        return code_values(np.stack(planes, axis=-1), format)

    def heights(width: int) -> dict[int, float]:
        fill_start = _fill_start([part[:, : max(1, width // across)] for part in yuv], down) if yuv else None
        rows = lines(ALL, spread(width, _SAMPLED_LINES))
        ends = _picture_ends(rows, fill_start, len(rows))
        return ends | _invisible_ends(rows, width) if _likeliest(ends) == len(rows) else ends

    # The padding at the right disturbs the rows, and the padding below disturbs the columns. So a rough height comes
    # first, from the left half of the rows. Its last row is left out, because the file may lack that row's padding.
    rough = max(_likeliest(heights(-(-stored.size.width // 2))) - 1, 1)
    columns = lines(spread(rough, _SAMPLED_LINES), ALL).swapaxes(0, 1)
    fill_start = _fill_start([part[: max(1, rough // down - 1)].T for part in yuv], across) if yuv else None
    widths = _picture_ends(columns, fill_start, stored.layout.planes[0].stride)
    if format.is_subsampled and len(stored.layout.planes) == 1:
        # At an odd width, the last pair of a packed row holds its luma twice.
        widths = {end - 1 if end % 2 == 0 and _ends_in_copy(columns[:end]) else end: widths[end] for end in widths}
    ends = heights(_likeliest(widths))
    return {Size(width, height): widths[width] + ends[height] for height in ends for width in widths}


def lines_before_noise(lines: CodeValues) -> int:
    """Return how many lines come before the random lines at the end."""
    if lines.shape[1] < 2:
        return len(lines)
    roughness = np.minimum(np.abs(np.diff(lines, axis=1)), 255).reshape(len(lines), -1).mean(axis=1)
    gains = np.cumsum(np.append(0, roughness[::-1] - NOISE_THRESHOLD))
    return len(lines) - int(gains.argmax()) or len(lines)


def _invisible_ends(rows: CodeValues, width: int) -> dict[int, float]:
    """Return the common heights that round up to the stored height, if all rows from there on are equal.

    Padding that repeats a plain background cannot be seen, so these heights are offered as well.
    """
    count = len(rows)
    heights = (width * down // across for across, down in _SCREEN_ASPECTS if width * down % across == 0)
    aligned = (height for height in heights if any(count == height + -height % unit for unit in _ROW_ALIGNMENTS))
    return {height: _INVISIBLE for height in aligned if height < count and (rows[height - 1 :] == rows[-1]).all()}


def _ends_in_copy(columns: CodeValues) -> bool:
    """Return whether the last column only repeats the one before it, and so is not part of the picture."""
    last = _count_equal_lines(columns[::-1])
    return last == _count_equal_lines(columns) + 1 < len(columns) and _changed_share(columns, -last) > _SHARP_BORDER


def _count_equal_lines(lines: CodeValues) -> int:
    """Return how many lines at the start are equal."""
    return int((lines != lines[0]).any(axis=(1, 2)).argmax()) or len(lines)


def _changed_share(lines: CodeValues, index: int) -> float:
    """Return the share of a line that differs from the line before it."""
    return float((lines[index] != lines[index - 1]).any(axis=1).mean())


def _likeliest(ends: dict[int, float]) -> int:
    return max(ends, key=lambda end: ends[end])


def _fill_start(yuv: list[Samples], subsampling: int) -> int | None:
    """Return the luma line from which the chroma is filled with a constant, or None if there is no such fill.

    The same value in Y, U and V is what `memset` leaves, and is hardly ever a picture's colour.
    """
    value = yuv[0][-1, 0]
    if any(part[-1, 0] != value for part in yuv):
        return None
    chroma = yuv[1][:, spread(yuv[1].shape[1], _SAMPLED_LINES)]
    return subsampling * int(np.flatnonzero((chroma != value).any(axis=1)).max(initial=-1) + 1)


def _picture_ends(lines: CodeValues, fill_start: int | None, stored: int) -> dict[int, float]:
    """Return the numbers of lines that the picture may have, each with its evidence.

    `stored` is the quantity that may have been aligned: the number of rows, or the stride.
    """
    count, aligned = len(lines), stored % _ALIGNMENT == 0
    if (clean := lines_before_noise(lines)) < count:
        return {clean: 0.0}
    different = np.flatnonzero((lines != lines[-1]).any(axis=(1, 2)))
    if not different.size:
        return {count: 0.0}
    start = int(different[-1]) + 1  # the first of the equal lines at the end
    border = _changed_share(lines, start)
    # Where equal lines are common, as in colour bars, a few more at the end prove little.
    repeated = float((lines[1:start] == lines[: start - 1]).all(axis=(1, 2)).mean()) if start > 1 else 1.0
    if (lines[-1] != lines[-1, 0]).any():
        # The lines repeat the picture's edge. Enlarging leaves a few such lines, but leaves as many at the start.
        # A single one may be chance.
        before = _count_equal_lines(lines)
        end = start + (before if before <= _MAX_ENLARGED_LINES else 1)
        sharp = border > _SHARP_REPEAT_BORDER + repeated and (count - end > 1 or (aligned and border > _SHARP_BORDER))
        sharp &= before <= _MAX_ENLARGED_LINES or (lines[0] != lines[-1]).any()  # otherwise both ends are background
        sharp &= count - end < max(stored & -stored, _ALIGNMENT)  # more lines than alignment adds are picture
    elif fill_start is not None:
        # A black bar may have the same luma as the fill, but not the same chroma.
        return {count: -_CERTAIN, min(fill_start, count) if fill_start > start + 1 else start: 0.0}
    else:
        # A letterbox has as many lines before the picture as after it, apart from rounding.
        before = int(different[0])
        background = float((lines[before:start] == lines[-1]).all(axis=2).mean())
        end = start + before
        ends_gradient = count - end == 1 and not aligned and (lines[start - 1] == lines[start - 1, 0]).all()
        sharp = border > _SHARP_BORDER + max(background, repeated) and not ends_gradient
        if before and count - end <= 2:
            return {count: 0.0}
    if end >= count:
        return {count: 0.0}
    evidence = (_LIKELY + 2 * border if sharp else _DOUBTFUL) + (0.0 if aligned else _UNALIGNED)
    return {end: min(evidence, 0.0), count: min(-evidence, 0.0)}
