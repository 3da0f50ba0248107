"""Follows the pixel aspect and the colour tags of a stream whose sequence header changes, as in broadcast recordings.

FFmpeg's command line gives every frame the pixel aspect of the first frame. It also keeps colour tags that the stream
has stopped sending. So the first keyframe after each new header is also sent to a fresh decoder, which describes it
correctly.
"""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.model.geometry import Size
from gpuconv.sources.video.command import DecodeRequest, Seek
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.frame_format import UNTAGGED, without_range
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.mp4_index import Mp4Index
from gpuconv.sources.video.packets import KEYFRAME, Packet, UnreadBytes, read_packets
from gpuconv.system.video_file import VideoFile

_SequenceHeader = tuple[bytes | None, ...]  # These are the parts of a sequence header that matter here.
_Keyframe = tuple[int, LoggedFrame | None]  # These are the PTS, and the description that the keyframe's header gives.

_UNTIL_NEXT_UNIT = rb"(.{4,400}?)(?=\x00\x00[\x00\x01])"
# For each codec whose headers are followed, this gives the demuxer of its bare stream and the pattern of its header.
HEADER_PATTERNS = {
    "h264": ("h264", rb"\x00\x00\x01[\x27\x47\x67]" + _UNTIL_NEXT_UNIT),
    "hevc": ("hevc", rb"\x00\x00\x01\x42\x01" + _UNTIL_NEXT_UNIT),
    # This captures the size, the aspect, the frame rate and any display extension. It skips the bit rate between them,
    # which may change often.
    "mpeg2video": ("mpegvideo", rb"\x00\x00\x01\xb3(.{4})(?:.{4,160}?\x00\x00\x01\xb5([\x20-\x2f].{3}))?"),
    # This matches a video object, and captures its video object layer.
    "mpeg4": ("m4v", rb"\x00\x00\x01[\x00-\x1f]\x00\x00\x01[\x20-\x2f]" + _UNTIL_NEXT_UNIT),
    # This matches the start of a frame, and captures the display mode in its video control pack.
    "dvvideo": ("dv", rb"\x1f\x07\x00([\x3f\xbf]).{449}\x61.(.)"),
}
# These containers put a length before each NAL unit, instead of a start code. A sequence parameter set is recognised by
# the parameter set that follows it, so that bytes of the index or of other tracks are not mistaken for one.
_PREFIXED_CONTAINERS = ("mov", "matroska", "flv")
_PREFIXED_PATTERNS = {
    "h264": rb"\x00\x00\x00(.)[\x27\x47\x67](?=([\x2c-\xf4].{3,253}?)\x00\x00[\x00\x01].[\x27\x47\x67\x28\x48\x68])",
    "hevc": rb"\x00\x00\x00(.)\x42\x01(?=(.{4,253}?)\x00\x00\x00.[\x42\x44]\x01)",
}
_BARE_FORMATS = ("h264", "hevc", "mpegvideo", "m4v")
# These file formats have no pixel aspect or colour tags of their own.
_FORMATS_WITHOUT_TAGS = (*_BARE_FORMATS, "mpegts", "mpeg", "wtv")
_CODECS_WITH_COLOUR = ("h264", "hevc", "mpeg2video")  # Their sequence header also holds the colour tags.
# FFmpeg's parser and decoder may disagree about which frames are keyframes. So this many keyframes before and after
# the expected one are searched for the right time.
_MAX_NEIGHBOURS = 8


