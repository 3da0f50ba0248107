"""Lists the packets of a video, as far as a selection needs them, with the index and the time of every frame."""

from array import array
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, chain, islice, pairwise

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.model.selection import Selection
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.packet_index import Timeline
from gpuconv.sources.video.packets import CORRUPT, DISCARDED, KEYFRAME, PacketCopy, StoredPacket
from gpuconv.sources.video.sparse.h264 import H264Reader
from gpuconv.sources.video.sparse.hevc import HevcReader
from gpuconv.sources.video.sparse.mp4_samples import Mp4Samples
from gpuconv.sources.video.sparse.other_codecs import (
    IN_ORDER_CODECS,
    InOrderReader,
    Mpeg2Reader,
    Mpeg4Reader,
    Vp8Reader,
)
from gpuconv.sources.video.sparse.pictures import PictureReader, UnsureError
from gpuconv.system.video_file import VideoFile

# These are the bits of `PacketList.traits`.
SHOWN = 1  # The decoder gives a frame for the packet.
DISPOSABLE = 2  # No other packet depends on it.
KEY = 4  # The decoder marks its frame as a keyframe.
CLOSED = 8  # No later packet depends on a picture before it.
SEEKABLE = 16  # A new decoder can start here.
JUMPABLE = 32  # A running decoder can go on here after a gap, if the packet is also closed or within `reach`.

# These containers give every packet a time of its own.
_CONTAINERS = ("mov", "matroska", "mpegts")
_NAL_READERS: dict[str, type[H264Reader | HevcReader]] = {"h264": H264Reader, "hevc": HevcReader}
_OTHER_READERS: dict[str, type[PictureReader]] = {
    **dict.fromkeys(IN_ORDER_CODECS, InOrderReader),
    **dict.fromkeys(("mpeg1video", "mpeg2video"), Mpeg2Reader),
    "mpeg4": Mpeg4Reader,
    "vp8": Vp8Reader,
}
# No frame is stored more than this many packets away from its place in the display order.
_MAX_REORDERING = 64


@dataclass(frozen=True)
class PacketList:
    """The packets of a video, or of its first part. They are numbered from 0 in the stored order.

    The numbers are kept in arrays, which are small to pickle, and which forked processes can share.
    """

    timeline: Timeline
    packet_of: "array[int]"  # For each frame of the timeline, this is the number of its packet.
    pts: "array[int]"
    traits: bytes
    order: "array[int]"  # This is the second part of each `Picture.order`.
    bytes_before: "array[int]"  # For each packet, and for the end, this is the size of all the packets before it.
    references_before: "array[int]"  # Likewise, this counts the packets that are not disposable.
    seekable: "array[int]"  # These are the packets that have that trait.
    jumpable: "array[int]"
    reach: int  # See `PictureReader.reach`.
    changes_format: bool  # Whether a sequence header differs from an earlier one.
    is_complete: bool  # Whether the list reaches the end of the video.


def can_list(info: ContainerInfo) -> bool:
    """Return whether gpuconv can tell the frames of this container and codec from their packets."""
    return info.container in _CONTAINERS and info.chosen.codec in (*_NAL_READERS, *_OTHER_READERS)


def list_mp4(samples: Mp4Samples, selection: Selection) -> PacketList:
    """List the packets of a plain MP4 track. Raise UnsureError if they do not show what its frames are."""
    reader = _new_reader(samples.codec, samples.configuration)
    return _Lister(reader, samples.time_base).list_for(samples.packets(), selection)


def list_with_ffmpeg(
    file: VideoFile, request: DecodeRequest, info: ContainerInfo, time_base: Fraction, selection: Selection
) -> PacketList:
    """List the packets that FFmpeg's demuxer gives. Raise UnsureError if they do not show what the frames are."""
    codec = info.chosen.codec
    has_record = codec in _NAL_READERS and info.container != "mpegts"
    copy = PacketCopy(file, request, with_bytes=codec not in IN_ORDER_CODECS, with_configuration=has_record)
    with closing(copy.packets()) as packets:
        first = list(islice(packets, 1))
        lister = _Lister(_new_reader(codec, copy.configuration), time_base)
        listed = lister.list_for(chain(first, packets), selection)
    if copy.has_errors or (has_record and copy.has_side_data):  # Side data may be a new configuration.
        raise UnsureError("the demuxer has logged an error, or has given more than the packets")
    return listed


