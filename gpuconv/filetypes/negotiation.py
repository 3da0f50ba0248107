"""Format negotiation: chooses the pixel format and the codec for an output, and checks that it can hold the result."""

from dataclasses import dataclass, field

from gpuconv.errors import UsageError
from gpuconv.filetypes.image_formats import format_with_depth, image_needs, refuse_lossy_type
from gpuconv.filetypes.output_types import JPEG, OUTPUT_TYPES, PNG, OutputType
from gpuconv.filetypes.target import Target
from gpuconv.model.codecs import CODECS, Container
from gpuconv.model.colour import ColourParameters, ColourTags, resolve_colour
from gpuconv.model.colour_space import COLOUR_SPACES, SRGB
from gpuconv.model.formats import FORMATS, SOURCE, PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import Size, check_limits
from gpuconv.model.text import listed
from gpuconv.options.table import Inapplicable, Options
from gpuconv.planning.colour_management import OutputNeeds, can_describe, source_colour
from gpuconv.planning.losses import lost_number_bits
from gpuconv.planning.spec import BLACK, Spec


@dataclass(frozen=True)
class Negotiation:
    """What an output type and the options have agreed on."""

    needs: OutputNeeds = field(default_factory=OutputNeeds)  # for the planner
    inapplicable: Inapplicable = field(default_factory=dict)  # the given options that do not apply to this output
    codec: str | None = None  # of an encoded video
    crf: int | None = None
    fast_png: bool = False  # whether the output is PNG that a GPU can encode
    lossless: bool = False  # whether --lossless changes the encoding
    tile: Size | None = None  # the columns and rows of a contact sheet
    jpeg: bool = False  # whether the output is JPEG, whose encoder also takes YUV planes

    def coded_size(self, spec: Spec) -> Size:
        """Return the size of the result, with each side rounded up to even if the codec needs that.

        For a contact sheet, return the size of the whole sheet.
        """
        size = spec.result.size
        if self.tile:
            return Size(size.width * self.tile.width, size.height * self.tile.height)
        if not self.codec or CODECS[self.codec].odd_sides:
            return size
        return Size(*(side + side % factor for side, factor in zip(size, spec.result.format.subsampling, strict=True)))


def negotiate(target: Target, options: Options, source: FrameFormat | None) -> Negotiation:
    """Settle what the options leave open, or raise UsageError if the output cannot hold what they ask for.

    A batch passes None for `source` before it opens any input. That finds the errors which every input would have.
    """
    row, inapplicable = target.type, _inapplicable_encoding_options(target, options)
    refuse_lossy_type(row, options)
    if options.tile and row.kind != "image":
        raise UsageError(f"--tile makes an image, and the output is {row.title}. Write an image, such as sheet.jpg.")
    if source and not source.still:
        reason = "copies the EXIF of an image file, and the input is not an image. Leave it out."
        inapplicable = options.inapplicable(["keep_exif"], reason) | inapplicable
    if row.kind in ("raw", "array"):
        return Negotiation(OutputNeeds(target.format), inapplicable)

    elsewhere = "Write a .npy or .raw file instead."
    is_float_image = row.holds_floats and not (options.white or options.mean or options.std)
    makes_tensor = (options.result_dtype and not is_float_image) or options.layout not in (None, "hwc")
    if makes_tensor or (target.is_video and options.layout):
        holder = "a video" if target.is_video else row.title
        tensor_flag = "--layout" if is_float_image else options.tensor_flags[-1]
        raise UsageError(f"{tensor_flag} makes a tensor, which {holder} cannot hold. {elsewhere}")
    if options.format and options.format.is_numbers:
        _check_holds_numbers(row, options.format)
    elif row.formats and options.format and options.format.name not in row.formats:
        held = "planar YUV and grey, such as i420, i444, i010 or gray" if target.is_video else listed(row.formats)
        if row.kind == "image" and options.format.name in PNG.formats:
            elsewhere = "Write a PNG instead."
        raise UsageError(f"{row.title} holds {held}, not --format {options.format.name}. {elsewhere}")
    if row.kind == "image":
        needs = image_needs(row, options, source, _image_format(row, options, source))
        needs = needs._replace(holds_palette=row.holds_palette)
        lossless = options.lossless and "quality" in row.options
        fast_png = row == PNG and options.png != "small" and not options.tile  # A sheet is put together on the host.
        return Negotiation(
            needs, inapplicable, fast_png=fast_png, lossless=lossless, tile=options.tile, jpeg=row == JPEG
        )

    is_hdr = source is not None and source_colour(source, options).is_hdr
    format = FORMATS["i010" if is_hdr and options.keeps_hdr else "i420"]
    if row.container:
        return _negotiate_codec(row, row.container, options, format, is_hdr, inapplicable)
    if source and source.format.model == "yuv":
        format = _nearest_planar_format(row, source.format)
    return Negotiation(OutputNeeds(format, colour_tags=row.colour_tags), inapplicable)


