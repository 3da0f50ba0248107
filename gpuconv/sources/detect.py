"""Opens the right source for an INPUT argument.

The content of a file decides what it is, not its extension. `--in-format` makes any file raw.
"""

import io
import os
import stat
from contextlib import ExitStack

from gpuconv.errors import Error, InapplicableOptionError, InputError, UnknownFormatError, UsageError, unopened
from gpuconv.filetypes import y4m
from gpuconv.filetypes.signatures import Signature, identify_file, identify_head, kind_that_ffmpeg_misses
from gpuconv.model.formats import FORMATS, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import check_limits
from gpuconv.model.text import listed
from gpuconv.options.table import Options, flag
from gpuconv.planning.raw_layout import count_frames, raw_frame_format
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.file_names import (
    MEDIA_EXTENSIONS,
    STREAM_EXTENSIONS,
    extension_of,
    names_a_size,
    probe_hint,
    read_name,
)
from gpuconv.sources.memory import Input, resolve_input
from gpuconv.sources.raw import STANDARD_INPUT, RawSource, is_named_file
from gpuconv.sources.stills.image_file import ImageFile
from gpuconv.sources.stills.listing import is_sequence
from gpuconv.sources.stream import ByteStream
from gpuconv.sources.y4m import Y4mSource
from gpuconv.system.unnamed_file import UnnamedFile


class NotRawError(InapplicableOptionError):
    """An option for raw frames was given, but the input was identified as something else."""


class UndescribedError(UsageError):
    """The file name and the options do not give exactly one pixel format and one size for raw frames."""


def open_source(input: Input, options: Options, warn: Warn, output_kind: str = "image") -> Source:
    """Open a file, a folder, a pattern such as `%06d.png`, "-" for standard input, bytes or a binary file object.

    The source is not started. `output_kind` is the kind of the output's type. An array may be read as plain numbers
    only for "array" and "raw".
    """
    input = resolve_input(input)
    is_stdin = input == "-"
    name = STANDARD_INPUT if is_stdin else str(input)
    if isinstance(input, str) and not is_stdin and is_sequence(name):
        from gpuconv.sources.stills.source import SequenceSource

        _refuse_raw_options(name, "sequence of images", options)
        _refuse_video_options(name, options)
        return SequenceSource(name, options, warn)
    with ExitStack() as stack:
        file = stack.enter_context(open_file(0 if is_stdin else input, name))
        source = _open_file_or_pipe(name, file, is_stdin, options, warn, output_kind)
        stack.callback(source.close)
        if not source.uses_ffmpeg:
            _refuse_video_options(name, options)
        stack.pop_all()
        return source


def open_file(file: int | str | UnnamedFile, name: str) -> io.FileIO:
    """Open a path, an unnamed file or descriptor 0 for reading. Error messages call it `name`."""
    try:
        return file.open() if isinstance(file, UnnamedFile) else io.FileIO(file, closefd=file != 0)
    except OSError as error:
        raise unopened(name, error) from None


def may_hold_raw_frames(input: str | UnnamedFile, error: Error) -> bool:
    """Return whether a file may hold raw frames, after opening it as a video or an image has raised `error`."""
    name = str(input)
    if extension_of(name) in MEDIA_EXTENSIONS:  # Such a file is damaged, not raw.
        return False
    with open_file(input, name) as file:
        signature = identify_file(name, file)
    if signature:  # Raw pixels can start with the same bytes as a short signature.
        return not signature.certain and read_name(name).raw_extension and isinstance(error, InputError | NotRawError)
    return isinstance(error, NotRawError | UnknownFormatError)


def _open_file_or_pipe(
    name: str, file: io.FileIO, is_stdin: bool, options: Options, warn: Warn, output_kind: str
) -> Source:
    status = os.fstat(file.fileno())
    if file.isatty():
        raise UsageError(f"{name} is a terminal. Pipe a video, images or raw frames in, or name a file.")
    if stat.S_ISREG(status.st_mode) and status.st_size == 0:
        raise InputError(f"{name} is empty (0 bytes). Check that the program that wrote it has finished.")

    # Standard input may be a file. It is read as one if none of it has been read yet, and it says what it is.
    is_file = stat.S_ISREG(status.st_mode)
    if is_file and (not is_stdin or (not (options.in_format or file.tell()) and identify_file(name, file))):
        signature = identify_file(name, file)
        if not _is_raw(name, status.st_size, signature, options):
            return _open_by_signature(name, file, signature, options, warn, output_kind)
    elif not options.in_format:
        clues = read_name(name)
        # A pipe cannot be read twice, so its first bytes are examined only if nothing says that it is raw.
        is_named_raw = (clues.formats or clues.bare_yuv) and extension_of(name) not in MEDIA_EXTENSIONS
        if not is_named_raw:
            return _open_pipe(name, file, options, warn, output_kind)

    frame_format = _describe_raw(name, options)
    if read_name(name).bare_yuv and not options.in_format:
        warn(f"{name} does not name its format, so I420 is a guess. If the colours are wrong, give --in-format.")
    return RawSource(name, file, frame_format, options, warn)


