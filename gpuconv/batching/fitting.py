"""A flag applies to the inputs that it fits. One that could fit none is wrong usage."""

from collections.abc import Iterator
from fractions import Fraction

from gpuconv.errors import IdleFlagError, UsageError
from gpuconv.filetypes.suiting import suit_options
from gpuconv.filetypes.target import Target
from gpuconv.model.colour import ColourTags
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat, LayerInfo
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HDR_TRANSFERS
from gpuconv.options.table import Options
from gpuconv.planning.spec import build_spec
from gpuconv.sources.file_names import DESCRIBED_EXTENSIONS, extension_of


def unfitting_by_name(path: str, options: Options) -> dict[str, str]:
    """In `convert`, --in-format makes any file raw. Here it spares those whose extensions say that they are not."""
    if extension_of(path) not in DESCRIBED_EXTENSIONS:
        return {}
    return dict.fromkeys(options.given_in("Raw input"), "It describes raw frames.")


def refuse_hopeless(target: Target, options: Options) -> None:
    """By trying inputs as unlike as can be: an error that each of them meets has nothing to do with the input."""
    layer = LayerInfo("the layer", FrameFormat.packed(FORMATS["yuva420p"], Size(2, 2), decoded=True), None)
    layers = dict.fromkeys(options.pictures, layer)
    met = [dict(_errors(target, options, frame_format, layers)) for frame_format in _stand_ins()]
    for key, error in met[0].items():
        if all(key in errors for errors in met):
            raise error


def _stand_ins() -> Iterator[FrameFormat]:
    hdr = ColourTags(transfer=HDR_TRANSFERS["pq"])
    yield FrameFormat.packed(FORMATS["i010"], Size(4000, 3000), hdr, pixel_aspect=Fraction(4, 3), decoded=True)
    yield FrameFormat.packed(FORMATS["rgba"], Size(64, 96), decoded=True, still=True)
    yield FrameFormat.packed(FORMATS["gray"], Size(640, 360), decoded=True, still=True)


def _errors(
    target: Target, options: Options, frame_format: FrameFormat, layers: dict[str, LayerInfo]
) -> Iterator[tuple[str, UsageError]]:
    """Each by the option that it is about, or else by its text."""
    while True:
        try:
            build_spec(frame_format, suit_options(target, options, frame_format), layers, even=target.kind == "video")
            return
        except IdleFlagError as error:
            yield error.name, error
            options = options.without(error.name)
        except UsageError as error:
            yield str(error), error
            return
