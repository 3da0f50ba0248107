"""From readings to what the user is told: a few candidates, each with its command, and what is left open."""

import shlex
from dataclasses import dataclass
from pathlib import PurePath

from gpuconv.guessing.search import Known, Reading
from gpuconv.model.text import counted
from gpuconv.options.table import DECLARATIONS, as_flags
from gpuconv.planning.raw_layout import count_frames
from gpuconv.sources.file_names import as_argument

MOST_CANDIDATES = 8
CANNOT_TELL = (
    "gpuconv cannot tell the layout from the content, which looks like noise, compressed data or a flat picture. "
    "Find it where the file was written, and give --in-format and --in-size."
)
NOTHING_FITS = (
    "gpuconv cannot tell the layout: the content has rows of about {stride:,} bytes, but no whole number of frames "
    "fits the length and what is given. The file may be cut short, or have a header to skip with --in-offset."
)

_WORTH_LISTING = 3.0  # the evidence by which a reading may trail the best
_CLOSE = 0.5
# The same samples in another order, which makes as good a picture in other colours.
_TWINS = {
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
    command: str  # for a POSIX shell
    options: dict[str, str | int]  # the same, as keywords of `convert`, `read` and `probe`


def list_candidates(
    name: str, length: int, found: list[Reading], known: Known, given: dict[str, str | int]
) -> tuple[list[Candidate], list[str]]:
    """And the notes on them. `given` are the options that every command must repeat."""
    worthy = [reading for reading in found if reading.evidence >= found[0].evidence - _WORTH_LISTING]
    candidates = [
        _candidate(name, length, reading, format, given) for reading in worthy for format in _orders(reading, known)
    ]
    notes = []
    if len(orders := _orders(found[0], known)) > 1:
        swapped = "U and V" if found[0].frame_format.format.model == "yuv" else "red and blue"
        notes.append(
            f"The content cannot settle {orders[0]} or {orders[1]}, which differ only in the order of {swapped}. "
            "The commoner is first: if its colours are wrong, take the other."
        )
    if len(found) > 1 and found[0].evidence - found[1].evidence < _CLOSE:
        first, second = (f"{reading.frame_format.size} {reading.frame_format.format.name}" for reading in found[:2])
        notes.append(f"The content fits {second} about as well as {first}. Choose by eye, with --preview.")
    return candidates[:MOST_CANDIDATES], notes


def _orders(reading: Reading, known: Known) -> list[str]:
    name = reading.frame_format.format.name
    return [name, _TWINS[name]] if name in _TWINS and not known.formats else [name]


def _candidate(name: str, length: int, reading: Reading, format: str, given: dict[str, str | int]) -> Candidate:
    size, layout = reading.frame_format.size, reading.frame_format.layout
    first, frames = layout.planes[0], count_frames(layout, length)[0]
    options: dict[str, str | int] = {"in_format": format, "in_size": str(size)}
    summary = [f"{size} {format}"]
    if first.stride != first.row_bytes:
        options["in_stride"] = first.stride
        summary.append(f"stride {first.stride}")
    if reading.rows != size.height:
        options["in_rows"] = reading.rows
        summary.append(f"{reading.rows} rows")
    if reading.frame_format.format.model != "yuv":
        given = {key: value for key, value in given.items() if key not in ("in_matrix", "in_range", "in_siting")}
    options = {key: (options | given)[key] for key in DECLARATIONS if key in options | given}

    stem = PurePath(name).stem.replace("%", "")  # which would make a pattern of the output
    output = f"{stem}-{format}-{size}" + (".png" if frames == 1 else "/")
    flags = as_flags(options)
    return Candidate(
        format=format,
        size=list(size),
        stride=first.stride,
        rows=reading.rows,
        frames=frames,
        summary=", ".join([*summary, counted(frames, "frame")]),
        command=shlex.join(["gpuconv", "convert", as_argument(name), as_argument(output), *flags]),
        options=options,
    )
