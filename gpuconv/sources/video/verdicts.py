"""Why a run of the decoder gave no frames, or not all."""

import re
from contextlib import suppress
from pathlib import Path

from gpuconv.planning.geometry import LIMITS
from gpuconv.sources.video.cuts import missing_bytes
from gpuconv.sources.video.log import Log
from gpuconv.wording import counted

IF_RAW = "If it is raw frames, give --in-format and --in-size; gpuconv probe can work them out."
_PLAYLIST = re.compile(rb"\s*(\xef\xbb\xbf)?(#EXTM3U|ffconcat |\[playlist\]|v=0\s|.{0,200}<MPD\b)", re.DOTALL)


def why_no_frames(path: Path, log: Log, stream: int, signature: str | None) -> str:
    errors, videos = log.complaints.errors, len(log.contents.codecs("video"))

    def said(complaint: str) -> bool:
        return any(re.search(complaint, error) for error in errors)

    with suppress(OSError), path.open("rb") as file:
        if _PLAYLIST.match(file.read(256)):
            return "is a playlist or a script that names other files, and gpuconv opens none. Give one of those."
    if said(r"Picture size [1-9]|exceeds (specified )?max(imum)? pixel"):
        return f"declares frames past the limit of {LIMITS}."
    if said("matches no streams") and not log.complaints.guessed:
        if videos:
            return f"has {counted(videos, 'video stream')}, counted from 0, so there is no --stream {stream}."
        return "has no video stream (cover art does not count). Give a file with video in it."
    if said("not on whitelist"):
        return f"is of a kind that gpuconv does not read, such as a playlist, a drawing or text. {IF_RAW}"
    if signature == "MP4" and "moov atom not found" in errors:
        return "has no index: it was cut short, or its recording never finished. Copy it again."
    if said("[Dd]ecoder .*not found|no decoder found"):
        return f"is coded as {log.contents.chosen.codec or 'something unknown'}, which FFmpeg does not decode."
    if missing := shortfall(path, "mov" if signature == "MP4" else log.contents.container):
        return f"is cut short ({missing}), and FFmpeg finds no good frame in it, even for --keep-going. Copy it again."
    detail = f" ({errors[0].partition(': ')[2] or errors[0]})" if errors and not log.complaints.guessed else ""
    return f"holds no video that can be decoded{detail}. {'It may be damaged: copy it again.' if signature else IF_RAW}"


def shortfall(path: Path, container: str) -> str | None:
    missing = 0
    with suppress(OSError), path.open("rb") as file:  # it may have been removed since FFmpeg was given it
        missing = missing_bytes(file, container)
    return f"the file ends at least {counted(missing, 'byte')} early" if missing else None


def damage_at_end(path: Path, log: Log, status: int, *, mid_frame: bool) -> tuple[int, str] | None:
    """How many frames were good, and the complaint. Damage has no single signal, so this weighs them all."""
    complaints = log.complaints
    if missing := shortfall(path, log.contents.container):
        return complaints.corruption[0] if complaints.corruption else log.decoded, missing
    if complaints.corruption:
        return complaints.corruption
    if complaints.bad_container or status or mid_frame:
        return log.decoded, complaints.bad_container or f"FFmpeg stopped with status {status}"
    return None
