"""The Spec: a request with every default and guess settled, for frames of one format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpuconv.errors import InputError, UsageError
from gpuconv.model.colour import Colour, ColourParameters, ColourTags, refuse_unknown_tags, resolve_colour
from gpuconv.model.colour_space import Conversion
from gpuconv.model.filters import DEFAULT_FILTER
from gpuconv.model.formats import FORMATS, SOURCE, PixelFormat
from gpuconv.model.frames import FrameFormat, LayerInfo, Still
from gpuconv.model.geometry import ANCHORS, Box, Resize, Size, check_limits, derived_side
from gpuconv.model.hdr import HDR_TRANSFERS
from gpuconv.model.text import counted
from gpuconv.options.table import DEFAULT_ALPHA, Options
from gpuconv.planning.colour_management import OutputNeeds, SpacePlan, plan_spaces, result_tags, source_colour
from gpuconv.planning.framing import Framing, build_framing
from gpuconv.planning.integer_types import check_integer_type
from gpuconv.planning.numbers import check_options, plan_numbers, with_own_format

BLACK = (0, 0, 0, 255)
# A layer that changes from frame to frame is stored after the source in each frame's buffer, at a multiple of this.
LAYER_ALIGNMENT = 256
_PICTURE_ROLES = ("blend", "overlay")  # The other layers are masks and weights, whose values are not colours.


@dataclass(frozen=True)
class Layer:
    """Another picture that the result needs. Its `spec` converts it to float planes in 0..1, at its final size."""

    role: str  # blend, mask, weights_a, weights_b or overlay
    name: str
    spec: "Spec"
    still: Still | None  # its pixels, if they are the same for every frame
    offset: int  # where it starts in each frame's buffer, if it is not a still


@dataclass(frozen=True)
class Spec:
    """Says exactly what to do to a frame. The planner and the reference both work from it alone."""

    source: FrameFormat
    colour: Colour
    framing: Framing
    result: FrameFormat
    result_colour: Colour
    filter: str
    chroma_filter: str
    subsampling_filter: str  # subsamples chroma that is made from RGB at the output's size
    antialias: bool
    spaces: SpacePlan
    fill: tuple[int, ...] = BLACK  # This and the next are in sRGB, as the user gave them.
    blend_colour: tuple[int, int, int] | None = None
    alpha: float | None = None  # the second picture's share, in a blend that has no mask and no weights
    layers: tuple[Layer, ...] = ()
    overlay_at: Box | None = None
    opacity: float = 1.0
    mean: tuple[float, ...] = ()  # one for each component of a float result
    std: tuple[float, ...] = ()
    # Whether the source's values are limited to 0..1. Floats that stay floats, plain numbers and weights are not, and
    # nor is YUV that becomes the planes of a JPEG.
    clamps: bool = True
    fill_value: float = 0  # It takes the place of `fill` if the result is plain numbers.
    picture: "Spec | None" = None  # If the result is the planes of a JPEG, this is the spec of the RGB that they show.

    @property
    def as_reported(self) -> "Spec":
        """The spec that reports and records show. It is the same however the encoder gets its samples."""
        return self.picture or self

    @property
    def conversion(self) -> Conversion | None:
        """The change of colour space that the backend applies, which may include tone mapping."""
        return self.spaces.in_kernels

    @property
    def tone_map_peak(self) -> float | None:
        return self.conversion.peak if self.conversion else None

    @property
    def transform(self) -> list[list[float]]:
        return self.framing.transform

    def layer(self, role: str) -> Layer | None:
        return next((layer for layer in self.layers if layer.role == role), None)

    @property
    def input_bytes(self) -> int:
        """The size of each frame's buffer, which holds the source and then the layers that are not stills."""
        moving = [layer.offset + layer.spec.input_bytes for layer in self.layers if not layer.still]
        return aligned(max(moving)) if moving else self.source.layout.frame_bytes

    @property
    def clamps_blend(self) -> bool:
        """Whether the result of a blend by two weight maps is limited to 0..1."""
        return self.clamps and all(layer.spec.clamps for layer in self.layers if layer.role == "blend")

    @property
    def copies_numbers(self) -> bool:
        """Whether each sample of the result is an exact copy of one of the source's plain numbers."""
        source, result = self.source.format, self.result.format
        picks = self.filter == "nearest" or not self.framing.resamples
        return result.is_numbers and picks and source.dtype == result.dtype

    @property
    def flattens(self) -> bool:
        """Whether the source is composited over the fill, because the result has no alpha."""
        return self.source.format.has_alpha and self.source.decoded and not self.result.format.has_alpha

    @property
    def reads_alpha(self) -> bool:
        return self.flattens or (self.source.format.has_alpha and self.result.format.has_alpha)

    @property
    def premultiplies(self) -> bool:
        return self.reads_alpha and self.framing.resamples and self.filter != "nearest"

    @property
    def changes_matrix(self) -> bool:
        return self.colour.values.matrix != self.result_colour.values.matrix

    @property
    def plane_by_plane(self) -> bool:
        """Whether YUV goes to YUV without passing through RGB. With no clamp, even a change of matrix needs none."""
        return (
            self.source.format.model == self.result.format.model == "yuv"
            and not (self.changes_matrix and self.clamps)
            and not (self.conversion or self.framing.warp)
            and not (self.blend_colour or self.layers or self.flattens or self.premultiplies)
        )

    @property
    def repacks(self) -> bool:
        """Whether samples only move, so that even their unused bits are kept."""
        source, result, framing = self.source.format, self.result.format, self.framing
        same_samples = ("model", "subsampling", "dtype", "depth", "shift")
        return (
            all(getattr(source, key) == getattr(result, key) for key in same_samples)
            and source.is_plain
            and result.is_plain
            and self.colour.values == self.result_colour.values
            and (framing.changes_nothing if source.is_subsampled else not (framing.resamples or framing.pads))
            and not (source.is_float or self.conversion or self.blend_colour or self.layers or self.flattens)
        )


