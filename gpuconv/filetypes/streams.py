"""Describes a container and its streams. `sources/video/log/streams.py` fills these in from FFmpeg's log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpuconv.options.table import Options
    from gpuconv.system.video_file import VideoFile


class Crop(NamedTuple):
    """The number of pixels that a container hides on each side of the frame."""

    left: int
    right: int
    top: int
    bottom: int


@dataclass
class StreamInfo:
    """One stream of a container, with FFmpeg's names for its properties."""

    kind: str = ""  # Examples are "video", "audio", "subtitle", "data" and "cover".
    codec: str = ""
    profile: str = ""
    has_alpha: bool = False  # True if alpha is stored beside the picture, where only the libvpx decoders read it.
    dolby_vision: int | None = None  # This is the Dolby Vision profile.
    index: int = 0
    id: int | None = None  # This is the container's own number: a PID in MPEG-TS, or a track ID in MP4.
    language: str | None = None
    dispositions: tuple[str, ...] = ()  # Examples are "default" and "forced".
    average_rate: float | None = None  # This is in frames per second. Not every container gives it.
    duration: float | None = None  # This is in seconds. Only a Matroska tag gives it.
    crop: Crop | None = None
    channel_layout: str = ""
    start: Fraction | None = None  # This is the start time in seconds, if it differs from that of the file.
    projections: tuple[str, ...] = ()  # The values are "Spherical Mapping" and "Stereo 3D".
    has_captions: bool = False  # True if any frame that has been decoded carries closed captions.
    is_late: bool = False  # True if the stream starts so far into the file that FFmpeg missed it when opening the file.


@dataclass
class ContainerInfo:
    """A file's container format, its streams, and its times in seconds."""

    container: str = ""  # This is the first name of FFmpeg's demuxer, such as "mov" for MP4.
    duration: float | None = None
    is_duration_estimated: bool = False  # True if FFmpeg estimated the duration from the bit rate.
    streams: dict[int, StreamInfo] = field(default_factory=dict)  # The key is the stream's index.
    chosen: StreamInfo = field(default_factory=StreamInfo)  # This is the video stream that is decoded.
    has_chapters: bool = False
    start: Fraction = Fraction(0)  # The earliest stream starts at this time on the file's clock.
    end: Fraction | None = None  # This is rounded to a hundredth of a second.

    def codecs(self, kind: str) -> list[str]:
        """Return the codec of each stream of this kind."""
        return [stream.codec for stream in self.streams.values() if stream.kind == kind]

    def wanted_streams(self, kind: str, options: "Options") -> list[StreamInfo]:
        """Return the streams of one kind, or none if the user has turned that kind off."""
        if {"audio": options.no_audio, "subtitle": options.no_subtitles}.get(kind):
            return []
        return [stream for _, stream in sorted(self.streams.items()) if stream.kind == kind]


@dataclass(frozen=True)
class OtherTracks:
    """The file that holds the audio, subtitles, chapters and tags that belong to a source's frames."""

    name: str  # Messages call the file by this name.
    file: "VideoFile"
    info: ContainerInfo
    origin: Fraction  # The source's first frame is shown at this time on the file's clock.
    joins: Sequence[Fraction]  # Each time that the file's clock starts again, these seconds are added to it.
    outlasts: bool = False  # True if the file may have more frames after the source's last frame.
    is_matched: bool = True  # False while it is not known which frames of the file the source's frames are.
