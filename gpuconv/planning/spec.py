"""The Spec: a request with every default and guess settled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpuconv.errors import InputError, UsageError
from gpuconv.model.colour import Colour, ColourParameters, ColourTags, refuse_unknown_tags, resolve_colour
from gpuconv.model.filters import DEFAULT_FILTER
from gpuconv.model.formats import FORMATS, PixelFormat
from gpuconv.model.frames import FrameFormat, LayerInfo, Still
from gpuconv.model.geometry import ANCHORS, Box, Resize, Size, check_limits, derived_side
from gpuconv.model.hdr import BT709, BT2020, HDR_TRANSFERS, HLG_PEAK, PRIMARIES, ToneMap
from gpuconv.model.text import counted
from gpuconv.options.table import DEFAULT_ALPHA, Options
from gpuconv.planning.applicability import refuse_idle_flags
from gpuconv.planning.framing import Framing, build_framing

BLACK = (0, 0, 0, 255)
# In a frame's buffer, each layer that is no still follows the source at a multiple of this.
LAYER_ALIGNMENT = 256


@dataclass(frozen=True)
class Layer:
    """Another picture that the output needs. Its `spec` brings it to float planes in 0..1, at the size that is used."""

    role: str  # blend, mask, weights_a, weights_b or overlay
    name: str
    spec: "Spec"
    still: Still | None
    offset: int  # in each frame's buffer, if it is no still


@dataclass(frozen=True)
class Spec:
    source: FrameFormat
    colour: Colour
    framing: Framing
    result: FrameFormat
    result_colour: Colour
    filter: str
    chroma_filter: str
    subsampling_filter: str  # for chroma that is made from RGB on the output's grid
    antialias: bool
    fill: tuple[int, ...] = BLACK
    blend_colour: tuple[int, int, int] | None = None
    alpha: float | None = None  # of a blend with neither mask nor weights
    layers: tuple[Layer, ...] = ()
    overlay_at: Box | None = None
    opacity: float = 1.0
    mean: tuple[float, ...] = ()  # for each of the result's components, if they are floats
    std: tuple[float, ...] = ()
    clamps: bool = True  # all but weights do
    tone: ToneMap | None = None

    @property
    def transform(self) -> list[list[float]]:
        return self.framing.transform

    def layer(self, role: str) -> Layer | None:
        return next((layer for layer in self.layers if layer.role == role), None)

    @property
    def input_bytes(self) -> int:
        """Of each frame's buffer: the source, then the layers that are no stills."""
        moving = [layer.offset + layer.spec.input_bytes for layer in self.layers if not layer.still]
        return aligned(max(moving)) if moving else self.source.layout.frame_bytes

    @property
    def flattens(self) -> bool:
        """Whether the source's alpha lays it over the fill."""
        return self.source.format.has_alpha and self.source.decoded and not self.result.format.has_alpha

    @property
    def reads_alpha(self) -> bool:
        return self.flattens or (self.source.format.has_alpha and self.result.format.has_alpha)

    @property
    def premultiplies(self) -> bool:
        return self.reads_alpha and self.framing.resamples and self.filter != "nearest"

    @property
    def plane_by_plane(self) -> bool:
        """Whether YUV goes to YUV without passing through RGB."""
        return (
            self.source.format.model == self.result.format.model == "yuv"
            and self.colour.values.matrix == self.result_colour.values.matrix
            and not (self.tone or self.framing.warp)
            and not (self.blend_colour or self.layers or self.flattens or self.premultiplies)
        )

    @property
    def repacks(self) -> bool:
        """Whether samples only move, so that even their unused bits are kept."""
        given, made, framing = self.source.format, self.result.format, self.framing
        return (
            all(
                getattr(given, key) == getattr(made, key) for key in ("model", "subsampling", "dtype", "depth", "shift")
            )
            and self.colour.values == self.result_colour.values
            and (framing.changes_nothing if given.is_subsampled else not (framing.resamples or framing.pads))
            and not (given.is_float or self.blend_colour or self.layers or self.flattens)
        )


def build_spec(
    source: FrameFormat,
    options: Options,
    layers: Mapping[str, LayerInfo] | None = None,
    *,
    first: bool = True,
    even: bool = False,
    may_pad: bool = False,
) -> Spec:
    """Settle `options` for one description of the source, and raise every usage error.

    A flag that applied to a stream's `first` description may be idle for a later one. With `even`, derived sides are.
    `may_pad` says that later frames may be fitted inside this one's size.
    """
    layers = layers or {}
    check_limits(source.size, "The input", InputError)
    framing = build_framing(source, options, even=even)
    format = _result_format(options)
    colour = source_colour(source, options)
    if first:
        judged = replace(options, fill=None) if may_pad and options.fill and options.fill[3] == 255 else options
        pictures = [layer.frame_format for layer in layers.values()]
        refuse_idle_flags(source.as_reported, colour, format, framing, judged, pictures)
    refuse_unknown_tags(colour)

    tone = _tone_map(source.tags, colour, format, options.tonemap)
    filter = options.filter or DEFAULT_FILTER
    tags = ColourTags(primaries=BT709, transfer=BT709) if tone else _kept_tags(source.tags, colour, format)
    mixes = options.blend is not None and options.mask is None and options.weights is None
    spec = Spec(
        source=source,
        colour=colour,
        framing=framing,
        result=FrameFormat.packed(format, framing.size, tags, float_white=options.white or 1.0),
        result_colour=_result_colour(format, framing.size, source.format, colour, tags, options),
        filter=filter,
        chroma_filter=options.chroma_filter or (filter if framing.resamples else "bilinear"),
        subsampling_filter=options.chroma_filter or "bilinear",
        antialias=not options.no_antialias,
        fill=options.fill or BLACK,
        blend_colour=options.blend_colour,
        alpha=(DEFAULT_ALPHA if options.alpha is None else options.alpha) if mixes else None,
        opacity=1.0 if options.opacity is None else options.opacity,
        mean=_by_component("--mean", options.mean, format, 0.0),
        std=_by_component("--std", options.std, format, 1.0),
        tone=tone,
    )
    for role, layer in layers.items():
        spec = _with_layer(spec, role, layer, options)
    return spec


