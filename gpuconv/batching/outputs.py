"""What is on the disk of one output: whether it is there, whose it is, and whether it is whole."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from gpuconv.batching.record import Entry
from gpuconv.batching.template import Output
from gpuconv.filetypes import manifest
from gpuconv.filetypes.output_types import OUTPUT_TYPES
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.model.patterns import Pattern

Condition = Literal["whole", "broken", "absent", "altered"]

# A file that was cut short has the checksums of as many of these beginnings as it still holds.
_HEAD_LENGTHS = (1, 8, 64, 512, 4096)
_IMAGE_ENDS = dict(row.first_and_last_bytes for row in OUTPUT_TYPES if row.first_and_last_bytes)


def head_of(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:
        return _checksums(file.read(_HEAD_LENGTHS[-1]))


def _checksums(head: bytes) -> str:
    return "".join(f"{zlib.crc32(head[:length]):08x}" for length in _HEAD_LENGTHS if length <= len(head))


def mark_of(path: str | Path) -> str:
    """Enough to tell a file from another that takes its place. Empty if there is none."""
    return f"{os.path.getsize(path)}:{head_of(path)}" if os.path.isfile(path) else ""


def _marker_of(path: str) -> str:
    return path.removesuffix(manifest.MANIFEST) + manifest.MARKER


def in_the_way(root: str, output: Output) -> str | None:
    """A file that it would write over. A folder that other outputs share is too long to list for each."""
    path = root + output.key
    if os.path.lexists(path):
        return path
    if not output.pattern:
        return None
    if os.path.lexists(_marker_of(path)):
        return _marker_of(path)
    return None if output.pattern.prefix else min(_named_like_frames(path, output.pattern), default=None)


def _named_like_frames(path: str, pattern: Pattern) -> list[str]:
    folder = os.path.dirname(path)
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder) if pattern.matches(name)]
    return []


def listed_frames(root: str, entry: Entry) -> set[str]:
    assert entry.pattern
    return manifest.Manifest(Path(root + entry.output).parent, entry.pattern.prefix).earlier_files()


def condition(root: str, entry: Entry) -> Condition:
    """Of an output that is done."""
    path = root + entry.output
    try:
        if entry.pattern:
            of_images = _condition_of_images(path, entry, entry.pattern)
            return "whole" if of_images != "whole" and _is_being_exchanged(path, entry, entry.pattern) else of_images
        found = os.stat(path)
        if found.st_size == entry.bytes:
            return "whole" if found.st_mtime_ns == entry.time or head_of(path) == entry.head else "altered"
        is_cut = found.st_size < entry.bytes and entry.head.startswith(head_of(path)) and not _ends_as_an_image(path)
        return "broken" if is_cut else "altered"
    except FileNotFoundError:
        return "absent"
    except OSError:
        return "altered"


def _is_being_exchanged(path: str, entry: Entry, pattern: Pattern) -> bool:
    staged = StagingFolder(manifest.Manifest(Path(path).parent, pattern.prefix)).record.manifest
    return staged.is_file() and head_of(staged) == entry.head


def _condition_of_images(path: str, entry: Entry, pattern: Pattern) -> Condition:
    """Frames that were optimised or retouched are still whole."""
    folder, text = path.rpartition("/")[0], b""
    if os.path.lexists(_marker_of(path)) and not os.path.lexists(path):
        return "altered"  # another run has begun there
    try:
        with open(path, "rb", buffering=0) as file:
            text = file.read()
        listed = json.loads(text)
    except (FileNotFoundError, ValueError, RecursionError):
        if not entry.head.startswith(_checksums(text)):
            return "altered"
        frames = _named_like_frames(path, pattern)
        return _condition_unlisted(frames, entry) if frames or os.path.lexists(path) else "absent"
    if _checksums(text) != entry.head:
        return "altered"
    with suppress(FileNotFoundError, LookupError, TypeError):
        frames = [f"{folder}/{frame['file']}" for frame in listed["frames"]]
        if sum(os.stat(frame).st_size for frame in frames) == entry.bytes or not any(map(is_cut_image, frames)):
            return "whole"
    return "broken"


def _condition_unlisted(frames: list[str], entry: Entry) -> Condition:
    """With the manifest lost, frames are the run's own if they add up, or none has been put there since."""
    found = {frame: os.stat(frame) for frame in frames}
    later = (frame for frame, one in found.items() if one.st_mtime_ns > entry.time)
    own = sum(one.st_size for one in found.values()) == entry.bytes or all(map(is_cut_image, later))
    return "broken" if own else "altered"


def is_cut_image(path: str | Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        start = file.read(2)
    return any(one.startswith(start) for one in _IMAGE_ENDS) and not _ends_as_an_image(path)


def _ends_as_an_image(path: str | Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        start = file.read(2)
        file.seek(max(0, os.fstat(file.fileno()).st_size - 8))
        return start in _IMAGE_ENDS and file.read().endswith(_IMAGE_ENDS[start])
