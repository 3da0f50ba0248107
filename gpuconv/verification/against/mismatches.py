"""Reports a mismatch: a frame under test whose size, format or tensor layout is not what the options describe.

A mismatch always fails the file. It comes with the changes that make the options describe the frame as it is, so that
its samples can still be measured and diagnosed.
"""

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
from gpuconv.verification.against.similarity import correlation, thumbnail
from gpuconv.verification.diagnosis.variants.position import turning_options
from gpuconv.verification.results import Cause

OptionChanges = dict[str, Any]  # new values for fields of `Options`


def convert_on_cpu(spec: Spec, source: Bytes) -> Bytes:
    """Convert one frame. This is much faster than the reference, and exact enough for a rough comparison."""
    return np.asarray(convert_frames(CpuBackend(), build_plan(spec), source[None])[0])


def convert_format(data: Bytes, frame_format: FrameFormat, format: PixelFormat) -> tuple[Bytes, FrameFormat]:
    """Return one frame upright and in another pixel format, with its new frame format."""
    spec = build_spec(frame_format, Options(format=format, tonemap="off"))
    return convert_on_cpu(spec, data), spec.result


def normalise_image(data: Bytes, frame_format: FrameFormat, expected: PixelFormat) -> tuple[Bytes, FrameFormat]:
    """Make an image upright, and convert it to the expected format if that loses nothing.

    Image libraries often add an opaque alpha channel without being asked, and that should not count as a mismatch.
    """
    actual = frame_format.format
    if not frame_format.still or (actual == expected and frame_format.orientation == UNROTATED):
        return data, frame_format
    plain = plain_format(1 if actual.model == "gray" else 4 if actual.has_alpha else 3, actual.depth)
    data, frame_format = convert_format(data, frame_format, plain)
    if plain.depth == expected.depth:
        converted = convert_format(data, frame_format, expected)
        if np.array_equal(convert_format(*converted, plain)[0], data):
            return converted
    return data, frame_format


def header_mismatches(
    name: str, data: Bytes, actual: FrameFormat, spec: Spec, source: Bytes
) -> tuple[list[Cause], OptionChanges]:
    """Return how `actual`, which comes from a file's header, differs from the result of `spec`, and the changes."""
    expected, format = spec.result, actual.format
    causes, changes = list[Cause](), OptionChanges()
    if actual.size != expected.size:
        changes, flags = size_changes(actual.size, spec)
        fix = f"Write {expected.size}, or give verify the --resize, --crop or --rotate that the file was made with."
        if actual.size[::-1] == expected.size:
            fix = "Swap the width and the height. gpuconv gives the width first, but an array's shape has it second."
            if rotation := _quarter_rotation(data, actual, spec, source):
                changes, flags = rotation, as_flags(rotation)
                fix = "The picture is rotated by 90 degrees. Apply only the rotation that the input is tagged with."
        causes.append(Cause("size", f"{name} is {actual.size}, but should be {expected.size}.", fix, flags))
    if format != expected.format:
        more_changes, flags = format_changes(format, data, spec)
        changes |= more_changes
        layout = expected.format.tensor_layout
        if format.tensor_layout != layout and format.as_tensor(layout=layout) == expected.format:
            message = f"The shape of {name} is {format.tensor_layout.upper()}, but should be {layout.upper()}."
            causes.append(Cause("layout", message, "Transpose the array.", flags))
        else:
            message = f"{name} holds {format.title}, but should hold {expected.format.title}."
            causes.append(Cause("format", message, format_fix(expected.format, flags), flags))
    return causes, changes


def _quarter_rotation(data: Bytes, frame_format: FrameFormat, spec: Spec, source: Bytes) -> OptionChanges:
    """If the frame looks rotated by 90 degrees, return the options that rotate the input in the same way."""
    framing = spec.framing
    if framing.resamples or framing.size != framing.rotated:
        return {}
    actual, expected = thumbnail(data, frame_format), thumbnail(convert_on_cpu(spec, source), spec.result)
    quarters = max((0, 1, 3), key=lambda count: correlation(actual, np.rot90(expected, -count)))
    return turning_options(framing.rotation.then(ROTATIONS[str(90 * quarters)])) if quarters else {}


def size_changes(size: Size, spec: Spec) -> tuple[OptionChanges, list[str]]:
    """Return the option changes that give a result of this size, and the same changes as flags."""
    if spec.framing.warp:
        return {"warp_size": size}, ["--warp-size", str(size)]
    replaced = dict.fromkeys(("fit", "shorter_side", "center_crop", "rounding"))
    return {"resize": Resize(*size), "no_enlarge": False, **replaced}, ["--resize", str(size)]


def format_changes(format: PixelFormat, data: Bytes, spec: Spec) -> tuple[OptionChanges, list[str]]:
    """Return the option changes that give a result in this format, and the same changes as flags.

    If the frame holds floats where integers were expected, its values show whether white is 1 or 255.
    """
    expected, layout = spec.result.format, format.tensor_layout
    changes: OptionChanges = {"format": FORMATS[format.name], "layout": None}
    flags = ["--format", format.name] if format.name != expected.name else []
    if format.model != "yuv" and layout != FORMATS[format.name].tensor_layout:
        changes["layout"] = layout
    if format.model != "yuv" and layout != expected.tensor_layout:
        flags += ["--layout", layout]
    if not format.is_float or len(format.components) != len(expected.components):
        changes |= {"mean": None, "std": None}
    if not format.is_float:
        return changes | {"dtype": None, "white": None}, flags
    changes["dtype"] = format.dtype
    if not expected.is_float and np.mean(data.view(format.dtype)[::61] > 2) > 0.01:  # a prime visits every channel
        changes["white"] = 255.0
        flags += ["--white", "255"]
    if format.dtype != ("float32" if "white" in changes else expected.dtype):  # --white implies float32
        flags += ["--dtype", format.dtype]
    return changes, flags


def format_fix(expected: PixelFormat, flags: list[str]) -> str:
    """Return the advice for a frame in the wrong format. `flags` would make verify expect that format."""
    fix = f"Write {expected.title}." if expected.is_float else f"Write {expected.title} with {expected.dtype} samples."
    return f"{fix} If the file's format is intended, give verify {' '.join(flags)}." if flags else fix
