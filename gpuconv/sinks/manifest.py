"""The record of a run of images: a marker while it runs, which the manifest replaces.

The marker has a line of JSON for each frame, added before that frame's file, so the files of a run that
died are known too. The manifest is copied from it, so memory does not follow the clip's length.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from gpuconv.sinks.atomic import refuse_existing, write_whole

VERSION = 1
MANIFEST, MARKER = "manifest.json", "manifest.unfinished"


class Record:
    def __init__(self, folder: Path, prefix: str) -> None:
        self.manifest = folder / (prefix + MANIFEST)
        self.marker = folder / (prefix + MARKER)
        self._file: BinaryIO | None = None

    def earlier_files(self) -> set[str]:
        """What an earlier run says that it wrote. Whatever does not parse is someone else's, and names nothing."""
        entries = []
        if self.manifest.is_file():
            frames = _parse(self.manifest.read_bytes()).get("frames")
            entries += frames if isinstance(frames, list) else []
        if self.marker.is_file():
            entries += map(_parse, self.marker.read_bytes().splitlines())
        return {entry["file"] for entry in entries if isinstance(entry, dict) and isinstance(entry.get("file"), str)}

    def mark_unfinished(self, files: Iterable[str]) -> None:
        """Replace an earlier run's manifest by a marker, before its files are removed."""
        write_whole(self.marker, (_line({"file": name}) for name in files), overwrite=True)
        self.manifest.unlink(missing_ok=True)

    def start(self) -> None:
        try:
            self._file = self.marker.open("xb", buffering=0)
        except FileExistsError:
            raise refuse_existing(self.marker) from None

    def add(self, entry: Mapping[str, Any]) -> None:
        assert self._file
        line = _line(entry)
        while line:  # a short write means a full disk, which the next one reports
            line = line[self._file.write(line) :]

    def finish(self, head: Mapping[str, Any], announce: Callable[[Path], None] | None) -> None:
        self.close()
        write_whole(self.manifest, self._manifest_text(head), overwrite=True)
        if announce:
            announce(self.manifest)
        self.marker.unlink()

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


def _line(entry: Mapping[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parse(text: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
