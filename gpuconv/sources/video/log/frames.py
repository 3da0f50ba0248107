"""Reads the frame descriptions in FFmpeg's log, which is the only source of each frame's time, format and colour tags.

FFmpeg also prints the file's own metadata to the log, so a file could forge a description. The lines of the first
frame are therefore accepted only under a random filter name, which the file cannot know. No metadata is printed after
them, but FFmpeg's threads may write into the middle of each other's lines. So from the first frame on, a description
is recognised anywhere in a line.
"""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HdrMetadata, is_plausible_peak
from gpuconv.model.selection import FrameSelector
from gpuconv.sources.video.command import JOIN_MARK, DecodeRequest
from gpuconv.sources.video.log.errors import LogErrors
from gpuconv.sources.video.log.streams import StreamInfoParser
from gpuconv.system.ffmpeg import output_of

_NUMBER = r"(\d{1,9}\.\d{1,9})"
_CONFIG = re.compile(r"config in time_base: (\d{1,10})/(\d{1,10}), frame_rate: (\d{1,10})/(\d{1,10})")
_FRAME = re.compile(
    r"n: *(?P<number>\d{1,18}) pts: *(?P<pts>-?\d{1,19}) pts_time:\S+ +duration: *(?P<duration>-?\d{1,19}) .*?"
    r"fmt:(?P<format>\w+) cl:(?P<siting>\w+) sar:(?P<sar_x>\d{1,10})/(?P<sar_y>\d{1,10}) "
    r"s:(?P<width>\d{1,10})x(?P<height>\d{1,10}) i:(?P<scan>\w) (?P<key>iskey:1)?"
)
# The known values are tried first, because another thread's message may follow a value with no space between them.
_TAG = re.compile(
    r"color_(range|space|primaries|trc):(unknown|reserved|tv|pc|bt709|bt470bg|bt2020nc|bt2020c|bt2020-1[02]|bt2020"
    r"|smpte170m|smpte2084|arib-std-b67|smpte428|smpte43[12]|linear|log100|log316|iec61966-2-[14]|gbr|[\w-]+)"
)
_CONTENT_LIGHT = re.compile(r"MaxCLL=(\d{1,5}), MaxFALL=(\d{1,5})")
_MASTERING = re.compile(
    " ".join(rf"{name}\({_NUMBER},? ?{_NUMBER}\)" for name in ("r", "g", "b", "wp"))
    + rf" min_luminance={_NUMBER}, max_luminance={_NUMBER}"
)
# After the pixel format changes, the descriptions still name the first format. Only this message gives the new format,
# and it gives it as a number.
_CHANGE = re.compile(r"filter context - w: \d+ h: \d+ fmt: (\d{1,4}) .*incoming frame - w: \d+ h: \d+ fmt: (\d{1,4}) ")
_CHANGE_BACK = "frame properties congruent with link"
# The filter that drops packets logs this for every packet, often right after a word of a frame's description.
_DROPPING = re.compile(r"(?:\[noise @ \w+\] \[verbose\] )?Stream #\d+ packet \d+ pts -?\d+ - amount 0 drop \d$")
_JOIN = re.compile(rf"(\d{{1,18}}){re.escape(JOIN_MARK)}$")


@dataclass
class LoggedFrame:
    """One frame as the log describes it. The pixel format, the siting and the tags have FFmpeg's names."""

    index: int
    pts: int
    time: Fraction  # This is in seconds from frame 0.
    duration: Fraction
    format: str
    siting: str
    pixel_aspect: Fraction
    size: Size
    scan: str  # "P" is progressive, "T" is top field first, and "B" is bottom field first.
    hdr: HdrMetadata  # This is the latest metadata, because some codecs send it only with keyframes.
    tags: dict[str, str] = field(default_factory=dict)  # The keys are "range", "space", "primaries" and "trc".
    has_display_matrix: bool = False  # The log does not tell a rotation from a mirroring.
    has_profile: bool = False  # The log gives only the length of an ICC profile.
    is_premultiplied: bool = False  # FFmpeg logs this from version 8 on.
    repeats: int = 0  # This is how many times the frame is selected.
    pts_shift: int = 0  # This part of `pts` was added at joins, where the stream's clock started again.
    is_keyframe: bool = False
    keyframe_count: int = 0  # The run has decoded this many keyframes, including this frame.
    keyframe_pts: int | None = None  # This is the time of the latest keyframe, on the stream's own clock.
    byte_count: int = field(default=0, compare=False)  # The log lacks this. `Decoder.next_frame` fills it in.


