"""Asks the operating system about cores, memory, file names and pipes."""

import fcntl
import os
import sys
import termios
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Return the number of cores on which this process is allowed to run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory() -> int:
    """Return the machine's memory in bytes, or a lower limit that a container or a job scheduler sets with a cgroup."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip().lstrip("/"))
        for path in (Path("/sys/fs/cgroup", level, "memory.max") for level in (group, *group.parents)):
            with suppress(OSError, ValueError):
                limits.append(int(path.read_text()))
    return min(limits)


def is_possible_name(name: str) -> bool:
    """Return whether a file can have this name: the system must be able to encode it, and it must not contain NUL."""
    try:
        return b"\0" not in os.fsencode(name)
    except UnicodeError:
        return False


def waiting_bytes(descriptor: int) -> int:
    """Return the number of unread bytes in a pipe or a socket, or 0 for a device that does not report it."""
    with suppress(OSError):
        return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0
