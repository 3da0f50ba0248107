"""The variants of the faults that read or write samples at the wrong addresses."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

from gpuconv.errors import UsageError
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import listed
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import raw_frame_format, rounded_up
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.memory import back_to_back, padding_of, stored_rows, taken_as, with_swapped
from gpuconv.verification.diagnosis.settings import FaultSettings, Padding, Variant, variant
from gpuconv.verification.diagnosis.stride_search import measured_stride

_ACTIONS = {"in": "The converter reads the input", "out": "The converter writes the output"}


def format_option(option: str, format: PixelFormat) -> dict[str, object]:
    """Return `{option: name}` for the named format with these samples in this order, or `{}` if there is none."""

    def order(format: PixelFormat) -> tuple[object, ...]:
        places = [(sample.name, sample.plane if format.model == "yuv" else 0) for sample in format.in_memory_order]
        return places, format.filler, format.subsampling, format.depth, format.shift

    return next(({option: row.name} for row in FORMATS.values() if order(row) == order(format)), {})


def layouts(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield the other arrangements of the same samples, in the input and in the output."""
    for side, option, correct, swapped in (
        ("in", "in_format", model.spec.source.format, settings.colour.in_swapped),
        ("out", "format", model.spec.result.format, settings.colour.out_swapped),
    ):
        for format in _rearrangements(correct):
            options = format_option(option, with_swapped(format) if swapped else format)
            if format.tensor_layout != correct.tensor_layout:
                options = {"layout": format.tensor_layout} if side == "out" else {}
            message = f"{_ACTIONS[side]} as {_layout_text(format)}, but the format is {_layout_text(correct)}."
            has_options = side == "out" or model.frame.raw_input
            yield Variant(message, {f"{side}_format": format}, options if has_options else {})


def _rearrangements(format: PixelFormat) -> Iterator[PixelFormat]:
    """Yield the formats that have the same samples in another order. A mere swap of two is a different fault."""

    def contents(format: PixelFormat) -> tuple[object, ...]:
        colours = [component.name for component in format.in_memory_order if component.name not in "YA"]
        kind = format.model, format.is_plain, bool(format.filler)
        return kind, colours, len(format.components), format.subsampling, format.depth

    is_rgb = format.model == "rgb" and format.has_channels
    if is_rgb and format.tensor_layout != "nc4hw4":
        yield format.as_tensor(layout="chw" if format.tensor_layout == "hwc" else "hwc")
    for row in FORMATS.values():
        if format.model != "gray" and contents(row) == contents(format) and row.name != format.name:
            yield row.as_tensor(format.dtype, format.tensor_layout) if is_rgb else replace(row, shift=format.shift)


def _layout_text(format: PixelFormat) -> str:
    if format.model == "rgb":
        return f"{format.name.upper()} in {format.tensor_layout.upper()} order"
    planes = len({component.plane for component in format.components})
    return f"{format.name.upper()} ({('packed', 'interleaved chroma', 'planar')[min(planes, 3) - 1]})"


