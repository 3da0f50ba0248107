"""Turns candidate layouts into what `probe` reports: a few candidates with their commands, and notes on any doubts."""

import shlex
from dataclasses import dataclass
from pathlib import PurePath

from gpuconv.guessing.confidence import is_confident
from gpuconv.guessing.dump import Dump
from gpuconv.guessing.pixel_formats import sensor_depth
from gpuconv.guessing.search import CandidateLayout, KnownLayout
from gpuconv.model.frames import FrameFormat
from gpuconv.model.text import counted, listed
from gpuconv.options.table import DECLARATIONS, as_flags
from gpuconv.planning.raw_layout import count_frames
from gpuconv.sources.file_names import as_argument

_MAX_CANDIDATES = 8
_MAX_EVIDENCE_GAP = 3.0  # a layout that is further behind the best one is not listed
_NOT_CONFIDENT = "No candidate is confident, and all may be wrong. Use --preview to compare them by eye."
_LOOK_ALIKES = "The content does not show whether this is {}. If the first gives wrong colours, try the next."
# The format that has the same samples in another order. It gives an equally good picture, in other colours.
_SWAPPED_FORMATS = {
    **{"i420": "yv12", "i422": "yv16", "i444": "yv24", "nv12": "nv21", "nv16": "nv61", "nv24": "nv42"},
    **{"yuyv": "yvyu", "rgb": "bgr", "rgba": "bgra", "argb": "abgr", "rgb48": "bgr48", "rgba64": "bgra64"},
    **{"rgbx": "bgrx", "xrgb": "xbgr", "rgb565": "bgr565", "x2rgb10": "x2bgr10"},
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One way to read a raw file."""

    format: str
    size: list[int]
    stride: int  # bytes from one row of the first plane to the next
    rows: int  # the stored rows of the first plane, padding included
    frames: int
    confident: bool  # whether the content clearly shows this layout, apart from what a note says it cannot show
    summary: str
    command: str  # a `gpuconv convert` command, quoted for a POSIX shell
    options: dict[str, str | int]  # the command's flags, as keywords of `convert`, `read` and `probe`


def list_candidates(
    name: str, dump: Dump, layouts: list[CandidateLayout], known: KnownLayout, repeated: dict[str, str | int]
) -> tuple[list[Candidate], list[str]]:
    """Return the best candidates, and notes about them. Every command includes the options in `repeated`."""
    best, confident = layouts[0], is_confident(dump, layouts)
    candidates = [
        _candidate(name, dump.length, layout, format, confident and layout is best, repeated)
        for layout in layouts[:_MAX_CANDIDATES]
        if layout.evidence >= best.evidence - _MAX_EVIDENCE_GAP
        for format in _look_alikes(dump, layout.frame_format, known)
    ]
    notes = [] if confident else [_NOT_CONFIDENT]
    if len(alike := _look_alikes(dump, best.frame_format, known)) > 1:
        notes.append(_LOOK_ALIKES.format(listed(alike, "or")))
    return candidates[:_MAX_CANDIDATES], notes


def _look_alikes(dump: Dump, frame_format: FrameFormat, known: KnownLayout) -> list[str]:
    """Return the names of the formats that content cannot tell from this one, starting with its own.

    They have U and V, or red and blue, swapped. A dark mosaic also leaves its top bits unused, so it may be deeper.
    """
    format = frame_format.format
    if known.formats:
        return [format.name]
    order = format.mosaic.lower()
    names = [format.name]
    if order and format.sample_bytes == 2:
        least = sensor_depth(int(dump.component(frame_format, format.components[0]).max()))
        names = [f"bayer_{order}{depth}" for depth in range(least, 17, 2)]
    if order:
        return [
            twin for name in names for twin in (name, name.replace(order, order.translate(str.maketrans("rb", "br"))))
        ]
    return names + _SWAPPED_FORMATS.get(format.name, "").split()


def _candidate(
    name: str, length: int, layout: CandidateLayout, format: str, confident: bool, repeated: dict[str, str | int]
) -> Candidate:
    frame_format, padding, _ = layout
    strides, rows, frame_bytes = padding.in_stride or (), padding.in_rows or 0, padding.in_frame_bytes
    size, frames = frame_format.size, max(1, count_frames(frame_format.layout, length)[0])
    options: dict[str, str | int] = {"in_format": format, "in_size": str(size)}
    summary = [f"{size} {format}"]
    if strides != (frame_format.format.layout(size).planes[0].stride,):
        options["in_stride"] = ",".join(map(str, strides)) if len(strides) > 1 else strides[0]
        summary.append(f"stride {options['in_stride']}")
    if rows != size.height:
        options["in_rows"] = rows
        summary.append(f"{rows} rows")
    if frame_bytes:
        options["in_frame_bytes"] = frame_bytes
        summary.append(f"{frame_bytes} bytes for each frame")
    options |= repeated
    inapplicable = () if frame_format.format.model == "yuv" else ("in_matrix", "in_range", "in_siting")
    options = {key: options[key] for key in DECLARATIONS if key in options and key not in inapplicable}

    stem = PurePath(name).stem.replace("%", "")  # a % would make the output's name a pattern
    output = f"{stem}-{format}-{size}" + (".png" if frames == 1 else "/")
    return Candidate(
        format=format,
        size=list(size),
        stride=strides[0],
        rows=rows,
        frames=frames,
        confident=confident,
        summary=", ".join([*summary, counted(frames, "frame")]),
        command=shlex.join(["gpuconv", "convert", as_argument(name), as_argument(output), *as_flags(options)]),
        options=options,
    )
