"""From a target to its sink."""

from collections.abc import Callable
from typing import Any

from gpuconv.options import DEFAULT_QUALITY, Options
from gpuconv.sinks.base import Converted, Encoder, Pieces, Sink
from gpuconv.sinks.files import ArraySink, ImageSink, RawSink, Y4mSink
from gpuconv.sinks.images import ImagesSink
from gpuconv.sinks.png import encode_png
from gpuconv.sinks.target import Target
from gpuconv.sources.feed import Feed


def open_sink(target: Target, feed: Feed, options: Options) -> Sink[Any]:
    if target.kind in ("raw", "array"):
        return (RawSink if target.kind == "raw" else ArraySink)(target.path, feed.identities, options.overwrite)
    if target.kind == "y4m":
        return Y4mSink(target.path, feed, options.overwrite)
    if target.kind == "video":
        from gpuconv.sinks.video import VideoSink

        return VideoSink(target, feed, options)
    assert target.path
    encoder = image_encoder(target, options, feed.source.warn)
    if target.kind == "images":
        return ImagesSink(target.path, target.pattern, encoder, feed, options)
    return ImageSink(target.path, encoder, feed.identities, options.overwrite)


def image_encoder(target: Target, options: Options, warn: Callable[[str], None]) -> Encoder:
    is_png, small = target.file_type != "JPEG", options.png == "small"

    def encode(frame: Converted) -> Pieces:
        exif = None
        if frame.header.exif:
            from gpuconv.exif import updated_exif

            if not (exif := updated_exif(frame.header.exif, frame.spec)):
                warn("EXIF that is broken, or longer than 64 KiB, is not kept.")
        if is_png:
            return encode_png(frame, exif, small=small)
        from gpuconv.sinks.jpeg import MOST_PROFILE_BYTES, encode_jpeg

        if len(frame.spec.result.tags.icc_profile or b"") > MOST_PROFILE_BYTES:
            warn("The colour profile is too large for a JPEG, and is left out. Write a PNG to keep it.")
        return [*encode_jpeg(frame.result, frame.spec.result, exif, quality=options.quality or DEFAULT_QUALITY)]

    return Encoder(encode, wants_png=is_png and not small)
