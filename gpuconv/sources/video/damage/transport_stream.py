"""Finds lost picture data in an MPEG transport stream (ITU-T H.222.0), from the headers of its packets.

FFmpeg silently drops an incomplete last packet, and it logs a join of two streams in the same words as a lost packet.
Video travels in PES packets, usually one for each picture. Each PES packet is split over many transport packets.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import BinaryIO, NamedTuple

from gpuconv.system.video_file import read_at

_CLOCK_RATE, _CLOCK_PERIOD = 90_000, 2**33  # The 90 kHz clock wraps around after 33 bits.
_MAX_OUTAGE = 10 * _CLOCK_RATE  # If the clock jumps further than this, two streams were joined and nothing was lost.

_SYNC_BYTE, _PACKET_BYTES = 0x47, 188
# M2TS puts a timestamp of 4 bytes before each packet, and DVB puts 16 bytes of error correction after it.
_STRIDES = (188, 192, 204)
_SYNC_COUNT = 5  # This many sync bytes at a regular distance show where the packets start.
_BLOCK_BYTES = 2**18
_TAIL_BYTES = (
    2**16,
    2**20,
    2**24,
)  # Longer and longer ends of the file are searched for the start of the last picture.


class Loss(NamedTuple):
    """A place where the video has lost data."""

    reason: str
    dts: int | None  # The frames that are shown before this time are good.

    def reaches(self, pts: int) -> bool:
        """Return whether the loss may have damaged the frame that has this time on the stream's own clock."""
        return self.dts is not None and 0 <= _time_between(self.dts, pts) <= _MAX_OUTAGE


# These two results of `_loss_at_end` are not damage.
_AUDIO_ONLY = Loss("the stream ends inside a packet of audio", None)
_UNCLEAR = Loss("the last picture exactly fills its last packet, as 1 in 184 complete pictures also does", None)


class _TransportPacket(NamedTuple):
    """One transport packet, and its position in the file."""

    position: int
    data: bytes  # This is shorter than 188 bytes if the file ends inside the packet.

    @property
    def pid(self) -> int:
        return int.from_bytes(self.data[1:3]) & 0x1FFF

    @property
    def has_error(self) -> bool:
        """Whether the receiver has marked the packet as having errors that it could not correct."""
        return bool(self.data[1] & 0x80)

    @property
    def starts_pes(self) -> bool:
        return bool(self.data[1] & 0x40)

    @property
    def counter(self) -> int:
        """The continuity counter, which rises by 1 with each packet of the same PID, modulo 16."""
        return self.data[3] & 0x0F

    @property
    def adaptation(self) -> bytes:
        """The adaptation field, including the byte that gives its length."""
        return self.data[4 : 5 + self.data[4]] if self.data[3] & 0x20 else b""

    @property
    def flags(self) -> int:
        """The flags of the adaptation field: 0x80 is a discontinuity, 0x40 a keyframe, and 0x10 a clock reference."""
        return int.from_bytes(self.adaptation[1:2])

    @property
    def payload(self) -> bytes:
        return self.data[4 + len(self.adaptation) :] if self.data[3] & 0x10 else b""

    @property
    def is_stuffed(self) -> bool:
        """Whether the packet is padded. The last packet of a PES packet is, unless its data happens to fill it."""
        field, used = self.adaptation, 8 if self.flags & 0x10 else 2
        return bool(field) and (not self.flags or (len(field) > used and field[-1] == 0xFF))


@dataclass
class _PesPacket:
    """The times of one PES packet, and how much of it has been received."""

    pts: int | None
    dts: int | None
    declared_bytes: int  # This is 0 if the header gives no length, which is usual for video.
    received_bytes: int = 0
    is_stuffed: bool = False  # True if its latest transport packet was padded.

    @classmethod
    def from_header(cls, header: bytes) -> "_PesPacket":
        if len(header) < 19 or not header.startswith(b"\0\0\1"):
            return cls(None, None, 0)
        length = int.from_bytes(header[4:6])
        pts = _timestamp(header[9:14]) if header[7] & 0x80 else None
        return cls(pts, _timestamp(header[14:19]) if header[7] & 0x40 else pts, length + 6 if length else 0)

    def add(self, packet: _TransportPacket) -> None:
        self.received_bytes += len(packet.payload)
        self.is_stuffed = packet.is_stuffed

    @property
    def is_complete(self) -> bool:
        return self.received_bytes >= self.declared_bytes if self.declared_bytes else self.is_stuffed


