"""What is on the disk of one output: whether it is there, whether it is whole, and how to take it away."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from gpuconv.batching.record import Entry
from gpuconv.batching.template import Output
from gpuconv.sinks import manifest
from gpuconv.sinks.atomic import remove_partials, writing

Condition = Literal["whole", "broken", "absent", "altered"]

# A file that was cut short has the checksums of as many of these beginnings as it still holds.
_HEAD_LENGTHS = (1, 8, 64, 512, 4096)
_IMAGE_ENDS = (b"IEND\xaeB`\x82", b"\xff\xd9")


def head_of(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        head = file.read(_HEAD_LENGTHS[-1])
    return "".join(f"{zlib.crc32(head[:length]):08x}" for length in _HEAD_LENGTHS if length <= len(head))


def in_the_way(root: str, output: Output) -> str | None:
    """A file that it would write over. A folder that other outputs share is too long to list for each."""
    path = root + output.key
    if os.path.lexists(path):
        return path
    if not output.pattern:
        return None
    folder = os.path.dirname(path)
    if os.path.lexists(marker := path.removesuffix(manifest.MANIFEST) + manifest.MARKER):
        return marker
    with suppress(OSError):
        names = () if output.pattern.prefix else filter(output.pattern.matches, os.listdir(folder))
        return min((os.path.join(folder, name) for name in names), default=None)
    return None


def condition(root: str, entry: Entry, *, closely: bool) -> Condition:
    """Of a finished output. Sizes settle it, unless they are wrong or it is looked at `closely`."""
    path = root + entry.output
    try:
        if entry.pattern:
            return _condition_of_images(path, entry.bytes)
        size = os.stat(path).st_size
        if size == entry.bytes:
            return "altered" if closely and head_of(path) != entry.head else "whole"
        return "broken" if size < entry.bytes and entry.head.startswith(head_of(path)) else "altered"
    except FileNotFoundError:
        return "absent"
    except OSError:
        return "altered"


def _condition_of_images(path: str, total: int) -> Condition:
    """Frames that were optimised or retouched are still whole."""
    folder = path.rpartition("/")[0]
    try:
        with open(path, "rb", buffering=0) as file:
            frames = [f"{folder}/{frame['file']}" for frame in json.loads(file.read())["frames"]]
        if sum(os.stat(frame).st_size for frame in frames) == total or all(map(_ends_as_image, frames)):
            return "whole"
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return "broken" if os.path.isdir(folder) else "absent"
    return "broken"


def _ends_as_image(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - 8))
        return file.read().endswith(_IMAGE_ENDS)


def is_listed(root: str, entry: Entry) -> bool:
    """Whether its files are known: it is a single one, or its manifest can be read."""
    path = Path(root + entry.output)
    return not entry.pattern or bool(manifest.Record(path.parent, entry.pattern.prefix).earlier_files())


def clear(root: str, entry: Entry, *, killed: bool = False) -> None:
    """Remove a run's images and, if it may have been `killed`, temporary files. A single file stays, to be replaced.

    What lists the frames goes last, so that this can be stopped too.
    """
    path = Path(root + entry.output)
    folder, names = path.parent, [path.name]
    with writing(path):
        if entry.pattern:
            record = manifest.Record(folder, entry.pattern.prefix)
            frames = [
                name for name in record.earlier_files() if "/" not in name and name.startswith(entry.pattern.prefix)
            ]
            names = [*frames, record.marker.name, path.name]
        if killed:
            remove_partials(folder, names)
        for name in names if entry.pattern else ():
            with suppress(FileNotFoundError, NotADirectoryError):
                (folder / name).unlink()
