"""`gpuconv.probe`, which describes an input, and guesses the layout of a raw file that nothing describes."""

import os
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gpuconv.engine.public_calls import WarningQueue, enough_memory
from gpuconv.errors import Error, UsageError
from gpuconv.guessing.candidates import Candidate
from gpuconv.model.colour_space import PRIMARIES_NAMES
from gpuconv.model.geometry import FLIPS, ROTATIONS, UNROTATED, Orientation, square_pixel_size
from gpuconv.model.hdr import HLG_PEAK
from gpuconv.options.table import PROBE_OPTIONS, Options, parse_value, refuse
from gpuconv.planning.applicability import inapplicable_input_options
from gpuconv.planning.colour_management import source_colour, source_space
from gpuconv.planning.describe import colour_json, frame_format_text, source_space_json
from gpuconv.sources.detect import UndescribedError, may_hold_raw_frames
from gpuconv.sources.inputs import InputReader
from gpuconv.sources.memory import Input, resolve_input
from gpuconv.sources.raw import LengthMismatchError, RawSource, is_named_file
from gpuconv.system.unnamed_file import UnnamedFile

# The search cannot take these options into account, so with any of them the layout must be given in full.
_OPTIONS_THAT_PREVENT_GUESSING = ("in_planes", "in_frame_bytes", "in_dtype", "in_white")


@dataclass(frozen=True, kw_only=True)
class Probe:
    """The description of an input. Its fields are the keys of `--json`. A field that does not apply is None.

    For a raw file whose layout is guessed, the fields describe the first candidate. If there is no candidate, only the
    kind is known.
    """

    input: str
    kind: str  # "video", "image", "sequence", "array" or "raw"
    size: list[int] | None = None  # upright, with square pixels
    stored_size: list[int] | None = None
    format: str | None = None
    pixel_aspect: float = 1.0
    rotation: int = 0  # the clockwise rotation that makes the picture upright, in degrees
    mirrored: bool = False  # whether a left-right flip follows that rotation
    # Each of the next four has the keys "value" and "from". "from" is "tag", "guess" or "flag".
    matrix: dict[str, str] | None = None
    range: dict[str, str] | None = None
    siting: dict[str, str] | None = None
    transfer: dict[str, str] | None = None
    colorspace: dict[str, str] | None = None  # It has the same keys, and "from" may also be "profile".
    primaries: str | None = None  # as tagged
    peak: float | None = None  # the peak brightness that tone mapping assumes, in nits
    icc_profile: bool = False
    frames: int | None = None
    frames_exact: bool = False  # the frame count of a long video may be an estimate
    duration: float | None = None
    frame_rate: float | None = None
    frame_rate_guessed: bool | None = None
    variable_rate: bool | None = None
    container: str | None = None
    codec: str | None = None
    field_order: str | None = None  # "top" or "bottom", if the video is interlaced
    video_streams: int | None = None
    audio: list[str] = field(default_factory=list)  # each track's codec
    candidates: list[Candidate] = field(default_factory=list)  # the layouts of an undescribed raw file, best first
    notes: list[str] = field(default_factory=list)  # what the content of such a file does not show
    summary: str
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return asdict(self)


