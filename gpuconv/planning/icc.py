"""ICC profiles, through LittleCMS: finds the space that a profile describes, makes profiles, and applies them.

gpuconv does not parse a profile. It converts test colours with it, and recognises it by what it does to them.
"""

from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from gpuconv.model.buffers import Bytes
from gpuconv.model.colour_space import BT709, PRIMARIES, SRGB_TRANSFER, ColourSpace, Conversion, Primaries, Transfer
from gpuconv.model.frames import FrameFormat
from gpuconv.planning import colorimetry
from gpuconv.planning.colorimetry import Floats, to_light, to_signal

_RELATIVE_COLORIMETRIC = 1
_NO_OPTIMISATION = 0x100  # Without this flag, LittleCMS replaces a transform by a coarse table, which may be 14 off.
_D50 = np.array([0.9642, 1.0, 0.8249])  # the white of every profile's XYZ values
_RAMP = np.linspace(0, 1, 256)
_GRID_STEP = 51  # Every 51st level of the ramp, in all combinations, tests whether the channels simply add up.
# These are the largest differences, in 8-bit steps of sRGB, at which a profile still matches a formula. Compact sRGB
# profiles, such as those of social networks, approximate the transfer function with a few straight lines.
_SRGB_TOLERANCE, _TOLERANCE = 1.5, 0.5
_BAND_PIXELS = 2**20  # A picture is converted in bands of about this size, to limit the memory for copies.


def is_grey(profile: bytes) -> bool:
    return profile[16:20] == b"GRAY"


@lru_cache(maxsize=32)
def space_of_profile(profile: bytes) -> ColourSpace | None:
    """Return the space that an RGB or grey profile describes, or None if the profile is unusable."""
    channels = 1 if is_grey(profile) else 3
    try:
        ramps = np.array([_to_xyz(profile, np.outer(_RAMP, unit)) for unit in np.eye(channels)])
    except imagecodecs.CmsError:
        return None
    brightness = ramps.sum(axis=2)
    if not (np.isfinite(ramps).all() and (brightness[:, -1] > brightness[:, 0] + 0.01).all()):
        return None
    lights = brightness / brightness[:, -1:]  # For each channel, this is the linear light of each level.
    primaries = PRIMARIES[BT709] if channels == 1 else _primaries_of(profile, ramps[:, -1].T, lights)
    if not primaries:
        return ColourSpace(None, None, profile)
    if _difference(lights, to_light(SRGB_TRANSFER, _RAMP)) <= _SRGB_TOLERANCE:
        return ColourSpace(primaries, SRGB_TRANSFER)
    gamma = round(float(np.log(max(lights[0, 128], 1e-9)) / np.log(_RAMP[128])), 3)
    if 0.2 <= gamma <= 5 and _difference(lights, _RAMP**gamma) <= _TOLERANCE:
        return colorimetry.space_with_gamma(primaries, gamma)
    return ColourSpace(primaries, None, profile)


