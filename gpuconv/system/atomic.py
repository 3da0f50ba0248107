"""Writes output files atomically, and never overwrites an input.

A file is written under a temporary name that ends in `.part`, and gets its final name only when it is complete.
"""

import errno
import io
import os
import select
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from gpuconv.errors import DiskFullError, OutputClosedError, OutputError, UsageError

STANDARD_OUTPUT = "standard output"

_ACL_ATTRIBUTE = "system.posix_acl_access"

# A set of files, each identified by its device number and its inode number.
FileIdentities: TypeAlias = Set[tuple[int, int]]

_REMEDIES = {
    errno.ENOSPC: "The disk is full: free some space, or write elsewhere.",
    errno.EDQUOT: "The disk quota is used up: free some space, or write elsewhere.",
    errno.EROFS: "The disk is read-only: write elsewhere.",
    errno.EEXIST: "A file stands where a folder is needed: move it, or write elsewhere.",
    errno.ENOTDIR: "A file stands where a folder is needed: move it, or write elsewhere.",
}


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Convert any OSError in the block to an OutputError, whose message names the output and gives a remedy."""
    try:
        yield
    except BrokenPipeError as error:
        raise OutputClosedError(f"The program that was reading {name} has closed it.") from error
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the name and its permissions, or write elsewhere.")
        error_class = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else OutputError
        raise error_class(f"{name} cannot be written: {error.strerror}. {remedy}") from error


def is_stream(path: Path) -> bool:
    """Return whether a path is a pipe or a device. Such an output cannot be replaced, so it is written directly."""
    return os.path.exists(path) and not (path.is_file() or path.is_dir())


def refuse_input(name: object, status: os.stat_result, inputs: FileIdentities) -> None:
    """Raise OutputError if the output with this status is one of the input files."""
    if stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) in inputs:
        raise overwrites_input(name)


def overwrites_input(name: object) -> OutputError:
    """Return the error to raise when an output is one of the input files."""
    return OutputError(f"{name} is an input, and gpuconv never overwrites an input. Choose another output.")


def refuse_existing(path: Path) -> OutputError:
    """Return the error to raise when an output exists and --overwrite was not given."""
    return OutputError(f"{path} exists. Add --overwrite to replace it, or choose another output.")


def resolve_links(path: Path) -> Path:
    """Return the file to write for an output's name. For a symbolic link that is its target, so the link stays."""
    return Path(os.path.realpath(path)) if os.path.islink(path) and not is_stream(path) else path


def make_folders(folder: Path) -> list[Path]:
    """Create a folder and its missing parents. Return the folders that were missing, the outermost first.

    `os.makedirs` is not used, because it recurses once for each folder, and so fails on a very deep path.
    """
    missing = [] if folder.is_dir() else [folder, *takewhile(lambda parent: not parent.is_dir(), folder.parents)]
    for path in reversed(missing):
        path.mkdir(exist_ok=True)
    return missing[::-1]


def short_name(name: str) -> str:
    """Return the start of a file name followed by a checksum of all of it. This is short enough to be extended."""
    return f"{name[:48]}.{zlib.crc32(os.fsencode(name)):08x}"


def partial_name(path: Path) -> Path:
    """Return a new temporary name for a file, in the same folder."""
    return path.with_name(f"{short_name(path.name)}{os.urandom(4).hex()}.part")


def remove_partials(folder: Path, names: Iterable[str], also: Callable[[str], bool] = lambda _: False) -> None:
    """Remove the temporary files that a killed run left in a folder.

    A temporary file is removed if its final name is one of `names`, or if `also` returns True for its final name.
    """
    short_names = set(map(short_name, names))
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for name in os.listdir(folder):
            short, final = name[: -len("01234567.part")], name[: -len(".0123456701234567.part")]
            if name.endswith(".part") and (short in short_names or (short == short_name(final) and also(final))):
                (folder / name).unlink(missing_ok=True)


def remove_quietly(path: Path) -> None:
    """Remove a file, and ignore all errors. On a read-only disk, there is an error even if the file does not exist."""
    with suppress(OSError):
        path.unlink()


def _copy_permissions(old: Path | None, new: Path) -> None:
    """Copy the owner, the group, the mode and any access control list from `old`, if there is such a file.

    Whatever this user or this file system is not allowed to set is skipped.
    """
    if old is None:
        return
    with suppress(OSError):
        status = old.stat()
        for owner in (status.st_uid, -1), (-1, status.st_gid):
            with suppress(OSError):
                os.chown(new, *owner)
        new.chmod(status.st_mode & 0o777)
        os.setxattr(new, _ACL_ATTRIBUTE, os.getxattr(old, _ACL_ATTRIBUTE))


class OutputFile:
    """One output. A file appears under its name only when `commit` is called. A stream is written directly.

    A `path` of None means standard output. The new file takes the permissions of the file `replaces`, which by default
    is the file that it overwrites.
    """

    def __init__(self, path: Path | None, *, overwrite: bool, replaces: Path | None = None) -> None:
        self._path, self._replaces = path, replaces or (path if overwrite else None)
        self._name = path or STANDARD_OUTPUT
        self._overwrite = overwrite
        self._file: io.FileIO | None = None
        self._partial: Path | None = None

    @property
    def place(self) -> Path | None:
        """The final path of the file, or None if the output is a stream."""
        return self._path if self._path and not is_stream(self._path) else None

    def check(self, inputs: FileIdentities) -> None:
        """Raise an error if the output is a terminal or an input, or if it exists and may not be overwritten."""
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
        """Write all the pieces, and return their total length. The first call opens the output."""
        written = 0
        with writing(self._name):
            self._file = self._file or self._open()
            for piece in (memoryview(piece) for piece in pieces):
                written += len(piece)
                while piece:
                    count = self._file.write(piece)
                    if count is None:  # The pipe is full, and the program that created it made it non-blocking.
                        select.select([], [self._file], [])
                    piece = piece[count:]
        return written

    def adopt(self, finished: Path) -> None:
        """Take the content from a file that another program has written. Use this instead of `write`.

        If the output is a file, `finished` must be in the same folder, and `commit` renames it. A stream gets a copy.
        """
        if self.place:
            self._partial = finished
            _copy_permissions(self._replaces, finished)
        else:
            with finished.open("rb") as file:
                self.write(iter(lambda: file.read(2**20), b""))

    def rewrite_start(self, piece: bytes) -> None:
        """Overwrite the first bytes of the file. This is not possible for a stream."""
        assert self._file
        with writing(self._name):
            self._file.seek(0)
        self.write([piece])

    def commit(self, announce: Callable[[Path], None] | None = None) -> None:
        """Close the output, and give a file its final name. `announce` is first called with its temporary path."""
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
        """Close the output, and remove the temporary file if it was not committed."""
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
        make_folders(self._path.parent)
        self._partial = partial_name(self._path)
        file = io.FileIO(self._partial, "x")
        _copy_permissions(self._replaces, self._partial)  # Do this before any private content is written.
        return file


def write_atomically(
    path: Path,
    pieces: Iterable[bytes | memoryview],
    *,
    overwrite: bool,
    replaces: Path | None = None,
    announce: Callable[[Path], None] | None = None,
) -> int:
    """Write and commit a whole file, and return its length. `OutputFile` explains the arguments."""
    with closing(OutputFile(path, overwrite=overwrite, replaces=replaces)) as file:
        written = file.write(pieces)
        file.commit(announce)
    return written
