"""What the pipeline asks of a sink."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from gpuconv.backends.base import Bytes
from gpuconv.planning.spec import Spec

Payload = TypeVar("Payload")


@dataclass(frozen=True)
class Converted:
    """One frame, before and after. The buffers are reused once it is written."""

    index: int
    time: float
    spec: Spec
    source: Bytes
    result: Bytes


class Sink(ABC, Generic[Payload]):
    """Making one checks the output, and touches nothing: that waits for the first frame."""

    bytes_written = 0

    @abstractmethod
    def encode(self, frame: Converted) -> Payload:
        """The work that can be done for several frames at once, from several threads."""

    @abstractmethod
    def write(self, frame: Converted, payload: Payload) -> None:
        """Called in order, from one thread."""

    def finish(self) -> None:
        """Called after the last frame, only by a run that succeeded."""

    def close(self) -> None:
        """Called last, always. Removes whatever is not whole."""
