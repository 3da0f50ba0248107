"""A run of images, as one output of a batch."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpuconv.planning.spec import Spec
from gpuconv.sinks.images import ImagesSink


class BatchImagesSink(ImagesSink):
    """The batch has looked at the folder already. Its manifest names files as they were given, as `convert`'s does."""

    shown: Mapping[str, str] = {}

    def _existing(self) -> list[Path]:
        return []

    def _description(self, spec: Spec, source: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
        def as_given(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(as_given, value))
            return self.shown.get(value, value) if isinstance(value, str) and os.path.isabs(value) else value

        found = super()._description(spec, source, settings)
        return found | {
            part: {key: as_given(one) for key, one in found[part].items()} for part in ("source", "settings")
        }
