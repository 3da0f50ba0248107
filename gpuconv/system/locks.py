"""Locks on whole files and on byte ranges. The system releases them when the process that holds them ends."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuconv.errors import OutputError
from gpuconv.system.atomic import make_folders, remove_quietly, short_name, writing

_LOCKS_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
# Creating the lock file is tried this many times, because other runs that fail may be removing its folder.
_OPEN_ATTEMPTS = 10


@contextmanager
def lock_file(path: Path, shown: Path) -> Iterator[None]:
    """Hold a lock on a hidden file beside `path`, or raise OutputError. `shown` names the output in messages.

    At the end, the hidden file is removed, and so are any folders that were created for it and are still empty. If a
    run is killed, its lock is released, and the next run simply reuses the file.
    """
    with ExitStack() as stack:
        with writing(shown):
            lock_path, new_folders = path.absolute().with_name(f".{short_name(path.name)}.lock"), list[Path]()
            stack.callback(_remove_empty_folders, new_folders)
            while True:
                file = _open_lock_file(lock_path, new_folders)
                stack.callback(os.close, file)
                _lock(file, shown)
                # The previous holder may have removed the file just before this run locked it. If so, try again.
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(file), lock_path.stat()):
                        break
        stack.callback(remove_quietly, lock_path)
        yield


def _open_lock_file(path: Path, new_folders: list[Path]) -> int:
    """Open or create a lock file, and return its descriptor. Add any folders that are created to `new_folders`."""
    for _ in range(_OPEN_ATTEMPTS):
        with suppress(FileNotFoundError):
            new_folders += make_folders(path.parent)
            file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            with suppress(OSError):
                os.fchmod(file, 0o666)  # This lets another user reuse the file if this run is killed.
            return file
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))


def _lock(file: int, shown: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise OutputError(f"Another run is writing {shown}. Wait for it to end, or choose another output.") from None
    except OSError as error:
        if error.errno not in _LOCKS_UNSUPPORTED:  # On a file system without locks, the run goes on without one.
            raise


def _remove_empty_folders(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in reversed(folders):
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
            f"{name} cannot be locked: {error.strerror}. Mount the file system with locks enabled (with the option "
            "flock on Lustre, and without the option nolock on NFS), or write elsewhere."
        ) from error
    return True


def unlock_range(file: int, start: int, length: int) -> None:
    """Release the locks of `lock_byte` in a range. A length of 0 means all bytes from `start` on."""
    with suppress(OSError):
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW, _flock_struct(fcntl.F_UNLCK, start, length))


def _flock_struct(kind: int, start: int, length: int) -> bytes:
    """Pack the `struct flock` of 64-bit Linux: type, whence, start, length and process ID."""
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