class _HeaderFinder:
    """Finds the sequence headers of one stream, in its packets or directly in the bytes of the file."""

    def __init__(self, info: ContainerInfo) -> None:
        stream = info.chosen
        self.demuxer, pattern = HEADER_PATTERNS[stream.codec]
        self._pattern = re.compile(pattern, re.DOTALL)
        prefixed = _PREFIXED_PATTERNS.get(stream.codec) if info.container in _PREFIXED_CONTAINERS else None
        self.length_prefixed = re.compile(prefixed, re.DOTALL) if prefixed else None
        self._nal_header_bytes = 2 if stream.codec == "hevc" else 1
        # The header of a transport packet may fall inside a sequence header, which would then look like a new one.
        pid = stream.id if info.container == "mpegts" else None
        self._transport_header = re.compile(re.escape(b"\x47" + pid.to_bytes(2)) + rb"[\x10-\x1f]") if pid else None

    def last_in_packet(self, data: bytes) -> _SequenceHeader | None:
        return next((match.groups() for match in reversed(list(self._pattern.finditer(data)))), None)

    def in_file(self, block: bytes) -> Iterator[_SequenceHeader]:
        if self.length_prefixed:
            for length, unit in self.length_prefixed.findall(block):
                if length[0] == self._nal_header_bytes + len(unit):
                    yield (unit.rstrip(b"\0"),)
        else:
            payload = self._transport_header.sub(b"", block) if self._transport_header else block
            yield from (match.groups() for match in self._pattern.finditer(payload))


