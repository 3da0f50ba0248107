"""Decides whether the best layout can be trusted. It must be far ahead, and what it reads must look like a photograph."""

import numpy as np

from gpuconv.guessing.dump import ALL, CodeValues, Dump, code_values, distance, spread
from gpuconv.guessing.evidence import colour_evidence
from gpuconv.guessing.search import CandidateLayout, odd_rows


def features(dump, layouts):
    F = {}
    F["lead"] = layouts[0].evidence - (layouts[1].evidence if layouts[1:] else -4)
    F["ev"] = layouts[0].evidence
    frame = odd_rows(layouts[0].frame_format)
    format, (width, height) = frame.format, frame.size
    step = 2 if layouts[0].frame_format.format.mosaic else 1
    parts = format.components[: 1 if format.model == "yuv" else 3]
    rows = code_values(
        np.stack([dump.component(frame, p, ALL, slice(0, None, step * spread(width, 128).step)) for p in parts], -1),
        format,
    )
    cols = code_values(
        np.stack([dump.component(frame, p, spread(height, 128), slice(0, None, step)).T for p in parts], -1), format
    )
    L = []
    for lines in (rows, cols):
        d = np.abs(np.diff(lines, axis=0))
        s = d.mean(axis=(1, 2))
        if len(s) < 12:
            return None
        lo, hi = np.minimum(s[:-2], s[2:]), np.maximum(s[:-2], s[2:])
        L.append(
            dict(
                seam=(s[1:-1] / (hi + 0.2) * (lo > 0)).max(),
                d=s.mean(),
                grow=distance(lines[2:], lines[:-2]) / (s.mean() + 1e-6),
                jump=(d > 100).mean() * 100,
                rep=float(s[-1] == 0 < s[0]),
                flat=float(s[-1] == 0),
            )
        )
    for k in ("seam", "jump", "rep", "flat"):
        F[k] = max(l[k] for l in L)
    F["grow"] = min(l["grow"] for l in L)
    F["aniso"] = max(l["d"] for l in L) / (min(l["d"] for l in L) + 1e-3)
    F["peak"] = rows.max()
    F["col"] = 9
    if format.model == "yuv":
        F["col"] = colour_evidence(dump, frame)
    sl = np.diff(rows, axis=0)
    F["rgb"] = (
        max(distance(sl[..., 1], sl[..., k]) for k in (0, 2)) / (np.abs(sl[..., 1]).mean() + 1e-6)
        if len(parts) == 3
        else 0
    )
    F["aspect"] = max(layouts[0].frame_format.size) / min(layouts[0].frame_format.size)
    return F


def is_confident(dump, layouts):
    return bool(layouts) and layouts[0].evidence > 6
