"""Writing that never leaves half a file under its final name, and never touches the input."""

import errno
import io
import os
import secrets
import select
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from gpuconv.errors import DiskFullError, OutputClosedError, OutputError, UsageError

STANDARD_OUTPUT = "standard output"

Inputs: TypeAlias = Set[tuple[int, int]]  # their devices and inodes

_REMEDIES = {
    errno.ENOSPC: "The disk is full: free some space, or write elsewhere.",
    errno.EDQUOT: "The disk quota is used up: free some space, or write elsewhere.",
    errno.EEXIST: "A file stands where a folder is needed: move it, or write elsewhere.",
    errno.ENOTDIR: "A file stands where a folder is needed: move it, or write elsewhere.",
}


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Turns the system's complaints about an output into gpuconv's."""
    try:
        yield
    except BrokenPipeError as error:
        raise OutputClosedError(f"The reader of {name} closed it.") from error
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the name and its permissions, or write elsewhere.")
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else OutputError
        raise kind(f"{name} cannot be written: {error.strerror}. {remedy}") from error


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which cannot be replaced and is written directly."""
    return os.path.exists(path) and not (path.is_file() or path.is_dir())


def refuse_input(name: object, found: os.stat_result, inputs: Inputs) -> None:
    if stat.S_ISREG(found.st_mode) and (found.st_dev, found.st_ino) in inputs:
        raise OutputError(f"{name} is an input, which is never written to. Choose another output.")


def refuse_existing(path: Path) -> OutputError:
    return OutputError(f"{path} exists. Add --overwrite to replace it, or choose another output.")


def partial_name(path: Path) -> Path:
    return path.with_name(f"{_partial_start(path.name)}{secrets.token_hex(4)}.part")


def _partial_start(name: str) -> str:
    """It tells whose the file is, though the name is shortened to leave room."""
    return f"{name[:48]}.{zlib.crc32(os.fsencode(name)):08x}"


def remove_partials(folder: Path, names: Iterable[str]) -> None:
    """Those that a killed run left for these names."""
    starts = set(map(_partial_start, names))
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(folder):
            if name.endswith(".part") and name[: -len("01234567.part")] in starts:
                (folder / name).unlink(missing_ok=True)


class OutputFile:
    """One output: a file that `commit` brings into being, or a stream. A path of None is standard output."""

    def __init__(self, path: Path | None, *, overwrite: bool) -> None:
        self._path = path
        self._name = path or STANDARD_OUTPUT
        self._overwrite = overwrite
        self._file: io.FileIO | None = None
        self._partial: Path | None = None

    @property
    def place(self) -> Path | None:
        """None for a stream."""
        return self._path if self._path and not is_stream(self._path) else None

    def check(self, inputs: Inputs) -> None:
        with writing(self._name):
            if self._path is None:
                if os.isatty(1):
                    raise UsageError("Standard output is a terminal. Redirect it, or name an output file.")
                refuse_input(self._name, os.fstat(1), inputs)
            elif self._path.is_file():
                refuse_input(self._name, self._path.stat(), inputs)
                if not self._overwrite:
                    raise refuse_existing(self._path)

    def write(self, pieces: Iterable[bytes | memoryview]) -> int:
        written = 0
        with writing(self._name):
            self._file = self._file or self._open()
            for piece in (memoryview(piece) for piece in pieces):
                written += len(piece)
                while piece:
                    count = self._file.write(piece)
                    if count is None:  # a full pipe that its maker left non-blocking
                        select.select([], [self._file], [])
                    piece = piece[count:]
        return written

    def adopt(self, made: Path) -> None:
        """In place of `write`: a file that another program has made, beside `place` if there is one."""
        if self.place:
            self._partial = made
            return
        with made.open("rb") as file:
            self.write(iter(partial(file.read, 2**20), b""))

    def rewrite_start(self, piece: bytes) -> None:
        """Not for a stream."""
        assert self._file
        with writing(self._name):
            self._file.seek(0)
        self.write([piece])

    def commit(self, announce: Callable[[Path], None] | None = None) -> None:
        with writing(self._name):
            if self._file:
                self._file.close()
            if self._path and self._partial:
                if not self._overwrite and self._path.exists():
                    raise refuse_existing(self._path)
                if announce:
                    announce(self._partial)
                self._partial.replace(self._path)
                self._partial = None

    def close(self) -> None:
        """Discard what was not committed."""
        with writing(self._name):
            try:
                if self._file:
                    self._file.close()
            finally:
                if self._partial:
                    self._partial.unlink(missing_ok=True)

    def _open(self) -> io.FileIO:
        if self._path is None:
            return io.FileIO(1, "w", closefd=False)
        if is_stream(self._path):
            return io.FileIO(self._path, "w")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = partial_name(self._path)
        return io.FileIO(self._partial, "x")


def write_whole(path: Path, pieces: Iterable[bytes | memoryview], *, overwrite: bool) -> int:
    with closing(OutputFile(path, overwrite=overwrite)) as file:
        written = file.write(pieces)
        file.commit()
    return written
