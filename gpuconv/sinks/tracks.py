"""What the code for audio, subtitles and chapters shares: the part of the source that is kept, and a track's coding."""

from fractions import Fraction
from typing import NamedTuple

from gpuconv.filetypes.streams import ContainerInfo, StreamInfo


class Span(NamedTuple):
    """When the output's frames are shown, in seconds on the source file's clock."""

    start: Fraction
    length: Fraction
    is_cut: bool  # whether the source has frames after these; if not, a track may go on after the picture ends
    source_end: Fraction | None  # when the source file stops playing, if it says so

    @property
    def end(self) -> Fraction:
        return self.start + self.length

    @property
    def limit(self) -> Fraction | None:
        """The time at which cues and chapters are cut off, if any."""
        return self.end if self.is_cut else self.source_end and max(self.end, self.source_end)


class TrackEncoding(NamedTuple):
    """One way to write one track to a file of its own."""

    muxer: str
    arguments: list[str]  # FFmpeg's, for that output
    loss: str | None = None  # the end of a warning that starts with the track's name


def track_name(stream: StreamInfo, contents: ContainerInfo) -> str:
    """Such as "audio track 2 (aac, eng)". Tracks are counted from 1 within their kind, as in a player's menu."""
    number = sum(other.kind == stream.kind and other.index <= stream.index for other in contents.streams.values())
    details = ", ".join(detail for detail in (stream.codec, stream.language) if detail not in (None, "none", "unknown"))
    return f"{stream.kind} track {number}" + (f" ({details})" if details else "")
