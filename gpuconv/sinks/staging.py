"""Replacing a run of images as a whole.

The new frames are written to a hidden folder, the stage, and the earlier run stays as it is. Once the new manifest is
in the stage, the new run has succeeded, and the two runs are exchanged. Each step of the exchange can be repeated, so
whoever next holds the output's lock completes one that was cut off.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress

from gpuconv.sinks.atomic import write_whole, writing
from gpuconv.sinks.manifest import Record
from gpuconv.staged import OBSOLETE, obsolete_names, stage_name


class Stage:
    """Use it only while holding the output's lock."""

    def __init__(self, output: Record) -> None:
        self._output = output
        self.folder = output.folder / stage_name(output.prefix)
        self.record = Record(self.folder, output.prefix)

    def list_obsolete(self, names: Iterable[str]) -> None:
        """Name the earlier frames that no new frame replaces. This comes before the manifest."""
        write_whole(self.folder / OBSOLETE, [json.dumps(sorted(names)).encode()], overwrite=False)

    def settle(self) -> None:
        """Put the staged run in the earlier one's place if it is whole, and otherwise discard it."""
        if os.path.isdir(self.folder) and not os.path.islink(self.folder):
            with writing(self._output.folder):
                if self.record.manifest.exists():
                    self._exchange()
                shutil.rmtree(self.folder)

    def _exchange(self) -> None:
        """While the folder holds frames of both runs, it has a marker and no manifest."""
        output = self._output
        with suppress(FileNotFoundError):
            self.record.marker.replace(output.marker)
        output.manifest.unlink(missing_ok=True)
        for name in filter(output.could_list, obsolete_names(self.folder)):
            with suppress(FileNotFoundError, IsADirectoryError):
                (output.folder / name).unlink()
        for name in filter(output.could_list, os.listdir(self.folder)):
            (self.folder / name).replace(output.folder / name)
        output.marker.unlink(missing_ok=True)
        self.record.manifest.replace(output.manifest)