@enough_memory()
def probe(input: Input, *, preview: str | os.PathLike[str] | None = None, **options: object) -> Probe:
    """Describe an input, and say of each colour property whether it is tagged or guessed.

    `input` is a path, the bytes of a file, or a binary file object.

    The options are those that describe an input, such as `in_format`, `in_matrix` and `stream`. The result describes
    the first frame. Any damage that is noticed gives a warning.

    If a raw file is not described, or its length does not fit its description, `candidates` lists the layouts that
    its content suggests. `preview` names an image to write, which shows the best of them side by side.
    """
    parsed = Options.parse(options)
    parsed.refuse((name for name in options if name not in PROBE_OPTIONS), "does not apply to probe. Leave it out.")
    sheet = None if preview is None else parse_value("preview", preview)
    if not sheet:
        parsed.refuse(["overwrite"], "applies only to the image of --preview, which is not given. Leave it out.")
    input = resolve_input(input)
    is_file = isinstance(input, UnnamedFile) or is_named_file(input)
    guessable = is_file and not any(map(parsed.given, _OPTIONS_THAT_PREVENT_GUESSING))
    warnings = WarningQueue()
    try:
        result, fits = _describe(input, parsed, warnings)
    except Error as error:
        if not (
            guessable
            and (isinstance(error, UndescribedError | LengthMismatchError) or may_hold_raw_frames(input, error))
        ):
            raise
        result, fits, warnings = None, False, WarningQueue()
        if isinstance(error, LengthMismatchError):
            warnings.add(error.finding)
    if not result or (guessable and not fits):
        result = _with_candidates(input, parsed, sheet, result, warnings)
    elif sheet:
        raise UsageError(f"--preview draws guessed layouts, but the layout of {input} is not guessed. Leave it out.")
    warnings.issue()
    return result


def _with_candidates(
    input: str | UnnamedFile, options: Options, sheet: str | None, result: Probe | None, warnings: WarningQueue
) -> Probe:
    """Guess the layout, and add the candidates to `result`. Without a `result`, describe the best candidate.

    There is a `result` if the name and the flags describe at least one whole frame.
    """
    from gpuconv.guessing.guess import guess_layout

    candidates, notes = guess_layout(input, options, sheet)
    if not result and candidates:
        best = Options.parse(candidates[0].options)
        chosen = {key: getattr(best, key) for key in candidates[0].options}
        result = _describe(input, replace(options, **chosen), warnings)[0]
    result = result or Probe(input=str(input), kind="raw", summary="an unknown layout", warnings=warnings.messages)
    return replace(result, candidates=candidates, notes=notes)


def _describe(input: str | UnnamedFile, options: Options, warnings: WarningQueue) -> tuple[Probe, bool]:
    """Describe the first frame, and return whether the file's length matches that description."""
    with closing(InputReader(input, replace(options, keep_going=True), warnings.add)) as reader:
        source = reader.source
        result = describe_input(str(input), reader, options, warnings)
        return result, not isinstance(source, RawSource) or source.fits


def describe_input(name: str, reader: InputReader, options: Options, warnings: WarningQueue) -> Probe:
    """Describe an open input by its first frame. No frame can be read afterwards."""
    source, first = reader.source, reader.first_frame_info()
    frame_format, tags = first.frame_format, first.frame_format.tags
    colour, space = source_colour(frame_format, options), source_space(frame_format, options)
    refuse(inapplicable_input_options(frame_format, options))
    details = source.details()
    rotation, mirrored = _rotation_and_flip(frame_format.orientation)
    return Probe(
        input=name,
        kind=source.kind,
        size=list(frame_format.orientation.apply(square_pixel_size(frame_format.visible, frame_format.pixel_aspect))),
        stored_size=list(frame_format.visible),
        format=frame_format.format.title if frame_format.format.is_numbers else frame_format.format.name,
        pixel_aspect=float(frame_format.pixel_aspect),
        rotation=rotation,
        mirrored=mirrored,
        primaries=PRIMARIES_NAMES.get(tags.primaries or 0),
        peak={"pq": tags.hdr.peak, "hlg": HLG_PEAK}.get(colour.values.transfer or ""),
        icc_profile=bool(tags.icc_profile),
        summary=frame_format_text(frame_format, colour, space),
        colorspace=source_space_json(space),
        warnings=warnings.messages,
        **colour_json(colour),
        **details,
    )


def _rotation_and_flip(orientation: Orientation) -> tuple[int, bool]:
    """Express an orientation as a clockwise rotation in degrees, and whether a left-right flip follows it."""
    rotations = {"0": UNROTATED, **ROTATIONS}
    unflipped = {rotation: (int(degrees), False) for degrees, rotation in rotations.items()}
    flipped = {rotation.then(FLIPS["h"]): (int(degrees), True) for degrees, rotation in rotations.items()}
    return (unflipped | flipped)[orientation]
