"""Finds the damage in a piped video that FFmpeg's log does not show. Only the latest bytes can be examined."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from gpuconv.errors import InputError, UnknownFormatError, UsageError
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.damage.bitstream import HevcPictures
from gpuconv.sources.video.damage.detector import Damage, DamageDetector
from gpuconv.sources.video.damage.transport_stream import Loss, TransportCheck
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log.frames import DecoderLog, LoggedFrame
from gpuconv.sources.video.packets import read_packets
from gpuconv.system.spool import Spool
from gpuconv.system.video_file import VideoFile

# An elementary stream of HEVC starts with a video parameter set, an access unit delimiter or an SEI message.
HEVC_START = re.compile(rb"\0{2,3}\x01[\x40\x46\x4e]\x01")
_FIRST_HEVC_SLICE = re.compile(rb"\0\0\x01[\0-\x3f][\x01-\x07][\x80-\xff]")
_MAX_HEVC_PICTURE_BYTES = 2**26
_OVERLAP_BYTES = 2**20  # A search for lost packets starts so far before the end of the previous search.
_INSIDE_A_PICTURE = "the stream ends inside a picture"


class WholeHevcPictures:
    """Holds back the latest picture of an elementary stream, and drops it if the pipe ends before it is complete.

    FFmpeg would decode that picture without any error, and the recording would have a frame of garbage.
    """

    has_dropped = False

    def filter(self, chunks: Iterable[bytes | None]) -> Iterator[bytes | None]:
        held, pictures, failure = bytearray(), HevcPictures(), None
        try:
            for chunk in chunks:
                searched = max(0, len(held) - 5)
                held += chunk or b""
                last_start = max((match.start() for match in _FIRST_HEVC_SLICE.finditer(held, searched)), default=0)
                whole = bytes(held[: last_start if len(held) < _MAX_HEVC_PICTURE_BYTES else len(held)])
                del held[: len(whole)]
                pictures.add(whole)
                yield whole
        except InputError as error:
            failure = error
        pictures.add(bytes(held))
        self.has_dropped = pictures.is_truncated()
        if not self.has_dropped:
            yield bytes(held)
        if failure:
            raise failure


class PipeDamageDetector(DamageDetector):
    """Checks a piped video. It examines the end of a transport stream when that arrives, before it is decoded."""

    def __init__(
        self,
        spool: Spool,
        hevc: WholeHevcPictures,
        signature: str | None,
        warn: Callable[[str], None],
        on_damage: Callable[[int, str], None],
    ) -> None:
        super().__init__(spool.file, signature, warn, on_damage)
        self._spool, self._hevc = spool, hevc
        self._loss: Loss | None = None
        self._examined = (0, False)  # the discontinuities in the log, and whether the pipe had ended
        self._examined_bytes = 0

    def open(self, log: DecoderLog, first: LoggedFrame) -> None:
        self._first_pts = first.pts

    def no_frames_error(self, decoder: Decoder) -> InputError:
        if self._spool.error:
            raise self._spool.error
        if isinstance(error := super().no_frames_error(decoder), UnknownFormatError):
            raise UsageError(
                f"{self._file.name} holds no video or image that gpuconv recognises. Raw frames have no header to "
                "describe them, so for those, give --in-format and --in-size."
            )
        return error

    def _damage_up_to(self, frame: LoggedFrame, decoder: Decoder) -> Damage | None:
        if decoder.log.container_info.container != "mpegts":
            return super()._damage_up_to(frame, decoder)
        if (loss := self._transport_loss(decoder.log)) and loss.reaches(frame.pts - frame.pts_shift):
            return Damage(frame.index, loss.reason)
        corruption = decoder.log.errors.corruption
        return Damage(*corruption) if corruption and corruption[0] <= frame.index else None

    def _damage_at_end(self, decoder: Decoder, status: int, mid_frame: bool) -> Damage | None:
        log = decoder.log
        if damage := super()._damage_at_end(decoder, status, mid_frame):
            return damage
        if log.container_info.container == "mpegts" and (loss := self._transport_loss(log)):
            return Damage(log.decoded, loss.reason)
        return Damage(log.decoded, _INSIDE_A_PICTURE) if self._hevc.has_dropped else None

    def _may_hide_truncation(self, log: DecoderLog) -> bool:
        return False  # The other methods of this class have looked for that already.

    def _transport_loss(self, log: DecoderLog) -> Loss | None:
        """Return the first loss. The bytes are examined again after each discontinuity, and at the end of the pipe."""
        state, stream = (log.errors.discontinuities, self._spool.has_ended), log.container_info.chosen
        if self._loss or state == self._examined or stream.id is None:
            return self._loss
        start, data = self._spool.recent(self._examined_bytes - _OVERLAP_BYTES)
        self._examined, self._examined_bytes = state, start + len(data)
        first_pts = None if start else self._first_pts
        check = TransportCheck(io.BytesIO(data), len(data), stream.id, first_pts, has_ended=state[1])
        # The feeder is ahead of the log, so these bytes may hold more discontinuities than FFmpeg has logged.
        self._loss = check.first_loss(len(data) if log.errors.discontinuities else 0)
        if check.is_joined:
            self._warn(f"{self._file.name} was joined from pieces. Frames may be missing.")
        if not self._loss and check.end_is_unclear and stream.codec == "hevc":
            self._loss = _cut_hevc_picture(self._spool.recent()[1])
        return self._loss


def _cut_hevc_picture(transport_stream: bytes) -> Loss | None:
    """Return the loss if the last picture of a transport stream is incomplete."""
    pictures, pts = HevcPictures(), None
    request = DecodeRequest(demuxer="mpegts")
    with (
        closing(VideoFile.from_bytes(transport_stream)) as file,
        closing(read_packets(file, request, "hevc")) as packets,
    ):
        for packet in packets:
            pictures.add(packet.data)
            pts = packet.pts
    return Loss(_INSIDE_A_PICTURE, pts) if pts is not None and pictures.is_truncated() else None
