"""`gpuconv.probe`."""

import os
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gpuconv.engine.public_calls import WarningQueue, check_arguments, enough_memory
from gpuconv.errors import Error, UsageError
from gpuconv.guessing.candidates import Candidate
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Orientation, square_pixel_size
from gpuconv.model.hdr import HLG_PEAK, PRIMARIES_NAMES
from gpuconv.options.table import PROBE_OPTIONS, Options, parse_value, refuse
from gpuconv.planning.applicability import inapplicable_input_options
from gpuconv.planning.describe import colour_json, frame_format_text
from gpuconv.planning.spec import source_colour
from gpuconv.sources.detect import UndescribedError, is_named_file, may_hold_raw_frames
from gpuconv.sources.inputs import InputReader
from gpuconv.sources.raw import LengthMismatchError, RawSource

# With one of these, a file is described in full or not at all.
_BEYOND_GUESSING = ("in_planes", "in_frame_bytes", "in_dtype", "in_white")


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What an input is. Its fields are the keys of `--json`, and whatever does not apply is None.

    An undescribed raw file is told of as its first candidate has it. With no candidate, all but its kind is unknown.
    """

    input: str
    kind: str  # "video", "image", "sequence", "array" or "raw"
    size: list[int] | None = None  # upright, with square pixels
    stored_size: list[int] | None = None
    format: str | None = None
    pixel_aspect: float = 1.0
    rotation: int = 0  # the clockwise degrees that turn it upright,
    mirrored: bool = False  # and whether it is then flipped left to right
    matrix: dict[str, str] | None = None  # these four each have a `value`, and are `from` a tag, a guess or a flag
    range: dict[str, str] | None = None
    siting: dict[str, str] | None = None
    transfer: dict[str, str] | None = None
    primaries: str | None = None  # as tagged
    peak: float | None = None  # the nits that a tone map starts from
    icc_profile: bool = False
    frames: int | None = None
    frames_exact: bool = False  # a long video's may be an estimate
    duration: float | None = None
    frame_rate: float | None = None
    frame_rate_guessed: bool | None = None
    variable_rate: bool | None = None
    container: str | None = None
    codec: str | None = None
    field_order: str | None = None  # "top" or "bottom", if it is interlaced
    video_streams: int | None = None
    audio: list[str] = field(default_factory=list)  # each track's codec
    candidates: list[Candidate] = field(default_factory=list)  # the layouts of an undescribed raw file, best first
    notes: list[str] = field(default_factory=list)  # what its content leaves open
    summary: str
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@enough_memory()
def probe(input: str | os.PathLike[str], *, preview: str | os.PathLike[str] | None = None, **options: object) -> Probe:
    """Say what an input is, and for each colour property whether it is tagged or guessed.

    It takes the options that describe an input, such as `in_format`, `in_matrix` and `stream`. The description is
    that of the first frame. Damage that it comes across is a warning.

    For a raw file that is not described, or whose length does not fit, it works out `candidates` from the content.
    `preview` names a picture to write, with the best of them side by side.
    """
    check_arguments(input=input)
    parsed = Options.parse(options)
    parsed.refuse((name for name in options if name not in PROBE_OPTIONS), "does not apply to probe. Leave it out.")
    name, sheet = os.fspath(input), None if preview is None else parse_value("preview", preview)
    if not sheet:
        parsed.refuse(["overwrite"], "replaces the picture of --preview, and there is none. Leave it out.")
    guessable = is_named_file(name) and not any(map(parsed.given, _BEYOND_GUESSING))
    gathered = WarningQueue()
    try:
        described, fits = _describe(name, parsed, gathered)
    except Error as error:
        if not (guessable and _wants_guessing(name, error)):
            raise
        described, fits, gathered = None, False, WarningQueue()
        if isinstance(error, LengthMismatchError):
            gathered.add(error.finding)
    if described and (fits or not guessable):
        if sheet:
            raise UsageError(f"--preview draws the guesses at a raw file, and none are made for {name}. Leave it out.")
        found = described
    else:
        found = _guess(name, parsed, sheet, described, gathered)
    gathered.issue()
    return found


def _wants_guessing(name: str, error: Error) -> bool:
    if isinstance(error, UndescribedError | LengthMismatchError):
        return True
    return may_hold_raw_frames(name, error)


def _guess(name: str, options: Options, preview: str | None, described: Probe | None, gathered: WarningQueue) -> Probe:
    """A description that gave some whole frames stands, with the candidates beside it."""
    from gpuconv.guessing.guess import guess

    guessed = guess(name, options, preview)
    if not described and guessed.candidates:
        best = Options.parse(guessed.candidates[0].options)
        chosen = {key: getattr(best, key) for key in guessed.candidates[0].options}
        described = _describe(name, replace(options, **chosen), gathered)[0]
    described = described or Probe(input=name, kind="raw", summary="an unknown layout", warnings=gathered.messages)
    return replace(described, candidates=guessed.candidates, notes=guessed.notes)


def _describe(name: str, parsed: Options, gathered: WarningQueue) -> tuple[Probe, bool]:
    """And whether the description fits the length."""
    with closing(InputReader(name, replace(parsed, keep_going=True), gathered.add)) as reader:
        source, first = reader.source, reader.first_frame_info()
        frame_format, tags, colour = (
            first.frame_format,
            first.frame_format.tags,
            source_colour(first.frame_format, parsed),
        )
        refuse(inapplicable_input_options(frame_format.format, parsed))
        details = source.details()
    rotation, mirrored = _turn_and_flip(frame_format.orientation)
    found = Probe(
        input=name,
        kind=source.kind,
        size=list(frame_format.orientation.apply(square_pixel_size(frame_format.visible, frame_format.pixel_aspect))),
        stored_size=list(frame_format.visible),
        format=frame_format.format.name,
        pixel_aspect=float(frame_format.pixel_aspect),
        rotation=rotation,
        mirrored=mirrored,
        primaries=PRIMARIES_NAMES.get(tags.primaries or 0),
        peak={"pq": tags.hdr.peak, "hlg": HLG_PEAK}.get(colour.values.transfer or ""),
        icc_profile=bool(tags.icc_profile),
        summary=frame_format_text(frame_format, colour, origins=True),
        warnings=gathered.messages,
        **colour_json(colour),
        **details,
    )
    return found, not isinstance(source, RawSource) or source.fits


def _turn_and_flip(orientation: Orientation) -> tuple[int, bool]:
    turns = {"0": UNROTATED, **ROTATIONS}
    return next(
        (int(degrees), flip != UNROTATED)
        for degrees, turn in turns.items()
        for flip in (UNROTATED, FLIPS["h"])
        if turn.then(flip) == orientation
    )
