"""How a video's sound is cut to its frames, as FFmpeg's arguments."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from gpuconv.planning.codecs import Container
from gpuconv.sources.clock import Soundtrack
from gpuconv.sources.video.command import carrying_on, input_arguments, seek_arguments

_INDEXED = ("mov", "matroska")  # where a seek is sure, and the clock never starts again
_RUN_UP = 2  # seconds that are decoded before a cut
_OPUS_LAYOUTS = "aformat=channel_layouts=7.1|5.1|stereo|mono"


class Attempt(NamedTuple):
    opening: list[str]  # of the second input
    coding: list[str]
    loss: str | None = None


def attempts(sound: Soundtrack, container: Container, start: Fraction, length: Fraction | None) -> Iterator[Attempt]:
    """The ways to bring it in, best first. `start` is the first frame's time in the source."""
    start += sound.origin
    if not start and length is None and sound.container in _INDEXED and set(sound.codecs) <= set(container.sounds):
        yield Attempt(input_arguments(), ["-map", "1:a", "-c:a", "copy"])

    seek = seek_arguments(start - _RUN_UP) if sound.container in _INDEXED and start - sound.origin > _RUN_UP else []
    filters = [
        *[f"asetpts={carrying_on('NB_SAMPLES/SR/TB', least='0.25/TB')}"] * (sound.container not in _INDEXED),
        f"asetpts=PTS-round({float(start)!r}/TB)",
        "atrim=start=0",
        # Silence fills gaps. None is put in front, since FFmpeg would do so again at each change of channels.
        "aresample=async=1",
        *[f"atrim=end={float(length or 0):.6f}"] * (length is not None),
        *[_OPUS_LAYOUTS] * container.sound_arguments.startswith("libopus"),
    ]
    coding = ["-af", ",".join(filters), "-c:a", *container.sound_arguments.split()]
    yield Attempt(seek + input_arguments(), ["-map", "1:a", *coding])
    if len(sound.codecs) > 1:
        loss = "Only the first audio track is kept, since FFmpeg cannot convert them all."
        yield Attempt(seek + input_arguments(), ["-map", "1:a:0", *coding], loss)
