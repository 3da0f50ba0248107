"""What to say to a command line that was typed as FFmpeg's would be."""

import os
import re
from collections.abc import Collection, Sequence

_INSTEAD = {
    "name the input first, with no flag": "i",
    "name the output second, with no flag": "o",
    "use --overwrite": "y",
    "use --start": "ss",
    "use --end": "t to",
    "use --fps, or --in-fps for frames that have no times": "r framerate",
    "use --frames": "frames vframes",
    "use --resize, or --in-size for raw frames": "s video_size",
    "use flags such as --resize, --crop, --rotate and --fps": "vf filter filter_complex",
    "use --format, or --in-format for raw frames": "pix_fmt pixel_format",
    "use --codec": "c codec vcodec",
    "use --crf": "crf qp b",
    "use --quality": "q qscale",
    "use --no-audio": "an",
    "use --device": "hwaccel",
    "use --threads": "threads",
    "use --quiet": "v loglevel hide_banner",
}
_BY_FLAG = {flag: remedy for remedy, flags in _INSTEAD.items() for flag in flags.split()}


def hint(arguments: Sequence[str], commands: Collection[str]) -> str | None:
    """For a line that click has refused. Click reads `-crf` as three flags, and complains of the first."""
    if not arguments:
        return None
    if arguments[0] not in commands and (arguments[0] == "-i" or os.path.isfile(arguments[0])):
        return "Start with a command, as in: gpuconv convert INPUT OUTPUT"
    own = {"-q", "-h"} | ({"-o"} if arguments[0] == "batch" else set())
    for word, after in zip(arguments, [*arguments[1:], ""], strict=True):
        found = re.fullmatch(r"-([a-z_]+)(:\w+)?", word)
        if found and found[1] in _BY_FLAG and (word not in own or (word == "-q" and after.isdigit())):
            return f"In place of {word}, {_BY_FLAG[found[1]]}."
    return None
