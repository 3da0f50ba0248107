"""What the pipeline asks of a source."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from gpuconv.errors import DamageError, FrameCountError, InputError, UsageError
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.model.selection import FrameSelector
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing, timing_json
from gpuconv.options.table import Options

if TYPE_CHECKING:
    from gpuconv.sources.like import Like
    from gpuconv.sources.numbering import Numbering


class Source(ABC):
    """Gives the selected frames: `next_frame_info`, then `read_into`, in turn, from one thread at a time.

    Its attributes are settled by the first header.
    """

    kind: str
    total: int | None = None  # frames in the source, selected or not; for a video, an estimate
    timed = False  # whether its frames carry times of their own
    live = False  # whether frames may be slow to come, so that none should wait for a batch to fill
    was_damaged = False  # whether it has accepted damage
    like: "Like | None" = None

    def __init__(self, name: str, identity: os.stat_result, options: Options, warn: Callable[[str], None]) -> None:
        self.name = name
        self.identity = identity
        self.identities = [identity]  # of every file that it reads
        self.options = options
        self.selection = options.selection
        self.timing = Timing.steady(options.in_fps)
        self.warn = warn

    def start(self) -> None:  # noqa: B027
        """Begin whatever `close` must end."""

    @abstractmethod
    def next_frame_info(self) -> FrameInfo | None:
        """Describe the next selected frame, or give None at the end."""

    @abstractmethod
    def read_into(self, buffer: memoryview) -> bool:
        """Fill `buffer` with the frame just described. False if the input ended first and that was accepted."""

    def interrupt(self) -> None:  # noqa: B027
        """From another thread: make a read that is waiting fail."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def expected(self) -> int | None:
        """Roughly how many frames are selected."""
        return self.selection.estimate(self.total, self.timing.rate)

    @property
    def selected_rate(self) -> Fraction:
        """Roughly how many selected frames fall in a second."""
        return self.timing.rate * self.selection.share(self.timing.rate)

    def estimated_frames(self, frame_format: FrameFormat) -> int | None:
        """The same, even where `total` is unknown."""
        return self.expected

    def decoder_seconds(self) -> float:
        """Processor time spent on this source outside this process, once it is closed."""
        return 0.0

    def decoder_notes(self) -> list[str]:
        """Why the decoder that was asked for did not serve, as far as the frames have been read."""
        return []

    @property
    def frame_count_error(self) -> FrameCountError | None:
        """The error, once it is known that the frames do not match those of --like."""
        return self.like.failure if self.like else None

    def other_tracks(self) -> OtherTracks | None:
        """As far as the frames have been read."""
        return self.like.other_tracks() if self.like else None

    def details(self) -> dict[str, Any]:
        """What `probe` adds to the first frame's description. No frame can be read afterwards."""
        return timing_json(self.timing, self.total)

    def take_like(self, numbering: "Numbering | None" = None) -> None:
        """Take the times and the other tracks of --like."""
        if self.options.like:
            from gpuconv.sources.like import Like

            self.like = Like(self, self.options.like, numbering)
            self.timing, self.options, self.selection = self.like.timing, self.like.options, self.like.options.selection
            self.identities.append(self.like.identity)

    def close_like(self) -> None:
        """Close the file of --like, once its tracks are no longer needed."""
        if self.like:
            self.like.close()

    def selector(self) -> FrameSelector:
        """For frames whose times are the clock's."""
        if self.selection.count:
            if self.total is None:
                raise UsageError(
                    f"--count needs the number of frames, and {self.name} is a pipe. Use --fps or --frames."
                )
            self.selection = self.selection.resolved(self.total, self.timing.time, self.timing.time_base)
        return FrameSelector(self.selection, self.timing.time_base)

    def time_of(self, index: int) -> Fraction:
        if self.like and self.timing.edges and index >= len(self.timing.edges):
            self.like.check_count(None)
        return self.timing.time(index)

    def frame_info(self, index: int, frame_format: FrameFormat, repeats: int, exif: bytes | None = None) -> FrameInfo:
        return FrameInfo(index, self.time_of(index), frame_format, {}, self.timing.duration(index), repeats, exif)

    def refuse_given_times(self) -> None:
        self.options.refuse(["in_fps", "like"], f"gives times to frames that have none, and {self.name} has its own.")

    def warn_of_fields(self) -> None:
        self.warn(f"{self.name} is interlaced, so whatever moves will show combing. Add --deinterlace.")

    def damaged(self, message: str) -> None:
        """Fail, unless damage is accepted."""
        if not self.options.keep_going:
            raise DamageError(message)
        self.was_damaged = True
        self.warn(message)

    def nothing_selected(self, total: int, last: Fraction | None = None) -> InputError:
        """`last` is the time of the last of `total` frames."""
        selection = self.options.selection
        if total == 0:
            return InputError(f"{self.name} holds no frames. Check that it is the file that you meant.")
        if not (selection.begin or selection.end):
            return InputError(
                f"No frame is selected: {self.name} has {counted(total, 'frame')}, and the selection starts at "
                f"{selection.start}. Frames are counted from 0, so choose one up to {total - 1}."
            )
        last = self.timing.time(total - 1) if last is None else last
        if last < selection.begin:
            return InputError(
                f"No frame is selected: the last of {self.name} is at {float(last):g} s, and the selection starts at "
                f"{float(selection.begin):g} s. Choose an earlier --start."
            )
        return InputError(
            f"No frame is selected: none of {self.name} starts between --start and --end. Widen the span."
        )


class CountedSource(Source):
    """One that can go to any later frame by its number."""

    _selector: FrameSelector | None = None
    _index = 0  # of the next candidate
    _delivered = False

    def start(self) -> None:
        self.take_like()

    def next_frame_info(self) -> FrameInfo | None:
        if not self._selector:
            self._selector, self._index = self.selector(), self.selection.start
        stop = self.selection.stop
        while not self._selector.finished and (stop is None or self._index < stop) and self._reach(self._index):
            index, self._index = self._index, self._index + self.selection.step
            repeats = self._selector.take(index, self.time_of(index))
            if repeats and (info := self._prepare(index, repeats)):
                self._delivered = True
                return info
        if not self._delivered:
            raise self.nothing_selected(self._index if self.total is None else self.total)
        if self.live and self.like and self.timing.edges:  # only the end of a pipe shows which frames these were
            self.like.check_count(None if self._reach(len(self.timing.edges)) else self.total)
        return None

    def _reach(self, index: int) -> bool:
        """Whether there is such a frame. If not, `total` is known."""
        return self.total is not None and index < self.total

    @abstractmethod
    def _prepare(self, index: int, repeats: int) -> FrameInfo | None:
        """Make the frame ready to be read. None if it is damaged and that was accepted."""