def source_colour(source: FrameFormat, options: Options) -> Colour:
    flags = ColourParameters(options.in_matrix, options.in_range, options.in_siting, options.in_transfer)
    return resolve_colour(source.format, source.visible, source.tags, flags)


def aligned(offset: int) -> int:
    return -(-offset // LAYER_ALIGNMENT) * LAYER_ALIGNMENT


def _result_format(options: Options) -> PixelFormat:
    format = options.format or FORMATS["rgb"]
    flags = options.tensor_flags
    if flags and format.model == "yuv":
        raise UsageError(f"{flags[0]} applies to RGB and grey output, and the output is {format.name}.")
    if options.result_dtype and format.depth != 8:
        raise UsageError(
            f"Floats have no depth, so they cannot be {format.name}. Choose rgb, rgba, gray or another order of those."
        )
    return format.as_tensor(options.result_dtype, options.layout) if flags else format


def _tone_map(tags: ColourTags, colour: Colour, result: PixelFormat, tonemap: str | None) -> ToneMap | None:
    deep_yuv = result.model == "yuv" and result.depth > 8
    if not colour.is_hdr or tonemap == "off" or (deep_yuv and tonemap != "on"):
        return None
    primaries = tags.primaries if tags.primaries and tags.primaries in PRIMARIES else BT2020
    if colour.values.transfer == "hlg":
        return ToneMap("hlg", HLG_PEAK, primaries)
    return ToneMap("pq", tags.hdr.peak, primaries)


def _kept_tags(tags: ColourTags, colour: Colour, result: PixelFormat) -> ColourTags:
    """What still describes a result that was not tone-mapped."""
    profile = tags.icc_profile if result.model == "rgb" else None
    if curve := HDR_TRANSFERS.get(colour.values.transfer or ""):
        return ColourTags(primaries=tags.primaries or BT2020, transfer=curve, hdr=tags.hdr, icc_profile=profile)
    curve = None if tags.transfer in HDR_TRANSFERS.values() else tags.transfer  # a flag has overruled it
    return ColourTags(primaries=tags.primaries, transfer=curve, icc_profile=profile)


def _result_colour(
    format: PixelFormat, size: Size, source: PixelFormat, colour: Colour, tags: ColourTags, options: Options
) -> Colour:
    """YUV keeps a YUV source's colour, and otherwise takes the guesses that reading it would make."""
    matrix, range_, siting, _ = colour.values if source.model == format.model == "yuv" else ColourParameters()
    if colour.is_hdr and tags.transfer == BT709:
        matrix = "bt709"
    flags = ColourParameters(options.out_matrix, options.out_range, options.out_siting)
    return resolve_colour(format, size, ColourTags(matrix, range_, siting, transfer=tags.transfer), flags)


def _by_component(flag: str, given: tuple[float, ...] | None, format: PixelFormat, neutral: float) -> tuple[float, ...]:
    """From output order to that of the format's components."""
    if not format.is_float:
        return ()
    channels = [part.name for part in format.in_memory_order]
    given = given or (neutral,)
    if len(given) == 1:
        given *= len(channels)
    elif len(given) == 3 and format.has_alpha:
        channels.remove("A")
    if len(given) != len(channels):
        raise UsageError(
            f"{flag} has {counted(len(given), 'value')} ({','.join(f'{value:g}' for value in given)}), and "
            f"{format.name} has {counted(len(channels), 'channel')}. Give one value, or one for each."
        )
    named = dict(zip(channels, given, strict=True))
    return tuple(named.get(part.name, neutral) for part in format.components)


def _with_layer(spec: Spec, role: str, layer: LayerInfo, options: Options) -> Spec:
    made, size = spec.result.format, spec.result.size
    resize, name = Resize(*size), "gray"
    if role == "overlay":
        resize, name = options.overlay_size or Resize(), "rgba"
        if options.overlay_size and not (resize.width or resize.height):
            resize = Resize(derived_side(size.width * resize.scale))
    elif role == "blend" and made.model != "gray":
        name = "rgba" if made.has_alpha else "rgb"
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
        tonemap="off" if spec.result_colour.is_hdr else None,
    )
    own = replace(
        build_spec(layer.frame_format, stretching, first=False),
        fill=spec.fill if role == "blend" else BLACK,
        clamps=not role.startswith("weights"),
    )
    at = _overlay_box(own.result.size, size, options) if role == "overlay" else spec.overlay_at
    if role == "overlay" and at and own.framing.resamples:
        framing = own.framing.with_window(Box(*size, -at.left, -at.top))
        assert framing.window
        own = replace(
            own, framing=framing, result=FrameFormat.packed(own.result.format, framing.window.size, own.result.tags)
        )
    added = Layer(role, layer.name, own, layer.still, 0 if layer.still else aligned(spec.input_bytes))
    return replace(spec, layers=(*spec.layers, added), overlay_at=at)


def _overlay_box(overlay: Size, output: Size, options: Options) -> Box:
    shares, inwards = ANCHORS[options.anchor or "top-left"], options.at or (0, 0)
    left, top = (int(shares[d] * (output[d] - overlay[d])) + (-1 if shares[d] == 1 else 1) * inwards[d] for d in (0, 1))
    return Box(*overlay, left, top)
