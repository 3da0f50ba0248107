"""Draws the image of `--diff`: the expected frame, the frame under test, and their amplified difference."""

import numpy as np

from gpuconv.backends.reference import component_view, stored
from gpuconv.filetypes.contact_sheet import ContactSheet, Panel
from gpuconv.model.buffers import Bytes
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.verification.against.mismatches import convert_format
from gpuconv.verification.diagnosis import TestFrame
from gpuconv.verification.diagnosis.memory import Values

_MAX_SIDE = 960
_GAINS = (64, 32, 16, 8, 4, 2)
_MAX_BRIGHTNESS = 200  # the gain is the largest that keeps all but the most extreme differences below this


def write_diff(sheet: ContactSheet, test_frame: TestFrame, index: int) -> None:
    """Write the three panels for one frame. `index` is the index of its input frame."""
    found = [test_frame.actual(number) for number in range(len(test_frame.components))]
    errors = test_frame.excess
    large_error = max(float(np.quantile(error[::3, ::3], 0.995)) for error in errors)
    gain = next((gain for gain in _GAINS if gain * large_error <= _MAX_BRIGHTNESS), 1)
    legend = " (Y is red, U is green, V is blue)" if test_frame.frame_format.format.model == "yuv" else ""
    panels = [
        Panel(f"Expected (frame {index})", _as_rgb(test_frame, test_frame.exact)),
        Panel("Found", _as_rgb(test_frame, found)),
        Panel(f"Difference x {gain}{legend}", _difference_picture(test_frame, errors, gain)),
    ]
    sheet.write(panels, columns=3, max_side=_MAX_SIDE)


def _as_rgb(test_frame: TestFrame, planes: list[Values]) -> Bytes:
    """Convert planes on the 8-bit scale to an RGB picture. Alpha is left out."""
    format, (width, height) = test_frame.frame_format.format, test_frame.frame_format.size
    if format.model != "yuv":
        return np.dstack([stored(planes[number % len(test_frame.colours)], np.uint8) for number in range(3)])
    planar = next(row for row in FORMATS.values() if (row.model, row.subsampling) == ("yuv", format.subsampling))
    matrix, range_, siting, _ = test_frame.spec.result_colour.values
    frame_format = FrameFormat.packed(planar, test_frame.frame_format.size, ColourTags(matrix, range_, siting))
    data = np.zeros(frame_format.layout.frame_bytes, np.uint8)
    for part, plane in zip(planar.components, planes, strict=False):
        component_view(data, frame_format, part)[:] = stored(plane, np.uint8)
    return convert_format(data, frame_format, FORMATS["rgb"])[0].reshape(height, width, 3)


def _difference_picture(test_frame: TestFrame, errors: list[Values], gain: int) -> Bytes:
    """Return the amplified errors as an RGB picture. Errors in alpha are drawn in white.

    The sheet shrinks a large picture. Each block that will become one pixel is filled with its largest error, so that
    a single wrong sample stays visible.
    """
    width, height = test_frame.frame_format.size
    block, planes = -(-max(width, height) // _MAX_SIDE), []
    for error, part in zip(errors, test_frame.components, strict=True):
        across, down = test_frame.frame_format.format.subsampling if part.subsampled else (1, 1)
        plane = error.repeat(down, 0).repeat(across, 1)[:height, :width]
        for axis in (0, 1):
            plane = np.maximum.reduceat(plane, np.arange(0, plane.shape[axis], block), axis)
        planes.append(plane)
    colours = np.dstack([planes[number % len(test_frame.colours)] for number in range(3)])
    if len(planes) == 4 and np.median(planes[3]) < 1:  # alpha that is wrong everywhere would hide the other errors
        colours = np.maximum(colours, planes[3][..., None])
    return stored(colours * gain, np.uint8).repeat(block, 0).repeat(block, 1)[:height, :width]
