"""Which pixels suit which output: the default format, what a file type cannot hold, and what a name fails to say."""

from dataclasses import replace

from gpuconv.errors import UsageError
from gpuconv.options import Options
from gpuconv.planning.colour import Tags, resolve_colour
from gpuconv.planning.formats import FORMATS, Format
from gpuconv.planning.picture import Picture
from gpuconv.planning.spec import Spec
from gpuconv.sinks.target import Target
from gpuconv.wording import listed

_HELD = {"PNG": ("rgb", "rgba", "gray", "rgb48", "rgba64", "gray16"), "JPEG": ("rgb", "gray")}
_DEEP = {"rgb": "rgb48", "rgba": "rgba64", "gray": "gray16", "bgr": "bgr48", "bgra": "bgra64"}
JPEG_MAX_SIDE = 65_500


def suit_options(target: Target, options: Options, source: Picture) -> Options:
    if target.file_type != "JPEG":
        options.refuse(["quality"], f"applies to JPEG, and the output is {target.file_type}. Leave it out.")
    held = _HELD.get(target.file_type)
    if not held:
        return replace(options, format=options.format or target.format)
    elsewhere = "Write a .npy or .raw file instead."
    if options.result_dtype or options.layout not in (None, "hwc"):
        raise UsageError(
            f"{options.tensor_flags[-1]} makes a tensor, which {target.file_type} cannot hold. {elsewhere}"
        )
    if options.format and options.format.name not in held:
        raise UsageError(f"{target.file_type} holds {listed(held)}, not --format {options.format.name}. {elsewhere}")
    if "rgba" not in held and options.fill and options.fill[3] < 255:
        raise UsageError(f"--fill is not opaque, and {target.file_type} has no alpha. Write a PNG, or use #RRGGBB.")
    return replace(options, format=options.format or _image_format(held, options, source))


def _image_format(held: tuple[str, ...], options: Options, source: Picture) -> Format:
    """Keep what the source has. Grey stays so only if nothing can colour it."""
    given, fill = source.format, options.fill or (0, 0, 0, 255)
    coloured = options.blend or options.overlay or len(set(fill[:3])) > 1
    name = "gray" if given.model == "gray" and not coloured else "rgb"
    if "rgba" in held and (given.has_alpha or fill[3] < 255):
        name = "rgba"
    return FORMATS[_DEEP[name] if source.still and given.depth > 8 and _DEEP[name] in held else name]


def check_result(target: Target, spec: Spec) -> None:
    if target.file_type == "JPEG" and max(spec.result.size) > JPEG_MAX_SIDE:
        raise UsageError(
            f"The output is {spec.result.size}, past JPEG's limit of {JPEG_MAX_SIDE:,} pixels a side. Write a PNG."
        )


def result_warnings(target: Target, spec: Spec) -> list[str]:
    made, found = spec.result.format, []
    if target.format and made.name != target.format.name and not (target.any_yuv and made.model != "rgb"):
        found.append(f"{target.path} will hold {made.title}, which is not what its extension says.")
    if made.model == "yuv":
        written, guessed = spec.result_colour.values, resolve_colour(made, spec.result.size, Tags(), Tags()).values
        names = ("matrix", "range", "siting") if made.is_subsampled else ("matrix", "range")
        flags = [
            f"--in-{name} {getattr(written, name)}"
            for name in names
            if getattr(written, name) != getattr(guessed, name)
        ]
        if flags:
            flags += [f"--in-format {made.name} --in-size {spec.result.size}"] * (target.kind == "array")
            found.append(
                f"{target.path or 'The output'} has no colour tags, and would be guessed wrongly. "
                f"Read it back with {' '.join(flags)}."
            )
    return found


def depth_notes(target: Target, spec: Spec) -> list[str]:
    given, made = spec.source.format, spec.result.format
    if given.depth == 8 or made.depth > 8 or made.is_float:
        return []
    if made.model == "yuv":
        deep = next(
            (row.name for row in FORMATS.values() if row.depth >= given.depth and row.subsampling == made.subsampling),
            "yuv444p16",
        )
    else:
        deep = _DEEP.get(made.name, "rgba64" if made.has_alpha else "rgb48")
    where = " in a PNG" if target.file_type == "JPEG" else ""
    return [f"The input's {given.depth} bits become 8; --format {deep} keeps them{where}."]
