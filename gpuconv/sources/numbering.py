"""What the files of a sequence say about the video frames that they once were."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuconv.model.patterns import Pattern


class Numbering(NamedTuple):
    numbers: list[int]  # one for each file
    times: list[float] | None = None  # the manifest's
    source: str | None = None  # the manifest's; it is empty if that was no video file


def numbering_of(paths: Sequence[Path], pattern: Pattern | None) -> Numbering | None:
    """Return the indices in the manifest, or else the last number in each name."""
    path = paths[0].with_name(f"{pattern.prefix if pattern else ''}manifest.json")
    with suppress(OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        manifest = json.loads(path.read_bytes())
        listed = {frame["file"]: frame for frame in manifest["frames"]}
        frames, source = [listed[path.name] for path in paths], manifest["source"]
        is_file = source["kind"] == "video" and source["path"] != "standard input"
        numbers, times = [abs(int(frame["index"])) for frame in frames], [float(frame["time"]) for frame in frames]
        return Numbering(numbers, times, os.fspath(source["path"]) if is_file else "")
    found = [[pattern.digits_in(path.name)] if pattern else re.findall("[0-9]+", path.stem) for path in paths]
    return Numbering([int(digits[-1]) for digits in found]) if all(found) else None