def _primaries_of(profile: bytes, to_xyz: Floats, lights: Floats) -> Primaries | None:
    """Return the primaries of an RGB profile, or None if its colours are not the sums of their three channels."""
    adapted = colorimetry.adaptation(_D50, colorimetry.white_xyz(PRIMARIES[BT709].white)) @ to_xyz
    red, green, blue = ((round(x, 5), round(y, 5)) for x, y, _ in (adapted / adapted.sum(axis=0)).T.tolist())
    primaries = Primaries(red, green, blue)
    if not colorimetry.are_usable(primaries) or np.abs(to_xyz.sum(axis=1) - _D50).max() > 0.003:
        return None
    levels = np.indices((256 // _GRID_STEP + 1,) * 3).reshape(3, -1) * _GRID_STEP
    sums = to_xyz @ np.take_along_axis(lights, levels, axis=1)
    is_additive = np.abs(_to_xyz(profile, _RAMP[levels].T).T - sums).max() < 0.002
    return colorimetry.standard_primaries(primaries) if is_additive else None


def _to_xyz(profile: bytes, colours: Floats) -> Floats:
    """Return the XYZ of a list of RGB or grey colours."""
    xyz = _transform(colours[None].astype(np.float32), profile, imagecodecs.cms_profile("xyz"), "xyz")
    return np.asarray(xyz[0], np.float64)


def _difference(light: Floats, expected: Floats) -> float:
    signals = [to_signal(SRGB_TRANSFER, np.clip(values, 0, 1)) for values in (light, expected)]
    return 255 * float(np.abs(signals[0] - signals[1]).max())


@lru_cache(maxsize=32)
def profile_of_space(space: ColourSpace, *, grey: bool = False) -> bytes:
    """Return a profile for an SDR space. The same space always gives the same bytes."""
    if space.profile:
        return space.profile
    primaries, transfer = space.primaries or PRIMARIES[BT709], space.transfer or SRGB_TRANSFER
    curve: dict[str, Any] = {"gamma": transfer.gamma}
    if transfer != Transfer("power", transfer.gamma):
        curve = {"transferfunction": np.rint(65535 * np.minimum(to_light(transfer, _RAMP), 1)).astype(np.uint16)}
    if grey:
        profile = imagecodecs.cms_profile("gray", whitepoint=[*_D50[:2] / _D50.sum(), 1], **curve)
    else:
        colours = [number for x, y in primaries[:3] for number in (x, y, 1)]
        profile = imagecodecs.cms_profile("rgb", whitepoint=[*primaries.white, 1], primaries=colours, **curve)
    # LittleCMS writes the time of creation into the header, and names every RGB profile "RGB built-in".
    name, new_name = (text.ljust(12)[:12].encode("utf-16-be") for text in ("RGB built-in", space.name))
    return bytes(profile[:24] + bytes.fromhex("07d0 0001 0001 0000 0000 0000") + profile[36:].replace(name, new_name))


def convert_colours(colours: NDArray[Any], conversion: Conversion) -> NDArray[Any]:
    """Convert an array of the shape (rows, columns, 1 or 3). The result has the same shape and type."""
    grey = colours.shape[2] == 1
    source, result = (profile_of_space(space, grey=grey) for space in conversion[:2] if isinstance(space, ColourSpace))
    # Between two matrix profiles, the fast path of LittleCMS for 8 bits is accurate.
    is_simple = colours.dtype == np.uint8 and conversion.source.primaries and conversion.result.primaries
    converted = _transform(colours, source, result, "gray" if is_grey(result) else "rgb", optimise=bool(is_simple))
    return np.broadcast_to(converted[..., 1:2] if grey and not is_grey(result) else converted, colours.shape)


def convert_frame(frame: Bytes | memoryview, frame_format: FrameFormat, conversion: Conversion) -> None:
    """Convert the colours of an RGB or grey frame in place. Alpha does not change."""
    format, (width, height) = frame_format.format, frame_format.size
    views = []
    for part in format.components[:3]:
        plane = frame_format.layout.planes[part.plane]
        strides = plane.stride, part.step
        views.append(np.ndarray((height, width), format.dtype, frame, plane.offset + part.offset, strides))
    # LittleCMS takes integers of 8 or 16 bits, and floats in 0..1.
    as_floats, rows = format.is_float or format.depth not in (8, 16), max(1, _BAND_PIXELS // width)
    for top in range(0, height, rows):
        colours = np.dstack([view[top : top + rows] for view in views])
        if as_floats:
            colours = np.clip(np.nan_to_num(colours / np.float32(frame_format.white)), 0, 1).astype(np.float32)
        colours = convert_colours(colours, conversion)
        if as_floats:
            colours = np.clip(colours, 0, 1) * frame_format.white + (0 if format.is_float else 0.5)
        for channel, view in enumerate(views):
            view[top : top + rows] = colours[..., channel]


def _transform(colours: NDArray[Any], source: bytes, result: bytes, model: str, optimise: bool = False) -> NDArray[Any]:
    return np.atleast_3d(
        imagecodecs.cms_transform(
            np.ascontiguousarray(colours[..., 0] if is_grey(source) else colours),
            source,
            result,
            colorspace="gray" if is_grey(source) else "rgb",
            outcolorspace=model,
            intent=_RELATIVE_COLORIMETRIC,
            flags=0 if optimise else _NO_OPTIMISATION,
        )
    )
