"""From a target to its sink."""

from functools import partial
from typing import Any

from gpuconv.options import DEFAULT_QUALITY, Options
from gpuconv.sinks.base import Encoder, Sink
from gpuconv.sinks.files import ArraySink, ImageSink, RawSink
from gpuconv.sinks.images import ImagesSink
from gpuconv.sinks.png import encode_png
from gpuconv.sinks.target import Target
from gpuconv.sources.feed import Feed


def open_sink(target: Target, feed: Feed, options: Options) -> Sink[Any]:
    if target.kind in ("raw", "array"):
        return (RawSink if target.kind == "raw" else ArraySink)(target.path, feed.identities, options.overwrite)
    assert target.path
    encoder: Encoder = encode_png
    if target.file_type == "JPEG":
        from gpuconv.sinks.jpeg import encode_jpeg

        encoder = partial(encode_jpeg, quality=options.quality or DEFAULT_QUALITY)
    if target.kind == "images":
        return ImagesSink(target.path, target.pattern, encoder, feed, options.overwrite)
    return ImageSink(target.path, encoder, feed.identities, options.overwrite)
