"""Replacing a run of images as a whole.

The new frames are written to a hidden folder, the stage, and the earlier run stays as it is. Once the new manifest is
in the stage, the new run has succeeded, and the two runs are exchanged. Each step of the exchange can be repeated, so
whoever next holds the output's lock completes one that was cut off. The earlier files are first moved aside, so that
they can be put back if one of them turns out to be immovable.
"""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from gpuconv.filetypes.manifest import Manifest
from gpuconv.system.atomic import write_atomically, writing


class StagingFolder:
    """Use it only while holding the output's lock."""

    def __init__(self, output: Manifest) -> None:
        self._output = output
        self.folder = output.folder / stage_name(output.prefix)
        self.record = Manifest(self.folder, output.prefix)
        self._aside = self.folder / ".earlier"

    def list_obsolete(self, names: Iterable[str]) -> None:
        """Name the earlier frames that no new frame replaces. This comes before the manifest."""
        write_atomically(self.folder / OBSOLETE, [json.dumps(sorted(names)).encode()], overwrite=False)

    def settle(self) -> None:
        """Put the staged run in the earlier one's place if it is whole, and otherwise discard it."""
        if not os.path.isdir(self.folder) or os.path.islink(self.folder):
            return
        if self.record.manifest.exists():
            with writing(self._output.folder):
                try:
                    self._move_earlier_aside()
                except OSError:
                    self.record.manifest.unlink()
                    self._discard()
                    raise
                self._move_new_in()
                shutil.rmtree(self.folder)
        else:
            with writing(self.folder):
                self._discard()

    def _new_frames(self) -> list[str]:
        return sorted(filter(self._output.could_list, os.listdir(self.folder)))

    def _move_earlier_aside(self) -> None:
        """While the folder lacks any frame of either run, it has a marker and no manifest."""
        output = self._output
        self._aside.mkdir(exist_ok=True)
        if self.record.marker.exists():
            self._move_aside(output.manifest.name, output.marker.name)
            self.record.marker.replace(output.marker)
        self._move_aside(*filter(output.could_list, obsolete_names(self.folder)), *self._new_frames())

    def _move_aside(self, *names: str) -> None:
        for path in (self._output.folder / name for name in names):
            if os.path.islink(path) or path.is_file():
                path.replace(self._aside / path.name)

    def _move_new_in(self) -> None:
        for name in self._new_frames():
            (self.folder / name).replace(self._output.folder / name)
        self._output.marker.unlink(missing_ok=True)
        self.record.manifest.replace(self._output.manifest)

    def _discard(self) -> None:
        """Files that were moved aside go back, unless the new manifest has taken their manifest's place."""
        output = self._output
        if self._aside.is_dir() and not output.manifest.exists():
            if output.marker.exists() and not self.record.marker.exists():
                output.marker.replace(self.record.marker)
            for name in sorted(os.listdir(self._aside)):  # the manifest after the frames
                (self._aside / name).replace(output.folder / name)
        shutil.rmtree(self.folder)


OBSOLETE = ".obsolete.json"  # it lists the earlier frames that no new frame replaces
_SUFFIX = "manifest.new"


def stage_name(prefix: str) -> str:
    return f".{prefix}{_SUFFIX}"


def obsolete_names(stage: Path) -> list[str]:
    try:
        return [name for name in json.loads((stage / OBSOLETE).read_bytes()) if isinstance(name, str)]
    except (OSError, ValueError, TypeError):  # as after a power cut
        return []


def as_if_exchanged(folder: Path, files: dict[str, Path]) -> dict[str, Path]:
    """Return a folder's files by name, as they will be once any exchange that a killed run began is complete.

    A reader changes nothing, and must not take frames from both runs.
    """
    for stage in folder.glob(stage_name("*")):
        if (stage / f"{stage.name[1 : -len(_SUFFIX)]}manifest.json").is_file():
            obsolete = set(obsolete_names(stage))
            files = {name: path for name, path in files.items() if name not in obsolete}
            files |= {path.name: path for path in stage.iterdir()}
    return files