class DecoderLog:
    """Everything that the log of one decoding run has said so far."""

    def __init__(self, request: DecodeRequest, *, keep_times: bool = False) -> None:
        self.filter_name = os.urandom(8).hex()
        self.container_info = ContainerInfo()
        self.errors = LogErrors(self.container_info, after_seek=bool(request.seek))
        self.pending: deque[LoggedFrame] = deque()  # These frames are selected, and are not yet delivered.
        self.first: LoggedFrame | None = None
        self.latest: LoggedFrame | None = None
        self.times: list[int] = []  # With `keep_times`, this holds the PTS of every frame.
        self.keyframes: list[int] = []  # With `keep_times`, this holds the index of every keyframe.
        self.decoded = request.start  # This counts the frames so far, including those that were skipped.
        self.has_left_route = False  # True once a frame is not the one that the request's route lists.
        self.joins: list[Fraction] = []  # For each join, this holds the seconds that are added to the clock after it.
        self.pts_gaps: tuple[int, int] | None = None  # These are the least and the greatest PTS gap between frames.
        self.has_changed_format = False  # True once the size or the pixel format has changed.
        self.frame_rate: Fraction | None = None
        self.time_base = Fraction(1)
        self._request, self._keep_times = request, keep_times
        self._stream_parser = StreamInfoParser(self.container_info)
        self._prefix = f"[showinfo@{self.filter_name} @ "
        self._origin = request.seek.origin if request.seek else None
        self._selector = FrameSelector(request.selection, self.time_base)
        self._new_format: str | None = None  # This is the pixel format while it differs from the first frame's.
        self._has_time_base = False
        self._described = 0  # This counts the frames that this run has decoded.

    @property
    def finished(self) -> bool:
        """Whether every selected frame has been delivered, or the run has gone wrong."""
        return (self._selector.finished and not self.pending) or self.has_left_route

    @property
    def has_first_frame(self) -> bool:
        """Whether the description of the first frame is complete. The transfer characteristics are its last part."""
        return bool(self.first and "trc" in self.first.tags)

    @property
    def is_understood(self) -> bool:
        """Whether the log has given the container, the stream, the time base and the whole first frame."""
        info = self.container_info
        return bool(info.container and info.chosen.codec and self._has_time_base and self.has_first_frame)

    @property
    def stream_tags(self) -> dict[str, str]:
        """The colour tags that FFmpeg lists for the stream. They are the container's, if it has any."""
        return self._stream_parser.tags.get(self.container_info.chosen.index, {})

    def feed(self, line: str) -> None:
        """Read the next line of the log."""
        if self._request.route and " - amount 0 drop " in line and not (line := _DROPPING.sub("", line)):
            return
        if self.first or line.startswith(self._prefix):
            self._parse_description(line)
            self._stream_parser.feed_while_decoding(line)
        else:
            self._stream_parser.feed(line)
        self.errors.feed(line, self.decoded, bool(self.first))

    def _parse_description(self, line: str) -> None:
        """Read a line that starts a new frame, or that adds a detail to the latest frame."""
        frame = self.latest
        if not frame and (match := _CONFIG.search(line)):
            self.time_base, self.frame_rate = _ratio(match[1], match[2]) or self.time_base, _ratio(match[3], match[4])
            self._selector, self._has_time_base = FrameSelector(self._request.selection, self.time_base), True
        elif (match := _FRAME.search(line)) and int(match["number"]) == self._described:
            self._add_frame(match)
        elif not frame:
            return
        elif line.endswith(JOIN_MARK) and (match := _JOIN.search(line)):
            self.joins.append(int(match[1]) * self.time_base)
        elif "color_" in line:
            for name, value in _TAG.findall(line):
                frame.tags.setdefault(name, value)
        elif "displaymatrix" in line:
            frame.has_display_matrix = True
        elif "ICC profile" in line:
            frame.has_profile = True
        elif "alpha_mode:premultiplied" in line:
            frame.is_premultiplied = True
        elif match := _CONTENT_LIGHT.search(line):
            frame.hdr = frame.hdr._replace(max_cll=int(match[1]), max_fall=int(match[2]))
        elif match := _MASTERING.search(line):
            *chromaticities, min_luminance, max_luminance = map(float, match.groups())
            if is_plausible_peak(max_luminance):
                frame.hdr = frame.hdr._replace(mastering=(*chromaticities, max_luminance, min_luminance))
        if _CHANGE_BACK in line:
            self._new_format = None
        elif frame and (match := _CHANGE.search(line)):
            self.has_changed_format = True
            keeps_pixel_format = match[1] == match[2] or self._request.converts_format
            self._new_format = None if keeps_pixel_format else _pixel_format_name(int(match[2]))

    def _add_frame(self, match: re.Match[str]) -> None:
        pts, previous = int(match["pts"]), self.latest
        self._origin = pts if self._origin is None else self._origin
        if (route := self._request.route) and self._described < len(route.frames):
            listed = route.frames[self._described]
            self.decoded = listed.frame_index
            self.has_left_route |= (pts, bool(match["key"])) != (listed.pts, listed.is_keyframe)
        frame = LoggedFrame(
            self.decoded,
            pts,
            (pts - self._origin) * self.time_base,
            max(0, int(match["duration"])) * self.time_base,
            self._new_format or match["format"],
            match["siting"],
            _ratio(match["sar_x"], match["sar_y"]) or Fraction(1),
            Size(int(match["width"]), int(match["height"])),
            match["scan"],
            previous.hdr if previous else HdrMetadata(),
            is_keyframe=bool(match["key"]),
            pts_shift=round(self.joins[-1] / self.time_base) if self.joins else 0,
        )
        if previous:
            frame.keyframe_count, frame.keyframe_pts = previous.keyframe_count, previous.keyframe_pts
            gap = pts - previous.pts
            self.pts_gaps = (min(self.pts_gaps[0], gap), max(self.pts_gaps[1], gap)) if self.pts_gaps else (gap, gap)
        if match["key"]:
            frame.keyframe_count, frame.keyframe_pts = frame.keyframe_count + 1, pts - frame.pts_shift
        self.first, self.latest = self.first or frame, frame
        self.decoded, self._described = self.decoded + 1, self._described + 1
        if self._keep_times:
            self.times.append(pts)
            self.keyframes += [frame.index] if frame.is_keyframe else []
        if not self._selector.finished:
            frame.repeats = self._selector.take(frame.index, frame.time, frame.is_keyframe)
        if frame.repeats or self._described <= self._request.leading_frames:
            self.pending.append(frame)


def _ratio(numerator: str, denominator: str) -> Fraction | None:
    """Return the ratio, or None if either part is 0, which is how FFmpeg writes an unknown value."""
    return Fraction(int(numerator), int(denominator)) if int(numerator) and int(denominator) else None


@cache
def _pixel_format_name(number: int) -> str:
    """Ask FFmpeg for the name, because the numbers differ between its versions. It lists the formats by number."""
    names = re.findall(rb"^\S{5} (\w+) +\d", b"".join(output_of(["-pix_fmts"])), re.MULTILINE)
    return str(names[number].decode()) if number < len(names) else "unknown"
