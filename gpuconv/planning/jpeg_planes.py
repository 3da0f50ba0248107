"""Chooses the chroma subsampling of a JPEG, and plans its planes if they can be made without passing through RGB.

A JPEG holds full-range BT.601 YUV with centred chroma, and shows as RGB. Reports, manifests and batch digests describe
that RGB picture, whichever way the planes are made.
"""

from dataclasses import replace

from gpuconv.model.colour import ColourParameters, ColourTags, resolve_colour
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import DEFAULT_QUALITY, Options
from gpuconv.planning.spec import Spec

_MIN_QUALITY_FOR_444 = 90  # Below this quality, the default is always 4:2:0.
_PLANES = {"420": FORMATS["i420"], "422": FORMATS["i422"]}
_COLOUR = ColourParameters("bt601", "full", "center")


def subsampling_for_rgb(options: Options) -> str:
    """Return the default subsampling for an input that has colour at full resolution."""
    return "420" if (options.quality or DEFAULT_QUALITY) < _MIN_QUALITY_FOR_444 else "444"


def choose_subsampling(spec: Spec, options: Options) -> str | None:
    """Return "420", "422" or "444" for an RGB result, and None for grey. By default, it keeps all detail of colour."""
    if spec.result.format.model == "gray":
        return None
    if options.subsampling:
        return options.subsampling
    if subsampling_for_rgb(options) == "420":
        return "420"
    framing, (across, down) = spec.framing, spec.source.format.subsampling
    stored = framing.orientation.apply(framing.visible)
    shrinks = any(framing.placed[axis] * framing.rotated[axis] < framing.crop[axis] * stored[axis] for axis in (0, 1))
    if shrinks or framing.warp or spec.layers:
        return "444"
    if framing.orientation.transposed:
        across, down = down, across
    return "444" if across == 1 else "422" if down == 1 else "420"


def as_jpeg_planes(spec: Spec, options: Options) -> Spec:
    """Return a spec whose result is the subsampled planes of the JPEG, or `spec` itself if RGB is needed.

    RGB is needed by any step that works on it, and by a contact sheet. It is also better for 4:4:4, where libjpeg-turbo
    converts it as quickly as the kernels would. And its encoder of planes reads past a plane that has an odd side.
    """
    format, size = _PLANES.get(choose_subsampling(spec, options) or ""), spec.result.size
    if not format or options.tile or any(side % factor for side, factor in zip(size, format.subsampling, strict=True)):
        return spec
    planes = replace(
        spec,
        result=FrameFormat.packed(format, size, spec.result.tags),
        result_colour=resolve_colour(format, size, ColourTags(), _COLOUR),
        clamps=False,  # The JPEG's decoder clamps, when it makes RGB.
        picture=spec,
    )
    return planes if planes.plane_by_plane else spec
