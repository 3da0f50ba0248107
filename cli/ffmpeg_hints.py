"""Advice for a user who typed a command line in the style of FFmpeg."""

import os
import re
from collections.abc import Collection, Sequence

# Each piece of advice, with the FFmpeg flags that it is for.
_FLAGS_BY_ADVICE = {
    "name the input first, with no flag": "i",
    "name the output second, with no flag": "o",
    "use --overwrite": "y",
    "use --start": "ss",
    "use --end": "t to",
    "use --fps, or --in-fps for an input that has no timestamps": "r framerate",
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
_ADVICE = {flag: advice for advice, flags in _FLAGS_BY_ADVICE.items() for flag in flags.split()}


def ffmpeg_hint(arguments: Sequence[str], commands: Collection[str]) -> str | None:
    """Return advice for a command line that click has refused, or None if it does not look like FFmpeg's.

    Click's own error is no help here: it reads `-crf` as three flags, and reports only that `-c` is unknown.
    """
    if not arguments:
        return None
    if arguments[0] not in commands and (arguments[0] == "-i" or os.path.isfile(arguments[0])):
        return "Start with a command, as in: gpuconv convert INPUT OUTPUT"
    own_flags = {"-q", "-h", "-o"} if arguments[0] == "batch" else {"-q", "-h"}
    for word, next_word in zip(arguments, [*arguments[1:], ""], strict=True):
        match = re.fullmatch(r"-([a-z_]+)(:\w+)?", word)
        if match and match[1] in _ADVICE and (word not in own_flags or (word == "-q" and next_word.isdigit())):
            return f"In place of {word}, {_ADVICE[match[1]]}."
    return None
