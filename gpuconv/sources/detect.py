"""From an INPUT argument to a source. Content decides the kind, and `--in-format` makes any file raw."""

import io
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack

from gpuconv.errors import Error, IdleFlagError, InputError, UnknownFormatError, UsageError, unopened
from gpuconv.filetypes import y4m
from gpuconv.filetypes.signatures import HEAD_BYTES, Signature, identify_file, kind_that_ffmpeg_misses
from gpuconv.model.formats import FORMATS, find_format
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import check_limits
from gpuconv.model.text import listed
from gpuconv.options.table import Options, flag
from gpuconv.planning.raw_layout import count_frames, raw_frame_format
from gpuconv.sources.base import Source
from gpuconv.sources.names import MEDIA_EXTENSIONS, STREAM_EXTENSIONS, NameClues, extension_of, probe_hint, read_name
from gpuconv.sources.raw import STANDARD_INPUT, RawSource
from gpuconv.sources.stills.checked import PictureVideoSource
from gpuconv.sources.stills.headers import ffmpeg_loses_frames, is_for_ffmpeg
from gpuconv.sources.stills.inspection import is_inspected
from gpuconv.sources.stills.listing import is_sequence, pattern_of
from gpuconv.sources.stills.pinned import ImageFile
from gpuconv.sources.stream import ByteStream
from gpuconv.sources.video.source import VideoSource
from gpuconv.sources.y4m import Y4mSource


class NotRawError(IdleFlagError):
    """Flags for raw frames came with a file that is taken for something else."""


class UndescribedError(UsageError):
    """Neither the name nor the flags give one format and one size for raw frames."""


def open_source(argument: str | os.PathLike[str], options: Options, warn: Callable[[str], None]) -> Source:
    piped = argument == "-"
    name = STANDARD_INPUT if piped else os.fspath(argument)
    if not piped and is_sequence(name):
        from gpuconv.sources.stills.sequence import SequenceSource

        _refuse_raw_flags(name, "sequence of images", options)
        _refuse_video_flags(name, options)
        return SequenceSource(name, pattern_of(name), options, warn)
    with ExitStack() as stack:
        file = stack.enter_context(open_file(0 if piped else name, name))
        source = _source_of(name, file, piped, options, warn)
        if not isinstance(source, VideoSource):
            _refuse_video_flags(name, options)
        stack.pop_all()
        return source


def is_named_file(name: str) -> bool:
    """Whether it can be read a second time, as a pipe cannot."""
    return name not in ("-", STANDARD_INPUT) and os.path.isfile(name)


def may_be_dump(name: str, error: Error) -> bool:
    """Whether a file that was taken for a video or a picture, and failed as one, may hold raw frames."""
    if extension_of(name) in MEDIA_EXTENSIONS:  # it is damaged, then
        return False
    with open_file(name, name) as file:
        signature = identify_file(name, file)
    if signature:  # pixels can start as a weak one does
        return not signature.certain and read_name(name).raw_extension and isinstance(error, InputError | NotRawError)
    return isinstance(error, NotRawError | UnknownFormatError)


def _source_of(name: str, file: io.FileIO, piped: bool, options: Options, warn: Callable[[str], None]) -> Source:
    identity, clues = os.fstat(file.fileno()), read_name("" if piped else name)
    if file.isatty():
        raise UsageError(f"{name} is a terminal. Pipe raw frames or y4m in, or name a file.")
    if stat.S_ISREG(identity.st_mode) and identity.st_size == 0:
        raise InputError(f"{name} is empty (0 bytes). Check that whatever wrote it finished.")

    if not piped and stat.S_ISREG(identity.st_mode):
        signature = identify_file(name, file)
        if not _is_raw(name, identity.st_size, signature, clues, options):
            return _open_described(name, file, signature, options, warn)
    # A pipe cannot be read twice, so only one that is not said to be raw is looked into.
    elif not (options.in_format or _names_raw(name, clues)) and _starts_as_y4m(name, file):
        _refuse_raw_flags(name, "y4m stream", options)
        return Y4mSource(name, file, options, warn)

    elif name.lower().endswith(".y4m") and not options.in_format:
        raise InputError(f"{name} does not start as y4m does. If it is raw frames, give --in-format and --in-size.")

    frame_format = _describe_raw(name, clues, options)
    if clues.bare_yuv and not options.in_format:
        warn(f"{name} does not name its format, so I420 is a guess. If colours are wrong, give --in-format.")
    return RawSource(name, file, frame_format, options, warn)


def open_file(file: int | str, name: str) -> io.FileIO:
    try:
        return io.FileIO(file, closefd=file != 0)
    except OSError as error:
        raise unopened(name, error) from None


def _names_raw(name: str, clues: NameClues) -> bool:
    return bool(clues.formats or clues.bare_yuv) and not name.lower().endswith(".y4m")


