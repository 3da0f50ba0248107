"""Why a run of the decoder gave no frames."""

import re

from gpuconv.errors import UnknownFormatError
from gpuconv.model.geometry import SIZE_LIMITS
from gpuconv.model.text import counted
from gpuconv.sources.video.cuts import ending_of
from gpuconv.sources.video.damage import shortfall
from gpuconv.sources.video.log import Log
from gpuconv.system.video_file import VideoFile

IF_RAW = "If it is raw frames, give --in-format and --in-size; gpuconv probe can work them out."
_REFUSAL = re.compile(
    "Unrecognized option|Option (\\w+ )?not found|No such filter|Protocol not found|Error applying option"
    "|Error parsing (a )?filter"
)
_PLAYLIST = re.compile(rb"\s*(\xef\xbb\xbf)?(#EXTM3U|ffconcat |\[playlist\]|v=0\s|.{0,200}<MPD\b)", re.DOTALL)


def fault_of_ffmpeg(log: Log) -> str | None:
    """Return what shows that a run failed over its arguments or its log, whatever the file holds."""
    if refusal := next(filter(_REFUSAL.search, log.complaints.errors), None):
        return f"does not accept gpuconv's arguments ({refusal})"
    if not (log.complaints.errors or log.contents.container):
        return "writes a log that gpuconv does not understand"
    return None


def why_no_frames(file: VideoFile, log: Log, stream: int, signature: str | None) -> str:
    errors, videos = log.complaints.errors, len(log.contents.codecs("video"))

    def said(complaint: str) -> bool:
        return any(re.search(complaint, error) for error in errors)

    if change := file.change():
        return f"is damaged ({change}). Convert it again once it is finished."
    with file.open() as reader:
        if _PLAYLIST.match(reader.read(256)):
            return "is a playlist or a script that names other files, and gpuconv opens none. Give one of those."
        ending = ending_of(reader, file.length, "mov" if signature == "MP4" else log.contents.container, log.contents)
    if said(r"Picture size [1-9]|exceeds (specified )?max(imum)? pixel"):
        return f"declares frames past the limit of {SIZE_LIMITS}."
    if said("matches no streams") and not log.complaints.guessed:
        if videos:
            return f"has {counted(videos, 'video stream')}, counted from 0, so there is no --stream {stream}."
        return "has no video stream (cover art does not count). Give a file with video in it."
    if said("not on whitelist"):
        raise UnknownFormatError(
            f"{file.name} is of a kind that gpuconv does not read, such as a playlist, a drawing or text. {IF_RAW}"
        )
    if signature == "MP4" and "moov atom not found" in errors:
        return "has no index: it was cut short, or its recording never finished. Copy it again."
    if said("[Dd]ecoder .*not found|no decoder found"):
        return f"is coded as {log.contents.chosen.codec or 'something unknown'}, which FFmpeg does not decode."
    if ending.missing and not ending.has_all_video:
        missing = shortfall(ending)
        return f"is cut short ({missing}), and FFmpeg finds no good frame in it, even for --keep-going. Copy it again."
    detail = f" ({errors[0].partition(': ')[2] or errors[0]})" if errors and not log.complaints.guessed else ""
    if not signature:
        raise UnknownFormatError(f"{file.name} holds no video that can be decoded{detail}. {IF_RAW}")
    return f"holds no video that can be decoded{detail}. It may be damaged: copy it again."