def build_spec(
    source: FrameFormat,
    options: Options,
    layers: Mapping[str, LayerInfo] | None = None,
    needs: OutputNeeds = OutputNeeds(),  # noqa: B008
) -> Spec:
    """Settle `options` for frames of the format `source`, or raise UsageError if they are impossible.

    An option that merely has no effect is accepted here. `planning.applicability` finds those.
    """
    check_limits(source.size, "The input", InputError)
    framing = build_framing(source, options, even=needs.even_sides)
    if options.format == SOURCE and source.format.mosaic:  # The sensor's own numbers are the mosaic.
        source = replace(source, format=source.format.without_mosaic)
    if numbers := plan_numbers(source, framing, options, needs):
        return Spec(
            **numbers._asdict(),
            colour=Colour(),
            framing=framing,
            result_colour=Colour(),
            chroma_filter=numbers.filter,
            subsampling_filter=numbers.filter,
            antialias=not options.no_antialias,
            clamps=False,
        )
    options = with_own_format(source, options)
    source = replace(source, palette=None) if source.palette else source  # All palettes can then share one plan.
    format = result_format(options, needs)
    check_integer_type(options, format, source.format)
    colour = source_colour(source, options)
    refuse_unknown_tags(colour)

    matrix, range_, siting, _ = needs.colour
    out_flags = ColourParameters(
        options.out_matrix or matrix, options.out_range or range_, options.out_siting or siting
    )
    pictures = [layer.frame_format for role, layer in (layers or {}).items() if role in _PICTURE_ROLES]
    repacks = framing.changes_nothing and not layers and format.subsampling == source.format.subsampling
    spaces = plan_spaces(source, format, options, needs, pictures, repacks=repacks)
    filter = options.filter or DEFAULT_FILTER
    tags = result_tags(source, spaces, format, needs)
    mixes = options.blend is not None and options.mask is None and options.weights is None
    spec = Spec(
        source=source,
        colour=colour,
        framing=framing,
        result=FrameFormat.packed(format, framing.size, tags, float_white=options.white or 1.0),
        result_colour=_result_colour(format, framing.size, source.format, colour, spaces, out_flags),
        filter=filter,
        chroma_filter=options.chroma_filter or (filter if framing.resamples else "bilinear"),
        subsampling_filter=options.chroma_filter or "bilinear",
        antialias=not options.no_antialias,
        spaces=spaces,
        fill=options.fill or BLACK,
        blend_colour=options.blend_colour,
        alpha=(DEFAULT_ALPHA if options.alpha is None else options.alpha) if mixes else None,
        opacity=1.0 if options.opacity is None else options.opacity,
        mean=_by_component("--mean", options.mean, format, 0.0),
        std=_by_component("--std", options.std, format, 1.0),
        clamps=not (source.format.is_float and format.is_float),
    )
    for role, layer in (layers or {}).items():
        spec = _with_layer(spec, role, layer, options)
    return spec


def check_without_input(options: Options, needs: OutputNeeds) -> None:
    """Raise the errors that `build_spec` would raise for every input."""
    check_options(options)
    if options.format and not options.format.is_numbers:
        check_integer_type(options, options.format, options.format)
    _by_component("--mean", options.mean, result_format(options, needs), 0.0)
    _by_component("--std", options.std, result_format(options, needs), 1.0)
    resize, size = options.resize, options.warp_size
    if resize and resize.width and resize.height:
        is_exact = options.fit == "contain" or not (options.no_enlarge or options.fit in ("inside", "outside"))
        size = Size(resize.width, resize.height) if is_exact else None
    if size := options.center_crop or size:
        check_limits(size, "The output", UsageError)


def apply_profile(frame: memoryview, spec: Spec) -> None:
    """Convert a source frame in place, if its spec has a conversion that only LittleCMS can make."""
    if conversion := spec.spaces.by_profile:
        from gpuconv.planning.icc import convert_frame

        convert_frame(frame, spec.source, conversion)


