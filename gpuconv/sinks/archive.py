"""The sink that writes a run of images and its manifest as one tar archive."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from gpuconv.filetypes import tar
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.manifest import manifest_text
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, SinkInput
from gpuconv.sinks.entries import FileNames, RunEntries
from gpuconv.sinks.files import FileSink
from gpuconv.system.atomic import writing

_ENTRY_BYTES_IN_MEMORY = 2**20  # A longer list of entries waits in a temporary file.
_TEMPORARY_FILE = "The temporary file for the archive's manifest"


class ArchiveSink(FileSink[Pieces]):
    """Writes each image and a JSON file about it as they arrive, and the manifest at the end. It never seeks."""

    def __init__(self, target: Target, encoder: Encoder, reader: SinkInput, options: Options, names: FileNames) -> None:
        super().__init__(target.path, reader.identities, options.overwrite)
        assert target.archive
        self._encoder, self._source_path = encoder, names.get(reader.source.name, reader.source.name)
        folder = target.archive.folder or Path(self._source_path).stem or "frames"
        self._pattern = tar.member_pattern(target.archive._replace(folder=folder))
        self._entries = RunEntries(self._pattern, reader.source, options, names)
        self._lines = SpooledTemporaryFile(_ENTRY_BYTES_IN_MEMORY)  # noqa: SIM115

    @property
    def wants_png(self) -> bool:
        return self._encoder.wants_png

    def encode(self, frame: ConvertedFrame) -> Pieces:
        return self._encoder.encode(frame)

    def write(self, frame: ConvertedFrame, payload: Pieces) -> None:
        entry = self._entries.add(frame)
        with writing(_TEMPORARY_FILE):
            self._lines.write(json.dumps(entry).encode() + b"\n")
        sample: dict[str, Any] = {"source": self._source_path}
        sample |= {key: entry[key] for key in ("index", "time", "cells") if key in entry}
        text = json.dumps(sample | {"size": frame.spec.result.size, "transform": frame.spec.transform}).encode()
        self._add(entry["file"], sum(map(len, payload)), payload)
        self._add(entry["file"].removesuffix(self._pattern.suffix) + ".json", len(text), [text])
        self._stored(frame)

    def finish(self) -> None:
        with writing(_TEMPORARY_FILE):
            length = sum(map(len, self._manifest()))
        self._add(tar.MANIFEST_MEMBER, length, self._manifest())
        self.bytes_written += self._file.write([tar.ending(self.bytes_written)])
        super().finish()

    def close(self) -> None:
        with suppress(OSError):  # A write that has failed fails again when the temporary file is closed.
            self._lines.close()
        super().close()

    def _add(self, name: str, length: int, content: Iterable[bytes | memoryview]) -> None:
        self.bytes_written += self._file.write(tar.member(name, length, content))

    def _manifest(self) -> Iterator[bytes]:
        self._lines.seek(0)
        return manifest_text(self._entries.head(), self._lines)
