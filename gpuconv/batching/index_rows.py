"""The rows of a batch's index, and their text as CSV and as JSON lines."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gpuconv.batching.frame_list import listed_frames
from gpuconv.batching.inputs import is_media
from gpuconv.batching.record import Entry
from gpuconv.batching.template import Output
from gpuconv.filetypes.output_types import BY_SUFFIX
from gpuconv.filetypes.tar import member_pattern
from gpuconv.options.table import Options
from gpuconv.sources.file_names import extension_of

# This matches a backslash, a character that is not printable text, and a semicolon before the start of a formula. In
# many countries a spreadsheet splits lines at semicolons.
_ESCAPED = re.compile(r"""[\\\x00-\x1f\x7f-\x9f\u2028\u2029\udc80-\udcff]|;(?=[\s"]*[-+=@])""")


class Row(NamedTuple):
    """One frame of the batch. `COLUMNS` has the names under which the fields are written."""

    file: str
    member: str | None  # The image's name inside an archive.
    position: int  # The frame's place in its file or member, counted from 0.
    source: str
    number: int  # The frame's index in the source.
    time: float
    width: int
    height: int


COLUMNS = ("file", "member", "position", "source", "index", "time", "width", "height")
CSV_HEADER = ",".join(COLUMNS) + "\n"


def rows_of_manifest(manifest_path: str, folder: str, source: str) -> Iterator[Row]:
    """Yield the rows of a run of images. `folder` is put before each image's name."""
    manifest = json.loads(Path(manifest_path).read_bytes())
    for image in manifest["frames"]:
        for position, frame in enumerate(image.get("cells", [image])):
            width, height = frame["box"][:2] if "box" in frame else image.get("settings", manifest["settings"])["size"]
            yield Row(folder + image["file"], None, position, source, frame["index"], frame["time"], width, height)


def rows_of_entry(entry: Entry, output: Output, options: Options, file: str, source: str) -> Iterator[Row]:
    """Yield the rows of an output that is a single file."""
    archive, member, cells = output.archive, None, options.cells
    members = member_pattern(archive) if archive else None
    for position, frame in enumerate(listed_frames(entry.frames)):
        if members:
            image, position = divmod(position, cells)
            if position == 0:
                member = members.name(image if options.number == "sequence" else frame.number)
        yield Row(file, member, position, source, frame.number, frame.time, *frame.size)


def json_line(row: Row) -> str:
    return json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n"


def csv_line(row: Row) -> str:
    names = _text_cell(row.file), _text_cell(row.member) if row.member else "", row.position, _text_cell(row.source)
    return ",".join(map(str, (*names, row.number, f"{row.time:.6f}", row.width, row.height))) + "\n"


@lru_cache(maxsize=4)
def _text_cell(path: str) -> str:
    """Return a path as a quoted CSV field that a spreadsheet keeps as text, and from which the path can be recovered.

    A relative path that could be read as a formula, a number or a date gets `./` before it, which names the same file.
    """
    extension = extension_of(path)
    ends_like_a_file = extension[:1].isalpha() and (extension in BY_SUFFIX or is_media(extension))
    is_plain = path.startswith(("/", "../")) or (path[0].isalnum() and ends_like_a_file)
    text = _ESCAPED.sub(lambda match: "".join(f"\\x{byte:02x}" for byte in os.fsencode(match[0])), path)
    return '"' + ("" if is_plain else "./") + text.replace('"', '""') + '"'
