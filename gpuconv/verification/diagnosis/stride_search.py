"""Finds a stride or a plane start that no alignment rule would suggest, by trying every candidate on a few samples.

Under the layout that the converter really used, the input's samples correlate with the output's samples.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuconv.model.formats import Component
from gpuconv.model.frames import FrameFormat
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.memory import Indices, Values, as_values
from gpuconv.verification.diagnosis.settings import NO_FLIPS, FaultSettings, Padding

_SAMPLES = 96
_MAX_ROW_PADDING = 1024  # In bytes.
_MAX_PADDING_ROWS = 256


class Side(NamedTuple):
    """The input or the output, as the buffer whose layout is being searched for."""

    model: FaultModel
    settings: FaultSettings
    name: str  # "in" or "out".
    frame_format: FrameFormat


def likely_strides(side: Side) -> list[int]:
    """Return the correct stride, the stride without padding, and the one that correlates best with the other side."""
    format, plane = side.frame_format.format, side.frame_format.layout.planes[0]
    is_planar_rgb = format.model == "rgb" and format.tensor_layout == "chw"
    component = format.in_memory_order[0] if is_planar_rgb else format.components[0]
    longest = max(2 * plane.stride, plane.stride + _MAX_ROW_PADDING)
    strides = np.arange(format.sample_bytes, longest + 1, format.sample_bytes)
    rows, columns, other_side = _matching_samples(side, component)
    offsets = plane.offset + component.offset + columns * component.step + np.outer(strides, rows)
    return list(dict.fromkeys((plane.stride, plane.row_bytes, *strides[_best_row(side, offsets, other_side)].tolist())))


def likely_starts(side: Side, padding: Padding) -> tuple[int, ...]:
    """Return the plane starts that correlate best with the other side.

    Each plane after the first may be a whole number of rows away from its start in `padding`, or at a round address.
    """
    format, starts, powers = side.frame_format.format, list(padding.starts), 2 ** np.arange(2, 17)
    for plane in range(1, len(starts)):
        component = next(component for component in format.components if component.plane == plane)
        # A plane usually moves as far as the plane before it has moved.
        stride, usual = padding.strides[plane], starts[plane] + starts[plane - 1] - padding.starts[plane - 1]
        unpadded = format.layout(side.frame_format.size).planes[plane].offset
        rows_away = usual + stride * np.arange(-_MAX_PADDING_ROWS, _MAX_PADDING_ROWS + 1)
        candidates = np.concatenate([[usual, unpadded], rows_away, usual + powers, -(-usual // powers) * powers])
        candidates = candidates[candidates > starts[plane - 1]]
        rows, columns, other_side = _matching_samples(side, component)
        offsets = candidates[:, None] + component.offset + columns * component.step + rows * stride
        starts[plane] = int(next(iter(candidates[_best_row(side, offsets, other_side)]), usual))
    return tuple(starts)


def _matching_samples(side: Side, component: Component) -> tuple[Indices, Indices, Values]:
    """Pick some samples of a component. Returns their rows, their columns, and the other side's values at each."""
    model, settings, name, frame_format = side
    frame, framing = model.frame, model.spec.framing
    indices = [index for index in frame.colours if frame.components[index].subsampled == component.subsampled] or [0]
    grid = model.grids[indices[0]]
    picked = np.random.default_rng(0).permutation(len(grid.rows) * len(grid.columns))[:_SAMPLES]
    positions = np.array([grid.columns[picked % len(grid.columns)], grid.rows[picked // len(grid.columns)]])
    out_flips = _column(settings.storage.out_flips)
    if name == "out":
        lengths = _column(frame.format.samples(component, frame_format.size))
        columns, rows = np.where(out_flips, lengths - 1 - positions, positions)
        return rows, columns, model.inputs(settings.sampling, indices[0])[:3, picked]

    # Map the centres of the output's samples back to the stored input, as fractions of its size.
    centres = (positions + 0.5) * _column(frame.subsampling(frame.components[indices[0]].subsampled))
    centres = np.where(_column(settings.sampling.flips) != out_flips, _column(framing.size) - centres, centres)
    x, y, divisor = np.linalg.solve(framing.transform, np.vstack([centres, np.ones(len(picked))]))
    fractions = np.array([x, y]) / np.where(divisor, divisor, 1) / _column(framing.upright)
    fractions = np.where(_column(framing.source_orientation.flips), 1 - fractions, fractions)
    fractions = fractions[::-1] if framing.source_orientation.transposed else fractions
    lengths = _column(frame_format.format.samples(component, frame_format.size))
    columns, rows = np.clip(fractions * lengths, 0, lengths - 1).astype(np.intp)
    storage = replace(settings.storage, out_flips=NO_FLIPS)
    return rows, columns, np.array([model.actual(index, storage)[picked] for index in indices])


def _column(pair: tuple[float, float]) -> Indices:
    """Shape a pair for x and y so that it broadcasts over positions, which have a row of x and a row of y."""
    return np.reshape(pair, (2, 1))


def _best_row(side: Side, offsets: Indices, other_side: Values) -> list[int]:
    """Find the row of byte offsets whose samples are nearest to a weighted sum of the other side's components.

    Returns a list with the index of that row, or an empty list if no row correlates well enough.
    """
    data = side.model.frame.source if side.name == "in" else side.model.frame.result
    format = side.frame_format.format
    words = np.frombuffer(data, format.dtype, len(data) // format.sample_bytes)
    places = offsets // format.sample_bytes
    inside = (places < len(words)) & ~np.isnan(other_side).any(axis=0)
    counts = np.maximum(inside.sum(axis=1, keepdims=True), 1)
    values = as_values(words.take(places, mode="clip"), np.ones(len(places), bool)) * inside
    values = (values - values.sum(axis=1, keepdims=True) / counts.astype(np.float32)) * inside
    other_side = np.nan_to_num(other_side)
    axes, sizes, _ = np.linalg.svd((other_side - other_side.mean(axis=1, keepdims=True)).T, full_matrices=False)
    explained = np.square(values @ axes[:, sizes > 1e-3 * sizes[0]]).sum(axis=1)
    # Samples past the frame's end are left out, which lowers the explained share. The last factor corrects that.
    shares = explained / (np.square(values).sum(axis=1) + 1e-9) * (places.shape[1] / counts[:, 0]) ** 0.7
    shares[counts[:, 0] < places.shape[1] / 3] = 0
    return [int(shares.argmax())] if shares.max() > 0.2 else []
