"""Opens the right source for the encoded content of a pipe."""

import io
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import chain

from gpuconv.errors import InputError
from gpuconv.filetypes.signatures import HEAD_BYTES, identify_head, kind_of_unsigned_head
from gpuconv.options.table import Options
from gpuconv.sources.base import Source, Warn
from gpuconv.sources.pipes.splitting import PictureSplitter
from gpuconv.sources.pipes.video import PipedVideoSource
from gpuconv.sources.stills.ffmpeg_checks import has_check_for
from gpuconv.sources.stream import ByteStream
from gpuconv.system.atomic import writing

_MAX_MP4_HEAD_BYTES = 2**20  # The header of a fragmented MP4 file lists no samples, so it is short.


def open_encoded_pipe(
    stream: ByteStream, head: bytes, options: Options, warn: Warn, open_file: Callable[[io.FileIO], Source]
) -> Source:
    """Return the source for a pipe, from which the first bytes, `head`, have been read.

    A type of file that cannot be decoded in one pass is copied to a temporary file first, which `open_file` opens.
    """
    signature = identify_head(head)
    if signature and signature.name in ("PNG", "JPEG"):
        splitter = PictureSplitter(stream, head)
        if not splitter.starts_with_animation():
            return _open_images(stream, splitter, options, warn)
        return open_file(_copy_to_file(stream, splitter.unread))

    head += stream.read(HEAD_BYTES - len(head))
    signature = identify_head(head)
    kind = signature.name if signature else kind_of_unsigned_head(stream.name, head)
    if kind == "multipart JPEG":
        return _open_images(stream, PictureSplitter(stream, head), options, warn)
    if kind == "MP4":
        head, is_streamable = _read_mp4_header(stream, head)
    elif signature:
        is_streamable = not (signature.still or kind in ("GIF", "NumPy"))
    else:  # FFmpeg takes a stream of Netpbm images for a video. Other images are checked as whole files.
        is_streamable = bool(kind) or not has_check_for(head)
    if is_streamable:
        return PipedVideoSource(stream, head, options, warn, kind)
    return open_file(_copy_to_file(stream, head))


def _open_images(stream: ByteStream, splitter: PictureSplitter, options: Options, warn: Warn) -> Source:
    from gpuconv.sources.pipes.images import PipedImagesSource

    return PipedImagesSource(stream, splitter, options, warn)


def _read_mp4_header(stream: ByteStream, head: bytes) -> tuple[bytes, bool]:
    """Read up to the first fragment or samples. Return all that has been read, and whether the file is fragmented."""
    start = 0
    while start < _MAX_MP4_HEAD_BYTES:
        head += stream.read(max(0, start + 8 - len(head)))
        size, kind = int.from_bytes(head[start : start + 4]), head[start + 4 : start + 8]
        if size < 8 or kind in (b"moof", b"mdat"):
            return head, kind == b"moof"
        start += size
    return head, False


def _copy_to_file(stream: ByteStream, head: bytes) -> io.FileIO:
    """Read the pipe to its end, and close it. Return its content as a temporary file that has no name."""
    with closing(stream.file), writing(f"The temporary copy of {stream.name}"), tempfile.TemporaryFile() as copy:
        copy.writelines(chain([head], iter(lambda: stream.read(2**20), b"")))
        if (end := _declared_length(head)) and copy.seek(end) and copy.read(2) == head[:2]:
            raise InputError(
                f"{stream.name} holds several images, but only PNG, JPEG and Netpbm images can follow each other in a "
                "pipe. Send PNG, or name the folder that holds the images."
            )
        copy.seek(0)
        return io.FileIO(os.dup(copy.fileno()))


def _declared_length(head: bytes) -> int | None:
    """Return the length that a BMP or WebP file gives for itself."""
    if match := re.match(rb"BM(....)|RIFF(....)WEBP", head, re.DOTALL):
        return int.from_bytes(match[1], "little") if match[1] else 8 + int.from_bytes(match[2], "little")
    return None
