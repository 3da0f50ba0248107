"""Turns candidate layouts into what `probe` reports: a few candidates with their commands, and notes on any doubts."""

import shlex
from dataclasses import dataclass
from pathlib import PurePath

from gpuconv.guessing.search import CandidateLayout, KnownLayout
from gpuconv.model.text import counted
from gpuconv.options.table import DECLARATIONS, as_flags
from gpuconv.planning.raw_layout import count_frames
from gpuconv.sources.file_names import as_argument

_MAX_CANDIDATES = 8
_MAX_EVIDENCE_GAP = 3.0  # a layout that is further behind the best one is not listed
_CLOSE_EVIDENCE_GAP = 0.5
# The format that has the same samples in another order. It gives an equally good picture, in other colours.
_SWAPPED_FORMATS = {
    **{"i420": "yv12", "i422": "yv16", "i444": "yv24", "nv12": "nv21", "nv16": "nv61", "nv24": "nv42"},
    **{"yuyv": "yvyu", "rgb": "bgr", "rgba": "bgra", "argb": "abgr", "rgb48": "bgr48", "rgba64": "bgra64"},
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One way to read a raw file."""

    format: str
    size: list[int]
    stride: int  # bytes from one row of the first plane to the next
    rows: int  # the stored rows of the first plane, padding included
    frames: int
    summary: str
    command: str  # a `gpuconv convert` command, quoted for a POSIX shell
    options: dict[str, str | int]  # the command's flags, as keywords of `convert`, `read` and `probe`


def list_candidates(
    name: str, length: int, layouts: list[CandidateLayout], known: KnownLayout, repeated: dict[str, str | int]
) -> tuple[list[Candidate], list[str]]:
    """Return the best candidates, and notes about them. Every command includes the options in `repeated`."""
    best, notes = layouts[0], []
    good = [layout for layout in layouts if layout.evidence >= best.evidence - _MAX_EVIDENCE_GAP]
    choices = [(layout, format) for layout in good for format in _channel_orders(layout, known)]
    if len(orders := _channel_orders(best, known)) > 1:
        swapped = "U and V" if best.frame_format.format.model == "yuv" else "red and blue"
        notes.append(
            f"The content does not show whether this is {orders[0]} or {orders[1]}, which differ only in the order of "
            f"{swapped}. The more common one is listed first. If its colours are wrong, use the other."
        )
    if len(layouts) > 1 and best.evidence - layouts[1].evidence < _CLOSE_EVIDENCE_GAP:
        first, second = (f"{layout.frame_format.size} {layout.frame_format.format.name}" for layout in layouts[:2])
        notes.append(f"The content fits {second} about as well as {first}. Use --preview to compare them by eye.")
    return [_candidate(name, length, layout, format, repeated) for layout, format in choices[:_MAX_CANDIDATES]], notes


def _channel_orders(layout: CandidateLayout, known: KnownLayout) -> list[str]:
    """Return the name of the layout's format, and that of its swapped form unless the format is known."""
    name = layout.frame_format.format.name
    return [name, _SWAPPED_FORMATS[name]] if name in _SWAPPED_FORMATS and not known.formats else [name]


def _candidate(
    name: str, length: int, layout: CandidateLayout, format: str, repeated: dict[str, str | int]
) -> Candidate:
    frame_format, rows, _ = layout
    size, first = frame_format.size, frame_format.layout.planes[0]
    frames = count_frames(frame_format.layout, length)[0]
    options: dict[str, str | int] = {"in_format": format, "in_size": str(size)}
    summary = [f"{size} {format}"]
    if first.stride != first.row_bytes:
        options["in_stride"] = first.stride
        summary.append(f"stride {first.stride}")
    if rows != size.height:
        options["in_rows"] = rows
        summary.append(f"{rows} rows")
    options |= repeated
    inapplicable = () if frame_format.format.model == "yuv" else ("in_matrix", "in_range", "in_siting")
    options = {key: options[key] for key in DECLARATIONS if key in options and key not in inapplicable}

    stem = PurePath(name).stem.replace("%", "")  # a % would make the output's name a pattern
    output = f"{stem}-{format}-{size}" + (".png" if frames == 1 else "/")
    return Candidate(
        format=format,
        size=list(size),
        stride=first.stride,
        rows=rows,
        frames=frames,
        summary=", ".join([*summary, counted(frames, "frame")]),
        command=shlex.join(["gpuconv", "convert", as_argument(name), as_argument(output), *as_flags(options)]),
        options=options,
    )
