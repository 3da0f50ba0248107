"""Locks on whole files and on byte ranges, which end with the process that holds them."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuconv.errors import OutputError
from gpuconv.system.atomic import make_folders, short_name, writing

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_TRIES = 10  # to make the lock file in a folder that other runs, as they fail, may be removing


@contextmanager
def lock_file(path: Path, shown: Path) -> Iterator[None]:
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


def lock_byte(file: int, name: str, position: int, *, shared: bool = False, wait: bool = True) -> bool:
    """Lock one byte of an open file. Return False if `wait` is False and another opening of the file holds the lock.

    The lock belongs to this opening of the file, and not to the process, so it also keeps out other threads.
    """
    command = fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK
    try:
        fcntl.fcntl(file, command, _flock_struct(fcntl.F_RDLCK if shared else fcntl.F_WRLCK, position, 1))
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        raise OutputError(
            f"{name} cannot be locked: {error.strerror}. Mount the file system with locks (flock on "
            "Lustre, and no nolock on NFS), or write elsewhere."
        ) from error
    return True


def unlock_range(file: int, start: int, length: int) -> None:
    """Release the locks of `lock_byte` in a range. A length of 0 means all bytes from `start` on."""
    with suppress(OSError):
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW, _flock_struct(fcntl.F_UNLCK, start, length))


def _flock_struct(kind: int, start: int, length: int) -> bytes:
    """Pack the `struct flock` of 64-bit Linux: type, whence, start, length and process ID."""
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
