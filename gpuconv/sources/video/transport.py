"""Finds lost picture data in an MPEG transport stream (ITU-T H.222.0), from the headers of its packets.

FFmpeg drops a final part of a packet without a word, and logs a join of two streams as it logs a lost packet.
Video travels in PES packets, usually one for each picture, and each is split over many transport packets.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import BinaryIO, NamedTuple

_CLOCK_RATE, _CLOCK_PERIOD = 90_000, 2**33

_SYNC, _PACKET_BYTES = 0x47, 188
# M2TS puts a time of 4 bytes before each packet, and DVB puts 16 bytes of error correction after it.
_STRIDES = (188, 192, 204)
_SYNCS_IN_A_ROW = 5
_BLOCK_BYTES = 2**18
_TAIL_BYTES = (2**16, 2**20, 2**24)  # searched in turn for the start of the last picture
_LONGEST_OUTAGE = 10 * _CLOCK_RATE  # a greater jump of the clock is a join


class Loss(NamedTuple):
    reason: str
    dts: int | None  # frames that are shown before this time are good


_AUDIO_ONLY = Loss("the stream ends inside a packet of audio", None)
_POSSIBLE = Loss("the last picture fills its last packet, as one in 184 whole pictures does", None)


class _Packet(NamedTuple):
    position: int
    data: bytes  # shorter than 188 bytes if the file ends inside it

    @property
    def pid(self) -> int:
        return int.from_bytes(self.data[1:3]) & 0x1FFF

    @property
    def is_flagged(self) -> bool:
        """Whether the receiver marked it as having errors that it could not correct."""
        return bool(self.data[1] & 0x80)

    @property
    def starts_pes(self) -> bool:
        return bool(self.data[1] & 0x40)

    @property
    def counter(self) -> int:
        return self.data[3] & 0x0F

    @property
    def adaptation(self) -> bytes:
        """The adaptation field, with the byte that gives its length."""
        return self.data[4 : 5 + self.data[4]] if self.data[3] & 0x20 else b""

    @property
    def flags(self) -> int:
        return int.from_bytes(self.adaptation[1:2])

    @property
    def payload(self) -> bytes:
        return self.data[4 + len(self.adaptation) :] if self.data[3] & 0x10 else b""

    @property
    def is_stuffed(self) -> bool:
        """Whether it is padded, as the last packet of a PES packet is unless its data happens to fill it."""
        field, used = self.adaptation, 8 if self.flags & 0x10 else 2
        return bool(field) and (not self.flags or (len(field) > used and field[-1] == 0xFF))


@dataclass
class _Pes:
    pts: int | None
    dts: int | None
    declared: int  # bytes; 0 if the header does not say, as is usual for video
    received: int = 0
    stuffed: bool = False

    @classmethod
    def starting_with(cls, header: bytes) -> "_Pes":
        if len(header) < 19 or not header.startswith(b"\0\0\1"):
            return cls(None, None, 0)
        length = int.from_bytes(header[4:6])
        pts = _timestamp(header[9:14]) if header[7] & 0x80 else None
        return cls(pts, _timestamp(header[14:19]) if header[7] & 0x40 else pts, length and length + 6)

    def add(self, packet: _Packet) -> None:
        self.received += len(packet.payload)
        self.stuffed = packet.is_stuffed

    @property
    def has_ended(self) -> bool:
        return self.received >= self.declared if self.declared else self.stuffed


class Watch:
    """Finds the first loss in one video stream. The whole file is searched only as far as FFmpeg has seen gaps."""

    def __init__(self, file: BinaryIO, length: int, pid: int, first_pts: int) -> None:
        loss = _loss_at_end(file, length, pid)
        self.is_audio_cut, self.may_be_cut = loss is _AUDIO_ONLY, loss is _POSSIBLE
        self.loss = None if self.is_audio_cut or self.may_be_cut else loss
        self.is_joined = False
        self._gaps = _gaps(file, length, pid, first_pts)
        self._examined = 0

    def examine(self, gaps: int) -> None:
        """Look at the first so many gaps, unless one of them has already proved to be a loss."""
        for gap in islice(self._gaps, max(0, gaps - self._examined)):
            if gap:
                self.loss, self._gaps = gap, iter(())
                break
            self.is_joined = True
        self._examined = max(self._examined, gaps)

    def spoils(self, pts: int) -> bool:
        """Whether the loss may have reached the frame with this time on the stream's own clock."""
        dts = self.loss.dts if self.loss else None
        return dts is not None and 0 <= _ticks_between(dts, pts) <= _LONGEST_OUTAGE


