"""Makes the content of a manifest, for a run of images in a folder or in an archive."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from gpuconv.filetypes.converted import ConvertedFrame
from gpuconv.model.frames import FrameInfo
from gpuconv.model.patterns import Pattern
from gpuconv.options.table import Options
from gpuconv.planning.describe import reading_json, settings_json, source_json
from gpuconv.planning.spec import Spec
from gpuconv.sinks.base import Origin

# A batch opens files by absolute paths. This maps those to the paths that the user gave, which a manifest shows.
FileNames: TypeAlias = Mapping[str, str]


def listed_time(info: FrameInfo) -> float:
    """Return a frame's time as manifests and indexes give it: in seconds, rounded to a microsecond."""
    return round(float(info.time), 6)


class RunEntries:
    """Gives each image of a run its name and its entry in the manifest."""

    def __init__(self, pattern: Pattern, source: Origin, options: Options, names: FileNames) -> None:
        self._pattern, self._source, self._options, self._names = pattern, source, options, names
        self._first: Spec | None = None
        self.count = 0  # the number of images so far

    def add(self, frame: ConvertedFrame) -> dict[str, Any]:
        """Return the entry of the next image."""
        name = self._pattern.name(self.count if self._options.number == "sequence" else frame.index)
        self.count += 1
        entry: dict[str, Any] = {"file": name, "index": frame.index, "time": listed_time(frame.info)}
        if frame.cells:
            entry["cells"] = [
                {"index": info.index, "time": listed_time(info), "box": list(box)} for info, box in frame.cells
            ]
        spec = frame.spec.as_reported
        self._first = self._first or spec
        return entry if spec is self._first or spec == self._first else entry | self._description(spec, {}, {})

    def head(self) -> dict[str, Any]:
        """Return the members of the manifest that come before its list of frames."""
        assert self._first
        origin = {"path": self._source.name, "kind": self._source.kind}
        return self._description(self._first, origin, reading_json(self._options))

    def _description(self, spec: Spec, source: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "source": {key: self._as_given(value) for key, value in (source | source_json(spec)).items()},
            "settings": {key: self._as_given(value) for key, value in (settings_json(spec) | settings).items()},
            "transform": spec.transform,
        }

    def _as_given(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._as_given, value))
        return self._names.get(value, value) if isinstance(value, str) and os.path.isabs(value) else value