def _open_pipe(name: str, file: io.FileIO, options: Options, warn: Warn, output_kind: str) -> Source:
    """Open a pipe that is not known to hold raw frames."""
    from gpuconv.sources.pipes.detect import open_encoded_pipe

    def open_copy(copy: io.FileIO) -> Source:
        with ExitStack() as stack:
            signature = identify_file(name, stack.enter_context(copy))
            source = _open_by_signature(name, copy, signature, options, warn, output_kind)
            stack.pop_all()
            return source

    stream = ByteStream(name, file)
    head = stream.read(len(y4m.SIGNATURE))
    if head == y4m.SIGNATURE:
        _refuse_raw_options(name, "y4m stream", options)
        return Y4mSource(name, file, options, warn)
    if not head:
        raise InputError(f"{name} is empty (0 bytes). Check the program that writes to it.")
    if name.lower().endswith(".y4m"):
        raise InputError(f"{name} has no y4m header. If it holds raw frames, give --in-format and --in-size.")
    signature = identify_head(head)
    if options.given_in("Raw input") and not (signature and signature.name == "NumPy"):
        if signature and signature.certain:
            _refuse_raw_options(name, f"{signature.name} stream", options)
        _describe_raw(name, options)  # It raises the error that asks for --in-format.
        _refuse_raw_options(name, "stream of encoded frames", options)
    return open_encoded_pipe(stream, head, options, warn, open_copy)


def _is_raw(name: str, length: int, signature: Signature | None, options: Options) -> bool:
    """Return whether to read a regular file as raw frames."""
    if options.in_format:
        # For a .npy file, --in-format only names the channels. Such a file is raw only if --in-offset skips its
        # header, or if whole frames fill its length and so leave no room for a header.
        is_array = signature and signature.name == "NumPy" and options.in_offset is None
        return not is_array or _holds_whole_frames(name, length, options)
    if signature is None:
        clues = read_name(name)
        is_described = bool(options.in_size or (clues.formats and clues.sizes))
        return clues.raw_extension or (is_described and extension_of(name) not in STREAM_EXTENSIONS)
    return not signature.certain and _holds_whole_frames(name, length, options)


def _holds_whole_frames(name: str, length: int, options: Options) -> bool:
    """Return whether the name and the options describe raw frames, and `length` is a whole number of them."""
    if not (options.in_size or names_a_size(name)):  # This is the usual case, and is quick to see.
        return False
    try:
        return count_frames(_describe_raw(name, options).layout, length - (options.in_offset or 0))[1]
    except Error:
        return False


def _open_by_signature(
    name: str, file: io.FileIO, signature: Signature | None, options: Options, warn: Warn, output_kind: str
) -> Source:
    """Open a file that describes itself. Each kind of source is imported only when a file needs it."""
    kind = signature.name if signature else None
    if kind == "NumPy":
        from gpuconv.sources.npy import open_npy

        return open_npy(name, file, options, warn, output_kind)
    is_still = bool(signature and signature.still)
    _refuse_raw_options(name, f"{kind} picture" if is_still else "video", options)
    if kind and (is_still or kind == "GIF"):
        image = ImageFile(name, file, os.fstat(file.fileno()), kind)
        # A GIF that is named as the input is a video, even if it has one frame.
        use_ffmpeg = image.needs_ffmpeg() if is_still else not image.is_gif_that_ffmpeg_misreads()
        if not is_still and options.format and options.format.is_numbers and image.count_frames() == 1:
            use_ffmpeg = False  # FFmpeg would give colours, and not the indices.
        if not use_ffmpeg:
            from gpuconv.sources.stills.source import StillSource

            return StillSource(image, options, warn)
    if kind == "y4m" and not options.deinterlace:
        file.seek(len(y4m.SIGNATURE))
        return Y4mSource(name, file, options, warn)
    from gpuconv.sources.stills.ffmpeg_source import open_with_ffmpeg

    return open_with_ffmpeg(name, file, kind or kind_that_ffmpeg_misses(name, file), options, warn)


def _refuse_raw_options(name: str, description: str, options: Options) -> None:
    remedy = "Use --resize to change its size" if options.in_size else "Leave it out"
    if not options.in_format:
        remedy += ", or add --in-format to read its bytes as raw"
    for option in options.given_in("Raw input"):
        raise NotRawError(f"{flag(option)} describes raw frames, but {name} is a {description}. {remedy}.", option)


def _refuse_video_options(name: str, options: Options) -> None:
    options.refuse(["deinterlace"], f"applies to a video file, which {name} is not. Save it as a .y4m file first.")
    options.refuse(["decoder", "keyframes"], f"applies to compressed video, which {name} is not. Leave it out.")
    if options.stream:
        options.refuse(["stream"], f"chooses among the streams of a video, and {name} has only one. Leave it out.")


def _describe_raw(name: str, options: Options) -> FrameFormat:
    """Return the format of raw frames. What the options leave open is taken from the file name."""
    clues = read_name(name)
    format = options.in_format or (FORMATS["i420"] if clues.bare_yuv else None)
    if not format and len(clues.formats) > 1:
        raise UndescribedError(f"The name {name} mentions {listed(clues.formats, 'and')}. Choose with --in-format.")
    if not format and clues.formats and not (format := find_format(clues.formats[0])):
        raise InputError(
            f"{name} is named as {clues.formats[0]}, which is not one of gpuconv's pixel formats. "
            "Give its format with --in-format. The command gpuconv convert --help lists the formats."
        )
    if not options.in_size and len(clues.sizes) > 1:
        sizes = listed(map(str, clues.sizes), "and")
        raise UndescribedError(f"The name {name} mentions {sizes}. Choose with --in-size.")
    size = options.in_size or next(iter(clues.sizes), None)
    if not format or not size:
        needed = {"--in-format (such as nv12, i420, yuyv or rgb)": format, "--in-size WxH": size}
        missing = listed((option for option, value in needed.items() if not value), "and")
        raise UndescribedError(
            f"Raw frames have no header to describe them. For {name}, give {missing}."
            + (f"\n{probe_hint(name)}" if is_named_file(name) else "")
        )
    check_limits(size, f"The size in the name {name}", InputError)
    return raw_frame_format(format, size, options)
