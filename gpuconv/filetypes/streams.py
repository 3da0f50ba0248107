"""What FFmpeg says of a file as it opens it. The file's own metadata is among that, so no frame is described by it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpuconv.system.video_file import VideoFile

_INPUT = re.compile(r"\[info\] Input #0, ([\w,]+), from ")
_DURATION = re.compile(r"\[info\] {3}Duration: (\d{1,9}):(\d\d):(\d\d\.\d{1,9}),(?: start: (-?\d{1,12}\.\d{1,9}),)?")
_STREAM = re.compile(r"\[info\] {3,5}Stream #0:(\d{1,4})\b([^:]*): (\w+): (\w+)(.*)")
_ID = re.compile(r"\[0x([0-9a-f]{1,8})\]")
_LANGUAGE = re.compile(r"\(([A-Za-z]{2,3}(?:-[A-Za-z0-9]{1,8}){0,4})[,)]")
_AVERAGE_RATE = re.compile(r", (\d{1,9}(?:\.\d{1,9})?)(k?) fps\b")
_DISPOSITION = re.compile(
    r" \((default|dub|original|comment|lyrics|karaoke|forced|hearing impaired|visual impaired|clean effects|captions"
    r"|descriptions)\)"
)
_CHANNEL_LAYOUT = re.compile(r" Hz, ([^,]+)")
_START = re.compile(r", start (-?\d{1,12}\.\d{1,9})")
_TRACK_DURATION = re.compile(r"\[info\] {7}DURATION +: (\d{1,9}):(\d\d):(\d\d\.\d{1,9})$")
_CROP = re.compile(r"\[info\] {7,9}Frame [Cc]ropping: (\d{1,9})/(\d{1,9})/(\d{1,9})/(\d{1,9})$")
_CHAPTER = re.compile(r"\[info\] {5}Chapter #0:\d+: ")
_PROJECTION = re.compile(r"\[info\] {7,9}(Spherical Mapping|Stereo 3D): (?!2D|rectilinear)")
_LATE_STREAM = re.compile(r"\[warning\] New (audio|subtitle) stream (?:with index |0:)(\d{1,4}) at pos")
_PROFILE = re.compile(r"(?: \(lib[\w-]+\))? \(([\w :.-]+)\)")  # it follows the codec's name, and any decoder's
_CHOSEN = re.compile(r"\[info\] {3}Stream #0:(\d{1,4}) -> #0:0 ")
_ALPHA = re.compile(r"\[info\] {7,9}alpha_mode *: 1$", re.IGNORECASE)
_DOLBY_VISION = re.compile(r"\[info\] {7,9}DOVI configuration record: version: [\d.]+, profile: (\d{1,3}),")


class Crop(NamedTuple):
    """The pixels that a container hides on each side."""

    left: int
    right: int
    top: int
    bottom: int


@dataclass
class StreamInfo:
    kind: str = ""
    codec: str = ""
    profile: str = ""
    has_alpha: bool = False  # beside the picture, where only libvpx looks for it
    dolby_vision: int | None = None  # the profile
    index: int = 0
    id: int | None = None  # the container's own number for it: a PID in MPEG-TS, a track ID in MP4
    language: str | None = None
    dispositions: tuple[str, ...] = ()  # FFmpeg's names, such as "default" and "forced"
    average_rate: float | None = None  # frames a second, if the container tells
    duration: float | None = None  # seconds, if a Matroska tag tells
    crop: Crop | None = None
    channel_layout: str = ""
    start: Fraction | None = None  # if it is not the file's
    projections: tuple[str, ...] = ()  # "Spherical Mapping", "Stereo 3D"
    has_captions: bool = False  # closed captions, inside the frames that have been decoded
    is_late: bool = False  # whether it starts too far into the file for FFmpeg to see it on opening


@dataclass
class ContainerInfo:
    container: str = ""  # the demuxer's first name
    duration: float | None = None
    is_duration_estimated: bool = False
    streams: dict[int, StreamInfo] = field(default_factory=dict)
    chosen: StreamInfo = field(default_factory=StreamInfo)
    has_chapters: bool = False
    start: Fraction = Fraction(0)  # of its earliest stream, on the file's clock
    end: Fraction | None = None  # to a hundredth of a second
    _latest: StreamInfo = field(default_factory=StreamInfo)

    def codecs(self, kind: str) -> list[str]:
        return [stream.codec for stream in self.streams.values() if stream.kind == kind]

    def feed(self, line: str) -> None:
        if match := _INPUT.match(line):
            self.container = self.container or match[1].partition(",")[0]
        elif match := _DURATION.match(line):
            self.duration = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
            self.start = Fraction(match[4] or 0)
            self.end = self.start + Fraction(f"{self.duration:.2f}")
        elif match := _STREAM.match(line):
            self._latest = self.streams[int(match[1])] = _stream(*match.groups())
        elif match := _TRACK_DURATION.match(line):
            self._latest.duration = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
        elif "Estimating duration from bitrate" in line:
            self.is_duration_estimated = True
        elif match := _CROP.match(line):
            self._latest.crop = Crop(*map(int, match.groups()))
        elif match := _CHOSEN.match(line):
            self.chosen = self.streams.get(int(match[1]), self.chosen)
        elif _ALPHA.match(line):
            self._latest.has_alpha = True
        elif match := _DOLBY_VISION.match(line):
            self._latest.dolby_vision = int(match[1])
        elif match := _PROJECTION.match(line):
            self._latest.projections += (match[1],)
        elif _CHAPTER.match(line):
            self.has_chapters = True
        else:
            self.feed_while_decoding(line)

    def feed_while_decoding(self, line: str) -> None:
        if "A53 Part 4 Closed Captions" in line:
            self.chosen.has_captions = True
        elif " stream " in line and (match := _LATE_STREAM.search(line)):
            self.streams.setdefault(int(match[2]), StreamInfo(match[1], "unknown", index=int(match[2]), is_late=True))


def _stream(index: str, label: str, kind: str, codec: str, details: str) -> StreamInfo:
    profile, language, rate = _PROFILE.match(details), _LANGUAGE.search(label), _AVERAGE_RATE.search(details)
    layout, start = _CHANNEL_LAYOUT.search(details), _START.search(details)
    return StreamInfo(
        "cover" if "(attached pic)" in details else kind.lower(),
        "tmcd" if "(tmcd / " in details else codec,  # a timecode, for which FFmpeg has no codec
        profile[1] if profile else "",
        index=int(index),
        id=int(number[1], 16) if (number := _ID.match(label)) else None,
        language=language[1] if language and language[1] != "und" else None,
        dispositions=tuple(name.replace(" ", "_") for name in _DISPOSITION.findall(details)),
        average_rate=float(rate[1]) * (1000 if rate[2] else 1) if rate else None,
        channel_layout=layout[1] if layout else "",
        start=Fraction(start[1]) if start else None,
    )


@dataclass(frozen=True)
class OtherTracks:
    """The file that has the audio, subtitles, chapters and tags for a source's frames."""

    name: str  # for messages
    file: "VideoFile"
    contents: ContainerInfo
    origin: Fraction  # when the source's first frame is shown, on this file's clock
    joins: Sequence[Fraction]  # each time that the clock starts again, the seconds that are then added to it
    outlasts: bool = False  # whether the file may have frames after the source's last
    is_matched: bool = True  # False while it is not known which of the file's frames the source's are
