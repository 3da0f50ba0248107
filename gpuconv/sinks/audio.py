"""How an audio track is cut to the frames, as FFmpeg's arguments."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from gpuconv.filetypes.demuxers import seek_arguments
from gpuconv.filetypes.streams import OtherTracks, StreamInfo
from gpuconv.model.codecs import Container
from gpuconv.sinks.tracks import Span, TrackEncoding

_INDEXED = ("mov", "matroska")  # where a seek is sure
_RUN_UP = 2  # seconds that are decoded before a cut
_USUAL_LAYOUTS = "aformat=channel_layouts=7.1|5.1|stereo|mono"
# At each join, the audio takes the picture's new offset.
_JOINS_SO_FAR = "st(0,ld(0)+lt(PTS+0.1/TB,PREV_INPTS));"
_MOST_JOINS = 3000  # that fit in one argument


def seek(tracks: OtherTracks, span: Span) -> list[str]:
    """The arguments that go before the input, to skip the audio that comes long before the span."""
    is_far = span.start > _RUN_UP
    return seek_arguments(span.start - _RUN_UP) if is_far and tracks.info.container in _INDEXED else []


def codings(stream: StreamInfo, tracks: OtherTracks, container: Container, span: Span) -> Iterator[TrackEncoding]:
    """The ways to write the track, best first."""
    is_whole = not (span.start or span.is_cut)
    if is_whole and tracks.info.container in _INDEXED and stream.codec in container.audio:
        yield TrackEncoding(container.muxer, ["-c", "copy"])

    shift = f"{_added([0, *tracks.joins[:_MOST_JOINS]])}-({float(span.start)!r})"
    filters = [
        f"asetpts='{_JOINS_SO_FAR}PTS+round(({shift})/TB)'",
        "atrim=start=0",
        # Silence fills gaps. None is put in front, since FFmpeg would do so again at each change of channels.
        "aresample=async=1:min_hard_comp=0.01",
        *([f"atrim=end={float(span.length):.6f}"] if span.is_cut else []),
    ]

    def encoded(*more: str, loss: str | None = None) -> TrackEncoding:
        arguments = ["-af", ",".join([*filters, *more]), "-c:a", *container.audio_arguments.split()]
        return TrackEncoding(container.muxer, arguments, loss)

    is_opus = container.audio_arguments.startswith("libopus")
    # Opus has these channels, and FFmpeg's encoder takes them only under the name of a layout with back speakers.
    yield encoded(_USUAL_LAYOUTS) if is_opus and stream.channel_layout.endswith("(side)") else encoded()
    yield encoded(_USUAL_LAYOUTS, loss=f"is mixed down, since {'Opus' if is_opus else 'AAC'} cannot hold its channels.")


def _added(seconds: Sequence[Fraction | int], first: int = 0) -> str:
    """The one that variable 0 counts to, by halves, since FFmpeg limits an expression's depth."""
    if half := len(seconds) // 2:
        return f"if(lt(ld(0),{first + half}),{_added(seconds[:half], first)},{_added(seconds[half:], first + half)})"
    return f"{float(seconds[0]):.6f}"