def _check_holds_numbers(row: OutputType, format: PixelFormat) -> None:
    if format == SOURCE:
        raise UsageError(
            f"--format source is for arrays and raw files, and the output is {row.title}. Write a .npy file. Or leave "
            "it out: an image keeps as many of the input's channels and bits as its type can hold."
        )
    if not row.holds_palette:
        raise UsageError(f"{row.title} cannot hold the indices of --format index. Write a PNG, a .npy or a .raw file.")


def _inapplicable_encoding_options(target: Target, options: Options) -> Inapplicable:
    inapplicable: Inapplicable = {}
    for name in options.given_in("Encoding"):
        output, takers = target.type.title, [row for row in OUTPUT_TYPES if name in row.options]
        if name in ("container", "tile", *target.type.options) or (name == "number" and target.is_numbered):
            continue
        if name == "out_fps":
            if target.has_times:
                continue
            applies_to = "a video"
        elif name == "number":
            applies_to = "numbered images"
            output = f"one {output}" if target.type.kind == "image" else output
        else:
            applies_to = "encoded video" if takers[0].container else listed((row.title for row in takers), "and")
        remedy = "Leave it out"
        if target.is_numbered and takers and takers[0].kind == "image":
            ending = f".{takers[0].suffixes[0]}.tar" if target.archive else f"%06d.{takers[0].suffixes[0]}"
            remedy += f", or end the output in {ending}"
        inapplicable |= options.inapplicable([name], f"applies to {applies_to}, and the output is {output}. {remedy}.")
    return inapplicable


def _image_format(row: OutputType, options: Options, source: FrameFormat | None) -> PixelFormat:
    """Return the format that keeps most of the source: its alpha, its depth, and grey if nothing adds colour."""
    fill, stored = options.fill or BLACK, source.format if source else FORMATS["rgb"]
    if fill[3] < 255 and "rgba" not in row.formats:
        raise UsageError(f"--fill is not opaque, and {row.title} has no alpha. Write a PNG, or use #RRGGBB.")
    adds_colour = options.blend or options.overlay or len(set(fill[:3])) > 1
    own_channels = 1 if stored.model == "gray" and not adds_colour else 3
    channel_counts = (4, own_channels, 3) if stored.has_alpha or fill[3] < 255 else (own_channels, 3)
    depths = (16, 8) if source and source.still and stored.sample_bytes > 1 else (8,)
    preferred = (plain_format(channels, depth) for channels in channel_counts for depth in depths)
    return next((format for format in preferred if format.name in row.formats), FORMATS[row.formats[0]])


def _nearest_planar_format(row: OutputType, stored: PixelFormat) -> PixelFormat:
    def closeness(format: PixelFormat) -> tuple[bool, ...]:
        return format.subsampling == stored.subsampling, not format.is_subsampled, format.has_alpha == stored.has_alpha

    held = (FORMATS[name] for name in row.formats)
    return max((format for format in held if format.model == "yuv" and format.depth == stored.depth), key=closeness)


