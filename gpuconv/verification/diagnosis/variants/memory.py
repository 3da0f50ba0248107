"""Faults in where samples are read and written."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from gpuconv.errors import UsageError
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import listed
from gpuconv.options.table import Options
from gpuconv.planning.raw_layout import raw_frame_format, rounded_up
from gpuconv.verification.diagnosis.correlating import Side, likely_starts, likely_strides
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.memory import back_to_back, padding_of, stored_rows, taken_as, with_swapped
from gpuconv.verification.diagnosis.recipe import Padding, Recipe, Variant, variant
from gpuconv.verification.diagnosis.variants.colour import format_option

_VERBS = {"in": "reads the input", "out": "writes the output"}


def layouts(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    spec = imitation.spec
    for side, right in (("in", spec.source.format), ("out", spec.result.format)):
        for format in _rearranged(right):
            swapped = recipe.colouring.out_swapped if side == "out" else recipe.colouring.in_swapped
            named = with_swapped(format) if swapped else format
            options = format_option("format" if side == "out" else "in_format", named)
            if format.tensor_layout != right.tensor_layout:
                options = {"layout": format.tensor_layout} if side == "out" else {}
            yield Variant(
                f"It {_VERBS[side]} as {_arrangement(format)}, not as {_arrangement(right)}.",
                {f"{side}_format": format},
                options if side == "out" or imitation.scene.raw_input else {},
            )


def _rearranged(format: PixelFormat) -> Iterator[PixelFormat]:
    """The same samples in another order, other than a mere swap of two."""

    def kind(one: PixelFormat) -> tuple[object, ...]:
        colours = [part.name for part in one.in_memory_order if part.name not in "YA"]
        return colours, len(one.components), one.subsampling, one.depth

    if format.model == "rgb" and format.tensor_layout != "nc4hw4":
        yield format.as_tensor(layout="chw" if format.tensor_layout == "hwc" else "hwc")
    for row in FORMATS.values():
        if row.model == format.model != "gray" and kind(row) == kind(format) and row.name != format.name:
            yield (
                row.as_tensor(format.dtype, format.tensor_layout) if row.model == "rgb" else _with_bits_of(format, row)
            )


def _with_bits_of(format: PixelFormat, row: PixelFormat) -> PixelFormat:
    return PixelFormat(row.name, row.model, row.components, row.subsampling, row.depth, format.shift, row.dtype)


def _arrangement(format: PixelFormat) -> str:
    if format.model == "rgb":
        return f"{format.name.upper()} in {format.tensor_layout.upper()}"
    planes = len({part.plane for part in format.components})
    return f"{format.name.upper()} ({('packed', 'chroma interleaved', 'planar')[min(planes, 3) - 1]})"


def paddings(imitation: Imitation, recipe: Recipe) -> Iterator[Variant]:
    scene = imitation.scene
    for name, frame_format in (
        ("in", taken_as(scene.spec.source, recipe.sampling.in_format, None)),
        ("out", taken_as(scene.frame_format, recipe.storing.out_format, None)),
    ):
        side = Side(imitation, recipe, name, frame_format)
        for padding in dict.fromkeys(_paddings(side)):
            times, spare = divmod(padding.strides[0], frame_format.layout.planes[0].stride)
            skips_rows = name == "out" and times > 1 and not spare  # the length would have shown it
            if padding != padding_of(frame_format) and not skips_rows:
                options = _raw_options(frame_format, padding) if name == "in" and scene.raw_input else {}
                yield Variant(
                    padding_text(name, padding, padding_of(frame_format)), {f"{name}_padding": padding}, options
                )


def _paddings(side: Side) -> Iterator[Padding]:
    frame_format = side.frame_format
    format, size, (first, *others) = frame_format.format, frame_format.size, frame_format.layout.planes
    rows, strides = stored_rows(frame_format), likely_strides(side)
    heights = dict.fromkeys((rows, size.height, *(rounded_up(size.height + 1, unit) for unit in (16, 32, 64))))
    for stride, height in product(strides, heights if others else (rows,)):
        yield back_to_back(format, size, stride, height)
    for unit in (4, 16, 32, 64, 256):
        yield back_to_back(format, size, rounded_up(first.row_bytes + format.sample_bytes, unit), rows)
    if not others:
        return
    right = padding_of(frame_format)
    halved = first.stride * others[0].row_bytes // first.row_bytes // format.sample_bytes * format.sample_bytes
    for stride in strides:
        scaled = back_to_back(format, size, stride, rows)
        yield right._replace(strides=scaled.strides)
        starts = likely_starts(side, scaled)
        yield scaled._replace(starts=starts)
        if starts != scaled.starts:  # a smooth plane matches nearly as well a row or two away
            near = (starts[1] // stride + more for more in range(-4, 5))
            yield from (back_to_back(format, size, stride, height) for height in near if height >= size.height)
        for chroma_stride in {stride, others[0].row_bytes, others[0].stride, halved - halved % 2} - {
            scaled.strides[1],
            0,
        }:
            yield back_to_back(format, size, stride, rows, chroma_stride)
            yield right._replace(strides=(stride, *[chroma_stride] * len(others)))


def padding_text(side: str, taken: Padding, right: Padding) -> str:
    def spelled(numbers: tuple[int, ...]) -> str:
        return listed((f"{number:,}" for number in numbers), "and")

    wrong = []
    if taken.strides != right.strides:
        wrong.append(f"rows {spelled(taken.strides)} bytes apart (they are {spelled(right.strides)})")
    if taken.starts != right.starts:
        wrong.append(f"later planes from byte {spelled(taken.starts[1:])} (they start at {spelled(right.starts[1:])})")
    return f"It {_VERBS[side]} with {listed(wrong, 'and')}."


def _raw_options(frame_format: FrameFormat, padding: Padding) -> dict[str, object]:
    """Nothing, if gpuconv would refuse to read the frame so."""
    options: dict[str, object] = {
        "in_stride": ",".join(map(str, padding.strides)),
        "in_planes": ",".join(map(str, padding.starts)),
        "in_frame_bytes": frame_format.layout.frame_bytes,
    }
    rows = padding.starts[1] // padding.strides[0] if len(padding.starts) > 1 else frame_format.size.height
    if padding == back_to_back(frame_format.format, frame_format.size, padding.strides[0], rows):
        options |= {"in_stride": padding.strides[0], "in_planes": None, "in_rows": rows}
    with suppress(UsageError):
        raw_frame_format(frame_format.format, frame_format.size, Options.parse(options))
        return options
    return {}


def chroma_rows(imitation: Imitation, _: Recipe) -> Iterator[Variant]:
    spec = imitation.spec
    given, made = spec.source.format.subsampling, spec.result.format.subsampling
    if given == (2, 2) and made[1] == 1 and not spec.framing.warp:
        yield variant(
            "It takes the chroma row at y * pitch / 4, so odd rows read half a row too far.", chroma_rows=True
        )
    elif made == (2, 2):
        yield variant(
            "It puts the chroma row at y * pitch / 4, so odd rows write half a row too far.", chroma_rows=True
        )
