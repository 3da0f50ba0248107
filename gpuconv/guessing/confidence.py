"""Decides whether the best layout can be trusted.

Some layout always has the best score, even if the true one is unknown here. So the best one must be far ahead, and
what it reads must also look like a photograph.
"""

import numpy as np

from gpuconv.guessing.dump import ALL, Dump, code_values, distance, spread
from gpuconv.guessing.evidence import MAX_COMMON_ASPECT, colour_evidence
from gpuconv.guessing.search import CandidateLayout, odd_rows

_MIN_LEAD, _MIN_EVIDENCE, _MIN_COLOUR_EVIDENCE = 1.8, -0.5, 1.5
_MIN_SIDE, _ALIGNMENT, _SAMPLED_LINES = 16, 16, 128
_JUMP, _MAX_JUMP_SHARE = 100, 0.02  # Wrongly split bits make many large steps between neighbours.
_MIN_GROWTH = 1.15  # the difference between lines that are two apart, relative to that between neighbours
_MAX_STRETCH = 2.2  # the difference between neighbours along one axis, relative to that along the other
_MAX_CHANNEL_RATIO = 1.5  # how much the edges in red or blue differ from those in green, relative to their height
_FLOAT_PEAK = 70  # Read as 16-bit integers, the floats of a picture stay below this code value.


def is_confident(dump: Dump, layouts: list[CandidateLayout]) -> bool:
    """Return whether the first of the layouts, which are sorted by their evidence, is clearly right."""
    if not layouts or any(layouts[0].evidence - other.evidence < _MIN_LEAD for other in layouts[1:2]):
        return False
    (frame, padding, evidence), format = layouts[0], layouts[0].frame_format.format
    (width, height), stored, plane = frame.size, padding.in_rows or 0, frame.layout.planes[0]
    if (
        evidence < _MIN_EVIDENCE
        or not _MIN_SIDE <= min(frame.size) <= max(frame.size) <= MAX_COMMON_ASPECT * min(frame.size)
        # Plain lines at an edge may have been taken for padding, if that gives an unusual size.
        or (stored != height and (stored % _ALIGNMENT or height % 2))
        or (width % 2 and plane.stride > plane.row_bytes)
        or (width % _ALIGNMENT and format.packing and format.packing.pixels > 1)  # The last block may be partly unused.
        or (padding.in_frame_bytes and len(frame.layout.planes) == 1)  # Those bytes may be the picture's last rows.
        # Many layouts also read as frames of grey, such as planar RGB, palette indices and a pale mosaic.
        or format.model == "gray"
    ):
        return False
    frame, step = odd_rows(frame), 2 if format.mosaic else 1
    parts = frame.format.components[: 1 if format.model == "yuv" else 3]
    across, down = (spread(side, _SAMPLED_LINES) for side in frame.size)
    rows = np.dstack([dump.component(frame, part, ALL, slice(0, None, step * across.step)) for part in parts])
    columns = np.dstack([dump.component(frame, part, down, slice(0, None, step)).T for part in parts])
    both = [code_values(lines, format) for lines in (rows, columns)]
    slopes = [np.diff(lines, axis=0) for lines in both]
    steps = [np.abs(slope).mean() for slope in slopes]
    return bool(
        all((np.abs(slope) > _JUMP).mean() < _MAX_JUMP_SHARE for slope in slopes)
        and all(distance(lines[2:], lines[:-2]) > _MIN_GROWTH * mean for lines, mean in zip(both, steps, strict=True))
        and max(steps) < _MAX_STRETCH * min(steps)
        # Repeated last lines may be padding. Enlarging repeats only a few, and does so at both ends.
        and all(slope[-3:].any() and (slope[-1].any() or not slope[0].any()) for slope in slopes)
        and (len(parts) < 3 or distance(slopes[0][..., ::2], slopes[0][..., 1:2]) < _MAX_CHANNEL_RATIO * steps[0] / 2)
        and (format.model != "yuv" or colour_evidence(dump, frame) > _MIN_COLOUR_EVIDENCE)
        and (format.model == "yuv" or bool(format.mosaic) or format.depth < 16 or both[0].max() > _FLOAT_PEAK)
    )
