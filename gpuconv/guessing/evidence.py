"""How well a layout explains the content. Each piece of evidence is about a log-odds, so they are added up."""

import math

import numpy as np

from gpuconv.guessing.dump import COMMON_PERIOD, Dump, Levels, gap, levels, spread
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size

_ROWS, _COLUMNS = 48, 96
_FLOOR = 0.05  # added to both sides of a ratio of differences, so that flatness proves nothing
_NEUTRAL = 128
_ASPECTS = ((16, 9), (4, 3), (3, 2), (1, 1), (11, 9), (5, 4), (16, 10))
_USUAL_ELONGATION = 2.5
_FEW_PIXELS = 64 * 48  # frames of fewer fit many lengths by chance
_ROUNDING = 0.002  # as in 854x480
_FRAME_DIVISORS = (2, 3, 5, 7, 11, 13)
_PERIODS = 3
_BLUR = 4
_ALIKE = 0.8
_SMOOTH = 2


def runs_on(dump: Dump, dtype: str, stride: int, at: int) -> bool:
    """Whether a picture plainly goes on across a byte, so that no plane can start there. It is quick to ask."""
    if not 2 * stride <= at <= dump.held - 2 * stride:
        return False
    rows = dump.rows(dtype, at - 2 * stride, stride, 4, stride // 2).astype(np.float32)
    before, across, after = np.abs(rows[1:] - rows[:-1]).sum(axis=1)
    aside = np.abs(rows[2, COMMON_PERIOD:] - rows[1, :-COMMON_PERIOD]).sum()
    return bool(across <= _SMOOTH * max(before, after) and _SMOOTH * across < aside)


def is_picture(dump: Dump, frame_format: FrameFormat) -> bool:
    """Whether in some channel, samples are more like those below them than like any other. Else it is flat or noise."""
    for part in frame_format.format.components:
        plane = dump.component(frame_format, part)
        rows, columns = spread(len(plane) - 1, 4 * _ROWS), spread(plane.shape[1], _COLUMNS)
        here, below = (levels(view[rows, columns], frame_format.format) for view in (plane[:-1], plane[1:]))
        if gap(here, below) < _ALIKE * gap(here, np.roll(below, [side // 3 for side in below.shape], axis=(0, 1))):
            return True
    return False


def shape_evidence(size: Size) -> float:
    """Any size may win, but a usual shape settles a doubt."""
    long, short = max(size), min(size)
    usual = any(math.isclose(long * down, short * across, rel_tol=_ROUNDING) for across, down in _ASPECTS)
    odd = size.width % 2 + size.height % 2
    tiny = max(0.0, math.log(_FEW_PIXELS / size.pixels))
    return 0.8 * usual - 0.1 * odd - tiny - 1.5 * max(0.0, math.log(long / short / _USUAL_ELONGATION))


def content_evidence(dump: Dump, frame_format: FrameFormat) -> float:
    found = _single_rows(dump, frame_format) + _frames(dump, frame_format)
    if frame_format.format.model == "yuv" and len(frame_format.layout.planes) > 1:
        start = dump.frame_start(frame_format.layout.frame_bytes)
        found += 1.5 * _seam(dump, frame_format, start + frame_format.layout.planes[1].offset) - 1.5
        found += _arrangement(dump, frame_format) + _colour(dump, frame_format)
    return found


def _contrast(worse: float, better: float, most: float) -> float:
    return max(-most, min(most, math.log((worse + _FLOOR) / (better + _FLOOR))))


def _rows(dump: Dump, frame_format: FrameFormat, start: int, count: int, plane: int = 0) -> Levels:
    """A sample of rows that are shaped as a plane's, from any byte on."""
    shape, format = frame_format.layout.planes[plane], frame_format.format
    rows = dump.rows(format.dtype, start, shape.stride, count, shape.row_bytes)
    return levels(rows[spread(count, _ROWS), spread(rows.shape[1], _COLUMNS)], format)


def _gap_at(dump: Dump, frame_format: FrameFormat, plane: int, lag: int) -> float:
    """The mean difference between a plane's samples and those so many bytes on."""
    shape = frame_format.layout.planes[plane]
    start, count = dump.frame_start(frame_format.layout.frame_bytes) + shape.offset, max(shape.rows - 2, 0)
    lag -= lag % frame_format.format.sample_bytes
    return gap(_rows(dump, frame_format, start, count, plane), _rows(dump, frame_format, start + lag, count, plane))


def _single_rows(dump: Dump, frame_format: FrameFormat) -> float:
    """Against a stride that spans several rows, and so shows the picture several times side by side, or half a row."""
    stride = frame_format.layout.planes[0].stride
    parts = [_gap_at(dump, frame_format, 0, stride // count) for count in (2, 3, 4) if stride % count == 0]
    own, double = (_gap_at(dump, frame_format, 0, lag) for lag in (stride, 2 * stride))
    several = _contrast(min(parts, default=math.inf), own, 0.5) - 0.05
    return 12 * (min(0.0, several) + min(0.0, _contrast(double, own, 0.7) + 0.2))


def _seam(dump: Dump, frame_format: FrameFormat, at: int) -> float:
    """How clearly one picture ends at a byte, and another starts."""
    stride = frame_format.layout.planes[0].stride
    if not 3 * stride <= at <= dump.held - 2 * stride:
        return 0.0
    steps = np.abs(np.diff(_rows(dump, frame_format, at - 3 * stride, 6), axis=0)).mean(axis=1)
    beside = min(steps[:2].mean(), steps[3:].mean())
    return max(0.0, _contrast(steps[2] + 0.5, beside + 0.5, 3.0) - 0.7)


def _repeats(dump: Dump, frame_format: FrameFormat, period: int) -> float:
    """How much more the content resembles that one period on, than that a few rows from there."""
    stride = frame_format.layout.planes[0].stride
    start = max(0, min(dump.frame_start(period), dump.held - 2 * period))
    rows = min(frame_format.size.height, min(period, dump.held - start - period) // stride)
    aside = max(2, rows // 8)
    if rows < 3 * aside:
        return 0.0

    def rows_from(origin: int, first: int) -> Levels:
        """Blurred, so that some motion does not hide the likeness."""
        sharp = _rows(dump, frame_format, origin + first * stride, rows - 2 * aside)
        return np.asarray(np.add.reduceat(sharp, range(0, sharp.shape[1], _BLUR), axis=1) / _BLUR, np.float32)

    here = rows_from(start, aside)
    before, on, after = (gap(here, rows_from(start + period, first)) for first in (0, aside, 2 * aside))
    return max(0.0, _contrast(min(before, after), on, 2.0) - 0.25)


def _frames(dump: Dump, frame_format: FrameFormat) -> float:
    """For a frame that the next one resembles or is cut off from, and against one that is several such."""
    frame_bytes, planes = frame_format.layout.frame_bytes, frame_format.layout.planes

    def periodic(period: int, seams: bool) -> float:
        ends = range(period, min(dump.held - period // 2, _PERIODS * period + 1), period)
        cut = min((_seam(dump, frame_format, end) for end in ends), default=0.0) if seams else 0.0
        joined = seams and not cut and runs_on(dump, frame_format.format.dtype, planes[0].stride, period)
        return 2 * _repeats(dump, frame_format, period) + cut - 1.5 * joined

    # Planes are cut off from each other as frames are, so seams tell of frames only where there is one plane.
    single = len(planes) == 1
    unit = planes[0].stride if single else frame_format.format.sample_bytes
    periods = [frame_bytes // count for count in _FRAME_DIVISORS if frame_bytes % (count * unit) == 0]
    within = max([0.0, *(periodic(period, single) for period in periods)])
    if dump.length <= frame_bytes:
        return -within
    own = periodic(frame_bytes, single)
    return own - within - 0.7 - max(0.0, 1 - own) * math.log(dump.length / frame_bytes / 2)


def _arrangement(dump: Dump, frame_format: FrameFormat) -> float:
    """Chroma is most like its neighbours where the layout says that they are: below it, and beside it."""
    stride, size = frame_format.layout.planes[1].stride, frame_format.format.sample_bytes
    below, half, double = (_gap_at(dump, frame_format, 1, lag) for lag in (stride, stride // 2, 2 * stride))
    near, far = (_gap_at(dump, frame_format, 1, lag) for lag in (size, 2 * size))
    interleaved = len(frame_format.layout.planes) == 2
    beside = _contrast(near, far, 0.3) if interleaved else _contrast(far, near, 0.3)
    # Planes of full size would score as well if they were frames of grey.
    weight = 5 if interleaved or frame_format.format.is_subsampled else 2.5
    return weight * (min(_contrast(half, below, 0.3), _contrast(double, below, 0.3)) + beside)


def _colour(dump: Dump, frame_format: FrameFormat) -> float:
    """Chroma varies less than luma, has its edges where luma has them, and with it makes colours that exist."""
    format = frame_format.format
    y, u, v = (dump.component(frame_format, part) for part in format.components[:3])
    across, down = format.subsampling
    grid = spread(u.shape[0], _ROWS), spread(u.shape[1], _COLUMNS)
    luma, blue, red = (levels(plane[grid], format) for plane in (y[::down, ::across], u, v))
    if min(luma.shape) < 2:
        return 0.0
    luma_edges, chroma_edges = _edges(luma), (_edges(blue) + _edges(red)) / 2
    calm = _contrast(0.8 * float(luma_edges.mean()), float(chroma_edges.mean()), 1.5)
    matched = 0.0
    if luma_edges.std() and chroma_edges.std():
        matched = float(np.corrcoef(np.sqrt(luma_edges), np.sqrt(chroma_edges))[0, 1])
    blue, red = blue - _NEUTRAL, red - _NEUTRAL
    return min(calm, 2 * calm) + 3 * matched - 10 * min(_impossible(luma, blue, red), _impossible(luma, red, blue))


def _edges(plane: Levels) -> Levels:
    corner = plane[:-1, :-1]
    found: Levels = (np.abs(plane[:-1, 1:] - corner) + np.abs(plane[1:, :-1] - corner)).ravel()
    return found


def _impossible(luma: Levels, blue: Levels, red: Levels) -> float:
    """The share of pixels that lie well outside RGB, whatever the matrix and the range."""
    rgb = np.stack([luma + 1.4 * red, luma - 0.3 * blue - 0.6 * red, luma + 1.8 * blue])
    return float((np.abs(rgb - _NEUTRAL) > _NEUTRAL + 32).any(axis=0).mean())
