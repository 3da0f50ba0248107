"""`gpuconv.probe`."""

import os
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gpuconv.job import Warnings, check_call, enough_memory
from gpuconv.options import PROBE_OPTIONS, Options
from gpuconv.planning.describe import colour_json, picture_text
from gpuconv.planning.geometry import AS_IT_IS, FLIPS, ROTATIONS, Orientation, squared
from gpuconv.planning.idle import refuse_idle_input_flags
from gpuconv.planning.light import HLG_PEAK, PRIMARIES_NAMES
from gpuconv.planning.spec import source_colour
from gpuconv.sources.detect import open_source


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What an input is. Its fields are the keys of `--json`, and whatever does not apply is None."""

    input: str
    kind: str  # "video", "image", "sequence", "array" or "raw"
    size: list[int]  # upright, with square pixels
    stored_size: list[int]
    format: str
    pixel_aspect: float
    rotation: int  # the clockwise degrees that turn it upright,
    mirrored: bool  # and whether it is then flipped left to right
    matrix: dict[str, str] | None  # these four each have a `value`, and are `from` a tag, a guess or a flag
    range: dict[str, str] | None
    siting: dict[str, str] | None
    transfer: dict[str, str]
    primaries: str | None  # as tagged
    peak: float | None  # the nits that a tone map starts from
    icc_profile: bool
    frames: int | None
    frames_exact: bool  # a long video's may be an estimate
    duration: float | None = None
    frame_rate: float | None = None
    frame_rate_guessed: bool | None = None
    variable_rate: bool | None = None
    container: str | None = None
    codec: str | None = None
    field_order: str | None = None  # "top" or "bottom", if it is interlaced
    video_streams: int | None = None
    audio: list[str] = field(default_factory=list)  # each track's codec
    summary: str
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@enough_memory()
def probe(input: str | os.PathLike[str], *, preview: str | os.PathLike[str] | None = None, **options: object) -> Probe:
    """Say what an input is, and for each colour property whether it is tagged or guessed.

    It takes the options that describe an input, such as `in_format`, `in_matrix` and `stream`. The description is
    that of the first frame. Damage that it comes across is a warning.
    """
    check_call(input=input)
    parsed = Options.parse(options)
    parsed.refuse((name for name in options if name not in PROBE_OPTIONS), "does not apply to probe. Leave it out.")
    gathered = Warnings()
    with closing(open_source(input, replace(parsed, keep_going=True), gathered.add)) as source:
        source.start()
        first = source.next_header()
        assert first, "a source refuses an empty selection"
        picture, tags, colour = first.picture, first.picture.tags, source_colour(first.picture, parsed)
        refuse_idle_input_flags(picture.format, parsed)
        details = source.details(first)
    gathered.issue()
    rotation, mirrored = _turn_and_flip(picture.righting)
    return Probe(
        input=os.fspath(input),
        kind=source.kind,
        size=list(picture.righting.apply(squared(picture.size, picture.pixel_aspect))),
        stored_size=list(picture.size),
        format=picture.format.name,
        pixel_aspect=float(picture.pixel_aspect),
        rotation=rotation,
        mirrored=mirrored,
        primaries=PRIMARIES_NAMES.get(tags.primaries or 0),
        peak={"pq": tags.light.peak, "hlg": HLG_PEAK}.get(colour.values.transfer or ""),
        icc_profile=bool(tags.icc_profile),
        summary=picture_text(picture, colour, origins=True),
        warnings=gathered.messages,
        **colour_json(colour),
        **details,
    )


def _turn_and_flip(righting: Orientation) -> tuple[int, bool]:
    turns = {"0": AS_IT_IS, **ROTATIONS}
    return next(
        (int(degrees), flip != AS_IT_IS)
        for degrees, turn in turns.items()
        for flip in (AS_IT_IS, FLIPS["h"])
        if turn.then(flip) == righting
    )
