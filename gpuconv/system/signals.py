"""Delays Ctrl-C in a run that reads a pipe. A pipe cannot be read again, so the frames that were read must be saved."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Two signals within this time count as one. Programs such as `timeout` signal both the process and its group.
_DUPLICATE_SECONDS = 0.05


class HeldSignal:
    """A context manager that holds back the first Ctrl-C until its block ends.

    That signal only calls `stop`, and its usual handler runs after the block. A second signal is handled at once.
    SIGTERM and SIGHUP are treated in the same way, if the program has handlers for them. In any thread but the main
    one this class does nothing, because only the main thread receives signals.
    """

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._handlers: dict[int, Any] = {}
        self._held_at = 0.0
        self.number = 0  # The number of the signal that is held, or 0 if none has arrived.
        self.repeated = False  # Whether a second signal has arrived.

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in filter(lambda number: callable(signal.getsignal(number)), _SIGNALS):
                self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self.number and not self.repeated:
            self._handlers[self.number](self.number, None)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if not self.number:
            self.number, self._held_at = number, time.monotonic()
            self._stop()
        elif time.monotonic() - self._held_at > _DUPLICATE_SECONDS:
            self.repeated = True
            self._handlers[number](number, frame)