def _ticks_between(earlier: int, later: int) -> int:
    """Subtract two times of a clock that wraps around."""
    return (later - earlier + _CLOCK_PERIOD // 2) % _CLOCK_PERIOD - _CLOCK_PERIOD // 2


def _loss_at_end(file: BinaryIO, length: int, pid: int) -> Loss | None:
    """Return what the video of `pid` loses if the stream was cut.

    No header says how many pictures there were. So a cut is harmless only if it falls in audio that outlasts them.
    """
    for tail in _TAIL_BYTES:
        streams: dict[int, list[_Pes]] = defaultdict(list)
        last = previous = None
        for packet in _packets(file, max(0, length - tail), length):
            previous, last = last, packet
            if len(packet.data) == _PACKET_BYTES and packet.payload:
                if packet.starts_pes:
                    streams[packet.pid].append(_Pes.starting_with(packet.payload))
                if streams[packet.pid]:
                    streams[packet.pid][-1].add(packet)
        if streams[pid] or tail >= length:
            break
    if not (last and previous and streams[pid]):
        return None
    frame_format, stride = streams[pid][-1], last.position - previous.position
    after = length - last.position - (204 if stride == 204 else _PACKET_BYTES)
    # Bytes that merely start with the sync byte name no stream of this file.
    is_partial = len(last.data) < _PACKET_BYTES and (len(last.data) < 3 or last.pid in {*streams, 0, 0x1FFF})
    if is_partial or (stride == 192 and 0 < after <= 4):
        if last.pid != pid and frame_format.has_ended and _outlasts(streams[last.pid], streams[pid]):
            return _AUDIO_ONLY
        return Loss("the stream ends inside a packet", frame_format.dts)
    if not frame_format.has_ended and (after or frame_format.declared):
        return Loss("the stream ends inside a picture", frame_format.dts)
    return None if frame_format.has_ended else _POSSIBLE


def _gaps(file: BinaryIO, length: int, pid: int, first_pts: int) -> Iterator[Loss | None]:
    """Yield a loss for each gap in the video's packets, or None for a join or a gap before the first frame."""
    frame_format, counter, step, begun = None, None, 0, False
    for packet in _packets(file, 0, length):
        if packet.pid != pid or len(packet.data) < _PACKET_BYTES or not packet.payload:
            continue
        following = _Pes.starting_with(packet.payload) if packet.starts_pes else None
        # A packet may be sent twice, and a flag may announce that the counter jumps.
        jumps = counter is not None and (packet.counter - counter) % 16 > 1 and not packet.flags & 0x80
        jumps |= packet.counter == counter and bool(following and frame_format and following.pts != frame_format.pts)
        if frame_format and (jumps or packet.is_flagged):
            joined = following and not packet.is_flagged and _is_join(frame_format, following, packet, step)
            yield Loss("packets of the video are lost", frame_format.dts) if begun and not joined else None
        if following:
            if frame_format and frame_format.dts is not None and following.dts is not None and not jumps:
                step = _ticks_between(frame_format.dts, following.dts)
            frame_format, begun = following, begun or following.pts == first_pts % _CLOCK_PERIOD
        if frame_format:
            frame_format.add(packet)
        counter = packet.counter


def _is_join(before: _Pes, after: _Pes, packet: _Packet, usual_step: int) -> bool:
    """Whether a jump of the counter between two pictures comes from joining streams, such as the segments of HLS."""
    if packet.counter == 0 and packet.flags & 0x40:  # a new stream starts with a keyframe
        return True
    if before.dts is None or after.dts is None:
        return before.has_ended
    step = _ticks_between(before.dts, after.dts)
    return not 0 <= step <= _LONGEST_OUTAGE or (before.has_ended and step < 1.5 * usual_step)


def _outlasts(audio: list[_Pes], video: list[_Pes]) -> bool:
    """Whether the audio goes on until the video has ended. Its bit rate gives the duration of its last packet."""
    shown = sorted(frame_format.pts for frame_format in video[-16:] if frame_format.pts is not None)
    if not (audio and shown) or (start := audio[-1].pts) is None:
        return False
    duration = 0
    if len(audio) > 1 and audio[-2].pts is not None and audio[-2].declared:
        duration = _ticks_between(audio[-2].pts, start) * audio[-1].declared // audio[-2].declared
    frame = min((later - earlier for earlier, later in pairwise(shown)), default=0)
    return _ticks_between(shown[-1] + frame, start + duration) >= 0


def _timestamp(field: bytes) -> int:
    bits = int.from_bytes(field)
    return (bits >> 33 & 7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF


def _packets(file: BinaryIO, position: int, end: int) -> Iterator[_Packet]:
    """Yield the packets between two positions, and pass over any bytes that belong to none."""
    stride = 0
    while position < end:
        file.seek(position)
        block = file.read(min(_BLOCK_BYTES, end - position))
        is_last = position + _BLOCK_BYTES >= end or len(block) < _BLOCK_BYTES
        at, stop = 0, len(block) if is_last else len(block) - _SYNCS_IN_A_ROW * max(_STRIDES)
        while at < stop:
            if block[at] != _SYNC:
                found = block.find(_SYNC, at, stop)
                at, stride = stop if found < 0 else found, 0
            elif stride := stride or _stride_at(block, at):
                yield _Packet(position + at, block[at : at + _PACKET_BYTES])
                at += stride
            else:
                at += 1
        position = end if is_last else position + at


def _stride_at(block: bytes, at: int) -> int:
    """Return the distance between packets if a row of them starts here, and otherwise 0."""
    row = bytes([_SYNC]) * _SYNCS_IN_A_ROW
    return next((stride for stride in _STRIDES if block[at : at + stride * _SYNCS_IN_A_ROW : stride] == row), 0)
