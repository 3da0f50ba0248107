"""How a video's sound is cut to its frames, as FFmpeg's arguments."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from gpuconv.planning.codecs import Container
from gpuconv.sources.tracks import OtherTracks
from gpuconv.sources.video.command import input_arguments, seek_arguments

_INDEXED = ("mov", "matroska")  # where a seek is sure
_RUN_UP = 2  # seconds that are decoded before a cut
_USUAL_LAYOUTS = "aformat=channel_layouts=7.1|5.1|stereo|mono"
# At each join, the sound takes the picture's new offset.
_JOINS_SO_FAR = "st(0,ld(0)+lt(PTS+0.1/TB,PREV_INPTS));"
_MOST_JOINS = 3000  # that fit in one argument


class Attempt(NamedTuple):
    opening: list[str]  # of the second input
    coding: list[str]
    loss: str | None = None


def attempts(sound: OtherTracks, container: Container, start: Fraction, length: Fraction | None) -> Iterator[Attempt]:
    """The ways to bring it in, best first. `start` is the first frame's time in the source."""
    start += sound.origin
    if (
        not start
        and length is None
        and sound.contents.container in _INDEXED
        and set(sound.contents.codecs("audio")) <= set(container.sounds)
    ):
        yield Attempt(input_arguments(), ["-map", "1:a", "-c:a", "copy"])

    seek = (
        seek_arguments(start - _RUN_UP)
        if sound.contents.container in _INDEXED and start - sound.origin > _RUN_UP
        else []
    )
    shift = f"{_added([0, *sound.joins[:_MOST_JOINS]])}-({float(start)!r})"
    filters = [
        f"asetpts='{_JOINS_SO_FAR}PTS+round(({shift})/TB)'",
        "atrim=start=0",
        # Silence fills gaps. None is put in front, since FFmpeg would do so again at each change of channels.
        "aresample=async=1:min_hard_comp=0.01",
        *[f"atrim=end={float(length or 0):.6f}"] * (length is not None),
    ]

    def coded(tracks: str, *more: str, loss: str | None = None) -> Attempt:
        coding = ["-map", tracks, "-af", ",".join([*filters, *more]), "-c:a", *container.sound_arguments.split()]
        return Attempt(seek + input_arguments(), coding, loss)

    if container.sound_arguments.startswith("libopus"):  # which takes few layouts by their names
        yield coded("1:a", _USUAL_LAYOUTS)
    else:
        yield coded("1:a")
        yield coded("1:a", _USUAL_LAYOUTS, loss="The audio's channels are mixed down, since AAC cannot hold them.")
    if len(sound.contents.codecs("audio")) > 1:
        yield coded("1:a:0", _USUAL_LAYOUTS, loss="Only the first audio track is kept: FFmpeg cannot convert them all.")


def _added(seconds: Sequence[Fraction | int], first: int = 0) -> str:
    """The one that variable 0 counts to, by halves, since FFmpeg limits an expression's depth."""
    if half := len(seconds) // 2:
        return f"if(lt(ld(0),{first + half}),{_added(seconds[:half], first)},{_added(seconds[half:], first + half)})"
    return f"{float(seconds[0]):.6f}"
