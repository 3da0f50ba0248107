"""Reads FFmpeg's log, the only place that gives each frame's time, format and colour tags.

The same log echoes the file's own metadata, so the first frame's lines count only under a name that the
file cannot know. After them no metadata is echoed, and FFmpeg's threads may splice their lines into one
another's; from there on a description is recognised anywhere in a line.
"""

import re
import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

from gpuconv.filetypes.streams import ContainerInfo
from gpuconv.model.geometry import Size
from gpuconv.model.hdr import HdrMetadata, is_plausible_peak
from gpuconv.model.selection import FrameSelector
from gpuconv.sources.video.command import JOIN_MARK, Request
from gpuconv.sources.video.complaints import Complaints

_NUMBER = r"(\d{1,9}\.\d{1,9})"
_CONFIG = re.compile(r"config in time_base: (\d{1,10})/(\d{1,10}), frame_rate: (\d{1,10})/(\d{1,10})")
_FRAME = re.compile(
    r"n: *(?P<number>\d{1,18}) pts: *(?P<pts>-?\d{1,19}) pts_time:\S+ +duration: *(?P<duration>-?\d{1,19}) .*?"
    r"fmt:(?P<format>\w+) cl:(?P<siting>\w+) sar:(?P<across>\d{1,10})/(?P<down>\d{1,10}) "
    r"s:(?P<width>\d{1,10})x(?P<height>\d{1,10}) i:(?P<scan>\w) (?P<key>iskey:1)?"
)
# Known values come first, since another thread's message may follow one with no space between.
_TAG = re.compile(
    r"color_(range|space|primaries|trc):(unknown|reserved|tv|pc|bt709|bt470bg|bt2020nc|bt2020c|bt2020-1[02]|bt2020"
    r"|smpte170m|smpte2084|arib-std-b67|[\w-]+)"
)
_CONTENT_LIGHT = re.compile(r"MaxCLL=(\d{1,5}), MaxFALL=(\d{1,5})")
_MASTERING = re.compile(
    " ".join(rf"{name}\({_NUMBER},? ?{_NUMBER}\)" for name in ("r", "g", "b", "wp"))
    + rf" min_luminance={_NUMBER}, max_luminance={_NUMBER}"
)
# After a change of pixel format, descriptions still name the first one. Only this message has the new one's number.
_CHANGE = re.compile(r"filter context - w: \d+ h: \d+ fmt: (\d{1,4}) .*incoming frame - w: \d+ h: \d+ fmt: (\d{1,4}) ")
_JOIN = re.compile(rf"(\d{{1,18}}){re.escape(JOIN_MARK)}$")
_RETURN = "frame properties congruent with link"


@dataclass
class Described:
    """One frame, in FFmpeg's words."""

    index: int
    pts: int
    time: Fraction
    duration: Fraction
    format: str
    siting: str
    pixel_aspect: Fraction
    size: Size
    scan: str  # P for progressive, or the first field: T or B
    hdr: HdrMetadata  # the latest, since some codecs give it with keyframes only
    tags: dict[str, str] = field(default_factory=dict)
    turned: bool = False  # or mirrored: the log does not tell them apart
    repeats: int = 0
    shift: int = 0  # how much of `pts` was added at joins
    keyframes: int = 0  # how many the run has decoded, up to and with this frame
    keyframe_pts: int | None = None  # of the latest of them, on the stream's own clock


