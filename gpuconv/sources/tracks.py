"""What a video file holds beside its frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuconv.sources.video.contents import Contents
    from gpuconv.sources.video.file import VideoFile


@dataclass(frozen=True)
class OtherTracks:
    """The file that has the audio, subtitles, chapters and tags for a source's frames."""

    name: str  # for messages
    file: "VideoFile"
    contents: "Contents"
    origin: Fraction  # when the source's first frame is shown, on this file's clock
    joins: Sequence[Fraction]  # each time that the clock starts again, the seconds that are then added to it
    outlasts: bool = False  # whether the file may have frames after the source's last
    is_matched: bool = True  # False while it is not known which of the file's frames the source's are
