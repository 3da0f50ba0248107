"""The record of a run of images: a marker while it runs, which the manifest replaces.

The marker has a line of JSON for each frame, added before that frame's file, so the files of a run that
died are known too. The manifest is copied from it, so memory does not follow the clip's length.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from gpuconv.errors import OutputError
from gpuconv.system.atomic import refuse_existing, write_atomically

VERSION = 1
MANIFEST, MARKER = "manifest.json", "manifest.unfinished"
_START = f'{{\n  "version": {VERSION},\n  "source": {{"path": '.encode()


class Manifest:
    def __init__(self, folder: Path, prefix: str) -> None:
        self.folder, self.prefix = folder, prefix
        self.manifest = folder / (prefix + MANIFEST)
        self.marker = folder / (prefix + MARKER)
        self._file: BinaryIO | None = None

    def could_list(self, name: object) -> bool:
        """Return whether this could be the name of a frame of the run, with any digits and any suffix."""
        return isinstance(name, str) and bool(re.fullmatch(rf"{re.escape(self.prefix)}[0-9][^/\0]*", name))

    def earlier_files(self) -> set[str]:
        """What an earlier run says that it wrote."""
        entries = []
        if self.manifest.is_file() and _is_own(manifest := _parse(self.manifest.read_bytes())):
            entries += manifest["frames"]
        if self.marker.is_file():
            entries += map(_parse, self.marker.read_bytes().splitlines())
        return {entry["file"] for entry in entries if isinstance(entry, dict) and self.could_list(entry.get("file"))}

    def refuse_foreign(self) -> None:
        """Other programs have files of this name too. One of ours that was cut short is known by its start."""
        if not os.path.lexists(self.manifest):
            return
        text = self.manifest.read_bytes() if self.manifest.is_file() else b""
        if not (text.startswith(_START) or _is_own(_parse(text))):
            raise OutputError(
                f"{self.manifest} is not a manifest of this version of gpuconv, so it is never replaced. "
                "Move it, or choose another output."
            )

    def start(self, continuing: "Manifest | None" = None) -> None:
        """Make the marker, with the lines that another has so far."""
        try:
            self._file = self.marker.open("xb", buffering=0)
        except FileExistsError:
            raise refuse_existing(self.marker) from None
        if continuing:
            continuing.close()
            self._write(continuing.marker.read_bytes())

    def add(self, entry: Mapping[str, Any]) -> None:
        self._write(json.dumps(entry).encode() + b"\n")

    def _write(self, lines: bytes) -> None:
        assert self._file
        while lines:  # a short write means a full disk, which the next one reports
            lines = lines[self._file.write(lines) :]

    def write_manifest(self, head: Mapping[str, Any], replaces: Path, announce: Callable[[Path], None] | None) -> None:
        """List the frames that the marker does."""
        self.close()
        write_atomically(
            self.manifest, self._manifest_text(head), overwrite=False, replaces=replaces, announce=announce
        )

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _manifest_text(self, head: Mapping[str, Any]) -> Iterator[bytes]:
        members = "".join(
            f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in {"version": VERSION, **head}.items()
        )
        yield f'{{\n{members}  "frames": ['.encode()
        with self.marker.open("rb") as lines:
            for number, line in enumerate(lines):
                yield (b",\n    " if number else b"\n    ") + line.rstrip()
        yield b"\n  ]\n}\n"


def _is_own(manifest: Mapping[str, Any]) -> bool:
    """It may have been reformatted, or given more keys."""
    kinds = {"source": dict, "settings": dict, "transform": list, "frames": list}
    return manifest.get("version") == VERSION and all(
        isinstance(manifest.get(key), kind) for key, kind in kinds.items()
    )


def _parse(text: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
