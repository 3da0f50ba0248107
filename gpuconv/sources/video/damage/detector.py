"""Decides whether a video is damaged, and words every message about it.

A video is damaged if picture data is missing. Any other flaw gives only a warning.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from typing import NamedTuple

from gpuconv.errors import InputError, UnknownFormatError
from gpuconv.model.geometry import SIZE_LIMITS
from gpuconv.model.text import counted
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.bitstream import ZERO_CHECK_LOOKAHEAD, ZeroCheck, hevc_ends_inside_a_picture
from gpuconv.sources.video.damage.holes import first_hole
from gpuconv.sources.video.damage.transport_stream import TransportCheck
from gpuconv.sources.video.damage.truncation import FileEnding, ending_of
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log import errors as causes
from gpuconv.sources.video.log.frames import DecoderLog, LoggedFrame
from gpuconv.sources.video.packet_index import starts_on_a_keyframe
from gpuconv.system.video_file import VideoFile

# For these containers, FFmpeg takes the duration from the header. For most others it measures or estimates the duration
# of the data that is there, so the duration cannot show that frames are missing.
_CONTAINERS_WITH_DURATION = ("matroska", "flv", "mxf")
_DURATION_PRECISION = Fraction(1, 200)  # The log rounds a duration to hundredths of a second.
_PLAYLIST = re.compile(rb"\s*(\xef\xbb\xbf)?(#EXTM3U|ffconcat |\[playlist\]|v=0\s|.{0,200}<MPD\b)", re.DOTALL)
_RAW_ADVICE = "If it is raw frames, give --in-format and --in-size; gpuconv probe can work them out."


class Damage(NamedTuple):
    """The first damage in a video."""

    good_frames: int  # At least this many good frames come before the damage.
    reason: str


class DamageDetector:
    """Checks one video while it is decoded.

    It combines what the file system, the container and FFmpeg's log show, because none of them shows all damage.
    Call `open` when the first frame is described, `check_frame` before each frame is used, and `check_end` when FFmpeg
    has ended. If FFmpeg gives no frame at all, `no_frames_error` explains why.
    """

    def __init__(
        self, file: VideoFile, signature: str | None, warn: Callable[[str], None], on_damage: Callable[[int, str], None]
    ) -> None:
        """`signature` is the file type that the first bytes show. `on_damage` gets the first `Damage`, and no other."""
        self.ending = FileEnding()
        self._file, self._signature, self._warn, self._on_damage = file, signature, warn, on_damage
        self._transport: TransportCheck | None = None
        self._zeros: ZeroCheck | None = None
        self._resources = ExitStack()
        self._has_reported = self._starts_between_keyframes = False

    def open(self, log: DecoderLog, first: LoggedFrame) -> None:
        """Examine the end of the file, and set up the checks that suit its container and codec."""
        file, info = self._file, log.container_info
        reader = self._resources.enter_context(file.open())
        self.ending = ending_of(reader, file.length, info.container, info)
        if info.container == "mpegts" and info.chosen.id is not None:
            self._transport = TransportCheck(reader, file.length, info.chosen.id, first.pts)
        if info.chosen.codec in ZERO_CHECK_LOOKAHEAD:
            self._zeros = self._resources.enter_context(closing(ZeroCheck(file, reader, info)))

    def close(self) -> None:
        self._resources.close()

    def check_start(self, decoder: Decoder) -> None:
        """Report an error from before the run's first frame.

        Such an error is normal in a stream that starts between keyframes. A run that skips packets proves nothing.
        """
        error = decoder.log.errors.start_error
        if error and not (self._has_reported or decoder.request.route or self._starts_between_keyframes):
            self._starts_between_keyframes = not starts_on_a_keyframe(self._file, decoder.request)
            self._report(None if self._starts_between_keyframes else Damage(0, error))

    def check_frame(self, frame: LoggedFrame, decoder: Decoder) -> None:
        """Report any damage that may have reached this frame."""
        self.check_start(decoder)
        if not self._has_reported:
            self._report(self._damage_up_to(frame, decoder))

    def check_end(self, decoder: Decoder, status: int, *, mid_frame: bool) -> None:
        """Report damage after FFmpeg has ended with the exit `status`. If there is none, warn of any other flaws."""
        if not self._has_reported:
            self._report(self._damage_at_end(decoder, status, mid_frame))
        self.warn_of_flaws(decoder.log)

    def warn_of_flaws(self, log: DecoderLog) -> None:
        """Warn of the flaws of a video whose packets have all been read, unless it is damaged."""
        if not self._has_reported:
            for warning in self._flaws(log):
                self._warn(warning)

    def container_is_whole(self, log: DecoderLog, request: DecodeRequest) -> bool:
        """Return whether the checks of `check_end` that need no decoding find nothing."""
        with self._file.open() as reader:
            if first_hole(reader, request.length or self._file.length, log.container_info):
                return False
        if self._transport and self._transport.first_loss(0):
            return False
        return not (self._may_hide_truncation(log) and hevc_ends_inside_a_picture(self._file, request))

    def no_frames_error(self, decoder: Decoder) -> InputError:
        """Return the error that explains why a run gave no frame. Raise it if FFmpeg itself is the cause."""
        decoder.check_ffmpeg()
        file, name, signature = self._file, self._file.name, self._signature
        errors, info = decoder.log.errors, decoder.log.container_info
        if change := file.change():
            return InputError(f"{name} is damaged ({change}). Convert it again when it is completely written.")
        with file.open() as reader:
            if _PLAYLIST.match(reader.read(256)):
                return InputError(
                    f"{name} is a playlist or a script that names other files, and gpuconv does not follow such names. "
                    "Give one of those files instead."
                )
            self.ending = ending_of(reader, file.length, "mov" if signature == "MP4" else info.container, info)
        if errors.find(causes.FRAME_TOO_LARGE):
            problem = f"declares a frame size that is past the limit of {SIZE_LIMITS}."
        elif errors.find(causes.NO_SUCH_STREAM) and not errors.is_format_guessed:
            problem = "has no video stream (cover art does not count). Give a file with video in it."
            if videos := len(info.codecs("video")):
                streams = counted(videos, "video stream")
                problem = f"has {streams}, counted from 0, so there is no --stream {decoder.request.stream}."
        elif errors.find(causes.FORMAT_NOT_ALLOWED):
            problem = "is a kind of file that gpuconv does not read, such as a playlist, a drawing or text."
            return UnknownFormatError(f"{name} {problem} {_RAW_ADVICE}")
        elif signature == "MP4" and errors.find(causes.NO_MP4_INDEX):
            problem = "has no index, because it is truncated or its recording never finished. Copy it again."
        elif errors.find(causes.NO_DECODER):
            problem = f"uses a codec that FFmpeg does not decode ({info.chosen.codec or 'unknown'})."
        elif self.ending.may_lack_video:
            problem = (
                f"is truncated ({self._truncation}). FFmpeg finds no good frame in it, so --keep-going cannot help. "
                "Copy it again."
            )
        else:
            problem = "holds no video that can be decoded"
            if errors.messages and not errors.is_format_guessed:
                problem += f" ({errors.messages[0].partition(': ')[2] or errors.messages[0]})"
            if not signature:
                return UnknownFormatError(f"{name} {problem}. {_RAW_ADVICE}")
            problem += ". It may be damaged, so copy it again."
        return InputError(f"{name} {problem}")

    def _report(self, damage: Damage | None) -> None:
        if damage:
            self._has_reported = True
            self._on_damage(*damage)

    def _damage_up_to(self, frame: LoggedFrame, decoder: Decoder) -> Damage | None:
        errors, stream_pts = decoder.log.errors, frame.pts - frame.pts_shift
        if change := self._file.change():
            return Damage(frame.index, change)
        # If the file is truncated, that explains the damage better than the decoder's own error does.
        if errors.corruption and errors.corruption[0] <= frame.index:
            return Damage(errors.corruption[0], self._truncation or errors.corruption[1])
        if self._transport:
            if (loss := self._transport.first_loss(errors.discontinuities)) and loss.reaches(stream_pts):
                return Damage(frame.index, loss.reason)
        elif errors.short_packet_dts is not None and stream_pts >= errors.short_packet_dts:
            return Damage(frame.index, self._truncation or "a packet of the video is incomplete")
        if self._zeros and self._zeros.reaches(frame.index, decoder.request, decoder.process.position):
            return Damage(frame.index, "part of a picture's data is zeros")
        return None

    def _damage_at_end(self, decoder: Decoder, status: int, mid_frame: bool) -> Damage | None:
        log, errors = decoder.log, decoder.log.errors
        good_frames = errors.corruption[0] if errors.corruption else log.decoded
        if change := self._file.change():
            return Damage(good_frames, change)
        with self._file.open() as reader:
            if hole := first_hole(reader, decoder.request.length or self._file.length, log.container_info):
                return Damage(good_frames if errors.corruption else 0, f"data is lost at byte {hole:,}")
        has_every_frame = self._has_every_frame(log)
        if self._truncation and not has_every_frame:
            return Damage(good_frames, self._truncation)
        if errors.corruption:
            return Damage(*errors.corruption)
        if self._transport and (loss := self._transport.first_loss(errors.discontinuities)):
            return Damage(good_frames, loss.reason)
        if errors.container_error and not has_every_frame:
            return Damage(good_frames, errors.container_error)
        if status or mid_frame:
            return Damage(good_frames, f"FFmpeg stopped with status {status}")
        if self._may_hide_truncation(log) and hevc_ends_inside_a_picture(self._file, decoder.request):
            return Damage(good_frames - 1, "the stream ends inside a picture")
        return None

    def _flaws(self, log: DecoderLog) -> Iterator[str]:
        """Yield the warnings about a video that has been read to its end without damage."""
        name, missing_bytes = self._file.name, self.ending.missing_bytes
        if self._file.has_grown:
            yield f"{name} is still being written. gpuconv read only the part that existed when it opened the file."
        if missing_bytes:
            yield f"{name} ends at least {counted(missing_bytes, 'byte')} early, but every frame is there."
        elif log.errors.container_error:
            yield f"{name} has an error in its container ({log.errors.container_error}), but every frame is there."
        if self._transport and self._transport.is_audio_truncated:
            yield f"{name} ends inside a packet of audio, but every frame is there."
        if self._transport and self._transport.is_joined:
            yield f"{name} was joined from pieces. Frames may be missing."

    @property
    def _truncation(self) -> str | None:
        """The reason to report if the end of the video may be missing, and otherwise None."""
        missing = counted(self.ending.missing_bytes, "byte")
        return f"the file ends at least {missing} early" if self.ending.may_lack_video else None

    def _may_hide_truncation(self, log: DecoderLog) -> bool:
        """Return whether neither the container nor the decoder would notice that the last picture is incomplete."""
        info = log.container_info
        end_is_unclear = self._transport.end_is_unclear if self._transport else info.container in ("hevc", "mpeg")
        return end_is_unclear and info.chosen.codec == "hevc"

    def _has_every_frame(self, log: DecoderLog) -> bool:
        """Return whether the container proves that every frame is there, even if the demuxer has logged errors."""
        errors = log.errors
        if errors.may_be_corrupt or errors.short_packet_dts is not None:
            return False
        return (self.ending.has_all_video and errors.truncation_explains_all) or _fills_its_duration(log)


def _fills_its_duration(log: DecoderLog) -> bool:
    """Return whether the frames come at a steady rate, and end less than one frame from the declared duration."""
    info, last = log.container_info, log.latest
    declared = info.chosen.duration or (None if info.is_duration_estimated else info.duration)
    if info.container not in _CONTAINERS_WITH_DURATION or not (last and declared and log.pts_gaps):
        return False
    shortest, longest = (gap * log.time_base for gap in log.pts_gaps)
    tolerance = shortest * Fraction(9, 10) - _DURATION_PRECISION
    ends = [last.time + shortest]
    if info.container != "mxf":  # Some Matroska and FLV muxers count from time 0, and not from the first frame.
        ends.append(last.pts * log.time_base + shortest)
    return 2 * longest < 3 * shortest and any(abs(end - Fraction(declared)) < tolerance for end in ends)