class TransportCheck:
    """Finds the first loss in one video stream.

    It always examines the end of the file. It reads the rest only as far as FFmpeg has logged discontinuities.
    """

    def __init__(self, file: BinaryIO, length: int, pid: int, first_pts: int | None, *, has_ended: bool = True) -> None:
        """For a part of a pipe, `first_pts` is None if the first frame is earlier, and the end may not have come."""
        loss = _loss_at_end(file, length, pid) if has_ended else None
        self.is_audio_truncated, self.end_is_unclear = loss is _AUDIO_ONLY, loss is _UNCLEAR
        self.is_joined = False
        self._loss = None if self.is_audio_truncated or self.end_is_unclear else loss
        self._gaps = _gaps(file, length, pid, first_pts)
        self._examined = 0

    def first_loss(self, discontinuities: int) -> Loss | None:
        """Return the first loss among that many discontinuities, or else any loss at the end of the file."""
        for loss in islice(self._gaps, max(0, discontinuities - self._examined)):
            if loss:
                self._loss, self._gaps = loss, iter(())
                break
            self.is_joined = True
        self._examined = max(self._examined, discontinuities)
        return self._loss


def _time_between(earlier: int, later: int) -> int:
    """Subtract two times of the clock, which wraps around."""
    return (later - earlier + _CLOCK_PERIOD // 2) % _CLOCK_PERIOD - _CLOCK_PERIOD // 2


def _loss_at_end(file: BinaryIO, length: int, pid: int) -> Loss | None:
    """Return what the video with this PID has lost at the end of the file, or None if the file ends cleanly.

    No header says how many pictures there were. So a truncation is harmless only if it falls in audio that continues
    after the last picture.
    """
    for tail_bytes in _TAIL_BYTES:
        streams: dict[int, list[_PesPacket]] = defaultdict(list)
        last = previous = None
        for packet in _packets(file, max(0, length - tail_bytes), length):
            previous, last = last, packet
            if len(packet.data) == _PACKET_BYTES and packet.payload:
                if packet.starts_pes:
                    streams[packet.pid].append(_PesPacket.from_header(packet.payload))
                if streams[packet.pid]:
                    streams[packet.pid][-1].add(packet)
        if streams[pid] or tail_bytes >= length:
            break
    if not (last and previous and streams[pid]):
        return None
    picture, stride = streams[pid][-1], last.position - previous.position
    extra_bytes = length - last.position - (204 if stride == 204 else _PACKET_BYTES)
    # Junk may also start with the sync byte. Unlike an incomplete packet, it does not have a PID of this file.
    is_partial = len(last.data) < _PACKET_BYTES and (len(last.data) < 3 or last.pid in {*streams, 0, 0x1FFF})
    if is_partial or (stride == 192 and 0 < extra_bytes <= 4):
        if last.pid != pid and picture.is_complete and _audio_outlasts_video(streams[last.pid], streams[pid]):
            return _AUDIO_ONLY
        return Loss("the stream ends inside a packet", picture.dts)
    if not picture.is_complete and (extra_bytes or picture.declared_bytes):
        return Loss("the stream ends inside a picture", picture.dts)
    return None if picture.is_complete else _UNCLEAR


def _gaps(file: BinaryIO, length: int, pid: int, first_pts: int | None) -> Iterator[Loss | None]:
    """Yield a loss for each gap in the video's packets. Yield None for a join, or for a gap before the first frame."""
    picture, counter, frame_duration, has_begun = None, None, 0, first_pts is None
    for packet in _packets(file, 0, length):
        if packet.pid != pid or len(packet.data) < _PACKET_BYTES or not packet.payload:
            continue
        next_picture = _PesPacket.from_header(packet.payload) if packet.starts_pes else None
        # The counter may repeat, because a packet may be sent twice. It may also jump, if a flag announces that.
        jumps = counter is not None and (packet.counter - counter) % 16 > 1 and not packet.flags & 0x80
        jumps |= packet.counter == counter and bool(next_picture and picture and next_picture.pts != picture.pts)
        if picture and (jumps or packet.has_error):
            is_join = next_picture and not packet.has_error and _is_join(picture, next_picture, packet, frame_duration)
            yield Loss("packets of the video are lost", picture.dts) if has_begun and not is_join else None
        if next_picture:
            if picture and picture.dts is not None and next_picture.dts is not None and not jumps:
                frame_duration = _time_between(picture.dts, next_picture.dts)
            picture, has_begun = next_picture, has_begun or next_picture.pts == (first_pts or 0) % _CLOCK_PERIOD
        if picture:
            picture.add(packet)
        counter = packet.counter


def _is_join(before: _PesPacket, after: _PesPacket, packet: _TransportPacket, frame_duration: int) -> bool:
    """Return whether the counter jumps between two pictures because streams were joined, such as segments of HLS."""
    if packet.counter == 0 and packet.flags & 0x40:  # A new stream starts with a keyframe.
        return True
    if before.dts is None or after.dts is None:
        return before.is_complete
    elapsed = _time_between(before.dts, after.dts)
    return not 0 <= elapsed <= _MAX_OUTAGE or (before.is_complete and elapsed < 1.5 * frame_duration)


def _audio_outlasts_video(audio: list[_PesPacket], video: list[_PesPacket]) -> bool:
    """Return whether the audio continues until the video has ended.

    The duration of the last audio packet is estimated from the bit rate of the packet before it.
    """
    times = sorted(picture.pts for picture in video[-16:] if picture.pts is not None)
    if not (audio and times) or (start := audio[-1].pts) is None:
        return False
    duration = 0
    if len(audio) > 1 and audio[-2].pts is not None and audio[-2].declared_bytes:
        duration = _time_between(audio[-2].pts, start) * audio[-1].declared_bytes // audio[-2].declared_bytes
    frame_duration = min((later - earlier for earlier, later in pairwise(times)), default=0)
    return _time_between(times[-1] + frame_duration, start + duration) >= 0


def _timestamp(field: bytes) -> int:
    """Decode a PTS or DTS, whose 33 bits are stored in three groups with marker bits between them."""
    bits = int.from_bytes(field)
    return (bits >> 33 & 7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF


def _packets(file: BinaryIO, position: int, end: int) -> Iterator[_TransportPacket]:
    """Yield the packets between two positions, and skip any bytes that belong to no packet."""
    stride = 0
    while position < end:
        block = read_at(file, position, min(_BLOCK_BYTES, end - position))
        is_last = position + _BLOCK_BYTES >= end or len(block) < _BLOCK_BYTES
        offset, stop = 0, len(block) if is_last else len(block) - _SYNC_COUNT * max(_STRIDES)
        while offset < stop:
            if block[offset] != _SYNC_BYTE:
                next_sync = block.find(_SYNC_BYTE, offset, stop)
                offset, stride = stop if next_sync < 0 else next_sync, 0
            elif stride := stride or _stride_at(block, offset):
                yield _TransportPacket(position + offset, block[offset : offset + _PACKET_BYTES])
                offset += stride
            else:
                offset += 1
        position = end if is_last else position + offset


def _stride_at(block: bytes, offset: int) -> int:
    """Return the distance between packets if a series of packets starts at `offset`, and otherwise 0."""
    syncs = bytes([_SYNC_BYTE]) * _SYNC_COUNT
    return next((stride for stride in _STRIDES if block[offset : offset + stride * _SYNC_COUNT : stride] == syncs), 0)
