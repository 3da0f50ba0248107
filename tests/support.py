"""Helpers that need only NumPy, so that the backend tests can use them on a bare GPU machine."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import component_view, evaluate
from gpuconv.options import Options
from gpuconv.planning.formats import FORMATS, FrameLayout
from gpuconv.planning.geometry import Size
from gpuconv.planning.picture import Picture
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"

# Written out here, so that a change to the product's tolerance cannot loosen the tests.
PROMISED = 0.52


def spec_for(size, in_format="i420", **options):
    return build_spec(Picture.packed(FORMATS[in_format], Size(*size)), Options.parse(options))


def noise(spec, frames=1, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (frames, spec.source.layout.frame_bytes), np.uint8)


def frame_of(spec, *planes):
    """One source frame from its Y, U and V, each an array or a constant."""
    frame = np.zeros(spec.source.layout.frame_bytes, np.uint8)
    for component, plane in zip(spec.source.format.components, planes, strict=True):
        component_view(frame, spec.source, component)[:] = plane
    return frame


def channels(spec, frame):
    """One output frame as (height, width, channels)."""
    return np.dstack([component_view(frame, spec.result, component) for component in spec.result.format.components])


def exact(spec, frame):
    """The unrounded reference, as (height, width, channels)."""
    return np.vstack([np.dstack(planes) for _, planes in evaluate(spec, frame)])


def on_cpu(spec, frames):
    return convert_frames(CpuBackend(), build_plan(spec), frames)


def padded(picture, lead, row_padding):
    """The picture with `lead` bytes before each plane and padding after each row but the very last."""
    planes, end = [], 0
    for plane in picture.layout.planes:
        planes.append(replace(plane, offset=end + lead, stride=plane.row_bytes + row_padding))
        end += lead + plane.rows * planes[-1].stride
    return replace(picture, layout=FrameLayout(tuple(planes), end - row_padding))
