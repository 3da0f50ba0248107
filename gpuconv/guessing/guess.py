"""Guesses the layout of one file, from opening it to listing the candidates and drawing the `--preview` sheet."""

import os
import warnings

from gpuconv.engine.reader import Reader
from gpuconv.errors import ConversionWarning
from gpuconv.filetypes.contact_sheet import ContactSheet, Panel
from gpuconv.guessing.candidates import Candidate, list_candidates
from gpuconv.guessing.confidence import is_confident
from gpuconv.guessing.dump import Dump
from gpuconv.guessing.search import KnownLayout, candidate_layouts, likely_rows
from gpuconv.model.formats import find_format
from gpuconv.options.table import Options
from gpuconv.sources.detect import open_file
from gpuconv.sources.file_names import read_name
from gpuconv.sources.raw import refuse_skipping_all
from gpuconv.system.unnamed_file import UnnamedFile

_NO_ROWS = (
    "gpuconv cannot tell the layout from the content, which looks like noise, compressed data or a flat picture. "
    "Look up the layout in the program that wrote the file, and give --in-format and --in-size."
)
_NOTHING_FITS = (
    "gpuconv cannot tell the layout. The content has rows of about {stride:,} bytes, but no whole number of frames "
    "fits the length and the flags. The file may be truncated, or may have a header to skip with --in-offset."
)
_TRAILING_ROWS_GAP = 1.2
_MAX_PANELS = 6
_MAX_PANEL_SIDE = 640


def guess_layout(input: str | UnnamedFile, options: Options, preview: str | None) -> tuple[list[Candidate], list[str]]:
    """Return the candidates for a raw file, best first, and notes about them. Draw the best in `preview`, if given."""
    name = str(input)
    with open_file(input, name) as file:
        status, offset = os.fstat(file.fileno()), options.in_offset or 0
        refuse_skipping_all(name, offset, status.st_size - offset)
        inputs = {(status.st_dev, status.st_ino)}
        sheet = ContactSheet("preview", preview, inputs, overwrite=options.overwrite) if preview else None
        dump = Dump(name, file, offset, status.st_size - offset)

    notes = []
    for known in dict.fromkeys(_known_layouts(name, options)):
        rows = likely_rows(dump, known)
        layouts = candidate_layouts(dump, rows, known, trailing=False)
        if not is_confident(dump, layouts):
            # Any length fits with bytes after the last plane, so those are tried last, and only with the best rows.
            best_rows = [row for row in rows if row[0] > rows[0][0] - _TRAILING_ROWS_GAP]
            layouts += candidate_layouts(dump, best_rows, known, trailing=True)
        if layouts:
            break
        notes = ["The file's name does not fit its length, so these layouts come from the content."]
    else:
        reason = _NOTHING_FITS.format(stride=rows[0][2][0]) if rows else _NO_ROWS
        return [], [reason, "No preview was written, because there are no candidates."] if sheet else [reason]

    layouts.sort(key=lambda layout: -layout.evidence)
    candidates, doubts = list_candidates(name, dump, layouts, known, _repeated_options(options))
    if sheet:
        panels = [_panel(name, rank, candidate, dump) for rank, candidate in enumerate(candidates[:_MAX_PANELS], 1)]
        sheet.write(panels, columns=2, max_side=_MAX_PANEL_SIDE)
    return candidates, notes + doubts


def _known_layouts(name: str, options: Options) -> tuple[KnownLayout, KnownLayout]:
    """Return what the file's name and the flags say together, and what the flags say alone."""
    formats, sizes = (options.in_format,) if options.in_format else (), (options.in_size,) if options.in_size else ()
    from_flags, clues = KnownLayout(formats, sizes, options.in_stride or (), options.in_rows), read_name(name)
    named_formats = tuple(format for word in clues.formats if (format := find_format(word)))
    return from_flags._replace(formats=formats or named_formats, sizes=sizes or clues.sizes), from_flags


def _repeated_options(options: Options) -> dict[str, str | int]:
    """Return the user's options that each candidate's command must repeat, because its layout does not imply them."""
    repeated: dict[str, str | int] = {"in_offset": options.in_offset} if options.in_offset else {}
    return repeated | {name: str(getattr(options, name)) for name in options.given_in("Input colour", "Input time")}


def _panel(name: str, rank: int, candidate: Candidate, dump: Dump) -> Panel:
    """Convert the first frame that has detail, as the candidate's command would convert it."""
    frame_bytes = -(-dump.length // candidate.frames)
    shrink = {"resize": (_MAX_PANEL_SIDE, _MAX_PANEL_SIDE), "fit": "inside", "no_enlarge": True}
    frame = dump.frame_start(frame_bytes) // frame_bytes
    with (
        warnings.catch_warnings(action="ignore", category=ConversionWarning),
        Reader(name, frame=frame, format="rgb", device="cpu", **shrink, **candidate.options) as reader,
    ):
        return Panel(f"{rank}. {candidate.summary}", next(reader).data)
