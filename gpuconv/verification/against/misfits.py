"""A frame whose header says that it has another size, type or layout than the options describe."""

from typing import Any

import numpy as np

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import FORMATS, PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import ROTATIONS, UNROTATED, Resize, Size
from gpuconv.options.table import Options, as_flags
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.verification.against.likeness import correlation, glance, right_frame
from gpuconv.verification.diagnosis.variants.position import turning_options
from gpuconv.verification.results import Cause

Changes = dict[str, Any]  # to the options


def converted(data: Bytes, frame_format: FrameFormat, format: PixelFormat) -> tuple[Bytes, FrameFormat]:
    spec = build_spec(frame_format, Options(format=format, tonemap="off"))
    return convert_frames(CpuBackend(), build_plan(spec), data[None])[0], spec.result


def as_expected(data: Bytes, frame_format: FrameFormat, format: PixelFormat) -> tuple[Bytes, FrameFormat]:
    """An image upright, and in the expected format if nothing is lost so. Libraries add opaque alpha unasked."""
    given = frame_format.format
    if not frame_format.still or (given == format and frame_format.orientation == UNROTATED):
        return data, frame_format
    plain = plain_format(1 if given.model == "gray" else 4 if given.has_alpha else 3, given.depth)
    data, frame_format = converted(data, frame_format, plain)
    if plain.depth == format.depth:
        other = converted(data, frame_format, format)
        if np.array_equal(converted(*other, plain)[0], data):
            return other
    return data, frame_format


def described_misfits(
    name: str, data: Bytes, frame_format: FrameFormat, spec: Spec, source: Bytes
) -> tuple[list[Cause], Changes]:
    expected, format = spec.result, frame_format.format
    causes: list[Cause] = []
    changes: Changes = {}
    if frame_format.size != expected.size:
        changes, flags = size_changes(frame_format.size, spec)
        fix = "Make it that size, or give verify the --resize, --crop or --rotate that it was made with."
        if frame_format.size[::-1] == expected.size:
            fix = "Width and height are exchanged. Sizes here are width first; an array's shape has the height first."
            if turning := _quarter_turn(data, frame_format, spec, source):
                changes, flags = turning, as_flags(turning)
                fix = "It is turned by a quarter. Apply the rotation that the input is tagged with, and no other."
        causes.append(Cause("size", f"{name} is {frame_format.size}, and should be {expected.size}.", fix, flags))
    if format != expected.format:
        more, flags = format_changes(format, data, spec)
        changes |= more
        layouts = format.tensor_layout.upper(), expected.format.tensor_layout.upper()
        if layouts[0] != layouts[1] and format.as_tensor(layout=expected.format.tensor_layout) == expected.format:
            message = f"The shape of {name} is {layouts[0]}, and should be {layouts[1]}."
            causes.append(Cause("layout", message, "Transpose it.", flags))
        else:
            message = f"{name} holds {format.title}, and should hold {expected.format.title}."
            causes.append(Cause("format", message, "Write that format, or verify with the flags.", flags))
    return causes, changes


def _quarter_turn(data: Bytes, frame_format: FrameFormat, spec: Spec, source: Bytes) -> Changes:
    """The options that turn the input as this frame is turned, if it is."""
    framing = spec.framing
    if framing.resamples or framing.size != framing.rotated:
        return {}
    found, right = glance(data, frame_format), glance(right_frame(spec, source), spec.result)
    quarters = max((0, 1, 3), key=lambda count: correlation(found, np.rot90(right, -count)))
    return turning_options(framing.rotation.then(ROTATIONS[str(90 * quarters)])) if quarters else {}


def size_changes(size: Size, spec: Spec) -> tuple[Changes, list[str]]:
    if spec.framing.warp:
        return {"warp_size": size}, ["--warp-size", str(size)]
    return {"resize": Resize(*size), "fit": None, "no_enlarge": False}, ["--resize", str(size)]


def format_changes(format: PixelFormat, data: Bytes, spec: Spec) -> tuple[Changes, list[str]]:
    """Floats that were not expected have the white that their values suggest."""
    expected = spec.result.format
    changes: Changes = {"format": FORMATS[format.name], "layout": None}
    flags = ["--format", format.name] * (format.name != expected.name)
    if format.model != "yuv" and format.tensor_layout != FORMATS[format.name].tensor_layout:
        changes["layout"] = format.tensor_layout
    flags += ["--layout", format.tensor_layout] * (
        format.model != "yuv" and format.tensor_layout != expected.tensor_layout
    )
    if not format.is_float or len(format.components) != len(expected.components):
        changes |= {"mean": None, "std": None}
    if not format.is_float:
        return changes | {"dtype": None, "white": None}, flags
    changes["dtype"] = format.dtype
    if not expected.is_float and np.mean(data.view(format.dtype)[::61] > 2) > 0.01:
        changes["white"] = 255.0
        flags += ["--white", "255"]
    if format.dtype != ("float32" if "white" in changes else expected.dtype):
        flags += ["--dtype", format.dtype]
    return changes, flags