def _starts_as_y4m(name: str, file: io.FileIO) -> bool:
    return ByteStream(name, file).read(len(y4m.SIGNATURE)) == y4m.SIGNATURE


def _is_raw(name: str, length: int, signature: Signature | None, clues: NameClues, options: Options) -> bool:
    if options.in_format:
        # It also names the channels of an array, unless the flags account for the header or leave no room for one.
        is_array = signature and signature.name == "NumPy" and options.in_offset is None
        return not is_array or _fits_raw(name, length, clues, options)
    if signature is None:
        described = options.in_size or (clues.formats and clues.sizes)
        return clues.raw_extension or (bool(described) and extension_of(name) not in STREAM_EXTENSIONS)
    return not signature.certain and _fits_raw(name, length, clues, options)


def _fits_raw(name: str, length: int, clues: NameClues, options: Options) -> bool:
    try:
        return count_frames(_describe_raw(name, clues, options).layout, length - (options.in_offset or 0))[1]
    except Error:
        return False


def _open_described(
    name: str, file: io.FileIO, signature: Signature | None, options: Options, warn: Callable[[str], None]
) -> Source:
    """A file with a header. The readers of stills and arrays load NumPy, so they are imported only when needed."""
    kind = signature.name if signature else None
    if kind == "NumPy":
        from gpuconv.sources.npy import open_npy

        return open_npy(name, file, options, warn)
    still = bool(signature and signature.still)
    _refuse_raw_flags(name, f"{kind} picture" if still else "video", options)
    if kind and (still or kind == "GIF"):
        image = ImageFile.of(name, kind, file, os.fstat(file.fileno()))
        by_ffmpeg = is_for_ffmpeg(image.pinned, kind) if still else not ffmpeg_loses_frames(image.pinned)
        if not by_ffmpeg:
            from gpuconv.sources.stills.source import StillSource

            return StillSource(image, options, warn)
    if kind == "y4m" and not options.deinterlace:
        file.seek(len(y4m.SIGNATURE))
        return Y4mSource(name, file, options, warn)
    return open_video(name, file, kind or kind_that_ffmpeg_misses(name, file), options, warn)


def open_video(name: str, file: io.FileIO, kind: str | None, options: Options, warn: Callable[[str], None]) -> Source:
    """Every file that FFmpeg decodes starts here. An AVIF's colours and alpha are two videos on one `file` at once."""
    source_class = PictureVideoSource if is_inspected(os.pread(file.fileno(), HEAD_BYTES, 0)) else VideoSource
    return source_class(name, file, options, warn, kind)


def _refuse_raw_flags(name: str, what: str, options: Options) -> None:
    remedy = "Use --resize to change its size" if options.in_size else "Leave it out"
    otherwise = "" if options.in_format else ", or add --in-format to read its bytes as raw"
    for given in options.given_in("Raw input"):
        raise NotRawError(f"{flag(given)} describes raw frames, but {name} is a {what}. {remedy}{otherwise}.", given)


def _refuse_video_flags(name: str, options: Options) -> None:
    options.refuse(["deinterlace"], f"applies to a video file, which {name} is not. Save it as a .y4m file first.")
    options.refuse(["decoder"], f"applies to compressed video, which {name} is not. Leave it out.")
    if options.stream:
        options.refuse(["stream"], f"chooses among the streams of a video, and {name} has only one. Leave it out.")


def _describe_raw(name: str, clues: NameClues, options: Options) -> FrameFormat:
    format = options.in_format or (FORMATS["i420"] if clues.bare_yuv else None)
    if not format and len(clues.formats) > 1:
        raise UndescribedError(f"The name {name} mentions {listed(clues.formats, 'and')}. Choose with --in-format.")
    if not format and clues.formats:
        format = find_format(clues.formats[0])
        if not format:
            raise InputError(
                f"{name} is named as {clues.formats[0]}, which is none of gpuconv's formats. "
                "Say what it holds with --in-format; gpuconv convert --help lists them."
            )
    if not options.in_size and len(clues.sizes) > 1:
        raise UndescribedError(
            f"The name {name} mentions {listed(map(str, clues.sizes), 'and')}. Choose with --in-size."
        )
    size = options.in_size or next(iter(clues.sizes), None)
    if not format or not size:
        missing = ["--in-format (such as nv12, i420, yuyv or rgb)"] * (not format) + ["--in-size WxH"] * (not size)
        raise UndescribedError(
            f"Raw frames have no header to describe them. For {name}, give {listed(missing, 'and')}."
            + (" Of videos, only y4m can be piped in: name any other's file." if name == STANDARD_INPUT else "")
            + (f"\n{probe_hint(name)}" if is_named_file(name) else "")
        )
    check_limits(size, f"The size in the name {name}", InputError)
    return raw_frame_format(format, size, options)
