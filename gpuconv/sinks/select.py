"""Opens the sink that writes a target."""

from typing import Any

from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.negotiation import Negotiation
from gpuconv.filetypes.output_types import Warn
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, Sink, SinkInput
from gpuconv.sinks.files import ArraySink, ImageSink, RawSink, Y4mSink
from gpuconv.sinks.images import ImagesSink


def open_sink(target: Target, negotiation: Negotiation, reader: SinkInput, options: Options) -> Sink[Any]:
    kind = target.type.kind
    if kind in ("raw", "array"):
        return (RawSink if kind == "raw" else ArraySink)(target.path, reader.identities, options.overwrite)
    if kind == "y4m":
        return Y4mSink(target.path, reader, options.overwrite)
    if kind == "video":
        from gpuconv.sinks.video import VideoSink

        return VideoSink(target, negotiation, reader, options)
    assert target.path
    encoder = image_encoder(target, negotiation, options, reader.source.warn)
    if target.pattern:
        return ImagesSink(target.path, target.pattern, encoder, reader, options)
    return ImageSink(target.path, encoder, reader.identities, options)


def image_encoder(target: Target, negotiation: Negotiation, options: Options, warn: Warn) -> Encoder:
    """Return the encoder of an image type, bound to the options of this conversion."""

    def encode(frame: ConvertedFrame) -> Pieces:
        assert target.type.encoder
        exif = None
        if frame.info.exif:
            from gpuconv.filetypes.exif import updated_exif

            if not (exif := updated_exif(frame.info.exif, frame.spec)):
                warn("The EXIF data is broken, or longer than 64 KiB, so it is not kept.")
        return target.type.encoder(frame, exif, options, warn)

    return Encoder(encode, wants_png=negotiation.fast_png)
