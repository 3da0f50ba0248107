"""Follows the changes of the sequence header in a piped video, as `video/sequence_headers.py` does in a file."""

from collections import deque
from collections.abc import Callable
from contextlib import closing

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.sources.video.command import DecodeRequest
from gpuconv.sources.video.decoder import Decoder
from gpuconv.sources.video.log.frames import LoggedFrame
from gpuconv.sources.video.packets import KEYFRAME, read_packets
from gpuconv.sources.video.sequence_headers import HeaderTracker
from gpuconv.system.spool import Spool
from gpuconv.system.video_file import VideoFile

# A part of one of these streams can be decoded without the stream's start.
SEARCHABLE_CONTAINERS = ("mpegts", "mpeg", "h264", "hevc", "mpegvideo")
_OVERLAP_BYTES = 1024  # so that no header is split between two searches


class PipedHeaderTracker(HeaderTracker):
    """At each keyframe, it searches the bytes that have arrived since the one before.

    If they hold a new header, their keyframes are described, and are recognised later by their timestamps.
    """

    def __init__(
        self, spool: Spool, info: ContainerInfo, request: DecodeRequest, first: LoggedFrame, warn: Callable[[str], None]
    ) -> None:
        super().__init__(spool.file, info, request, first, 0)
        self._spool, self._warn, self._container = spool, warn, info.container
        self._searched = 0
        self._header: object = None  # the latest header that has been described, or else the first of the stream
        self._coming: deque[tuple[int, LoggedFrame]] = deque()  # the PTS and the description of keyframes

    def corrected(self, frame: LoggedFrame, decoder: Decoder) -> LoggedFrame:
        if frame.keyframe_count > self._keyframe_count:
            self._keyframe_count = frame.keyframe_count
            self._search_new_bytes()
            self._advance_to(frame.keyframe_pts)
        return self._with_aspect_and_colour(frame, self._current) if self._current else frame

    def _search_new_bytes(self) -> None:
        start, data = self._spool.recent(self._searched - _OVERLAP_BYTES)
        self._searched, headers = start + len(data), list(self._finder.in_file(data))
        self._header = self._header or next(iter(headers), None)
        if all(header == self._header for header in headers):
            return
        request = DecodeRequest(demuxer=self._container, stream=self._request.stream)
        with closing(VideoFile.from_bytes(data)) as file, closing(read_packets(file, request, self._codec)) as packets:
            for packet in packets:
                header = self._finder.last_in_packet(packet.data) if packet.flags & KEYFRAME else None
                if header and (description := self._descriptions.get(header) or self._describe(packet)):
                    self._header, self._descriptions = header, {header: description}
                    self._coming.append((packet.pts, description))

    def _advance_to(self, pts: int | None) -> None:
        if not self._has_timestamps:
            if any(description.pixel_aspect != self._first.pixel_aspect for _, description in self._coming):
                self._warn(
                    f"{self._file.name} changes its pixel aspect ratio, so some frames are distorted. gpuconv can "
                    "follow that change in a file or in piped MPEG-TS, but not in a piped elementary stream."
                )
            self._coming.clear()
        # A keyframe that is not listed lies in bytes with no new header. These are either before or after the list.
        times = [time for time, _ in self._coming]
        passed = times.index(pts) + 1 if pts in times else len(times) if times and (pts or 0) > max(times) else 0
        for _ in range(passed):
            self._current = self._coming.popleft()[1]
