"""The sinks that write a run of images as one output of a batch."""

from pathlib import Path
from typing import Any

from gpuconv.batching.fingerprints import is_truncated_image
from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, SinkInput
from gpuconv.sinks.entries import FileNames
from gpuconv.sinks.images import ImagesSink
from gpuconv.system.atomic import write_atomically


class BatchImagesSink(ImagesSink):
    """An `ImagesSink` that can use what the batch record knows.

    `own` means that the record shows the earlier run to be a batch's output, even if its manifest is lost or truncated.
    """

    def __init__(
        self, target: Target, encoder: Encoder, reader: SinkInput, options: Options, names: FileNames, own: bool
    ) -> None:
        assert target.path and target.pattern
        self._is_own_output = own
        # Outputs with a prefix share their folder, and listing that folder for every output would take too long.
        self._lists_folder = not target.pattern.prefix
        super().__init__(target.path, target.pattern, encoder, reader, options, names)
        # If other files are named like frames, the run is staged, so that a failure leaves no new frame among them.
        self._replaces_a_run |= bool(self._strays)

    def _earlier_frames(self) -> set[str]:
        return super()._earlier_frames() or (self._named_like_frames() if self._is_own_output else set())

    def _refuse_foreign_manifest(self) -> None:
        if not self._is_own_output:
            super()._refuse_foreign_manifest()


class RepairingSink(BatchImagesSink):
    """Writes only the lost and the truncated files of a finished run. The others stay, because they may be edited."""

    def encode(self, frame: ConvertedFrame) -> Pieces:
        return []  # `_store` encodes the frame, if it is needed.

    @property
    def wants_png(self) -> bool:
        return False

    def finish(self) -> None:
        if not self._output.earlier_files():  # The manifest is lost or truncated, so it is written again.
            self._earlier.clear()
            super().finish()

    def _begin(self) -> None:
        self._start_staging(None)  # Only the manifest is staged.

    def _store(self, path: Path, entry: dict[str, Any], frame: ConvertedFrame, payload: Pieces) -> None:
        self._record.add(entry)
        is_lost = not path.exists()
        if is_lost or is_truncated_image(path):
            image = b"".join(self._encoder.encode(frame))
            # An editor may leave bytes after the end of an image. Such a file only looks truncated, and must stay.
            if is_lost or image.startswith(path.read_bytes()):
                self.bytes_written += write_atomically(path, [image], overwrite=not is_lost)
                return
        self.bytes_kept += path.stat().st_size