class HeaderTracker:
    """Corrects the description of each frame so that it matches the sequence header that applies to that frame.

    It searches the bytes that the decoder has read. It starts more runs of FFmpeg only after it has seen two different
    headers there, or after a seek.
    """

    _keyframe_count: int
    _current: LoggedFrame | None  # This is the description that the current header gives.

    def __init__(
        self, file: VideoFile, info: ContainerInfo, request: DecodeRequest, first: LoggedFrame, position: int
    ) -> None:
        """The decoder has described the `first` frame, and has read the file up to `position`."""
        self._file, self._codec, self._request, self._first = file, info.chosen.codec, request, first
        self._has_timestamps = info.container not in _BARE_FORMATS
        self._follows_colour = info.container in _FORMATS_WITHOUT_TAGS and self._codec in _CODECS_WITH_COLOUR
        self._finder = _HeaderFinder(info)
        self._reader = file.open()
        media = Mp4Index(self._reader, file.length).media if info.container == "mov" else range(file.length)
        self._unread = UnreadBytes(self._reader, media)
        self._seen: dict[_SequenceHeader, None] = {}  # This is an ordered set of the headers in the file's bytes.
        self._descriptions: dict[_SequenceHeader, LoggedFrame | None] = {}
        self._start_run(None)
        # Where NAL units have a length prefix, the container holds a header itself, and the packets usually have none.
        # If the first keyframe has none, the stream relies on the container's header, and is not searched any further.
        if self._finder.length_prefixed:
            self._search(position)
        self.is_active = bool(self._seen) or not self._finder.length_prefixed

    def corrected(self, frame: LoggedFrame, decoder: Decoder) -> LoggedFrame:
        """Return this frame of the decoder's run with the pixel aspect and colour tags of its own header."""
        if not self.is_active:
            return frame
        seek = decoder.request.seek
        if seek != self._seek:
            self._listing.close()
            self._start_run(seek)
        if not seek:  # After a seek, the search would have to read everything that the seek has skipped.
            self._search(decoder.process.position)
        if (seek or len(self._seen) > 1) and frame.keyframe_count > self._keyframe_count:
            self._keyframe_count, self._current = frame.keyframe_count, self._description_at_keyframe(frame)
        if not self._follows_colour:
            return replace(frame, pixel_aspect=self._pixel_aspect(self._current))
        return self._with_aspect_and_colour(frame, self._current) if self._current else frame

    def close(self) -> None:
        self._listing.close()
        self._reader.close()

    def _start_run(self, seek: Seek | None) -> None:
        """Prepare to list the keyframes from where a new run of the decoder starts."""
        self._seek, self._listing = seek, self._describe_keyframes(seek)
        self._keyframes: list[_Keyframe] = []
        # The decoder has counted `_keyframe_count` keyframes. Up to the same frame, the list has `_drift` more.
        self._keyframe_count, self._drift = 0, 0
        self._current = None

    def _search(self, position: int) -> None:
        """Collect the headers in the file up to `position`. Two different headers are enough."""
        if len(self._seen) < 2:
            for block in self._unread.up_to(position):
                self._seen.update(dict.fromkeys(self._finder.in_file(block)))

    def _pixel_aspect(self, header: LoggedFrame | None) -> Fraction:
        """Return the pixel aspect of a frame in a container that may have a pixel aspect of its own.

        The container overrules the stream, unless it only repeats the stream's first header. The two count as equal if
        their display widths differ by less than one pixel, because a container may round to whole pixels.
        """
        reported, initial = self._first.pixel_aspect, header and self._initial_description
        if not (header and initial) or abs(reported - initial.pixel_aspect) * initial.size.width >= 1:
            return reported
        aspect = header.pixel_aspect
        if self._request.deinterlace:  # The deinterlacer scales every frame to the size of the first.
            aspect *= _stretch(header.size, initial.size)
        return reported if aspect == initial.pixel_aspect else aspect

    @cached_property
    def _initial_description(self) -> LoggedFrame | None:
        """The description that the stream's first header gives."""
        with closing(read_packets(self._file, self._request, self._codec)) as packets:
            return next((self._describe(packet) for packet in packets), None)

    def _with_aspect_and_colour(self, frame: LoggedFrame, header: LoggedFrame) -> LoggedFrame:
        """Give the frame the header's pixel aspect, and remove the colour tags that the header does not have."""
        # A filter may have scaled the frame to the size of the first frame.
        frame = replace(frame, pixel_aspect=header.pixel_aspect * _stretch(header.size, frame.size))
        if self._request.converts_format and without_range(frame.format) != without_range(header.format):
            return frame
        tags = {name: value for name, value in frame.tags.items() if header.tags.get(name) not in UNTAGGED}
        only_range_differs = without_range(frame.format) == header.format and not self._request.converts_format
        return replace(frame, tags=tags, format=header.format if only_range_differs else frame.format)

    def _description_at_keyframe(self, frame: LoggedFrame) -> LoggedFrame | None:
        """Find the frame's latest keyframe in the list, by its number and, if the container has times, by its time."""
        expected = frame.keyframe_count - 1 + self._drift
        if self._has_timestamps:
            for offset in sorted(range(-_MAX_NEIGHBOURS, _MAX_NEIGHBOURS + 1), key=abs):
                if (keyframe := self._keyframe(expected + offset)) and keyframe[0] == frame.keyframe_pts:
                    self._drift += offset
                    return keyframe[1]
        keyframe = self._keyframe(expected)
        return keyframe[1] if keyframe else self._current

    def _keyframe(self, number: int) -> _Keyframe | None:
        """Return a keyframe of this run by its number. The packets are read only as far as necessary."""
        while len(self._keyframes) <= number and (keyframe := next(self._listing, None)):
            self._keyframes.append(keyframe)
        return self._keyframes[number] if 0 <= number < len(self._keyframes) else None

    def _describe_keyframes(self, seek: Seek | None) -> Generator[_Keyframe, None, None]:
        """Yield each keyframe. Its description is None if that of the video's first frame still applies."""
        latest = None
        with closing(read_packets(self._file, replace(self._request, seek=seek), self._codec)) as packets:
            for packet in packets:
                if not packet.flags & KEYFRAME:
                    continue
                header = self._finder.last_in_packet(packet.data)
                if seek and header == next(iter(self._seen)):
                    latest = None
                elif header:
                    if header not in self._descriptions:
                        self._descriptions[header] = self._describe(packet)
                    latest = self._descriptions[header] or latest
                yield packet.pts, latest

    def _describe(self, packet: Packet) -> LoggedFrame | None:
        """Decode one packet with a fresh decoder, and return the description of its frame."""
        decoder = Decoder(DecodeRequest(demuxer=self._finder.demuxer, threads=1, show_all_frames=True))
        with closing(decoder.process), closing(VideoFile.from_bytes(packet.data)) as file:
            decoder.start(file)
            return decoder.first_frame()


def _stretch(original: Size, scaled: Size) -> Fraction:
    """Return the factor by which the pixel aspect changes when a frame is scaled from one size to another."""
    return Fraction(original.width * scaled.height, original.height * scaled.width)
