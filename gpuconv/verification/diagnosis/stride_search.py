"""Finds a stride that no alignment rule would suggest, by trying every candidate on a few samples.

With the stride that the converter really used, the input's samples correlate with the output's samples.
"""

from dataclasses import replace

import numpy as np

from gpuconv.model.frames import FrameFormat
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.memory import as_values
from gpuconv.verification.diagnosis.settings import NO_FLIPS, FaultSettings

_SAMPLES = 96
_MAX_ROW_PADDING = 1024  # In bytes.


def measured_stride(model: FaultModel, settings: FaultSettings, side: str, frame_format: FrameFormat) -> int:
    """Return the stride of the side "in" or "out" that gives samples nearest to a weighted sum of the other side's."""
    frame, format, plane, grid = model.frame, frame_format.format, frame_format.layout.planes[0], model.grids[0]
    picked = np.random.default_rng(0).permutation(len(grid.rows) * len(grid.columns))[:_SAMPLES]
    at = np.array([grid.columns[picked % len(grid.columns)], grid.rows[picked // len(grid.columns)]])
    flips = np.not_equal(settings.sampling.flips if side == "in" else False, settings.storage.out_flips)
    at = np.where(flips[:, None], np.array(frame.frame_format.size)[:, None] - 1 - at, at)
    data, other_side = frame.result, model.inputs(settings.sampling, 0)[:3]
    if side == "in":  # Map the centres of the output's pixels back to the input.
        *position, divisor = np.linalg.solve(model.spec.transform, np.vstack([at + 0.5, np.ones(len(picked))]))
        at = np.clip(np.nan_to_num(position / divisor), 0, np.array(frame_format.size)[:, None] - 1).astype(np.intp)
        full_size = (index for index in frame.colours if not frame.components[index].subsampled)
        stored = replace(settings.storage, out_flips=NO_FLIPS)
        data, other_side = frame.source, np.array([model.actual(index, stored) for index in full_size])

    first = format.in_memory_order[0] if format.tensor_layout == "chw" else format.components[0]
    strides = np.arange(0, max(2 * plane.stride, plane.stride + _MAX_ROW_PADDING), format.sample_bytes)[1:]
    places = (plane.offset + first.offset + at[0] * first.step + np.outer(strides, at[1])) // format.sample_bytes
    words, other_side = np.frombuffer(data, format.dtype, len(data) // format.sample_bytes), other_side[:, picked]
    inside = (places < len(words)) & ~np.isnan(other_side).any(axis=0)
    values, other_side = as_values(words.take(places, mode="clip"), inside), np.nan_to_num(other_side)
    values = np.nan_to_num(values - np.nansum(values, axis=1, keepdims=True) / inside.sum(axis=1, keepdims=True))
    axes, sizes, _ = np.linalg.svd((other_side - other_side.mean(axis=1, keepdims=True)).T, full_matrices=False)
    shares = np.square(values @ axes[:, sizes > 1e-3 * sizes[0]]).sum(axis=1) / (np.square(values).sum(axis=1) + 1e-9)
    # Samples past the frame's end are left out, which lowers the explained share. The divisor corrects that.
    known = inside.mean(axis=1)
    return int(strides[np.where(known > 1 / 3, shares / known**0.7, 0).argmax()])