def _new_reader(codec: str, configuration: bytes) -> PictureReader:
    return _NAL_READERS[codec](configuration) if codec in _NAL_READERS else _OTHER_READERS[codec]()


class _Lister:
    """Collects what a reader says about each packet."""

    def __init__(self, reader: PictureReader, time_base: Fraction) -> None:
        self._reader, self._time_base = reader, time_base
        self._pts, self._periods, self._order, self._sizes = array("q"), array("q"), array("q"), array("q")
        self._traits, self._layers = bytearray(), bytearray()
        self._pictures_in_order: list[int] = []  # These packets are frames, or would be if nothing hid them.
        self._last = (-(2**63), 0)  # These are the time and the duration of the last frame.
        self._headers_have_changed = False

    def list_for(self, packets: Iterator[StoredPacket], selection: Selection) -> PacketList:
        """List more and more packets, until they settle the selection or the video ends."""
        lists_all = selection.counts_from_end or not selection.has_end
        count = (selection.stop or _MAX_REORDERING) + _MAX_REORDERING
        while True:
            for packet in islice(packets, None if lists_all else count - len(self._pts)):
                self._add(packet)
            listed = self._list(is_complete=lists_all or len(self._pts) < count)
            timeline = listed.timeline
            if listed.is_complete or (
                timeline and selection.ends_within(len(timeline), timeline.time, self._time_base, timeline.keyframes)
            ):
                return listed
            count *= 2

    def _add(self, packet: StoredPacket) -> None:
        number, pts = len(self._pts), packet.pts
        picture, changes_headers, repeats_headers = self._reader.read(
            packet.read, packet.size, bool(packet.flags & KEYFRAME)
        )
        if packet.flags & CORRUPT or not (number or picture.is_entry) or not 0 <= picture.layer < 7:
            raise UnsureError("a packet is corrupt, or the video does not start on a keyframe")
        self._headers_have_changed |= changes_headers and number > 0
        # If the first GOP is open, the frames that are shown before its keyframe cannot be decoded.
        is_lost = number and pts < self._pts[0] and not self._traits[0] & CLOSED
        traits = KEY * picture.is_keyframe | CLOSED * picture.is_closed
        if not (picture.is_reference or changes_headers):
            traits |= DISPOSABLE
        if picture.is_shown:
            self._pictures_in_order.append(number)
        if picture.is_shown and not (is_lost or packet.flags & DISCARDED):
            traits, self._last = traits | SHOWN, max(self._last, (pts, packet.duration))
            if picture.is_entry:
                traits |= SEEKABLE | JUMPABLE if repeats_headers else 0 if self._headers_have_changed else JUMPABLE
        self._pts.append(pts)
        self._periods.append(picture.order[0])
        self._order.append(picture.order[1])
        self._sizes.append(packet.size)
        self._traits.append(traits)
        self._layers.append(picture.layer)

    def _list(self, *, is_complete: bool) -> PacketList:
        pts, traits, reader = self._pts, bytearray(self._traits), self._reader
        by_time = sorted(self._pictures_in_order, key=pts.__getitem__)
        places = ((pts[number], (self._periods[number], self._order[number])) for number in by_time)
        if any(a[0] == b[0] or a[1] >= b[1] for a, b in pairwise(places)):
            raise UnsureError("the times of the packets do not follow the order in which the decoder gives them")
        frames = [number for number in by_time if traits[number] & SHOWN]
        if not is_complete:  # Packets that are not listed yet may be shown among the last of these.
            del frames[-_MAX_REORDERING:]
        elif not frames:
            raise UnsureError("no packet is shown")
        top_layer = max(self._layers)
        for number, layer in enumerate(self._layers if top_layer else ()):
            if layer < top_layer:
                traits[number] &= ~DISPOSABLE

        def having(trait: int) -> "array[int]":
            return array("q", (number for number, bits in enumerate(traits) if bits & trait))

        times = array("q", (pts[number] for number in frames))
        keyframes = [index for index, number in enumerate(frames) if traits[number] & KEY]
        return PacketList(
            Timeline(times, self._time_base, self._last[1] * self._time_base, keyframes),
            array("q", frames),
            pts,
            bytes(traits),
            self._order,
            array("q", accumulate(self._sizes, initial=0)),
            array("q", accumulate((not bits & DISPOSABLE for bits in traits), initial=0)),
            having(SEEKABLE),
            # Following a change of format needs every keyframe of a run.
            array("q") if reader.changes_format else having(JUMPABLE),
            reader.reach,
            reader.changes_format,
            is_complete,
        )
