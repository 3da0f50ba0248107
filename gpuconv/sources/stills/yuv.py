"""Converts the YUV of a still to RGB with gpuconv's own kernels, where the decoding library would be inexact."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size
from gpuconv.options.table import Options
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.sources.colour_tags import MATRIX_NAMES, Codes

STILL_MATRICES = MATRIX_NAMES | {2: "bt601"}  # A still whose matrix is unspecified has BT.601, whatever its size.
_FAMILIES = {(1, 1): "yuv444p", (2, 1): "yuv422p", (2, 2): "yuv420p"}  # by subsampling


def planes_to_rgb(
    planes: Sequence[NDArray[Any]],
    depth: int,
    codes: Codes,
    subsampling: tuple[int, int] = (1, 1),
    siting: str = "left",
) -> NDArray[Any]:
    """Convert Y, U and V to RGB of the same depth. A fourth plane is alpha, and is passed on as it is.

    The matrix must be one of `STILL_MATRICES`.
    """
    (height, width), has_alpha = planes[0].shape, len(planes) > 3
    format = find_format(_FAMILIES[subsampling] + ("" if depth == 8 else str(depth)))
    assert format
    tags = ColourTags(STILL_MATRICES[codes.matrix], "full" if codes.is_full_range else "limited", siting)
    result = ("rgba" if has_alpha else "rgb") if depth == 8 else f"{'gbrap' if has_alpha else 'gbrp'}{depth}"
    plan = build_plan(
        build_spec(FrameFormat.packed(format, Size(width, height), tags), Options(format=FORMATS[result]))
    )
    frame = np.concatenate(planes[:3], axis=None).view(np.uint8)
    samples = convert_frames(CpuBackend(), plan, frame[None]).view(format.dtype)
    if depth == 8:
        samples = samples.reshape(height, width, -1)
    else:  # The planes are in the order G, B, R, A.
        samples = samples.reshape(-1, height, width)[[2, 0, 1, 3][: len(planes)]].transpose(1, 2, 0)
    if has_alpha:
        samples[..., 3] = planes[3]
    return samples
