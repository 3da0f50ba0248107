"""Scores how well a layout explains the content. Each piece of evidence is roughly a log-odds, so they are added."""

import math

import numpy as np

from gpuconv.guessing.dump import COMMON_PERIOD, CodeValues, Dump, code_values, distance, spread, unpack
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 48, 96
_RATIO_FLOOR = 0.05  # added to both sides of a ratio of differences, so that a flat area proves nothing
_NEUTRAL = 128
_COMMON_ASPECTS = ((16, 9), (4, 3), (3, 2), (1, 1), (11, 9), (5, 4), (16, 10))
MAX_COMMON_ASPECT = 2.5
_SMALL_FRAME_PIXELS = 64 * 48  # smaller frames fit many lengths by chance
_ASPECT_TOLERANCE = 0.002  # so that 854x480 counts as 16:9
_FRAME_DIVISORS = (2, 3, 5, 7, 11, 13)
_MAX_SEAMS = 3
_BLUR_WIDTH = 4
_MAX_NEIGHBOUR_RATIO = 0.8
_CONTINUITY_RATIO = 2


def picture_continues(dump: Dump, dtype: str, stride: int, offset: int) -> bool:
    """Return whether a picture clearly continues across this offset, so that no plane starts there. This is cheap."""
    if not 2 * stride <= offset <= dump.loaded - 2 * stride:
        return False
    rows = dump.rows(dtype, offset - 2 * stride, stride, 4, stride // 2).astype(np.float32)
    before, across, after = np.abs(rows[1:] - rows[:-1]).sum(axis=1)
    diagonal = np.abs(rows[2, COMMON_PERIOD:] - rows[1, :-COMMON_PERIOD]).sum()
    return bool(across <= _CONTINUITY_RATIO * max(before, after) and _CONTINUITY_RATIO * across < diagonal)


def likely_plane_ends(dump: Dump, stride: int, heights: range) -> list[int]:
    """Return the few numbers of rows after which the content changes most sharply, with a preference for early ones."""
    ends = np.arange(heights.start, min(heights.stop, dump.loaded // stride + 1))
    rows = dump.rows("uint8", 0, stride, ends.max(initial=0) + 2, stride)[:, spread(stride, _SAMPLED_COLUMNS)]
    steps = np.abs(np.diff(rows.astype(np.float32), axis=0)).mean(axis=1) + 2
    sharpness = steps[ends - 1] / np.minimum(steps[ends - 2], steps[ends])
    return [int(ends[index]) for index in np.argsort(-sharpness / np.sqrt(ends))[:8] if sharpness[index] > 1.5]


def is_picture(dump: Dump, frame_format: FrameFormat) -> bool:
    """Return whether, in some channel, samples are closer to those below them than to distant ones.

    If they are not, the content is flat or is noise.
    """
    format = frame_format.format
    for part in format.components:
        width, height = format.samples(part, frame_format.size)
        step, columns = spread(height - 1, 4 * _SAMPLED_ROWS).step, spread(width, _SAMPLED_COLUMNS)
        pairs = slice(0, -1, step), slice(1, None, step)
        above, below = (code_values(dump.component(frame_format, part, rows, columns), format) for rows in pairs)
        distant = np.roll(below, [side // 3 for side in below.shape], axis=(0, 1))
        if distance(above, below) < _MAX_NEIGHBOUR_RATIO * distance(above, distant):
            return True
    return False


def size_evidence(size: Size) -> float:
    """Return a small preference for common shapes. Any size can win, but this decides between close scores."""
    long, short = max(size), min(size)
    common = any(math.isclose(long * y, short * x, rel_tol=_ASPECT_TOLERANCE) for x, y in _COMMON_ASPECTS)
    odd = size.width % 2 + size.height % 2
    tiny = max(0.0, math.log(_SMALL_FRAME_PIXELS / size.pixels))
    return 0.8 * common - 0.1 * odd - tiny - 1.5 * max(0.0, math.log(long / short / MAX_COMMON_ASPECT))


def content_evidence(dump: Dump, frame_format: FrameFormat) -> float:
    """Return the evidence from the rows and the frames, and from the chroma planes if there are any."""
    evidence = _frame_length_evidence(dump, frame_format)
    if not frame_format.layout.planes[0].offset:  # Otherwise these are the odd rows of a mosaic, whose stride is sure.
        evidence += _stride_evidence(dump, frame_format)
    if frame_format.format.model == "yuv" and len(frame_format.layout.planes) > 1:
        start = dump.frame_start(frame_format.layout.frame_bytes)
        evidence += 1.5 * _seam(dump, frame_format, start + frame_format.layout.planes[1].offset) - 1.5
        evidence += _chroma_layout_evidence(dump, frame_format) + colour_evidence(dump, frame_format)
    return evidence


def _log_ratio(larger: float, smaller: float, limit: float) -> float:
    """Return the log of the ratio of two differences, clamped to ±`limit`. It is positive if `larger` is larger."""
    return max(-limit, min(limit, math.log((larger + _RATIO_FLOOR) / (smaller + _RATIO_FLOOR))))


def _sample_rows(dump: Dump, frame_format: FrameFormat, start: int, count: int, plane: int = 0) -> CodeValues:
    """Return a sparse grid of `count` rows from byte `start` on. The rows have the stride and length of a plane's."""
    layout, format = frame_format.layout.planes[plane], frame_format.format
    dtype = "uint8" if format.packing else format.dtype
    rows = dump.rows(dtype, start, layout.stride, count, layout.row_bytes)[spread(count, _SAMPLED_ROWS)]
    if format.packing:
        width = frame_format.size.width
        return code_values(unpack(rows, format, format.components[0], np.r_[spread(width, _SAMPLED_COLUMNS)]), format)
    return code_values(rows[:, spread(rows.shape[1], _SAMPLED_COLUMNS)], format)


def _distance_at(dump: Dump, frame_format: FrameFormat, plane: int, lag: int) -> float:
    """Return the mean difference between a plane's samples and the samples `lag` bytes later."""
    layout, format = frame_format.layout.planes[plane], frame_format.format
    start, count = dump.frame_start(frame_format.layout.frame_bytes) + layout.offset, max(layout.rows - 2, 0)
    lag -= lag % (format.packing.bytes if format.packing else format.sample_bytes)
    return distance(*(_sample_rows(dump, frame_format, offset, count, plane) for offset in (start, start + lag)))


def _stride_evidence(dump: Dump, frame_format: FrameFormat) -> float:
    """Return a penalty for a stride that is half a row, or that spans several rows and so shows copies side by side."""
    stride = frame_format.layout.planes[0].stride
    fractions = [_distance_at(dump, frame_format, 0, stride // count) for count in (2, 3, 4) if stride % count == 0]
    single, double = (_distance_at(dump, frame_format, 0, lag) for lag in (stride, 2 * stride))
    several = _log_ratio(min(fractions, default=math.inf), single, 0.5) - 0.05
    return 12 * (min(0.0, several) + min(0.0, _log_ratio(double, single, 0.7) + 0.2))


def _seam(dump: Dump, frame_format: FrameFormat, offset: int) -> float:
    """Return how clearly one picture ends at this offset, and another starts."""
    stride = frame_format.layout.planes[0].stride
    if not 3 * stride <= offset <= dump.loaded - 2 * stride:
        return 0.0
    differences = np.abs(np.diff(_sample_rows(dump, frame_format, offset - 3 * stride, 6), axis=0)).mean(axis=1)
    beside = min(differences[:2].mean(), differences[3:].mean())
    return max(0.0, _log_ratio(differences[2] + 0.5, beside + 0.5, 3.0) - 0.7)


def _repetition(dump: Dump, frame_format: FrameFormat, period: int) -> float:
    """Return how much better the content matches `period` bytes later than a few rows above or below that."""
    stride = frame_format.layout.planes[0].stride
    start = max(0, min(dump.frame_start(period), dump.loaded - 2 * period))
    rows = min(frame_format.size.height, min(period, dump.loaded - start - period) // stride)
    shift = max(2, rows // 8)
    if rows < 3 * shift:
        return 0.0

    def blurred_rows(origin: int, first: int) -> CodeValues:
        """Return blurred rows, so that a little motion does not hide the similarity."""
        sharp = _sample_rows(dump, frame_format, origin + first * stride, rows - 2 * shift)
        sums = np.add.reduceat(sharp, range(0, sharp.shape[1], _BLUR_WIDTH), axis=1)
        return np.asarray(sums / _BLUR_WIDTH, np.float32)

    current = blurred_rows(start, shift)
    above, level, below = (distance(current, blurred_rows(start + period, first)) for first in (0, shift, 2 * shift))
    return max(0.0, _log_ratio(min(above, below), level, 2.0) - 0.25)


def _frame_length_evidence(dump: Dump, frame_format: FrameFormat) -> float:
    """Reward a frame that resembles the next one or ends at a seam. Penalise a frame that holds several such frames."""
    frame_bytes, planes = frame_format.layout.frame_bytes, frame_format.layout.planes
    # Planes end at seams as frames do, so a seam shows the end of a frame only if the format has a single plane.
    single = len(planes) == 1

    def periodicity(period: int) -> float:
        ends = range(period, min(dump.loaded - period // 2, _MAX_SEAMS * period + 1), period)
        seam = min((_seam(dump, frame_format, end) for end in ends), default=0.0) if single else 0.0
        joined = single and not seam and picture_continues(dump, frame_format.format.dtype, planes[0].stride, period)
        return 2 * _repetition(dump, frame_format, period) + seam - 1.5 * joined

    unit = planes[0].stride if single else frame_format.format.sample_bytes
    periods = [frame_bytes // count for count in _FRAME_DIVISORS if frame_bytes % (count * unit) == 0]
    within = max([0.0, *map(periodicity, periods)])
    if dump.length <= frame_bytes:
        return -within
    between = periodicity(frame_bytes)
    return between - within - 0.7 - max(0.0, 1 - between) * math.log(dump.length / frame_bytes / 2)


def _chroma_layout_evidence(dump: Dump, frame_format: FrameFormat) -> float:
    """Reward chroma that is most similar to the samples that the layout puts below it and beside it."""
    stride, size = frame_format.layout.planes[1].stride, frame_format.format.sample_bytes
    lags = (stride, stride // 2, 2 * stride, size, 2 * size)
    below, half, double, near, far = (_distance_at(dump, frame_format, 1, lag) for lag in lags)
    interleaved = len(frame_format.layout.planes) == 2
    beside = _log_ratio(near, far, 0.3) if interleaved else _log_ratio(far, near, 0.3)
    # Full-size planes count for less, because they would score just as well if they were frames of grey.
    weight = 5 if interleaved or frame_format.format.is_subsampled else 2.5
    return weight * (min(_log_ratio(half, below, 0.3), _log_ratio(double, below, 0.3)) + beside)


def colour_evidence(dump: Dump, frame_format: FrameFormat) -> float:
    """Reward chroma that varies less than luma, has its edges where luma has them, and gives colours within RGB."""
    format = frame_format.format
    y, u, v = (dump.component(frame_format, part) for part in format.components[:3])
    across, down = format.subsampling
    grid = spread(u.shape[0], _SAMPLED_ROWS), spread(u.shape[1], _SAMPLED_COLUMNS)
    luma, blue, red = (code_values(plane[grid], format) for plane in (y[::down, ::across], u, v))
    if min(luma.shape) < 2:
        return 0.0
    luma_edges, chroma_edges = _edges(luma), (_edges(blue) + _edges(red)) / 2
    smoother = _log_ratio(0.8 * float(luma_edges.mean()), float(chroma_edges.mean()), 1.5)
    edge_match = 0.0
    if luma_edges.std() and chroma_edges.std():
        edge_match = float(np.corrcoef(np.sqrt(luma_edges), np.sqrt(chroma_edges))[0, 1])
    out_of_gamut = min(_out_of_gamut_share(luma, blue, red), _out_of_gamut_share(luma, red, blue))
    return min(smoother, 2 * smoother) + 3 * edge_match - 10 * out_of_gamut


def _edges(plane: CodeValues) -> CodeValues:
    corner = plane[:-1, :-1]
    return np.ravel(np.abs(plane[:-1, 1:] - corner) + np.abs(plane[1:, :-1] - corner))


def _out_of_gamut_share(luma: CodeValues, blue: CodeValues, red: CodeValues) -> float:
    """Return the share of pixels that lie well outside RGB, whatever the matrix and the range."""
    blue, red = blue - _NEUTRAL, red - _NEUTRAL
    rgb = np.stack([luma + 1.4 * red, luma - 0.3 * blue - 0.6 * red, luma + 1.8 * blue])
    return float((np.abs(rgb - _NEUTRAL) > _NEUTRAL + 32).any(axis=0).mean())
