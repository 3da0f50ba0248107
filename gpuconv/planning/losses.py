"""Notes on what a conversion does to data: a palette that is lost, an index that is chosen, or bits that are lost."""

from gpuconv.model.formats import SOURCE
from gpuconv.model.frames import FrameFormat
from gpuconv.options.table import Options
from gpuconv.planning.colour_management import OutputNeeds
from gpuconv.planning.numbers import has_margins
from gpuconv.planning.spec import Spec


def data_notes(source: FrameFormat, spec: Spec, options: Options, needs: OutputNeeds) -> list[str]:
    """Return the notes for a conversion of `source`, which is the frame as its file describes it."""
    result, palette = spec.result.format, source.palette
    if options.format == SOURCE and result.model == "yuv":
        return [
            f"The input is YUV, so --format source gives its {result.name} planes, one after another in a flat array. "
            "For RGB, use --format rgb or rgb48."
        ]
    if spec.result.palette and has_margins(spec.framing) and options.fill_value is None:
        return [
            f"Pixels outside the picture get the palette index {spec.fill_value}. Choose another with --fill-value."
        ]
    if not (palette and palette.from_png) or result.is_numbers or options.format:
        return []
    if needs.holds_palette:
        could_stay = options.filter != "nearest" and (spec.framing.resamples or spec.framing.pads)
        remedy = " To keep the indices, as a mask needs, add --filter nearest." if could_stay else ""
        return [f"The palette picture becomes {result.name}, because the result needs other colours.{remedy}"]
    is_data = needs.colour_tags is None and not needs.format
    return [f"The palette picture becomes {result.name}. For its indices, add --format index."] if is_data else []


def lost_number_bits(spec: Spec, *, is_array: bool) -> str | None:
    """Return a note on the loss of 32-bit numbers or floats, which no pixel format of integers can hold."""
    stored, result = spec.source.stored or spec.source.format, spec.result.format
    if result.is_numbers:
        is_narrowed = stored.dtype == "float64" and result.dtype == "float32"
        return "The input's float64 becomes float32, in which gpuconv computes." if is_narrowed else None
    if result.is_float or not (stored.depth > 16 or (stored.is_float and is_array)):
        return None
    if not stored.is_float:
        return f"The input's {stored.depth} bits become {result.depth}; --format source keeps them in a .npy array."
    return f"The input's floats become {result.depth}-bit integers; --format source keeps them." if is_array else None
