"""The interface that every source of frames implements."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

from gpuconv.errors import DamageError, FrameCountError, InputError, UsageError
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.formats import PixelFormat
from gpuconv.model.frames import FrameFormat, FrameInfo
from gpuconv.model.selection import FrameSelector
from gpuconv.model.text import counted
from gpuconv.model.timing import Timing, timing_json
from gpuconv.options.table import Options

# A function that passes one warning on to the user.
Warn = Callable[[str], None]


class LikePairing(Protocol):
    """What a source may ask of the video of --like. `like.LikeVideo` implements and documents each member."""

    count_error: FrameCountError | None

    def other_tracks(self) -> OtherTracks | None: ...

    def check_count(self, count: int | None) -> None: ...


class Source(ABC):
    """Delivers the selected frames of one input.

    Call `start` once. Then call `next_frame_info` and `read_into` in turn, from one thread at a time. The attributes
    are valid once the first `next_frame_info` has returned.

    `name` is what messages call the input. `selection` says which frames are wanted, and `timing` when each is shown.
    With --like, `options` and `selection` count their times from the source's first frame.
    """

    kind: str  # "video", "image", "sequence", "array" or "raw"
    total: int | None = None  # the number of frames, selected or not; for a video, this is an estimate
    timed = False  # whether the frames have timestamps of their own
    live = False  # whether frames may arrive slowly, so that none should wait for a group to fill
    uses_ffmpeg = False  # whether FFmpeg decodes it, so that the options for a decoder apply
    was_damaged = False  # whether --keep-going has accepted any damage
    frame_files: Sequence[Path] = ()  # the file of each frame, if every frame has a file of its own
    keyframes: Sequence[int] = ()  # the indices of a video's keyframes, once `count_frames` has been called
    tracks_wanted = False  # whether the output will copy `other_tracks`; a job sets this before the first frame
    like: LikePairing | None = None  # `InputReader` sets this, before the first frame

    def __init__(self, name: str, identity: os.stat_result, options: Options, warn: Warn) -> None:
        self.name, self.options, self.warn = name, options, warn
        self.identity = identity  # the status of the file when it was opened
        self.identities = [identity]  # the same, for every file that the source reads
        self.selection = options.selection
        self.timing = Timing.steady(options.in_fps)

    def start(self) -> None:  # noqa: B027
        """Start any work that `close` must end, such as a decoder process."""

    def count_frames(self) -> int | None:
        """Return the exact number of frames, or None for a pipe. Call this before the first frame."""
        return self.total

    @abstractmethod
    def next_frame_info(self) -> FrameInfo | None:
        """Describe the next selected frame. Return None after the last one."""

    @abstractmethod
    def read_into(self, buffer: memoryview) -> bool:
        """Fill `buffer` with the frame just described. Return False if it is truncated and --keep-going accepts it."""

    def read_as(self, buffer: memoryview, frame_format: FrameFormat) -> bool:
        """Read the frame just described as a Spec's source, which is either its picture or its plain numbers."""
        format = frame_format.format
        return self.read_numbers(buffer, format) if format.is_numbers else self.read_into(buffer)

    def read_numbers(self, buffer: memoryview, format: PixelFormat) -> bool:
        """Do as `read_into` does, but give the numbers that the file stores, as samples of `format`.

        A source must override this if its frames may have a `stored` format, or may be plain numbers themselves.
        """
        return self.read_into(buffer)

    def skip_rest(self) -> None:  # noqa: B027
        """Do what must follow the last frame. A caller that stops before `next_frame_info` gives None calls this."""

    def interrupt(self) -> None:  # noqa: B027
        """Make a blocked read fail. Another thread calls this."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def expected(self) -> int | None:
        """The approximate number of selected frames, if `total` is known and --dedupe drops none."""
        return None if self.options.dedupe else self.selection.estimate(self.total, self.timing.rate)

    @property
    def selected_rate(self) -> Fraction:
        """The approximate number of selected frames per second."""
        return self.timing.rate * self.selection.share(self.timing.rate)

    def estimated_frames(self, frame_format: FrameFormat) -> int | None:
        """Estimate the number of selected frames. A subclass may give an estimate even when `total` is unknown."""
        return self.selection.estimate(self.total, self.timing.rate)

    def decoder_seconds(self) -> float:
        """Return the processor time that child processes spent on this source. Call this after `close`."""
        return 0.0

    def decoder_notes(self) -> list[str]:
        """Return notes on how the frames so far were read, such as why the requested decoder was not used."""
        return []

    @property
    def frame_count_error(self) -> FrameCountError | None:
        """The error, once it is known that the frames do not match those of the --like video."""
        return self.like.count_error if self.like else None

    def other_tracks(self) -> OtherTracks | None:
        """Return the audio and other tracks that belong with the frames read so far."""
        return self.like.other_tracks() if self.like else None

    def details(self) -> dict[str, Any]:
        """Return what `probe` adds to the description of the first frame. No frame can be read afterwards."""
        return timing_json(self.timing, self.total)

    def selector(self) -> FrameSelector:
        """Return the selector for frames that take their times from `timing`.

        If the number of frames is known, it is an error at once that the selection names a frame past the end.
        """
        selection, timing, total = self.selection, self.timing, self.total
        if total is None and selection.needs_total:
            if selection.count:
                raise UsageError(
                    f"{'Spreading frames over --tile' if self.options.tile else '--count'} needs the number of frames, "
                    f"but {self.name} is a pipe. Use --fps or --frames."
                )
            raise UsageError(
                f"A negative frame number counts from the end, but {self.name} is a pipe, whose end is not known. "
                "Count from 0, or save the input as a file first."
            )
        if total is not None:
            self.require_frames(total)
        elif selection.times:  # Whether a pipe reaches these times is known only when it ends.
            total = len(timing.edges) or math.ceil(selection.times[-1] * timing.rate) + 2
            self.require_frames(total)
        if total is not None and (selection.needs_total or selection.times):
            self.selection = selection.resolved(total, timing.time, timing.time_base, self.keyframes)
        return FrameSelector(self.selection, timing.time_base)

    def require_frames(self, total: int, end: Fraction | None = None) -> None:
        """Raise InputError if a frame that was asked for by index or by time is not among `total` frames.

        `end` is the time at which the last frame ends. By default, `timing` gives it.
        """
        selection = self.options.selection
        if not (selection.indices or selection.times):
            return
        if total == 0:
            raise self.nothing_selected(0)
        for index in selection.indices or ():
            if not -total <= index < total:
                raise InputError(
                    f"{self.name} has {counted(total, 'frame')}, so there is no frame {index}. "
                    f"Choose frames from 0 to {total - 1}, or from -1 for the last one to -{total}."
                )
        if selection.times:
            end = self.timing.time(total - 1) + self.timing.duration(total - 1) if end is None else end
            if selection.times[-1] >= end:
                raise InputError(
                    f"{self.name} ends after {float(end):g} s, so no frame is showing at "
                    f"{float(selection.times[-1]):g} s. Choose an earlier time, or --frame -1 for the last frame."
                )

    def time_of(self, index: int) -> Fraction:
        """Return a frame's time in seconds. Raise FrameCountError if the --like video has no such frame."""
        if self.like and self.timing.edges and index >= len(self.timing.edges):
            self.like.check_count(None)
        return self.timing.time(index)

    def frame_info(self, index: int, frame_format: FrameFormat, repeats: int, exif: bytes | None = None) -> FrameInfo:
        """Describe a frame that takes its time and its duration from `timing`."""
        return FrameInfo(index, self.time_of(index), frame_format, {}, self.timing.duration(index), repeats, exif)

    def refuse_timing_options(self) -> None:
        """Refuse --in-fps and --like. A source calls this if its frames have timestamps."""
        self.options.refuse(["in_fps", "like"], f"gives times to frames that have none, and {self.name} has its own.")

    def warn_of_interlacing(self) -> None:
        self.warn(f"{self.name} is interlaced, so moving objects will show combing. Add --deinterlace.")

    def damaged(self, message: str) -> None:
        """Report damage: raise DamageError or, with --keep-going, give a warning."""
        if not self.options.keep_going:
            raise DamageError(message)
        self.was_damaged = True
        self.warn(message)

    def nothing_selected(self, total: int, last: Fraction | None = None) -> InputError:
        """Return the error for a selection that matches none of `total` frames. `last` is the last frame's time."""
        selection = self.options.selection
        if total == 0:
            return InputError(f"{self.name} holds no frames. Check that it is the file that you meant.")
        if selection.keyframes and selection.start < total:
            return InputError(f"No frame is selected: that part of {self.name} has no keyframe. Choose a longer part.")
        if selection.counts_from_end:
            return InputError(
                f"No frame is selected: {self.name} has {counted(total, 'frame')}, and --frames {selection} leaves "
                "none of them. Choose a longer part."
            )
        if not (selection.begin or selection.end):
            return InputError(
                f"No frame is selected: {self.name} has {counted(total, 'frame')}, and the selection starts at "
                f"{selection.start}. Frames are counted from 0, so choose one up to {total - 1}."
            )
        last = self.timing.time(total - 1) if last is None else last
        if last < selection.begin:
            return InputError(
                f"No frame is selected: the last frame of {self.name} is at {float(last):g} s, and the selection "
                f"starts at {float(selection.begin):g} s. Choose an earlier --start."
            )
        return InputError(f"No frame of {self.name} starts between --start and --end. Choose a longer span.")


