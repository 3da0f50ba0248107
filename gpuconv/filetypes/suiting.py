"""Which pixels suit which output: the default format, and what a file type cannot hold."""

from dataclasses import replace

from gpuconv.errors import UsageError
from gpuconv.filetypes.suiting_video import suit_encoded, suit_y4m
from gpuconv.filetypes.target import Target
from gpuconv.model.formats import PixelFormat, plain_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import listed
from gpuconv.options.table import Options
from gpuconv.planning.spec import BLACK

HELD = {"PNG": ("rgb", "rgba", "gray", "rgb48", "rgba64", "gray16"), "JPEG": ("rgb", "gray")}


def suit_options(target: Target, options: Options, source: FrameFormat) -> Options:
    images = target.file_type in HELD
    for names, applies, what in (
        (["quality"], target.file_type == "JPEG", "JPEG"),
        (["png"], target.file_type == "PNG", "PNG"),
        (["keep_exif"], images, "image files"),
        (["number"], target.kind == "images", "a run of numbered images"),
        (["codec", "crf", "no_audio", "no_subtitles", "keep_metadata"], target.kind == "video", "encoded video"),
    ):
        if not applies:
            output = f"one {target.file_type}" if target.kind == "image" else target.file_type
            jpegs = ", or end the output in %06d.jpg" * (what == "JPEG" and target.kind == "images")
            options.refuse(names, f"applies to {what}, and the output is {output}. Leave it out{jpegs}.")
    if not source.still:
        options.refuse(["keep_exif"], "keeps the EXIF of an image file, and the input is none. Leave it out.")
    if target.container:
        if options.tensor_flags:
            raise UsageError(
                f"{options.tensor_flags[-1]} makes a tensor, which a video cannot hold. Write a .npy file."
            )
        return suit_y4m(options, source) if target.kind == "y4m" else suit_encoded(target, options, source)
    held = HELD.get(target.file_type)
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


def _image_format(held: tuple[str, ...], options: Options, source: FrameFormat) -> PixelFormat:
    """Keep what the source has. Grey stays so only if nothing can colour it."""
    given, fill = source.format, options.fill or BLACK
    coloured = options.blend or options.overlay or len(set(fill[:3])) > 1
    channels = 1 if given.model == "gray" and not coloured else 3
    if "rgba" in held and (given.has_alpha or fill[3] < 255):
        channels = 4
    return plain_format(channels, 16 if source.still and given.sample_bytes > 1 and "rgb48" in held else 8)
