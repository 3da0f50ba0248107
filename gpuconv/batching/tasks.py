"""The task that the main process sends to a worker for each input, and the outcome that the worker sends back."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from gpuconv.batching.record import Entry
from gpuconv.batching.template import Output

# "busy" means that another batch holds the output's lock, so the task must be tried again later.
# "fatal" means that the input failed, and that no more inputs should be tried.
Status = Literal["converted", "skipped", "failed", "busy", "fatal"]

# These messages go to a worker process. `process_worker.py` explains them.
COUNT_CARDS, MEMORY_GRANTED, STOP = "count cards", "memory granted", "stop"


class Task(NamedTuple):
    """One input and its output."""

    name: str  # The input's path as the user gave it.
    path: str  # The input's absolute path.
    stamps: tuple[int, ...]  # The input's size and modification time, followed by `BatchSettings.stamps`.
    output: Output
    # The remaining fields are set just before the task is sent.
    entry: Entry | None = None  # The output's last entry in the first `record_length` bytes of the record.
    record_length: int = 0
    earlier_flags: Mapping[str, Any] | None = None  # The options that `entry` was made with, as text.
    threads: int = 1

    @property
    def input_bytes(self) -> int:
        """The size of the input file."""
        return self.stamps[0]


class Outcome(NamedTuple):
    """What happened to one input. With `--explain`, it is what would happen."""

    status: Status
    detail: str = ""  # The reason for converting or skipping the input, or the error message.
    frames: int = 0
    bytes: int = 0
    stages: Mapping[str, float] = {}
    device: str | None = None  # This is set only if the input really was converted.
    warnings: tuple[str, ...] = ()
    device_warnings: tuple[str, ...] = ()  # These are about the devices, and not about this input.
    inapplicable: Mapping[str, str] = {}  # The options that did not apply to this input, each with the reason.
    notes: tuple[str, ...] = ()