class Log:
    def __init__(self, request: Request, format_name: Callable[[int], str], *, keep_times: bool = False) -> None:
        self.name = secrets.token_hex(8)
        self.contents, self.complaints = ContainerInfo(), Complaints()
        self.waiting: deque[Described] = deque()  # selected frames that are not yet delivered
        self.first: Described | None = None
        self.latest: Described | None = None
        self.times: list[int] = []  # the pts of every frame, with `keep_times`
        self.decoded = request.start
        self.joins: list[Fraction] = []  # the seconds that are added to the clock after each
        self.steps: tuple[int, int] | None = None  # the fewest and the most ticks from one frame to the next
        self.changed = False  # whether the size or the pixel format has
        self.frame_rate: Fraction | None = None
        self.time_base = Fraction(1)
        self._request, self._format_name, self._keep_times = request, format_name, keep_times
        self._prefix = f"[showinfo@{self.name} @ "
        self._skipped = self.decoded
        self._origin = request.seek.origin if request.seek else None
        self._selector = FrameSelector(request.selection, self.time_base)
        self._format: str | None = None
        self._has_time_base = False

    @property
    def finished(self) -> bool:
        """Whether every selected frame has been taken."""
        return self._selector.finished and not self.waiting

    @property
    def is_understood(self) -> bool:
        """Whether it has told of the container, the stream, the time base and all of the first frame."""
        opened = self.contents.container and self.contents.chosen.codec and self._has_time_base
        return bool(opened and self.first and "trc" in self.first.tags)

    def feed(self, line: str) -> None:
        if self.first or line.startswith(self._prefix):
            self._describe(line)
            self.contents.feed_while_decoding(line)
        else:
            self.contents.feed(line)
        self.complaints.feed(line, self.contents, self.decoded, bool(self.first))

    def _describe(self, line: str) -> None:
        frame = self.latest
        if not frame and (match := _CONFIG.search(line)):
            self.time_base, self.frame_rate = _ratio(match[1], match[2]) or self.time_base, _ratio(match[3], match[4])
            self._selector, self._has_time_base = FrameSelector(self._request.selection, self.time_base), True
        elif (match := _FRAME.search(line)) and int(match["number"]) == self.decoded - self._skipped:
            self._add(match)
        elif not frame:
            return
        elif line.endswith(JOIN_MARK) and (match := _JOIN.search(line)):
            self.joins.append(int(match[1]) * self.time_base)
        elif "color_" in line:
            for name, value in _TAG.findall(line):
                frame.tags.setdefault(name, value)
        elif "displaymatrix" in line:
            frame.turned = True
        elif match := _CONTENT_LIGHT.search(line):
            frame.hdr = frame.hdr._replace(max_cll=int(match[1]), max_fall=int(match[2]))
        elif match := _MASTERING.search(line):
            *colours, least, greatest = map(float, match.groups())
            if is_plausible_peak(greatest):
                frame.hdr = frame.hdr._replace(mastering=(*colours, greatest, least))
        if _RETURN in line:
            self._format = None
        elif frame and (match := _CHANGE.search(line)):
            self.changed = True
            same = match[1] == match[2] or self._request.is_filtered
            self._format = None if same else self._format_name(int(match[2]))

    def _add(self, match: re.Match[str]) -> None:
        pts = int(match["pts"])
        self._origin = pts if self._origin is None else self._origin
        frame = Described(
            self.decoded,
            pts,
            (pts - self._origin) * self.time_base,
            max(0, int(match["duration"])) * self.time_base,
            self._format or match["format"],
            match["siting"],
            _ratio(match["across"], match["down"]) or Fraction(1),
            Size(int(match["width"]), int(match["height"])),
            match["scan"],
            self.latest.hdr if self.latest else HdrMetadata(),
            shift=round(self.joins[-1] / self.time_base) if self.joins else 0,
        )
        frame.keyframes = (self.latest.keyframes if self.latest else 0) + bool(match["key"])
        frame.keyframe_pts = pts - frame.shift if match["key"] else self.latest.keyframe_pts if self.latest else None
        if self.latest:
            step = pts - self.latest.pts
            self.steps = (min(self.steps[0], step), max(self.steps[1], step)) if self.steps else (step, step)
        self.first, self.latest = self.first or frame, frame
        self.decoded += 1
        if self._keep_times:
            self.times.append(pts)
        if not self._selector.finished:
            frame.repeats = self._selector.take(frame.index, frame.time)
        if frame.repeats or frame.index - self._skipped < self._request.leading:
            self.waiting.append(frame)


def _ratio(numerator: str, denominator: str) -> Fraction | None:
    return Fraction(int(numerator), int(denominator)) if int(numerator) and int(denominator) else None
