"""What this machine allows the process: its cores, its memory, and names of files."""

import fcntl
import os
import sys
import termios
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory() -> int:
    """The machine's, or less under a container's or a batch system's limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip().lstrip("/"))
        for path in (Path("/sys/fs/cgroup", one, "memory.max") for one in (group, *group.parents)):
            with suppress(OSError, ValueError):
                limits.append(int(path.read_text()))
    return min(limits)


def is_possible_name(name: str) -> bool:
    try:
        return b"\0" not in os.fsencode(name)
    except UnicodeError:
        return False


def waiting_bytes(descriptor: int) -> int:
    """Return how many bytes a pipe or a socket holds that have not been read yet, or 0 for a device that cannot say."""
    with suppress(OSError):
        return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0
