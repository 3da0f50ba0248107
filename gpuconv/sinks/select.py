"""Opens the sink that writes a target."""

from typing import Any

from gpuconv.filetypes.converted import ConvertedFrame, Pieces
from gpuconv.filetypes.negotiation import Negotiation, check_size
from gpuconv.filetypes.output_types import Warn
from gpuconv.filetypes.target import Target
from gpuconv.options.table import Options
from gpuconv.sinks.base import Encoder, Sink, SinkInput
from gpuconv.sinks.entries import FileNames
from gpuconv.sinks.files import ArraySink, ImageSink, RawSink, Y4mSink
from gpuconv.sinks.images import ImagesSink, exif_to_keep
from gpuconv.sinks.retiming import EvenTimesSink, LastFrameSink
from gpuconv.sinks.sheets import SheetSink


def open_sink(
    target: Target, negotiation: Negotiation, reader: SinkInput, options: Options, names: FileNames | None = None
) -> Sink[Any]:
    def open_for(input: SinkInput) -> Sink[Any]:
        return _open_by_type(target, negotiation, input, options, names or {})

    if options.out_fps:
        return EvenTimesSink(reader, options.out_fps, open_for)
    # y4m has no durations, so there is nothing to extend.
    has_durations = target.has_times and target.type.kind != "y4m" and not options.tile
    return LastFrameSink(open_for(reader), reader) if options.dedupe and has_durations else open_for(reader)


def _open_by_type(
    target: Target, negotiation: Negotiation, reader: SinkInput, options: Options, names: FileNames
) -> Sink[Any]:
    kind = target.type.kind
    if kind in ("raw", "array"):
        return (RawSink if kind == "raw" else ArraySink)(target.path, reader.identities, options.overwrite)
    if kind == "y4m":
        return Y4mSink(target.path, reader, options.overwrite)
    if kind == "video":
        from gpuconv.sinks.video import VideoSink

        return VideoSink(target, negotiation, reader, options)
    encoder = image_encoder(target, negotiation, options, reader.source.warn)
    return in_sheets(_open_image_sink(target, encoder, reader, options, names), target, options)


def in_sheets(sink: Sink[Any], target: Target, options: Options) -> Sink[Any]:
    """With --tile, return a sink that gives contact sheets to `sink`. Otherwise return `sink` itself."""
    return SheetSink(sink, options.tile, target) if options.tile else sink


def _open_image_sink(
    target: Target, encoder: Encoder, reader: SinkInput, options: Options, names: FileNames
) -> Sink[Any]:
    if target.archive:
        from gpuconv.sinks.archive import ArchiveSink

        return ArchiveSink(target, encoder, reader, options, names)
    assert target.path
    if target.pattern:
        return ImagesSink(target.path, target.pattern, encoder, reader, options, names)
    if target.may_be_animated and not options.tile:
        from gpuconv.sinks.animation import AnimationSink

        return AnimationSink(target, encoder, reader, options)
    return ImageSink(target.path, encoder, reader.identities, options)


def image_encoder(target: Target, negotiation: Negotiation, options: Options, warn: Warn) -> Encoder:
    """Return the encoder of an image type, bound to the options of this conversion."""

    def encode(frame: ConvertedFrame) -> Pieces:
        assert target.type.encoder
        check_size(target.type, frame.spec.result.size)  # A later frame may be larger than the first.
        return target.type.encoder(frame, exif_to_keep(frame, warn), options, warn)

    return Encoder(encode, wants_png=negotiation.fast_png)
