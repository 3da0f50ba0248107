"""Follows the pixel aspect and the colour tags of a stream whose sequence header changes, as in broadcast recordings.

FFmpeg's command line gives every frame the first pixel aspect, and keeps colour tags that the stream has stopped
giving. So the first keyframe after each new header is also given to a fresh decoder, which describes it rightly.
"""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video.command import Request, Seek
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.headers import Header, Headers
from gpuconv.sources.video.log import Described
from gpuconv.sources.video.mp4 import Movie
from gpuconv.sources.video.packets import Packet, UnreadBytes, coded_packets
from gpuconv.sources.video.pictures import UNTAGGED
from gpuconv.system.video_file import VideoFile

# These have no pixel aspect or colour of their own. They are never sought in.
_BARE = ("h264", "hevc", "mpegvideo", "m4v")
_BROADCAST = ("mpegts", "mpeg", "wtv")
_WITH_COLOUR = ("h264", "hevc", "mpeg2video")  # codecs whose header also has the colour tags
# The parser and the decoder may disagree on which frames are keyframes. So many neighbours are tried for equal times.
_NEIGHBOURS = 8


class Parameters:
    _count: int
    _current: Described | None

    def __init__(
        self, file: VideoFile, contents: ContainerInfo, request: Request, first: Described, position: int
    ) -> None:
        """The decoder has read the file up to `position`, and has described the `first` frame."""
        self._file, self._codec, self._request, self._first = file, contents.chosen.codec, request, first
        self._is_timed = contents.container not in _BARE
        self._follows_colour = contents.container in (*_BARE, *_BROADCAST) and self._codec in _WITH_COLOUR
        self._headers = Headers(contents)
        self._reader = file.open()
        media = Movie(self._reader, file.length).media if contents.container == "mov" else range(file.length)
        self._unread = UnreadBytes(self._reader, media)
        self._seen: dict[Header, None] = {}  # the different headers in the file's bytes, in order
        self._known: dict[Header, Described | None] = {}
        self._start_run(None)
        if self._headers.are_optional:
            self._search(position)
        # A stream whose first keyframe has no header relies on the container's, and is not searched any further.
        self.are_followed = bool(self._seen) or not self._headers.are_optional

    def corrected(self, frame: Described, seek: Seek | None, position: int) -> Described:
        """Return the frame as its own header describes it. Its run began at `seek`, and has read up to `position`."""
        if not self.are_followed:
            return frame
        if seek != self._seek:
            self._listing.close()
            self._start_run(seek)
        if not seek:  # after a seek, the search would have to read all that was skipped
            self._search(position)
        if (seek or len(self._seen) > 1) and frame.keyframes > self._count:
            self._count, self._current = frame.keyframes, self._at_keyframe(frame)
        if not self._follows_colour:
            return replace(frame, pixel_aspect=self._pixel_aspect(self._current))
        return self._with_aspect_and_colour(frame, self._current) if self._current else frame

    def close(self) -> None:
        self._listing.close()
        self._reader.close()

    def _start_run(self, seek: Seek | None) -> None:
        self._seek, self._listing = seek, self._describe_keyframes(seek)
        self._keyframes: list[tuple[int, Described | None]] = []  # the pts of each, and what its header says
        self._count, self._drift = 0, 0  # keyframes of the decoder so far; how many more the list has by then
        self._current = None

    def _search(self, position: int) -> None:
        for block in self._unread.up_to(position) if len(self._seen) < 2 else ():
            self._seen.update(dict.fromkeys(self._headers.in_file(block)))

    def _pixel_aspect(self, true: Described | None) -> Fraction:
        """A container overrules the stream, unless it only repeats the first header. It may round to whole pixels."""
        given = self._first.pixel_aspect
        if not (true and (opening := self._opening)) or abs(given - opening.pixel_aspect) * opening.size.width >= 1:
            return given
        aspect = true.pixel_aspect
        if self._request.deinterlace:  # which brings every frame to the first one's size
            aspect *= Fraction(true.size.width * opening.size.height, true.size.height * opening.size.width)
        return given if aspect == opening.pixel_aspect else aspect

    @cached_property
    def _opening(self) -> Described | None:
        """What the stream's first header says."""
        with closing(coded_packets(self._file, self._request, self._codec)) as packets:
            return next((self._describe(packet) for packet in packets), None)

    def _with_aspect_and_colour(self, frame: Described, true: Described) -> Described:
        # A filter may have brought the frame to the first one's size.
        stretch = Fraction(true.size.width * frame.size.height, true.size.height * frame.size.width)
        frame = replace(frame, pixel_aspect=true.pixel_aspect * stretch)
        if self._request.is_filtered and frame.format.replace("yuvj", "yuv") != true.format.replace("yuvj", "yuv"):
            return frame
        tags = {name: value for name, value in frame.tags.items() if true.tags.get(name) not in UNTAGGED}
        is_only_the_range = frame.format.replace("yuvj", "yuv") == true.format and not self._request.is_filtered
        return replace(frame, tags=tags, format=true.format if is_only_the_range else frame.format)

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

    def _describe_keyframes(self, seek: Seek | None) -> Generator[tuple[int, Described | None], None, None]:
        """Yield the pts of each and what its header says, or None if the first frame's description holds."""
        latest = None
        with closing(coded_packets(self._file, replace(self._request, seek=seek), self._codec)) as packets:
            for packet in packets:
                if not packet.is_key:
                    continue
                header = self._headers.last_in_packet(packet.data)
                if seek and header == next(iter(self._seen)):
                    latest = None
                elif header:
                    if header not in self._known:
                        self._known[header] = self._describe(packet)
                    latest = self._known[header] or latest
                yield packet.pts, latest

    def _describe(self, packet: Packet) -> Described | None:
        decoder = Decoder(Request(demuxer=self._headers.demuxer, threads=1, shows_all=True))
        with closing(decoder.process), closing(VideoFile.holding(packet.data)) as file:
            decoder.start(file)
            return decoder.first_frame()
