"""Reads FFmpeg's log, the only place that gives each frame's time, format and colour tags.

The same log echoes the file's own metadata, so the first frame's lines count only under a name that the
file cannot know. After them no metadata is echoed, and FFmpeg's threads may splice their lines into one
another's; from there on a description is recognised anywhere in a line.
"""

import re
import secrets
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction

from gpuconv.planning.geometry import Size
from gpuconv.planning.selection import Selection
from gpuconv.sources.base import DEFAULT_FPS

_CONFIG = re.compile(r"config in time_base: (\d{1,10})/(\d{1,10}), frame_rate: (\d{1,10})/(\d{1,10})")
_FRAME = re.compile(
    r"n: *(?P<index>\d{1,18}) pts: *(?P<pts>-?\d{1,19}|NOPTS) pts_time:.*? fmt:(?P<format>\w+) cl:(?P<siting>\w+) "
    r"sar:(?P<across>\d{1,10})/(?P<down>\d{1,10}) s:(?P<width>\d{1,10})x(?P<height>\d{1,10}) i:(?P<scan>\w) "
)
# Known values come first, since another thread's message may follow one with no space between.
_TAG = re.compile(
    r"color_(range|space|primaries|trc):(unknown|reserved|tv|pc|bt709|bt470bg|bt2020nc|smpte170m|smpte2084|[\w-]+)"
)
_LEVELLED = re.compile(r"((?:\[[^\]]* @ 0x[0-9a-f]+\] )*)\[(warning|error|fatal|panic)\] *(.*)")
_INPUT = re.compile(r"\[info\] Input #0, ([\w,]+), from ")
_DURATION = re.compile(r"\[info\]   Duration: (\d{1,9}):(\d\d):(\d\d\.\d+),")
_ALPHA = re.compile(r"\[info\] {7}alpha_mode *: 1$", re.IGNORECASE)

_CUT = re.compile("File ended prematurely|partial file")
_CORRUPT = re.compile("corrupt decoded frame|Error submitting packet to decoder|Decoding error")
# Said of healthy files, such as those with an open first GOP or a maker's own SEI.
_HARMLESS = re.compile("mmco: unref short failure|co located POCs unavailable|SEI|number of reference frames")
# A capture in these may begin between keyframes, and its first packets then fail to decode.
_JOINED_ANYWHERE = ("mpegts", "mpeg", "mpegvideo", "h264", "hevc")


@dataclass
class Described:
    """One frame, in FFmpeg's words."""

    index: int
    time: float | None
    format: str
    siting: str
    pixel_aspect: Fraction
    size: Size
    interlaced: bool
    tags: dict[str, str] = field(default_factory=dict)
    turned: bool = False  # or mirrored: the log does not tell them apart


class Log:
    def __init__(self, selection: Selection) -> None:
        self.name = secrets.token_hex(8)
        self.waiting: deque[Described] = deque()  # selected frames that are not yet delivered
        self.decoded = 0
        self.duration: float | None = None
        self.frame_rate: Fraction | None = None
        self.has_alpha = False
        self.errors: list[str] = []  # the first few
        # The demuxer reads far ahead, so what it says of the container tells nothing of the frame at hand.
        self.bad_container: str | None = None
        self.discontinuous = False
        self.corruption: tuple[int, str] | None = None  # how many frames came before it, and the complaint
        self._selection = selection
        self._prefix = f"[showinfo@{self.name} @ "
        self._container = ""
        self._decoding = False
        self._time_base = Fraction(0)
        self._origin: Fraction | None = None  # the clock's reading at time 0
        self._latest = Fraction(0)
        self._open: Described | None = None

    def feed(self, line: str) -> None:
        if self.decoded or line.startswith(self._prefix):
            self._describe(line)
        elif match := _INPUT.match(line):
            self._container = self._container or match[1]
        elif match := _DURATION.match(line):
            self.duration = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
        elif _ALPHA.match(line):
            self.has_alpha = True
        elif line == "[info] Stream mapping:":
            self._decoding = True
        if match := _LEVELLED.match(line):
            self._complain(match[1], match[2], "".join(filter(str.isprintable, match[3][:200])).strip(" ."))

    def _describe(self, line: str) -> None:
        if not self.decoded and (match := _CONFIG.search(line)):
            self._time_base = _ratio(match[1], match[2]) or Fraction(0)
            self.frame_rate = _ratio(match[3], match[4])
        elif (match := _FRAME.search(line)) and int(match["index"]) == self.decoded:
            self._open = Described(
                self.decoded,
                self._time(match["pts"]),
                match["format"],
                match["siting"],
                _ratio(match["across"], match["down"]) or Fraction(1),
                Size(int(match["width"]), int(match["height"])),
                match["scan"] != "P",
            )
            if self.decoded in self._selection:
                self.waiting.append(self._open)
            self.decoded += 1
        elif self._open:
            self._open.turned |= "displaymatrix" in line
            for name, value in _TAG.findall(line):
                self._open.tags.setdefault(name, value)

    def _time(self, pts: str) -> float | None:
        if pts == "NOPTS":
            return None
        clock = int(pts) * self._time_base
        if self._origin is None:
            self._origin = clock
        elif clock - self._origin < self._latest:  # a joined stream's clock has started again
            self._origin = clock - self._latest - 1 / (self.frame_rate or Fraction(DEFAULT_FPS))
        self._latest = clock - self._origin
        return float(self._latest)

    def _complain(self, speaker: str, level: str, message: str) -> None:
        is_error = level != "warning"
        if is_error and len(self.errors) < 20:
            self.errors.append(message)
        in_earnest = self.decoded or (self._decoding and self._container not in _JOINED_ANYWHERE)
        if speaker.startswith("[in#0"):
            if self._container == "mpegts" and "corrupt" in message:
                self.discontinuous = True  # whether a picture suffered is for the decoder to say
            elif _CUT.search(message) or (in_earnest and (is_error or "corrupt" in message)):
                self.bad_container = self.bad_container or message
        elif in_earnest and self.corruption is None:
            # After the demuxer has complained, so does its parser, under the codec's name and just as far ahead.
            codec_error = is_error and not self.bad_container and not _HARMLESS.search(message)
            if codec_error or _CORRUPT.search(message):
                self.corruption = self.decoded, message


def _ratio(numerator: str, denominator: str) -> Fraction | None:
    return Fraction(int(numerator), int(denominator)) if int(numerator) and int(denominator) else None
