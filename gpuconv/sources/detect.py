"""From an INPUT argument to a source. Content decides the kind, and `--in-format` makes any file raw."""

import io
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack

from gpuconv.errors import Error, InputError, UsageError
from gpuconv.options import Options
from gpuconv.planning.formats import FORMATS, find_format
from gpuconv.planning.geometry import check_limits
from gpuconv.planning.padding import count_frames, raw_picture
from gpuconv.planning.picture import Picture
from gpuconv.sources.base import Source
from gpuconv.sources.names import NameClues, read_name
from gpuconv.sources.raw import RawSource
from gpuconv.sources.signatures import HEAD_BYTES, Signature, identify
from gpuconv.sources.video import VideoSource
from gpuconv.wording import listed

STANDARD_INPUT = "standard input"
# Streams that start with no signature, or may have been cut anywhere. Their names often tell of their source.
_STREAM_EXTENSIONS = (".264", ".h264", ".265", ".h265", ".hevc", ".263", ".h263", ".obu", ".dv", ".rm", ".ts", ".m2v")


def open_source(argument: str | os.PathLike[str], options: Options, warn: Callable[[str], None]) -> Source:
    piped = argument == "-"
    name = STANDARD_INPUT if piped else os.fspath(argument)
    with ExitStack() as stack:
        file = stack.enter_context(_open(0 if piped else name, name))
        identity = os.fstat(file.fileno())
        clues = read_name("" if piped else name)
        if file.isatty():
            raise UsageError(f"{name} is a terminal. Pipe raw frames in, or name a file.")
        if stat.S_ISREG(identity.st_mode) and identity.st_size == 0:
            raise InputError(f"{name} is empty (0 bytes). Check that whatever wrote it finished.")

        if not piped and stat.S_ISREG(identity.st_mode):
            signature = identify(os.pread(file.fileno(), HEAD_BYTES, 0))
            if not _is_raw(name, identity.st_size, signature, clues, options):
                source = _open_described(name, file, signature, options, warn)
                if not isinstance(source, VideoSource):
                    stack.pop_all()
                return source

        picture = _describe_raw(name, clues, options)
        if clues.bare_yuv and not options.in_format:
            warn(f"{name} does not name its format, so I420 is a guess. If colours are wrong, give --in-format.")
        source = RawSource(name, file, picture, options, warn)
        stack.pop_all()
        return source


def _open(file: int | str, name: str) -> io.FileIO:
    try:
        return io.FileIO(file, closefd=file != 0)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the name and the folder.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a video, a picture or a raw file.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}. Check the name and its permissions.") from None


def _is_raw(name: str, length: int, signature: Signature | None, clues: NameClues, options: Options) -> bool:
    if options.in_format:
        # It also names the channels of an array, unless the flags account for the header or leave no room for one.
        is_array = signature and signature.name == "NumPy" and options.in_offset is None
        return not is_array or _fits_raw(name, length, clues, options)
    if signature is None:
        described = options.in_size or (clues.formats and clues.sizes)
        return clues.raw_extension or (bool(described) and not name.lower().endswith(_STREAM_EXTENSIONS))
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
    if still and kind not in ("PNG", "JPEG"):
        raise InputError(f"{name} is a {kind} file, which gpuconv does not read. Save it as PNG or JPEG first.")
    resizing = "Use --resize to change its size, or add" if options.in_size else "Leave it out, or add"
    options.refuse(
        options.given_in("Raw input"),
        f"describes raw frames, but {name} is a {f'{kind} picture' if still else 'video'}. "
        f"{resizing} --in-format to read its bytes as raw.",
    )
    if kind and still:
        from gpuconv.sources.stills import StillSource

        return StillSource(name, file, kind, options, warn)
    return VideoSource(name, os.fstat(file.fileno()), options, warn, kind)


def _describe_raw(name: str, clues: NameClues, options: Options) -> Picture:
    format = options.in_format or (FORMATS["i420"] if clues.bare_yuv else None)
    if not format and len(clues.formats) > 1:
        raise UsageError(f"The name {name} mentions {listed(clues.formats, 'and')}. Choose with --in-format.")
    if not format and clues.formats:
        format = find_format(clues.formats[0])
        if not format:
            raise InputError(
                f"{name} is named as {clues.formats[0]}, which is none of gpuconv's formats. "
                "Say what it holds with --in-format; gpuconv convert --help lists them."
            )
    if not options.in_size and len(clues.sizes) > 1:
        raise UsageError(f"The name {name} mentions {listed(map(str, clues.sizes), 'and')}. Choose with --in-size.")
    size = options.in_size or next(iter(clues.sizes), None)
    if not format or not size:
        missing = ["--in-format (such as nv12, i420, yuyv or rgb)"] * (not format) + ["--in-size WxH"] * (not size)
        raise UsageError(
            f"Raw frames have no header to describe them. For {name}, give {listed(missing, 'and')}."
            + (" A video cannot be piped in: name its file." if name == STANDARD_INPUT else "")
        )
    check_limits(size, f"The size in the name {name}", InputError)
    return raw_picture(format, size, options)
