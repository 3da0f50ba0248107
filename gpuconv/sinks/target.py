"""What an OUTPUT argument means."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpuconv.errors import UsageError
from gpuconv.planning.formats import WRITABLE, Format, find_format
from gpuconv.sinks.atomic import is_stream
from gpuconv.wording import listed

_NUMBER = re.compile(r"%([0-9]{0,3})d")
_MAX_DIGITS = 64


@dataclass(frozen=True)
class Pattern:
    """File names such as `clip_%06d.png`. Only the number is special: any other `%` is just text."""

    prefix: str = ""
    digits: int = 6
    suffix: str = ".png"

    def name(self, number: int) -> str:
        return f"{self.prefix}{number:0{self.digits}d}{self.suffix}"

    def matches(self, name: str) -> bool:
        number = name.removeprefix(self.prefix).removesuffix(self.suffix)
        return bool(re.fullmatch("[0-9]{1,255}", number)) and self.name(int(number)) == name


@dataclass(frozen=True)
class Target:
    kind: Literal["images", "image", "raw"]
    path: Path | None  # the folder, for images; None for standard output
    pattern: Pattern = Pattern()
    format: Format | None = None  # as the extension names it


def parse_target(argument: str | os.PathLike[str]) -> Target:
    if argument == "-" or os.fspath(argument) in ("/dev/stdout", "/dev/fd/1"):
        return Target("raw", None)
    text = os.fspath(argument)
    if not text:
        raise UsageError("The output's name is empty. Name a folder or a file, or - for standard output.")
    path = Path(text)
    if text.endswith("/") or os.path.isdir(text):
        return Target("images", path)

    extension = path.suffix[1:].lower()
    if numbers := list(_NUMBER.finditer(path.name)):
        number = numbers[0]
        if len(numbers) > 1 or extension != "png" or int(number[1] or 0) > _MAX_DIGITS:
            raise UsageError(f"A pattern takes one number and ends in .png, such as frames/%06d.png, unlike {text}.")
        pattern = Pattern(path.name[: number.start()], int(number[1] or 1), path.name[number.end() :])
        return Target("images", path.parent, pattern)
    if extension == "png":
        return Target("image", path)
    if not extension:
        return Target("raw" if is_stream(path) else "images", path)
    format = find_format(extension)
    if extension == "raw" or format in WRITABLE:
        return Target("raw", path, format=format)
    extensions = listed([".png", ".raw", *(f".{row.name}" for row in WRITABLE)])
    raise UsageError(
        f"gpuconv does not write .{extension} files. End the name in {extensions}, or in / for a folder of PNGs."
    )