def paddings(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield wrong strides and plane starts, in the input and in the output."""
    source = taken_as(model.spec.source, settings.sampling.in_format, None)
    result = taken_as(model.frame.frame_format, settings.storage.out_format, None)
    for name, frame_format in (("in", source), ("out", result)):
        correct, stride = padding_of(frame_format), measured_stride(model, settings, name, frame_format)
        for padding in dict.fromkeys(_likely_paddings(frame_format, stride)):
            # If the converter had skipped whole rows of the output, the file's length would have shown it.
            multiple, remainder = divmod(padding.strides[0], correct.strides[0])
            skips_rows = name == "out" and multiple > 1 and not remainder
            imitates = settings.sampling.chroma_rows and _doubles_chroma(model, padding)
            if padding != correct and not (skips_rows or imitates):
                options = _raw_options(frame_format, padding) if name == "in" and model.frame.raw_input else {}
                yield Variant(_padding_text(name, padding, frame_format), {f"{name}_padding": padding}, options)


def _likely_paddings(frame_format: FrameFormat, measured: int) -> Iterator[Padding]:
    """Yield the paddings that a converter is likely to assume. Some may come twice, and one may be correct."""
    format, size, (first, *others) = frame_format.format, frame_format.size, frame_format.layout.planes
    rows, correct = stored_rows(frame_format), padding_of(frame_format)
    strides = first.stride, first.row_bytes, measured
    heights = dict.fromkeys((rows, size.height, *(rounded_up(size.height + 1, 2**bits) for bits in range(3, 8))))
    for stride, height in product(strides, heights if others else (rows,)):
        yield back_to_back(format, size, stride, height)
    for unit in (4, 16, 32, 64, 256):
        yield back_to_back(format, size, rounded_up(first.row_bytes + format.sample_bytes, unit), rows)
    # The stride may be counted in the wrong unit: in pixels or samples in place of bytes, or the reverse.
    for unit in {format.components[0].step, format.sample_bytes, len(format.components)} - {1}:
        for stride in (first.stride // unit // format.sample_bytes * format.sample_bytes, first.stride * unit):
            yield (padding := back_to_back(format, size, stride or first.stride, rows))
            yield correct._replace(strides=padding.strides)
    if not others:
        return
    # The rest get the later planes wrong in other ways: their starts, or their strides.
    proportional = first.stride * others[0].row_bytes // first.row_bytes // format.sample_bytes * format.sample_bytes
    for stride in strides:
        usual = back_to_back(format, size, stride, rows)
        yield correct._replace(strides=usual.strides)
        for unit in (256, 4096, 65536):
            yield usual._replace(starts=tuple(rounded_up(start, unit) for start in usual.starts))
        chroma_strides = {stride, others[0].row_bytes, others[0].stride, proportional - proportional % 2}
        for chroma_stride in chroma_strides - {usual.strides[1], 0}:
            yield back_to_back(format, size, stride, rows, chroma_stride)
            yield correct._replace(strides=(stride, *[chroma_stride] * len(others)))


def _padding_text(side: str, used: Padding, frame_format: FrameFormat) -> str:
    def spelled(numbers: tuple[int, ...]) -> str:
        return listed((f"{number:,}" for number in numbers), "and")

    text, correct = f"{_ACTIONS[side]} with the wrong padding.", padding_of(frame_format)
    if used.strides != correct.strides:
        strides = "a stride" if len(used.strides) == 1 else "plane strides"
        text += f" It assumes {strides} of {spelled(used.strides)} bytes, instead of {spelled(correct.strides)}."
        if used.strides[0] == frame_format.size.width < frame_format.layout.planes[0].row_bytes:
            text += " That is the width in pixels, and not in bytes."
    if used.starts != correct.starts:
        text += f" It assumes that planes start at bytes {spelled(used.starts)}, instead of {spelled(correct.starts)}."
    return text


def _raw_options(frame_format: FrameFormat, padding: Padding) -> dict[str, object]:
    """Return the options that read a raw input with this padding, or `{}` if gpuconv would refuse them."""
    strides, starts = (",".join(map(str, numbers)) for numbers in padding)
    options = {"in_stride": strides, "in_planes": starts, "in_frame_bytes": frame_format.layout.frame_bytes}
    rows = padding.starts[1] // padding.strides[0] if len(padding.starts) > 1 else frame_format.size.height
    if padding == back_to_back(frame_format.format, frame_format.size, padding.strides[0], rows):
        options |= {"in_stride": padding.strides[0], "in_planes": None, "in_rows": rows}
    with suppress(UsageError):
        raw_frame_format(frame_format.format, frame_format.size, Options.parse(options))
        return options
    return {}


def chroma_rows(model: FaultModel, settings: FaultSettings) -> Iterator[Variant]:
    """Yield the address `y * pitch / 4` for a row of 4:2:0 chroma, which is correct only when y is even."""
    source, result = model.spec.source.format.subsampling, model.spec.result.format.subsampling
    is_possible = source == (2, 2) and result[1] == 1 and not model.spec.framing.warp
    if is_possible and not _doubles_chroma(model, settings.sampling.in_padding):
        message = "The converter reads the chroma of row y at the offset y * pitch / 4."
        yield variant(f"{message} When y is odd, that is half a chroma row too far.", chroma_rows=True)


def _doubles_chroma(model: FaultModel, padding: Padding | None) -> bool:
    """Return whether the input's chroma stride is doubled. With `chroma-rows`, that would imitate `chroma-index`."""
    return padding is not None and padding.strides[-1] == 2 * model.spec.source.layout.planes[-1].stride


def chroma_indices(model: FaultModel, _: FaultSettings) -> Iterator[Variant]:
    """Yield the wrong divisors of x and y, and the wrong distances between samples, for the input's chroma."""
    format = model.spec.source.format
    if not format.is_subsampled or model.spec.result.format.model == "gray":
        return
    correct = (*format.subsampling, step := format.components[1].step)
    steps = [size for size in (step, step // 2, step // 4, 2 * step) if size >= format.sample_bytes]

    def address(across: int, down: int, step: int) -> str:
        text = f"(y / {down}) * pitch + (x / {across}) * {step}"
        return text.replace("(y / 1)", "y").replace("(x / 1)", "x").removesuffix(" * 1")

    for index in product((1, 2, 4), (1, 2, 4), steps):
        if index != correct and (4 not in index[:2] or index[2] == step):
            message = f"The converter reads chroma at byte {address(*index)}, but it is at {address(*correct)}."
            yield variant(message, chroma_index=index)
