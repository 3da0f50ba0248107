"""A run of images, as one output of a batch."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpuconv.batching.outputs import is_cut_image
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Options
from gpuconv.planning.spec import Spec
from gpuconv.sinks.base import Encoder, SinkInput
from gpuconv.sinks.images import ImagesSink
from gpuconv.system.atomic import write_atomically


class BatchImagesSink(ImagesSink):
    """Its manifest names files as they were given, as `convert`'s does."""

    def __init__(
        self, target: Target, encoder: Encoder, reader: SinkInput, options: Options, shown: Mapping[str, str], own: bool
    ) -> None:
        """`own` says that the record shows the earlier run to be the batch's, even if its manifest is lost or cut."""
        assert target.path and target.pattern
        self._shown, self._own = shown, own
        self._lists_folder = not target.pattern.prefix  # one that other outputs share is too long to list for each
        super().__init__(target.path, target.pattern, encoder, reader, options)
        self._replaces_a_run |= bool(self._strays)  # so that a failure leaves no frame among them

    def _earlier_frames(self) -> set[str]:
        return super()._earlier_frames() or (self._named_like_frames() if self._own else set())

    def _refuse_foreign_manifest(self) -> None:
        if not self._own:
            super()._refuse_foreign_manifest()

    def _description(self, spec: Spec, source: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
        def as_given(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(as_given, value))
            return self._shown.get(value, value) if isinstance(value, str) and os.path.isabs(value) else value

        found = super()._description(spec, source, settings)
        return found | {
            part: {key: as_given(one) for key, one in found[part].items()} for part in ("source", "settings")
        }


class RepairingSink(BatchImagesSink):
    """Writes only the files of a finished run that are lost or cut short. The others may have been retouched."""

    def encode(self, frame: ConvertedFrame) -> Pieces:
        return []  # until the frame is known to be needed

    @property
    def wants_png(self) -> bool:
        return False

    def finish(self) -> None:
        if not self._output.earlier_files():
            self._earlier.clear()
            super().finish()

    def _begin(self) -> None:
        self._start_staging(None)  # for the manifest alone

    def _store(self, path: Path, entry: dict[str, Any], frame: ConvertedFrame, payload: Pieces) -> None:
        self._record.add(entry)
        is_lost = not path.exists()
        if is_lost or is_cut_image(path):
            whole = b"".join(self._encoder.encode(frame))
            # An editor may leave bytes after a picture's end, and then the file only looks cut.
            if is_lost or whole.startswith(path.read_bytes()):
                self.bytes_written += write_atomically(path, [whole], overwrite=not is_lost)
                return
        self.bytes_kept += path.stat().st_size
