"""Reads and writes the files that list the images of a run.

While a run is in progress, its folder holds a marker file, `manifest.unfinished`. The marker gets one line of JSON for
each frame, before that frame's image is written, so the images of a killed run are known too. At the end,
`manifest.json` replaces the marker. Its list of frames is copied from the marker, so memory use stays constant.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from gpuconv.errors import OutputError
from gpuconv.system.atomic import refuse_existing, write_atomically

VERSION = 1
MANIFEST, MARKER = "manifest.json", "manifest.unfinished"
# Every manifest that this version writes begins with these bytes.
_START = f'{{\n  "version": {VERSION},\n  "source": {{"path": '.encode()


class Manifest:
    """The manifest and the marker for the images in `folder` whose names start with `prefix`."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self.folder, self.prefix = folder, prefix
        self.manifest = folder / (prefix + MANIFEST)
        self.marker = folder / (prefix + MARKER)
        self._file: BinaryIO | None = None

    def could_list(self, name: object) -> bool:
        """Return whether a frame of this run could have this name: the prefix, then a digit, then any suffix."""
        return isinstance(name, str) and bool(re.fullmatch(rf"{re.escape(self.prefix)}[0-9][^/\0]*", name))

    def earlier_files(self) -> set[str]:
        """Return the names of the images that an earlier run has listed in its manifest or its marker."""
        entries = []
        if self.manifest.is_file() and _is_own(manifest := _parse(self.manifest.read_bytes())):
            entries += manifest["frames"]
        if self.marker.is_file():
            entries += map(_parse, self.marker.read_bytes().splitlines())
        return {entry["file"] for entry in entries if isinstance(entry, dict) and self.could_list(entry.get("file"))}

    def refuse_foreign(self) -> None:
        """Raise OutputError if a `manifest.json` exists that gpuconv did not write. Other programs use that name too.

        A truncated manifest of gpuconv's is recognised by its first bytes.
        """
        if not os.path.lexists(self.manifest):
            return
        text = self.manifest.read_bytes() if self.manifest.is_file() else b""
        if not (text.startswith(_START) or _is_own(_parse(text))):
            raise OutputError(
                f"{self.manifest} is not a manifest of this version of gpuconv, so it is never replaced. "
                "Move it, or choose another output."
            )

    def start(self, continuing: "Manifest | None" = None) -> None:
        """Create the marker. If `continuing` is given, close that marker and copy its lines into the new one."""
        try:
            self._file = self.marker.open("xb", buffering=0)
        except FileExistsError:
            raise refuse_existing(self.marker) from None
        if continuing:
            continuing.close()
            self._write(continuing.marker.read_bytes())

    def add(self, entry: Mapping[str, Any]) -> None:
        """Add the entry for one frame to the marker."""
        self._write(json.dumps(entry).encode() + b"\n")

    def _write(self, lines: bytes) -> None:
        assert self._file
        while lines:  # A write is incomplete if the disk is full. The next write then raises the error.
            lines = lines[self._file.write(lines) :]

    def write_manifest(self, head: Mapping[str, Any], replaces: Path, announce: Callable[[Path], None] | None) -> None:
        """Write the manifest, with the members of `head` followed by the frames that the marker lists."""
        self.close()
        with self.marker.open("rb") as lines:
            pieces = manifest_text(head, lines)
            write_atomically(self.manifest, pieces, overwrite=False, replaces=replaces, announce=announce)

    def close(self) -> None:
        if self._file:
            self._file.close()


def manifest_text(head: Mapping[str, Any], entries: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a manifest in pieces: the members of `head`, and then the frames. Each entry is one line of JSON."""
    head = {"version": VERSION, **head}
    members = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items())
    yield f'{{\n{members}  "frames": ['.encode()
    for number, line in enumerate(entries):
        yield (b",\n    " if number else b"\n    ") + line.rstrip()
    yield b"\n  ]\n}\n"


def _is_own(manifest: Mapping[str, Any]) -> bool:
    """Return whether gpuconv wrote this manifest. The user may have reformatted it since, or added keys."""
    types = {"source": dict, "settings": dict, "transform": list, "frames": list}
    return manifest.get("version") == VERSION and all(isinstance(manifest.get(key), types[key]) for key in types)


def _parse(text: bytes) -> dict[str, Any]:
    """Parse a JSON object. Return an empty dictionary for any other text."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
