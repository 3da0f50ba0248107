"""Finds a stride or a plane's start that no rule would suggest, by trying every one on a few samples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import Indices, Values, as_values
from gpuconv.verification.diagnosis.recipe import Padding, Recipe

_SAMPLES = 96
_MOST_PADDING = 1024  # bytes of a row
_MOST_ROWS = 256


class Side(NamedTuple):
    imitation: Imitation
    recipe: Recipe
    name: str  # "in" or "out"
    frame_format: FrameFormat


def likely_strides(side: Side) -> list[int]:
    """The right one, one with no padding, and the one under which the first component best matches the other side."""
    format, plane = side.frame_format.format, side.frame_format.layout.planes[0]
    part = (
        format.in_memory_order[0] if format.model == "rgb" and format.tensor_layout == "chw" else format.components[0]
    )
    strides = np.arange(
        format.sample_bytes, max(2 * plane.stride, plane.stride + _MOST_PADDING) + 1, format.sample_bytes
    )
    rows, columns, others = _pairs(side, part)
    best = _best(side, plane.offset + part.offset + columns * part.step + np.outer(strides, rows), others)
    return list(dict.fromkeys((plane.stride, plane.row_bytes, *strides[best].tolist())))


def likely_starts(side: Side, padding: Padding) -> tuple[int, ...]:
    """Each later plane may be whole rows away from where `padding` has it, or at a round address."""
    starts = list(padding.starts)
    for number in range(1, len(starts)):
        part = next(part for part in side.frame_format.format.components if part.plane == number)
        stride, usual = padding.strides[number], starts[number] + starts[number - 1] - padding.starts[number - 1]
        tight = side.frame_format.format.layout(side.frame_format.size).planes[number].offset
        powers = 2 ** np.arange(2, 17)
        tried = np.concatenate(
            [
                [usual, tight],
                usual + stride * np.arange(-_MOST_ROWS, _MOST_ROWS + 1),
                usual + powers,
                -(-usual // powers) * powers,
            ]
        )
        tried = tried[tried > starts[number - 1]]
        rows, columns, others = _pairs(side, part)
        best = _best(side, tried[:, None] + part.offset + columns * part.step + rows * stride, others)
        starts[number] = int(tried[best[0]]) if best else usual
    return tuple(starts)


def _pairs(side: Side, part: Component) -> tuple[Indices, Indices, Values]:
    """Some samples of a component, and what the other side has at each."""
    imitation, recipe, name, frame_format = side
    made = imitation.spec.result.format
    numbers = [n for n in imitation.scene.colours if made.components[n].subsampled == part.subsampled] or [0]
    grid = imitation.grids[numbers[0]]
    picked = np.random.default_rng(0).permutation(len(grid.rows) * len(grid.columns))[:_SAMPLES]
    at = np.array([grid.columns[picked % len(grid.columns)], grid.rows[picked // len(grid.columns)]])
    if name == "out":
        for axis in (0, 1):
            if recipe.storing.out_flips[axis]:
                at[axis] = made.samples(part, frame_format.size)[axis] - 1 - at[axis]
        return at[1], at[0], imitation.inputs(recipe.sampling, numbers[0])[:3, picked]

    framing = imitation.spec.framing
    at = (at + 0.5) * np.reshape(made.subsampling if made.components[numbers[0]].subsampled else (1, 1), (2, 1))
    for axis in (0, 1):
        if recipe.sampling.flips[axis] != recipe.storing.out_flips[axis]:
            at[axis] = framing.size[axis] - at[axis]
    x, y, divisor = np.linalg.solve(framing.transform, np.vstack([at, np.ones(len(picked))]))
    shares = np.array([x, y]) / np.where(divisor, divisor, 1) / np.reshape(framing.upright, (2, 1))
    shares = np.where(np.reshape(framing.source_orientation.flips, (2, 1)), 1 - shares, shares)
    lengths = np.reshape(frame_format.format.samples(part, frame_format.size), (2, 1))
    columns, rows = np.clip(
        shares[:: -1 if framing.source_orientation.transposed else 1] * lengths, 0, lengths - 1
    ).astype(np.intp)
    storing = replace(recipe.storing, out_flips=(False, False))
    return rows, columns, np.array([imitation.found(storing, number)[picked] for number in numbers])


def _best(side: Side, offsets: Indices, others: Values) -> list[int]:
    """The row of byte offsets whose samples are most nearly a weighted sum of the others, if any is."""
    scene, format = side.imitation.scene, side.frame_format.format
    frame = scene.source if side.name == "in" else scene.result
    words = frame[: len(frame) // format.sample_bytes * format.sample_bytes].view(format.dtype)
    places = offsets // format.sample_bytes
    inside = (places < len(words)) & ~np.isnan(others).any(axis=0)
    counts = np.maximum(inside.sum(axis=1, keepdims=True), 1)
    values = as_values(words.take(places, mode="clip"), np.ones(len(places), bool)) * inside
    values = (values - values.sum(axis=1, keepdims=True) / counts.astype(np.float32)) * inside
    others = np.nan_to_num(others)
    axes, sizes, _ = np.linalg.svd((others - others.mean(axis=1, keepdims=True)).T, full_matrices=False)
    explained = np.square(values @ axes[:, sizes > 1e-3 * sizes[0]]).sum(axis=1)
    # Samples past the frame's end hide some of what the others vary by.
    shares = explained / (np.square(values).sum(axis=1) + 1e-9) * (places.shape[1] / counts[:, 0]) ** 0.7
    shares[counts[:, 0] < places.shape[1] / 3] = 0
    return [int(shares.argmax())] if shares.max() > 0.2 else []
