"""An image for each frame, and their manifest."""

import os
from pathlib import Path
from typing import Any

from gpuconv.errors import OutputError
from gpuconv.options import Options
from gpuconv.patterns import Pattern
from gpuconv.planning.describe import reading_json, settings_json, source_json
from gpuconv.planning.spec import Spec
from gpuconv.sinks.atomic import refuse_existing, refuse_input, write_whole, writing
from gpuconv.sinks.base import Converted, Encoder, Pieces, Sink
from gpuconv.sinks.manifest import Record
from gpuconv.sources.feed import Feed
from gpuconv.wording import counted


class ImagesSink(Sink[Pieces]):
    def __init__(self, folder: Path, pattern: Pattern, encoder: Encoder, feed: Feed, options: Options) -> None:
        self._folder, self._pattern, self._source, self._options = folder, pattern, feed.source, options
        self._encoder, self._overwrite, self._frames = encoder, options.overwrite, 0
        self.wants_png = encoder.wants_png
        self._record = Record(folder, pattern.prefix)
        self._first: Spec | None = None
        self._strays: set[str] = set()  # files that look like this run's, and are no run's that is known
        inputs = feed.identities
        with writing(folder):
            for path in self._existing():
                if path.is_file():
                    refuse_input(path, path.lstat(), inputs)
                if not self._overwrite:
                    raise OutputError(
                        f"{path} exists. Add --overwrite to replace the earlier run, or choose another output."
                    )

    def encode(self, frame: Converted) -> Pieces:
        return self._encoder.encode(frame)

    def write(self, frame: Converted, payload: Pieces) -> None:
        name = self._pattern.name(self._frames if self._options.number == "sequence" else frame.index)
        self._frames += 1
        entry: dict[str, Any] = {"file": name, "index": frame.index, "time": round(float(frame.header.time), 6)}
        with writing(self._folder):
            if self._first is None:
                self._first = frame.spec
                self._start()
            elif frame.spec != self._first:
                entry |= self._description(frame.spec, {}, {})
            if not self._overwrite and os.path.lexists(self._folder / name):  # before the marker claims it
                raise refuse_existing(self._folder / name)
            self._record.add(entry)
        self._strays.discard(name)
        self.bytes_written += write_whole(self._folder / name, payload, overwrite=self._overwrite)

    def finish(self) -> None:
        assert self._first
        source = self._source
        if self._strays:
            source.warn(
                f"{self._folder} also holds {counted(len(self._strays), 'file')} named like frames, such as "
                f"{min(self._strays)}. No earlier manifest lists them, so they were left alone."
            )
        with writing(self._record.manifest):
            origin = {"path": source.name, "kind": source.kind}
            self._record.finish(self._description(self._first, origin, reading_json(self._options)), self.announce)

    def close(self) -> None:
        self._record.close()

    def _description(self, spec: Spec, source: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "source": source | source_json(spec),
            "settings": settings_json(spec) | settings,
            "transform": spec.transform,
        }

    def _existing(self) -> list[Path]:
        """The files that this run could replace, its record first."""
        try:
            names = sorted(filter(self._pattern.matches, os.listdir(self._folder)))
        except FileNotFoundError:
            return []
        records = [path for path in (self._record.manifest, self._record.marker) if path.exists()]
        return records + [self._folder / name for name in names]

    def _start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if self._overwrite:
            earlier = sorted(filter(self._pattern.matches, self._record.earlier_files()))
            self._record.mark_unfinished(earlier)
            for name in earlier:
                (self._folder / name).unlink(missing_ok=True)
            self._record.marker.unlink()
            self._strays = {path.name for path in self._existing()}
        self._record.start()
