"""The interface of a sink, which is the part that writes converted frames to an output."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from gpuconv.errors import FrameCountError
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameInfo
from gpuconv.model.geometry import Size
from gpuconv.model.selection import Selection
from gpuconv.model.timing import Timing
from gpuconv.options.table import Options

Payload = TypeVar("Payload")


class Origin(Protocol):
    """What a sink may know of the source of its frames. `sources.base.Source` documents each member."""

    kind: str
    name: str
    total: int | None
    tracks_wanted: bool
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
    def last_duplicate(self) -> FrameInfo | None:
        """The latest frame that --dedupe has dropped, if it has dropped any."""

    @property
    def identities(self) -> set[tuple[int, int]]:
        """The device and the inode of every file that is read. A sink never replaces one of them."""


class Encoder(NamedTuple):
    """Makes an image file of one frame."""

    encode: Callable[[ConvertedFrame], Pieces]
    wants_png: bool  # whether it takes `ConvertedFrame.png_chunks`


class Sink(ABC, Generic[Payload]):
    """Writes the frames of one conversion. `Payload` is what `encode` hands to `write`.

    Make a sink only while holding the output's lock. Making it checks that the output may be written, and nothing is
    written before the first frame.
    """

    bytes_written = 0
    bytes_kept = 0  # the size of an earlier run's frames that were left in place
    repeated = 0  # the number of frames that were written again, to reach --count
    dropped = 0  # the number of frames that were left out, because the output cannot show frames so quickly
    encoder_seconds = 0.0  # the CPU time of the encoder, if it has a process or threads of its own
    all_or_nothing = False  # whether a run that fails must leave no output, not even its first images or a recording
    # Called with the temporary path of the output file or the manifest, when it is complete and not yet renamed.
    announce: Callable[[Path], None] | None = None
    # A sink that writes one file calls this for each frame that the file holds, in order, with its size in the file.
    on_stored: Callable[[FrameInfo, Size], None] | None = None

    @property
    def wants_png(self) -> bool:
        """Whether a GPU may hand over a frame already encoded as fast PNG, in place of its pixels."""
        return False

    @property
    def notes(self) -> list[str]:
        """What the report should say about the finished output."""
        return []

    @property
    def bytes_to_finish(self) -> int:
        """An estimate of the disk space that `finish` will need. Any thread may ask for it."""
        return 0

    @abstractmethod
    def encode(self, frame: ConvertedFrame) -> Payload:
        """Prepare a frame for `write`. Several threads call this at once, in any order."""

    @abstractmethod
    def write(self, frame: ConvertedFrame, payload: Payload) -> None:
        """Write a frame. One thread calls this, in the order of the frames."""

    def finish(self) -> None:
        """Complete the output. This is called only if the run succeeded, or if its input was a pipe."""

    def close(self) -> None:
        """Remove whatever is incomplete. This is always called, and is the last call."""

    def _stored(self, frame: ConvertedFrame, size: Size | None = None) -> None:
        """Tell `on_stored` of a frame, or of each frame of a contact sheet. By default, `size` is the result's."""
        if self.on_stored:
            for info, box in frame.cells:
                self.on_stored(info, box.size)
            if not frame.cells:
                self.on_stored(frame.info, size or frame.spec.result.size)