def _negotiate_codec(
    row: OutputType,
    container: Container,
    options: Options,
    default_format: PixelFormat,
    is_hdr: bool,
    inapplicable: Inapplicable,
) -> Negotiation:
    if options.codec and options.codec not in container.codecs:
        raise UsageError(f"{container.title} holds --codec {listed(container.codecs)}, not {options.codec}. Try .mkv.")
    format, tonemap = options.format or default_format, None
    if options.codec and not options.format and format.name not in CODECS[options.codec].formats:
        format = FORMATS[CODECS[options.codec].formats[0]]
        # This format has more than 8 bits, which would normally keep HDR. But the user did not ask for those bits.
        tonemap = "on" if is_hdr and not options.keeps_hdr else None
    # Few players show H.264 of more than 8 bits, so it is never the default for that.
    defaults = [name for name in container.codecs if name != "h264" or format.depth == 8]
    candidates = [options.codec] if options.codec else defaults
    name = next((name for name in candidates if format.name in CODECS[name].formats), candidates[0])
    codec = CODECS[name]
    if format.name not in codec.formats:
        raise UsageError(f"{codec.title} takes --format {listed(codec.formats)}, not {format.name}.")
    if format.has_alpha and name == "vp9" and container.is_mp4:
        raise UsageError(f"VP9 in {container.title} cannot hold the alpha of {format.name}. Write .webm or .mkv.")
    if name == "prores" and options.out_range == "full":
        raise UsageError("ProRes is always limited range. Leave out --out-range full.")
    if codec.default_crf is None:
        inapplicable |= options.inapplicable(["crf"], f"does not apply to {codec.title}. Leave it out.")
    elif options.crf and options.crf > codec.max_crf:
        raise UsageError(f"{codec.title} takes --crf from 0 to {codec.max_crf}, not {options.crf}.")
    colour = ColourParameters(range="limited" if name == "prores" else None)
    crf = codec.default_crf if options.crf is None else options.crf
    needs = OutputNeeds(format, colour, tonemap, even_sides=True, colour_tags=row.colour_tags)
    return Negotiation(needs, inapplicable, name, crf)


def check_result(target: Target, negotiation: Negotiation, spec: Spec, options: Options) -> list[str]:
    """Raise UsageError if the output cannot hold the planned result. Otherwise return the warnings about it."""
    row, result = target.type, spec.result
    if negotiation.tile:
        check_limits(negotiation.coded_size(spec), f"A sheet of {negotiation.tile} frames of {result.size}", UsageError)
    check_size(row, negotiation.coded_size(spec))
    warnings = _check_coded_size(negotiation, spec, options)
    is_other_yuv = target.any_yuv and result.format.model != "rgb"
    if target.format and result.format.name != target.format.name and not is_other_yuv:
        warnings.append(f"{target.path} will hold {result.format.title}, which is not what its extension says.")
    if result.format.model == "yuv" and (flags := _flags_to_read_back(row, spec)):
        warnings.append(
            f"{target.path or 'The output'} cannot store all its colour tags, and a reader would guess them wrongly. "
            f"Read it back with {' '.join(flags)}."
        )
    elif row.kind not in ("raw", "array") and not can_describe(
        negotiation.needs.colour_tags or (), spec.spaces.result, result.format
    ):
        warnings.append(
            f"{row.title} cannot describe the colour space {spec.spaces.result.name}, so viewers will show wrong "
            "colours. Write a PNG, or use --colorspace srgb."
        )
    return warnings


def check_size(row: OutputType, size: Size) -> None:
    """Raise UsageError if this type of file cannot hold a picture of this size."""
    if row.max_side and max(size) > row.max_side:
        raise UsageError(
            f"The output is {size}, past {row.title}'s limit of {row.max_side:,} pixels a side. Write a PNG."
        )


