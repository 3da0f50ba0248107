"""What all public calls share: checking their arguments, issuing their warnings, and reporting a lack of memory."""

import os
import threading
import warnings
from contextlib import ContextDecorator
from typing import cast

from gpuconv.errors import ConversionWarning, Error, UsageError
from gpuconv.system.host import is_possible_name


class WarningQueue:
    """Collects warnings from any thread, and drops repeats. The calling thread then issues them."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._issued = 0
        self._lock = threading.Lock()

    def add(self, *messages: str) -> None:
        with self._lock:
            self.messages += [message for message in dict.fromkeys(messages) if message not in self.messages]

    def issue(self) -> None:
        while self._issued < len(self.messages):
            self._issued += 1
            warnings.warn(self.messages[self._issued - 1], ConversionWarning, stacklevel=2)


class enough_memory(ContextDecorator):
    """Turns a MemoryError into an error that says what to do.

    It is a class because it surrounds every call on arrays, and `contextmanager` would be too slow for that.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, MemoryError):
            raise Error(
                "There is not enough memory for frames of this size. Try a smaller size or --threads 1."
            ) from error


def check_arguments(progress: object = None, **paths: object) -> None:
    """Check the arguments of a public call that are not options: the progress function and the paths."""
    if progress is not None and not callable(progress):
        raise UsageError(f"progress takes a function, such as print, not {progress!r}.")
    for name, path in paths.items():
        if not isinstance(os.fspath(path) if isinstance(path, os.PathLike) else path, str):
            raise UsageError(f"{name} takes a file's name, as a str or a Path, not a {type(path).__name__}.")
        if not is_possible_name(text := os.fspath(cast(str, path))):
            raise UsageError(f"{name} is {text!r}, which holds a character that no file's name can have.")
