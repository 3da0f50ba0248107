"""Chooses a palette for a picture, and maps the picture to it.

A colour is one 32-bit word, whose bytes are R, G, B and 255. A palette is a sorted array of different colours. Every
sum is of whole numbers and is exact, so the result is the same on every machine.
"""

import heapq
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gpuconv.model.buffers import Bytes

Colours: TypeAlias = NDArray[np.uint32]
_Numbers: TypeAlias = NDArray[np.int64]

_SAMPLED_PIXELS = 2**17  # A palette is chosen from about this many pixels.
_MAX_POINTS = 6000  # Similar colours are merged until there are no more than this.
_DOMINANT_SHARE = 1 / 50  # A colour with this share of the pixels is kept exactly, so that flat areas are not dithered.
_REFINEMENTS = 2  # the rounds of k-means
_WORTH_A_CHANGE = 0.6  # A new palette must reduce the error to this share of the earlier palette's.


def channels_of(colours: Colours) -> Bytes:
    """Return R, G, B and A along a new last axis."""
    return np.ascontiguousarray(colours)[..., None].view(np.uint8)


def few_colours(colours: Colours, most: int) -> Colours | None:
    """Return the palette that has exactly these colours, or None if there are more than `most`."""
    if len(np.unique(_sample(colours, 16 * most))) > most:  # This is quick, and settles it for most photographs.
        return None
    palette = np.unique(colours)
    return palette if len(palette) <= most else None


def choose_palette(colours: Colours, size: int, earlier: Colours | None) -> Colours:
    """Return a palette of at most `size` colours. It is `earlier`, if that suits these colours nearly as well."""
    distinct, counts = np.unique(_sample(colours, _SAMPLED_PIXELS), return_counts=True)
    dominant = distinct[counts >= _DOMINANT_SHARE * counts.sum()]
    points, weights = _merged(_points_of(distinct), counts)
    weights = np.sqrt(16 * weights).astype(np.int64)  # This favours rare colours, whose errors catch the eye.
    fixed = _points_of(dominant)
    centres = _split(points, weights, size - len(fixed))
    for _ in range(_REFINEMENTS):
        nearest = _nearest(points, np.vstack([centres, fixed]))[0]
        is_free = nearest < len(centres)
        if is_free.any():
            centres = _means(points[is_free], weights[is_free], nearest[is_free])[0]
    centres = np.vstack([centres, fixed])
    if earlier is not None and np.isin(dominant, earlier).all():
        # The fourth power of the distances makes a small area count, if the earlier palette has nothing near it.
        new_error, old_error = (weights @ _nearest(points, each)[1] ** 2 for each in (centres, _points_of(earlier)))
        if new_error >= _WORTH_A_CHANGE * old_error:
            return earlier
    return np.unique((centres @ [1, 2**8, 2**16] + 0xFF000000).astype(np.uint32))


def dither(picture: Colours, palette: Colours) -> Bytes:
    """Return a palette index for each pixel, with Floyd-Steinberg dithering. A colour of the palette stays exact."""
    holder = Image.new("P", (1, 1))
    holder.putpalette(channels_of(palette)[:, :3].tobytes())
    dithered = np.asarray(Image.fromarray(channels_of(picture)).convert("RGB").quantize(palette=holder))
    exact = indices_in(palette, picture)
    return np.where(palette[exact] == picture, exact, dithered)


def indices_in(palette: Colours, colours: Colours) -> Bytes:
    """Return the index of each colour in the palette. A colour that is not there gets some valid index."""
    return np.searchsorted(palette[:-1], colours).astype(np.uint8)


def squared_distances(first: Colours, second: Colours) -> NDArray[np.int32]:
    """Return the sum of the squared differences of R, G, B and A, for each pair of colours."""
    differences = np.subtract(channels_of(first), channels_of(second), dtype=np.int32)
    return np.asarray(np.einsum("...c,...c->...", differences, differences))


def _sample(colours: Colours, count: int) -> Colours:
    """Return at most `count` of the colours. The steps are irregular, so that they follow no pattern of a picture."""
    flat = colours.reshape(-1)
    if len(flat) <= count:
        return flat
    numbers = np.arange(count)
    return flat[numbers * len(flat) // count + (numbers * 2_654_435_761 >> 16) % (len(flat) // count)]


def _points_of(colours: Colours) -> _Numbers:
    return channels_of(colours)[:, :3].astype(np.int64)


def _merged(points: _Numbers, weights: _Numbers) -> tuple[_Numbers, _Numbers]:
    """Merge the points in ever larger cubes, until few enough are left."""
    bits = 0
    while len(points) > _MAX_POINTS:
        bits += 1
        points, weights = _means(points, weights, (points >> bits) @ [1, 2**8, 2**16])
    return points, weights


def _means(points: _Numbers, weights: _Numbers, labels: NDArray[Any]) -> tuple[_Numbers, _Numbers]:
    """Return the rounded mean and the total weight of each group of points that have the same label."""
    groups = np.unique(labels, return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    sums = np.column_stack([np.bincount(groups, weights * channel) for channel in points.T])
    return np.rint(sums / totals[:, None]).astype(np.int64), totals.astype(np.int64)


def _split(points: _Numbers, weights: _Numbers, count: int) -> _Numbers:
    """Return the means of at most `count` groups. The group with the largest error is cut in two, again and again."""
    moments = np.column_stack([weights, weights[:, None] * points, weights[:, None] * points**2])

    def group(members: NDArray[Any]) -> tuple[float, int, int, list[float], NDArray[Any]]:
        """Return the negated error, a member that breaks ties, the widest axis, the mean, and the members."""
        total, *sums = moments[members].sum(axis=0).tolist()
        errors = [sums[3 + axis] - sums[axis] ** 2 / total for axis in range(3)]
        mean = [value / total for value in sums[:3]]
        return -(errors[0] + errors[1] + errors[2]), int(members[0]), errors.index(max(errors)), mean, members

    groups = [group(np.arange(len(points)))]
    while len(groups) < count and groups[0][0] < 0:
        _, _, axis, mean, members = groups[0]
        is_low = points[members, axis] <= mean[axis]
        heapq.heapreplace(groups, group(members[is_low]))
        heapq.heappush(groups, group(members[~is_low]))
    return np.rint([mean for _, _, _, mean, _ in groups]).astype(np.int64)


def _nearest(points: _Numbers, centres: _Numbers) -> tuple[NDArray[Any], _Numbers]:
    """Return the index of the nearest centre for each point, and the squared distance to it."""
    scores = points.astype(np.float32) @ (-2 * centres.T).astype(np.float32)
    scores += (centres**2).sum(axis=1).astype(np.float32)
    nearest = scores.argmin(axis=1)
    return nearest, ((points - centres[nearest]) ** 2).sum(axis=1)
