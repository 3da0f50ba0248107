"""Decides when samples are plain numbers, such as class indices or depths, and settles how they are converted.

Numbers have no colour and no alpha. They are only moved or interpolated, each channel on its own.
"""

from dataclasses import replace
from typing import NamedTuple

from gpuconv.errors import InputError, UsageError
from gpuconv.model.colour_space import COLOUR_SPACES
from gpuconv.model.filters import DEFAULT_FILTER
from gpuconv.model.formats import FORMATS, INDEX, SOURCE, PixelFormat, number_format, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.palette import MAX_ENTRIES, Palette
from gpuconv.options.table import Options, flag
from gpuconv.planning.colour_management import OutputNeeds, SpacePlan, colour_in, plan_spaces, result_tags
from gpuconv.planning.framing import Framing
from gpuconv.planning.integer_types import check_integer_type

_FLOAT_LIMITS = {"float16": 65_504, "float32": 3.4e38, "float64": float("inf")}
# With --format index or source, these options make no sense, because numbers have no value for white.
_SCALING_OPTIONS = ("white", "mean", "std", "in_white")


class NumberConversion(NamedTuple):
    """The fields of a Spec that converts numbers."""

    source: FrameFormat  # It has the type in which the kernels read the numbers, which may not be the file's.
    result: FrameFormat
    filter: str
    spaces: SpacePlan
    fill_value: float


def colour_operations(options: Options) -> list[str]:
    """Return the flags among the options that compute new colours, and so need a picture."""
    flags = [flag(name) for name in ("blend", "overlay") if options.given(name)]
    flags += [f"--colorspace {options.colorspace}"] if options.colorspace in COLOUR_SPACES else []
    return flags + (["--tonemap on"] if options.tonemap == "on" else [])


def describes_a_picture(options: Options) -> bool:
    """Return whether the options treat the input's samples as colours."""
    named = any(map(options.given, (*_SCALING_OPTIONS, "fill"))) or options.given_in("Input colour")
    return bool(named or colour_operations(options) or (options.format and not options.format.is_numbers))


def check_options(options: Options) -> None:
    """Raise UsageError if the other options contradict --format index or --format source, whatever the input is."""
    if not (options.format and options.format.is_numbers):
        return
    for name in filter(options.given, _SCALING_OPTIONS):
        raise UsageError(
            f"{flag(name)} scales the samples, and --format {options.format.name} keeps their values. Give one of them."
        )
    if options.format == INDEX:
        _refuse_mixing(options, "--format index gives indices")


def _refuse_mixing(options: Options, reason: str) -> None:
    if options.filter not in (None, "nearest"):
        raise UsageError(f"{reason}, and --filter {options.filter} would mix them. Use --filter nearest, the default.")
    for operation in colour_operations(options):
        raise UsageError(f"{reason}, and {operation} needs colours. Leave it out, or use --format rgb.")


def plan_numbers(
    source: FrameFormat, framing: Framing, options: Options, needs: OutputNeeds
) -> NumberConversion | None:
    """Settle a conversion of numbers. Return None if the source is to be converted as a picture."""
    check_options(options)
    is_indexed = options.format == INDEX or bool(options.format == SOURCE and source.palette)
    if is_indexed:
        _check_indices(source, options, needs)
    elif source.format.is_numbers:
        _check_stays_numbers(source, options, needs)
    elif options.format == SOURCE:
        if source.format.model == "yuv" or source.format.packing or options.fill or colour_operations(options):
            return None
    elif _may_keep_palette(source, framing, options, needs):
        is_indexed = True
    else:
        return None

    # A palette PNG stays one by default only if its colours would not be converted. All other numbers keep their space.
    unconverted = replace(options, colorspace="keep") if options.format or not is_indexed else options
    spaces = plan_spaces(source, FORMATS["rgb"], unconverted, needs._replace(space=None), (), repacks=True)
    filter = "nearest" if is_indexed else options.filter or DEFAULT_FILTER
    numbers = _as_numbers(source)
    read_type, result_type = _sample_types(numbers.format.dtype, framing, filter, options)
    format = _result_format(source, numbers.format, result_type, options, is_indexed)
    palette, fill_value = _fill(source.palette, spaces, options, needs.holds_palette)
    if spaces.converts or (palette and palette.entries > MAX_ENTRIES):
        return None
    _check_fill_value(fill_value, format, palette)
    check_integer_type(options, format, source.format)
    if read_type != numbers.format.dtype:
        read_format = numbers.format.as_tensor(read_type)
        numbers = replace(numbers, format=read_format, layout=read_format.layout(numbers.size))
    tags = result_tags(source, spaces, FORMATS["rgb"], needs) if palette else None
    result = FrameFormat.packed(format, framing.size, tags, palette=palette)
    return NumberConversion(numbers, result, filter, spaces, fill_value)


def with_own_format(source: FrameFormat, options: Options) -> Options:
    """Replace --format source by the source's own pixel format, for a conversion that treats it as a picture."""
    if options.format != SOURCE:
        return options
    format = source.as_reported.format
    if source.stored and source.stored.depth > 16 and not source.stored.is_float:
        raise UsageError(
            f"The input holds {source.stored.title}, which --format source cannot keep in a conversion of colours. "
            f"Leave out {(colour_operations(options) or ['--fill'])[0]}. For margins, use --fill-value."
        )
    if format.model != "yuv" and format.packing:  # The result has the unpacked codes, even as floats.
        format, options = format.unpacked, replace(options, white=source.white) if options.result_dtype else options
    dtype = options.dtype or (format.dtype if format.is_float else None)
    if format.model != "yuv" and (format.is_float or options.result_dtype):
        format = plain_format(len(format.components), 8)
    elif format.tensor_layout == "chw":
        format = replace(plain_format(len(format.components), format.depth), depth=format.depth)
    return replace(options, format=format, dtype=dtype, colorspace=options.colorspace or "keep")