class IndexedSource(Source):
    """A source that can go forward to any frame by its index. It applies the frame selection for its subclasses."""

    _selector: FrameSelector | None = None
    _next_index = 0  # of the next frame that may be selected
    _delivered_any = False

    def next_frame_info(self) -> FrameInfo | None:
        selector = self._selector = self._selector or self.selector()
        while not selector.finished and (index := self.selection.candidate_from(self._next_index)) is not None:
            if not self._go_to(index):
                self.require_frames(self.total or 0)
                break
            self._next_index = index + 1
            repeats = selector.take(index, self.time_of(index))
            if repeats and (info := self._prepare(index, repeats)):
                self._delivered_any = True
                return info
        if not self._delivered_any:
            raise self.nothing_selected(self._next_index if self.total is None else self.total)
        if self.live and self.like and self.timing.edges:  # The frames of a pipe can be counted only at its end.
            self.like.check_count(None if self._go_to(len(self.timing.edges)) else self.total)
        return None

    def _go_to(self, index: int) -> bool:
        """Go forward to a frame, and return whether it exists. If it does not, `total` is known afterwards."""
        return self.total is not None and index < self.total

    @abstractmethod
    def _prepare(self, index: int, repeats: int) -> FrameInfo | None:
        """Make a frame ready for `read_into`, and describe it. Return None if it is lost and --keep-going skips it."""
