"""Handles signals, and a standard error that cannot be written."""

import io
import os
import signal
import sys
import time
from types import FrameType
from typing import Any, NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# An exception inside these modules can be swallowed, leave a lock held, or lose the id of a child process.
_FRAGILE_MODULES = ("importlib._bootstrap", "_frozen_importlib", "subprocess")
_RETRY_SECONDS = 0.005
_CLEANUP_SECONDS = 1.0  # If cleaning up takes longer than this, another signal ends the process at once.


class Interruptions:
    """Turns Ctrl-C, SIGTERM and SIGHUP into a KeyboardInterrupt inside a `with` block, and exits after the block.

    The exception lets the code in the block clean up, so that only complete files remain. If a signal comes at a moment
    when an exception is not safe, a timer (SIGALRM) tries again a little later.
    """

    _first_signal = 0
    _raised_at: float | None = None

    def __enter__(self) -> None:
        signal.signal(signal.SIGALRM, self._on_signal)
        sys.unraisablehook = self._on_unraisable
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # A signal stays ignored, as under nohup.
                signal.signal(number, self._on_signal)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for number in (*_SIGNALS, signal.SIGALRM):  # The work is over, so there is nothing to interrupt.
            signal.signal(number, signal.SIG_IGN)
        if self._first_signal:
            # Click wraps the KeyboardInterrupt in an error of its own, so its notes are on the cause.
            self._exit(*getattr(error and error.__cause__, "__notes__", ()))

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._first_signal = self._first_signal or number
        if self._raised_at is not None:
            if time.monotonic() - self._raised_at > _CLEANUP_SECONDS:
                self._exit()
            return
        while frame:
            if frame.f_globals.get("__name__") in _FRAGILE_MODULES:
                return self._retry()
            frame = frame.f_back
        self._raised_at = time.monotonic()
        raise KeyboardInterrupt

    def _on_unraisable(self, unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:  # It was raised in a finaliser, where Python discards it.
            self._retry()
        else:
            sys.__unraisablehook__(unraisable)

    def _retry(self) -> None:
        self._raised_at = None
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    def _exit(self, *notes: str) -> NoReturn:
        """Exit at once. A normal exit would wait for any worker thread that is still converting a frame."""
        print("Interrupted.", *notes, file=sys.stderr)
        os._exit(128 + self._first_signal)


class _LossyFile(io.FileIO):
    """A file that drops whatever it cannot write."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def ignore_stderr_errors() -> None:
    """Replace `sys.stderr` with a stream that never fails.

    A message that cannot be shown must not stop the work or change the exit code. Nor may it go to standard output,
    among the frames, which is what `print` does when standard error is closed.
    """
    file, encoding = (2, sys.stderr.encoding) if sys.stderr else (os.devnull, None)
    lossy = _LossyFile(file, "w", closefd=file != 2)
    sys.stderr = io.TextIOWrapper(lossy, encoding, "backslashreplace", write_through=True)
