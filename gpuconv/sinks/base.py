"""What the pipeline asks of a sink."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from gpuconv.errors import FrameCountError
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.selection import Selection
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options

Payload = TypeVar("Payload")


class Origin(Protocol):
    """What a sink may know of the source of its frames. `sources.base.Source` documents each member."""

    kind: str
    name: str
    total: int | None
    options: Options
    selection: Selection
    timing: Timing
    warn: Callable[[str], None]

    @property
    def selected_rate(self) -> Fraction: ...

    @property
    def frame_count_error(self) -> FrameCountError | None: ...

    def other_tracks(self) -> OtherTracks | None: ...

    def damaged(self, message: str) -> None: ...


class SinkInput(Protocol):
    """The input of a conversion, as a sink sees it."""

    @property
    def source(self) -> Origin: ...

    @property
    def identities(self) -> set[tuple[int, int]]:
        """The device and the inode of every file that is read. A sink never replaces one of them."""


class Encoder(NamedTuple):
    """Makes an image file of one frame."""

    encode: Callable[[ConvertedFrame], Pieces]
    wants_png: bool  # whether it takes `ConvertedFrame.png_chunks`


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
    def encode(self, frame: ConvertedFrame) -> Payload:
        """The work that can be done for several frames at once, from several threads."""

    @abstractmethod
    def write(self, frame: ConvertedFrame, payload: Payload) -> None:
        """Called in order, from one thread."""

    def finish(self) -> None:
        """Called after the last frame, only by a run that succeeded or that read a pipe."""

    def close(self) -> None:
        """Called last, always. Removes whatever is not whole."""
