"""Turns an input that has no path, such as `bytes` or a file object, into a file that every source can read."""

import io
import os
import stat
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

from gpuconv.errors import InputError, UnreadableError, UsageError
from gpuconv.system.host import is_possible_name, usable_memory
from gpuconv.system.unnamed_file import UnnamedFile, file_in_memory

_CHUNK_BYTES = 2**20


# What the public calls take as their input.
Input: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | io.IOBase | UnnamedFile


def resolve_input(input: Input) -> str | UnnamedFile:
    """Return a path as text, and any other input as an UnnamedFile. `str` of the result is the input's name.

    A file object may be readable only once. So code that opens an input several times calls this first, and opens the
    result.
    """
    if isinstance(input, UnnamedFile):
        return input
    if isinstance(input, str | os.PathLike) and isinstance(path := os.fspath(input), str):
        if not is_possible_name(path):
            raise UsageError(f"input is {path!r}, which holds a character that no file's name can have.")
        return path
    if isinstance(input, bytes | bytearray | memoryview):
        view = memoryview(input)
        if not view.nbytes:
            raise InputError("The input is empty (0 bytes). Give the content of a whole file.")
        return file_in_memory("<bytes>", [view if view.c_contiguous else view.tobytes()])
    if hasattr(input, "read"):
        return _from_file_object(input)
    raise UsageError(
        f"input takes a file's name, its bytes or a binary file object, not a {type(input).__name__}. "
        "For frames in memory, use gpuconv.Converter or gpuconv.Writer."
    )


def _from_file_object(file: Any) -> UnnamedFile:
    """Take the bytes from the file's position to its end. If the file can seek, its position stays as it was."""
    own_name = getattr(file, "name", None)
    has_name = own_name and isinstance(own_name, str | os.PathLike)
    name = os.fsdecode(file.name) if has_name else f"<{type(file).__name__}>"
    try:
        if isinstance(file, io.TextIOBase) or isinstance(file.read(0), str):
            raise UsageError(f'{name} is open in text mode. Open it in binary mode, with "rb".')
        start = _position_of(file)
        if start == 0 and _is_plain_file(file):
            file.flush()
            unnamed = UnnamedFile(name, os.dup(file.fileno()))
        else:
            unnamed = file_in_memory(f"{name} from byte {start}" if start else name, _chunks_of(name, file))
        if start is not None:
            file.seek(start)
    except ValueError as error:  # It is closed, or was opened only for writing.
        raise UsageError(f'{name} is not open for reading ({error}). Open it with "rb", and keep it open.') from error
    except (OSError, EOFError) as error:
        raise UnreadableError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    with unnamed.open() as reader:
        if start and not reader.read(1):
            raise InputError(f"{name} is at its end, so there is nothing to read. Call its seek(0) first.")
    return unnamed


def _position_of(file: Any) -> int | None:
    """Return the position of a file object, or None if it cannot seek."""
    try:
        return int(file.tell()) if file.seekable() else None
    except (AttributeError, OSError):  # A member of a streamed tar archive raises AttributeError.
        return None


def _is_plain_file(file: Any) -> bool:
    """Return whether the object gives the bytes of a regular file unchanged. A `GzipFile` also has a descriptor."""
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    return type(raw) is io.FileIO and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def _chunks_of(name: str, file: Any) -> Iterator[bytes]:
    """Yield the rest of a file object. A limit keeps an endless stream from using up the machine's memory."""
    length, limit = 0, usable_memory() // 2
    while chunk := file.read(_CHUNK_BYTES):
        if (length := length + len(chunk)) > limit:
            raise InputError(
                f"{name} is longer than {limit:,} bytes, which is half of the memory, and a file object is read whole. "
                "Give the name of a file or of a pipe instead."
            )
        yield chunk
    if chunk is None:
        raise UsageError(f"{name} is non-blocking, so it cannot be read to its end. Give a blocking file object.")
