"""The best candidates as labelled pictures, each made as its command would make it."""

import warnings

from gpuconv.engine.reader import Reader
from gpuconv.errors import ConversionWarning
from gpuconv.filetypes.contact_sheet import ContactSheet, Panel
from gpuconv.guessing.candidates import Candidate
from gpuconv.guessing.dump import Dump

_MOST_PANELS = 6
_COLUMNS = 2
_LONGEST_SIDE = 640


def write_preview(sheet: ContactSheet, name: str, candidates: list[Candidate], dump: Dump) -> None:
    panels = [_panel(name, number, one, dump) for number, one in enumerate(candidates[:_MOST_PANELS], 1)]
    sheet.write(panels, columns=_COLUMNS, longest_side=_LONGEST_SIDE)


def _panel(name: str, number: int, candidate: Candidate, dump: Dump) -> Panel:
    frame_bytes = -(-dump.length // candidate.frames)
    shrunk = {"resize": (_LONGEST_SIDE, _LONGEST_SIDE), "fit": "inside", "no_enlarge": True}
    frame = dump.frame_start(frame_bytes) // frame_bytes
    with (
        warnings.catch_warnings(action="ignore", category=ConversionWarning),
        Reader(name, frame=frame, format="rgb", device="cpu", **shrunk, **candidate.options) as reader,
    ):
        return Panel(f"{number}. {candidate.summary}", next(reader).data)
