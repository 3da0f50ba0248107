"""Helpers that need only NumPy, so that the backend tests can use them on a bare GPU machine."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.reference import component_view, evaluate, values_of
from gpuconv.model.formats import FrameLayout
from gpuconv.options.table import Options
from gpuconv.planning.plan import build_plan
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.planning.spec import build_spec
from gpuconv.verification import cases

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
MEDIA = Path(os.environ.get("GPUCONV_TEST_MEDIA", ROOT.parent / "shared" / "media")).resolve()

# Written out here, so that a change to the product's tolerance cannot loosen the tests.
PROMISED = 0.52


def spec_for(size, in_format="i420", decoded=False, **given):
    options = Options.parse(given | {"in_size": size, "in_format": in_format})
    picture = replace(raw_frame_format(options.in_format, options.in_size, options), decoded=decoded)
    if not options.pictures:
        return build_spec(picture, options)
    from gpuconv.sources.layers import still_layers

    return build_spec(picture, options, still_layers(options, print))


def noise(spec, frames=1, seed=0):
    return cases.noise(spec.source, frames, np.random.default_rng(seed))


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
    bands = list(evaluate(spec, frame))
    parts = spec.result.format.components
    return np.dstack([np.vstack([band.exact for band in bands if band.component == part]) for part in parts])


def assert_promised(spec, source, result):
    """The first promise of docs/pixels.md, for one frame."""
    format, white = spec.result.format, spec.result.white
    loose = spec.framing.warp or spec.conversion or any(layer.spec.conversion for layer in spec.layers)
    for part, rows, wanted, trust in evaluate(spec, source):
        actual = values_of(result, spec.result, part)[rows]
        if format.is_float:
            std = dict(zip(format.components, spec.std, strict=True)).get(part, 1)
            limit = white / abs(std) * (1 / 255 if loose else 1e-5) + np.spacing(np.abs(actual)) / 2.0
        elif (bits := format.depth_of(part)) < format.depth:
            limit = 0.5 + (1 if loose else PROMISED) * (2**bits - 1) / 255
        else:
            limit = white / 255 if loose else PROMISED if format.depth == 8 else 1
        errors = np.abs(actual - wanted) * trust
        assert (errors <= limit).all(), (part.name, errors.max(), np.argwhere(~(errors <= limit))[:3], rows)


def on_cpu(spec, frames):
    return convert_frames(CpuBackend(), build_plan(spec), frames)


def padded(picture, lead, row_padding):
    """The picture with `lead` bytes before each plane and padding after each row but the very last."""
    planes, end = [], 0
    for plane in picture.layout.planes:
        planes.append(replace(plane, offset=end + lead, stride=plane.row_bytes + row_padding))
        end += lead + plane.rows * planes[-1].stride
    return replace(picture, layout=FrameLayout(tuple(planes), end - row_padding))


def elements(random, shape, dtype):
    """Over the whole of an integer type, or floats of either sign."""
    if dtype == "float32":
        return random.uniform(-300, 300, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
