"""Follows the pixel aspect and the colour tags of a stream whose sequence header changes, as in broadcast recordings.

FFmpeg's command line gives every frame the first pixel aspect, and keeps colour tags that the stream has stopped
giving. So the first keyframe after each new header is also given to a fresh decoder, which describes it rightly.
"""

import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

from gpuconv.sources.video.command import Request
from gpuconv.sources.video.contents import Contents
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.file import VideoFile
from gpuconv.sources.video.log import Described
from gpuconv.sources.video.packets import Packet, UnreadBytes, coded_packets
from gpuconv.sources.video.pictures import UNTAGGED

# These have no pixel aspect or colour of their own. They are never sought in.
_BARE = ("h264", "hevc", "mpegvideo")
_TIMED = ("mpegts", "mpeg", "wtv")
_UNTIL_THE_NEXT_UNIT = rb"(.{4,400}?)(?=\x00\x00[\x00\x01])"
# For each codec: the demuxer of its bare stream, and the part of a sequence header that matters.
_HEADERS = {
    "h264": ("h264", re.compile(rb"\x00\x00\x01[\x27\x47\x67]" + _UNTIL_THE_NEXT_UNIT, re.DOTALL)),
    "hevc": ("hevc", re.compile(rb"\x00\x00\x01\x42\x01" + _UNTIL_THE_NEXT_UNIT, re.DOTALL)),
    # The size, the aspect and the rate, and then any display extension. The bit rate between them may change often.
    "mpeg2video": (
        "mpegvideo",
        re.compile(rb"\x00\x00\x01\xb3(.{4})(?:.{4,160}?\x00\x00\x01\xb5([\x20-\x2f].{3}))?", re.DOTALL),
    ),
}
# The parser and the decoder may disagree on which frames are keyframes. So many neighbours are tried for equal times.
_NEIGHBOURS = 8


def can_be_followed(contents: Contents) -> bool:
    return contents.container in (*_BARE, *_TIMED) and contents.chosen.codec in _HEADERS


class Parameters:
    def __init__(self, file: VideoFile, contents: Contents, request: Request) -> None:
        self._file, self._codec, self._request = file, contents.chosen.codec, request
        self._is_timed = contents.container in _TIMED
        self._demuxer, self._header = _HEADERS[self._codec]
        # A transport stream may split a sequence header, which would then look new.
        pid = contents.chosen.id if contents.container == "mpegts" else None
        self._packet_header = re.compile(re.escape(b"\x47" + pid.to_bytes(2)) + rb"[\x10-\x1f]") if pid else None
        self._reader = file.open()
        self._unread = UnreadBytes(self._reader, range(file.length))
        self._seen: set[tuple[bytes | None, ...]] = set()  # the different headers in the file's bytes
        self._listing = self._describe_keyframes()
        self._keyframes: list[tuple[int, Described | None]] = []  # the pts of each, and what its header says
        self._count, self._drift = 0, 0  # keyframes of the decoder so far; how many more the list has by then
        self._current: Described | None = None

    def corrected(self, frame: Described, position: int) -> Described:
        """Return the frame as its own header describes it. The decoder has read the file up to `position`."""
        for block in self._unread.up_to(position) if len(self._seen) < 2 else ():
            payload = self._packet_header.sub(b"", block) if self._packet_header else block
            self._seen.update(match.groups() for match in self._header.finditer(payload))
        if len(self._seen) > 1 and frame.keyframes > self._count:
            self._count, self._current = frame.keyframes, self._at_keyframe(frame)
        if not (true := self._current):
            return frame
        # A filter may have brought the frame to the first one's size.
        stretch = Fraction(true.size.width * frame.size.height, true.size.height * frame.size.width)
        frame = replace(frame, pixel_aspect=true.pixel_aspect * stretch)
        if self._request.is_filtered and frame.format.replace("yuvj", "yuv") != true.format.replace("yuvj", "yuv"):
            return frame
        tags = {name: value for name, value in frame.tags.items() if true.tags.get(name) not in UNTAGGED}
        is_only_the_range = frame.format.replace("yuvj", "yuv") == true.format and not self._request.is_filtered
        return replace(frame, tags=tags, format=true.format if is_only_the_range else frame.format)

    def close(self) -> None:
        self._listing.close()
        self._reader.close()

    def _at_keyframe(self, frame: Described) -> Described | None:
        """Find the frame's latest keyframe in the list, by its number and, where the container has times, its time."""
        expected = frame.keyframes - 1 + self._drift
        for offset in sorted(range(-_NEIGHBOURS, _NEIGHBOURS + 1), key=abs) if self._is_timed else ():
            if (listed := self._listed(expected + offset)) and listed[0] == frame.keyframe_pts:
                self._drift += offset
                return listed[1]
        listed = self._listed(expected)
        return listed[1] if listed else self._current

    def _listed(self, index: int) -> tuple[int, Described | None] | None:
        while len(self._keyframes) <= index and (keyframe := next(self._listing, None)):
            self._keyframes.append(keyframe)
        return self._keyframes[index] if 0 <= index < len(self._keyframes) else None

    def _describe_keyframes(self) -> Generator[tuple[int, Described | None], None, None]:
        known: dict[tuple[bytes | None, ...], Described | None] = {}
        latest = None
        with closing(coded_packets(self._file, self._request, self._codec)) as packets:
            for packet in packets:
                if packet.is_key:
                    for match in list(self._header.finditer(packet.data))[-1:]:
                        if match.groups() not in known:
                            known[match.groups()] = self._describe(packet)
                        latest = known[match.groups()] or latest
                    yield packet.pts, latest

    def _describe(self, packet: Packet) -> Described | None:
        decoder = Decoder(Request(demuxer=self._demuxer, threads=1, shows_all=True))
        with closing(decoder.process), closing(VideoFile.holding(packet.data)) as file:
            decoder.start(file)
            return decoder.first_frame()
