"""Draws the image of `--diff`: the expected frame, the frame under test, and their amplified difference."""

import numpy as np

from gpuconv.backends.reference import stored
from gpuconv.filetypes.contact_sheet import ContactSheet, Panel
from gpuconv.model.buffers import Bytes
from gpuconv.verification.diagnosis import TestFrame
from gpuconv.verification.diagnosis.colour_matrices import decoding_and_encoding
from gpuconv.verification.diagnosis.memory import Values

_MAX_SIDE = 960
_GAINS = (64, 32, 16, 8, 4, 2)
_MAX_BRIGHTNESS = 200  # the gain is the largest that keeps all but the most extreme differences below this


def write_diff(sheet: ContactSheet, frame: TestFrame, index: int) -> None:
    """Write the three panels for one frame. `index` is the index of its input frame."""
    found = [frame.actual(number) for number in range(len(frame.components))]
    errors = frame.excess
    large_error = max(float(np.quantile(error[::3, ::3], 0.995)) for error in errors)
    gain = next((gain for gain in _GAINS if gain * large_error <= _MAX_BRIGHTNESS), 1)
    legend = " (Y is red, U is green, V is blue)" if frame.format.model == "yuv" else ""
    panels = [
        Panel(f"Expected (frame {index})", _as_rgb(frame, frame.exact)),
        Panel("Found", _as_rgb(frame, found)),
        Panel(f"Difference x {gain}{legend}", _difference_picture(frame, errors, gain)),
    ]
    sheet.write(panels, columns=3, max_side=_MAX_SIDE)


def _pixels(frame: TestFrame, planes: list[Values]) -> Values:
    """Stack the planes as the channels of one picture. Chroma is repeated, and grey fills three channels."""
    width, height = frame.frame_format.size
    sizes = (frame.subsampling(part.subsampled) for part in frame.components)
    full = [plane.repeat(y, 0).repeat(x, 1)[:height, :width] for plane, (x, y) in zip(planes, sizes, strict=True)]
    return np.dstack(full * 3 if len(full) == 1 else full)


def _as_rgb(frame: TestFrame, planes: list[Values]) -> Bytes:
    """Convert planes on the 8-bit scale to an RGB picture. Alpha is left out."""
    to_rgb = np.linalg.inv(decoding_and_encoding(frame.spec)[1]) if frame.format.model == "yuv" else np.eye(4)
    return stored(_pixels(frame, planes)[..., :3] @ to_rgb[:3, :3].T + to_rgb[:3, 3], np.uint8)


def _difference_picture(frame: TestFrame, errors: list[Values], gain: int) -> Bytes:
    """Return the amplified errors as an RGB picture. Errors in alpha are drawn in white.

    The sheet shrinks a large picture. Each block that will become one pixel is filled with its largest error, so that
    a single wrong sample stays visible.
    """
    width, height = frame.frame_format.size
    block, worst = -(-max(width, height) // _MAX_SIDE), _pixels(frame, errors)
    for axis in (0, 1):
        worst = np.maximum.reduceat(worst, np.arange(0, worst.shape[axis], block), axis)
    # Alpha that is wrong everywhere would hide the other errors.
    shows_alpha = len(errors) == 4 and np.median(worst[..., 3]) < 1
    colours = np.maximum(worst[..., :3], worst[..., 3:] if shows_alpha else 0)
    return stored(colours * gain, np.uint8).repeat(block, 0).repeat(block, 1)[:height, :width]
