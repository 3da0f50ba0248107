"""Replaces an earlier run of images with a new run, either completely or not at all.

The new frames are written to a hidden staging folder, while the earlier run stays as it is. As soon as the new manifest
is in the staging folder, the new run has succeeded, and the two runs are exchanged. Every operation of the exchange can
safely be repeated. So if a run is killed during the exchange, the next run that holds the output's lock completes it.

The earlier files are first moved to a backup folder, so that all can be put back if one of them cannot be moved.
"""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from gpuconv.filetypes.manifest import MANIFEST, Manifest
from gpuconv.system.atomic import write_atomically, writing

_FOLDER_SUFFIX = "manifest.new"  # A staging folder is named with a dot, the images' prefix, and this.
_OBSOLETE_LIST = ".obsolete.json"  # This file lists the earlier frames that no new frame replaces.


class StagingFolder:
    """The hidden folder in which a new run is written. Use it only while holding the output's lock."""

    def __init__(self, output: Manifest) -> None:
        self._output = output
        self.folder = output.folder / f".{output.prefix}{_FOLDER_SUFFIX}"
        self.record = Manifest(self.folder, output.prefix)  # The manifest and the marker of the new run.
        self._backup = self.folder / ".earlier"

    def list_obsolete(self, names: Iterable[str]) -> None:
        """Record the earlier frames that no new frame replaces. Call this before the new manifest is written."""
        write_atomically(self.folder / _OBSOLETE_LIST, [json.dumps(sorted(names)).encode()], overwrite=False)

    def finish_or_discard(self) -> None:
        """If the staged run is complete, put it in the place of the earlier run. Otherwise discard it."""
        if not os.path.isdir(self.folder) or os.path.islink(self.folder):
            return
        if not self.record.manifest.exists():
            with writing(self.folder):
                return self._discard()
        with writing(self._output.folder):
            try:
                self._back_up_earlier_run()
            except OSError:
                self.record.manifest.unlink()
                self._discard()
                raise
            self._move_new_run_in()

    def _new_frames(self) -> list[str]:
        return sorted(filter(self._output.could_list, os.listdir(self.folder)))

    def _back_up_earlier_run(self) -> None:
        """Move the earlier run's files to the backup folder.

        The manifest is replaced by a marker first, so an output folder that lacks any frame never has a manifest.
        """
        output = self._output
        self._backup.mkdir(exist_ok=True)
        if self.record.marker.exists():
            self._back_up(output.manifest.name, output.marker.name)
            self.record.marker.replace(output.marker)
        self._back_up(*filter(output.could_list, _obsolete_names(self.folder)), *self._new_frames())

    def _back_up(self, *names: str) -> None:
        for path in (self._output.folder / name for name in names):
            if os.path.islink(path) or path.is_file():
                path.replace(self._backup / path.name)

    def _move_new_run_in(self) -> None:
        """Move the new frames and then the new manifest to the output folder, and remove the staging folder."""
        for name in self._new_frames():
            (self.folder / name).replace(self._output.folder / name)
        self._output.marker.unlink(missing_ok=True)
        self.record.manifest.replace(self._output.manifest)
        shutil.rmtree(self.folder)

    def _discard(self) -> None:
        """Remove the staging folder. First restore the backup, unless the output folder has a manifest."""
        output = self._output
        if self._backup.is_dir() and not output.manifest.exists():
            if output.marker.exists() and not self.record.marker.exists():
                output.marker.replace(self.record.marker)
            for name in sorted(os.listdir(self._backup)):  # In this order, the manifest comes after the frames.
                (self._backup / name).replace(output.folder / name)
        shutil.rmtree(self.folder)


def _obsolete_names(staging_folder: Path) -> list[str]:
    try:
        return [name for name in json.loads((staging_folder / _OBSOLETE_LIST).read_bytes()) if isinstance(name, str)]
    except (OSError, ValueError, TypeError):  # The list may be missing or damaged after a power cut.
        return []


def as_if_exchanged(folder: Path, files: dict[str, Path]) -> dict[str, Path]:
    """Return a folder's `files` by name, as they will be when any exchange that a killed run began is complete.

    Code that reads the folder uses this. It must not change anything, and it must not mix the frames of two runs.
    """
    for staging_folder in folder.glob(f".*{_FOLDER_SUFFIX}"):
        prefix = staging_folder.name[1:].removesuffix(_FOLDER_SUFFIX)
        if (staging_folder / (prefix + MANIFEST)).is_file():
            obsolete = set(_obsolete_names(staging_folder))
            files = {name: path for name, path in files.items() if name not in obsolete}
            files |= {path.name: path for path in staging_folder.iterdir()}
    return files