def aligned(offset: int) -> int:
    return -(-offset // LAYER_ALIGNMENT) * LAYER_ALIGNMENT


def result_format(options: Options, needs: OutputNeeds) -> PixelFormat:
    """Return the pixel format of the result, with its type and layout if it is a tensor."""
    format = options.format or needs.format or FORMATS["rgb"]
    flags = options.tensor_flags
    if format.is_input_only:
        instead = "rgb or rgb48" if format.mosaic else format.unpacked.name
        raise UsageError(
            f"gpuconv reads {format.name}, but does not write it. Choose another format, such as {instead}."
        )
    if flags and format.model == "rgb" and not format.has_channels:
        raise UsageError(f"{flags[0]} makes a tensor, and {format.name} cannot be one. Choose rgb, bgr or the like.")
    if flags and format.model == "yuv":
        raise UsageError(f"{flags[0]} applies to RGB and grey output, and the output is {format.name}.")
    if options.result_dtype and format.depth != 8:
        raise UsageError(
            f"{format.name} is a format of {format.depth}-bit integers, so it cannot hold floats. "
            "For floats, choose rgb, rgba, gray or another order of those channels."
        )
    return format.as_tensor(options.result_dtype, options.layout) if flags else format


def _result_colour(
    format: PixelFormat, size: Size, source: PixelFormat, colour: Colour, spaces: SpacePlan, flags: ColourParameters
) -> Colour:
    """A YUV result keeps the colour of a YUV source. Otherwise it gets the values that a reader would guess."""
    flags = flags if format.model == "yuv" else ColourParameters()
    matrix, range_, siting, _ = colour.values if source.model == format.model == "yuv" else ColourParameters()
    if spaces.converts and not spaces.result.is_hdr and (colour.is_hdr or matrix == "bt2020"):
        matrix = "bt709"
    transfer = HDR_TRANSFERS.get(spaces.result.transfer.kind) if spaces.result.transfer else None
    return resolve_colour(format, size, ColourTags(matrix, range_, siting, transfer=transfer), flags)


def _by_component(
    flag: str, values: tuple[float, ...] | None, format: PixelFormat, neutral: float
) -> tuple[float, ...]:
    """Reorder the values of --mean or --std from the order in the output to the order of the format's components."""
    if not format.is_float:
        return ()
    channels = [part.name for part in format.in_memory_order]
    values = values or (neutral,)
    if len(values) == 1:
        values *= len(channels)
    elif len(values) == 3 and format.has_alpha:
        channels.remove("A")
    if len(values) != len(channels):
        raise UsageError(
            f"{flag} has {counted(len(values), 'value')} ({','.join(f'{value:g}' for value in values)}), and "
            f"{format.name} has {counted(len(channels), 'channel')}. Give one value, or one for each channel."
        )
    by_name = dict(zip(channels, values, strict=True))
    return tuple(by_name.get(part.name, neutral) for part in format.components)


def _with_layer(spec: Spec, role: str, layer: LayerInfo, options: Options) -> Spec:
    """Return `spec` with one more layer, which is resized to the size at which it is used."""
    format, size = spec.result.format, spec.result.size
    resize, name = Resize(*size), "gray"
    if role == "overlay":
        resize, name = options.overlay_size or Resize(), "rgba"
        if options.overlay_size and not (resize.width or resize.height):
            resize = Resize(derived_side(size.width * resize.scale))
    elif role == "blend" and format.model != "gray":
        name = "rgba" if format.has_alpha else "rgb"
    check_limits(layer.frame_format.size, layer.name, InputError)
    check_limits(resize.apply(layer.frame_format.size), f"Once resized, {layer.name}", UsageError)
    stretching = Options(
        resize=resize,
        filter=spec.filter,
        chroma_filter=options.chroma_filter,
        no_antialias=not spec.antialias,
        format=FORMATS[name],
        dtype="float32",
        layout="chw",
        colorspace=None if role in _PICTURE_ROLES else "keep",
    )
    needs = OutputNeeds(colour_tags=(), space=spec.spaces.result) if role in _PICTURE_ROLES else OutputNeeds()
    keeps_floats = role in _PICTURE_ROLES and layer.frame_format.format.is_float and format.is_float
    own = replace(
        build_spec(layer.frame_format, stretching, needs=needs),
        fill=spec.fill if role == "blend" else BLACK,
        clamps=not (keeps_floats or role.startswith("weights")),
    )
    at = _overlay_box(own.result.size, size, options) if role == "overlay" else spec.overlay_at
    if role == "overlay" and at and own.framing.resamples:
        framing = own.framing.with_window(Box(*size, -at.left, -at.top))
        assert framing.window
        own = replace(
            own, framing=framing, result=FrameFormat.packed(own.result.format, framing.window.size, own.result.tags)
        )
    still = layer.still
    if still and own.spaces.by_profile:
        still = Still(still.frame.copy())
        apply_profile(still.frame.data, own)
    added = Layer(role, layer.name, own, still, 0 if still else aligned(spec.input_bytes))
    return replace(spec, layers=(*spec.layers, added), overlay_at=at)


def _overlay_box(overlay: Size, output: Size, options: Options) -> Box:
    shares, inwards = ANCHORS[options.anchor or "top-left"], options.at or (0, 0)
    left, top = (int(shares[d] * (output[d] - overlay[d])) + (-1 if shares[d] == 1 else 1) * inwards[d] for d in (0, 1))
    return Box(*overlay, left, top)
