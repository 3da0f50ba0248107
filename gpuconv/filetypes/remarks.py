"""What to say of a planned result, given where it goes."""

from gpuconv.errors import UsageError
from gpuconv.filetypes import y4m
from gpuconv.filetypes.suiting import HELD
from gpuconv.filetypes.suiting_video import check_sides
from gpuconv.filetypes.target import Target
from gpuconv.model.codecs import CODECS
from gpuconv.model.colour import ColourParameters, ColourTags, resolve_colour
from gpuconv.model.formats import FORMATS, plain_format
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec

JPEG_MAX_SIDE = 65_500


def check_result(target: Target, spec: Spec, options: Options) -> list[str]:
    """Refuses a result that the output cannot hold, and gives the warnings about one that it can."""
    if target.file_type == "JPEG" and max(spec.result.size) > JPEG_MAX_SIDE:
        raise UsageError(
            f"The output is {spec.result.size}, past JPEG's limit of {JPEG_MAX_SIDE:,} pixels a side. Write a PNG."
        )
    return check_sides(spec, options) + _warnings(target, spec)


def _warnings(target: Target, spec: Spec) -> list[str]:
    made, found = spec.result.format, []
    if target.format and made.name != target.format.name and not (target.any_yuv and made.model != "rgb"):
        found.append(f"{target.path} will hold {made.title}, which is not what its extension says.")
    if made.model == "yuv" and target.kind != "video":
        written, guessed = (
            spec.result_colour.values,
            resolve_colour(made, spec.result.size, ColourTags(), ColourParameters()).values,
        )
        untagged = {"matrix", "transfer"} | ({"siting"} if made.is_subsampled else set())
        if target.kind != "y4m":
            untagged.add("range")
        elif made.name == "i420":
            untagged.remove("siting")
        flags = [
            f"--in-{name} {value}"
            for name, value, guess in zip(ColourParameters._fields, written, guessed, strict=True)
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
    kept = target.file_type in HELD and spec.result.tags.icc_profile
    if kept or b"sRGB" in profile.replace(b"\0", b""):  # its name may be in UTF-16
        return []
    return ["The picture's ICC profile cannot go with this output, whose colours stay in that profile's space."]


def depth_notes(target: Target, spec: Spec, codec: str | None) -> list[str]:
    given, made = spec.source.format, spec.result.format
    if given.depth == 8 or made.depth > 8 or made.is_float:
        return []
    if made.model == "yuv":
        names = {
            "y4m": y4m.FORMAT_NAMES,
            "video": CODECS[codec or ("vp9" if target.container == "webm" else "hevc")].formats,
        }
        rows = [row for row in map(FORMATS.__getitem__, names.get(target.kind, FORMATS)) if row.model == "yuv"]
        fitting = (row for row in rows if row.depth >= given.depth and row.subsampling == made.subsampling)
        deep = next((row.name for row in fitting), "yuv444p16" + " with --codec ffv1" * (target.kind == "video"))
    else:
        deep = plain_format(len(made.components), 16).name
        deep = deep.replace("rgb", "bgr") if made.name.startswith("bgr") else deep
    where = " in a PNG" if target.file_type == "JPEG" else ""
    return [f"The input's {given.depth} bits become 8; --format {deep} keeps them{where}."]
