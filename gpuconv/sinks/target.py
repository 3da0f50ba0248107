"""What an OUTPUT argument means."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpuconv.errors import UsageError
from gpuconv.planning.formats import FORMATS, Format, find_format
from gpuconv.sinks.atomic import is_stream

_NUMBER = re.compile(r"%([0-9]{0,3})d")
_MAX_DIGITS = 64
_IMAGE_TYPES = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG"}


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
    kind: Literal["images", "image", "array", "raw"]
    path: Path | None  # the folder, for images; None for standard output
    file_type: str = "raw"  # or PNG, JPEG or NumPy
    pattern: Pattern = Pattern()
    format: Format | None = None  # as the extension names it
    any_yuv: bool = False  # whether the extension suits other YUV formats too


def parse_target(argument: str | os.PathLike[str]) -> Target:
    if argument == "-" or os.fspath(argument) in ("/dev/stdout", "/dev/fd/1"):
        return Target("raw", None)
    text = os.fspath(argument)
    if not text:
        raise UsageError("The output's name is empty. Name a folder or a file, or - for standard output.")
    path = Path(text)
    if text.endswith("/") or os.path.isdir(text):
        return Target("images", path, "PNG")

    extension = path.suffix[1:].lower()
    if numbers := list(_NUMBER.finditer(path.name)):
        number = numbers[0]
        if len(numbers) > 1 or extension not in _IMAGE_TYPES or int(number[1] or 0) > _MAX_DIGITS:
            raise UsageError(
                f"A pattern takes one number and ends in .png or .jpg, such as frames/%06d.png, unlike {text}."
            )
        pattern = Pattern(path.name[: number.start()], int(number[1] or 1), path.name[number.end() :])
        return Target("images", path.parent, _IMAGE_TYPES[extension], pattern)
    if extension in _IMAGE_TYPES:
        return Target("image", path, _IMAGE_TYPES[extension])
    if extension == "npy":
        if is_stream(path):
            raise UsageError(f"{text} is a pipe or a device, and an array's header is written last. Write raw frames.")
        return Target("array", path, "NumPy")
    if not extension:
        return Target("raw", path) if is_stream(path) else Target("images", path, "PNG")
    if extension == "yuv":
        return Target("raw", path, format=FORMATS["i420"], any_yuv=True)
    format = find_format(extension)
    if extension == "raw" or format:
        return Target("raw", path, format=format)
    raise UsageError(
        f"gpuconv does not write .{extension} files. End the name in .png, .jpg, .npy, .raw, .yuv or a format "
        "such as .nv12 or .rgba, or in / for a folder of PNGs."
    )
