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
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from gpuconv.errors import DiskFullError, OutputClosedError, OutputError, UsageError

STANDARD_OUTPUT = "standard output"

_ACCESS_LIST = "system.posix_acl_access"

FileIdentities: TypeAlias = Set[tuple[int, int]]  # their devices and inodes

_REMEDIES = {
    errno.ENOSPC: "The disk is full: free some space, or write elsewhere.",
    errno.EDQUOT: "The disk quota is used up: free some space, or write elsewhere.",
    errno.EROFS: "The disk is read-only: write elsewhere.",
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


def refuse_input(name: object, found: os.stat_result, inputs: FileIdentities) -> None:
    if stat.S_ISREG(found.st_mode) and (found.st_dev, found.st_ino) in inputs:
        raise OutputError(f"{name} is an input, which is never written to. Choose another output.")


def refuse_existing(path: Path) -> OutputError:
    return OutputError(f"{path} exists. Add --overwrite to replace it, or choose another output.")


def resolve_links(path: Path) -> Path:
    """The file that an output's name stands for. A link stays, and the file that it points to is replaced."""
    return Path(os.path.realpath(path)) if os.path.islink(path) and not is_stream(path) else path


def make_folders(folder: Path) -> list[Path]:
    """Make a folder and its missing parents, and return those. `os.makedirs` would recurse once for each."""
    missing = [] if folder.is_dir() else [folder, *takewhile(lambda one: not one.is_dir(), folder.parents)]
    for one in reversed(missing):
        one.mkdir(exist_ok=True)
    return missing[::-1]


def short_name(name: str) -> str:
    """Stands for a file's name within a longer one."""
    return f"{name[:48]}.{zlib.crc32(os.fsencode(name)):08x}"


def partial_name(path: Path) -> Path:
    return path.with_name(f"{short_name(path.name)}{secrets.token_hex(4)}.part")


def remove_partials(folder: Path, names: Iterable[str], also: Callable[[str], bool] = lambda _: False) -> None:
    """Remove the temporary files that a killed run left: for these names, and for those that `also` accepts."""
    wanted = set(map(short_name, names))
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for name in os.listdir(folder):
            short, final = name[: -len("01234567.part")], name[: -len(".0123456701234567.part")]
            if name.endswith(".part") and (short in wanted or (short == short_name(final) and also(final))):
                (folder / name).unlink(missing_ok=True)


def _copy_permissions(replaced: Path, new: Path) -> None:
    """With the owner, the group and any access control list, as far as this user and this file system allow."""
    try:
        found = replaced.stat()
    except OSError:
        return
    for owner in (found.st_uid, -1), (-1, found.st_gid):
        with suppress(OSError):
            os.chown(new, *owner)
    with suppress(OSError):
        new.chmod(found.st_mode & 0o777)
        os.setxattr(new, _ACCESS_LIST, os.getxattr(replaced, _ACCESS_LIST))


class OutputFile:
    """One output: a file that `commit` brings into being, or a stream. A path of None is standard output."""

    def __init__(self, path: Path | None, *, overwrite: bool, replaces: Path | None = None) -> None:
        """It takes the permissions of the file that it `replaces`, which by default is the one at `path`."""
        self._path, self._replaces = path, replaces or (path if overwrite else None)
        self._name = path or STANDARD_OUTPUT
        self._overwrite = overwrite
        self._file: io.FileIO | None = None
        self._partial: Path | None = None

    @property
    def place(self) -> Path | None:
        """None for a stream."""
        return self._path if self._path and not is_stream(self._path) else None

    def check(self, inputs: FileIdentities) -> None:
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
            self._keep_permissions()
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
        make_folders(self._path.parent)
        self._partial = partial_name(self._path)
        file = io.FileIO(self._partial, "x")
        self._keep_permissions()  # before it holds anything
        return file

    def _keep_permissions(self) -> None:
        if self._replaces and self._partial:
            _copy_permissions(self._replaces, self._partial)


def write_atomically(
    path: Path,
    pieces: Iterable[bytes | memoryview],
    *,
    overwrite: bool,
    replaces: Path | None = None,
    announce: Callable[[Path], None] | None = None,
) -> int:
    with closing(OutputFile(path, overwrite=overwrite, replaces=replaces)) as file:
        written = file.write(pieces)
        file.commit(announce)
    return written
