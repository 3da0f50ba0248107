"""What the pipeline asks of a sink."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from gpuconv.backends.base import Bytes
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.spec import Spec
from gpuconv.sources.base import Header

Payload = TypeVar("Payload")
Pieces: TypeAlias = list[bytes | memoryview]  # of a file; they may lie in a frame's buffers


@dataclass(frozen=True)
class Converted:
    """One frame, before and after. The buffers are reused once it is written."""

    header: Header
    plan: FramePlan
    source: Bytes
    result: Bytes
    png_chunks: memoryview | None = None  # its IDAT chunks, in place of `result`, for a sink that `wants_png`

    @property
    def index(self) -> int:
        return self.header.index

    @property
    def spec(self) -> Spec:
        return self.plan.spec


class Encoder(NamedTuple):
    """Makes an image file of one frame."""

    encode: Callable[[Converted], Pieces]
    wants_png: bool  # whether it takes `Converted.png_chunks`


class Sink(ABC, Generic[Payload]):
    """Make one while holding the output's lock. That checks the output, and writing waits for the first frame."""

    bytes_written = 0
    bytes_kept = 0  # of an earlier run's frames that stay
    repeated = 0  # frames that it wrote again, to make up a count
    encoder_seconds = 0.0  # processor time outside this process
    # Told of the file, or the manifest, that completes the output: once it is whole, and before it has its name.
    announce: Callable[[Path], None] | None = None

    @property
    def wants_png(self) -> bool:
        """Whether the device may give it the data of a fast PNG in place of a frame's pixels."""
        return False

    @abstractmethod
    def encode(self, frame: Converted) -> Payload:
        """The work that can be done for several frames at once, from several threads."""

    @abstractmethod
    def write(self, frame: Converted, payload: Payload) -> None:
        """Called in order, from one thread."""

    def finish(self) -> None:
        """Called after the last frame, only by a run that succeeded or that read a pipe."""

    def close(self) -> None:
        """Called last, always. Removes whatever is not whole."""
