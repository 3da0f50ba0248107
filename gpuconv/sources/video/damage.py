"""Decides whether a video is damaged, which it is if picture data is missing. Any other flaw gets a warning."""

from contextlib import ExitStack, closing
from fractions import Fraction
from typing import NamedTuple

from gpuconv.model.text import counted
from gpuconv.sources.video import cuts, hevc, holes, transport, zeros
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log import Described, Log
from gpuconv.system.video_file import VideoFile

# FFmpeg takes their duration from the header. For most others it measures what is there, or estimates.
_DECLARING_DURATION = ("matroska", "flv", "mxf")
_DURATION_PRECISION = Fraction(1, 200)  # the log rounds it to hundredths of a second


class Damage(NamedTuple):
    good: int  # frames before it, at least
    reason: str


class Inspector:
    """Weighs what the file system, the container and FFmpeg's log say, since no one of them tells all."""

    def __init__(self, file: VideoFile, opening: Log) -> None:
        assert opening.first
        self._file, contents = file, opening.contents
        self._transport: transport.Watch | None = None
        self._zeros: zeros.ZeroWatch | None = None
        with ExitStack() as stack:
            reader = stack.enter_context(file.open())
            self.ending = cuts.ending_of(reader, file.length, contents.container, contents)
            if contents.container == "mpegts" and contents.chosen.id is not None:
                self._transport = transport.Watch(reader, file.length, contents.chosen.id, opening.first.pts)
            if contents.chosen.codec in zeros.CODECS:
                self._zeros = stack.enter_context(closing(zeros.ZeroWatch(file, reader, contents)))
            self.close = stack.pop_all().close

    @property
    def may_be_cut(self) -> bool:
        """Whether the end of the video may be missing."""
        return bool(self.ending.missing and not self.ending.has_all_video)

    def before(self, frame: Described, decoder: Decoder) -> Damage | None:
        """Return any damage that may have reached this frame."""
        log = decoder.log
        if change := self._file.change():
            return Damage(frame.index, change)
        corruption, cut_packet = log.complaints.corruption, log.complaints.cut_packet_dts
        if corruption and corruption[0] <= frame.index:  # a cut is the better name for it
            return Damage(corruption[0], self._shortfall if self.may_be_cut else corruption[1])
        if watch := self._transport:
            watch.examine(log.complaints.discontinuities)
            if watch.loss and watch.spoils(frame.pts - frame.shift):
                return Damage(frame.index, watch.loss.reason)
        elif cut_packet is not None and frame.pts - frame.shift >= cut_packet:
            return Damage(frame.index, self._shortfall if self.may_be_cut else "a packet of the video is incomplete")
        if self._zeros and self._zeros.spoils(frame.index, decoder.request, decoder.process.position):
            return Damage(frame.index, "part of a picture's data is zeros")
        return None

    def at_end(self, decoder: Decoder, status: int, *, mid_frame: bool) -> Damage | None:
        """Return the damage once FFmpeg has ended with `status`."""
        log, complaints = decoder.log, decoder.log.complaints
        good = complaints.corruption[0] if complaints.corruption else log.decoded
        if change := self._file.change():
            return Damage(good, change)
        is_whole = self._has_every_frame(log)
        if hole := self._first_hole(decoder):
            return Damage(good if complaints.corruption else 0, f"data is lost at byte {hole:,}")
        if self.may_be_cut and not is_whole:
            return Damage(good, self._shortfall)
        if complaints.corruption:
            return Damage(*complaints.corruption)
        if self._transport:
            self._transport.examine(complaints.discontinuities)
            if self._transport.loss:
                return Damage(good, self._transport.loss.reason)
        if complaints.bad_container and not is_whole:
            return Damage(good, complaints.bad_container)
        if status or mid_frame:
            return Damage(good, f"FFmpeg stopped with status {status}")
        if self._has_no_sure_end(log) and hevc.ends_inside_a_picture(self._file, decoder.request):
            return Damage(good - 1, "the stream ends inside a picture")
        return None

    def flaws(self, log: Log) -> list[str]:
        """Return what to warn of in a video that has been read to its end without damage. Each follows its name."""
        found = []
        if self._file.has_grown:
            found.append("is still being written. Only what it held when it was opened was read.")
        if self.ending.missing:
            found.append(f"ends at least {counted(self.ending.missing, 'byte')} early, but every frame is there.")
        elif log.complaints.bad_container:
            found.append(f"has a flaw ({log.complaints.bad_container}), but every frame is there.")
        if self._transport and self._transport.is_audio_cut:
            found.append("ends inside a packet of audio, but every frame is there.")
        if self._transport and self._transport.is_joined:
            found.append("was joined from pieces. Frames may be missing.")
        return found

    @property
    def _shortfall(self) -> str:
        return shortfall(self.ending)

    def _first_hole(self, decoder: Decoder) -> int | None:
        contents, length = decoder.log.contents, decoder.request.length or self._file.length
        with self._file.open() as reader:
            return holes.first_hole(reader, length, contents.container, contents.chosen.index)

    def _has_no_sure_end(self, log: Log) -> bool:
        """Whether neither the container nor the decoder would notice that the last picture is cut."""
        is_open = self._transport.may_be_cut if self._transport else log.contents.container in ("hevc", "mpeg")
        return is_open and log.contents.chosen.codec == "hevc"

    def _has_every_frame(self, log: Log) -> bool:
        """Whether the container shows that, whatever its demuxer has complained of."""
        complaints = log.complaints
        if complaints.may_be_corrupt or complaints.cut_packet_dts is not None:
            return False
        return (self.ending.has_all_video and complaints.only_of_the_end) or _fills_its_duration(log)


def shortfall(ending: cuts.Ending) -> str:
    return f"the file ends at least {counted(ending.missing, 'byte')} early"


def _fills_its_duration(log: Log) -> bool:
    """Whether the frames come at an even rate, and end less than one frame from where the header says."""
    contents, last = log.contents, log.latest
    declared = contents.chosen.duration or (None if contents.is_duration_estimated else contents.duration)
    if contents.container not in _DECLARING_DURATION or not (last and declared and log.steps):
        return False
    shortest, longest = (step * log.time_base for step in log.steps)
    slack = shortest * Fraction(9, 10) - _DURATION_PRECISION
    ends = [last.time + shortest]
    if contents.container != "mxf":  # some muxers of the others count from time 0, and not from the first frame
        ends.append(last.pts * log.time_base + shortest)
    return 2 * longest < 3 * shortest and any(abs(end - Fraction(declared)) < slack for end in ends)
