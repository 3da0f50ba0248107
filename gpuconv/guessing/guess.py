"""One file guessed at, from opening it to the list of candidates."""

import os
from dataclasses import dataclass, replace

from gpuconv.filetypes.contact_sheet import ContactSheet
from gpuconv.guessing.candidates import CANNOT_TELL, NOTHING_FITS, Candidate, list_candidates
from gpuconv.guessing.dump import Dump
from gpuconv.guessing.preview import write_preview
from gpuconv.guessing.search import Known, readings
from gpuconv.guessing.strides import dividing_strides, likely_strides
from gpuconv.model.formats import find_format
from gpuconv.options.table import Options
from gpuconv.sources.detect import open_file
from gpuconv.sources.file_names import read_name
from gpuconv.sources.raw import refuse_skipping_all


@dataclass(frozen=True)
class Guess:
    candidates: list[Candidate]
    notes: list[str]


def guess(name: str, options: Options, preview: str | None) -> Guess:
    with open_file(name, name) as file:
        identity, offset = os.fstat(file.fileno()), options.in_offset or 0
        refuse_skipping_all(name, offset, identity.st_size - offset)
        inputs = {(identity.st_dev, identity.st_ino)}
        sheet = ContactSheet("preview", preview, inputs, overwrite=options.overwrite) if preview else None
        dump = Dump(name, file, offset, identity.st_size - offset)

    strides, (named, flagged) = likely_strides(dump), _known(name, options)
    known, found, notes = named, readings(dump, strides, named), []
    if strides and not found:
        found = readings(dump, dividing_strides(dump), named)
    if not found and named != flagged and (found := readings(dump, strides, flagged)):
        known, notes = flagged, ["Nothing that the name says fits the length, so these layouts go by the content."]
    if not found:
        why = NOTHING_FITS.format(stride=max(strides, key=lambda lag: strides[lag])) if strides else CANNOT_TELL
        return Guess([], [why] + ["With no candidates, no preview is written."] * bool(sheet))

    candidates, doubts = list_candidates(name, dump.length, found, known, _repeated(options))
    if sheet:
        write_preview(sheet, name, candidates, dump)
    return Guess(candidates, notes + doubts)


def _known(name: str, options: Options) -> tuple[Known, Known]:
    """From the name and the flags, and from the flags alone."""
    clues = read_name(name)
    flagged = Known(
        formats=(options.in_format,) if options.in_format else (),
        sizes=(options.in_size,) if options.in_size else (),
        strides=options.in_stride or (),
        rows=options.in_rows,
    )
    formats = tuple(format for word in clues.formats if (format := find_format(word)))
    return replace(flagged, formats=flagged.formats or formats, sizes=flagged.sizes or clues.sizes), flagged


def _repeated(options: Options) -> dict[str, str | int]:
    """The flags that a candidate does not spell out by itself."""
    given: dict[str, str | int] = {"in_offset": options.in_offset} if options.in_offset else {}
    if options.in_stride and len(options.in_stride) > 1:
        given["in_stride"] = ",".join(map(str, options.in_stride))
    return given | {name: str(getattr(options, name)) for name in options.given_in("Input colour", "Input time")}
