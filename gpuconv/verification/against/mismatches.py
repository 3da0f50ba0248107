"""Reports a mismatch: a frame under test whose size, format or tensor layout is not what the options describe.

A mismatch always fails the file. It comes with the changes that make the options describe the frame as it is, so that
its samples can still be measured and diagnosed.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuconv.backends.base import convert_frames
from gpuconv.backends.cpu import CpuBackend
from gpuconv.filetypes.target import Target
from gpuconv.model.buffers import Bytes
from gpuconv.model.formats import FORMATS, PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import UNROTATED, Resize, Size
from gpuconv.options.table import Options, as_flags
from gpuconv.planning.colour_management import OutputNeeds
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import Spec, build_spec
from gpuconv.verification.results import Cause

OptionChanges = dict[str, Any]  # new values for fields of `Options`
Mismatches = tuple[list[Cause], OptionChanges]


def convert_on_cpu(spec: Spec, source: Bytes) -> Bytes:
    """Convert one frame. This is much faster than the reference, and exact enough for a rough comparison."""
    return np.asarray(convert_frames(CpuBackend(), build_plan(spec), source[None])[0])


def convert_format(data: Bytes, frame_format: FrameFormat, format: PixelFormat) -> tuple[Bytes, FrameFormat]:
    """Return one frame upright and in another pixel format, with its new frame format. Its colour space is kept."""
    dtype = format.dtype if format.is_float else None
    spec = build_spec(frame_format, Options(format=FORMATS[format.name], dtype=dtype, colorspace="keep"))
    return convert_on_cpu(spec, data), spec.result


def normalise(data: Bytes, actual: FrameFormat, spec: Spec, target: Target) -> tuple[Bytes, FrameFormat]:
    """Make a decoded frame upright, and remove the differences from the result of `spec` that are not mismatches.

    An encoder may have to round an odd side up. An image may have another format if no sample changes, because image
    libraries often add an opaque alpha channel without being asked.
    """
    expected, format = spec.result.format, actual.format
    # With --as-stored, the input is not made upright. Nor then is a video that is stored in the same way.
    is_as_stored = (spec.framing.source_orientation, spec.framing.upright) == (UNROTATED, spec.source.visible)
    like = spec.source if is_as_stored and target.is_video else spec.result
    is_upright = all(getattr(actual, key) == getattr(like, key) for key in ("orientation", "pixel_aspect", "hidden"))
    if target.is_video:
        if not is_upright:
            needs = OutputNeeds(format, even_sides=bool(target.type.container))
            upright = build_spec(actual, Options(colorspace="keep"), needs=needs)
            data, actual = convert_on_cpu(upright, data), upright.result
        is_rounded = target.type.container and actual.size == tuple(side + side % 2 for side in spec.result.size)
        return data, replace(actual, size=spec.result.size) if is_rounded else actual
    if format == expected and is_upright:
        return data, actual
    plain = plain_format(1 if format.model == "gray" else 4 if format.has_alpha else 3, format.depth)
    if format.is_float or (len(plain.components), format.depth) == (len(expected.components), expected.depth):
        plain = (plain if format.is_float else expected).as_tensor(format.dtype)
    data, actual = convert_format(data, actual, plain)
    converted = convert_format(data, actual, expected)
    is_same = plain.dtype == expected.dtype and np.array_equal(convert_format(*converted, plain)[0], data)
    return converted if is_same else (data, actual)


def header_mismatches(name: str, data: Bytes, actual: FrameFormat, spec: Spec, options: Options) -> Mismatches:
    """Return how `actual`, which comes from a file's header, differs from the result of `spec`, and the changes."""
    expected, format = spec.result, actual.format
    causes, changes = list[Cause](), OptionChanges()
    if actual.size != expected.size:
        changes, flags = size_changes(actual.size, options)
        fix = f"Write {expected.size}, or give verify the size, crop and rotation that the file was made with."
        if actual.size[::-1] == expected.size:
            fix = "Check the rotation, and the order of the sides. An array's shape has the height before the width."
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
    for key in ("matrix", "range") if format.model == expected.format.model == "yuv" else ():
        if (tag := getattr(actual.tags, key)) and tag != (right := getattr(spec.result_colour.values, key)):
            fix = f"Correct the tag. If it is intended, give verify --out-{key} {tag}."
            causes.append(Cause("tags", f"The {key} of {name} is tagged as {tag}, but should be {right}.", fix))
    return causes, changes


def size_changes(size: Size, options: Options) -> tuple[OptionChanges, list[str]]:
    """Return the option changes that give a result of this size, and the same changes as flags.

    The flags change the option that set the size. `--shorter-side` cannot set both sides, so it gets none.
    """
    if options.warp or options.center_crop:
        return (changes := {"warp_size" if options.warp else "center_crop": size}), as_flags(changes)
    flags = [] if options.shorter_side else ["--resize", str(size)]
    return {"resize": Resize(*size), "no_enlarge": False, **dict.fromkeys(("fit", "shorter_side", "rounding"))}, flags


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