def _check_coded_size(negotiation: Negotiation, spec: Spec, options: Options) -> list[str]:
    """Refuse an odd side that the user asked for. Return a warning for one that comes from the source."""
    if not negotiation.codec:
        return []
    codec, size, coded = CODECS[negotiation.codec], spec.result.size, negotiation.coded_size(spec)
    if min(coded) < codec.min_side:
        raise UsageError(f"{codec.title} needs {codec.min_side} pixels a side, and the output is {size}. Enlarge it.")
    odd_axes = [axis for axis in (0, 1) if size[axis] != coded[axis]]
    if not odd_axes:
        return []
    flag, asked = "--warp-size" if options.warp_size else "--crop", options.warp_size or options.crop or (0, 0)
    if options.resize:
        flag, asked = "--resize", (options.resize.width or 0, options.resize.height or 0)
    if options.shorter_side:
        flag, asked = "--shorter-side", (options.shorter_side, options.shorter_side)
    if options.center_crop:
        flag, asked = "--center-crop", options.center_crop
    if any(asked[axis] == size[axis] for axis in odd_axes):
        smaller = Size(*(max(2 * side - even, min(even, 2)) for side, even in zip(size, coded, strict=True)))
        nearest = listed(map(str, dict.fromkeys((smaller, coded))))
        raise UsageError(f"{flag} gives {size}, and {codec.title} needs even sides. The nearest are {nearest}.")
    edges = listed((("column", "row")[axis] for axis in odd_axes), "and")
    return [f"{codec.title} needs even sides, so {size} repeats its last {edges}, and becomes {coded}."]


def _flags_to_read_back(row: OutputType, spec: Spec) -> list[str]:
    """Return the flags that a reader of this YUV output needs, where its guesses would be wrong."""
    format, size = spec.result.format, spec.result.size
    untagged = set(ColourParameters._fields) - set(row.colour_tags)
    if row.kind == "y4m" and format.name != "i420":  # y4m has a siting tag only for 8-bit 4:2:0.
        untagged.add("siting")
    if not format.is_subsampled:
        untagged.discard("siting")
    guessed = resolve_colour(format, size, ColourTags(), ColourParameters()).values
    flags = [
        f"--in-{name} {value}"
        for name, value, guess in zip(ColourParameters._fields, spec.result_colour.values, guessed, strict=True)
        if name in untagged and value != guess
    ]
    space = spec.spaces.result
    if "primaries" not in row.colour_tags and space != SRGB and space.name in COLOUR_SPACES:
        flags.append(f"--in-colorspace {space.name}")
    return [*flags, f"--in-format {format.name} --in-size {size}"] if flags and row.kind == "array" else flags


def notes_on_losses(row: OutputType, spec: Spec, codec: str | None) -> list[str]:
    """Return notes on the bits that the output loses. `codec` is the value of --codec."""
    notes, stored, result = [], spec.source.format, spec.result.format
    if note := lost_number_bits(spec, is_array=row.kind in ("raw", "array")):
        notes.append(note)
    elif stored.depth != 8 and result.depth == 8 and not (result.is_float or result.is_numbers):
        deep = _deep_format(row, stored, result, codec)
        where = " in a PNG" if row.kind == "image" and deep not in row.formats else ""
        notes.append(f"The input's {stored.depth} bits become 8; --format {deep} keeps them{where}.")
    elif row.keeps_depth and 8 < result.depth < stored.depth:
        notes.append(f"The input's {stored.depth} bits become {result.depth}; a TIFF keeps them.")
    return notes


def _deep_format(row: OutputType, stored: PixelFormat, result: PixelFormat, codec: str | None) -> str:
    """Return the value of --format that is like `result`, and has enough bits for `stored`."""
    if row.keeps_depth and (held := format_with_depth(row, result, stored.depth)).depth >= stored.depth:
        return held.name
    if result.model != "yuv":
        deep = plain_format(1 if stored.model == "gray" else len(result.components), 16).name
        return deep.replace("rgb", "bgr") if result.in_memory_order[0].name == "B" else deep
    names = row.formats or tuple(FORMATS)
    if row.container:
        names = CODECS[codec or next(name for name in row.container.codecs if name != "h264")].formats
    for format in map(FORMATS.__getitem__, names):
        if format.model == "yuv" and format.depth >= stored.depth and format.subsampling == result.subsampling:
            return format.name
    return "yuv444p16 with --codec ffv1" if row.container else "yuv444p16"
