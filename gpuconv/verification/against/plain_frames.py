"""Restates a test frame without packed and Bayer formats, because the diagnosis models only plain samples."""

from dataclasses import replace

import numpy as np

from gpuconv.backends.reference.samples import component_view, picture_plane
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat
from gpuconv.planning.packed_passes import plain_frame
from gpuconv.planning.spec import aligned
from gpuconv.verification.diagnosis import TestFrame


def with_plain_formats(frame: TestFrame) -> TestFrame:
    """Return a test frame with the same pictures. Its `expected` must already be filled in."""
    spec = frame.spec
    if not spec.source.format.is_plain:
        plain, picture = _as_plain(frame.source, spec.source)
        shift = aligned(len(picture))  # The layers follow the new picture, behind the old one.
        layers = tuple(replace(layer, offset=layer.offset + shift) for layer in spec.layers)
        source = np.concatenate([picture, np.zeros(shift - len(picture), np.uint8), frame.source])
        frame = replace(frame, spec=replace(spec, source=plain, layers=layers), source=source, raw_input=False)
    if (format := frame.format).packing:
        plain, result = _as_plain(frame.result, frame.frame_format)
        # The correct codes are rounded first, so that the coarse steps of 5 or 6 bits do not count as error.
        gains = (plain.white / (2 ** format.depth_of(part) - 1) for part in format.components)
        expected = [np.rint(plane) * gain for plane, gain in zip(frame.expected, gains, strict=True)]
        frame = replace(frame, result=result, frame_format=plain, expected=expected)
    return frame


def _as_plain(data: Bytes, frame_format: FrameFormat) -> tuple[FrameFormat, Bytes]:
    plain = plain_frame(frame_format)
    plain = plain if plain.format.is_plain else plain_frame(plain)  # Packed Bayer takes two steps.
    picture = np.empty(plain.layout.frame_bytes, np.uint8)
    for part, plain_part in zip(frame_format.format.components, plain.format.components, strict=True):
        component_view(picture, plain, plain_part)[:] = picture_plane(data, frame_format, part)
    return plain, picture
