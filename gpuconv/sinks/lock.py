"""An output has one writer at a time."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuconv.errors import OutputError
from gpuconv.sinks.atomic import followed, is_stream, make_folders, remove_partials, short_name, writing
from gpuconv.sinks.manifest import Record
from gpuconv.sinks.staging import Stage
from gpuconv.sinks.target import Target

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_TRIES = 10  # to make the lock file in a folder that other runs, as they fail, may be removing


@contextmanager
def claim_output(target: Target) -> Iterator[None]:
    """Be the only writer of an output, or raise OutputError. What a killed run was replacing is made whole first."""
    if target.path is None:
        yield
    elif target.kind == "images":
        with claim_images(target.path, target.pattern.prefix):
            yield
    elif is_stream(target.path):
        yield
    else:
        with claim_file(followed(target.path), target.path):
            yield


def remove_dead_partials(target: Target) -> None:
    """Remove the temporary files that killed runs left for a single file. Only the holder of its lock may."""
    if target.path and target.kind != "images" and not is_stream(target.path):
        remove_partials(followed(target.path).parent, [followed(target.path).name])


@contextmanager
def claim_images(folder: Path, prefix: str) -> Iterator[None]:
    record = Record(folder, prefix)
    with claim_file(record.manifest, folder):
        Stage(record).settle()
        yield


@contextmanager
def claim_file(path: Path, shown: Path) -> Iterator[None]:
    """Hold a lock on a hidden file beside `path`. That file goes at the end, and so do new folders that are empty.

    The lock ends with the process, so a file that a killed run left is simply taken over.
    """
    with ExitStack() as stack:
        with writing(shown):
            lock, made = path.absolute().with_name(f".{short_name(path.name)}.lock"), list[Path]()
            stack.callback(_remove_if_empty, made)
            while True:
                file = _open(lock, made)
                stack.callback(os.close, file)
                _lock(file, shown)
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(file), lock.stat()):  # or its last holder has just removed it
                        break
        stack.callback(_remove, lock)
        yield


def _open(lock: Path, made: list[Path]) -> int:
    for _ in range(_TRIES):
        with suppress(FileNotFoundError):
            made += make_folders(lock.parent)
            file = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            with suppress(OSError):
                os.fchmod(file, 0o666)  # so that another user can take it over if this run is killed
            return file
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))


def _lock(file: int, shown: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise OutputError(f"Another run is writing {shown}. Wait for it to end, or choose another output.") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:  # a file system without locks can still be written to
            raise


def _remove(lock: Path) -> None:
    with suppress(OSError):
        lock.unlink()


def _remove_if_empty(made: list[Path]) -> None:
    with suppress(OSError):
        for folder in reversed(made):
            folder.rmdir()
