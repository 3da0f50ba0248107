"""What FFmpeg says of a file as it opens it. The file's own metadata is among that, so no frame is described by it."""

import re
from dataclasses import dataclass, field

_INPUT = re.compile(r"\[info\] Input #0, ([\w,]+), from ")
_DURATION = re.compile(r"\[info\] {3}Duration: (\d{1,9}):(\d\d):(\d\d\.\d{1,9}),")
_STREAM = re.compile(r"\[info\] {3,5}Stream #0:(\d{1,4})\b[^:]*: (Video|Audio|\w+): (\w+)(.*)")
_PROFILE = re.compile(r"(?: \(lib[\w-]+\))? \(([\w :.-]+)\)")  # it follows the codec's name, and any decoder's
_CHOSEN = re.compile(r"\[info\] {3}Stream #0:(\d{1,4}) -> #0:0 ")
_ALPHA = re.compile(r"\[info\] {7}alpha_mode *: 1$", re.IGNORECASE)
_DOLBY_VISION = re.compile(r"\[info\] {7}DOVI configuration record: version: [\d.]+, profile: (\d{1,3}),")


@dataclass
class Stream:
    kind: str = ""
    codec: str = ""
    profile: str = ""
    has_alpha: bool = False  # beside the picture, where only libvpx looks for it
    dolby_vision: int | None = None  # the profile


@dataclass
class Contents:
    container: str = ""  # the demuxer's first name
    duration: float | None = None
    streams: dict[int, Stream] = field(default_factory=dict)
    chosen: Stream = field(default_factory=Stream)
    _latest: Stream = field(default_factory=Stream)

    def codecs(self, kind: str) -> list[str]:
        return [stream.codec for stream in self.streams.values() if stream.kind == kind]

    def feed(self, line: str) -> None:
        if match := _INPUT.match(line):
            self.container = self.container or match[1].partition(",")[0]
        elif match := _DURATION.match(line):
            self.duration = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
        elif match := _STREAM.match(line):
            kind = "cover" if "(attached pic)" in match[4] else match[2].lower()
            profile = _PROFILE.match(match[4])
            self._latest = self.streams[int(match[1])] = Stream(kind, match[3], profile[1] if profile else "")
        elif match := _CHOSEN.match(line):
            self.chosen = self.streams.get(int(match[1]), self.chosen)
        elif _ALPHA.match(line):
            self._latest.has_alpha = True
        elif match := _DOLBY_VISION.match(line):
            self._latest.dolby_vision = int(match[1])
