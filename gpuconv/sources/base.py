"""What the pipeline asks of a source."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpuconv.errors import InputError
from gpuconv.options import Options
from gpuconv.planning.picture import LayerPicture, Picture
from gpuconv.wording import counted

# For frames that carry no times.
DEFAULT_FPS = 25


@dataclass(frozen=True)
class Header:
    index: int  # in the source, from 0 in display order
    time: float  # seconds from the source's first frame
    picture: Picture
    layers: Mapping[str, LayerPicture] = field(default_factory=dict)

    def alike(self, other: "Header") -> bool:
        """Whether one plan serves both."""
        return (self.picture, self.layers) == (other.picture, other.layers)


class Source(ABC):
    """Gives the selected frames: `next_header`, then `read_into`, in turn, from one thread at a time."""

    kind: str
    total: int | None = None  # frames in the source, selected or not; for a video, an estimate
    timed = False  # whether its frames carry times of their own
    live = False  # whether frames may be slow to come, so that none should wait for a batch to fill

    def __init__(self, name: str, identity: os.stat_result, options: Options, warn: Callable[[str], None]) -> None:
        self.name = name
        self.identity = identity
        self.options = options
        self.selection = options.selection
        self.warn = warn

    def start(self) -> None:  # noqa: B027
        """Begin whatever `close` must end."""

    @abstractmethod
    def next_header(self) -> Header | None:
        """Describe the next selected frame, or give None at the end."""

    @abstractmethod
    def read_into(self, buffer: memoryview) -> bool:
        """Fill `buffer` with the frame just described. False if the input ended first and that was accepted."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread: make a read that is waiting fail."""

    @abstractmethod
    def close(self) -> None: ...

    def estimated_frames(self, picture: Picture) -> int | None:
        """Roughly how many frames are selected, even where `total` is unknown."""
        return self.selection.count(self.total)

    def decoder_seconds(self) -> float:
        """Processor time spent on this source outside this process, once it is closed."""
        return 0.0

    def damaged(self, message: str) -> None:
        """Fail, unless damage is accepted."""
        if not self.options.keep_going:
            raise InputError(f"{message}\nTo convert what there is, add --keep-going.")
        self.warn(message)

    def nothing_selected(self, total: int) -> InputError:
        if total == 0:
            return InputError(f"{self.name} holds no frames. Check that it is the file that you meant.")
        return InputError(
            f"No frame is selected: {self.name} has {counted(total, 'frame')}, and the selection starts at "
            f"{self.selection.start}. Frames are counted from 0, so choose one up to {total - 1}."
        )
