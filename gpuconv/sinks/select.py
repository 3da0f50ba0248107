"""From a target to its sink."""

from collections.abc import Callable
from typing import Any

from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.png import encode_png
from gpuconv.filetypes.target import Target
from gpuconv.options.table import DEFAULT_QUALITY, Options
from gpuconv.sinks.base import Encoder, Sink, SinkInput
from gpuconv.sinks.files import ArraySink, ImageSink, RawSink, Y4mSink
from gpuconv.sinks.images import ImagesSink


def open_sink(target: Target, reader: SinkInput, options: Options) -> Sink[Any]:
    if target.kind in ("raw", "array"):
        return (RawSink if target.kind == "raw" else ArraySink)(target.path, reader.identities, options.overwrite)
    if target.kind == "y4m":
        return Y4mSink(target.path, reader, options.overwrite)
    if target.kind == "video":
        from gpuconv.sinks.video import VideoSink

        return VideoSink(target, reader, options)
    assert target.path
    encoder = image_encoder(target, options, reader.source.warn)
    if target.kind == "images":
        return ImagesSink(target.path, target.pattern, encoder, reader, options)
    return ImageSink(target.path, encoder, reader.identities, options.overwrite)


def image_encoder(target: Target, options: Options, warn: Callable[[str], None]) -> Encoder:
    is_png, small = target.file_type != "JPEG", options.png == "small"

    def encode(frame: ConvertedFrame) -> Pieces:
        exif = None
        if frame.info.exif:
            from gpuconv.filetypes.exif import updated_exif

            if not (exif := updated_exif(frame.info.exif, frame.spec)):
                warn("EXIF that is broken, or longer than 64 KiB, is not kept.")
        if is_png:
            return encode_png(frame, exif, small=small)
        from gpuconv.filetypes.jpeg import MOST_PROFILE_BYTES, encode_jpeg

        if len(frame.spec.result.tags.icc_profile or b"") > MOST_PROFILE_BYTES:
            warn("The colour profile is too large for a JPEG, and is left out. Write a PNG to keep it.")
        return [*encode_jpeg(frame.result, frame.spec.result, exif, quality=options.quality or DEFAULT_QUALITY)]

    return Encoder(encode, wants_png=is_png and not small)
