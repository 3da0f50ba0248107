"""The picture of `--diff`: what was expected, what was found, and their difference."""

from dataclasses import replace

import numpy as np

from gpuconv.backends.reference import component_view, stored
from gpuconv.filetypes.contact_sheet import ContactSheet, Panel
from gpuconv.model.buffers import Bytes
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.verification.against.misfits import converted
from gpuconv.verification.diagnosis import Scene
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.recipe import CORRECT

_LONGEST_SIDE = 960
_GAINS = (64, 32, 16, 8, 4, 2)
_BRIGHT = 200  # what all but the wildest differences are raised towards


def write_diff(sheet: ContactSheet, scene: Scene, index: int) -> None:
    found = [scene.found(CORRECT.storing, number, *scene.everywhere(number)) for number in range(len(scene.parts))]
    errors = [np.minimum(np.abs(one - exact), 255) for one, exact in zip(found, scene.exact, strict=True)]
    errors = [np.maximum(np.nan_to_num(error) - scene.spacing(1.0) / 2, 0) for error in errors]
    typical = max(float(np.quantile(error[::3, ::3], 0.995)) for error in errors)
    gain = next((gain for gain in _GAINS if gain * typical <= _BRIGHT), 1)
    key = ", as R, G and B for Y, U and V" * (scene.frame_format.format.model == "yuv")
    panels = [
        Panel(f"Expected (frame {index})", _shown(scene, scene.exact)),
        Panel("Found", _shown(scene, found)),
        Panel(f"Difference x {gain}{key}", _difference(scene, errors, gain)),
    ]
    sheet.write(panels, columns=3, max_side=_LONGEST_SIDE)


def _shown(scene: Scene, planes: list[Values]) -> Bytes:
    """From steps to RGB, without alpha."""
    format, (width, height) = scene.frame_format.format, scene.frame_format.size
    if format.model != "yuv":
        return np.dstack([stored(planes[number % len(scene.colours)], np.uint8) for number in range(3)])
    planar = next(row for row in FORMATS.values() if (row.model, row.subsampling) == ("yuv", format.subsampling))
    matrix, range_, siting, _ = scene.spec.result_colour.values
    frame_format = replace(FrameFormat.packed(planar, scene.frame_format.size), tags=ColourTags(matrix, range_, siting))
    data = np.zeros(frame_format.layout.frame_bytes, np.uint8)
    for part, plane in zip(planar.components, planes, strict=False):
        component_view(data, frame_format, part)[:] = stored(plane, np.uint8)
    return converted(data, frame_format, FORMATS["rgb"])[0].reshape(height, width, 3)


def _difference(scene: Scene, errors: list[Values], gain: int) -> Bytes:
    """The worst of each block that becomes one pixel, so that a single wrong sample still shows. Alpha's is white."""
    width, height = scene.frame_format.size
    block, planes = -(-max(width, height) // _LONGEST_SIDE), []
    for error, part in zip(errors, scene.parts, strict=True):
        across, down = scene.frame_format.format.subsampling if part.subsampled else (1, 1)
        full = error.repeat(down, 0).repeat(across, 1)[:height, :width]
        for axis in (0, 1):
            full = np.maximum.reduceat(full, np.arange(0, full.shape[axis], block), axis)
        planes.append(full)
    colours = np.dstack([planes[number % len(scene.colours)] for number in range(3)])
    if len(planes) == 4 and np.median(planes[3]) < 1:  # alpha that is wrong everywhere would hide the rest
        colours = np.maximum(colours, planes[3][..., None])
    worst = stored(colours * gain, np.uint8)
    return worst.repeat(block, 0).repeat(block, 1)[:height, :width]