def has_margins(framing: Framing) -> bool:
    """Return whether some pixels of the output may show the fill. A perspective warp has it beyond its horizon."""
    return framing.pads or bool(framing.warp and (framing.border == "fill" or any(framing.warp[6:8])))


def _may_keep_palette(source: FrameFormat, framing: Framing, options: Options, needs: OutputNeeds) -> bool:
    """Return whether a palette PNG is only moved or picked from, so that it needs no colours but its own."""
    if not (needs.holds_palette and source.palette and source.palette.from_png) or options.format or options.tile:
        return False
    needs_nearest = framing.resamples or (framing.pads and options.fill_value is None)
    is_full_range = source.tags.range != "limited"
    return (
        (options.filter == "nearest" or not needs_nearest) and is_full_range and not (options.blend or options.overlay)
    )


def _check_indices(source: FrameFormat, options: Options, needs: OutputNeeds) -> None:
    """Refuse a source that has no indices. A mask that is stored as grey has them, although it has no palette."""
    format = source.stored or source.format
    if source.palette:
        _refuse_mixing(options, "--format source gives the indices of a palette picture")
    elif len(format.components) > 1 or format.is_float or format.packing:
        raise UsageError(
            f"--format index needs a picture with a palette, or one channel of integers. The input is {format.title}. "
            "For its own values, use --format source."
        )
    elif needs.holds_palette:
        raise UsageError(
            "--format index writes a palette PNG, and the input has no palette. Use --filter nearest, or write a .npy."
        )


def _check_stays_numbers(source: FrameFormat, options: Options, needs: OutputNeeds) -> None:
    """Refuse to make a picture of numbers that are not one. Only an array stays numbers without --format source."""
    is_array_to_array = not source.still and needs.colour_tags is None and not needs.format
    if describes_a_picture(options) or not (options.format == SOURCE or is_array_to_array):
        raise InputError(
            f"The input holds {source.format.title}. These are numbers with no values for black and white, so they "
            "cannot be converted as a picture. To keep them, write a .npy array with --format source, and give no "
            "option that needs colours."
        )


def _as_numbers(source: FrameFormat) -> FrameFormat:
    """Return the source's frames as numbers. `stored` has the format that the file has."""
    format = source.stored or replace(source.format, model="numbers")
    layout = format.layout(source.size) if source.stored else source.layout
    return replace(source, format=format, layout=layout, stored=format, palette=None)


def _sample_types(own: str, framing: Framing, filter: str, options: Options) -> tuple[str, str]:
    """Return the type in which the kernels read the numbers, and the type of the result."""
    result = options.result_dtype or own
    if result == own and (filter == "nearest" or not framing.resamples):
        return own, own
    if result.startswith("float"):
        return (own if own in ("uint8", "uint16") else "float32"), ("float32" if result == "float64" else result)
    if own.endswith("64") or (framing.warp and own.endswith("32")):
        raise UsageError(
            f"gpuconv cannot {'warp' if framing.warp else 'resize'} {own} with --filter {filter}. For labels, use "
            "--filter nearest, which keeps every value. For measurements, add --dtype float32."
        )
    return ("float32" if framing.warp and own.startswith("int") else own), own


def _result_format(
    source: FrameFormat, numbers: PixelFormat, dtype: str, options: Options, is_indexed: bool
) -> PixelFormat:
    if options.layout == "nc4hw4":
        raise UsageError("--layout nc4hw4 applies to RGB and grey, and the output is plain numbers. Use hwc or chw.")
    layout = options.layout or (numbers.tensor_layout if source.format.is_numbers else "hwc")
    format = number_format(dtype, len(numbers.components), layout, numbers.depth if dtype == numbers.dtype else None)
    if numbers.tensor_layout == "hwc":  # The channels keep their order in memory, such as B, G, R.
        format = replace(format, components=numbers.as_tensor(dtype, layout).components)
    return replace(format, name=INDEX.name) if is_indexed else format


def _fill(
    palette: Palette | None, spaces: SpacePlan, options: Options, writes_palette: bool
) -> tuple[Palette | None, float]:
    """Return the result's palette, and the number for its margins. A colour for them may need a new entry."""
    if not options.fill:
        return palette if writes_palette else None, options.fill_value or 0
    colour = [round(value) for value in colour_in(spaces.result, options.fill)]
    if palette and (index := palette.index_of(colour)) is not None:
        return palette if writes_palette else None, index
    if palette and writes_palette and (palette.entries < MAX_ENTRIES or not options.format):
        return palette.with_entry(colour), palette.entries
    raise UsageError("The input has no palette entry with the colour of --fill. Give an index with --fill-value.")


def _check_fill_value(value: float, format: PixelFormat, palette: Palette | None) -> None:
    if format.is_float:
        low, high = -_FLOAT_LIMITS[format.dtype], _FLOAT_LIMITS[format.dtype]
    else:
        low = -(2 ** (format.depth - 1)) if format.dtype.startswith("int") else 0
        high = palette.entries - 1 if palette else low + 2**format.depth - 1
    if not low <= value <= high or not (format.is_float or value == int(value)):
        holder = "The palette has the indices" if palette else f"{format.dtype} holds the numbers"
        raise UsageError(f"--fill-value {value} does not suit the output. {holder} from {low:,} to {high:,}.")
