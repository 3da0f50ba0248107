"""Stopping a run that reads a pipe. A pipe cannot be read again, so the frames so far must be kept."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 0.05  # programs such as `timeout` send one signal both to the process and to its group


class HeldSignal:
    """Within the block, the first Ctrl-C only calls `stop`, and its handler runs afterwards. A second is not held.

    The same goes for SIGTERM and SIGHUP, where the program handles those. Only the main thread receives signals.
    """

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._handlers: dict[int, Any] = {}
        self._held_at = 0.0
        self.number = 0  # of the signal that is held
        self.repeated = False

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
        elif time.monotonic() - self._held_at > _ECHO_SECONDS:
            self.repeated = True
            self._handlers[number](number, frame)
