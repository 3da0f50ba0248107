"""Which pixels suit which output: the default format, what a file type cannot hold, and what a name fails to say."""

from dataclasses import replace

from gpuconv import y4m
from gpuconv.errors import UsageError
from gpuconv.options import Options
from gpuconv.planning.codecs import CODECS
from gpuconv.planning.colour import Meaning, Tags, resolve_colour
from gpuconv.planning.formats import FORMATS, Format
from gpuconv.planning.picture import Picture
from gpuconv.planning.spec import Spec
from gpuconv.sinks.suiting_video import suit_encoded, suit_y4m
from gpuconv.sinks.target import Target
from gpuconv.wording import listed

_HELD = {"PNG": ("rgb", "rgba", "gray", "rgb48", "rgba64", "gray16"), "JPEG": ("rgb", "gray")}
_DEEP = {"rgb": "rgb48", "rgba": "rgba64", "gray": "gray16", "bgr": "bgr48", "bgra": "bgra64"}
JPEG_MAX_SIDE = 65_500


def suit_options(target: Target, options: Options, source: Picture) -> Options:
    images = target.file_type in _HELD
    for names, applies, what in (
        (["quality"], target.file_type == "JPEG", "JPEG"),
        (["png"], target.file_type == "PNG", "PNG"),
        (["keep_exif"], images, "image files"),
        (["number"], target.kind == "images", "a run of numbered images"),
        (["codec", "crf", "no_audio"], target.kind == "video", "encoded video"),
    ):
        if not applies:
            output = f"one {target.file_type}" if target.kind == "image" else target.file_type
            options.refuse(names, f"applies to {what}, and the output is {output}. Leave it out.")
    if not source.still:
        options.refuse(["keep_exif"], "keeps the EXIF of an image file, and the input is none. Leave it out.")
    if target.container:
        if options.tensor_flags:
            raise UsageError(
                f"{options.tensor_flags[-1]} makes a tensor, which a video cannot hold. Write a .npy file."
            )
        return suit_y4m(options, source) if target.kind == "y4m" else suit_encoded(target, options, source)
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
    return FORMATS[_DEEP[name] if source.still and given.sample_bytes > 1 and _DEEP[name] in held else name]


def check_result(target: Target, spec: Spec) -> None:
    if target.file_type == "JPEG" and max(spec.result.size) > JPEG_MAX_SIDE:
        raise UsageError(
            f"The output is {spec.result.size}, past JPEG's limit of {JPEG_MAX_SIDE:,} pixels a side. Write a PNG."
        )


def result_warnings(target: Target, spec: Spec) -> list[str]:
    made, found = spec.result.format, []
    if target.format and made.name != target.format.name and not (target.any_yuv and made.model != "rgb"):
        found.append(f"{target.path} will hold {made.title}, which is not what its extension says.")
    if made.model == "yuv" and target.kind != "video":
        written, guessed = spec.result_colour.values, resolve_colour(made, spec.result.size, Tags(), Meaning()).values
        untagged = {"matrix", "transfer"} | ({"siting"} if made.is_subsampled else set())
        if target.kind != "y4m":
            untagged.add("range")
        elif made.name == "i420":
            untagged.remove("siting")
        flags = [
            f"--in-{name} {value}"
            for name, value, guess in zip(Meaning._fields, written, guessed, strict=True)
            if name in untagged and value != guess
        ]
        if flags:
            flags += [f"--in-format {made.name} --in-size {spec.result.size}"] * (target.kind == "array")
            found.append(
                f"{target.path or 'The output'} lacks colour tags, and would be guessed wrongly. "
                f"Read it back with {' '.join(flags)}."
            )
    return found


def profile_notes(target: Target, spec: Spec) -> list[str]:
    profile = spec.source.tags.icc_profile or b"sRGB"
    kept = target.file_type in _HELD and spec.result.tags.icc_profile
    if kept or b"sRGB" in profile.replace(b"\0", b""):  # its name may be in UTF-16
        return []
    return ["The picture's ICC profile cannot go with this output, whose colours stay in that profile's space."]


def depth_notes(target: Target, spec: Spec, codec: str | None) -> list[str]:
    given, made = spec.source.format, spec.result.format
    if given.depth == 8 or made.depth > 8 or made.is_float:
        return []
    if made.model == "yuv":
        names = {"y4m": y4m.HELD, "video": CODECS[codec or ("vp9" if target.container == "webm" else "hevc")].formats}
        rows = [row for row in map(FORMATS.__getitem__, names.get(target.kind, FORMATS)) if row.model == "yuv"]
        fitting = (row for row in rows if row.depth >= given.depth and row.subsampling == made.subsampling)
        deep = next((row.name for row in fitting), "yuv444p16" + " with --codec ffv1" * (target.kind == "video"))
    else:
        deep = _DEEP.get(made.name, "rgba64" if made.has_alpha else "rgb48")
    where = " in a PNG" if target.file_type == "JPEG" else ""
    return [f"The input's {given.depth} bits become 8; --format {deep} keeps them{where}."]
