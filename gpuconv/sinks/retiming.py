"""Sinks that change the times of the frames, and pass them on to the sink of a video."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from gpuconv.errors import FrameCountError
from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.filetypes.streams import OtherTracks
from gpuconv.model.frames import FrameInfo
from gpuconv.model.selection import Selection
from gpuconv.model.text import listed
from gpuconv.model.timing import Timing
from gpuconv.sinks.base import Origin, Sink, SinkInput
from gpuconv.sinks.timing import duration_as_last

_TIMED_TRACKS = ("audio", "subtitle")
_NOTICEABLE_DRIFT = Fraction(1, 10)  # Viewers notice if the sound is off by about so many seconds.


def _end_time(last: FrameInfo, reader: SinkInput) -> Fraction:
    """Return when the selected frames end in the source. That includes the duplicates after the last frame."""
    duplicate, source = reader.last_duplicate, reader.source
    last = duplicate if duplicate and duplicate.time > last.time else last
    return last.time + duration_as_last(last, source, source.timing.time_base)


class _ForwardingSink(Sink[Any]):
    """Lets another sink do the writing."""

    def __init__(self, sink: Sink[Any]) -> None:
        self._sink = sink

    @property
    def notes(self) -> list[str]:
        return self._sink.notes

    @property
    def bytes_to_finish(self) -> int:
        return self._sink.bytes_to_finish

    def finish(self) -> None:
        sink = self._sink
        sink.announce = self.announce
        sink.finish()
        self.bytes_written, self.dropped, self.encoder_seconds = sink.bytes_written, sink.dropped, sink.encoder_seconds

    def close(self) -> None:
        self._sink.close()


class LastFrameSink(_ForwardingSink):
    """Shows the last frame for as long as the duplicates that --dedupe has dropped after it.

    Which frame is the last is known only at the end, so a copy of the latest frame is always held back.
    """

    def __init__(self, sink: Sink[Any], reader: SinkInput) -> None:
        super().__init__(sink)
        self._reader = reader
        self._held: tuple[ConvertedFrame, Any] | None = None  # the frame and its payload

    def encode(self, frame: ConvertedFrame) -> tuple[ConvertedFrame, Any]:
        copy = replace(frame, source=frame.source.copy(), result=frame.result.copy())
        return copy, self._sink.encode(copy)

    def write(self, frame: ConvertedFrame, payload: tuple[ConvertedFrame, Any]) -> None:
        self._sink.on_stored = self.on_stored
        if self._held:
            self._sink.write(*self._held)
        self._held = payload

    def finish(self) -> None:
        assert self._held
        frame, payload = self._held
        info = replace(frame.info, duration=_end_time(frame.info, self._reader) - frame.info.time)
        self._sink.write(replace(frame, info=info), payload)
        super().finish()


class _EvenOrigin:
    """The source as the sink of a video sees it with --out-fps: every frame is selected, at a constant rate."""

    def __init__(self, source: Origin, rate: Fraction) -> None:
        self.kind, self.name, self.warn, self._source = source.kind, source.name, source.warn, source
        self.options, self.selection = replace(source.options, start=None, end=None), Selection()
        self.timing, self.selected_rate = Timing.steady(rate), rate
        self.total: int | None = None
        self.tracks_wanted = source.tracks_wanted
        self.keeps_length = True  # This is settled after the last frame.

    @property
    def frame_count_error(self) -> FrameCountError | None:
        return self._source.frame_count_error

    def other_tracks(self) -> OtherTracks | None:
        tracks = self._source.other_tracks()
        if not tracks or self.keeps_length:
            return tracks
        streams = {
            index: stream
            for index, stream in tracks.info.streams.items()
            # In MP4, a data track holds the titles of the chapters.
            if stream.kind not in _TIMED_TRACKS and not (stream.codec == "bin_data" and tracks.info.has_chapters)
        }
        return replace(tracks, info=replace(tracks.info, streams=streams, has_chapters=False))

    def damaged(self, message: str) -> None:
        self._source.damaged(message)


class _EvenInput(NamedTuple):
    source: _EvenOrigin
    identities: set[tuple[int, int]]
    last_duplicate: None = None


class EvenTimesSink(_ForwardingSink):
    """Implements --out-fps. The length counts as unchanged if it changes by less than one frame of the output."""

    def __init__(self, reader: SinkInput, rate: Fraction, open_sink: Callable[[SinkInput], Sink[Any]]) -> None:
        self._reader, self._rate, self._origin = reader, rate, _EvenOrigin(reader.source, rate)
        super().__init__(open_sink(_EvenInput(self._origin, reader.identities)))
        self._frames, self._start, self._drift = 0, Fraction(0), Fraction(0)
        self._notes: list[str] = []
        self._source_infos: dict[Fraction, FrameInfo] = {}  # by their new times, until the frames are stored

    @property
    def notes(self) -> list[str]:
        return self._notes + super().notes

    def encode(self, frame: ConvertedFrame) -> Any:
        return self._sink.encode(frame)

    def write(self, frame: ConvertedFrame, payload: Any) -> None:
        if not self._frames:
            self._start = frame.info.time
        time = self._start + self._frames / self._rate
        self._frames, self._latest = self._frames + 1, frame.info
        self._drift = max(self._drift, abs(time - frame.info.time))
        if on_stored := self.on_stored:
            self._source_infos[time] = frame.info
            self._sink.on_stored = lambda info, size: on_stored(self._source_infos.pop(info.time), size)
        self._sink.write(replace(frame, info=replace(frame.info, time=time, duration=1 / self._rate)), payload)

    def finish(self) -> None:
        before, after = _end_time(self._latest, self._reader) - self._start, self._frames / self._rate
        self._origin.keeps_length = abs(after - before) < 1 / self._rate
        if (tracks := self._timed_tracks()) and not self._origin.keeps_length:
            self._notes.append(
                f"--out-fps changes the length from {float(before):g} s to {float(after):g} s, so the output does not "
                f"have the {tracks}."
            )
        elif tracks and self._drift > max(_NOTICEABLE_DRIFT, 1 / self._rate):
            self._origin.warn(
                f"--out-fps moves some frames by {float(self._drift):.2f} s against the {tracks}, because the frames "
                f"of {self._origin.name} are not evenly spaced. To keep them in step, leave out --out-fps."
            )
        super().finish()

    def _timed_tracks(self) -> str:
        """Name the tracks that the output would have if its length stayed. The text is empty if there are none."""
        source = self._reader.source
        if not (tracks := source.other_tracks()):
            return ""
        present = {
            "audio": tracks.info.wanted_streams("audio", source.options),
            "subtitles": tracks.info.wanted_streams("subtitle", source.options),
            "chapters": tracks.info.has_chapters,
        }
        names = [name for name, is_present in present.items() if is_present]
        return listed(names, "and") if names and source.tracks_wanted else ""
