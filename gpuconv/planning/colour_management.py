"""Colour management: which space the source is in, which space the result gets, and how the result is tagged.

The rule is that a colour-managed viewer shows the output as it shows the input. Ordinary input is sRGB, and for it
nothing here loads NumPy or LittleCMS.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from gpuconv.errors import InputError, UsageError
from gpuconv.model.colour import Colour, ColourParameters, ColourTags, resolve_colour
from gpuconv.model.colour_space import (
    BT709,
    BT2020,
    COLOUR_SPACES,
    HLG_TRANSFER,
    LINEAR,
    LOG_TRANSFERS,
    ORDINARY_PRIMARIES,
    PQ_TRANSFER,
    PRIMARIES,
    SRGB,
    SRGB_TRANSFER,
    TRANSFER_CODES,
    ColourSpace,
    Conversion,
)
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat
from gpuconv.model.hdr import HLG_PEAK
from gpuconv.model.text import listed
from gpuconv.options.table import Options

SpaceOrigin: TypeAlias = Literal["flag", "tag", "profile", "guess"]
_NO_FLAGS = Options()


class OutputNeeds(NamedTuple):
    """What the output decides about the result. Format negotiation works it out."""

    format: PixelFormat | None = None  # used if --format is not given
    colour: ColourParameters = ColourParameters()  # used where the --out-... options are not given
    tonemap: str | None = None  # used in place of --tonemap
    even_sides: bool = False  # whether a side that is derived from the other is rounded to an even number
    # The `colour_tags` of an image or video type. It is None for arrays and raw frames, which are data.
    colour_tags: tuple[str, ...] | None = None
    space: ColourSpace | None = None  # the space that the result must have, because other pictures have it
    holds_palette: bool = False  # whether the output can store indices with their palette


class SourceSpace(NamedTuple):
    """The colour space of a source, and what says so."""

    space: ColourSpace
    origin: SpaceOrigin
    unusable_transfer: str | None = None  # If this names a curve, `space` has sRGB's curve in its place.

    @property
    def name(self) -> str:
        if self.unusable_transfer:
            return (
                "log" if self.unusable_transfer in LOG_TRANSFERS.values() else "-".join(self.unusable_transfer.split())
            )
        return self.space.name


class SpacePlan(NamedTuple):
    """The colour spaces of a source and its result, and the conversions between them."""

    source: SourceSpace
    result: ColourSpace
    is_overruled: bool = False  # whether a flag gives the source another space than its file does
    by_profile: Conversion | None = None  # LittleCMS applies this to each frame as it is read.
    in_kernels: Conversion | None = None  # The kernels then apply this.

    @property
    def converts(self) -> bool:
        return self.result != self.source.space


def source_colour(source: FrameFormat, options: Options) -> Colour:
    """Return the colour parameters of the source, from the options, its tags and guesses, in that order."""
    transfer = options.in_transfer or ("sdr" if options.in_colorspace else None)
    flags = ColourParameters(options.in_matrix, options.in_range, options.in_siting, transfer)
    return resolve_colour(source.format, source.visible, source.tags, flags)


def source_space(source: FrameFormat, options: Options) -> SourceSpace:
    """Return the colour space of the source. A flag comes first, and then the tags in their order."""
    tags, is_grey, colour = source.tags, source.format.model == "gray", source_colour(source, options)
    flagged = COLOUR_SPACES.get(options.in_colorspace or "")
    if colour.is_hdr:
        primaries = flagged.primaries if flagged else PRIMARIES.get(tags.primaries or 0, PRIMARIES[BT2020])
        transfer = PQ_TRANSFER if colour.values.transfer == "pq" else HLG_TRANSFER
        return SourceSpace(ColourSpace(primaries, transfer), "flag" if options.in_transfer else "tag")
    if flagged:
        return SourceSpace(ColourSpace(PRIMARIES[BT709], flagged.transfer) if is_grey else flagged, "flag")

    unusable = None if options.in_transfer else tags.unusable_transfer or LOG_TRANSFERS.get(tags.transfer or 0)
    if unusable or tags.primaries in PRIMARIES or tags.transfer in TRANSFER_CODES:
        is_ordinary = is_grey or tags.primaries in ORDINARY_PRIMARIES
        primaries = PRIMARIES.get(BT709 if is_ordinary else tags.primaries or 0, PRIMARIES[BT709])
        transfer = TRANSFER_CODES.get(tags.transfer or 0, SRGB_TRANSFER)
        space = ColourSpace(primaries, transfer)
        return SourceSpace(ColourSpace(primaries, SRGB_TRANSFER) if space.is_hdr else space, "tag", unusable)
    if profile := _matching_profile(source):
        from gpuconv.planning.icc import space_of_profile

        if described := space_of_profile(profile):
            is_video_curve = source.format.model == "yuv" and described.primaries and not described.transfer
            return SourceSpace(
                ColourSpace(described.primaries, SRGB_TRANSFER) if is_video_curve else described, "profile"
            )
    if tags.chromaticities or tags.gamma:
        from gpuconv.planning.colorimetry import are_usable, space_with_gamma, standard_primaries

        primaries = PRIMARIES[BT709]
        if tags.chromaticities and not is_grey and are_usable(tags.chromaticities):
            primaries = standard_primaries(tags.chromaticities)
        space = space_with_gamma(primaries, tags.gamma) if tags.gamma else ColourSpace(primaries, SRGB_TRANSFER)
        return SourceSpace(space, "tag")
    return SourceSpace(SRGB, "guess")


def _matching_profile(source: FrameFormat) -> bytes | None:
    """Return the source's profile, unless it cannot describe this kind of picture.

    A grey profile may also come with RGBA, because that is how grey with alpha is delivered.
    """
    profile, format = source.tags.icc_profile or b"", source.format
    models = (b"GRAY",) if format.model == "gray" else (b"RGB ", b"GRAY") if format.has_alpha else (b"RGB ",)
    return profile if profile[16:20] in models else None


def plan_spaces(
    source: FrameFormat,
    result: PixelFormat,
    options: Options,
    needs: OutputNeeds,
    layers: Iterable[FrameFormat],
    *,
    repacks: bool,
) -> SpacePlan:
    """Choose the result's space. `repacks` says that the samples would only be rearranged if it were the source's."""
    own = source_space(source, options)
    if own.unusable_transfer:
        keeps_the_tag = source.tags.transfer and "matrix" in (needs.colour_tags or ())
        if options.colorspace != "keep" or needs.space or not (needs.colour_tags is None or keeps_the_tag):
            raise InputError(
                f"The input has a {own.unusable_transfer} curve, which does not say how the picture should look. "
                "Grade it in another program first. To take its values as sRGB, add --in-colorspace srgb. To get "
                "them unchanged in an array or a raw file, add --colorspace keep."
            )
    space = _result_space(own.space, source.format, result, options, needs, repacks)
    # LittleCMS cannot bring YUV or HDR into the space of a profile.
    if space.profile and any(
        layer.format.model == "yuv" or source_space(layer, _NO_FLAGS).space.is_hdr for layer in layers
    ):
        space = space if options.colorspace == "keep" else SRGB
    has_flags = options.in_colorspace or options.in_transfer
    is_overruled = bool(has_flags) and own._replace(origin="tag") != source_space(source, _NO_FLAGS)._replace(
        origin="tag"
    )
    return SpacePlan(own, space, is_overruled, *_conversions(source, own.space, space))


def _result_space(
    space: ColourSpace, source: PixelFormat, result: PixelFormat, options: Options, needs: OutputNeeds, repacks: bool
) -> ColourSpace:
    if needs.space:
        only_curves_differ = all(each.has_srgb_primaries and not each.is_hdr for each in (space, needs.space))
        is_data = needs.colour_tags is None and not source.is_float and options.colorspace not in COLOUR_SPACES
        return space if is_data and only_curves_differ else needs.space
    if asked := COLOUR_SPACES.get(options.colorspace or ""):
        if space.is_hdr and options.tonemap == "off":
            raise UsageError(
                f"--colorspace {options.colorspace} is SDR, and --tonemap off keeps the input's HDR. Give one of them."
            )
        return asked
    keeps = options.colorspace == "keep"
    if space.is_hdr:
        is_deep_yuv = result.model == "yuv" and result.depth > 8
        if (needs.tonemap or options.tonemap) != "on" and (options.keeps_hdr or is_deep_yuv):
            return space
        return ColourSpace(space.primaries, SRGB_TRANSFER) if keeps else SRGB
    if keeps or space == SRGB:
        return space

    is_linear_light = space.is_linear and (source.is_float or bool(source.mosaic))
    if is_linear_light and not result.is_float:  # As integers, linear light would lose its shadows.
        space = ColourSpace(space.primaries, SRGB_TRANSFER) if space.primaries_code else SRGB
    stays_yuv = source.model == result.model == "yuv"
    if needs.colour_tags is None:
        # Samples that differ from sRGB only by their transfer are often not colours at all, but depths or normals.
        if stays_yuv or space.has_srgb_primaries:
            return space
        return LINEAR if is_linear_light and result.is_float else SRGB
    if result.model == "gray" and source.model != "gray":
        return SRGB
    # A still with a code for linear light is converted for video, because 8-bit linear YUV would lose its shadows.
    has_codes = space.transfer == SRGB_TRANSFER or stays_yuv or "icc_profile" in needs.colour_tags
    if (has_codes and can_describe(needs.colour_tags, space, result)) or (stays_yuv and repacks):
        return space
    return SRGB


def can_describe(colour_tags: tuple[str, ...], space: ColourSpace, result: PixelFormat) -> bool:
    """Return whether an output with these `colour_tags` can say that pixels of this format are in this space."""
    if space == SRGB or ("primaries" in colour_tags and space.codes):
        return True
    if "icc_profile" not in colour_tags or space.is_hdr:
        return False
    return not space.profile or (space.profile[16:20] == b"GRAY") == (result.model == "gray")


def _conversions(
    source: FrameFormat, space: ColourSpace, result: ColourSpace
) -> tuple[Conversion | None, Conversion | None]:
    """Return the conversion for LittleCMS, and the one for the kernels."""
    if source.format.model == "gray" and not (space.is_hdr or space.profile or result.profile):
        space = replace(space, primaries=result.primaries)  # Grey is the same with any primaries.
    if space == result:
        return None, None
    if not (space.profile or result.profile):
        peak = HLG_PEAK if space.transfer == HLG_TRANSFER else source.tags.hdr.peak
        return None, Conversion(space, result, peak if space.is_hdr and not result.is_hdr else None)
    if source.format.model == "yuv" or space.is_hdr:
        if result.profile:
            raise UsageError(
                "A video or an HDR picture cannot be converted to the ICC profile of the main picture. "
                "Add --colorspace srgb."
            )
        raise InputError(
            "The input is YUV with an ICC profile that is not a matrix and a gamma, so gpuconv cannot convert it. "
            f"Write PNG, which keeps the profile, or give the nearest --in-colorspace: {listed(COLOUR_SPACES)}."
        )
    if result.profile:
        return Conversion(space, result), None
    middle = ColourSpace(result.primaries, SRGB_TRANSFER)
    return Conversion(space, middle), Conversion(middle, result) if middle != result else None


def result_tags(source: FrameFormat, spaces: SpacePlan, result: PixelFormat, needs: OutputNeeds) -> ColourTags:
    """Return the tags that describe the result. Those of the source are kept where they are still true."""
    tags, colour_tags, space = source.tags, needs.colour_tags or (), spaces.result
    is_as_tagged = not (spaces.converts or spaces.is_overruled)
    primaries, transfer = space.codes or (None, None)
    if space.is_hdr:
        return ColourTags(primaries=primaries or BT2020, transfer=transfer or 16, hdr=tags.hdr)
    stores_profile = "icc_profile" in colour_tags
    profile = _matching_profile(source) if is_as_tagged else None
    if profile and (profile[16:20] == b"GRAY") != (result.model == "gray"):
        profile = None
    if is_as_tagged and not stores_profile and (tags.primaries or tags.transfer):
        return ColourTags(primaries=tags.primaries, transfer=tags.transfer)
    if space == SRGB:
        return ColourTags(icc_profile=profile if result.model == "rgb" else None)
    if profile and not (tags.primaries or tags.transfer) and stores_profile:
        return ColourTags(icc_profile=profile)
    if stores_profile and can_describe(("icc_profile",), space, result):
        from gpuconv.planning.icc import profile_of_space

        profile = profile_of_space(space, grey=result.model == "gray")
    return ColourTags(primaries=primaries, transfer=transfer, icc_profile=profile if stores_profile else None)


@lru_cache(maxsize=64)
def colour_in(space: ColourSpace, colour: tuple[int, ...]) -> tuple[float, ...]:
    """Convert an 8-bit sRGB colour, such as --fill, to unrounded values in 0..255 in `space`. Alpha is unchanged."""
    if space == SRGB or not any(colour[:3]):
        return colour
    import numpy as np

    from gpuconv.planning import colorimetry, icc

    rgb = np.array(colour[:3]) / 255
    if space.primaries and space.transfer:
        light = colorimetry.primaries_matrix(PRIMARIES[BT709], space.primaries) @ colorimetry.to_light(
            SRGB_TRANSFER, rgb
        )
        rgb = colorimetry.to_signal(space.transfer, np.clip(light, 0, 1))
    else:
        rgb = icc.convert_colours(rgb.astype(np.float32).reshape(1, 1, 3), Conversion(SRGB, space))[0, 0]
    # The rounding removes the last digits, which differ between machines.
    return (*(round(255 * min(max(float(value), 0), 1), 4) for value in rgb), *colour[3:])
