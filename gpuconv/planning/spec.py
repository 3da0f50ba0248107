"""The Spec: a request with every default and guess settled."""

from dataclasses import dataclass

from gpuconv.errors import InputError, UsageError
from gpuconv.options import DEFAULT_ALPHA, Options
from gpuconv.planning.colour import Colour, Tags, resolve_colour
from gpuconv.planning.filters import DEFAULT_FILTER
from gpuconv.planning.formats import FORMATS
from gpuconv.planning.geometry import Size, check_limits, squared
from gpuconv.planning.picture import Picture


@dataclass(frozen=True)
class Blend:
    colour: tuple[int, int, int]
    alpha: float


@dataclass(frozen=True)
class Spec:
    source: Picture
    colour: Colour
    upright: Size  # the source with square pixels, which is what sizes and transforms speak of
    result: Picture
    filter: str
    chroma_filter: str
    antialias: bool
    blend: Blend | None

    @property
    def resizes(self) -> bool:
        return self.result.size != self.source.size

    @property
    def transform(self) -> list[list[float]]:
        """From the upright source to the output, with pixel edges at whole numbers."""
        width, height = self.result.size
        return [[width / self.upright.width, 0.0, 0.0], [0.0, height / self.upright.height, 0.0], [0.0, 0.0, 1.0]]


def build_spec(source: Picture, options: Options, *, first: bool = True) -> Spec:
    """Settle `options` for one description of the source, and raise every usage error.

    A flag that applied to a stream's `first` description may be idle for a later one.
    """
    check_limits(source.size, "The input", InputError)
    upright = source.size if options.as_stored else squared(source.size, source.pixel_aspect)
    size = options.resize.apply(upright) if options.resize else upright
    check_limits(size, "The output", UsageError if options.resize else InputError)

    resizes = size != source.size
    if first and not resizes and not options.resize:
        if options.filter:
            raise UsageError("--filter applies to a resize, and there is none. Add --resize, or use --chroma-filter.")
        if options.no_antialias:
            raise UsageError("--no-antialias applies to a resize, and there is none. Add --resize.")

    main_filter = options.filter or DEFAULT_FILTER
    alpha = DEFAULT_ALPHA if options.alpha is None else options.alpha
    return Spec(
        source=source,
        colour=resolve_colour(source.size, source.tags, Tags(options.in_matrix, options.in_range, options.in_siting)),
        upright=upright,
        result=Picture.packed(options.format or FORMATS["rgb"], size, Tags(wide_gamut=source.tags.wide_gamut)),
        filter=main_filter,
        chroma_filter=options.chroma_filter or (main_filter if resizes else "bilinear"),
        antialias=not options.no_antialias,
        blend=Blend(options.blend, alpha) if options.blend else None,
    )
