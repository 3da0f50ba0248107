"""Reads the colour description of one page of a TIFF file."""

from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, SAMPLEFORMAT

from gpuconv.model.colour import ColourTags
from gpuconv.sources.colour_tags import LINEAR_LIGHT, chromaticities, colour_tags, plausible_gamma

_TRANSFER_FUNCTION_TAG, _WHITE_POINT_TAG, _PRIMARIES_TAG, _REFERENCE_BLACK_WHITE_TAG = 301, 318, 319, 532
_GREY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR)
_GAMMA_TOLERANCE = 0.002  # A table counts as a gamma if it is never further from it than this share of white.


def tiff_colour(page: tifffile.TiffPage) -> ColourTags:
    """Return the page's profile, or else its colorimetry tags. CMYK and Lab have none, because they become sRGB."""
    if page.photometric not in _GREY + _COLOUR:
        return ColourTags()
    tags = colour_tags(page.iccprofile)
    if tags == ColourTags():
        tags = _colorimetry(page)
    black_and_white = _fractions(page, _REFERENCE_BLACK_WHITE_TAG, 6)
    if black_and_white and page.photometric == PHOTOMETRIC.RGB and isinstance(depth := page.bitspersample, int):
        is_limited = black_and_white == [code * 2 ** (depth - 8) for code in (16, 235)] * 3
        tags = replace(tags, range="limited" if is_limited else None)
    return tags


def _colorimetry(page: tifffile.TiffPage) -> ColourTags:
    """Return the tags of a page without a profile.

    RGB floats are linear light, as renderers and photo editors write them. Grey floats are measurements, such as
    depths or heights, so nothing is assumed about them.
    """
    is_linear = page.sampleformat == SAMPLEFORMAT.IEEEFP and page.photometric == PHOTOMETRIC.RGB
    gamma = 1.0 if is_linear else _gamma(page)
    if points := _fractions(page, _PRIMARIES_TAG, 6):
        white = _fractions(page, _WHITE_POINT_TAG, 2)
        return ColourTags(chromaticities=chromaticities(red_green_blue=points, white=white), gamma=gamma)
    return LINEAR_LIGHT if is_linear else ColourTags(gamma=gamma)


def _gamma(page: tifffile.TiffPage) -> float | None:
    """Return the gamma that the transfer function follows, if it follows one. It has the light of each code."""
    depth = page.bitspersample
    if _TRANSFER_FUNCTION_TAG not in page.tags or page.photometric == PHOTOMETRIC.MINISWHITE or depth not in (8, 16):
        return None
    light = _numbers(page, _TRANSFER_FUNCTION_TAG)[: 2**depth] / 65535
    signal, middle = np.linspace(0, 1, 2**depth), 2 ** (depth - 1)
    if len(light) < len(signal) or not 0 < light[middle] < 1:
        return None
    gamma = round(float(np.log(light[middle]) / np.log(signal[middle])), 3)
    return plausible_gamma(gamma) if np.abs(signal**gamma - light).max() <= _GAMMA_TOLERANCE else None


def _fractions(page: tifffile.TiffPage, tag: int, count: int) -> list[float]:
    """Return the values of a tag that holds so many fractions, or no values if it is missing or broken."""
    if tag not in page.tags or len(numbers := _numbers(page, tag)) != 2 * count or not numbers[1::2].all():
        return []
    return [float(value) for value in numbers[::2] / numbers[1::2]]


def _numbers(page: tifffile.TiffPage, tag: int) -> NDArray[Any]:
    """Return the integers of a tag. In a broken file, it may hold values of any other type."""
    values = np.ravel(page.tags.valueof(tag))
    return values if values.dtype.kind in "iu" else np.zeros(0, int)
