"""The sink that writes a numbered image for each frame, and a manifest that lists them."""

import os
from pathlib import Path
from typing import Any

from gpuconv.errors import OutputError
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.manifest import Manifest
from gpuconv.filetypes.output_types import Warn
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.model.patterns import Pattern
from gpuconv.model.text import counted
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, Sink, SinkInput
from gpuconv.sinks.entries import FileNames, RunEntries
from gpuconv.system.atomic import (
    FileIdentities,
    refuse_existing,
    refuse_input,
    remove_partials,
    write_atomically,
    writing,
)


def exif_to_keep(frame: ConvertedFrame, warn: Warn) -> bytes | None:
    """Return the EXIF data for a frame's image, if it is to have any."""
    if not frame.info.exif:
        return None
    from gpuconv.filetypes.exif import updated_exif

    if not (exif := updated_exif(frame.info.exif, frame.spec)):
        warn("The EXIF data is broken, or longer than 64 KiB, so it is not kept.")
    return exif


class ImagesSink(Sink[Pieces]):
    """Writes images straight into the output folder, as long as they replace nothing.

    Once a file would be replaced, all new images go to a staging folder. They take the place of the earlier ones only
    when the run has succeeded.
    """

    _lists_folder = True  # whether to look through the folder for files that are named like frames

    def __init__(
        self, folder: Path, pattern: Pattern, encoder: Encoder, reader: SinkInput, options: Options, names: FileNames
    ) -> None:
        self._folder, self._pattern, self._source = folder, pattern, reader.source
        self._encoder, self._overwrite = encoder, options.overwrite
        self._entries = RunEntries(pattern, reader.source, options, names)
        self._output = self._record = Manifest(folder, pattern.prefix)
        self._stage = StagingFolder(self._output)
        with writing(folder):
            self._earlier = self._earlier_frames()  # the earlier run's frames that are not replaced yet
            # These files are named like this run's frames, but no manifest lists them.
            self._strays = self._named_like_frames() - self._earlier if self._lists_folder else set()
            records = [path for path in (self._output.manifest, self._output.marker) if os.path.lexists(path)]
            self._check(records, reader.identities)
        # A frame with a new name gets the permissions of an earlier frame, in case the earlier run was private.
        self._permissions_from = folder / min(self._earlier) if self._earlier else None
        self._replaces_a_run = bool(records or self._earlier)
        self._killed_run_files = self._earlier.copy() if self._output.marker in records else set()

    @property
    def wants_png(self) -> bool:
        return self._encoder.wants_png

    def encode(self, frame: ConvertedFrame) -> Pieces:
        return self._encoder.encode(frame)

    def write(self, frame: ConvertedFrame, payload: Pieces) -> None:
        entry = self._entries.add(frame)
        name = entry["file"]
        with writing(self._folder):
            if self._entries.count == 1:
                self._begin()
            self._store(self._folder / name, entry, frame, payload)
        self._earlier.discard(name)
        self._strays.discard(name)

    def finish(self) -> None:
        if self._strays:
            self._source.warn(
                f"{self._folder} also holds {counted(len(self._strays), 'file')} named like frames, such as "
                f"{min(self._strays)}. No earlier manifest lists them, so they were left alone."
            )
        with writing(self._output.manifest):
            if self._is_staged:
                self._stage.list_obsolete(self._earlier)
            self._record.write_manifest(self._entries.head(), self._output.manifest, self.announce)
            if self._is_staged:
                self._stage.finish_or_discard()
            else:
                self._output.marker.unlink()
            if self._overwrite and (self._lists_folder or self._killed_run_files):
                names = [*self._killed_run_files, self._output.manifest.name, self._output.marker.name]
                remove_partials(self._folder, names, self._pattern.matches)

    def close(self) -> None:
        self._record.close()
        self._stage.finish_or_discard()

    @property
    def _is_staged(self) -> bool:
        return self._record is not self._output

    def _earlier_frames(self) -> set[str]:
        return self._output.earlier_files()

    def _named_like_frames(self) -> set[str]:
        return set(filter(self._pattern.matches, os.listdir(self._folder)))

    def _check(self, records: list[Path], inputs: FileIdentities) -> None:
        """Refuse to replace an input or another program's manifest. Without --overwrite, refuse to replace any file."""
        existing = records + [self._folder / name for name in sorted(self._earlier | self._strays)]
        for path in existing if self._overwrite else existing[:1]:
            if path.is_file():
                refuse_input(path, path.lstat(), inputs)
        self._refuse_foreign_manifest()
        if existing and not self._overwrite:
            raise OutputError(
                f"{existing[0]} exists. Add --overwrite to replace the earlier run, or choose another output."
            )

    def _refuse_foreign_manifest(self) -> None:
        self._output.refuse_foreign()

    def _begin(self) -> None:
        if self._replaces_a_run or self.all_or_nothing:
            self._start_staging(None)
        else:
            self._record.start()

    def _start_staging(self, continuing: Manifest | None) -> None:
        self._stage.folder.mkdir()
        self._record = self._stage.record
        self._record.start(continuing)

    def _store(self, path: Path, entry: dict[str, Any], frame: ConvertedFrame, payload: Pieces) -> None:
        """Write one image. It is staged if it replaces a file, so the folder's marker lists only this run's files."""
        if taken := os.path.lexists(path):
            if not self._overwrite:
                raise refuse_existing(path)
            if path.is_dir():
                raise OutputError(f"{path} is a folder, so no frame can replace it. Move it, or choose another output.")
            if not self._is_staged:
                self._start_staging(self._output)
        self._record.add(entry)
        into = self._record.folder / path.name
        self.bytes_written += write_atomically(
            into, payload, overwrite=False, replaces=path if taken else self._permissions_from
        )
