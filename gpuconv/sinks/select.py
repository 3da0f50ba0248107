"""From a target to its sink."""

from typing import Any

from gpuconv.sinks.base import Sink
from gpuconv.sinks.files import ImageSink, RawSink
from gpuconv.sinks.images import ImagesSink
from gpuconv.sinks.target import Target
from gpuconv.sources.base import Source


def open_sink(target: Target, source: Source, overwrite: bool) -> Sink[Any]:
    if target.kind == "images":
        assert target.path
        return ImagesSink(target.path, target.pattern, source, overwrite)
    return (ImageSink if target.kind == "image" else RawSink)(target.path, source.identity, overwrite)
