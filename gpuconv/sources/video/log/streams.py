"""Reads the stream info that FFmpeg logs when it opens a file.

FFmpeg prints the file's own metadata among these lines, so a file could forge them. They never describe a frame.
"""

import re
from fractions import Fraction
from itertools import cycle

from gpuconv.filetypes.streams import ContainerInfo, Crop, StreamInfo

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
# The profile follows the name of the codec, and the name of the decoder if FFmpeg gives one.
_PROFILE = re.compile(r"(?: \(lib[\w-]+\))? \(([\w :.-]+)\)")
_RANGE = re.compile(r"[( ](tv|pc)[,)]")
# These are the matrix, the primaries and the transfer characteristics. If all have the same name, it is given once.
_COLOUR = re.compile(r"[( ]([\w-]+/[\w-]+/[\w-]+|bt709|bt470bg|smpte170m|smpte240m)[,)]")
_CHOSEN = re.compile(r"\[info\] {3}Stream #0:(\d{1,4}) -> #0:0 ")
_ALPHA = re.compile(r"\[info\] {7,9}alpha_mode *: 1$", re.IGNORECASE)
_DOLBY_VISION = re.compile(r"\[info\] {7,9}DOVI configuration record: version: [\d.]+, profile: (\d{1,3}),")


class StreamInfoParser:
    """Fills a `ContainerInfo` from the lines of the log."""

    def __init__(self, info: ContainerInfo) -> None:
        self._info = info
        self.tags: dict[int, dict[str, str]] = {}  # For each stream, these are like the tags of a `LoggedFrame`.
        self._stream = StreamInfo()  # Indented lines belong to the stream that was listed last.

    def feed(self, line: str) -> None:
        """Read a line that was logged before the first frame."""
        info, stream = self._info, self._stream
        if match := _INPUT.match(line):
            info.container = info.container or match[1].partition(",")[0]
        elif match := _DURATION.match(line):
            info.duration = _seconds(match)
            info.start = Fraction(match[4] or 0)
            info.end = info.start + Fraction(f"{info.duration:.2f}")
        elif match := _STREAM.match(line):
            self._stream = info.streams[int(match[1])] = _parse_stream(*match.groups())
            self.tags.setdefault(int(match[1]), _parse_colour(match[5]))
        elif match := _TRACK_DURATION.match(line):
            stream.duration = _seconds(match)
        elif "Estimating duration from bitrate" in line:
            info.is_duration_estimated = True
        elif match := _CROP.match(line):
            stream.crop = Crop(*map(int, match.groups()))
        elif match := _CHOSEN.match(line):
            info.chosen = info.streams.get(int(match[1]), info.chosen)
        elif _ALPHA.match(line):
            stream.has_alpha = True
        elif match := _DOLBY_VISION.match(line):
            stream.dolby_vision = int(match[1])
        elif match := _PROJECTION.match(line):
            stream.projections += (match[1],)
        elif _CHAPTER.match(line):
            info.has_chapters = True
        else:
            self.feed_while_decoding(line)

    def feed_while_decoding(self, line: str) -> None:
        """Look for closed captions and late streams, which FFmpeg may discover at any point of the file."""
        if "A53 Part 4 Closed Captions" in line:
            self._info.chosen.has_captions = True
        elif " stream " in line and (match := _LATE_STREAM.search(line)):
            index = int(match[2])
            self._info.streams.setdefault(index, StreamInfo(match[1], "unknown", index=index, is_late=True))


def _seconds(match: re.Match[str]) -> float:
    """Convert a match whose first three groups are hours, minutes and seconds."""
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])


def _parse_colour(details: str) -> dict[str, str]:
    """Parse the tags in a part such as `yuv420p(pc, bt709/smpte432/smpte2084, progressive)`."""
    tags = {"range": match[1]} if (match := _RANGE.search(details)) else {}
    if match := _COLOUR.search(details):
        tags.update(zip(("space", "primaries", "trc"), cycle(match[1].split("/"))))
    return tags


def _parse_stream(index: str, label: str, kind: str, codec: str, details: str) -> StreamInfo:
    """Parse the parts of a line such as `Stream #0:0[0x1](eng): Video: hevc (Main 10), yuv420p10le`."""
    profile, language, rate = _PROFILE.match(details), _LANGUAGE.search(label), _AVERAGE_RATE.search(details)
    layout, start = _CHANNEL_LAYOUT.search(details), _START.search(details)
    return StreamInfo(
        "cover" if "(attached pic)" in details else kind.lower(),
        "tmcd" if "(tmcd / " in details else codec,  # FFmpeg has no codec name for a timecode track.
        profile[1] if profile else "",
        index=int(index),
        id=int(number[1], 16) if (number := _ID.match(label)) else None,
        language=language[1] if language and language[1] != "und" else None,
        dispositions=tuple(name.replace(" ", "_") for name in _DISPOSITION.findall(details)),
        average_rate=float(rate[1]) * (1000 if rate[2] else 1) if rate else None,
        channel_layout=layout[1] if layout else "",
        start=Fraction(start[1]) if start else None,
    )
