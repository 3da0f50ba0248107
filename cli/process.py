"""How the process meets signals, and a standard error that cannot be written."""

import io
import os
import signal
import sys
import time
from types import FrameType
from typing import Any, NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# An exception raised inside these can be swallowed, leave a lock held, or lose a child's process id.
_FRAGILE_MODULES = ("importlib._bootstrap", "_frozen_importlib", "subprocess")
_RETRY_SECONDS = 0.005
_TIDYING_SECONDS = 1.0  # after which a further signal ends the process as it is


class Interruptions:
    """Unwinds the block on Ctrl-C, SIGTERM or SIGHUP, so that only whole files remain, and then exits."""

    _number = 0
    _raised_at: float | None = None

    def __enter__(self) -> None:
        signal.signal(signal.SIGALRM, self._on_signal)
        sys.unraisablehook = self._on_unraisable
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for number in (*_SIGNALS, signal.SIGALRM):  # nothing is left to stop
            signal.signal(number, signal.SIG_IGN)
        if self._number:
            self._exit(*getattr(error and error.__cause__, "__notes__", ()))  # click wraps the KeyboardInterrupt

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._number = self._number or number
        if self._raised_at is not None:
            if time.monotonic() - self._raised_at > _TIDYING_SECONDS:
                self._exit()
            return
        while frame:
            if frame.f_globals.get("__name__") in _FRAGILE_MODULES:
                return self._retry()
            frame = frame.f_back
        self._raised_at = time.monotonic()
        raise KeyboardInterrupt

    def _on_unraisable(self, unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:  # it landed in a finaliser
            self._retry()
        else:
            sys.__unraisablehook__(unraisable)

    def _retry(self) -> None:
        self._raised_at = None
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    def _exit(self, *notes: str) -> NoReturn:
        """At once: a normal exit would wait for a worker that is still converting a frame."""
        print("Interrupted.", *notes, file=sys.stderr)
        os._exit(128 + self._number)


class _LossyFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def make_stderr_harmless() -> None:
    """A message that cannot be shown must not stop the work, change the exit code, or land among the frames."""
    file, encoding = (2, sys.stderr.encoding) if sys.stderr else (os.devnull, None)
    lossy = _LossyFile(file, "w", closefd=file != 2)
    sys.stderr = io.TextIOWrapper(lossy, encoding, "backslashreplace", write_through=True)
